"""Zip archives, whose central directory is parsed once however many members are read."""

from __future__ import annotations

import io
import os
from functools import lru_cache
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from ..errors import CoronaryMGMError

MAX_MEMBERS, MAX_MEMBER_BYTES, MAX_ARCHIVE_BYTES = 20_000, 2 * 10**9, 20 * 10**9


class _ReopeningFile(io.RawIOBase):
    """A read-only file that holds no handle between reads, so that Windows does not lock it."""

    def __init__(self, path: Path, size: int) -> None:
        self._path, self._size, self._position = path, size, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(f"cannot seek to offset {position}")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        with open(self._path, "rb") as file:
            file.seek(self._position)
            content = file.read(size)
        self._position += len(content)
        return content


class Archive:
    """`members` are the files in the archive by name, sorted."""

    def __init__(self, path: Path, size: int) -> None:
        self._zip_file = ZipFile(_ReopeningFile(path, size))
        infos = sorted(self._zip_file.infolist(), key=lambda info: info.filename)
        self.members = {Path(info.filename): info for info in infos if not info.is_dir()}

    def check_limits(self) -> None:
        sizes = [info.file_size for info in self.members.values()]
        if (
            len(sizes) > MAX_MEMBERS
            or max(sizes, default=0) > MAX_MEMBER_BYTES
            or sum(sizes) > MAX_ARCHIVE_BYTES
        ):
            raise CoronaryMGMError(
                f"a zip may hold {MAX_MEMBERS:,} files of {MAX_MEMBER_BYTES // 10**9} GB each, "
                f"and {MAX_ARCHIVE_BYTES // 10**9} GB in all; unpack it first"
            )
        if any(info.flag_bits & 1 for info in self.members.values()):
            raise CoronaryMGMError("the zip has a password; unpack it first")

    def open_member(self, name: Path) -> IO[bytes]:
        return self._zip_file.open(self.members[name])


@lru_cache(4)
def _load_archive(path: Path, size: int, modification_time_ns: int) -> Archive:
    return Archive(path, size)


def open_archive(path: Path) -> Archive:
    status = path.stat()
    return _load_archive(path.absolute(), status.st_size, status.st_mtime_ns)
