"""The cases of a result directory, as tables, studies and a reader's worklist see them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from .codec import compute_json_hash
from .document import FrameSummary
from .rows import LesionRow


@dataclass(frozen=True)
class ReviewStatus:
    """`reviewed` is the `CaseSummary.signature` of the result that a reader approved, or empty."""

    reviewed: str = ""
    excluded: bool = False


class InputFailure(NamedTuple):
    """An input that gave no result. One that is readable but shows no tree is `passed_over`."""

    name: str
    cause: str
    study: str = ""
    passed_over: bool = False


@dataclass(frozen=True)
class CaseSummary:
    """A case's labelled frames. `result` is the stem of its key frame's files."""

    name: str
    result: str
    frames: Mapping[int, FrameSummary]
    key_frame: int
    review_status: ReviewStatus = field(default_factory=ReviewStatus)
    study: str = ""
    subject: str = ""
    visit: str = ""
    is_outdated: bool = False  # whether corrections were stored after its result
    directory: Path = field(default=Path(), compare=False)  # that holds its files

    @property
    def key(self) -> FrameSummary:
        return self.frames[self.key_frame]

    @property
    def confidence(self) -> float | None:
        """The probability that all trunks of the key frame are named correctly."""
        return self.key.trunk_confidence

    @property
    def doubts(self) -> list[str]:
        return list(self.key.doubts)

    @property
    def side(self) -> str | None:
        """The side that the reader chose, if any."""
        return self.key.side

    @property
    def frame_count_ranges(self) -> Mapping[str, tuple[int, int]]:
        return self.key.frame_count_ranges

    @cached_property
    def lesions(self) -> list[tuple[int, LesionRow]]:
        """The lesions that count for the study, each once and with its frame.

        They are the key frame's, and those with a reader's verdict in any frame.
        """
        return self._select_lesions(lambda summary: summary.lesions)

    @cached_property
    def rejected_lesions(self) -> list[tuple[int, LesionRow]]:
        return self._select_lesions(lambda summary: summary.rejected_lesions)

    def _select_lesions(
        self, get_rows: Callable[[FrameSummary], Iterable[LesionRow]]
    ) -> list[tuple[int, LesionRow]]:
        """For each number, prefer an occlusion, then a reader's measurement, then the key frame."""
        candidates = [
            (frame, row)
            for frame, summary in self.frames.items()
            for row in get_rows(summary)
            if frame == self.key_frame or row.verdict != "candidate"
        ]
        candidates.sort(
            key=lambda pair: (
                pair[1].verdict == "occluded",
                bool(pair[1].set_by_user),
                -abs(pair[0] - self.key_frame),
            )
        )
        # Release 0.3.0 numbered separately labelled frames independently, hence the name.
        selected = {(row.lesion, row.name): (frame, row) for frame, row in candidates}
        return [selected[key] for key in sorted(selected)]

    @cached_property
    def signature(self) -> str:
        """A hash that changes with the key frame's names and areas, and with `lesions`."""
        segments = [(row.name, row.area_px) for row in self.key.segments]
        lesions = [(row.row, row.column, row.percent_diameter) for _, row in self.lesions]
        return compute_json_hash([self.key_frame, segments, lesions])

    @property
    def edited(self) -> bool:
        return any(summary.edited for summary in self.frames.values())

    @property
    def reviewed(self) -> bool:
        signature = self.review_status.reviewed
        return bool(signature) and signature == self.signature and not self.is_outdated

    @property
    def excluded(self) -> bool:
        return self.review_status.excluded

    @property
    def state(self) -> str:
        flags = {
            "reviewed": self.reviewed,
            "changed since review": self.review_status.reviewed and not self.reviewed,
            "edited": self.edited,
            "corrections not yet applied": self.is_outdated,
            "excluded": self.excluded,
        }
        return ", ".join(name for name, is_set in flags.items() if is_set)


def describe_subject(subject: str, visit: str) -> str:
    """Return text such as "Subject 007, visit 1", which is empty without a `subject`."""
    return subject and f"Subject {subject}" + (visit and f", visit {visit}")


def group_by_study(cases: Iterable[CaseSummary]) -> list[list[CaseSummary]]:
    """Group `cases`, least confident first. A case with no study is a group by itself."""
    studies: dict[tuple[str, str], list[CaseSummary]] = {}
    for case in sorted(cases, key=lambda case: (case.confidence or 0, case.name)):
        studies.setdefault((case.study, "" if case.study else case.name), []).append(case)
    return list(studies.values())
