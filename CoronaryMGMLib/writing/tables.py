"""The CSV tables `segments.csv` and `lesions.csv`, with one row for each segment or lesion."""

from __future__ import annotations

import csv
import io
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any

from ..results.rows import LesionRow, SegmentRow
from ..results.worklist import CaseSummary


@dataclass(frozen=True)
class _FrameColumns:
    """The columns that follow those of a segment or a lesion."""

    key_frame: bool
    calibration: str
    trunk_confidence: float | None
    doubts: list[str]
    study: str
    subject: str
    visit: str
    primary_angle: float | None
    secondary_angle: float | None
    edited: bool
    reviewed: bool
    excluded: bool


def _create_header(row_class: type, *derived: str) -> list[str]:
    row_names, frame_names = ([x.name for x in fields(cls)] for cls in (row_class, _FrameColumns))
    return ["case", "frame", *row_names, *derived, *frame_names]


HEADERS = {"segments": _create_header(SegmentRow), "lesions": _create_header(LesionRow, "in_study")}


def format_cell(value: Any) -> str:
    """Return `value` as text. A leading apostrophe keeps a spreadsheet from running a formula."""
    if isinstance(value, dict):
        value = [f"{heading}: {text}" for heading, text in value.items()]
    if isinstance(value, list):
        value = "; ".join(value)
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return "" if value is None else str(value)


def list_case_rows(case: CaseSummary, table: str) -> Iterator[dict[str, str]]:
    """Yield the case's rows of "segments" or "lesions", as cells in the order of `HEADERS`."""
    for frame, summary in case.frames.items():
        frame_columns = _FrameColumns(
            key_frame=frame == case.key_frame,
            calibration=summary.spacing.source if summary.spacing else "none",
            trunk_confidence=summary.trunk_confidence,
            doubts=list(summary.doubts),
            study=case.study,
            subject=case.subject,
            visit=case.visit,
            primary_angle=summary.view.primary if summary.view else None,
            secondary_angle=summary.view.secondary if summary.view else None,
            edited=summary.edited,
            reviewed=case.reviewed,
            excluded=case.excluded,
        )
        for row in getattr(summary, table):
            values = {"case": case.name, "frame": frame, **vars(row), **vars(frame_columns)}
            if table == "lesions":
                values["in_study"] = not case.excluded and (frame, row) in case.lesions
            yield {name: format_cell(values[name]) for name in HEADERS[table]}


def encode_csv_rows(rows: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode("utf-8", "backslashreplace")


def to_csv(rows: Iterable[Iterable[str]]) -> bytes:
    """Return a CSV file. Its byte-order mark makes Excel read it as UTF-8."""
    return BOM_UTF8 + encode_csv_rows(rows)


def parse_csv(content: bytes) -> list[list[str]]:
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig", "replace"), newline="")))
