"""`index.html`: a result directory's cases as thumbnails, by study, the most doubtful first."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from ..results.labelling import UNCERTAIN_BELOW
from ..results.worklist import CaseSummary, InputFailure, describe_subject, group_by_study
from .formatting import describe_confidence
from .templates import render_template


class OverviewSection(NamedTuple):
    """The thumbnails of one study, or of a case with none. Sections sort in the page's order."""

    confidence: float
    first_case: str
    study: str
    subject: str
    visit: str
    case_count: int
    reviewed_count: int
    html: str


def render_overview_section(cases: Sequence[CaseSummary]) -> OverviewSection:
    (cases,) = group_by_study(cases)
    html = render_template(
        "overview_figures.html",
        cases=cases,
        uncertain_below=UNCERTAIN_BELOW,
        describe_confidence=describe_confidence,
    )
    return OverviewSection(
        cases[0].confidence or 0,
        cases[0].name,
        cases[0].study,
        "; ".join(sorted({case.subject for case in cases} - {""})),
        "; ".join(sorted({case.visit for case in cases} - {""})),
        len(cases),
        sum(case.reviewed for case in cases),
        html.decode(),
    )


def render_overview_page(
    sections: Iterable[OverviewSection],
    failures: Sequence[InputFailure],
    study_pages: Mapping[str, str],
) -> bytes:
    """`study_pages` are file names by study id."""
    sections = sorted(sections)
    return render_template(
        "overview.html",
        title="CoronaryMGM results",
        case_count=sum(section.case_count for section in sections),
        reviewed_count=sum(section.reviewed_count for section in sections),
        groups=[list(group) for _, group in groupby(sections, lambda section: section.study)],
        failure_rows=[(None, (failure.name, failure.cause)) for failure in failures],
        study_pages=study_pages,
        describe_subject=describe_subject,
    )
