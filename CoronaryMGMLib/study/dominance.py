"""Coronary dominance, by the tree that gives the posterior descending artery."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

UNKNOWN = "unknown"
DOMINANCES = ("right", "left", "balanced")
MIN_BRANCH_MM = 20  # length times confidence; a misnamed twig or tip stays below it
_BRANCHES = {
    "right posterior descending": ("right", ("4",)),
    "right posterolateral": ("right", ("16", "16a", "16b", "16c")),
    "left posterior descending": ("left", ("15",)),
    "left posterolateral": ("left", ("14", "14a", "14b")),
}


class SegmentExtent(NamedTuple):
    """What one run shows of one segment."""

    length_mm: float
    confidence: float
    is_set_by_user: bool = False


class RunExtents(NamedTuple):
    name: str
    side: str
    segments: Mapping[str, SegmentExtent]  # by SYNTAX number


@dataclass(frozen=True)
class Dominance:
    """`value` is one of `DOMINANCES` or `UNKNOWN`, for the `reason` given.

    `evidence` has one sentence for each branch that can decide it.
    """

    value: str
    reason: str
    evidence: tuple[str, ...] = ()

    @property
    def score_variants(self) -> tuple[str, ...]:
        """The weight tables that may apply. The scores count a balanced heart as right dominant."""
        if self.value == UNKNOWN:
            return "right", "left"
        return ("left",) if self.value == "left" else ("right",)


class _Assessment(NamedTuple):
    """Whether a branch passes `MIN_BRANCH_MM` consistently, and by its length in any one run."""

    is_consistent: bool
    is_seen: bool
    evidence: str


def _assess_branch(runs: Sequence[RunExtents], numbers: Iterable[str]) -> _Assessment:
    """`runs` are those of one tree, and `numbers` the branch's segments."""
    extents = {run.name: [run.segments[x] for x in numbers if x in run.segments] for run in runs}
    if named := [name for name, xs in extents.items() if any(x.is_set_by_user for x in xs)]:
        return _Assessment(True, True, f"named by the reader in {', '.join(named)}")
    if not any(extents.values()):
        return _Assessment(False, False, "not seen" if runs else "its tree was not filmed")
    weighted = sorted(sum(x.length_mm * x.confidence for x in xs) for xs in extents.values())
    lengths = ", ".join(
        f"{sum(x.length_mm for x in xs):.0f} mm in {name}" for name, xs in extents.items() if xs
    )
    if fmean(weighted[len(weighted) // 2 :]) >= MIN_BRANCH_MM:
        return _Assessment(True, True, lengths)
    if max(sum(x.length_mm for x in xs) for xs in extents.values()) >= MIN_BRANCH_MM:
        return _Assessment(False, True, f"{lengths}, but uncertain or absent from most runs")
    return _Assessment(False, False, f"too short to count ({lengths})")


def _apply_definition(
    right_descending: bool, right_lateral: bool, left_descending: bool, left_lateral: bool
) -> tuple[str, str]:
    if left_descending and right_descending:
        return "balanced", "both trees give a posterior descending artery"
    if left_descending:
        return "left", "the circumflex gives the posterior descending artery"
    if right_descending and left_lateral and not right_lateral:
        return "balanced", (
            "the right coronary artery gives the posterior descending artery, and the circumflex "
            "all the posterolateral branches"
        )
    if right_descending:
        return "right", "the right coronary artery gives the posterior descending artery"
    if right_lateral:
        return "right", "the right coronary artery continues past the crux"
    return UNKNOWN, "no run shows a posterior descending artery"


def decide_dominance(runs: Sequence[RunExtents], reader_value: str | None = None) -> Dominance:
    """An uncertain branch counts only if both trees were filmed and no other decides."""
    assessments = {
        title: _assess_branch([run for run in runs if run.side == side], numbers)
        for title, (side, numbers) in _BRANCHES.items()
    }
    evidence = tuple(f"{title.capitalize()}: {x.evidence}" for title, x in assessments.items())
    value, reason = _apply_definition(*(x.is_consistent for x in assessments.values()))
    if value == UNKNOWN and {"left", "right"} <= {run.side for run in runs}:
        value, reason = _apply_definition(*(x.is_seen for x in assessments.values()))
    if reader_value:
        value, reason = reader_value, f"set by the reader (the runs suggest {value})"
    return Dominance(value, reason, evidence)
