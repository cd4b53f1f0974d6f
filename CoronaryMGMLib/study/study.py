"""One patient's examination: the runs of a study, and the reader's decisions on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from ..anatomy import BY_SYNTAX, get_main_side
from ..errors import CoronaryMGMError
from ..results.worklist import CaseSummary, InputFailure, describe_subject, group_by_study
from .decisions import LesionDecision, StudyDecisions
from .dominance import Dominance, RunExtents, SegmentExtent, decide_dominance
from .lesions import LesionObservation, StudyLesion, link_lesions, list_observations
from .rows import StudyRow
from .scores import (
    Score,
    SyntaxSheet,
    compute_gensini_points,
    compute_gensini_score,
    compute_syntax_sheet,
    count_diseased_vessels,
)
from .segments import StudySegment


def get_case_side(case: CaseSummary) -> str:
    """Return the reader's choice, or else the tree that most of the named area belongs to."""
    areas = {BY_SYNTAX[x.syntax].label: x.area_px for x in case.key.segments if x.syntax}
    return case.side or get_main_side(areas, areas.values())


def get_study_key(case: CaseSummary) -> str:
    """Return the name under which decisions on the study of `case` are stored."""
    return case.study or case.key.pixels or case.signature


def _get_extents(case: CaseSummary) -> RunExtents:
    pixel_mm = case.key.approximate_pixel_mm
    extents = {
        row.syntax: SegmentExtent(row.length_px * pixel_mm, row.confidence, row.set_by_user)
        for row in case.key.segments
        if row.syntax
    }
    return RunExtents(case.name, get_case_side(case), extents)


@dataclass(frozen=True)
class Study:
    """A case that names no study is one by itself, with an empty `id`. Excluded cases are out."""

    id: str
    cases: Sequence[CaseSummary]
    failures: Sequence[InputFailure] = ()
    decisions: StudyDecisions = field(default_factory=StudyDecisions)

    @property
    def key(self) -> str:
        return get_study_key(self.cases[0])

    @property
    def subject(self) -> str:
        return "; ".join(sorted({case.subject for case in self.cases} - {""}))

    @property
    def visit(self) -> str:
        return "; ".join(sorted({case.visit for case in self.cases} - {""}))

    @property
    def title(self) -> str:
        if self.subject:
            return describe_subject(self.subject, self.visit)
        return f"Study {self.id}" if self.id else f"Case {self.cases[0].name}"

    @cached_property
    def sides(self) -> list[str]:
        """That of each case."""
        return [get_case_side(case) for case in self.cases]

    @property
    def filmed_sides(self) -> set[str]:
        return set(self.sides) - {""}

    @cached_property
    def lesions(self) -> list[StudyLesion]:
        return link_lesions(list_observations(self.cases), self.decisions.lesions)

    @cached_property
    def scored_lesions(self) -> list[StudyLesion]:
        """All but the proposed occlusions that half of their tree's runs or fewer show.

        A vessel that merely seems to end in one view would otherwise outweigh all other lesions.
        """
        return [
            lesion
            for lesion in self.lesions
            if not (lesion.is_occlusion and lesion.verdict == "candidate")
            or 2 * lesion.view_count > self.sides.count(lesion.segment.side)
        ]

    def compute_gensini_points(self, lesion: StudyLesion) -> float | None:
        is_scored = lesion in self.scored_lesions
        return compute_gensini_points(lesion, self.dominance) if is_scored else 0.0

    def get_lesion(self, number: int) -> StudyLesion:
        if number not in range(1, len(self.lesions) + 1):
            raise CoronaryMGMError(
                f"lesion number is {number!r}; the study has {len(self.lesions)} lesions"
            )
        return self.lesions[number - 1]

    @property
    def unmatched_decisions(self) -> list[LesionDecision]:
        """Those with a value for a lesion that a rerun, not the reader, has removed."""
        pixel_hashes = {case.key.pixels for case in self.cases if not case.rejected_lesions}
        return [
            decision
            for decision in self.decisions.lesions
            if (decision.visual_percent or decision.segments or decision.features)
            and all(lesion.decision is not decision for lesion in self.lesions)
            and any(key.pixels in pixel_hashes for key in decision.observations)
        ]

    @property
    def undecided_observations(self) -> list[LesionObservation]:
        return [x for lesion in self.lesions for x in lesion.observations if x.is_undecided]

    @cached_property
    def segments(self) -> dict[str, StudySegment]:
        """By SYNTAX number."""
        views = defaultdict(list)
        for case in self.cases:
            for row in case.key.segments:
                views[row.syntax].append((case, row))
        return {
            number: StudySegment(
                segment,
                segment.side in self.sides,
                views[number],
                [lesion for lesion in self.scored_lesions if number in lesion.segments],
            )
            for number, segment in BY_SYNTAX.items()
        }

    @cached_property
    def dominance(self) -> Dominance:
        return decide_dominance([*map(_get_extents, self.cases)], self.decisions.dominance)

    @property
    def diseased_vessels(self) -> int | None:
        return count_diseased_vessels(self.scored_lesions, self.filmed_sides)

    @cached_property
    def gensini(self) -> Score:
        return compute_gensini_score(self.scored_lesions, self.filmed_sides, self.dominance)

    @cached_property
    def syntax(self) -> SyntaxSheet:
        lesions = self.scored_lesions
        sheet = compute_syntax_sheet(lesions, self.filmed_sides, self.dominance, self.decisions)
        reason = "it is a proposed occlusion that most runs do not show; it counts once accepted"
        omissions = {lesion.number: reason for lesion in self.lesions if lesion not in lesions}
        return replace(sheet, omissions=sheet.omissions | omissions)

    @property
    def syntax_status(self) -> str:
        """A confirmation lapses when a point changes or a new candidate appears."""
        confirmation = self.decisions.confirmation
        is_current = confirmation and confirmation.signature == self.syntax.signature
        return "confirmed" if is_current and not self.undecided_observations else "provisional"

    @property
    def basis(self) -> str:
        """Either "accepted", once all runs are reviewed and decided, or "unreviewed"."""
        is_reviewed = all(case.reviewed for case in self.cases)
        return "accepted" if is_reviewed and not self.undecided_observations else "unreviewed"

    @property
    def id_cells(self) -> dict[str, str]:
        return {"study": self.id, "subject": self.subject, "visit": self.visit}

    def to_row(self) -> StudyRow:
        passed_over_count = sum(failure.passed_over for failure in self.failures)
        gensini, syntax = self.gensini, self.syntax.score
        return StudyRow(
            runs=len(self.cases),
            left_runs=self.sides.count("left"),
            right_runs=self.sides.count("right"),
            passed_over=passed_over_count,
            failed=len(self.failures) - passed_over_count,
            dominance=self.dominance.value,
            dominance_reason=self.dominance.reason,
            lesions=len(self.lesions),
            undecided=len(self.undecided_observations),
            diseased_vessels=self.diseased_vessels,
            gensini=gensini.total,
            gensini_left=gensini.left,
            gensini_right=gensini.right,
            syntax_score=syntax.total,
            syntax_left=syntax.left,
            syntax_right=syntax.right,
            syntax_status=self.syntax_status,
            unknown_because=list(dict.fromkeys(gensini.reasons + syntax.reasons)),
            basis=self.basis,
            cases=[case.name for case in self.cases],
        )

    def row(self) -> dict[str, Any]:
        """Return the study's row of studies.csv."""
        return self.id_cells | asdict(self.to_row())


def group_studies(
    cases: Iterable[CaseSummary],
    failures: Iterable[InputFailure] = (),
    decisions: Mapping[str, StudyDecisions] | None = None,
) -> list[Study]:
    """`decisions` are by `get_study_key`."""
    failures_by_study = defaultdict(list)
    for failure in (failure for failure in failures if failure.study):
        failures_by_study[failure.study].append(failure)
    studies = [
        Study(
            group[0].study,
            sorted(group, key=lambda case: case.name),
            failures_by_study[group[0].study],
            (decisions or {}).get(get_study_key(group[0]), StudyDecisions()),
        )
        for group in group_by_study(case for case in cases if not case.excluded)
    ]
    return sorted(studies, key=lambda x: (x.subject, x.visit, x.id, x.cases[0].name))
