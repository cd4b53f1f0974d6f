"""A result directory as a whole: its case names, index, review status, log and tables."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from ..errors import CoronaryMGMError, SetupError
from ..imaging.cine import Cine
from ..results.codec import decode, encode
from ..results.document import FrameSummary
from ..results.labelling import Labelling
from ..results.log import LogEntry
from ..results.worklist import CaseSummary, ReviewStatus
from ..study.study import Study, group_studies
from .atomic import write_bytes_atomically
from .case_index import (
    CORRECTIONS_DIRECTORY,
    IndexedCase,
    list_cases,
    list_indexed_cases,
    read_case,
)
from .cases import CaseId, CaseNames, normalize_case_name
from .failures import Attempt, read_failures, record_failures
from .result_files import (
    DICOM_SEG,
    get_frame_result_name,
    list_result_files,
    read_document,
    read_labelling,
)
from .review_status import read_review_status, write_review_status
from .study_decisions import read_study_decisions, write_study_decisions
from .tables import adopt_tables, update_tables
from .transactions import HIDDEN, Transactions

AUTOMATIC = (
    "automatic"  # the reader name of the store that keeps corrected cases' automatic results
)
_READERS_DIRECTORY = "readers"


def _select_automatic(
    case: CaseSummary, find_copy: Callable[[str], CaseSummary | None]
) -> CaseSummary | None:
    """Return `case` if it has no corrections, and else the copy of its automatic result."""
    if not (automatic := case if case.key.automatic else find_copy(case.name)):
        return None
    identity: dict[str, Any] = {"study": case.study, "subject": case.subject, "visit": case.visit}
    return replace(automatic, review_status=ReviewStatus(), is_outdated=False, **identity)


class ResultStore:
    """`CaseStore` reads and writes the files of a single case.

    A blind reader has a store of their own below the main one, their `root`. It starts from the
    automatic results, and never shows another reader's work.
    """

    def __init__(self, path: Path, root: ResultStore | None = None) -> None:
        self.root = root or self
        self.path, self.names, self.transactions = path, CaseNames(path), Transactions(path)
        self.model_cache_directory = self.root.path / HIDDEN / "models"
        self._log_path = path / CORRECTIONS_DIRECTORY / "log.jsonl"

    def lock(self) -> AbstractContextManager[None]:
        """Exclude other writers of this directory. The lock is not reentrant."""
        return self.transactions.lock()

    def open(self) -> None:
        """Create the directory, complete an interrupted change, and identify unmodified tables."""
        try:
            with self.lock():
                TemporaryFile(dir=self.path).close()
                adopt_tables(self.path)
        except OSError as error:
            raise SetupError(f"cannot write into {self.path}: {error.strerror}") from error

    def get_pixels_hash(self, cine: Cine, file_hash: str, remember: bool = True) -> str:
        """Return `cine.compute_fingerprint()`, cached by `file_hash` as it decodes every frame."""
        path = self.transactions.hidden / "inputs" / file_hash
        if path.exists() and re.fullmatch(rb"[0-9a-f]{16}", cached := path.read_bytes()):
            return cached.decode()
        pixels_hash = cine.compute_fingerprint()
        if remember and cine.count > 1:
            write_bytes_atomically(path, pixels_hash.encode())
        return pixels_hash

    def register_case(self, case: CaseId, cine: Cine) -> CaseId:
        """Return `case` with the name that it permanently has in this directory."""
        with self.lock():
            self.names.register(case := self.names.resolve_name(case, cine))
        return case

    def list_cases(self) -> list[CaseSummary]:
        return list_cases(self.path)

    def read_case(self, name: str) -> CaseSummary:
        """Return one case of `list_worklist`."""
        case = read_case(self.path, name)
        if not case and self.root is not self and (case := read_case(self.root.path, name)):
            case = self._get_unread_case(case, self.root.find_automatic_case(case))
        if not case:
            raise CoronaryMGMError(f"{self.path} no longer holds the result of {name}")
        return case

    def read_labelling(self, case: CaseSummary, frame: int | None = None) -> Labelling:
        """Read a labelled `frame` of `case`, by default its key frame."""
        is_key_frame = frame is None or frame == case.key_frame
        name = case.result if is_key_frame else get_frame_result_name(case.name, frame or 0)
        if not (document := read_document(case.directory, name)):
            raise CoronaryMGMError(f"{case.directory} no longer holds the result {name}")
        return read_labelling(case.directory, name, document)

    def list_readers(self) -> list[str]:
        """Return the names of the blind readers."""
        paths = (self.root.path / _READERS_DIRECTORY).glob("[!.]*")
        return sorted(path.name for path in paths if path.is_dir() and path.name != AUTOMATIC)

    def get_reader_store(self, name: str) -> ResultStore:
        """Return the store of the blind reader `name`. Letter case does not matter."""
        name = name.strip()
        if not re.fullmatch(r"\w([\w .'-]{0,62}\w)?", name) or name.casefold() == AUTOMATIC:
            raise CoronaryMGMError(
                f"the reader's name is {name!r}; expected up to 64 letters, digits, spaces, dots "
                f"or hyphens, and not {AUTOMATIC!r}"
            )
        existing = {normalize_case_name(reader): reader for reader in self.list_readers()}
        name = existing.get(normalize_case_name(name), name)
        return ResultStore(self.root.path / _READERS_DIRECTORY / name, self.root)

    @property
    def automatic_store(self) -> ResultStore:
        """The store with the automatic results of the cases that the main store has corrected."""
        return ResultStore(self.root.path / _READERS_DIRECTORY / AUTOMATIC, self.root)

    def find_automatic_case(self, case: CaseSummary) -> CaseSummary | None:
        """Return the automatic result of the main store's `case`, or None if none is stored."""
        return _select_automatic(case, lambda name: read_case(self.automatic_store.path, name))

    def list_automatic_cases(self) -> list[CaseSummary]:
        """Return the main store's cases as they are without corrections, as far as stored."""
        return [*self._find_automatic_cases(self.root.list_cases()).values()]

    def _find_automatic_cases(self, cases: Sequence[CaseSummary]) -> dict[str, CaseSummary]:
        names = {case.name for case in cases if not case.key.automatic}
        copies = (
            list_cases(self.automatic_store.path, lambda case: case.name in names) if names else []
        )
        find_copy = {case.name: case for case in copies}.get
        return {case.name: x for case in cases if (x := _select_automatic(case, find_copy))}

    def list_worklist(
        self, predicate: Callable[[IndexedCase], bool] | None = None
    ) -> list[CaseSummary]:
        """Return this store's cases and, for a blind reader, the cases that they have not read.

        `predicate` selects among the main store's cases.
        """
        root_cases = list_cases(self.root.path, predicate)
        if self.root is self or not root_cases:
            return root_cases
        names = {case.name for case in root_cases}
        cases = {x.name: x for x in list_cases(self.path, lambda case: case.name in names)}
        automatic = self._find_automatic_cases(root_cases)
        return [
            cases.get(case.name) or self._get_unread_case(case, automatic.get(case.name))
            for case in root_cases
        ]

    def _get_unread_case(self, case: CaseSummary, automatic: CaseSummary | None) -> CaseSummary:
        """Return `automatic`, or else `case` with only what identifies it."""
        if not automatic:
            key = case.key
            blank = FrameSummary(
                frame=0,
                rows=key.rows,
                columns=key.columns,
                pixels=key.pixels,
                input_bytes=key.input_bytes,
            )
            automatic = replace(case, frames={0: blank}, key_frame=0, is_outdated=False)
        return replace(automatic, review_status=read_review_status(self.path, case.name))

    def copy_case(self, case: CaseSummary) -> None:
        """Replace this store's result of `case` with a copy from `case.directory`."""
        with self.transactions.create_draft() as draft:
            names = {case.result, *(get_frame_result_name(case.name, n) for n in case.frames)}
            for file_name in (x for name in names for x in list_result_files(case.directory, name)):
                path = case.directory / file_name
                if path.is_file() and not file_name.endswith(DICOM_SEG):
                    shutil.copyfile(path, draft / file_name)
            with self.lock():
                old_names = self.names.list_result_names(case.name)
                old_files = [x for name in old_names for x in list_result_files(self.path, name)]
                self.transactions.commit(draft, old_files)

    def list_studies(self) -> list[Study]:
        return self._group_studies(self.list_worklist())

    def read_study(self, case_name: str) -> Study | None:
        """Return the study that holds the case `case_name`, or None if that case is excluded."""
        case = self.read_case(case_name)
        cases = (
            self.list_worklist(lambda other: other.study == case.study) if case.study else [case]
        )
        studies = self._group_studies(cases)
        return next((x for x in studies if any(case.name == case_name for case in x.cases)), None)

    def _group_studies(self, cases: Sequence[CaseSummary]) -> list[Study]:
        decisions = read_study_decisions(self.path, cases)
        return group_studies(cases, read_failures(self.root.path), decisions)

    def write_study_decisions(self, study: Study, entry: LogEntry) -> None:
        """Store `study.decisions`, and log `entry`. Needs the lock."""
        write_study_decisions(self.path, study)
        self.append_log([entry])

    def set_review_status(self, name: str, status: ReviewStatus, reader: str) -> None:
        """Store and log the status of the case `name`, and update the tables."""
        with self.lock():
            self.write_review_status(name, status, reader)
        self.update_tables()

    def write_review_status(self, name: str, status: ReviewStatus, reader: str) -> None:
        """Store and log the status of the case `name`. Needs the lock."""
        if status != read_review_status(self.path, name):
            write_review_status(self.path, name, status)
            entry = LogEntry.create(reader, "SetReviewStatus", case=name, details=encode(status))
            self.append_log([entry])

    def append_log(self, entries: Sequence[LogEntry]) -> None:
        """Needs the lock."""
        if entries:
            self._log_path.parent.mkdir(parents=True, exist_ok=True)
            with open(self._log_path, "a+b") as file:
                file.seek(max(file.tell() - 1, 0))
                if file.read(1) not in (b"", b"\n"):  # a crash has truncated the last line
                    file.write(b"\n")
                file.writelines(json.dumps(encode(entry)).encode() + b"\n" for entry in entries)

    def read_log(self) -> list[LogEntry]:
        """Return the entries in the order in which they were stored, without truncated lines."""
        entries = []
        for line in self._log_path.read_bytes().splitlines() if self._log_path.exists() else ():
            with suppress(ValueError):
                entries.append(decode(LogEntry, json.loads(line)))
        return entries

    def record_failures(self, attempts: Sequence[Attempt]) -> None:
        with self.lock():
            record_failures(self.path, attempts)

    def update_tables(self) -> list[Path]:
        """Write the tables and pages from all results. Return their paths."""
        if self.root is not self:  # a blind reader's studies include their unread cases
            stored = list_indexed_cases(self.path)
            names, studies = {x.name for x in stored}, {x.study for x in stored} - {""}
            for case in self.list_worklist(lambda x: x.study in studies and x.name not in names):
                if case.key.segments:
                    self.copy_case(case)
        with self.lock():
            return update_tables(self.path)
