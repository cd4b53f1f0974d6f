"""Finds text in a frame's pixels with a small network, and paints it out.

The network runs on numpy, so that Slicer's own process writes results without importing torch.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from ..imaging.grid import resize_plane
from ..resources import TEXT_DETECTOR_PATH

# Each convolution's channels, size, stride and dilation.
LAYERS = ((12, 4, 2, 1), (24, 3, 2, 1), (32, 3, 2, 1), (32, 3, 1, 1), (32, 3, 1, 2), (1, 1, 1, 1))
CELL = 8  # pixels a side, for each of which it gives the log-odds of text
_SEED_LOG_ODDS, _GROWTH_LOG_ODDS = 1.0, -2.0
_MAX_SIDE, _MIN_SIDE = 2048, 200  # the sides between which a frame is searched


@cache
def _load_weights() -> dict[str, np.ndarray]:
    return {name: array.astype(np.float32) for name, array in np.load(TEXT_DETECTOR_PATH).items()}


def compute_log_odds(frame: np.ndarray) -> np.ndarray:
    """`frame` is in 0 to 1, and its sides are whole cells."""
    maps = 4 * frame[..., None] - 2
    for index, (_, size, stride, dilation) in enumerate(LAYERS):
        pad, span = dilation * (size - 1) // 2, dilation * (size - 1) + 1
        padded = np.pad(maps.clip(0) if index else maps, ((pad, pad), (pad, pad), (0, 0)), "edge")
        windows = sliding_window_view(padded, (span, span), (0, 1))[
            ::stride, ::stride, :, ::dilation, ::dilation
        ]
        kernel = _load_weights()[f"kernel{index}"].transpose(2, 3, 1, 0)
        maps = np.tensordot(np.moveaxis(windows, 2, 4), kernel, 3) + _load_weights()[f"bias{index}"]
    return maps[..., 0]


def find_text(pixels: np.ndarray) -> np.ndarray:
    """Return the mask of cells with text: the maximum over all scales, with hysteresis."""
    frame = (pixels - np.float32(pixels.min())) / np.float32(
        float(pixels.max()) - float(pixels.min()) or 1
    )
    cells = -(-np.array(pixels.shape) // CELL)
    scales = [n for n in 2 ** np.arange(6) if n == 1 or max(pixels.shape) / n >= _MIN_SIDE]
    sizes = [tuple(CELL * -(-cells // n)) for n in scales if max(pixels.shape) / n <= _MAX_SIDE]
    odds = np.max(
        [resize_plane(compute_log_odds(resize_plane(frame, size)), tuple(cells)) for size in sizes],
        0,
    )
    is_text = ndimage.binary_propagation(odds > _SEED_LOG_ODDS, mask=odds > _GROWTH_LOG_ODDS)
    return np.asarray(ndimage.maximum_filter(is_text, 3))


def remove_text(pixels: np.ndarray) -> np.ndarray:
    """Return `pixels` with text inpainted from the nearest background."""
    if not (text := find_text(pixels)).any():
        return pixels
    nearest = ndimage.distance_transform_edt(text, return_distances=False, return_indices=True)
    background = ndimage.gaussian_filter(resize_plane(pixels, text.shape)[tuple(nearest)], 1)
    return np.where(
        resize_plane(text, pixels.shape) > 0.3, resize_plane(background, pixels.shape), pixels
    )
