"""A patient's lesions, each with its observations in the runs of a study."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import hypot, inf

from ..anatomy import BY_SYNTAX, OTHER, Segment, get_ancestors
from ..results.lesion_geometry import LesionGeometry
from ..results.rows import LesionRow
from ..results.worklist import CaseSummary
from .decisions import LesionDecision, ObservationKey
from .linking import LinkItem, compute_link_cost, link_observations
from .syntax import SIGNIFICANT_PERCENT

_MAX_RERUN_SHIFT = 0.03  # of the frame's side: how far another model may move a lesion


@dataclass(frozen=True, eq=False)
class LesionObservation:
    """A lesion as `frame` of one run shows it: a `row` of lesions.csv."""

    case: CaseSummary
    frame: int
    row: LesionRow

    @property
    def geometry(self) -> LesionGeometry:
        return self.case.frames[self.frame].lesion_geometries[self.row.lesion]

    @property
    def title(self) -> str:
        return f"{self.case.name} #{self.row.lesion}"

    @property
    def is_undecided(self) -> bool:
        return self.row.verdict == "candidate"

    @property
    def key(self) -> ObservationKey:
        row, pixels = self.row, self.case.key.pixels or self.case.name
        return ObservationKey(pixels, self.frame, row.row, row.column, self.geometry.position)

    def compute_mismatch(self, key: ObservationKey) -> float:
        """Return the distance to `key`. Up to 1, they are the same lesion."""
        current_key, summary = self.key, self.case.key
        if key.pixels != current_key.pixels:
            return inf
        if key.frame != self.frame:  # the heart has moved
            return compute_link_cost(key.position, current_key.position)
        shift = hypot(key.row - current_key.row, key.column - current_key.column)
        return shift / (_MAX_RERUN_SHIFT * max(summary.rows, summary.columns))


def sort_segments(numbers: Iterable[str]) -> tuple[str, ...]:
    """Return SYNTAX `numbers` with the most proximal first."""
    return tuple(
        sorted(numbers, key=lambda x: (len(get_ancestors(BY_SYNTAX[x])), BY_SYNTAX[x].label))
    )


def find_observation(
    observations: Iterable[LesionObservation], key: ObservationKey
) -> LesionObservation | None:
    nearest = min(observations, key=lambda x: x.compute_mismatch(key), default=None)
    return nearest if nearest and nearest.compute_mismatch(key) <= 1 else None


def _rank_observation(observation: LesionObservation) -> tuple[bool, bool, bool, bool, float]:
    """A reader's word outranks a candidate, and a measured lumen a proposed occlusion."""
    percent = observation.row.percent_diameter
    return (
        observation.row.verdict == "occluded",
        percent is not None,
        not observation.is_undecided,
        percent != 100,
        percent or 0,
    )


@dataclass(frozen=True, eq=False)
class StudyLesion:
    """`number` counts from 1, left tree first and proximal first. `decision` is the reader's."""

    number: int
    observations: tuple[LesionObservation, ...]
    decision: LesionDecision | None = None

    @cached_property
    def selected(self) -> LesionObservation | None:
        """The observation that the reader has chosen to count."""
        key = self.decision and self.decision.primary
        return find_observation(self.observations, key) if key else None

    @cached_property
    def primary(self) -> LesionObservation:
        """The observation that counts: the reader's choice, or else the most severe."""
        return self.selected or max(self.observations, key=_rank_observation)

    @property
    def visual_percent(self) -> int | None:
        return self.decision.visual_percent if self.decision else None

    @property
    def percent(self) -> float | None:
        """The percentage that the scores use. None if it is neither measured nor graded."""
        visual_percent = self.visual_percent
        return self.primary.row.percent_diameter if visual_percent is None else visual_percent

    @property
    def is_occlusion(self) -> bool:
        return self.percent == 100

    @property
    def is_significant(self) -> bool:
        return (self.percent or 0) >= SIGNIFICANT_PERCENT

    @property
    def view_count(self) -> int:
        return len({observation.case.name for observation in self.observations})

    @property
    def has_user_segments(self) -> bool:
        return bool(self.decision and self.decision.segments)

    @cached_property
    def segments(self) -> tuple[str, ...]:
        """The SYNTAX numbers of its segments, the most proximal first. Empty if it is unnamed.

        Unless the reader has set them or chosen a view, they are those that most views agree on,
        and those of a bifurcation that one view shows it to span.
        """
        if self.decision and self.decision.segments:
            return self.decision.segments
        geometries = [x.geometry for x in self.observations if x.geometry.segments]
        counts = Counter(number for geometry in geometries for number in geometry.segments)
        agreed = {number for number, count in counts.items() if 2 * count > len(geometries)}
        if self.selected or self.is_occlusion or not agreed:
            return self.primary.geometry.segments
        spanning = (x for x in geometries if x.bifurcation and agreed <= set(x.segments))
        return sort_segments(agreed.union(*(geometry.segments for geometry in spanning)))

    @property
    def segment(self) -> Segment:
        """The segment of its narrowest point."""
        if self.primary.row.syntax in self.segments:
            return BY_SYNTAX[str(self.primary.row.syntax)]
        return BY_SYNTAX[self.segments[0]] if self.segments else OTHER

    @property
    def verdict(self) -> str:
        """ "candidate" until a reader has accepted one of its observations, or graded it."""
        if self.visual_percent is None and all(x.is_undecided for x in self.observations):
            return "candidate"
        return "occluded" if self.is_occlusion else "accepted"


def list_observations(cases: Iterable[CaseSummary]) -> list[LesionObservation]:
    return [
        LesionObservation(case, frame, row)
        for case in cases
        for frame, row in case.lesions
        if row.verdict != "measured"  # a reader's measurement of a healthy stretch
    ]


def _assign_decisions(
    observations: Sequence[LesionObservation], decisions: Sequence[LesionDecision]
) -> dict[int, int]:
    """Map indices of `observations` to indices of `decisions`. Each stored key matches once."""
    keys = [(index, key) for index, x in enumerate(decisions) for key in x.observations]
    pairs = sorted(
        (observation.compute_mismatch(key), key_index, observation_index)
        for key_index, (_, key) in enumerate(keys)
        for observation_index, observation in enumerate(observations)
    )
    assignments, used_keys = dict[int, int](), set[int]()
    for mismatch, key_index, observation_index in pairs:
        if mismatch <= 1 and key_index not in used_keys and observation_index not in assignments:
            assignments[observation_index] = keys[key_index][0]
            used_keys.add(key_index)
    return assignments


def link_lesions(
    observations: Sequence[LesionObservation], decisions: Sequence[LesionDecision] = ()
) -> list[StudyLesion]:
    """Group `observations` as the reader's `decisions` say, and the others by position."""
    assignments = _assign_decisions(observations, decisions)
    groups = link_observations(
        [
            LinkItem(x.case.name, x.frame, x.geometry, assignments.get(index))
            for index, x in enumerate(observations)
        ]
    )

    def get_order(group: list[int]) -> tuple[int, float]:
        position = observations[group[0]].geometry.position
        trunk_index = ("LMA", "LAD", "LCX", "RCA").index(position.trunk)
        return trunk_index, position.normalized_mm + position.branch_mm

    return [
        StudyLesion(
            number,
            tuple(observations[index] for index in group),
            next((decisions[assignments[i]] for i in group if i in assignments), None),
        )
        for number, group in enumerate(sorted(groups, key=get_order), 1)
    ]
