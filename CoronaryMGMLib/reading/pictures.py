"""PNG, JPEG, TIFF and BMP files."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..angiogram import Angiogram, Spacing, check_size, compute_pixel_aspect, is_plausible_spacing
from ..imaging.cine import Cine
from ..imaging.frames import to_grey

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm")
_IMAGEJ_UNITS_MM = {"mm": 1.0, "cm": 10.0, "micron": 0.001, "um": 0.001}
_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)  # of EXIF


def to_display_array(image: Image.Image) -> np.ndarray:
    """Return `image` as a viewer shows it, in grey or RGBA."""
    image = ImageOps.exif_transpose(image)
    is_grey = image.mode in ("L", "F") or image.mode.startswith("I")
    return np.asarray(image if is_grey else image.convert("RGBA"))


def _read_pixel_size(image: Image.Image) -> tuple[float, float]:
    """Return the displayed height and width of a pixel, in the unit of the file's resolution."""
    keys = "resolution", "dpi", "aspect", "jfif_density"
    across, down = map(float, next((image.info[key] for key in keys if key in image.info), (1, 1)))
    if not (across > 0 and down > 0):
        return 1.0, 1.0
    is_transposed = image.getexif().get(ExifTags.Base.Orientation) in _TRANSPOSING_ORIENTATIONS
    return (1 / across, 1 / down) if is_transposed else (1 / down, 1 / across)


def _read_imagej_spacing(image: Image.Image, height: float, width: float) -> Spacing | None:
    """Return the scale that was set in ImageJ. A resolution in dots per inch is for printing."""
    description = str(getattr(image, "tag_v2", {}).get(ExifTags.Base.ImageDescription))
    match = re.match(r"ImageJ=.*^unit=(\w+)", description, re.DOTALL | re.MULTILINE)
    if not (match and (unit_mm := _IMAGEJ_UNITS_MM.get(match[1]))):
        return None
    spacing = Spacing(height * unit_mm, width * unit_mm, "ImageJ scale")
    return spacing if is_plausible_spacing(spacing, max(image.size)) else None


def open_picture(path: Path) -> Cine:
    with Image.open(path) as image:
        # The further images of a camera's JPEG are previews.
        frame_count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        check_size(image.height, image.width, frame_count)
        pixel_size = _read_pixel_size(image)
        spacing, aspect = (
            _read_imagej_spacing(image, *pixel_size),
            compute_pixel_aspect(*pixel_size),
        )

    def read(frame: int) -> Angiogram:
        with Image.open(path) as image:
            image.seek(frame)
            check_size(image.height, image.width)
            pixels = to_grey(to_display_array(image))
        return Angiogram(pixels, spacing=spacing, frame=frame, pixel_aspect=aspect)

    return Cine(frame_count, read)
