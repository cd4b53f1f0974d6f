"""The skeleton of a mask, as a multigraph whose edges are ordered chains of pixels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from operator import attrgetter

import numpy as np
from scipy.spatial import KDTree

from .linking import label_components, trace_centrelines
from .polylines import Polylines

MIN_BRANCH_PIXELS = 6  # how far a branch must extend past its parent's wall
MAX_GAP_PIXELS = 24
_get_length = attrgetter("length")


@dataclass(frozen=True, eq=False)
class SkeletonEdge:
    """Centreline from vertex `start` to vertex `end`. `path` is (n, 3): row, column, radius."""

    start: int
    end: int
    path: np.ndarray

    def orient_from(self, vertex: int) -> SkeletonEdge:
        return self if vertex == self.start else SkeletonEdge(self.end, self.start, self.path[::-1])

    @cached_property
    def length(self) -> float:
        return float(np.hypot(*(self.path[1:, :2] - self.path[:-1, :2]).T).sum())

    @cached_property
    def is_stub(self) -> bool:
        """Whether it is too short for a branch. A short left main is not: it stays wide."""
        tip_radius, root_radius = sorted((self.path[0, 2], self.path[-1, 2]))
        is_ring = self.start == self.end and len(self.path) < 12
        return bool(self.length + tip_radius < root_radius + MIN_BRANCH_PIXELS or is_ring)


class Skeleton:
    """An undirected multigraph. It may have cycles and self-loops."""

    def __init__(self, edges: Iterable[SkeletonEdge]) -> None:
        self.edges: dict[SkeletonEdge, None] = {}  # an ordered set
        self._incidence = defaultdict[int, list[SkeletonEdge]](list)  # has a self-loop twice
        for edge in edges:
            self._add_edge(edge)
        self._vertex_ids = count(max(self._incidence) + 1)

    @staticmethod
    def from_mask(mask: np.ndarray) -> Skeleton:
        vertices = defaultdict[bytes, int](count().__next__)
        return Skeleton(
            SkeletonEdge(vertices[path[0].tobytes()], vertices[path[-1].tobytes()], path)
            for path in trace_centrelines(mask)
        )

    def get_degree(self, vertex: int) -> int:
        return len(self._incidence[vertex])

    def get_incident_edges(self, vertex: int) -> list[SkeletonEdge]:
        return list(dict.fromkeys(self._incidence[vertex]))

    def label_components(self, removed_vertices: Collection[int] = ()) -> np.ndarray:
        """Return each vertex's connected component, without the edges of `removed_vertices`."""
        ends = np.array([(edge.start, edge.end) for edge in self.edges])
        is_kept = ~np.isin(ends, list(removed_vertices)).any(1)
        return label_components(ends.max() + 1, *ends[is_kept].T)

    def _add_edge(self, edge: SkeletonEdge) -> None:
        self.edges[edge] = None
        for vertex in edge.start, edge.end:
            self._incidence[vertex].append(edge)

    def _remove_edge(self, edge: SkeletonEdge) -> None:
        del self.edges[edge]
        for vertex in edge.start, edge.end:
            self._incidence[vertex].remove(edge)

    def split_edge(self, edge: SkeletonEdge, index: int) -> int:
        """Return the vertex at `edge.path[index]`, and insert one if there is none."""
        if index in (0, len(edge.path) - 1):
            return edge.end if index else edge.start
        vertex = next(self._vertex_ids)
        self._remove_edge(edge)
        self._add_edge(SkeletonEdge(edge.start, vertex, edge.path[: index + 1]))
        self._add_edge(SkeletonEdge(vertex, edge.end, edge.path[index:]))
        return vertex

    def _dissolve_vertex(self, vertex: int) -> None:
        """Join the edges at `vertex` into one, if there are exactly two."""
        edges = self.get_incident_edges(vertex)
        if len(edges) == 2 == self.get_degree(vertex):
            first, second = (edge.orient_from(vertex) for edge in edges)
            for edge in edges:
                self._remove_edge(edge)
            path = np.concatenate([first.path[:0:-1], second.path])
            self._add_edge(SkeletonEdge(first.end, second.end, path))

    def prune_spurs(self) -> None:
        """Remove dead ends and loops that barely leave their parent, shortest first."""
        while spurs := [edge for edge in self.edges if edge.is_stub and self._is_dead_end(edge)]:
            for edge in sorted(spurs, key=_get_length):
                if edge in self.edges and self._is_dead_end(edge):
                    self._remove_edge(edge)
                    self._dissolve_vertex(edge.start)
                    self._dissolve_vertex(edge.end)

    def _is_dead_end(self, edge: SkeletonEdge) -> bool:
        low, high = sorted((self.get_degree(edge.start), self.get_degree(edge.end)))
        return high >= 3 and (low == 1 or edge.start == edge.end)

    def bridge_gaps(self) -> None:
        """Join each free end to the nearest other component, if that is near and ahead."""
        while bridge := self._find_cheapest_bridge():
            tip, target, index = bridge
            ends = tip.path[0], target.path[index]
            point_count = int(np.abs(ends[0] - ends[1])[:2].max()) + 2
            vertex = self.split_edge(target, index)
            self._add_edge(SkeletonEdge(tip.start, vertex, np.linspace(*ends, point_count)))
            self._dissolve_vertex(tip.start)
            self._dissolve_vertex(vertex)

    def _find_cheapest_bridge(self) -> tuple[SkeletonEdge, SkeletonEdge, int] | None:
        """Return the edge oriented from its free end, the target edge and the index on its path."""
        edges, components = list(self.edges), self.label_components()
        edge_components = components[[edge.start for edge in edges]]
        tips = [
            incident[0].orient_from(vertex)
            for vertex, incident in self._incidence.items()
            if len(incident) == 1
        ]
        if not tips or not np.ptp(edge_components):
            return None
        lines, tip_lines = (Polylines([edge.path for edge in group]) for group in (edges, tips))
        tip_points = tip_lines.points[tip_lines.starts]
        # A bridge costs at least its length between the walls.
        max_distance = MAX_GAP_PIXELS + lines.points[:, 2].max() + tip_points[:, 2].max()
        point_index = KDTree(lines.points[:, :2], balanced_tree=False, compact_nodes=False)
        pairs = KDTree(tip_points[:, :2]).sparse_distance_matrix(
            point_index, max_distance, output_type="ndarray"
        )
        tip_components = components[[tip.start for tip in tips]]
        pairs = pairs[tip_components[pairs["i"]] != edge_components[lines.line_indices[pairs["j"]]]]
        sources, targets = tip_points[pairs["i"]], lines.points[pairs["j"]]
        distances, headings = pairs["v"] + 1e-6, tip_lines.compute_headings()[pairs["i"]]
        deviations = 1 + ((targets - sources)[:, :2] * headings).sum(1) / distances  # 0 ahead
        costs = (distances - targets[:, 2] - sources[:, 2]) * (1 + 1.5 * deviations) + deviations
        if not (costs < MAX_GAP_PIXELS).any():
            return None
        tip, point, _ = pairs[costs.argmin()]
        target = lines.line_indices[point]
        return tips[tip], edges[target], int(point - lines.starts[target])

    def merge_junctions(self) -> None:
        """Merge two bifurcations that lie within the vessel's width of each other into one vertex.

        A shallow crossing is two bifurcations further apart, recognised by the cycle it closes.
        """
        while link := next(
            filter(self._is_within_junction, sorted(self.edges, key=_get_length)), None
        ):
            middle, vertex = len(link.path) // 2, next(self._vertex_ids)
            halves = {link.start: link.path[middle:0:-1], link.end: link.path[middle:-1]}
            self._remove_edge(link)
            for old_vertex, half in halves.items():
                for edge in self.get_incident_edges(old_vertex):
                    self._remove_edge(edge)
                    edge = edge.orient_from(old_vertex)
                    path, end = np.concatenate([half, edge.path]), edge.end
                    if end == old_vertex:
                        path, end = np.concatenate([path, half[::-1]]), vertex
                    self._add_edge(SkeletonEdge(vertex, end, path))
            self.prune_spurs()

    def _is_within_junction(self, edge: SkeletonEdge) -> bool:
        degrees = self.get_degree(edge.start), self.get_degree(edge.end)
        if edge.start == edge.end or min(degrees) < 3:
            return False
        width = edge.path[0, 2] + edge.path[-1, 2]
        if len(edge.path) > 3 * width + 4:
            return False
        return bool(edge.length < max(4, 0.6 * width)) or (
            degrees == (3, 3) and self._is_crossing(edge)
        )

    def _is_crossing(self, link: SkeletonEdge) -> bool:
        ends = link.start, link.end
        arms = [
            edge.orient_from(end)
            for end in ends
            for edge in self.get_incident_edges(end)
            if edge is not link
        ]
        if len(arms) != 4:
            return False
        headings = Polylines([arm.path for arm in arms]).compute_headings()
        straightness = -headings[:2] @ headings[2:].T
        if max(straightness.diagonal().min(), straightness[::-1].diagonal().min()) < 0.8:
            return False
        components = self.label_components(ends)[[arm.end for arm in arms if arm.end not in ends]]
        return len(set(components)) < len(components)
