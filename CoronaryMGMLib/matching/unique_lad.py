"""Decoding under the invariant that a tree has at most one LAD.

`decode_tree` may fork a trunk or start it again, because the graph is unreliable where vessels
overlap. Only geometry tells such an artefact from a second LAD: it stays near the first.
The other trunks are exempt: on held-out frames, the same rule lowered their accuracy.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.spatial.distance import cdist

from ..anatomy import OTHER, SEGMENTS, TRUNKS
from ..graph.features import get_node_endpoints
from .decoding import CUT_COST, compute_label_costs, decode_tree
from .library import AttributedGraph, Template

MAX_DEVIATION = 40  # working pixels from the LAD's main path
_MIN_SUPPORT, _PIN_SUPPORT = 0.01, 1e6
_ARTERY = np.array(["", *(segment.artery for segment in SEGMENTS)])
_IS_LAD = np.isin(_ARTERY, "LAD")
_IS_SIDE_BRANCH = ~np.isin(_ARTERY, [*TRUNKS, OTHER.artery])


def decode_with_unique_lad(
    vote_probabilities: np.ndarray,
    graph: AttributedGraph,
    side: str,
    weighted_templates: Sequence[tuple[Template, float]],
    pins: Mapping[int, int],
    label_mask: np.ndarray | None = None,
    cut_cost: float = CUT_COST,
) -> tuple[np.ndarray, np.ndarray]:
    """Repeat `decode_tree`, excluding each duplicate of the LAD, until only `pins` make any."""
    costs = compute_label_costs(vote_probabilities, graph.lengths)
    is_pinned = np.isin(np.arange(len(costs)), list(pins))
    # A node's support is the cost of giving it the best label of another artery.
    support = (costs[:, ~_IS_LAD].min(1) - costs[:, _IS_LAD].min(1)).clip(_MIN_SUPPORT)
    support += _PIN_SUPPORT * is_pinned
    excluded = np.zeros(costs.shape, bool)
    while True:
        labels, parents = decode_tree(
            vote_probabilities,
            graph,
            side,
            weighted_templates,
            pins,
            label_mask,
            cut_cost,
            excluded,
        )
        exclusion_count = excluded.sum()
        for nodes in _find_duplicates(graph, labels, support):
            excluded[nodes] |= _IS_LAD & ~is_pinned[nodes].any()
        if excluded.sum() == exclusion_count:
            return labels, parents


def _find_duplicates(
    graph: AttributedGraph, labels: np.ndarray, support: np.ndarray
) -> list[np.ndarray]:
    """Return the nodes of each part of the LAD that is not the vessel with the most `support`.

    The nodes' endpoints are joined by a minimum spanning tree, rooted nearest the ostium. Its path
    of most support is the main path. A duplicate is a subtree that deviates from this by over
    `MAX_DEVIATION`, or the weaker side of a gap that wide, unless the LAD resumes ahead of its
    end and does not leave a side branch there.
    """
    nodes = np.flatnonzero(_IS_LAD[labels])
    parents = graph.parents[nodes]
    if (parents[1:] == nodes[:-1]).all():  # one chain, or none
        return []
    points = get_node_endpoints(graph.descriptors[nodes]).reshape(-1, 2)
    gaps = cdist(points, points)
    order, predecessors = _span_endpoints(points, gaps, parents[:, None] == nodes)
    # Point 2 i starts node i and point 2 i + 1 ends it. A node's support counts at its far point.
    point_nodes = np.repeat(nodes, 2)
    is_far_point = predecessors == np.arange(len(points)) ^ 1
    totals, subtrees = support[point_nodes] * is_far_point, np.eye(len(points), dtype=bool)
    for point in order[1:]:
        totals[point] += totals[predecessors[point]]
        subtrees[:, point] |= subtrees[:, predecessors[point]]
    tip = int(np.where(is_far_point, totals, -1).argmax())
    is_main = subtrees[:, tip]

    leaves_side_branch = np.repeat((parents >= 0) & _IS_SIDE_BRANCH[labels[parents]], 2)
    for point in order[1:]:
        source = predecessors[point]
        if is_far_point[point] or gaps[point, source] <= MAX_DEVIATION:
            continue
        is_end_to_start = source % 2 == 1 and point % 2 == 0
        is_ahead = (points[point] - points[source]) @ (points[source] - points[source ^ 1]) > 0
        if leaves_side_branch[point] or not (is_end_to_start and is_ahead):
            is_stronger = is_main[point] and totals[tip] > 2 * totals[point]
            return [np.unique(point_nodes[subtrees[point] != is_stronger])]

    path = order[is_main[order]]
    is_deviant = _compute_distances_to_path(points, points[path]) > MAX_DEVIATION
    first_points = [point for point in order if not is_main[point] and is_main[predecessors[point]]]
    return [
        point_nodes[subtrees[point] & is_far_point]
        for point in first_points
        if (is_deviant & subtrees[point]).any()
    ]


def _span_endpoints(
    points: np.ndarray, gaps: np.ndarray, is_parent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the breadth-first order and the predecessors of a spanning tree of `points`.

    It contains every node, and every link in the (child, parent) mask `is_parent`.
    """
    costs, starts = gaps + 3, np.arange(0, len(points), 2)
    costs[::2, 1::2][is_parent] = 2
    costs[starts, starts + 1] = 1
    root = int(np.hypot(*points.T).argmin())
    return breadth_first_order(minimum_spanning_tree(costs), root, directed=False)


def _compute_distances_to_path(points: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Return the distance from each of (n, 2) `points` to the polyline `path`."""
    chords, offsets = np.diff(path, axis=0), points[:, None] - path[:-1]
    fractions = ((offsets * chords).sum(2) / ((chords**2).sum(1) + 1e-9)).clip(0, 1)
    return np.asarray(np.linalg.norm(offsets - fractions[..., None] * chords, axis=2).min(1))
