"""The rows of the study tables. Their fields are the columns that follow `STUDY_ID_COLUMNS`."""

from __future__ import annotations

from dataclasses import dataclass

STUDY_ID_COLUMNS = ("study", "subject", "visit")


@dataclass(frozen=True, kw_only=True)
class StudyRow:
    runs: int
    left_runs: int
    right_runs: int
    passed_over: int
    failed: int
    dominance: str
    dominance_reason: str
    lesions: int
    undecided: int
    diseased_vessels: int | None
    gensini: float | None
    gensini_left: float | None
    gensini_right: float | None
    syntax_score: float | None
    syntax_left: float | None
    syntax_right: float | None
    syntax_status: str
    unknown_because: list[str]
    basis: str
    cases: list[str]


@dataclass(frozen=True, kw_only=True)
class StudySegmentRow:
    name: str
    syntax: str
    artery: str
    state: str
    best_case: str | None
    mean_diameter_px: float | None
    mean_diameter_mm: float | None
    worst_stenosis: float | None
    stenosis_case: str | None
    stenosis_frame: int | None
    stenosis_verdict: str | None


@dataclass(frozen=True, kw_only=True)
class StudyLesionRow:
    lesion: int
    name: str
    syntax: str | None
    artery: str
    segments: list[str]
    verdict: str
    percent_diameter: float | None
    measured_percent: float | None
    visual_percent: int | None
    percent_sd: float | None
    minimal_diameter_mm: float | None
    reference_diameter_mm: float | None
    length_mm: float | None
    case: str
    frame: int
    case_lesion: int
    views: int
    sightings: list[str]
    gensini: float | None
    syntax_lesion: int | None
    syntax_points: float | None
    syntax_features: list[str]
    set_by_user: list[str]


@dataclass(frozen=True, kw_only=True)
class RunRow:
    case: str
    artery: str
    primary_angle: float | None
    secondary_angle: float | None
    frame_time_ms: float | None
    first_frame: int | None
    last_frame: int | None
    uncorrected_frame_count: float | None
    timi_frame_count: float | None
    reason: str
    set_by_user: bool
    reviewed: bool
    excluded: bool
