"""Follows centreline points into a neighbouring frame, by coarse-to-fine block matching."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.spatial.distance import cdist
from scipy.special import softmax
from skimage.transform import downscale_local_mean

# For each level: the downscaling factor, the block's and the search's radius in its pixels, and
# the standard deviation, in working pixels, within which the heart is taken to move rigidly.
_LEVELS = ((4, 3, 14, 40), (2, 4, 5, 20), (2, 4, 2, 10))
_CONTROL_STRIDE = 7  # points
_MOTION_PENALTY = 0.1  # of correlation, for a displacement at the edge of the search
_SHARPNESS = 60  # the inverse temperature of the soft argmax over correlations


def build_pyramid(attenuation: np.ndarray) -> dict[int, np.ndarray]:
    """Return a band-pass image of `attenuation` for each downscaling factor."""
    images = {factor: downscale_local_mean(attenuation, factor) for factor, *_ in _LEVELS}
    return {
        factor: ndimage.gaussian_filter(image, 0.6) - ndimage.gaussian_filter(image, 10 / factor)
        for factor, image in images.items()
    }


def _extract_blocks(image: np.ndarray, centres: np.ndarray, radius: int) -> np.ndarray:
    rows, columns = centres.clip(0, np.subtract(image.shape, 1)).T
    windows = sliding_window_view(np.pad(image, radius), (2 * radius + 1,) * 2)
    return np.asarray(windows[rows, columns])


def _correlate(blocks: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Return the normalized correlation of each of `blocks` at every position in its region."""
    windows = sliding_window_view(regions, blocks.shape[1:], (1, 2))
    products = np.einsum("nrcij,nij->nrc", windows, blocks)
    size, margin = blocks.shape[1], blocks.shape[1] // 2
    energies = size**2 * ndimage.uniform_filter(np.square(regions), (1, size, size))
    energies = energies[:, margin:-margin, margin:-margin]
    block_energies = np.square(blocks).sum((1, 2), keepdims=True)
    # The mean of the energies, not their product, so that a faint look-alike scores low.
    return np.asarray(2 * products / (energies + block_energies + 1e-12))


def _compute_weights(points: np.ndarray, controls: np.ndarray, sigma: float) -> np.ndarray:
    return np.asarray(softmax(cdist(points, controls, "sqeuclidean") / (-2 * sigma**2), 1))


def register_points(
    source: dict[int, np.ndarray], target: dict[int, np.ndarray], points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the position in `target` of (n, 2) `points` of `source`, and each one's correlation.

    `source` and `target` come from `build_pyramid`.
    """
    controls = points[::_CONTROL_STRIDE]
    motion = np.zeros(controls.shape)
    for factor, block_radius, search_radius, sigma in _LEVELS:
        centres = (controls // factor).astype(int)
        shifts = (motion / factor).round().astype(int)
        correlations = _correlate(
            _extract_blocks(source[factor], centres, block_radius),
            _extract_blocks(target[factor], centres + shifts, block_radius + search_radius),
        ).reshape(len(controls), -1)
        weights = _compute_weights(controls, controls, sigma)
        correlations = weights @ correlations
        steps = np.argwhere(np.ones((2 * search_radius + 1,) * 2)) - search_radius
        scores = correlations - _MOTION_PENALTY * np.square(steps / search_radius).sum(1)
        motion = factor * weights @ (shifts + softmax(_SHARPNESS * scores, 1) @ steps)
    weights = _compute_weights(points, controls, _LEVELS[-1][-1])
    return points + weights @ motion, weights @ correlations.max(1)
