"""From a vessel map to a mask."""

from __future__ import annotations

from functools import reduce

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from ..anatomy import ARTERIES, OTHER, SEGMENTS
from ..imaging.grid import resize_plane
from .inference import VesselMaps

_MIN_INTERIOR_PROBABILITY = 0.4
_MIN_FAINT_PROBABILITY = 0.04  # of being a vessel
_MIN_ARTERY_PROBABILITY = 0.6  # of being one and the same artery, at a faint pixel
_NEIGHBOURHOOD = np.ones((3, 3), bool)
_SEGMENT_TO_ARTERY = np.array(
    [[s.artery == artery for artery in ARTERIES if artery != OTHER.artery] for s in SEGMENTS],
    np.float32,
)


def _compute_local_maximum(probability: np.ndarray, radius: int = 2) -> np.ndarray:
    """Apply a square maximum filter of `radius`. Shifted views are faster than scipy's filter."""
    padded, steps = np.pad(probability, radius), range(2 * radius + 1)
    row_maximum = reduce(np.maximum, (padded[step : step + len(probability)] for step in steps))
    return reduce(
        np.maximum, (row_maximum[:, step : step + probability.shape[1]] for step in steps)
    )


def _trace_bridges(maps: VesselMaps, extent: str, components: np.ndarray) -> np.ndarray:
    """Return a mask, 3 pixels wide, of faint named arteries that join two `components`."""
    probability, is_vessel = maps.vessels[extent], components > 0
    is_faint = (probability > _MIN_FAINT_PROBABILITY) & ~is_vessel
    arteries = maps.sample_probabilities(np.argwhere(is_faint)) @ _SEGMENT_TO_ARTERY
    is_faint[is_faint] = arteries.max(1) > _MIN_ARTERY_PROBABILITY
    is_path = skeletonize(is_vessel | is_faint) & is_faint
    paths, path_count = ndimage.label(is_path, _NEIGHBOURHOOD)
    path_ids, neighbour_ids = paths[is_path], _compute_local_maximum(components, 1)[is_path]
    contacts = np.unique(np.c_[path_ids, neighbour_ids][neighbour_ids > 0], axis=0)
    is_kept = np.bincount(contacts[:, 0], minlength=path_count + 1) > 1
    return _compute_local_maximum(is_kept[paths], 1) & (is_vessel | is_faint)


def compute_vessel_mask(maps: VesselMaps, extent: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return the vessel mask of `extent` at `shape`, by hysteresis thresholding.

    A component above `thresholds.faintest` is kept if it has enough pixels above 0.5 and 0.9. Its
    edge lies at `thresholds.edge_share` of the local maximum probability. Faint gaps are bridged.
    """
    probability, thresholds = maps.vessels[extent], maps.thresholds[extent]
    components, component_count = ndimage.label(probability > thresholds.faintest, _NEIGHBOURHOOD)
    counts_over_50, counts_over_90 = (
        np.bincount(components[probability > p], minlength=component_count + 1) for p in (0.5, 0.9)
    )
    is_kept = ((counts_over_50 >= 80) & (counts_over_90 >= 20))[components]
    probability, components = probability * is_kept, components * is_kept
    margin = probability - thresholds.faintest
    trimmed = np.minimum(
        margin, probability - thresholds.edge_share * _compute_local_maximum(probability)
    )
    is_interior = skeletonize(margin > 0) | (
        _compute_local_maximum(1 - probability) < 1 - _MIN_INTERIOR_PROBABILITY
    )
    margin = np.where(is_interior, margin, trimmed)
    margin[_trace_bridges(maps, extent, components)] = thresholds.faintest
    return np.asarray(resize_plane(margin, shape) > 0)
