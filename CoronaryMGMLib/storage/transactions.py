"""Atomic changes of several files in a directory, safe against other processes and crashes."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from ..errors import CoronaryMGMError
from .atomic import write_bytes_atomically

HIDDEN = ".coronary-mgm"
_REMOVALS, _PLAN, _BACKUP = ".removals", ".plan", ".backup"


class Transactions:
    """A change is written in a draft directory, and is committed by renaming that to `pending`.

    The next holder of the lock completes a pending change, and deletes the drafts of processes that
    have ended. A change that the file system refuses, as Windows does for an open file, is rolled
    back, so that it cannot block later ones.
    """

    def __init__(self, directory: Path) -> None:
        self.directory, self.hidden = directory, directory / HIDDEN
        self._pending, self._drafts = self.hidden / "pending", self.hidden / "drafts"

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The lock is not reentrant."""
        self._drafts.mkdir(parents=True, exist_ok=True)
        with FileLock(self.hidden / "lock"):
            with suppress(CoronaryMGMError):
                self._complete_pending()
            self._remove_abandoned_drafts()
            yield

    @contextmanager
    def create_draft(self) -> Iterator[Path]:
        draft = self._drafts / uuid4().hex
        draft_lock = FileLock(f"{draft}.lock")
        with self.lock():
            draft_lock.acquire()
        try:
            draft.mkdir()
            yield draft
        finally:
            draft_lock.release()
            self._remove_draft(draft)

    def commit(self, draft: Path, removals: Iterable[str] = ()) -> None:
        """Remove the files named in `removals`, and move in those of `draft`. Needs the lock."""
        (draft / _REMOVALS).write_text(json.dumps(list(removals)))
        os.replace(draft, self._pending)
        self._complete_pending()

    def _read_plan(self) -> tuple[list[str], list[str]]:
        """Return the relative paths that the pending change adds and removes."""
        plan_path, removals_path = self._pending / _PLAN, self._pending / _REMOVALS
        if not plan_path.exists():
            paths = sorted(path for path in self._pending.rglob("[!.]*") if path.is_file())
            additions = [path.relative_to(self._pending).as_posix() for path in paths]
            removals = json.loads(removals_path.read_bytes()) if removals_path.exists() else []
            removals = sorted({Path(name).name for name in removals} - set(additions))
            write_bytes_atomically(plan_path, json.dumps([additions, removals]).encode())
        additions, removals = json.loads(plan_path.read_bytes())
        return additions, removals

    def _complete_pending(self) -> None:
        """Every step checks whether it is already done, so that it can resume after a crash."""
        if not self._pending.exists():
            return
        (additions, removals), backup = self._read_plan(), self._pending / _BACKUP
        remaining, name = [name for name in additions if (self._pending / name).exists()], ""
        try:
            for name in (*removals, *remaining):
                _move_file(name, self.directory, backup)
            for name in remaining:
                _move_file(name, self._pending, self.directory)
        except OSError as error:
            for added in (added for added in additions if not (self._pending / added).exists()):
                _move_file(added, self.directory, self._pending)
            for replaced in (*removals, *additions):
                _move_file(replaced, backup, self.directory)
            self._discard_pending()
            raise CoronaryMGMError(
                f"cannot replace {name} ({error.strerror}); close it in other programs, and retry"
            ) from error
        self._discard_pending()

    def _discard_pending(self) -> None:
        os.replace(self._pending, discarded := self._drafts / uuid4().hex)
        self._remove_draft(discarded)

    def _remove_abandoned_drafts(self) -> None:
        for draft in {path.with_suffix("") for path in self._drafts.iterdir()}:
            with suppress(Timeout):
                with FileLock(f"{draft}.lock", timeout=0):
                    pass
                self._remove_draft(draft)

    @staticmethod
    def _remove_draft(draft: Path) -> None:
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):  # on Windows, another process may have the lock file open
            draft.with_suffix(".lock").unlink()


def _move_file(name: str, source_directory: Path, target_directory: Path) -> None:
    """Do nothing if the source does not exist."""
    if (source_directory / name).exists():
        (target_directory / name).parent.mkdir(parents=True, exist_ok=True)
        os.replace(source_directory / name, target_directory / name)
