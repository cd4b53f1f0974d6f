"""The list of a result directory's cases. Each result is read once, and then from a cache."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from ..results.codec import decode, encode
from ..results.document import FrameSummary, ResultDocument
from ..results.worklist import CaseSummary, ReviewStatus
from ..study.geometry import TreeGeometry
from ..writing.case_pages import QCA_SHEETS
from .atomic import read_json_cache
from .cache_database import run_with_cache
from .result_files import get_case_name, get_frame_result_name, read_document
from .review_status import read_review_status

CORRECTIONS_DIRECTORY = "corrections"


class IndexedCase(NamedTuple):
    """What identifies a stored case. `stamps` has the file stamp of each of its results by name."""

    name: str
    result: str
    key_frame: int
    pixels: str
    study: str
    header_study: str
    subject: str
    visit: str
    stamps: Mapping[str, str]


def list_json_stamps(directory: Path) -> dict[str, str]:
    """Return, by stem, a text for each JSON file in `directory` that changes when the file does."""
    stamps = {}
    for file in os.scandir(directory) if directory.is_dir() else ():
        if (name := file.name).endswith(".json") and name[0] != ".":
            with suppress(FileNotFoundError):  # another process is replacing it
                status = file.stat()
                stamps[name[:-5]] = (
                    f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                )
    return stamps


def summarize_result(document: ResultDocument) -> FrameSummary:
    """Return what the index caches of `document`."""
    tree = TreeGeometry(document.nodes, document.summary.approximate_pixel_mm)
    return replace(
        document.summary,
        lesion_geometries={x.number: tree.describe_lesion(x) for x in document.lesions},
        has_qca_sheets=QCA_SHEETS in document.files,
    )


def _read_summary(directory: Path, name: str) -> FrameSummary | None:
    document = read_document(directory, name)
    return summarize_result(document) if document else None


def _update_results(database: Connection, directory: Path) -> dict[str, tuple]:
    """Synchronise the cache with the files. Return the rest of each `results` row by name."""
    stamps = list_json_stamps(directory)
    rows = {os.fsdecode(row[0]): row[1:] for row in database.execute("SELECT * FROM results")}
    summaries = {}
    for name in (name for name in stamps if name not in rows or rows[name][0] != stamps[name]):
        rows[name] = stamps[name], *[None] * 6  # a JSON file that is not a result
        if summary := _read_summary(directory, name):
            ids = (
                summary.pixels,
                summary.study,
                summary.header_study,
                summary.subject,
                summary.visit,
            )
            rows[name] = stamps[name], summary.frame, *(value or "" for value in ids)
        summaries[name] = summary and json.dumps(encode(summary))
    with database:
        for name in rows.keys() - stamps.keys():
            del rows[name]
            database.execute("DELETE FROM results WHERE name = ?", [os.fsencode(name)])
            database.execute("DELETE FROM summaries WHERE name = ?", [os.fsencode(name)])
        for name, text in summaries.items():
            key = os.fsencode(name)
            database.execute("REPLACE INTO results VALUES (?,?,?,?,?,?,?,?)", [key, *rows[name]])
            database.execute("REPLACE INTO summaries VALUES (?,?)", [key, text])
    return rows


def update_index(database: Connection, directory: Path) -> list[IndexedCase]:
    """Return the cases in the order of their names."""
    rows, stamps = _update_results(database, directory), defaultdict[str, dict[str, str]](dict)
    for name, row in rows.items():
        if row[1] is not None:
            stamps[get_case_name(name) if ".frame" in name else name][name] = row[0]
    cases = []
    for name in sorted(stamps):
        result = name if name in stamps[name] else min(stamps[name])
        cases.append(IndexedCase._make((name, result, *rows[result][1:], stamps[name])))
    return cases


def list_indexed_cases(directory: Path) -> list[IndexedCase]:
    return run_with_cache(directory, lambda database: update_index(database, directory))


def _is_outdated(directory: Path, key: FrameSummary) -> bool:
    data = read_json_cache(directory / CORRECTIONS_DIRECTORY / f"{key.pixels}.json") or {}
    return data.get("id") not in (None, key.corrections)


def _create_case(
    directory: Path, name: str, results: Mapping[str, FrameSummary], status: ReviewStatus
) -> CaseSummary:
    """`results` maps result names to summaries. The key frame's has the case's name."""
    key_name = name if name in results else min(results)
    key = results[key_name]
    # Before release 0.3.0, a rerun left the frames of an earlier job in the directory.
    frames = {
        summary.frame: summary
        for summary in results.values()
        if summary.pixels or not (summary.job and key.job) or summary.job == key.job
    }
    frames = dict(sorted((frames | {key.frame: key}).items()))
    return CaseSummary(
        name,
        key_name,
        frames,
        key.frame,
        status,
        key.study or "",
        key.subject or "",
        key.visit or "",
        is_outdated=_is_outdated(directory, key),
        directory=directory,
    )


def load_cases(
    database: Connection, directory: Path, cases: Iterable[IndexedCase]
) -> list[CaseSummary]:
    def load_summary(name: str) -> FrameSummary | None:
        query = "SELECT summary FROM summaries WHERE name = ?"
        row = database.execute(query, [os.fsencode(name)]).fetchone()
        return decode(FrameSummary, json.loads(row[0])) if row and row[0] else None

    summaries = []
    for case in cases:
        if results := {name: summary for name in case.stamps if (summary := load_summary(name))}:
            status = read_review_status(directory, case.name)
            summaries.append(_create_case(directory, case.name, results, status))
    return summaries


def list_cases(
    directory: Path, predicate: Callable[[IndexedCase], bool] | None = None
) -> list[CaseSummary]:
    """Return all cases, or those that satisfy `predicate`, in the order of their names."""

    def load(database: Connection) -> list[CaseSummary]:
        return load_cases(database, directory, filter(predicate, update_index(database, directory)))

    return run_with_cache(directory, load)


def read_case(directory: Path, name: str) -> CaseSummary | None:
    """Read one case, without listing the directory if it has a key frame's result."""
    key = _read_summary(directory, name)
    if not key or not key.pixels:
        return next(iter(list_cases(directory, lambda case: case.name == name)), None)
    names = [get_frame_result_name(name, frame) for frame in key.frames if frame != key.frame]
    results = {n: summary for n in names if (summary := _read_summary(directory, n))}
    return _create_case(directory, name, results | {name: key}, read_review_status(directory, name))
