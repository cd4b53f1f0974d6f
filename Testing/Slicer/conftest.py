import importlib.util
import sys
import time

import pytest
import slicer

from CoronaryMGMLib.scene.case import SceneCase
from CoronaryMGMLib.scene.volumes import add_volume
from CoronaryMGMLib.worker.jobs import run_job
from Testing.helpers import ROOT

from . import desktop, host, pythonqt


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    return host.start(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def scene(application, monkeypatch, capfd):
    """An empty scene. Qt and VTK only print what a slot or an observer raises, so look for it."""
    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
    monkeypatch.setattr(SceneCase, "default_reader", None)
    yield slicer.mrmlScene
    slicer.mrmlScene.Clear(True)
    errors = capfd.readouterr().err
    assert "Traceback" not in errors, errors


@pytest.fixture(scope="session")
def qt_application(application):
    return desktop.start()


@pytest.fixture(scope="session")
def module(qt_application):
    """CoronaryMGM.py, as Slicer imports it."""
    spec = importlib.util.spec_from_file_location(
        "CoronaryMGM", ROOT / "CoronaryMGM/CoronaryMGM.py"
    )
    slicer_module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(slicer_module)
    return slicer_module


@pytest.fixture
def logic(module):
    return module.CoronaryMGMLogic()


@pytest.fixture
def volume(left):
    return add_volume(left.angiogram.pixels, "phantom")


@pytest.fixture
def red(application, qt_application, monkeypatch):
    view = host.SliceView(application)
    monkeypatch.setattr(pythonqt.unwrap(slicer.app), "layouts", view)
    yield view
    view.close()


@pytest.fixture(scope="session")
def warm_worker(module):
    """Shared between tests, since starting one imports torch."""
    from CoronaryMGMLib.worker.client import Worker

    worker = Worker()
    yield worker
    worker.stop()


@pytest.fixture
def widget(module, qt_application, warm_worker, monkeypatch):
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda text: True)
    module_widget = module.CoronaryMGMWidget()
    module_widget.setup()
    qt_application.processEvents()  # shows the panel
    default_worker, module_widget.panel.runner.worker = (
        module_widget.panel.runner.worker,
        warm_worker,
    )
    yield module_widget
    module_widget.panel.runner.cancel()
    module_widget.panel.runner.worker = default_worker
    module_widget.cleanup()
    module_widget.parent.close()


@pytest.fixture
def panel(widget):
    return widget.panel


class InlineWorker:
    """Runs each job in the test's process, where the network's output is memoised."""

    def submit(self, job):
        self.job = job

    def poll(self):
        return run_job(self.job)

    def stop(self):
        self.job = None


@pytest.fixture
def inline_worker(panel):
    panel.runner.worker = InlineWorker()


@pytest.fixture
def ui(panel, volume):
    panel.ui.inputSelector.setCurrentNode(volume)
    return panel.ui


@pytest.fixture
def wait_until_idle(qt_application, panel):
    """Run Qt's event loop until the panel is idle, and return its status line."""

    def wait_for_status():
        deadline = time.monotonic() + 120
        while panel.runner.busy:
            assert time.monotonic() < deadline
            qt_application.processEvents()
            time.sleep(0.01)
        return panel.ui.statusText.text

    return wait_for_status
