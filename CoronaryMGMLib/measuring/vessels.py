"""The vessels of a tree, each from its origin to its end, as evenly spaced cross-sections."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..results.courses import find_courses
from ..results.labelling import NamedNode
from .cross_sections import STEP, compute_normals, smooth_path

_MIN_OVERLAP_RATIO = 0.7  # a vessel with a smaller relative radius does not hide a cross-section
_OVERLAP_MARGIN = 1.5  # pixels
_OTHER_VESSEL_PENALTY = 4  # pixels
_MAX_GAP = 40  # pixels of missing mask across which a vessel is continued
# Between the gap and the vessel's direction on either side: to a detached part, or within a part.
_MIN_GAP_COSINE, _MIN_TIP_COSINE = 0.35, 0.85
_MIN_TIP_RADIUS = 3.5  # pixels; thinner tips face each other by chance


def _create_empty() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True)
class Vessel:
    """Arrays have one row for each cross-section, except `bifurcations`, which are distances.

    In a cine, `diameters` is the median of the rows of `frame_diameters`, one for each frame.
    """

    points: np.ndarray
    normals: np.ndarray
    radii: np.ndarray  # of the mask
    distances: np.ndarray
    bifurcations: np.ndarray = field(default_factory=_create_empty)
    diameters: np.ndarray = field(default_factory=_create_empty)
    errors: np.ndarray = field(default_factory=_create_empty)  # expected, of the diameters
    is_measurable: np.ndarray = field(default_factory=_create_empty)
    references: np.ndarray = field(default_factory=_create_empty)
    frame_diameters: np.ndarray = field(default_factory=_create_empty)  # NaN if not measurable

    @staticmethod
    def from_path(path: np.ndarray, bifurcations: Sequence[int] = ()) -> Vessel:
        """Resample `path`, (n, 3) rows, columns and radii. `bifurcations` are indices into it."""
        path_distances = np.r_[0, np.hypot(*np.diff(path[:, :2], axis=0).T).cumsum()]
        distances = np.arange(max(2, 1 + int(path_distances[-1] / STEP))) * STEP
        samples = np.column_stack([np.interp(distances, path_distances, x) for x in path.T])
        # A skeleton deviates at each side branch, which would tilt the cross-sections there.
        points, normals = smooth_path(samples[:, :2], 2), compute_normals(samples[:, :2], 4)
        return Vessel(points, normals, samples[:, 2], distances, path_distances[list(bifurcations)])

    @property
    def measured_diameters(self) -> np.ndarray:
        """`diameters`, with NaN where they are not measurable."""
        return np.where(self.is_measurable, self.diameters, np.nan)

    def compute_turn(self, stretch: slice) -> float:
        """Return the total absolute change of direction along `stretch`, in radians."""
        return float(np.hypot(*np.diff(self.normals[stretch], axis=0).T).sum())

    def find_nearest(self, point: Sequence[float] | np.ndarray) -> tuple[float, int]:
        """Return the distance from `point` to the nearest cross-section, and its index."""
        distances = np.hypot(*(self.points - point).T)
        return float(distances.min()), int(distances.argmin())


def stack_field(vessels: Sequence[Vessel], name: str) -> np.ndarray:
    """Concatenate the attribute `name` of all `vessels`."""
    return np.concatenate([getattr(vessel, name) for vessel in vessels])


def _compute_direction(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return np.asarray((end - start)[:2] / (np.hypot(*(end - start)[:2]) + 1e-9))


@dataclass(frozen=True)
class _Course:
    """A vessel's `path` of rows, columns and radii, in the connected part with the root `part`."""

    path: np.ndarray
    bifurcations: np.ndarray  # indices into `path`
    part: int
    is_root: bool

    @cached_property
    def has_wide_tip(self) -> bool:
        # The first half is left out: a short branch has its parent's radius there.
        return bool(self.path[len(self.path) // 2 :, 2][-25:].max() >= _MIN_TIP_RADIUS)

    def reverse(self) -> _Course:
        return replace(
            self, path=self.path[::-1], bifurcations=len(self.path) - 1 - self.bifurcations
        )

    def join(self, upstream: _Course, downstream: _Course) -> _Course:
        """Return this course with the path of `upstream` followed by that of `downstream`."""
        bifurcations = np.r_[upstream.bifurcations, downstream.bifurcations + len(upstream.path)]
        return replace(self, path=np.r_[upstream.path, downstream.path], bifurcations=bifurcations)


def _compute_gap_cost(
    upstream: _Course, downstream: _Course, min_cosine: float = _MIN_GAP_COSINE
) -> float:
    """Return the cost of continuing `upstream` into `downstream`; infinite unless they face."""
    end, start = upstream.path[-1], downstream.path[0]
    if (gap := float(np.hypot(*(start - end)[:2]))) > _MAX_GAP + start[2] + end[2]:
        return np.inf
    across = _compute_direction(end, start)
    cosine = min(
        across @ _compute_direction(upstream.path[-12:][0], end),
        across @ _compute_direction(start, downstream.path[:12][-1]),
    )
    return float(gap / cosine) if cosine > min_cosine else np.inf


def _join_detached_parts(courses: list[_Course]) -> list[_Course]:
    """Join each detached part to an earlier one that it faces, which sets the flow direction."""
    for part in sorted({course.part for course in courses})[1:]:
        options = []
        for index, course in enumerate(courses):
            for other_index, other in enumerate(courses) if course.part < part else ():
                if other.part == part:
                    for free in [other.reverse(), *[other] * other.is_root]:
                        options.append((course, free, index, other_index))
                        if course.is_root:
                            options.append((free.reverse(), course, index, other_index))
        upstream, downstream, index, other_index = min(
            options, key=lambda option: _compute_gap_cost(*option[:2])
        )
        if np.isfinite(_compute_gap_cost(upstream, downstream)):
            courses[index] = courses[index].join(upstream, downstream)
            del courses[other_index]
    return courses


def _join_facing_tips(courses: list[_Course]) -> list[_Course]:
    """Join collinear tips: beyond a gap, a crossing vessel may feed the distal part backwards."""
    remaining, joined = list(courses), []
    while remaining:
        course = remaining.pop(0)
        costs = [
            _compute_gap_cost(course, other.reverse(), _MIN_TIP_COSINE)
            if course.has_wide_tip and other.has_wide_tip
            else np.inf
            for other in remaining
        ]
        if np.isfinite(costs).any():
            course = course.join(course, remaining.pop(int(np.argmin(costs))).reverse())
        joined.append(course)
    return joined


def build_vessels(nodes: Sequence[NamedNode]) -> list[Vessel]:
    """Return the vessels of a graph. The first starts at the ostium.

    The mask can break at a tight stenosis, so a detached part continues the vessel that faces it.
    """
    child_counts = np.bincount([node.parent + 1 for node in nodes], minlength=len(nodes) + 1)[1:]
    roots: list[int] = []
    for index, node in enumerate(nodes):
        roots.append(index if node.parent < 0 else roots[node.parent])
    courses = []
    for indices in find_courses(nodes):
        path = np.concatenate([np.c_[nodes[i].points, nodes[i].radii] for i in indices])
        ends = np.cumsum([len(nodes[i].points) for i in indices]) - 1
        root = roots[indices[0]]
        courses.append(_Course(path, ends[child_counts[indices] > 1], root, root == indices[0]))
    return [
        Vessel.from_path(course.path, course.bifurcations.tolist())
        for course in _join_facing_tips(_join_detached_parts(courses))
    ]


def find_hidden_sections(vessels: Sequence[Vessel]) -> list[np.ndarray]:
    """Flag the cross-sections at a vessel's ends, or inside another lumen of similar size."""
    points, radii, distances = (stack_field(vessels, x) for x in ("points", "radii", "distances"))
    local_radii = np.concatenate([ndimage.maximum_filter1d(x.radii, 21) for x in vessels])
    # A branch's first cross-sections lie in its parent, where the mask has the parent's radius.
    lumen_radii = np.concatenate([np.minimum(x.radii, np.median(x.radii[:30])) for x in vessels])
    lumen_radii = lumen_radii.clip(max=16)
    sizes = [len(vessel.points) for vessel in vessels]
    vessel_indices = np.repeat(np.arange(len(vessels)), sizes)
    pairs = KDTree(points).query_pairs(lumen_radii.max() + _OVERLAP_MARGIN, output_type="ndarray")
    first, second = np.r_[pairs, pairs[:, ::-1]].T
    gaps = np.hypot(*(points[first] - points[second]).T)
    is_other_lumen = (vessel_indices[first] != vessel_indices[second]) | (
        np.abs(distances[first] - distances[second]) > 2.5 * gaps + 4 * _OVERLAP_MARGIN
    )
    is_inside = gaps < lumen_radii[second] + _OVERLAP_MARGIN
    is_similar = lumen_radii[second] > _MIN_OVERLAP_RATIO * local_radii[first]
    lengths = np.array([vessel.distances[-1] for vessel in vessels])[vessel_indices]
    is_hidden = np.minimum(distances, lengths - distances) < radii + _OVERLAP_MARGIN
    is_hidden[first[is_other_lumen & is_inside & is_similar]] = True
    return np.split(is_hidden, np.cumsum(sizes)[:-1])


def _match_sections(
    vessels: Sequence[Vessel], lines: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance to, and the stacked index of, a cross-section for each point of `lines`.

    The vessel that most of a line follows is preferred to one that crosses it or branches off.
    """
    vessel_indices = np.repeat(np.arange(len(vessels)), [len(x.points) for x in vessels])
    ranks = np.arange(min(8, len(vessel_indices))) + 1
    gaps, indices = KDTree(stack_field(vessels, "points")).query(np.concatenate(lines), ranks)
    parts = np.split(vessel_indices[indices], np.cumsum([len(line) for line in lines])[:-1])
    is_other = np.concatenate([part != np.bincount(part[:, 0]).argmax() for part in parts])
    best = np.arange(len(gaps)), (gaps + _OTHER_VESSEL_PENALTY * is_other).argmin(1)
    return gaps[best], indices[best]


def sample_diameters(vessels: Sequence[Vessel], lines: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return (2, n) for each of `lines`: the diameter and the reference of the vessel along it."""
    normals, diameters, measured_diameters, references = (
        stack_field(vessels, name)
        for name in ("normals", "diameters", "measured_diameters", "references")
    )
    gaps, nearest = _match_sections(vessels, lines)
    tangents = np.concatenate(
        [
            line.take(np.arange(len(line)) + 3, 0, mode="clip")
            - line.take(np.arange(len(line)) - 3, 0, mode="clip")
            for line in lines
        ]
    )
    sines = np.abs((tangents * normals[nearest]).sum(1)) / (np.hypot(*tangents.T) + 1e-9)
    is_same_vessel = (gaps < 2 + diameters[nearest] / 3) & (sines < 0.6)
    values = np.where(is_same_vessel, [measured_diameters[nearest], references[nearest]], np.nan)
    return np.split(values, np.cumsum([len(line) for line in lines])[:-1], 1)
