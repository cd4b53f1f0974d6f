"""The user's table that gives each input file or directory a subject and a visit."""

from __future__ import annotations

import csv
import io
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import CoronaryMGMError
from .sources import Source

_DELIMITERS = ",;\t|"
_COLUMNS = ("path", "subject", "visit")


@dataclass(frozen=True)
class SubjectRow:
    """`subject` and `visit` are text, with single spaces. `line` counts from 1."""

    line: int
    path: str
    subject: str
    visit: str


def _read_records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the trimmed cells of each record."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    for cells in reader:
        yield reader.line_num, [unicodedata.normalize("NFC", cell).strip() for cell in cells]


def _find_header(text: str) -> tuple[str, int, list[str]] | None:
    """Return the delimiter, line number and names of the first line with the required columns."""
    for index, line in enumerate(io.StringIO(text, newline="")):
        for delimiter in _DELIMITERS:
            names = [cell.strip().strip('"').casefold() for cell in line.split(delimiter)]
            if {"path", "subject"} <= set(names):
                return (
                    delimiter,
                    index + 1,
                    [x.casefold() for x in next(_read_records(line, delimiter))[1]],
                )
    return None


def read_subject_table(path: Path) -> list[SubjectRow]:
    """Read a CSV file with the columns path, subject and, optionally, visit."""
    try:
        text = path.read_text("utf-8-sig")
        if not (header := _find_header(text)):
            raise CoronaryMGMError(f"{path} has no header line with the columns path and subject")
        delimiter, header_line, names = header
        records = [record for record in _read_records(text, delimiter) if record[0] > header_line]
    except UnicodeDecodeError as error:
        raise CoronaryMGMError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    except (OSError, csv.Error) as error:
        raise CoronaryMGMError(f"cannot read the subject table {path}: {error}") from error
    if repeated := [name for name in _COLUMNS if names.count(name) > 1]:
        raise CoronaryMGMError(f"{path} has more than one column named {repeated[0]}")
    rows = []
    for line, cells in records:
        values = dict(zip(names, cells, strict=False))
        subject, visit = (" ".join(values.get(name, "").split()) for name in _COLUMNS[1:])
        row = SubjectRow(line, values.get("path", ""), subject, visit)
        if any(cells[len(names) :]):
            raise CoronaryMGMError(
                f"{path}, line {line}, has {len(cells)} cells; the header has {len(names)}"
            )
        if bool(row.path) != bool(row.subject) and not row.path.startswith("#") and len(cells) > 1:
            raise CoronaryMGMError(f"{path}, line {line}, needs both a path and a subject")
        if (
            row.path
            and row.subject
            and (row.path.casefold(), row.subject.casefold()) != _COLUMNS[:2]
        ):
            rows.append(row)
    return rows


def _normalize_path(path: Path) -> str:
    return unicodedata.normalize("NFC", os.path.normcase(os.path.abspath(path)))


def _list_ancestors(source: Source) -> list[str]:
    """Return the source's files and then their directories, nearest first, with links resolved."""
    files = [source.archive / name for name in source.files] if source.archive else source.files
    first = Path(os.path.abspath(files[0]))
    paths = [*files, first.resolve(), *first.parents, *first.resolve().parents]
    return list(dict.fromkeys(map(_normalize_path, paths)))


def match_subjects(table_path: Path, sources: Sequence[Source]) -> dict[Source, SubjectRow]:
    """Return the row for each source that the table lists. The most specific path applies.

    A relative path may start at the table's directory, the working directory, or any directory
    that contains all of `sources`.
    """
    ancestors = {source: _list_ancestors(source) for source in sources}
    existing = {path for paths in ancestors.values() for path in paths}
    common = set.intersection(*map(set, ancestors.values())) if sources else set()
    bases = {table_path.parent, Path(), *map(Path, common)}
    rows_by_path: dict[str, list[SubjectRow]] = defaultdict(list)
    for row in read_subject_table(table_path):
        relative = Path(os.path.expanduser(row.path.replace("\\", "/")))
        candidates = (
            path for base in bases for path in (base / relative, (base / relative).resolve())
        )
        paths = {*map(_normalize_path, candidates)} & existing
        if len({os.path.realpath(path) for path in paths}) > 1:
            raise CoronaryMGMError(
                f"{table_path}, line {row.line}: {row.path} could be {' or '.join(sorted(paths))}; "
                "give its absolute path"
            )
        for path in paths:
            rows_by_path[path].append(row)
    matches = {}
    for source in sources:
        if rows := next(filter(None, map(rows_by_path.get, ancestors[source])), None):
            matches[source] = first = rows[0]
            if other := next(
                (x for x in rows if (x.subject, x.visit) != (first.subject, first.visit)), None
            ):
                raise CoronaryMGMError(
                    f"{table_path}: lines {first.line} and {other.line} give {first.path} "
                    "different subjects or visits"
                )
    if sources and not matches:
        raise CoronaryMGMError(
            f"no path in {table_path} is an input or a directory of one, such as {sources[0].path}"
        )
    return matches
