import json
import os
import shutil
import subprocess
import sys
import time
import tomllib
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest
import slicer

from CoronaryMGMLib import options
from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.scene import packages
from Testing.helpers import ROOT

from . import pythonqt

# Loads the module as Slicer does, with only its own folder on the path, and runs the self-test.
LOAD_SCRIPT = """
import sys
folder, root, cache = sys.argv[1:]
sys.path.insert(0, root)
from Testing.Slicer import desktop, host
sys.path = [folder, *(path for path in sys.path if path != root)]
sys.path.append(root)  # a copy that pip has installed
logic, application = host.start(cache), desktop.start()
import CoronaryMGM
widget = CoronaryMGM.CoronaryMGMWidget()
widget.setup()
widget.enter()
assert not {"torch", "skimage", "safetensors", "nrrd", "networkx"} & set(sys.modules)
CoronaryMGM.CoronaryMGMTest().runTest()
widget.cleanup()
print(CoronaryMGM.RESOURCES, flush=True)
"""


def run_process(*command, **options):
    process = subprocess.run(
        [str(part) for part in command], capture_output=True, text=True, **options
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("name", ["test_left_tree", "test_right_tree"])
def test_the_self_test(module, name):
    module.CoronaryMGMTest(name).debug()


def test_the_self_test_fails_when_the_model_is_missing(module, monkeypatch, tmp_path):
    monkeypatch.setattr(options, "BUNDLED_MODEL", tmp_path / "missing")
    with pytest.raises(CoronaryMGMError, match="no such model"):
        module.CoronaryMGMTest().runTest()


@pytest.mark.parametrize("layout", ["source", "installed"])
def test_the_module_loads_without_torch_and_passes_its_self_test(tmp_path, layout):
    root_directory = tmp_path / "Slicer é"
    if layout == "source":
        for name in ("CoronaryMGM", "CoronaryMGMLib", "Resources"):
            shutil.copytree(ROOT / name, root_directory / name)
        directory = root_directory / "CoronaryMGM"
    else:
        cmake = shutil.which(
            "cmake", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        )
        log = run_process(
            cmake, "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={Path(__file__).parent}"
        )
        assert "Registered test: CoronaryMGM.py" in log
        run_process(cmake, "--install", tmp_path / "build", "--prefix", root_directory)
        directory = root_directory / "qt-scripted-modules"
        for pattern in ("CoronaryMGMLib/**/*.py", "Resources/**/*.*"):
            assert [p.relative_to(ROOT) for p in sorted(ROOT.glob(pattern))] == [
                p.relative_to(directory) for p in sorted(directory.glob(pattern))
            ]
    assert [path.name for path in directory.glob("*.py")] == ["CoronaryMGM.py"]  # Slicer runs each
    output = run_process(
        sys.executable, "-I", "-c", LOAD_SCRIPT, directory, ROOT, tmp_path, cwd=tmp_path
    )
    assert "CoronaryMGM passed" in output
    assert output.splitlines()[-1].startswith(str(root_directory))


def test_the_worker_ends_when_slicer_dies(tmp_path):
    parent = (
        "import os; from CoronaryMGMLib.worker.client import Worker; worker = Worker(); "
        "worker.submit(None); print(worker.process.pid, flush=True); os._exit(0)"
    )
    worker = int(
        run_process(
            sys.executable, "-c", parent, cwd=ROOT, env=os.environ | {"TMPDIR": str(tmp_path)}
        )
    )
    deadline = time.monotonic() + 30
    while psutil.pid_exists(worker) and psutil.Process(worker).status() != psutil.STATUS_ZOMBIE:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert not list(tmp_path.glob("CoronaryMGM-*"))


def test_samples_are_registered_at_startup_and_load_offline(module, monkeypatch, red):
    register = Mock()
    monkeypatch.setitem(
        sys.modules,
        "SampleData",
        Mock(SampleDataLogic=Mock(registerCustomSampleDataSource=register)),
    )
    monkeypatch.setattr(slicer.app._raw, "layouts", None)
    parent = SimpleNamespace()
    module.CoronaryMGM(parent)
    assert not parent.icon.isNull()
    pythonqt.unwrap(slicer.app).startupCompleted.emit()
    assert register.call_count == 2
    monkeypatch.setattr(slicer.modules, "sampledata", object(), raising=False)
    module.CoronaryMGM(parent)  # as when its folder is dropped on a running Slicer
    assert register.call_count == 4
    source = SimpleNamespace(**register.call_args.kwargs)
    assert slicer.util.arrayFromVolume(source.customDownloader(source)).shape == (1, 512, 512)


def test_the_catalogue_entry_agrees_with_cmake():
    entry, cmake = (
        json.loads((ROOT / "CoronaryMGM.json").read_text()),
        (ROOT / "CMakeLists.txt").read_text(),
    )
    assert f'EXTENSION_DEPENDS "{" ".join(entry["build_dependencies"])}"' in cmake
    for image_path in ("Resources/Icons/CoronaryMGM.png", "docs/images/slicer.png"):
        assert (
            f'"{entry["scm_url"]}/main/{image_path}"'.replace("github", "raw.githubusercontent", 1)
            in cmake
        )
        assert (ROOT / image_path).is_file()


@pytest.fixture
def bare_slicer(qt_application, monkeypatch):
    """Lacks torch and pynrrd, until the stand-in installers are called."""
    missing, pins = {"torch", "nrrd"}, []

    def pip_ensure(requirements, constraints, requester, prompt_install=True, skip_in_testing=True):
        if slicer.app.testingEnabled() and (skip_in_testing or prompt_install):
            return
        pins.extend([*requirements, *constraints.read_text().split()])
        missing.discard("nrrd")

    torch_logic = Mock(
        installTorch=Mock(side_effect=lambda **options: missing.discard("torch") or "torch")
    )
    monkeypatch.setattr(packages, "_is_installed", lambda name: name not in missing)
    monkeypatch.setitem(sys.modules, "PyTorchUtils", Mock(PyTorchUtilsLogic=lambda: torch_logic))
    monkeypatch.setitem(sys.modules, "slicer.packaging", Mock(pip_ensure=pip_ensure))
    return SimpleNamespace(missing=missing, pins=pins, install_torch=torch_logic.installTorch)


def test_first_use_installs_what_is_missing_with_consent(bare_slicer):
    packages.ensure_packages()
    assert bare_slicer.install_torch.call_args.kwargs["askConfirmation"] is True
    assert bare_slicer.pins[:2] == ["pynrrd>=1", f"numpy=={metadata.version('numpy')}"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(packages.NEEDED.values()) <= set(project["dependencies"])


def test_declining_or_lacking_the_pytorch_extension_is_explained(bare_slicer, panel, volume):
    bare_slicer.install_torch.side_effect = lambda **options: None
    panel.ui.inputSelector.setCurrentNode(volume)
    panel.ui.applyButton.click()
    assert "PyTorch is needed" in panel.ui.statusText.text
    bare_slicer.missing.add("PyTorchUtils")
    panel.ui.applyButton.click()
    assert "install the PyTorch extension" in panel.ui.statusText.text
    assert bare_slicer.pins == []


@pytest.mark.parametrize("package", ["torch", "pynrrd"])
def test_a_failed_install_names_the_package_and_a_remedy(bare_slicer, ui, package):
    error = subprocess.CalledProcessError(1, ["PythonSlicer", "-m", "pip", "install", package])
    if package == "torch":
        bare_slicer.install_torch.side_effect = error
    else:
        sys.modules["slicer.packaging"].pip_ensure = Mock(side_effect=error)
    ui.applyButton.click()
    status = ui.statusText.text
    assert package in status and "network connection" in status and "PythonSlicer" not in status


def test_the_self_test_can_install_under_ctest(bare_slicer, monkeypatch):
    monkeypatch.setattr(pythonqt.unwrap(slicer.app), "testing", True)
    packages.ensure_packages()
    assert bare_slicer.install_torch.call_args.kwargs["askConfirmation"] is False
    assert not bare_slicer.missing


def test_an_older_slicer_is_told_so_before_any_download(bare_slicer, monkeypatch):
    monkeypatch.setattr(pythonqt.unwrap(slicer.app), "minor", 10)
    with pytest.raises(CoronaryMGMError, match=r"Slicer 5\.12"):
        packages.ensure_packages()
    bare_slicer.install_torch.assert_not_called()


def test_apply_is_disabled_during_an_install(bare_slicer, ui):
    states = []
    bare_slicer.install_torch.side_effect = lambda **options: states.append(ui.applyButton.enabled)
    ui.applyButton.click()
    assert (states, ui.applyButton.enabled) == ([False], True)


def test_a_new_decoder_works_without_a_restart():
    script = """
import sys
sys.modules["gdcm"] = None
from pydicom.pixels import get_decoder
from pydicom.uid import JPEGLosslessSV1
from CoronaryMGMLib.scene import packages
assert "gdcm" not in get_decoder(JPEGLosslessSV1).available_plugins
packages._install_packages = lambda requirements: sys.modules.pop("gdcm")
packages._is_installed = lambda name: name != "gdcm" or sys.modules.get("gdcm", 1)
packages.ensure_packages(packages.FOR_FILES)
print(get_decoder(JPEGLosslessSV1).available_plugins)
"""
    assert "gdcm" in run_process(sys.executable, "-c", script, cwd=ROOT)
