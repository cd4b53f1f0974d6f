"""Device suppression: removes catheters, clips, leads and wires visible before the contrast."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from ..anatomy import BY_SYNTAX, SEGMENTS, TRUNKS
from ..imaging.grid import resize_plane
from .inference import VesselMaps

_MAX_SHIFT = 6  # displacement by breathing and heartbeat, in half-resolution pixels
_CELL_SIDE = 16  # of a rigidly moving cell, in half-resolution pixels
_LANDMARK_FRACTION = 0.07  # the darkest pixels of the precontrast frame
_MIN_DARKNESS_RATIO = 0.7  # precontrast over current darkness, above which a pixel is static
_VOTE_RADIUS = 14  # pixels of centreline
# These segments contain the catheter's tip and the first contrast.
_PROXIMAL_CLASSES = [BY_SYNTAX[number].label - 1 for number in ("1", "5", "6", "11")]
_DOWNSTREAM_CLASSES = [
    BY_SYNTAX[number].label - 1 for number in ("2", "6", "11")
]  # reached after the ostium
IS_TRUNK = np.array([segment.artery in TRUNKS for segment in SEGMENTS])


def _compute_darkness(intensities: np.ndarray) -> np.ndarray:
    """Return the black top-hat of the log `intensities`, at half resolution."""
    half = resize_plane(
        intensities - min(intensities.min(), 0),
        tuple(max(side // 2, 1) for side in intensities.shape),
    )
    log = ndimage.gaussian_filter(np.log(half + 0.1 * half.mean() + 1e-9), 0.7)
    dark = ndimage.grey_closing(log, 11) - log
    return np.asarray((dark - np.median(dark)).clip(0))


def _estimate_table_shift(precontrast: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """Return the (row, column) shift from `precontrast` to `contrast`, by phase correlation."""
    product = fft.rfft2(contrast) * fft.rfft2(precontrast).conj()
    surface = fft.fftshift(
        fft.irfft2(product / np.sqrt(np.abs(product) + 1e-12), precontrast.shape)
    )
    rows, columns = (np.arange(side) - side // 2 for side in precontrast.shape)
    variance = (max(precontrast.shape) / 4) ** 2
    surface *= np.outer(*(np.exp(-(shifts**2) / (2 * variance)) for shifts in (rows, columns)))
    row, column = np.unravel_index(surface.argmax(), surface.shape)
    return np.array([rows[row], columns[column]])


def _register_precontrast_frame(precontrast: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """Return the darkest pixels of `precontrast`, shifted per cell to align with `contrast`.

    Contrast only adds darkness, so the cost of a shift is the darkness that `contrast` lacks.
    """
    points = np.argwhere(precontrast > np.quantile(precontrast, 1 - _LANDMARK_FRACTION))
    values, registered = precontrast[tuple(points.T)], np.zeros_like(precontrast)
    steps = np.indices((2 * _MAX_SHIFT + 1,) * 2).reshape(2, -1).T - _MAX_SHIFT
    cells = np.array(precontrast.shape) // _CELL_SIDE + 1
    cell_indices = np.ravel_multi_index(tuple((points // _CELL_SIDE).T), tuple(cells))
    point_indices = np.arange(len(points))
    members = csr_array(
        (np.ones(len(points), np.float32), (cell_indices, point_indices)),
        (cells.prod(), len(points)),
    )
    margin, candidates = max(precontrast.shape) // 2 + _MAX_SHIFT + 1, []
    padded = np.pad(contrast.astype(np.float32), margin, constant_values=np.nan)
    windows = sliding_window_view(padded, (2 * _MAX_SHIFT + 1,) * 2)
    row_filter, column_filter = (
        ndimage.gaussian_filter1d(np.eye(count, dtype=np.float32), 1.2, 0) for count in cells
    )
    for table_shift in {(0, 0), tuple(_estimate_table_shift(precontrast, contrast).tolist())}:
        corners = points + table_shift + margin - _MAX_SHIFT
        residuals = windows[tuple(corners.T)].reshape(len(points), len(steps))
        np.subtract(values[:, None], residuals, out=residuals).clip(0, out=residuals)
        np.copyto(residuals, values[:, None] / 2, where=np.isnan(residuals))  # outside the frame
        residuals **= 2
        costs = row_filter @ (members @ residuals).reshape(cells[0], -1)
        costs = (column_filter @ costs.reshape(*cells, -1)).reshape(-1, len(steps))
        best = (costs * (1 + 0.03 * np.hypot(*steps.T))).argmin(1)[cell_indices]
        candidates.append(
            (residuals[point_indices, best].sum(), points + table_shift + steps[best])
        )
    shifted_points = min(candidates, key=lambda candidate: candidate[0])[1]
    inside = ((shifted_points >= 0) & (shifted_points < precontrast.shape)).all(1)
    np.maximum.at(registered, tuple(shifted_points[inside].T), values[inside])
    return registered


def suppress_devices(
    maps: VesselMaps,
    intensities: np.ndarray,
    precontrast_intensities: Sequence[np.ndarray],
    has_early_contrast: bool = False,
) -> VesselMaps:
    """Return `maps` without the lines that are nearly as dark in a precontrast working frame.

    If `has_early_contrast` and the proximal vessels confirm it, trunks are never removed, and
    `maps` is returned unchanged when at least half of the trunk pixels are static.
    """
    vessels = np.maximum(
        *(plane > maps.thresholds[extent].faintest for extent, plane in maps.vessels.items())
    )
    skeleton, darkness = skeletonize(vessels), _compute_darkness(intensities)
    if not skeleton.any():
        return maps
    precontrast_darkness = np.max(
        [
            _register_precontrast_frame(_compute_darkness(plane), darkness)
            for plane in precontrast_intensities
        ],
        0,
    )
    points = np.argwhere(skeleton)
    half_indices = tuple(np.minimum(points // 2, np.subtract(darkness.shape, 1)).T)
    earlier_darkness, current_darkness = (
        ndimage.maximum_filter(plane, 3)[half_indices] for plane in (precontrast_darkness, darkness)
    )
    is_static, probabilities = (
        earlier_darkness > _MIN_DARKNESS_RATIO * current_darkness,
        maps.sample_probabilities(points),
    )
    is_downstream_static = is_static[probabilities[:, _DOWNSTREAM_CLASSES].sum(1) > 0.5]
    if has_early_contrast and is_downstream_static.sum() >= 0.1 * len(is_downstream_static):
        on_trunk = probabilities @ IS_TRUNK > 0.5
        if 2 * (is_static & on_trunk).sum() >= on_trunk.sum():
            return maps
        is_static &= ~on_trunk
    is_static &= probabilities[:, _PROXIMAL_CLASSES].sum(1) < 0.5
    # Nearby points of the same branch vote, so that an artery survives where a device crosses it.
    neighbour_counts = sliding_window_view(np.pad(skeleton, 1), (3, 3))[tuple(points.T)].sum((1, 2))
    branch_pixels = skeleton.copy()
    branch_pixels[tuple(points[neighbour_counts > 3].T)] = False
    branches = ndimage.label(branch_pixels, np.ones((3, 3)))[0][skeleton]
    point_index = KDTree(points)
    first, second = point_index.query_pairs(_VOTE_RADIUS, output_type="ndarray").T
    first, second = np.r_[first, second], np.r_[second, first]
    votes = (branches[first] == branches[second]) + 0.05
    static_votes = np.bincount(first, votes * is_static[second], len(points))
    is_device = static_votes > 0.6 * np.bincount(first, votes, len(points))
    if not is_device.any():
        return maps
    pixels = np.argwhere(np.maximum(*maps.vessels.values()) > 0.02)
    keep_mask = np.ones(skeleton.shape, np.float32)
    keep_mask[tuple(pixels[is_device[point_index.query(pixels)[1]]].T)] = 0
    return replace(
        maps, vessels={extent: plane * keep_mask for extent, plane in maps.vessels.items()}
    )
