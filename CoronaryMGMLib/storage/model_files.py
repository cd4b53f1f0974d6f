"""References to the model and the template libraries that a case was labelled with.

A result holds no path, so it refers to such a file by its hash. The path is cached in the hidden
directory.
"""

from __future__ import annotations

import json
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from .. import __version__
from ..options import BUNDLED, HASH_PREFIX, Options
from ..results.codec import compute_json_hash
from .atomic import compute_file_hash, read_json_cache, write_bytes_atomically

FileStamp = tuple[int, int, int] | None


def get_file_stamp(path: Path) -> FileStamp:
    """Return a value that changes when the file does, or None if there is no such file."""
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


@lru_cache(16)
def _compute_cached_hash(path: Path, stamp: FileStamp) -> str:
    return compute_file_hash(path)[:16] if stamp else ""


def _compute_hash(path: Path) -> str:
    return _compute_cached_hash(path, get_file_stamp(path))


def compute_setup_hash(options: Options) -> str:
    """Return a hash of the release, the model, the libraries, `extent` and `m`."""
    hashes = [*map(_compute_hash, (options.model_path, *options.library_paths))]
    return compute_json_hash([__version__, options.extent, options.m, hashes])


def replace_paths_with_hashes(options: Options, cache_directory: Path) -> Options:
    """Return `options` in the form that a result stores."""

    def register(name: str, path: Path) -> str:
        if name in ("", BUNDLED) or name.startswith(HASH_PREFIX):
            return name
        digest = _compute_hash(path)
        write_bytes_atomically(cache_directory / digest, json.dumps(str(path.absolute())).encode())
        return HASH_PREFIX + digest

    templates = tuple(register(name, Path(name)) for name in options.templates)
    model = options.model and register(options.model, options.model_path)
    return replace(options, device="auto", model=model, templates=templates)


def replace_hashes_with_paths(options: Options, cache_directory: Path) -> Options:
    """Invert `replace_paths_with_hashes`. A hash stays if its file's path is unknown."""

    def locate(name: str) -> str:
        if not name.startswith(HASH_PREFIX):
            return name
        path = read_json_cache(cache_directory / Path(name.removeprefix(HASH_PREFIX)).name)
        return path if path and Path(path).is_file() else name

    return replace(
        options, model=locate(options.model), templates=tuple(map(locate, options.templates))
    )
