"""Applies a reader's annotations: quantitative coronary analysis (QCA) under manual control."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.graph import route_through_array

from ..results.lesions import LesionAnnotation, Point
from .candidates import MERGE_DISTANCE, Candidate, create_point_candidate, measure_candidate
from .diameters import DiameterEstimator, add_references
from .lesion_score import is_too_mild
from .vessels import Vessel, stack_field

_MAX_WALL_DISTANCE = 6  # pixels from a vessel's wall within which a click is on it
_EDGE_SIGMA = 2.5  # cross-sections over which a dragged edge returns to the measured one
_SEARCH_MARGIN = 60  # pixels by which a traced path may leave the bounding box of its ends
_MAX_AXIS_DISTANCE = 4  # pixels from a centreline within which a point is on it


def _trace_vessel(
    estimator: DiameterEstimator, vessels: Sequence[Vessel], ends: np.ndarray
) -> Vessel:
    """Measure the darkest path between `ends`, along the centrelines where there are any."""
    corner = (ends.min(0) - _SEARCH_MARGIN).clip(0).astype(int)
    box = tuple(map(slice, corner, (ends.max(0) + _SEARCH_MARGIN).astype(int)))
    smoothed = ndimage.gaussian_filter(estimator.attenuation[box], 1.5)
    ridges = smoothed - ndimage.grey_opening(smoothed, 25)
    centrelines, radii = KDTree(stack_field(vessels, "points")), stack_field(vessels, "radii")
    pixels = np.moveaxis(np.indices(ridges.shape), 0, 2) + corner
    axis_distances = centrelines.query(pixels, distance_upper_bound=_MAX_AXIS_DISTANCE)[0]
    speeds = 0.05 + ridges / (ridges.max() + 1e-9) + 2 * np.exp(-(axis_distances**2) / 2)
    start, end = (ends - corner).round().astype(int).clip(0, np.subtract(ridges.shape, 1))
    route = np.array(route_through_array(speeds**-2, start, end)[0] * (1 + (start == end).all()))
    route = ndimage.gaussian_filter1d(route + corner.astype(float), 2, 0, mode="nearest")
    gaps, nearest = centrelines.query(route)
    path = np.c_[route, np.where(gaps < radii[nearest] + 2, radii[nearest], 4)]
    return estimator.measure_vessels([Vessel.from_path(path)])[0]


def _mark_measurable(vessel: Vessel, stretch: slice) -> Vessel:
    is_measurable = vessel.is_measurable.copy()
    is_measurable[stretch] = True
    vessel = replace(vessel, is_measurable=is_measurable)
    return vessel if np.isfinite(vessel.references).all() else add_references(vessel)


def _measure_between(
    estimator: DiameterEstimator, vessels: Sequence[Vessel], ends: np.ndarray
) -> Candidate:
    """Measure the vessel between a reader's two clicks. All of it counts as measurable."""
    vessel = min(vessels, key=lambda vessel: max(vessel.find_nearest(end)[0] for end in ends))
    (first_gap, first), (last_gap, last) = map(vessel.find_nearest, ends)
    if max(first_gap - vessel.radii[first], last_gap - vessel.radii[last]) > _MAX_WALL_DISTANCE:
        vessel = _trace_vessel(estimator, vessels, ends)
        first, last = 0, len(vessel.points) - 1
    first, last = sorted((first, last))
    stretch = slice(first, last + 1)
    candidate = measure_candidate(_mark_measurable(vessel, stretch), stretch)
    if last - first > 4:
        first, last = max(candidate.marks[0], first + 2), min(candidate.marks[1], last - 2)
    return replace(candidate, stretch=stretch, marks=(first, last))


def _is_superseded(earlier: Candidate, measurement: Candidate) -> bool:
    """Whether `measurement` measures `earlier` again. A separate lesion on its stretch stays."""
    gap, index = measurement.vessel.find_nearest(earlier.point)
    stretch, (first, last) = measurement.stretch, measurement.marks
    if earlier.verdict == "occluded" or gap > _MAX_AXIS_DISTANCE:
        return False
    if is_too_mild(earlier) or is_too_mild(measurement):
        return stretch.start <= index < stretch.stop
    return first <= index <= last or np.hypot(*(earlier.point - measurement.point)) < MERGE_DISTANCE


def _move_edges(vessel: Vessel, points: np.ndarray) -> Vessel:
    """Move the nearer edge through each of `points`. Of two on one spot, the later counts."""
    indices, shifts = np.arange(len(vessel.points)), np.zeros((2, len(vessel.points)))
    targets: tuple[dict[int, float], ...] = ({}, {})  # for each side, the shift by index
    for point in points:
        index = vessel.find_nearest(point)[1]
        offset = float((point - vessel.points[index]) @ vessel.normals[index])
        for adjacent in (index - 1, index + 1):
            targets[offset > 0].pop(adjacent, None)
        targets[offset > 0][index] = abs(offset) - vessel.diameters[index] / 2
    for side_shifts, side_targets in zip(shifts, targets, strict=True):
        if knots := list(side_targets):
            basis = np.exp(-((indices[:, None] - knots) ** 2) / (2 * _EDGE_SIGMA**2))
            gram = basis[knots] + 1e-3 * np.eye(len(knots))
            side_shifts += basis @ np.linalg.solve(gram, list(side_targets.values()))
    return replace(
        vessel,
        points=vessel.points + vessel.normals * (shifts[1] - shifts[0])[:, None] / 2,
        diameters=(vessel.diameters + shifts.sum(0)).clip(0),
        frame_diameters=np.empty(0),  # the reader's edges hold for this frame alone
    )


def _move_references(vessel: Vessel, marks: tuple[int, int], is_moved: Sequence[bool]) -> Vessel:
    """Interpolate the reference between `marks`: the lumen at a moved one, else its reference."""
    sizes = [
        vessel.diameters[max(index - 2, 0) : index + 3].mean()
        if moved
        else vessel.references[index]
        for index, moved in zip(marks, is_moved, strict=True)
    ]
    order = np.argsort(marks)
    line = np.interp(np.arange(len(vessel.points)), np.take(marks, order), np.take(sizes, order))
    return replace(vessel, references=line.clip(0.1))


def _apply_handles(candidate: Candidate, annotation: LesionAnnotation) -> Candidate:
    """Measure `candidate` again with the edges and the reference points of `annotation`."""
    vessel, marks, stretch = candidate.vessel, candidate.marks, candidate.stretch
    reference_points = annotation.proximal, annotation.distal
    if annotation.edges:
        vessel = _move_edges(_mark_measurable(vessel, stretch), np.array(annotation.edges))
    if any(reference_points):
        first, last = (
            vessel.find_nearest(point)[1] if point else mark
            for point, mark in zip(reference_points, marks, strict=True)
        )
        marks = first, last
        vessel = _move_references(vessel, marks, [*map(bool, reference_points)])
    return replace(
        measure_candidate(vessel, stretch),
        stretch=slice(min(stretch.start, *marks), max(stretch.stop - 1, *marks) + 1),
        marks=marks,
        peak_probability=candidate.peak_probability,
        probability_sum=candidate.probability_sum,
    )


def _find_annotated(
    vessels: Sequence[Vessel], nearby: Sequence[Candidate], point: np.ndarray
) -> Candidate:
    """Return the candidate that a verdict at `point` is about, also if it is no longer detected."""
    if nearby:
        return min(nearby, key=lambda candidate: np.hypot(*(candidate.point - point)))
    vessel = min(vessels, key=lambda vessel: vessel.find_nearest(point)[0])
    gap, index = vessel.find_nearest(point)
    if gap > MERGE_DISTANCE:
        return create_point_candidate(point)
    return measure_candidate(vessel, slice(max(index - 3, 0), index + 4))


def apply_annotations(
    estimator: DiameterEstimator,
    vessels: Sequence[Vessel],
    candidates: Sequence[Candidate],
    annotations: Mapping[Point, tuple[np.ndarray, LesionAnnotation]],
) -> list[Candidate]:
    """Return `candidates` with `annotations` applied in order.

    Each annotation comes with the position of its key on the working grid.
    """
    automatic, annotated = list(candidates), list[Candidate]()
    for key, (point, annotation) in annotations.items():
        if annotation.ends:
            candidate = _measure_between(estimator, vessels, np.array(annotation.ends))
            automatic = [other for other in automatic if not _is_superseded(other, candidate)]
            annotated = [other for other in annotated if not _is_superseded(other, candidate)]
        else:
            nearby = [x for x in automatic if np.hypot(*(x.point - point)) <= MERGE_DISTANCE]
            automatic = [x for x in automatic if all(x is not other for other in nearby)]
            if annotation.verdict == "occluded":
                candidate = replace(create_point_candidate(point), is_occlusion=True)
            else:
                candidate = _find_annotated(vessels, nearby, point)
        has_handles = annotation.edges or annotation.proximal or annotation.distal
        if has_handles and len(candidate.vessel.points) > 1:
            candidate = _apply_handles(candidate, annotation)
        verdict = annotation.verdict
        if verdict == "accepted" and annotation.ends and is_too_mild(candidate):
            verdict = "measured"
        annotated.append(
            replace(
                candidate,
                verdict=verdict,
                set_by_user=annotation.modified_fields,
                annotation_key=key,
            )
        )
    return annotated + automatic
