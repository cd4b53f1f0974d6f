"""A vessel mask from a picture, in whichever colours it was saved."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from ..angiogram import check_size
from ..errors import CoronaryMGMError
from .pictures import to_display_array

_MAX_AREA_FRACTION = 0.35  # of the frame
_MAX_WIDTH_FRACTION = 0.25  # of its side


def _compute_background_distance(pixels: np.ndarray) -> np.ndarray:
    """Return each pixel's distance from the median colour."""
    if pixels.ndim == 3:
        opacity = pixels[..., 3:].astype(np.float32)
        pixels = np.dstack([pixels[..., :3] * opacity / 255, opacity])
    pixels = np.atleast_3d(pixels).astype(np.float32)
    return np.asarray(np.abs(pixels - np.median(pixels[::4, ::4], (0, 1))).max(2))


def read_mask_picture(path: Path) -> np.ndarray:
    """Return every label of a label map, or else a soft mask thresholded at half its maximum."""
    with Image.open(path) as image:
        check_size(image.height, image.width)
        distance = _compute_background_distance(to_display_array(image))
    levels, level_indices = np.unique(distance, return_inverse=True)
    level_indices = level_indices.reshape(distance.shape)
    is_flat = ndimage.minimum_filter(level_indices, 2) == ndimage.maximum_filter(level_indices, 2)
    pixel_counts, flat_counts = (
        np.bincount(x.ravel(), minlength=len(levels))
        for x in (level_indices, level_indices[is_flat])
    )
    is_label = (flat_counts > 0.3 * pixel_counts) & (pixel_counts >= 12) & (levels > 0)
    if pixel_counts[is_label].sum() >= 0.9 * pixel_counts[levels > 0].sum():
        return np.asarray(distance > 0)
    if (distance < 0.06 * levels[-1]).mean() < 0.6:
        raise CoronaryMGMError(
            f"the mask {path.name} has the shades of a picture, so it is no vessel mask"
        )
    return np.asarray(distance > levels[-1] / 2)


def check_vessel_mask(mask: np.ndarray, name: str) -> None:
    max_width = max(3, round(_MAX_WIDTH_FRACTION * max(mask.shape)))
    if mask.mean() > _MAX_AREA_FRACTION or ndimage.minimum_filter(mask, max_width).any():
        raise CoronaryMGMError(f"{name} covers too much of the frame to be a vessel mask")
