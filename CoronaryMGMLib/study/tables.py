"""The contents of studies.csv, study_segments.csv, study_lesions.csv and runs.csv."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

from ..results.frame_counts import ARTERIES_BY_SIDE, FrameCount
from ..results.worklist import CaseSummary
from .lesions import StudyLesion
from .rows import STUDY_ID_COLUMNS, RunRow, StudyLesionRow, StudyRow, StudySegmentRow
from .study import Study, get_case_side


def _list_user_values(lesion: StudyLesion) -> Iterator[str]:
    yield from lesion.primary.row.set_by_user
    flags = {
        "view": lesion.selected,
        "segments": lesion.has_user_segments,
        "visual_percent": lesion.visual_percent is not None,
    }
    yield from (name for name, is_set in flags.items() if is_set)
    yield from lesion.decision.features if lesion.decision else ()


def create_lesion_row(study: Study, lesion: StudyLesion) -> StudyLesionRow:
    """Of the lesions that the SYNTAX score counts as one, the first carries all the points."""
    primary, entry = lesion.primary, study.syntax.find_entry(lesion.number)
    points: float | None = None if lesion in study.syntax.unmeasured else 0.0
    features = []
    if entry and entry.lesion.lesion_numbers[0] == lesion.number:
        points = entry.points
        features = [
            name if value is True else f"{name} {value}"
            for name, value in entry.lesion.features.items()
            if value and entry.lesion.is_applicable(name)
        ]
    return StudyLesionRow(
        lesion=lesion.number,
        name=lesion.segment.name,
        syntax=lesion.segment.syntax or None,
        artery=lesion.segment.artery,
        segments=list(lesion.segments),
        verdict=lesion.verdict,
        percent_diameter=lesion.percent,
        measured_percent=primary.row.percent_diameter,
        visual_percent=lesion.visual_percent,
        percent_sd=primary.row.percent_sd,
        minimal_diameter_mm=primary.row.minimal_diameter_mm,
        reference_diameter_mm=primary.row.reference_diameter_mm,
        length_mm=primary.row.length_mm,
        case=primary.case.name,
        frame=primary.frame,
        case_lesion=primary.row.lesion,
        views=lesion.view_count,
        sightings=[observation.title for observation in lesion.observations],
        gensini=study.compute_gensini_points(lesion),
        syntax_lesion=entry.lesion.lesion_numbers[0] if entry else None,
        syntax_points=points,
        syntax_features=features,
        set_by_user=list(_list_user_values(lesion)),
    )


def list_frame_counts(case: CaseSummary) -> Sequence[FrameCount]:
    """Return one for each artery of the case's tree, also for a result that stores none."""
    arteries = ARTERIES_BY_SIDE.get(get_case_side(case), ())
    failure = "labelled by an earlier release"
    return case.key.frame_counts or [FrameCount(artery, failure=failure) for artery in arteries]


def _create_run_row(case: CaseSummary, count: FrameCount) -> RunRow:
    view = case.key.view
    return RunRow(
        case=case.name,
        artery=count.artery,
        primary_angle=view.primary if view else None,
        secondary_angle=view.secondary if view else None,
        frame_time_ms=count.frame_time_ms and round(count.frame_time_ms, 2),
        first_frame=count.first_frame,
        last_frame=count.last_frame,
        uncorrected_frame_count=count.uncorrected_count,
        timi_frame_count=count.corrected_count,
        reason=count.reason,
        set_by_user=count.is_set_by_user,
        reviewed=case.reviewed,
        excluded=case.excluded,
    )


def list_study_tables(
    studies: Sequence[Study], cases: Sequence[CaseSummary]
) -> dict[str, list[list[Any]]]:
    """Return each table's header and rows, by name. `cases` include the excluded ones.

    A case that names no study has its segments in segments.csv alone.
    """
    tables: dict[str, tuple[type, list[tuple[Study, Any]]]] = {
        "studies": (StudyRow, [(study, study.to_row()) for study in studies]),
        "study_segments": (
            StudySegmentRow,
            [(study, x.to_row()) for study in studies if study.id for x in study.segments.values()],
        ),
        "study_lesions": (
            StudyLesionRow,
            [(study, create_lesion_row(study, x)) for study in studies for x in study.lesions],
        ),
        "runs": (
            RunRow,
            [
                (Study(case.study, [case]), _create_run_row(case, count))
                for case in cases
                for count in list_frame_counts(case)
            ],
        ),
    }
    return {
        name: [
            [*STUDY_ID_COLUMNS, *(column.name for column in fields(row_class))],
            *([*study.id_cells.values(), *vars(row).values()] for study, row in rows),
        ]
        for name, (row_class, rows) in tables.items()
    }
