"""Atomic file writes, file hashes, and reading cache files."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4


def compute_file_hash(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomic_output_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path, whose file replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".writing-{uuid4().hex}{path.suffix}")
    try:
        yield temporary_path
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_bytes_atomically(path: Path, content: bytes) -> None:
    with atomic_output_path(path) as temporary_path:
        temporary_path.write_bytes(content)


def read_json_cache(path: Path) -> Any:
    """Return the data in the cache file `path`, or None if it is missing or is not valid JSON."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
