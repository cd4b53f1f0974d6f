"""Formats segments, lesions and studies as text, for the panel and the pages."""

from __future__ import annotations

from ..anatomy import BY_LABEL
from ..angiogram import Spacing
from ..results.frame_counts import FrameCount
from ..results.labelling import Labelling, SegmentSummary
from ..results.lesions import Lesion
from ..study.lesions import StudyLesion
from ..study.scores import Score
from ..study.segments import StudySegment
from ..study.study import Study

SEGMENT_HEADINGS = ("Segment", "Confidence", "Length", "Diameter", "Minimal", "Stenosis")
STUDY_HEADINGS = ("Segment", "State", "Best run", "Diameter", "Worst stenosis")
STUDY_LESION_HEADINGS = (
    "Lesion in", "Segments", "Stenosis", "Minimal", "Reference", "Length", "Counts in", "Status",
)  # fmt: skip
FRAME_COUNT_HEADINGS = ("Artery", "First frame", "Last frame", "Count")
LESION_HEADINGS = ("Lesion in", "Stenosis", "Minimal", "Reference", "Length", "Status")


def format_size(pixels: float | None, spacing: Spacing | None, digits: int = 1) -> str:
    if pixels is None:
        return "unknown"
    return f"{pixels * spacing.mm:.{digits}f} mm" if spacing else f"{pixels:.1f} px"


def format_segment_cells(summary: SegmentSummary) -> tuple[str, ...]:
    confidence = f"{summary.confidence:.0%} / {summary.syntax_confidence:.0%}"
    confidence += " (check)" * summary.uncertain
    return (
        summary.segment.title,
        "set by you" if summary.pinned else confidence,
        f"{summary.length_mm:.0f} mm" if summary.spacing else f"{summary.length_px:.0f} px",
        format_size(summary.diameter_px, summary.spacing),
        format_size(summary.minimal_px, summary.spacing),
        "none listed"
        if summary.worst_stenosis == 0 and not summary.lesions
        else describe_stenosis(summary.worst_stenosis),
    )


def describe_stenosis(percent: float | None) -> str:
    return "not measurable" if percent is None else f"{percent:.0f}%"


def format_lesion_cells(lesion: Lesion, spacing: Spacing | None) -> tuple[str, ...]:
    sizes = (
        format_size(size, spacing) for size in (lesion.minimal, lesion.reference, lesion.length)
    )
    status = lesion.verdict + f" (you set: {', '.join(lesion.set_by_user)})" * bool(
        lesion.set_by_user
    )
    if lesion.verdict == "candidate" and lesion.confidence is not None:
        status += f", {lesion.confidence:.0%} sure"
    stenosis = describe_stenosis(lesion.percent)
    if (row := lesion.columns(None))["frames_seen"]:
        stenosis += f" (run: {row['percent_median']:.0f} ± {row['percent_sd']:.0f})"
    return f"{lesion.number}: {BY_LABEL[lesion.label].title}", stenosis, *sizes, status


def describe_confidence(trunk_confidence: float | None) -> str:
    text = "unknown" if trunk_confidence is None else f"{min(trunk_confidence, 0.99):.0%}"
    return f"Confidence in the trunks: {text}"


def describe_doubt(labelling: Labelling) -> str:
    if labelling.trunk_confidence is None:
        return ""
    check = f" Check: {'; '.join(labelling.doubts)}." if labelling.doubts else ""
    return f"{describe_confidence(labelling.trunk_confidence)}.{check}"


def describe_scale(spacing: Spacing | None) -> str:
    if not spacing:
        return "Not calibrated: sizes are in pixels."
    return f"{spacing.mm:.3f} mm a pixel, from {spacing.source}."


def format_study_cells(segment: StudySegment) -> tuple[str, ...]:
    row, lesion = segment.to_row(), segment.worst_lesion
    sizes = {"mm": row.mean_diameter_mm, "px": row.mean_diameter_px}
    diameter = next((f"{size:.1f} {unit}" for unit, size in sizes.items() if size), "")
    worst = describe_stenosis(segment.percent) if segment.views or lesion else ""
    if lesion:
        worst += f", lesion {lesion.number}"
    elif segment.percent == 0:
        worst = "none listed"
    return segment.segment.title, row.state, row.best_case or "", diameter, worst


def format_study_lesion_cells(lesion: StudyLesion) -> tuple[str, ...]:
    primary, row = lesion.primary, lesion.primary.row
    sizes_px = row.minimal_diameter_px, row.reference_diameter_px, row.length_px
    return (
        f"{lesion.number}: {lesion.segment.name}",
        ", ".join(lesion.segments) + " (set by the reader)" * lesion.has_user_segments,
        describe_stenosis(lesion.percent) + " (visual)" * (lesion.visual_percent is not None),
        *(format_size(size, primary.case.frames[primary.frame].spacing) for size in sizes_px),
        primary.title + " (chosen)" * bool(lesion.selected),
        lesion.verdict,
    )


def format_frame_count_cells(count: FrameCount) -> tuple[str, ...]:
    frames = ("" if x is None else str(x) for x in (count.first_frame, count.last_frame))
    if count.corrected_count is None:
        return count.artery, *frames, f"unknown: {count.reason}"
    origin = " (frames set by the reader)" * count.is_set_by_user
    return count.artery, *frames, f"{count.corrected_count:g}{origin}"


def _describe_score(score: Score) -> str:
    if score.total is not None:
        return f"{score.total:g}"
    subtotals = {"left": score.left, "right": score.right}
    subtotal_text = "".join(
        f"; {side} tree {x:g}" for side, x in subtotals.items() if x is not None
    )
    return f"unknown, as {' and '.join(score.reasons)}{subtotal_text}"


def describe_basis(study: Study) -> str:
    warning = ""
    if count := len(study.unmatched_decisions):
        warning = f" Lesions that have your values but are no longer listed: {count}."
    if study.basis == "accepted":
        return f"From accepted lesions.{warning}"
    reviewed_count = sum(case.reviewed for case in study.cases)
    return (
        f"Reviewed runs: {reviewed_count} of {len(study.cases)}. "
        f"Undecided candidates, which count too: {len(study.undecided_observations)}.{warning}"
    )


def describe_study(study: Study) -> str:
    vessel_count = "unknown" if study.diseased_vessels is None else study.diseased_vessels
    return (
        f"Dominance: {study.dominance.value}. Diseased vessels: {vessel_count}. "
        f"Gensini score: {_describe_score(study.gensini)}. "
        f"SYNTAX score ({study.syntax_status}): {_describe_score(study.syntax.score)}. "
        f"{describe_basis(study)}"
    )
