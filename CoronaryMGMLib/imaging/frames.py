"""Conversions and checks for frames from both files and scenes."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ..errors import CoronaryMGMError
from .grid import WORKING_SIDE, resize_plane


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """Return (rows, columns) from grey, grey and alpha, RGB or RGBA."""
    if pixels.ndim == 2:
        return pixels
    return pixels[..., 0] if pixels.shape[2] < 3 else pixels[..., :3].mean(2, dtype=np.float32)


def refuse_3d_scan(frames: np.ndarray, pixel_mm: float, slice_mm: float) -> None:
    """A cine's third axis is frame time in milliseconds, or 1; a scan's is a slice thickness."""
    if len(frames) == 1:
        return
    middle = frames[len(frames) // 2]
    has_hounsfield_values = -3100 < middle.min() < -500
    has_slices = pixel_mm >= 0.4 and 0.4 <= slice_mm <= 10 and slice_mm != 1
    if has_hounsfield_values or has_slices:
        raise CoronaryMGMError("this is a 3D scan, such as CT or MR, not an X-ray angiogram")


def blur_surroundings(pixels: np.ndarray, vessels: np.ndarray) -> np.ndarray:
    """Return `pixels` blurred except near `vessels`, so that burnt-in text is illegible."""
    scale = max(pixels.shape) / WORKING_SIDE
    is_near_vessel = ndimage.maximum_filter(vessels, 1 + 2 * round(4 * scale))
    downsampled = resize_plane(
        pixels, tuple(max(1, round(side / scale / 4)) for side in pixels.shape)
    )
    return np.where(
        is_near_vessel,
        pixels,
        resize_plane(ndimage.gaussian_filter(downsampled, 2.5), pixels.shape),
    )
