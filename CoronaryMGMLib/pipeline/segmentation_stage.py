"""Segmentation stage: a frame's vessel mask, graph and diameters, before any correction."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

import numpy as np
from skimage.morphology import skeletonize

from ..anatomy import OTHER, SAME_ARTERY
from ..angiogram import Angiogram
from ..errors import CoronaryMGMError, NoTreeError
from ..graph.arteries import ArteryGraph, build_graph
from ..imaging.grid import Grid
from ..measuring.catheter import find_catheter
from ..measuring.diameters import DiameterEstimator
from ..results.corrections import Corrections
from ..segmentation.devices import suppress_devices
from ..segmentation.inference import FINE_SIDE, NETWORK_SIDE, VesselMaps, run_network
from ..segmentation.network import VesselNetwork
from ..segmentation.postprocessing import compute_vessel_mask
from .measurement import TreeMeasurements
from .orientation import OrientedPrediction, predict_with_orientation

_MIN_TREE_LENGTH = 150  # working pixels of centreline
# (min_probability, min_count) of confident centreline pixels. Models before format version 3 have
# no image class head, and need the stricter criterion.
_CONFIDENCE_CRITERION, _LEGACY_CONFIDENCE_CRITERION = (0.8, 30), (0.9, 50)
_MIN_LENGTH_PRODUCT = 30_000  # of the length and the confident count; rejects catheters
_MIN_CONFIDENT_PIXELS = 300  # 98 % of real trees have more; smaller ones are verified
_CACHE_SIZE = 6  # frames


@dataclass(frozen=True)
class FrameRequest:
    """A frame to label, with the vessel mask and the corrections that the user gave, if any.

    `previous_mask` is the vessel mask of an earlier result, to be labelled again.
    `precontrast_frames` are frames of the same cine for device suppression, which may contain some
    contrast if `has_early_contrast`. `skip_tree_check` is for a frame between two with a tree.
    `low_resolution` runs the network at `NETWORK_SIDE` rather than `FINE_SIDE`.
    Diameters are the median over the frame and its `neighbour_frames`.
    """

    angiogram: Angiogram
    mask: np.ndarray | None = None
    corrections: Corrections | None = None
    previous_mask: np.ndarray | None = None
    precontrast_frames: Sequence[np.ndarray] = ()
    neighbour_frames: Sequence[np.ndarray] = ()
    has_early_contrast: bool = False
    skip_tree_check: bool = False
    low_resolution: bool = False
    side: str = ""  # "left" or "right" restricts the templates to that tree

    def __post_init__(self) -> None:
        if self.mask is not None and self.mask.shape != self.angiogram.pixels.shape:
            raise CoronaryMGMError(
                f"mask has shape {self.mask.shape}; expected {self.angiogram.pixels.shape}, "
                f"the shape of frame {self.angiogram.frame}"
            )

    @property
    def user_mask(self) -> np.ndarray | None:
        """`mask` if it is set, otherwise `corrections.mask`."""
        mask = self.corrections.mask if self.mask is None and self.corrections else self.mask
        return None if mask is None else mask.astype(bool)

    @cached_property
    def drawn_mask(self) -> np.ndarray:
        masks = [x for x in (self.user_mask, self.previous_mask) if x is not None]
        union = np.asarray(np.any([np.zeros(self.angiogram.pixels.shape, bool), *masks], 0))
        return self.corrections.apply_to(union) if self.corrections else union


@dataclass(frozen=True)
class FrameSegmentation:
    """`mask` is in the input's grid. If it is empty, `graph` is None: see `no_tree_error`."""

    prediction: OrientedPrediction
    diameter_estimator: DiameterEstimator
    mask: np.ndarray
    graph: ArteryGraph | None
    tree_measurements: TreeMeasurements | None

    @property
    def no_tree_error(self) -> NoTreeError:
        return self.prediction.no_tree_error or NoTreeError()

    def measure_catheter_width(self) -> float | None:
        """Return the catheter's width in input pixels, or None if it is not detected."""
        graph = self.graph
        catheter = graph and find_catheter(
            self.diameter_estimator.attenuation, graph.mask, graph.nodes[0].points[0]
        )
        return (
            catheter.pixels * float(np.sqrt(self.prediction.grid.scale.prod()))
            if catheter
            else None
        )


def _count_confident_pixels(mask: np.ndarray, maps: VesselMaps) -> int:
    """Count the centreline pixels confidently assigned to one artery; 0 if too few for a tree.

    In other organs the network segments some vessels too, but its artery probabilities are low.
    """
    points = np.argwhere(skeletonize(mask))
    indices = tuple(points.T)
    vessel_probability = np.maximum(
        *(probabilities[indices] for probabilities in maps.vessels.values())
    )
    artery_probability = (
        maps.sample_probabilities(points) @ np.delete(SAME_ARTERY, OTHER.label - 1, 1)
    ).max(1)
    min_probability, min_count = (
        _LEGACY_CONFIDENCE_CRITERION
        if maps.image_class_log_probabilities is None
        else _CONFIDENCE_CRITERION
    )
    length, confident_count = (
        (vessel_probability > 0.5).sum(),
        (vessel_probability * artery_probability > min_probability).sum(),
    )
    is_tree = length >= _MIN_TREE_LENGTH and confident_count >= max(
        min_count, _MIN_LENGTH_PRODUCT / length
    )
    return int(confident_count * is_tree)


def _is_coronary(
    mask: np.ndarray, prediction: OrientedPrediction, network: VesselNetwork | None
) -> bool:
    """Return whether `mask` is a coronary tree.

    At `FINE_SIDE`, wires and balloons resemble arteries. If `network` is given, a small tree must
    therefore be detected at `NETWORK_SIDE` too.
    """
    confident_count = _count_confident_pixels(mask, prediction.maps)
    if network and 0 < confident_count < _MIN_CONFIDENT_PIXELS:
        maps = run_network(network, prediction.frame, NETWORK_SIDE)
        confident_count = _count_confident_pixels(
            compute_vessel_mask(maps, "whole", mask.shape), maps
        )
    return confident_count > 0


def _segment_frame(
    request: FrameRequest, prediction: OrientedPrediction, extent: str, network: VesselNetwork
) -> FrameSegmentation:
    grid, maps, user_mask = prediction.grid, prediction.maps, request.user_mask
    mask, graph = np.zeros(grid.shape, bool), None
    if prediction.frame.any() and (request.skip_tree_check or not prediction.no_tree_error):
        if request.precontrast_frames:
            intensities, *precontrast_intensities = map(
                grid.resample_intensities, (request.angiogram.pixels, *request.precontrast_frames)
            )
            maps = suppress_devices(
                maps, intensities, precontrast_intensities, request.has_early_contrast
            )
        predicted_mask = grid.pad(compute_vessel_mask(maps, extent, grid.upright_field))
        verifying_network = None if request.low_resolution else network
        if request.skip_tree_check or _is_coronary(
            grid.resample_mask(predicted_mask), replace(prediction, maps=maps), verifying_network
        ):
            with suppress(CoronaryMGMError):  # empty mask, or more than MAX_EDGES edges
                graph, mask = (
                    build_graph(grid.resample_mask(predicted_mask), maps.sample_probabilities),
                    predicted_mask,
                )
    estimator = DiameterEstimator(
        grid.resample_intensities(request.angiogram.pixels),
        [*map(grid.resample_intensities, request.neighbour_frames)],
    )
    if user_mask is not None and user_mask.any():
        graph, mask = (
            build_graph(grid.resample_mask(user_mask), maps.sample_probabilities),
            user_mask,
        )
    return FrameSegmentation(
        prediction,
        estimator,
        mask,
        graph,
        TreeMeasurements.from_graph(estimator, graph, maps) if graph else None,
    )


def _compute_cache_key(request: FrameRequest) -> bytes:
    angiogram, hasher = request.angiogram, sha256()
    for array in (
        angiogram.pixels,
        angiogram.placement,
        request.user_mask,
        *request.precontrast_frames,
        None,
        *request.neighbour_frames,
    ):
        hasher.update(b"-" if array is None else np.ascontiguousarray(array).data)
    grid = Grid.from_angiogram(angiogram, request.drawn_mask)
    flags = request.has_early_contrast, request.skip_tree_check, request.low_resolution
    hasher.update(repr((grid, angiogram.pixels.dtype, flags)).encode())
    return hasher.digest()


class FrameSegmenter:
    """Segments frames, and caches the last `_CACHE_SIZE` so that corrections skip the network."""

    def __init__(self, network: VesselNetwork, extent: str) -> None:
        self.network, self._extent = network, extent
        self._cache: dict[bytes, FrameSegmentation] = {}

    def segment_frames(self, requests: Sequence[FrameRequest]) -> list[FrameSegmentation]:
        keys, cache = [*map(_compute_cache_key, requests)], dict(self._cache)
        if uncached := [index for index, key in enumerate(keys) if key not in cache]:
            angiograms, drawn_masks = (
                [requests[i].angiogram for i in uncached],
                [requests[i].drawn_mask for i in uncached],
            )
            side = (
                NETWORK_SIDE if all(request.low_resolution for request in requests) else FINE_SIDE
            )
            predictions = predict_with_orientation(self.network, angiograms, drawn_masks, side)
            for index, prediction in zip(uncached, predictions, strict=True):
                cache[keys[index]] = _segment_frame(
                    requests[index], prediction, self._extent, self.network
                )
        cache |= self._cache  # entries that another thread has added meanwhile
        recent_keys = [*(key for key in cache if key not in keys), *keys][-_CACHE_SIZE:]
        self._cache = {key: cache[key] for key in recent_keys}
        return [cache[key] for key in keys]
