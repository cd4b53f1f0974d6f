"""Measurement stage: diameters and lesion candidates for a frame's graph.

They are measured on the tree as it was before any correction, so that no name and no edit of one
vessel changes a number on another. Only what the user has added is measured again.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from ..graph.arteries import ArteryGraph
from ..imaging.grid import Grid
from ..measuring.candidates import Candidate, find_candidates
from ..measuring.diameters import DiameterEstimator
from ..measuring.occlusions import find_occlusions
from ..measuring.qca import apply_annotations
from ..measuring.vessels import Vessel, build_vessels, sample_diameters, stack_field
from ..results.labelling import NamedNode
from ..results.lesions import Contour, Lesion, LesionAnnotation, Point, compute_percent
from ..segmentation.inference import VesselMaps

_COVER_MARGIN = 3  # pixels beyond a measured vessel's radius
_MAX_GRAPH_DISTANCE = 6  # pixels from a centreline within which a point lies on the graph


@dataclass(frozen=True)
class Measurement:
    """On the working grid. `sizes` are (2, n) for each node: diameters and references."""

    sizes: Sequence[np.ndarray]
    candidates: Sequence[Candidate]


@dataclass(frozen=True)
class TreeMeasurements:
    """One tree's measured vessels and lesion candidates."""

    vessels: Sequence[Vessel]
    candidates: Sequence[Candidate]

    @staticmethod
    def from_graph(
        estimator: DiameterEstimator, graph: ArteryGraph, maps: VesselMaps
    ) -> TreeMeasurements:
        vessels = estimator.measure_vessels(build_graph_vessels(graph, maps))
        cell_size = np.divide(graph.mask.shape, maps.probabilities.shape[:2])
        stenoses = find_candidates(vessels, maps.lesions, cell_size)
        return TreeMeasurements(vessels, stenoses + find_occlusions(vessels, estimator.attenuation))

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Return whether each of (n, 2) `points` lies in a measured vessel."""
        gaps, nearest = KDTree(stack_field(self.vessels, "points")).query(points)
        return np.asarray(gaps < stack_field(self.vessels, "radii")[nearest] + _COVER_MARGIN)

    def merge_with(self, other: TreeMeasurements) -> TreeMeasurements:
        """Return these measurements, plus those of `other` outside these vessels."""
        vessels = [
            replace(vessel, is_measurable=vessel.is_measurable & ~self.contains(vessel.points))
            for vessel in other.vessels
        ]
        candidates = [x for x in other.candidates if not self.contains(x.point[None])[0]]
        return TreeMeasurements(
            [*self.vessels, *(vessel for vessel in vessels if vessel.is_measurable.any())],
            [*self.candidates, *candidates],
        )


def build_graph_vessels(graph: ArteryGraph, maps: VesselMaps) -> list[Vessel]:
    """Return the vessels, each continuing into the child that `maps` assigns to its artery."""
    labels = (int(maps.sample_probabilities(x.points).mean(0).argmax()) + 1 for x in graph.nodes)
    return build_vessels(
        [
            NamedNode(node.points, node.radii, node.parent, label, 1, 1)
            for node, label in zip(graph.nodes, labels, strict=True)
        ]
    )


def measure_graph(
    estimator: DiameterEstimator,
    tree: TreeMeasurements,
    graph: ArteryGraph,
    grid: Grid,
    annotations: Mapping[Point, LesionAnnotation],
) -> Measurement:
    """Return the values of `tree` on the nodes of `graph`, less the lesions of erased vessels."""
    lines = [node.points for node in graph.nodes]
    centrelines = KDTree(np.concatenate(lines))
    # A lesion in a gap of the mask is off the graph itself, but its stretch reaches the graph.
    candidates = [
        candidate
        for candidate in tree.candidates
        if centrelines.query(candidate.point)[0] < _MAX_GRAPH_DISTANCE
        or centrelines.query(candidate.stretch_ends)[0].max() < _MAX_GRAPH_DISTANCE
    ]

    def to_working(point: Point) -> Point:
        row, column = grid.to_working(np.array(point)).tolist()
        return row, column

    working_annotations = {
        key: (np.array(to_working(key)), annotation.map_points(to_working))
        for key, annotation in annotations.items()
    }
    return Measurement(
        sample_diameters(tree.vessels, lines),
        apply_annotations(estimator, tree.vessels, candidates, working_annotations),
    )


def _create_contour(candidate: Candidate, grid: Grid, scale: float) -> Contour | None:
    vessel, stretch = candidate.vessel, candidate.stretch
    if len(vessel.points[stretch]) < 2:
        return None
    first, last = (
        np.clip(candidate.marks, stretch.start, stretch.stop - 1) - stretch.start
    ).tolist()
    return Contour(
        grid.to_input(vessel.points[stretch]),
        (vessel.normals[stretch] * grid.scale / scale) @ grid.pose.matrix.T,
        vessel.measured_diameters[stretch] * scale,
        vessel.references[stretch] * scale,
        (first, last),
    )


def create_lesion(candidate: Candidate, grid: Grid, nodes: Sequence[NamedNode]) -> Lesion:
    """Convert `candidate` to the input's grid, in which `nodes` are."""
    scale, index = float(np.sqrt(grid.scale.prod())), candidate.index
    row, column = (point := grid.to_input(candidate.point)).tolist()
    # At a bifurcation, the point lies on both vessels, and its neighbours tell which is meant.
    path = grid.to_input(candidate.vessel.points[max(index - 3, 0) : index + 4])
    nearest = sorted(nodes, key=lambda node: np.hypot(*(node.points - point).T).min())[:3]
    node = min(
        nearest, key=lambda x: np.linalg.norm(x.points[:, None] - path, axis=2).min(0).mean()
    )
    minimal, reference, length = (
        None if size is None else round(size * scale, 2)
        for size in (candidate.minimal, candidate.reference, candidate.length)
    )
    return Lesion(
        node.label,
        row,
        column,
        0.0 if candidate.is_occlusion else minimal,
        reference,
        length,
        verdict=candidate.verdict,
        set_by_user=candidate.set_by_user,
        reading=candidate.annotation_key,
        contour=_create_contour(candidate, grid, scale),
        percents=tuple(
            compute_percent(x, candidate.reference) or 0 for x in candidate.frame_minima
        ),
        is_occlusion=candidate.is_occlusion,
    )
