"""Finds lesion candidates: where the image network's lesion head responds, or a diameter dips."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..results.lesions import HEALTHY_DIAMETER_RATIO, SIGNIFICANT_PERCENT, Point, compute_percent
from .cross_sections import STEP
from .vessels import Vessel

MERGE_DISTANCE = 14  # pixels within which two candidates are one lesion
_MIN_PROBABILITY = 0.04  # of the lesion head, at a candidate
_DIP_RATIO = 0.7  # of the reference, under which a dip is a candidate without the lesion head
_MIN_BRANCH_SECTIONS = 15  # measurable ones; a shorter spur has no reference diameter
_MARGIN = 8  # cross-sections shown on each side of a lesion
_ALIGNMENT_TOLERANCE = 2  # cross-sections by which the minimum may move between frames
_SHOULDER_LENGTH, _SHOULDER_WINDOW = 30, 7  # cross-sections


@dataclass(frozen=True)
class Candidate:
    """A possible lesion on `stretch` of a vessel, narrowest at cross-section `index`.

    Sizes are None if it is not measurable. `marks` are the indices of the proximal and the distal
    reference. The last three fields come from a reader's annotation.
    """

    vessel: Vessel
    stretch: slice
    index: int
    marks: tuple[int, int]
    minimal: float | None = None
    length: float | None = None
    frame_minima: tuple[float, ...] = ()  # whose median is `minimal`, if there are several
    peak_probability: float = 0  # of the lesion head
    probability_sum: float = 0  # over its cross-sections
    is_occlusion: bool = False
    verdict: str = "candidate"
    set_by_user: tuple[str, ...] = ()
    annotation_key: Point | None = None

    @property
    def is_user_defined(self) -> bool:
        """Whether it exists only because a reader has marked it."""
        return self.verdict == "occluded" or "ends" in self.set_by_user

    @property
    def point(self) -> np.ndarray:
        return np.asarray(self.vessel.points[self.index])

    @property
    def stretch_ends(self) -> np.ndarray:
        return np.asarray(self.vessel.points[[self.stretch.start, self.stretch.stop - 1]])

    @property
    def reference(self) -> float | None:
        return None if self.minimal is None else float(self.vessel.references[self.index])

    @property
    def percent(self) -> int | None:
        return 100 if self.is_occlusion else compute_percent(self.minimal, self.reference)

    @property
    def calibre(self) -> float:
        """The healthy diameter in pixels, from the mask if the lesion is not measurable."""
        return float(np.nanmax([self.reference or 2 * self.vessel.radii[self.stretch].max(), 1]))

    @property
    def shoulders(self) -> tuple[float, float]:
        """The widest sustained lumen shortly before and after the minimum; 0 if there is none."""
        diameters = np.nan_to_num(self.vessel.measured_diameters)
        sustained = ndimage.median_filter(diameters, _SHOULDER_WINDOW, mode="constant")
        before = sustained[max(self.index - _SHOULDER_LENGTH, 0) : self.index]
        after = sustained[self.index + 1 : self.index + 1 + _SHOULDER_LENGTH]
        return float(before.max(initial=0)), float(after.max(initial=0))


def create_point_candidate(point: np.ndarray) -> Candidate:
    """Return a candidate at `point` that lies on no measured vessel."""
    unknown = np.full(1, np.nan)
    vessel = Vessel(
        point[None],
        np.zeros((1, 2)),
        radii=unknown,
        distances=np.zeros(1),
        diameters=unknown,
        errors=unknown,
        is_measurable=np.zeros(1, bool),
        references=unknown,
    )
    return Candidate(vessel, slice(0, 1), 0, (0, 0))


def _compute_ratios(vessel: Vessel) -> np.ndarray:
    """Return the diameters over their references, with NaN where they are not measurable."""
    return np.asarray(vessel.measured_diameters / vessel.references)


def _find_interval(flags: np.ndarray, index: int) -> slice:
    """Return the interval of consecutive true `flags` around `index`."""
    false_indices = np.flatnonzero(~flags)
    start = false_indices[false_indices < index].max(initial=-1) + 1
    return slice(int(start), int(false_indices[false_indices > index].min(initial=len(flags))))


def _find_frame_minima(vessel: Vessel, index: int) -> tuple[float, ...]:
    """Return the smallest diameter near `index` in each frame where `index` is measurable."""
    window = slice(max(index - _ALIGNMENT_TOLERANCE, 0), index + _ALIGNMENT_TOLERANCE + 1)
    rows = [row for row in vessel.frame_diameters if np.isfinite(row[index])]
    return tuple(float(np.nanmin(row[window])) for row in rows) if len(rows) > 1 else ()


def measure_candidate(
    vessel: Vessel, core: slice, probabilities: np.ndarray | None = None
) -> Candidate:
    """Measure the narrowest point in `core`. `probabilities` are the lesion head's, by section."""
    ratios, count = _compute_ratios(vessel), len(vessel.points)
    in_core = (np.zeros(count) if probabilities is None else probabilities)[core]
    index, extent = core.start + int((in_core + 1e-6 * np.hanning(len(in_core))).argmax()), core
    minimal, length, frame_minima = None, None, tuple[float, ...]()
    if np.isfinite(ratios[core]).mean() >= 0.4:
        index = core.start + int(np.nanargmin(ratios[core]))
        measured = np.flatnonzero(np.isfinite(ratios))
        is_narrow = np.interp(np.arange(count), measured, ratios[measured]) < HEALTHY_DIAMETER_RATIO
        extent, frame_minima = _find_interval(is_narrow, index), _find_frame_minima(vessel, index)
        diameter = np.median(frame_minima) if frame_minima else vessel.diameters[index]
        minimal = float(min(diameter, vessel.references[index]))
        length = (extent.stop - extent.start + 1) * STEP
    first, last = min(extent.start, core.start), max(extent.stop, core.stop) - 1
    return Candidate(
        vessel,
        slice(max(first - _MARGIN, 0), min(last + _MARGIN + 1, count)),
        index,
        (max(first - _MARGIN // 2, 0), min(last + _MARGIN // 2, count - 1)),
        minimal,
        length,
        frame_minima,
        float(in_core.max()),
        float(in_core.sum()),
    )


def _find_cores(vessel: Vessel, probabilities: np.ndarray) -> Iterator[slice]:
    """Yield the intervals where the lesion head responds, then those where the diameter dips."""
    is_free, ratios = np.ones(len(probabilities), bool), _compute_ratios(vessel)
    is_covered = ~is_free
    while (remaining := probabilities * is_free).max() > _MIN_PROBABILITY:
        peak = int(remaining.argmax())
        yield (core := _find_interval(remaining > 0.5 * remaining[peak], peak))
        is_covered[core] = True
        is_free[_find_interval(remaining > 0.25 * remaining[peak], peak)] = False
        is_free[max(core.start - _MARGIN, 0) : core.stop + _MARGIN] = False
    healthy = np.flatnonzero(ratios >= HEALTHY_DIAMETER_RATIO)
    for (dip,) in ndimage.find_objects(ndimage.label(ratios < _DIP_RATIO)[0]):
        # A vessel that does not widen again is only ending.
        if not is_covered[dip][ratios[dip].argmin()] and (healthy > dip.start).sum() > 8:
            yield dip


def _extend_over_dip(vessel: Vessel, core: slice) -> slice:
    """Extend `core` over the dip at its minimum, so that a long stenosis has one position."""
    ratios = np.nan_to_num(_compute_ratios(vessel), nan=1)
    dip = _find_interval(ratios < _DIP_RATIO, core.start + int(ratios[core].argmin()))
    return slice(min(core.start, dip.start), max(core.stop, dip.stop))


def _is_catheter_tip(candidate: Candidate) -> bool:
    """Whether a narrowing of the first vessel is an even tube all the way back to the ostium."""
    if candidate.minimal is None:
        return False
    before = slice(candidate.index + 1)
    has_waist = candidate.minimal < _DIP_RATIO * candidate.shoulders[0]
    return not (
        has_waist or (_compute_ratios(candidate.vessel)[before] >= HEALTHY_DIAMETER_RATIO).any()
    )


def find_candidates(
    vessels: Sequence[Vessel], probability_map: np.ndarray | None, cell_size: np.ndarray
) -> list[Candidate]:
    """Return the candidates on `vessels`, of which the first starts at the ostium.

    `probability_map` is the lesion head's, with cells of `cell_size` pixels, or None.
    """
    probability_map = np.zeros((1, 1)) if probability_map is None else probability_map
    candidates = []
    for vessel_index, vessel in enumerate(vessels):
        if vessel_index > 0 and vessel.is_measurable.sum() < _MIN_BRANCH_SECTIONS:
            continue
        cells = (vessel.points + 0.5) / cell_size - 0.5
        cells = cells.clip(0, np.subtract(probability_map.shape, 1))
        probabilities = ndimage.map_coordinates(probability_map, cells.T, order=1, mode="nearest")
        for core in _find_cores(vessel, probabilities):
            peak_cell = tuple(cells[core][probabilities[core].argmax()].round().astype(int))
            candidate = measure_candidate(vessel, _extend_over_dip(vessel, core), probabilities)
            if vessel_index > 0 or not _is_catheter_tip(candidate):
                candidates.append((candidate, peak_cell))
    return _merge_duplicates(candidates, probability_map)


def _compute_priority(candidate: Candidate) -> float:
    """Prefer the stronger response, the wider vessel and the tighter lumen."""
    response = (candidate.peak_probability + 0.1) * (candidate.probability_sum + 5) ** 0.5
    return float(response * min(candidate.calibre, 12) * ((candidate.percent or 30) + 10))


def _merge_duplicates(
    candidates: list[tuple[Candidate, tuple]], probability_map: np.ndarray
) -> list[Candidate]:
    """Keep one candidate for each blob of the map, which covers every branch near a lesion."""
    selected: list[tuple[Candidate, tuple]] = []
    for candidate, peak_cell in sorted(candidates, key=lambda pair: -_compute_priority(pair[0])):
        if any(
            np.hypot(*(candidate.point - other.point)) <= MERGE_DISTANCE for other, _ in selected
        ):
            continue
        if (probability := probability_map[peak_cell]) > _MIN_PROBABILITY:
            blobs = ndimage.label(probability_map > probability / 2, np.ones((3, 3)))[0]
            is_significant = (candidate.percent or 0) >= SIGNIFICANT_PERCENT
            if any(
                blobs[other_cell] == blobs[peak_cell]
                for other, other_cell in selected
                if not (is_significant and other.vessel is candidate.vessel)  # tandem lesions
            ):
                continue
        selected.append((candidate, peak_cell))
    return [candidate for candidate, _ in selected]
