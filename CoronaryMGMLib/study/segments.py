"""Each SYNTAX segment of a patient, over the key frames of a study's runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..anatomy import Segment
from ..results.rows import SegmentRow
from ..results.worklist import CaseSummary
from .dominance import UNKNOWN
from .lesions import StudyLesion
from .rows import StudySegmentRow


@dataclass(frozen=True)
class StudySegment:
    """`views` pair each case that shows the segment with its row. `is_filmed` is of its tree."""

    segment: Segment
    is_filmed: bool
    views: Sequence[tuple[CaseSummary, SegmentRow]]
    lesions: Sequence[StudyLesion]

    @property
    def state(self) -> str:
        if any(lesion.verdict == "occluded" for lesion in self.lesions):
            return "occluded"
        return "seen" if self.views or self.lesions else "not seen" if self.is_filmed else UNKNOWN

    @property
    def best_view(self) -> tuple[CaseSummary, SegmentRow] | None:
        """The view in which it is measurable, confidently named and least foreshortened."""

        def rank_view(view: tuple[CaseSummary, SegmentRow]) -> tuple[bool, float]:
            case, row = view
            length_mm = row.length_px * case.key.approximate_pixel_mm
            return row.mean_diameter_px is not None, length_mm * row.syntax_confidence

        return max(self.views, key=rank_view, default=None)

    @property
    def worst_lesion(self) -> StudyLesion | None:
        """A lesion with no percentage may be the worst, unless another is an occlusion."""
        return max(
            self.lesions, key=lambda x: 99.5 if x.percent is None else x.percent, default=None
        )

    @property
    def percent(self) -> float | None:
        """0 if a view measures it and it has no lesion. None if unseen or not measurable."""
        if self.worst_lesion:
            return self.worst_lesion.percent
        return 0 if any(row.worst_stenosis is not None for _, row in self.views) else None

    def to_row(self) -> StudySegmentRow:
        (case, row), lesion = self.best_view or (None, None), self.worst_lesion
        return StudySegmentRow(
            name=self.segment.name,
            syntax=self.segment.syntax,
            artery=self.segment.artery,
            state=self.state,
            best_case=case.name if case else None,
            mean_diameter_px=row.mean_diameter_px if row else None,
            mean_diameter_mm=row.mean_diameter_mm if row else None,
            worst_stenosis=self.percent,
            stenosis_case=lesion.primary.case.name if lesion else None,
            stenosis_frame=lesion.primary.frame if lesion else None,
            stenosis_verdict=lesion.verdict if lesion else None,
        )

    def row(self) -> dict[str, Any]:
        return asdict(self.to_row())
