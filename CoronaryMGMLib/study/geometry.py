"""What one frame's graph says about a lesion: its position, extent, bifurcation and approach."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.signal import find_peaks

from ..anatomy import BY_LABEL, TRUNKS, Segment
from ..results.courses import find_continuations
from ..results.labelling import NamedNode
from ..results.lesion_geometry import BifurcationContact, LesionGeometry, TreePosition
from ..results.lesions import Lesion
from .syntax import MIN_VESSEL_MM, SIGNIFICANT_PERCENT

BIFURCATION_CONTACT_MM = 3
_CHORD_MM = 8  # over which a vessel's direction is taken
_TYPICAL_LENGTHS_MM = {"5": 10, "6": 22, "7": 42, "8": 50, "11": 22, "13": 50} | dict.fromkeys(
    ("1", "2", "3"), 35
)
_TRUNK_SEGMENTS = {"LAD": ("6", "7", "8"), "LCX": ("11", "13"), "RCA": ("1", "2", "3")}
# The score's bifurcations as (proximal, distal, side), by the side branch that identifies each.
BIFURCATIONS = {
    "11": ("5", "6", "11"),
    "9": ("6", "7", "9"),
    "10": ("7", "8", "10"),
    "12a": ("11", "13", "12a"),
    "14a": ("13", "14", "14a"),
    "15": ("13", "14", "15"),
    "16": ("3", "4", "16"),
}
_THIRD_BRANCHES = {"11": "12", "9": "9a", "10": "10a", "12a": "12b", "16": "16a"}


def compute_arc_lengths(points: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1).cumsum())


def compute_angles(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the degrees between vectors along the last axis."""
    norms = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return np.asarray(
        np.degrees(np.arccos(((first * second).sum(-1) / (norms + 1e-9)).clip(-1, 1)))
    )


def find_bends(points_mm: np.ndarray) -> np.ndarray:
    """Return the angle of each bend of 45° or more along a 2D or 3D polyline."""
    distances = compute_arc_lengths(points_mm)
    samples = np.transpose([np.interp(np.arange(distances[-1]), distances, x) for x in points_mm.T])
    chords = samples[_CHORD_MM:] - samples[:-_CHORD_MM]
    angles = compute_angles(chords[:-_CHORD_MM], chords[_CHORD_MM:])
    return np.asarray(angles[find_peaks(angles, height=45, distance=_CHORD_MM)[0]])


def is_severely_tortuous(bend_angles: np.ndarray) -> bool:
    return bool(len(bend_angles) >= 3 or (bend_angles >= 90).any())


class TreeGeometry:
    """The graph of one frame, in millimetres. `pixel_mm` is the side of a pixel."""

    def __init__(self, nodes: Sequence[NamedNode], pixel_mm: float) -> None:
        self._nodes, self._pixel_mm = nodes, pixel_mm
        self._continuations = find_continuations(nodes)
        self._segments = [BY_LABEL[node.label] for node in nodes]
        self._distances: list[np.ndarray] = []  # from the ostium, for each point of each node
        for node in nodes:
            offset = self._distances[node.parent][-1] if node.parent >= 0 else 0
            self._distances.append(offset + compute_arc_lengths(node.points * pixel_mm))

    def _list_route(self, index: int) -> list[int]:
        route = [index]
        while (parent := self._nodes[route[0]].parent) >= 0:
            route.insert(0, parent)
        return route

    def _list_course(self, index: int) -> list[int]:
        """Return the node `index` and the nodes that continue it to the vessel's end."""
        course = [index]
        while course[-1] in self._continuations:
            course.append(self._continuations[course[-1]])
        return course

    def _project(self, point: np.ndarray, indices: Sequence[int]) -> tuple[int, float]:
        """Return the nearest of the nodes `indices`, and the distance from the ostium on it."""
        gaps = {index: np.hypot(*(self._nodes[index].points - point).T) for index in indices}
        nearest = min(gaps, key=lambda index: gaps[index].min())
        return nearest, float(self._distances[nearest][gaps[nearest].argmin()])

    def describe_lesion(self, lesion: Lesion) -> LesionGeometry:
        point = np.array([lesion.row, lesion.column])
        same_label = [i for i, node in enumerate(self._nodes) if node.label == lesion.label]
        index, distance = self._project(point, same_label or range(len(self._nodes)))
        route = self._list_route(index)
        path = route[:-1] + self._list_course(index)
        ends = [distance, *(self._project(end, path)[1] for end in _find_significant_ends(lesion))]
        start, end = min(ends), max(ends)
        overlapping = (
            self._segments[i].syntax
            for i in path
            if i == index or (self._distances[i][0] < end and self._distances[i][-1] > start)
        )
        is_occluded = lesion.percent == 100
        return LesionGeometry(
            self._locate(path, index, distance),
            tuple(route),
            round(start, 1),
            round(end, 1),
            tuple(filter(None, dict.fromkeys(overlapping))),
            None if is_occluded else next(self._find_contacts(path, start, end), None),
            self._is_approach_tortuous(route, start),
        )

    def _locate(self, path: list[int], index: int, distance: float) -> TreePosition:
        route = path[: path.index(index) + 1]
        on_trunk = [i for i in route if self._segments[i].artery in TRUNKS] or route[:1]
        anchor, segment = on_trunk[-1], self._segments[index]
        anchor_mm = min(distance, float(self._distances[anchor][-1]))
        branch = "" if anchor == index else segment.syntax or "?"
        trunk_path = self._list_route(anchor)[:-1] + self._list_course(anchor)
        trunk, trunk_mm, normalized_mm = self._locate_on_trunk(
            trunk_path, self._segments[anchor], anchor_mm
        )
        return TreePosition(
            trunk,
            round(trunk_mm, 1),
            round(normalized_mm, 1),
            branch,
            round(distance - anchor_mm, 1),
        )

    def _locate_on_trunk(
        self, path: list[int], segment: Segment, distance: float
    ) -> tuple[str, float, float]:
        in_segment = [i for i in path if self._segments[i] is segment]
        start, end = self._distances[in_segment[0]][0], self._distances[in_segment[-1]][-1]
        typical_mm = _TYPICAL_LENGTHS_MM.get(segment.syntax, end - start)
        if segment.artery not in _TRUNK_SEGMENTS:  # the left main, or a tree with no trunk
            trunk = "RCA" if segment.side == "right" else "LMA"
            return trunk, float(distance - end), float(max(distance - end, -typical_mm))
        origin = next(i for i in path if self._segments[i].artery == segment.artery)
        numbers = _TRUNK_SEGMENTS[segment.artery]
        before_mm = sum(_TYPICAL_LENGTHS_MM[x] for x in numbers[: numbers.index(segment.syntax)])
        # A segment that no other follows ends where the contrast does, and not at a landmark.
        is_bounded = any(self._segments[i].syntax for i in path[path.index(in_segment[-1]) + 1 :])
        scale = typical_mm / max(end - start, 1) if is_bounded else 1
        trunk_mm = distance - self._distances[origin][0]
        return segment.artery, float(trunk_mm), float(before_mm + (distance - start) * scale)

    def _find_contacts(
        self, path: list[int], start: float, end: float
    ) -> Iterator[BifurcationContact]:
        """Yield the score's bifurcations that the stretch `start` to `end` of `path` touches."""
        for parent, child in pairwise(path):
            distance = float(self._distances[parent][-1])
            if not start - BIFURCATION_CONTACT_MM <= distance <= end + BIFURCATION_CONTACT_MM:
                continue
            for side_branch, limbs in self._match_bifurcation(parent):
                if child not in limbs:
                    continue
                touched = [0] * (start < distance) + [1 + limbs.index(child)] * (end >= distance)
                main_direction, side_direction = map(self._compute_direction, limbs[:2])
                angle = round(float(compute_angles(main_direction, side_direction)))
                yield BifurcationContact(side_branch, tuple(touched), angle, len(limbs) > 2)

    def _match_bifurcation(self, parent: int) -> Iterator[tuple[str, list[int]]]:
        """Yield a key of `BIFURCATIONS` with its daughter nodes: main, side and any third."""
        children = {
            self._segments[i].syntax: i
            for i, node in enumerate(self._nodes)
            if node.parent == parent and self._segments[i].syntax and self._is_wide(i)
        }
        for side_branch, (proximal, distal, _) in BIFURCATIONS.items():
            main = children.get(distal, children.get(proximal))
            is_origin = self._segments[parent].syntax != side_branch
            if side_branch in children and main is not None and is_origin:
                third = children.get(_THIRD_BRANCHES.get(side_branch, ""))
                yield side_branch, [main, children[side_branch], *filter(None, [third])]

    def _is_wide(self, index: int) -> bool:
        """Whether the vessel that starts at node `index` is wide enough to be scored."""
        nodes = [self._nodes[i] for i in self._list_course(index)]
        references = np.concatenate([node.references for node in nodes])
        references = references[np.isfinite(references)]
        return not len(references) or bool(references[0] * self._pixel_mm >= MIN_VESSEL_MM)

    def _compute_direction(self, index: int) -> np.ndarray:
        points = np.concatenate([self._nodes[i].points for i in self._list_course(index)])
        within_chord = compute_arc_lengths(points * self._pixel_mm) <= _CHORD_MM
        return np.asarray(points[within_chord][-1] - points[0])

    def _is_approach_tortuous(self, route: list[int], end: float) -> bool:
        """The angle at which one artery leaves another is no bend."""
        points_by_artery: dict[str, list[np.ndarray]] = {}
        for i in route:
            points = self._nodes[i].points[self._distances[i] <= end] * self._pixel_mm
            points_by_artery.setdefault(self._segments[i].artery, []).extend(points)
        bends = [find_bends(np.array(x)) for x in points_by_artery.values() if len(x) > 1]
        return is_severely_tortuous(np.concatenate([[], *bends]))


def _find_significant_ends(lesion: Lesion) -> np.ndarray:
    """Return the first and last section centres that are narrowed by 50 % or more, if any."""
    if not (contour := lesion.contour):
        return np.empty((0, 2))
    is_narrow = contour.diameters <= (1 - SIGNIFICANT_PERCENT / 100) * contour.references
    return np.asarray(contour.centres[is_narrow][[0, -1] if is_narrow.any() else []])
