"""The rows of the segment and lesion tables. Their fields are the columns in JSON and CSV."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class SegmentRow:
    name: str
    syntax: str | None
    artery: str
    user_name: str | None = None
    confidence: float
    syntax_confidence: float
    uncertain: bool
    set_by_user: bool
    length_px: float
    length_mm: float | None
    area_px: int
    mean_diameter_px: float | None
    mean_diameter_mm: float | None
    minimal_diameter_px: float | None
    minimal_diameter_mm: float | None
    worst_stenosis: float | None
    measurement: str
    notes: Mapping[str, str] = field(default_factory=dict)  # by column heading


@dataclass(frozen=True, kw_only=True)
class LesionRow:
    lesion: int
    name: str
    syntax: str | None
    artery: str
    row: float
    column: float
    verdict: str
    confidence: float | None
    set_by_user: list[str]
    percent_diameter: float | None
    percent_median: float | None
    percent_sd: float | None
    frames_seen: int | None
    minimal_diameter_px: float | None
    minimal_diameter_mm: float | None
    reference_diameter_px: float | None
    reference_diameter_mm: float | None
    length_px: float | None
    length_mm: float | None
    notes: Mapping[str, str] = field(default_factory=dict)  # by column heading
