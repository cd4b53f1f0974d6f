"""Writes a result directory's tables and pages without ever replacing or removing a user's file."""

from __future__ import annotations

import re
from collections import defaultdict
from contextlib import suppress
from hashlib import sha256
from itertools import count
from pathlib import Path

from .atomic import compute_file_hash, write_bytes_atomically

# The hash of each generated file, as `sha256sum` prints it. It is outside the hidden directory, so
# that a copy of the visible files includes it.
MANIFEST_NAME = "tables.sha256"


def _read_manifest(directory: Path) -> dict[str, list[str]]:
    """Return the recorded hashes of each file, oldest first. Malformed lines are ignored."""
    path, hashes = directory / MANIFEST_NAME, defaultdict(list)
    content = path.read_bytes() if path.exists() else b""
    for digest, name in re.findall(rb"(?m)^([0-9a-f]{64})  (\w[\w.-]*)\r?$", content):
        hashes[name.decode()].append(digest.decode())
    return hashes


def list_renamed_files(directory: Path) -> list[tuple[str, str]]:
    """Return the standard name and the numbered name of each file that had a name conflict."""
    matches = (re.fullmatch(r"(.+)-\d{1,3}(\.\w+)", name) for name in _read_manifest(directory))
    return [(match[1] + match[2], match[0]) for match in matches if match]


def write_manifest(directory: Path, hashes: dict[str, str]) -> None:
    lines = (f"{digest}  {name}\n" for name, digest in hashes.items())
    write_bytes_atomically(directory / MANIFEST_NAME, "".join(lines).encode())


class GeneratedFiles:
    """One update of the generated files: `write` each of them, then `finish`. Needs the lock.

    A file is replaced or removed only if it matches a hash in the manifest. If it was edited, or
    another program has locked it, the new contents get a numbered name such as segments-2.csv.
    """

    def __init__(self, directory: Path) -> None:
        self._directory, self._manifest_path = directory, directory / MANIFEST_NAME
        self._written: dict[str, str] = {}
        self._recorded = _read_manifest(directory)

    @property
    def is_empty(self) -> bool:
        return not self._recorded

    def write(self, standard_name: str, content: bytes) -> str:
        """Return the name that the file has."""
        digest, (stem, suffix) = sha256(content).hexdigest(), standard_name.rsplit(".", 1)
        for number in count(1):
            name = standard_name if number == 1 else f"{stem}-{number}.{suffix}"
            if not (self._directory / name).exists():
                self._record_and_write(name, digest, content)
                break
            with suppress(PermissionError, IsADirectoryError):
                current = (self._directory / name).read_bytes()
                if current == content and (number == 1 or name in self._recorded):
                    break
                if sha256(current).hexdigest() in self._recorded.get(name, ()):
                    self._record_and_write(name, digest, content)
                    break
        self._written[name] = digest
        return name

    def finish(self) -> list[Path]:
        """Remove the generated files that are obsolete. Return the paths of the current ones."""
        hashes = dict(self._written)
        for name in self._recorded.keys() - self._written.keys():
            path = self._directory / name
            try:
                if path.is_file() and compute_file_hash(path) in self._recorded[name]:
                    hashes[name] = compute_file_hash(path)
                    path.unlink()
                    del hashes[name]
            except PermissionError:  # it stays in the manifest until the next update
                hashes.setdefault(name, self._recorded[name][-1])
        if {name: [digest] for name, digest in hashes.items()} != self._recorded:
            with suppress(PermissionError):  # the appended lines remain valid
                write_manifest(self._directory, hashes)
        return [self._directory / name for name in self._written]

    def _record_and_write(self, name: str, digest: str, content: bytes) -> None:
        """Record the hash first, so that after a crash the manifest lists both versions."""
        with open(self._manifest_path, "ab") as manifest:
            manifest.write(f"\n{digest}  {name}\n".encode())
        self._recorded[name].append(digest)
        write_bytes_atomically(self._directory / name, content)
