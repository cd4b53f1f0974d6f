"""The SQLite file that caches a result directory's index and the parts of its tables."""

from __future__ import annotations

import sqlite3
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import fields
from pathlib import Path
from typing import TypeVar

from .. import __version__
from ..results.document import FrameSummary
from ..results.rows import LesionRow, SegmentRow
from .transactions import HIDDEN

T = TypeVar("T")
# Names are stored as bytes, since a file name need not be valid Unicode.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS results (
    name BLOB PRIMARY KEY, stamp, frame, pixels, study, header_study, subject, visit
);
CREATE TABLE IF NOT EXISTS summaries (name BLOB PRIMARY KEY, summary);
CREATE TABLE IF NOT EXISTS groups (key BLOB PRIMARY KEY, fingerprint, digest);
CREATE TABLE IF NOT EXISTS fragments (group_key, file, sort_key, content);
CREATE INDEX IF NOT EXISTS fragments_by_group ON fragments (group_key);
CREATE INDEX IF NOT EXISTS fragments_by_file ON fragments (file, sort_key);
"""
_FIELD_NAMES = [x.name for cls in (FrameSummary, SegmentRow, LesionRow) for x in fields(cls)]
_SCHEMA_ID = zlib.crc32(repr((__version__, _SCHEMA, _FIELD_NAMES)).encode()) // 2 + 1


def _run(location: Path | str, function: Callable[[sqlite3.Connection], T]) -> T:
    with closing(sqlite3.connect(location)) as database:
        database.execute("PRAGMA synchronous = OFF")
        (schema_id,) = database.execute("PRAGMA user_version").fetchone()
        if not schema_id:
            database.executescript(f"{_SCHEMA} PRAGMA user_version = {_SCHEMA_ID};")
        elif schema_id != _SCHEMA_ID:
            raise sqlite3.DatabaseError("the cache is from another release")
        return function(database)


def run_with_cache(directory: Path, function: Callable[[sqlite3.Connection], T]) -> T:
    """Return `function(database)`, which may be called more than once.

    A damaged cache is replaced. If the file cannot be used, because the directory is read-only or
    another process has locked it, `function` gets an empty database in memory.
    """
    path = directory / HIDDEN / "cache.sqlite"
    with suppress(sqlite3.Error, OSError):
        try:
            return _run(path, function)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:
            path.unlink()
            return _run(path, function)
    return _run(":memory:", function)
