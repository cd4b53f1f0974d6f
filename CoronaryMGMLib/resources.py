"""Paths of the bundled resources and of the user's template library."""

from __future__ import annotations

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel holds the resources inside the package; a checkout and Slicer's install, beside it.
RESOURCES = (PACKAGE if (PACKAGE / "Resources").is_dir() else PACKAGE.parent) / "Resources"
MODEL_NAME, TEMPLATES_NAME = "CoronaryMGM-model.safetensors", "CoronaryMGM-templates.safetensors"
BUNDLED_MODEL = RESOURCES / "Models" / MODEL_NAME
TEXT_DETECTOR_PATH = RESOURCES / "Models" / "CoronaryMGM-text.npz"
DIAMETER_WEIGHTS = RESOURCES / "Models" / "CoronaryMGM-diameters.npz"
BUNDLED_TEMPLATES = RESOURCES / "Templates" / TEMPLATES_NAME


def get_user_library_path() -> Path:
    """Return the path of the user's template library, outside the installation directory."""
    home = os.environ.get("CORONARY_MGM_HOME") or Path.home() / ".coronary-mgm"
    return Path(home) / "my-templates.safetensors"
