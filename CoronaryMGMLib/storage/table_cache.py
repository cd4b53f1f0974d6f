"""Renders a result directory's tables and pages from cached parts, so that an update costs little.

A group is the cases of one study, or a case with no study. Its parts are rendered again only when
one of its results, corrections, review statuses, decisions or failures has changed.
"""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from os import fsencode
from pathlib import Path
from sqlite3 import Connection

from ..results.worklist import CaseSummary, InputFailure
from ..study.study import Study, group_studies
from ..study.tables import list_study_tables
from ..writing.methods import count_methods, render_methods
from ..writing.overview import OverviewSection, render_overview_page, render_overview_section
from ..writing.study_page import render_study_page
from ..writing.tables import HEADERS, encode_csv_rows, format_cell, list_case_rows, to_csv
from .cache_database import run_with_cache
from .case_index import (
    CORRECTIONS_DIRECTORY,
    IndexedCase,
    list_json_stamps,
    load_cases,
    update_index,
)
from .failures import read_failures
from .review_status import STATUS_DIRECTORY
from .study_decisions import DECISIONS_DIRECTORY, read_study_decisions

_PAGES = "pages"  # in place of a table's name; the sort key of such a fragment is a study id


def _render_fragments(
    cases: Sequence[CaseSummary], studies: Sequence[Study]
) -> Iterator[tuple[str, bytes, bytes]]:
    """Yield the table, the sort key and the content of each of a group's fragments."""
    for case in cases:
        for table in HEADERS:
            rows = (row.values() for row in list_case_rows(case, table))
            yield table, fsencode(case.name), encode_csv_rows(rows)
    first = min(cases, key=lambda case: (not case.subject, case.subject, case.visit))
    sort_key = b"\0".join(
        x.encode(errors="backslashreplace")
        for x in (first.subject, first.visit, first.study, first.name)
    )
    for table, (_, *study_rows) in list_study_tables(studies, cases).items():
        yield table, sort_key, encode_csv_rows(map(format_cell, row) for row in study_rows)
    for study in (study for study in studies if study.id):
        yield _PAGES, study.id.encode(), render_study_page(study)


def _compute_fingerprints(
    directory: Path, groups: dict[bytes, list[IndexedCase]], failures: dict[str, list[InputFailure]]
) -> dict[bytes, str]:
    """Return a text for each group that changes whenever its parts would."""
    statuses = list_json_stamps(directory / STATUS_DIRECTORY)
    corrections = list_json_stamps(directory / CORRECTIONS_DIRECTORY)
    decisions, fingerprints = list_json_stamps(directory / DECISIONS_DIRECTORY), {}
    for key, cases in groups.items():
        study_key = cases[0].study or cases[0].pixels  # empty for a result from before 0.3.0
        stamps = [
            (sorted(x.stamps.items()), statuses.get(x.name), corrections.get(x.pixels))
            for x in cases
        ]
        decision_stamps = decisions.get(study_key) if study_key else sorted(decisions.items())
        fingerprints[key] = ascii((stamps, decision_stamps, failures.get(cases[0].study)))
    return fingerprints


def _update_groups(database: Connection, directory: Path, failures: Sequence[InputFailure]) -> None:
    groups, study_failures = defaultdict(list), defaultdict(list)
    for case in update_index(database, directory):
        groups[fsencode(case.study or f"/{case.name}")].append(case)
    for failure in (failure for failure in failures if failure.study):
        study_failures[failure.study].append(failure)
    fingerprints = _compute_fingerprints(directory, groups, study_failures)
    cached = dict(database.execute("SELECT key, fingerprint FROM groups"))
    for key in {key for key, _ in cached.items() ^ fingerprints.items()}:
        cases = load_cases(database, directory, groups.get(key, ()))
        decisions = read_study_decisions(directory, cases)
        studies = group_studies(cases, study_failures[cases[0].study] if cases else (), decisions)
        with database:
            database.execute("DELETE FROM groups WHERE key = ?", [key])
            database.execute("DELETE FROM fragments WHERE group_key = ?", [key])
            if cases:
                digest = json.dumps([render_overview_section(cases), count_methods(cases, studies)])
                database.execute(
                    "INSERT INTO groups VALUES (?,?,?)", [key, fingerprints[key], digest]
                )
                database.executemany(
                    "INSERT INTO fragments VALUES (?,?,?,?)",
                    [(key, *fragment) for fragment in _render_fragments(cases, studies)],
                )


def render_files(directory: Path, write: Callable[[str, bytes], str]) -> None:
    """Call `write(standard_name, content)` for each file. It returns the file's actual name."""
    failures = read_failures(directory)
    headers = HEADERS | {table: rows[0] for table, rows in list_study_tables([], []).items()}

    def read_parts(database: Connection) -> tuple[dict[str, list], list[str]]:
        _update_groups(database, directory, failures)
        query = "SELECT sort_key, content FROM fragments WHERE file = ? ORDER BY sort_key"
        fragments = {
            name: database.execute(query, [name]).fetchall() for name in (*headers, _PAGES)
        }
        return fragments, [digest for (digest,) in database.execute("SELECT digest FROM groups")]

    fragments, digests = run_with_cache(directory, read_parts)
    for table, header in headers.items():
        write(f"{table}.csv", b"".join([to_csv([header]), *(rows for _, rows in fragments[table])]))
    pages = {
        study.decode(): write(f"study_{study.decode()}.html", page)
        for study, page in fragments[_PAGES]
    }
    sections, counts = [], Counter[str]()
    for section, group_counts in map(json.loads, digests):
        sections.append(OverviewSection(*section))
        counts.update(group_counts)
    write("methods.md", render_methods(counts, failures))
    write("index.html", render_overview_page(sections, failures, pages))
