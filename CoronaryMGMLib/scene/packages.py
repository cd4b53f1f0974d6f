"""Installs the packages that Slicer lacks, with the user's consent."""

from __future__ import annotations

import importlib.util
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import metadata
from pathlib import Path
from subprocess import CalledProcessError

import slicer

from ..errors import CoronaryMGMError, format_error

NEEDED = {
    "anyascii": "anyascii>=0.3.2",
    "filelock": "filelock>=3.10",
    "jinja2": "jinja2>=3.1",
    "nrrd": "pynrrd>=1",
    "safetensors": "safetensors>=0.4",
    "skimage": "scikit-image>=0.22",
    "threadpoolctl": "threadpoolctl>=3.1",
    "torch_geometric": "torch-geometric>=2.5",
}
FOR_FILES = {
    "av": "av>=14.1",
    "gdcm": "python-gdcm>=3.0.24",
    "psutil": "psutil",
}  # Slicer decodes what it loads itself
_BUNDLED_PACKAGES = ("numpy", "scipy", "pillow", "pydicom", "highdicom")


_install_callbacks: list[Callable[[bool], None]] = []


@contextmanager
def observe_installations(callback: Callable[[bool], None]) -> Iterator[None]:
    """Call `callback(True)` when an installation starts, and `callback(False)` when it ends."""
    _install_callbacks.append(callback)
    try:
        yield
    finally:
        _install_callbacks.pop()


def _is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def check_slicer() -> None:
    """`slicer.packaging` and pydicom 3 came with 5.12. The package slicer-core has no `app`."""
    app = getattr(slicer, "app", None)
    if app and (app.majorVersion, app.minorVersion) < (5, 12):
        raise CoronaryMGMError("CoronaryMGM needs Slicer 5.12 or later")


def ensure_packages(extra_requirements: dict[str, str] | None = None) -> None:
    """Return at once if nothing is missing; raise if the user declines."""
    check_slicer()
    requirements = NEEDED | (extra_requirements or {})
    if all(map(_is_installed, ("torch", *requirements))):
        return
    importlib.invalidate_caches()
    with ExitStack() as stack:
        for callback in _install_callbacks:
            callback(True)
            stack.callback(callback, False)
        if not _is_installed("torch"):
            _install_torch()
        if missing := [module for module in requirements if not _is_installed(module)]:
            _install_packages([requirements[module] for module in missing])
    importlib.invalidate_caches()
    if still_missing := [
        module for module in ("torch", *requirements) if not _is_installed(module)
    ]:
        raise CoronaryMGMError(
            f"these Python packages are needed and not installed: {', '.join(still_missing)}"
        )
    if "gdcm" in missing:
        _register_gdcm_decoder()


def _register_gdcm_decoder() -> None:
    """pydicom looks for its decoders once, when it is imported."""
    from pydicom.pixels import get_decoder

    plugin = importlib.import_module("pydicom.pixels.decoders.gdcm")
    for syntax in importlib.reload(plugin).DECODER_DEPENDENCIES:
        get_decoder(syntax).remove_plugin("gdcm")
        get_decoder(syntax).add_plugin("gdcm", (plugin.__name__, "_decode_frame"))


def _can_prompt() -> bool:
    """Return False under CTest, where nobody can answer a dialog."""
    return not slicer.app.testingEnabled()


def _install_torch() -> None:
    if not _is_installed("PyTorchUtils"):
        raise CoronaryMGMError(
            "install the PyTorch extension in the Extensions Manager, then restart Slicer"
        )
    logic = importlib.import_module("PyTorchUtils").PyTorchUtilsLogic()
    with _translate_pip_errors(["torch"]):
        torch = logic.installTorch(askConfirmation=_can_prompt(), torchVersionRequirement=">=2.2")
    if torch is None:
        raise CoronaryMGMError("PyTorch is needed, and was not installed")


def _install_packages(requirements: list[str]) -> None:
    with tempfile.TemporaryDirectory() as directory, _translate_pip_errors(requirements):
        constraints = Path(directory) / "constraints.txt"
        constraints.write_text(
            "".join(f"{name}=={metadata.version(name)}\n" for name in _BUNDLED_PACKAGES)
        )
        importlib.import_module("slicer.packaging").pip_ensure(
            requirements,
            constraints=constraints,
            requester="CoronaryMGM",
            prompt_install=_can_prompt(),
            skip_in_testing=False,
        )


@contextmanager
def _translate_pip_errors(requirements: list[str]) -> Iterator[None]:
    """Slicer raises CalledProcessError if pip fails, and RuntimeError if the user declines."""
    names = ", ".join(requirements)
    try:
        yield
    except CalledProcessError as error:
        raise CoronaryMGMError(
            f"could not install {names}; check the network connection and the free disk space, "
            "then try again (the Python console shows pip's output)"
        ) from error
    except RuntimeError as error:
        raise CoronaryMGMError(
            f"these packages are needed, and were not installed: {names} ({format_error(error)})"
        ) from error
