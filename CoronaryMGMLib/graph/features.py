"""Node descriptors: the paper's 121 features, then those that the image network adds."""

from __future__ import annotations

import numpy as np

from ..anatomy import SEGMENTS
from ..segmentation.inference import VesselMaps
from ..segmentation.network import FEATURE_WIDTH
from .arteries import ArteryGraph
from .polylines import Polylines
from .radiomics import Features, compute_radiomic_features

PAPER_WIDTH = 121
RADIOMICS, GEOMETRIC = slice(93), slice(93, PAPER_WIDTH)
PROBABILITIES = slice(PAPER_WIDTH, PAPER_WIDTH + len(SEGMENTS))
DESCRIPTOR_WIDTH = PROBABILITIES.stop + FEATURE_WIDTH + 6
IMAGE_FEATURES = slice(PROBABILITIES.stop, PROBABILITIES.stop + FEATURE_WIDTH)
TRAJECTORY = slice(DESCRIPTOR_WIDTH - 6, DESCRIPTOR_WIDTH)  # direction, start and end
MEAN_RADIUS = 97
ALL_COLUMNS = np.ones(DESCRIPTOR_WIDTH, bool)
_TRAJECTORY_SCALE = 256


def compute_geometric_features(graph: ArteryGraph, image: np.ndarray) -> Features:
    """The 28 geometric features. Positions count from 1, and the first end is the upstream one."""
    node_count = len(graph.nodes)
    pixels, node_indices = graph.pixels + 1.0, graph.node_map[graph.mask] - 1
    features: Features = {
        "pixels": np.bincount(node_indices, minlength=node_count),
        "centreline_pixels": np.array([len(node.points) for node in graph.nodes]),
        "start_degree": np.where(graph.parents < 0, 1, graph.child_counts[graph.parents] + 1),
        "end_degree": graph.child_counts + 1,
    }
    for name in ("mean", "std", "min", "max"):
        features[f"radius_{name}"] = np.array([getattr(node.radii, name)() for node in graph.nodes])
    start, end = np.array([node.points[[0, -1]] for node in graph.nodes]).swapaxes(0, 1) + 1
    for weighting, weights in (
        ("plain", np.ones(len(pixels))),
        ("weighted", image[graph.mask] + 1e-6),
    ):
        tree_centre = np.average(pixels, 0, weights)
        mass = np.bincount(node_indices, weights, node_count)[:, None]
        moments = np.stack(
            [np.bincount(node_indices, weights * axis, node_count) for axis in pixels.T], 1
        )
        centre = np.divide(moments, mass, out=(start + end) / 2, where=mass > 0)
        ratios = {
            "centre_over_tree": centre / tree_centre,
            "start_over_tree": start / tree_centre,
            "end_over_tree": end / tree_centre,
            "start_over_centre": start / centre,
            "end_over_centre": end / centre,
        }
        for name, (rows, columns) in ((name, ratio.T) for name, ratio in ratios.items()):
            features[f"{weighting}_{name}_row"], features[f"{weighting}_{name}_column"] = (
                rows,
                columns,
            )
    return features


def _compress(features: Features) -> np.ndarray:
    """Return the (nodes, features) table, with its heavy tails compressed by arcsinh."""
    return np.arcsinh(np.array(list(features.values()), float).T)


def _compute_radiomic_descriptors(graph: ArteryGraph, frame: np.ndarray) -> np.ndarray:
    return _compress(compute_radiomic_features(255 * frame, graph.node_map, len(graph.nodes)))


def _compute_geometric_descriptors(graph: ArteryGraph, frame: np.ndarray) -> np.ndarray:
    return _compress(compute_geometric_features(graph, 255 * frame))


def compute_paper_descriptors(graph: ArteryGraph, frame: np.ndarray) -> np.ndarray:
    """Return each node's 93 radiomic and 28 geometric features. `frame` ranges from 0 to 1."""
    return np.c_[
        _compute_radiomic_descriptors(graph, frame), _compute_geometric_descriptors(graph, frame)
    ]


def compute_node_descriptors(
    graph: ArteryGraph, frame: np.ndarray, maps: VesselMaps, used_columns: np.ndarray = ALL_COLUMNS
) -> np.ndarray:
    """Return (nodes, DESCRIPTOR_WIDTH) descriptors, rounded to float16 as libraries store them.

    `RADIOMICS`, `GEOMETRIC` and `IMAGE_FEATURES` are 0 if none of their `used_columns` is True.
    `PROBABILITIES`, `TRAJECTORY` and `MEAN_RADIUS` have other readers, and are always computed.
    """
    descriptors = np.zeros((len(graph.nodes), DESCRIPTOR_WIDTH))
    if used_columns[RADIOMICS].any():
        descriptors[:, RADIOMICS] = _compute_radiomic_descriptors(graph, frame)
    if used_columns[GEOMETRIC].any():
        descriptors[:, GEOMETRIC] = _compute_geometric_descriptors(graph, frame)
    else:
        descriptors[:, MEAN_RADIUS] = np.arcsinh([node.radii.mean() for node in graph.nodes])
    # The first pixels of a side branch lie inside its parent.
    lines = Polylines(
        [node.points[min(int(node.radii[0]), len(node.points) // 3) :] for node in graph.nodes]
    )
    descriptors[:, PROBABILITIES] = lines.compute_means(maps.sample_probabilities(lines.points))
    if used_columns[IMAGE_FEATURES].any():
        descriptors[:, IMAGE_FEATURES] = lines.compute_means(maps.sample_features(lines.points))
    endpoints = np.array([node.points[[0, -1]] for node in graph.nodes])
    chords = endpoints[:, 1] - endpoints[:, 0]
    descriptors[:, TRAJECTORY] = np.c_[
        chords / (np.hypot(*chords.T) + 1)[:, None],
        (endpoints - endpoints[0, 0]).reshape(-1, 4) / _TRAJECTORY_SCALE,
    ]
    return descriptors.astype(np.float16)


def get_node_endpoints(descriptors: np.ndarray) -> np.ndarray:
    """(nodes, 2, 2): each node's first and last point, in working pixels from the ostium."""
    return descriptors[:, -4:].astype(float).reshape(-1, 2, 2) * _TRAJECTORY_SCALE
