"""Graph stage: applies a frame's corrections, and returns its measured, unlabelled graph."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from ..errors import NoTreeError
from ..graph.arteries import ArteryGraph, Node, build_graph, create_label_sampler
from ..graph.features import ALL_COLUMNS
from ..graph.rooting import ProbabilitySampler
from ..imaging.grid import Grid
from ..matching.library import AttributedGraph
from .measurement import Measurement, TreeMeasurements, measure_graph
from .segmentation_stage import FrameRequest, FrameSegmentation
from .templates import build_attributed_graph

_MAX_RIM_WIDTH = 3  # working pixels by which two models' outlines may differ


@dataclass(frozen=True)
class FrameGraph:
    """A frame without its network outputs, to save memory. `nodes` are on the working grid."""

    grid: Grid
    nodes: tuple[Node, ...]
    graph: AttributedGraph  # its labels are the user's pins
    pixel_indices: np.ndarray  # flat indices of the input's vessel pixels
    pixel_nodes: np.ndarray  # the node index of each of those pixels
    measurement: Measurement
    orientation_confidence: float  # as in `OrientedPrediction`

    @property
    def pins(self) -> dict[int, int]:
        return {node: int(label) for node, label in enumerate(self.graph.labels) if label}

    def compute_overlap_fractions(self, region: np.ndarray) -> np.ndarray:
        """Return the fraction of each node's pixels that lie in the mask `region`."""
        sizes = np.bincount(self.pixel_nodes, minlength=len(self.nodes))
        inside = np.bincount(self.pixel_nodes, region.flat[self.pixel_indices], len(self.nodes))
        return np.asarray(inside / sizes.clip(1))

    def render_label_map(self, node_labels: np.ndarray) -> np.ndarray:
        """Return the label map in which each vessel pixel has its node's label."""
        labels = np.zeros(self.grid.shape, np.uint8)
        labels.flat[self.pixel_indices] = node_labels[self.pixel_nodes]
        return labels


def extract_frame_graph(
    request: FrameRequest, segmentation: FrameSegmentation, used_columns: np.ndarray = ALL_COLUMNS
) -> FrameGraph | NoTreeError:
    """Return the graph, or the error if the mask is empty after the user's corrections."""
    prediction, corrections, mask = segmentation.prediction, request.corrections, segmentation.mask
    grid, maps = prediction.grid, prediction.maps
    if request.previous_mask is not None:
        mask = request.previous_mask
    elif corrections and request.user_mask is None and (corrections.mask_edits < 0).any():
        mask = _remove_erased_rims(
            mask, corrections.mask_edits < 0, _MAX_RIM_WIDTH * grid.scale.mean()
        )
    if not (mask := corrections.apply_to(mask) if corrections else mask).any():
        return segmentation.no_tree_error
    pins = (
        grid.resample_labels(corrections.pins) if corrections and corrections.pins.any() else None
    )
    sample_probabilities = (
        maps.sample_probabilities
        if pins is None
        else create_label_sampler(pins, maps.sample_probabilities)
    )
    ostium = (
        grid.to_working(np.array(corrections.ostium))
        if corrections and corrections.ostium
        else None
    )
    graph, measurements = segmentation.graph, segmentation.tree_measurements
    if pins is not None or ostium is not None or not np.array_equal(mask, segmentation.mask):
        graph = build_graph(grid.resample_mask(mask), sample_probabilities, ostium, graph)
    assert graph
    if (added := grid.resample_mask(mask) & ~grid.resample_mask(segmentation.mask)).any() and (
        not measurements or not measurements.contains(np.argwhere(added)).all()
    ):
        added_measurements = TreeMeasurements.from_graph(
            segmentation.diameter_estimator,
            build_graph(graph.mask, maps.sample_probabilities),
            maps,
        )
        measurements = (
            measurements.merge_with(added_measurements) if measurements else added_measurements
        )
    assert measurements
    pixel_indices = np.flatnonzero(mask).astype(np.int32)
    return FrameGraph(
        grid,
        graph.nodes,
        build_attributed_graph(graph, prediction.frame, maps, pins, used_columns),
        pixel_indices,
        _assign_pixels_to_nodes(graph, grid, pixel_indices, maps.sample_probabilities),
        measure_graph(
            segmentation.diameter_estimator,
            measurements,
            graph,
            grid,
            corrections.readings if corrections else {},
        ),
        prediction.orientation_confidence,
    )


def _remove_erased_rims(mask: np.ndarray, erased: np.ndarray, max_distance: float) -> np.ndarray:
    """Remove the rim and the specks that an `erased` vessel leaves if it is segmented wider."""
    centreline, pixels = np.argwhere(skeletonize(mask)), np.argwhere(mask & ~erased)
    if not (len(pixels) and (erased & mask).any()):
        return mask
    is_near = KDTree(np.argwhere(erased & mask)).query(pixels)[0] <= max_distance
    is_rim = is_near & erased[tuple(centreline[KDTree(centreline).query(pixels)[1]].T)]
    trimmed = mask.copy()
    trimmed[tuple(pixels[is_rim].T)] = False
    components = ndimage.label(trimmed & ~erased, np.ones((3, 3)))[0]
    is_speck = np.bincount(components.ravel())[components] <= max_distance**2
    return np.asarray(trimmed & ~is_speck)


def _assign_pixels_to_nodes(
    graph: ArteryGraph,
    grid: Grid,
    pixel_indices: np.ndarray,
    sample_probabilities: ProbabilitySampler,
) -> np.ndarray:
    node_indices = (
        grid.restore_labels(graph.compute_node_index_map(sample_probabilities)).ravel()[
            pixel_indices
        ]
        - 1
    )
    if (is_unassigned := node_indices < 0).any():
        points = np.transpose(np.unravel_index(pixel_indices[is_unassigned], grid.shape))
        node_indices[is_unassigned] = graph.find_nearest_nodes(grid.to_working(points))
    return np.asarray(node_indices, np.int16)
