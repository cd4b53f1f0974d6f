"""Orients centrelines away from the ostium, leaving no cycle, and resolves the crossings."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from ..anatomy import OTHER, SEGMENTS, can_feed, get_ancestors
from .polylines import Polylines
from .skeleton import Skeleton, SkeletonEdge

# Maps (n, 2) points to the (n, segments) probabilities that the vessel there is each segment.
ProbabilitySampler = Callable[[np.ndarray], np.ndarray]

_DEPTH = np.array([4 if segment is OTHER else len(get_ancestors(segment)) for segment in SEGMENTS])
_STEM_PIXELS = 60
_MIN_STEM_RADIUS, _FULL_STEM_RADIUS = 0.3, 0.6  # fractions of the first segment's maximum
_STEM_WEIGHT = 0.05
_ENDPOINT_PIXELS = 24  # over which an edge's radius and probabilities at one end are averaged
_CAN_FEED = np.array([[can_feed(a, b) for b in SEGMENTS] for a in SEGMENTS])


@dataclass(eq=False)
class DirectedEdge:
    """A stretch of vessel in the direction of flow. `path` is (n, 3): row, column, radius."""

    path: np.ndarray
    children: list[DirectedEdge] = field(default_factory=list)


def orient_skeleton(
    skeleton: Skeleton, sample_probabilities: ProbabilitySampler, ostium: np.ndarray | None = None
) -> list[DirectedEdge]:
    """Return one rooted tree per connected component, the main one first, cut at bifurcations."""
    labels, groups = skeleton.label_components(), defaultdict[int, list[SkeletonEdge]](list)
    for edge in skeleton.edges:
        groups[labels[edge.start]].append(edge)
    components = [_Component(skeleton, edges) for edges in groups.values()]
    components.sort(key=lambda component: -component.radii.sum())
    if ostium is not None:
        components.sort(key=lambda component: component.compute_distances(ostium).min())
    trees: list[DirectedEdge] = []
    for component in components:
        if trees:
            probabilities = sample_probabilities(component.points)
            scores = component.score_roots(probabilities, trees[0].path[0, :2])
        elif ostium is None:
            probabilities = sample_probabilities(component.points)
            scores = component.score_roots(probabilities) + component.score_stems(probabilities)
        else:
            scores = 8 * component.is_free_end - component.compute_distances(ostium)
        point = int(scores.argmax())
        line, subgraph = component.lines.line_indices[point], Skeleton(component.edges)
        root = subgraph.split_edge(component.edges[line], point - component.lines.starts[line])
        trees.append(_grow_tree(subgraph, root, sample_probabilities))
    return trees


class _Component:
    """The connected `edges` of a skeleton. Its arrays have one row per centreline point."""

    def __init__(self, skeleton: Skeleton, edges: list[SkeletonEdge]) -> None:
        self.skeleton, self.edges = skeleton, edges
        self.lines = Polylines([edge.path for edge in edges])
        self.points, self.radii = self.lines.points[:, :2], self.lines.points[:, 2]
        self.is_free_end = np.zeros(len(self.points), bool)
        ends = np.c_[self.lines.starts, self.lines.starts + self.lines.sizes - 1]
        self.is_free_end[ends] = [
            [skeleton.get_degree(vertex) == 1 for vertex in (edge.start, edge.end)]
            for edge in edges
        ]

    def compute_distances(self, point: np.ndarray) -> np.ndarray:
        return np.asarray(np.hypot(*(self.points - point).T))

    def score_roots(
        self, probabilities: np.ndarray, main_root: np.ndarray | None = None
    ) -> np.ndarray:
        """Score each point as the root: proximal, wide, a free end, and near `main_root`."""
        lines = self.lines
        widths = lines.apply_filter(partial(maximum_filter1d, size=31), self.radii, 15, "reflect")
        scores = 0.04 * widths - probabilities @ _DEPTH
        scores = lines.apply_filter(partial(uniform_filter1d, size=15), scores, 7, "reflect")
        # Probabilities are diffuse next to the catheter, so a wide end takes its stem's best score.
        for point in np.flatnonzero(self.is_free_end):
            line = lines.line_indices[point]
            size = min(lines.sizes[line], _STEM_PIXELS)
            start = point if point == lines.starts[line] else point + 1 - size
            radii = np.sort(self.radii[start : start + size])
            if (radii[size // 2] + radii[(size - 1) // 2]) / 2 > 0.6 * radii[-1]:  # the median
                scores[point] = 0.2 * scores[point] + 0.8 * scores[start : start + size].max()
        if main_root is None:
            position_scores = self.compute_distances(self.points.mean(0)) / 500
            return np.asarray(scores + position_scores + 0.8 * self.is_free_end)
        return np.asarray(scores - self.compute_distances(main_root) / 60 + 2 * self.is_free_end)

    def score_stems(self, probabilities: np.ndarray) -> np.ndarray:
        """Score each point by the length of wide first segment between it and the distal tree.

        An ostium that small branches or the sinus join is no free end, but its whole segment lies
        downstream of it.
        """
        first_probabilities = probabilities @ (_DEPTH == 0)
        widths = first_probabilities * self.radii
        gains = np.minimum(widths / (widths.max() + 1e-6), _FULL_STEM_RADIUS) - _MIN_STEM_RADIUS
        volumes = np.add.reduceat((1 - first_probabilities) * self.radii**2, self.lines.starts)
        distal = self.edges[line := int(volumes.argmax())]
        ramp = np.linspace(1, -1, len(distal.path))
        is_forward = self.lines.split(first_probabilities)[line] @ ramp > 0

        # Dijkstra's algorithm from the distal end. Each edge's `gains` become its running total.
        pending, order = dict(zip(self.edges, self.lines.split(gains), strict=True)), count()
        queue = [(0.0, next(order), distal.end if is_forward else distal.start, 0.0)]
        while queue:
            distance, _, vertex, total = heapq.heappop(queue)
            for edge in filter(pending.__contains__, self.skeleton.get_incident_edges(vertex)):
                step, end = (1, edge.end) if vertex == edge.start else (-1, edge.start)
                totals = pending.pop(edge)[::step]
                totals[:] = total + totals.cumsum()
                totals -= np.minimum(np.minimum.accumulate(totals), 0)
                heapq.heappush(queue, (distance + edge.length, next(order), end, totals[-1]))
        return np.asarray(_STEM_WEIGHT * gains)


def _compute_turn_costs(
    paths: list[np.ndarray], sample_probabilities: ProbabilitySampler
) -> np.ndarray:
    """Return the (paths, paths) cost of flow out of one path's start and into another's start.

    Blood flows straight on, into no wider vessel, and in the anatomy's order.
    """
    headings = Polylines(paths).compute_headings()
    ends = Polylines(
        [path[min(int(path[0, 2]) + 2, len(path) // 2) :][:_ENDPOINT_PIXELS] for path in paths]
    )
    log_radii = np.log(ends.compute_means(ends.points[:, 2:]))
    probabilities = ends.compute_means(sample_probabilities(ends.points[:, :2]))
    bend, widening = 1 + headings @ headings.T, (log_radii.T - log_radii).clip(0)
    return np.asarray(bend + 1.5 * widening + 3 * (1 - probabilities @ _CAN_FEED @ probabilities.T))


def _grow_tree(
    skeleton: Skeleton, root: int, sample_probabilities: ProbabilitySampler
) -> DirectedEdge:
    """Run Prim's algorithm over edges, not vertices, so that two streams can pass one vertex."""
    # Arc 2 i is edge i, and arc 2 i + 1 its reverse, so `arc ^ 1` starts where `arc` ends.
    paths = [path for edge in skeleton.edges for path in (edge.path, edge.path[::-1])]
    vertices = [vertex for edge in skeleton.edges for vertex in (edge.start, edge.end)]
    outgoing = defaultdict[int, list[int]](list)
    for arc, vertex in enumerate(vertices):
        if arc % 2 == 0 or vertex != vertices[arc ^ 1]:  # a self-loop has one direction
            outgoing[vertex].append(arc)
    costs, order = _compute_turn_costs(paths, sample_probabilities), count()

    parents: dict[int, int] = {}  # of each arc in the tree, or -1
    incoming = defaultdict[int, list[int]](list)
    queue = [(-1.0, next(order), arc, -1) for arc in outgoing[root]]
    while queue:
        _, _, arc, parent = heapq.heappop(queue)
        if arc not in parents and arc ^ 1 not in parents:
            parents[arc] = parent
            incoming[vertices[arc ^ 1]].append(arc)
            for child in outgoing[vertices[arc ^ 1]]:
                heapq.heappush(queue, (costs[arc ^ 1, child], next(order), child, arc))

    def is_downstream(arc: int, ancestor: int) -> bool:
        while arc not in (-1, ancestor):
            arc = parents[arc]
        return arc == ancestor

    # At a crossing, the stream that arrived second takes over the arc that continues it.
    for arc, parent in parents.items():
        if parent >= 0 and len(incoming[vertices[arc]]) > 1:
            candidates = [
                other for other in incoming[vertices[arc]] if not is_downstream(other, arc)
            ]
            parents[arc] = min(candidates, key=lambda other: costs[other ^ 1, arc])
    return _build_tree(paths, parents)


def _build_tree(paths: list[np.ndarray], parents: dict[int, int]) -> DirectedEdge:
    """Link the `paths` in `parents`, and join each to an only child."""
    edges = {arc: DirectedEdge(paths[arc]) for arc in parents}
    roots: list[DirectedEdge] = []
    for arc, parent in parents.items():
        (edges[parent].children if parent >= 0 else roots).append(edges[arc])
    for edge in edges.values():
        while len(edge.children) == 1:
            (child,) = edge.children
            edge.path = np.concatenate([edge.path, child.path[1:]])
            edge.children, child.children = child.children, []
    # Where several vessels leave the root, an edge of no length keeps them one tree.
    return roots[0] if len(roots) == 1 else DirectedEdge(roots[0].path[[0, 0]], roots)
