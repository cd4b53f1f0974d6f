"""Generates a result directory's tables and pages from all of its results."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from .atomic import compute_file_hash
from .case_index import list_cases, list_indexed_cases
from .generated_files import MANIFEST_NAME, GeneratedFiles, write_manifest
from .migrations import archive_unverifiable_files, is_unmodified_table
from .table_cache import render_files
from .transactions import HIDDEN

_VERSION_1_MANIFEST = Path(HIDDEN, "tables.json")
_VERSION_1_NAME = (
    r"(segments|lesions|studies|study_segments)(-\d+)?\.csv|(index|study_\w+)(-\d+)?\.html"
)


def adopt_tables(directory: Path) -> None:
    """Create a missing manifest from those generated files that are provably unmodified.

    Needs the lock, and must run before any result changes.
    """
    if (directory / MANIFEST_NAME).exists() or not (cases := list_cases(directory)):
        return
    hashes: dict[str, str] = {}
    with suppress(OSError, ValueError, AttributeError):
        recorded = json.loads((directory / _VERSION_1_MANIFEST).read_bytes())
        hashes = {name: x for name, x in recorded.items() if re.fullmatch(_VERSION_1_NAME, name)}
    if not hashes:

        def compare(name: str, content: bytes) -> str:
            path, digest = directory / name, sha256(content).hexdigest()
            if path.is_file() and (
                compute_file_hash(path) == digest or is_unmodified_table(path, cases)
            ):
                hashes[name] = compute_file_hash(path)
            return name

        render_files(directory, compare)
        archive_unverifiable_files(directory, cases, set(hashes))
    write_manifest(directory, hashes)


def update_tables(directory: Path) -> list[Path]:
    """Return the paths of the generated files. Needs the lock."""
    adopt_tables(directory)
    files = GeneratedFiles(directory)
    if files.is_empty and not list_indexed_cases(directory):
        return []
    render_files(directory, files.write)
    return files.finish()
