"""`methods.md`: a paragraph for a paper, from what a result directory holds."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ..results.worklist import CaseSummary, InputFailure
from ..study.study import Study
from .templates import render_template

_CATEGORIES = ("releases", "models", "libraries", "extents", "graph_counts")


def count_methods(cases: Sequence[CaseSummary], studies: Sequence[Study]) -> Counter[str]:
    """Return the counts that `render_methods` needs. Those of several studies can be added.

    `cases` include the excluded ones, and `studies` do not. A key is a name, or `name=value`.
    """
    included = [case for case in cases if not case.excluded]
    summaries = [case.key for case in included]
    rows = [row for case in included for _, row in case.lesions]
    lesions = [lesion for study in studies for lesion in study.lesions]
    frame_counts = [x for summary in summaries for x in summary.frame_counts if not x.reason]
    values: dict[str, Iterable[object]] = {
        "releases": (summary.release or "before 0.3.0" for summary in summaries),
        "models": (summary.model_id for summary in summaries),
        "libraries": (summary.library_id for summary in summaries),
        "extents": (summary.extent for summary in summaries),
        "graph_counts": (summary.m for summary in summaries),
        "calibrations": (summary.spacing.source for summary in summaries if summary.spacing),
        "subjects": (case.subject for case in included if case.subject),
        "verdicts": (row.verdict for row in rows),
        "syntax_statuses": (x.syntax_status for x in studies if x.syntax.score.total is not None),
    }
    counts = Counter(
        uncalibrated_count=sum(not summary.spacing for summary in summaries),
        excluded_count=len(cases) - len(included),
        case_count=len(included),
        multi_frame_count=sum(len(case.frames) > 1 for case in included),
        mask_count=sum(bool(summary.mask) for summary in summaries),
        study_count=len(studies),
        reviewed_count=sum(case.reviewed for case in included),
        corrected_count=sum(case.edited or not case.key.automatic for case in included),
        renamed_count=sum(row.set_by_user for summary in summaries for row in summary.segments),
        rejected_count=sum(len(case.rejected_lesions) for case in included),
        adjusted_count=sum(bool(row.set_by_user) for row in rows),
        lesion_count=len(lesions),
        graded_count=sum(lesion.visual_percent is not None for lesion in lesions),
        user_dominance_count=sum(bool(study.decisions.dominance) for study in studies),
        frame_count_total=len(frame_counts),
        user_frame_count_total=sum(count.is_set_by_user for count in frame_counts),
    )
    counts.update(f"{name}={value}" for name in values for value in values[name])
    return counts


def _format_tally(counts: Counter[str]) -> str:
    """Return the one value that all share, or else each value with its number of cases."""
    if len(counts) == 1:
        return str(*counts)
    return ", ".join(f"{value} (n = {count})" for value, count in counts.most_common())


def render_methods(counts: Mapping[str, int], failures: Sequence[InputFailure]) -> bytes:
    """`counts` is a sum of results of `count_methods`."""
    totals, tallies = dict(count_methods([], [])), defaultdict[str, Counter[str]](Counter)
    for key, count in sorted(counts.items()):
        name, separator, value = key.partition("=")
        if separator:
            tallies[name][value] = count
        else:
            totals[name] = count
    return render_template(
        "methods.md",
        **totals,
        **{name: _format_tally(tallies[name]) for name in _CATEGORIES},
        calibrations=tallies["calibrations"].most_common(),
        subject_count=len(tallies["subjects"]),
        verdicts=tallies["verdicts"],
        syntax_statuses=tallies["syntax_statuses"],
        input_count=totals["case_count"] + totals["excluded_count"] + len(failures),
        passed_over_count=sum(failure.passed_over for failure in failures),
        failed_count=sum(not failure.passed_over for failure in failures),
    )
