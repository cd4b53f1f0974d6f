"""One case's corrections and result files in a result directory."""

from __future__ import annotations

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from os import fsencode
from pathlib import Path
from typing import TYPE_CHECKING

from .. import __version__
from ..errors import CoronaryMGMError, CorrectionsChangedError, format_error
from ..imaging.cine import Cine
from ..options import Options
from ..results.case_result import CaseOptions, CaseRequest, CaseResult
from ..results.codec import compute_json_hash
from ..results.corrections import CaseCorrections
from ..results.document import FrameSummary, ResultDocument
from ..results.labelling import Labelling
from ..results.log import LogEntry
from ..results.migrations import compute_version_1_id
from ..results.serialization import decode_corrections, encode_corrections
from ..writing.case_pages import CasePages
from .atomic import write_bytes_atomically
from .case_index import CORRECTIONS_DIRECTORY, read_case
from .cases import CaseId
from .migrations import read_exported_corrections, recover_masks
from .model_files import replace_hashes_with_paths, replace_paths_with_hashes
from .result_files import (
    DICOM_SEG,
    get_frame_result_name,
    list_result_files,
    list_unmodified_files,
    read_document,
    read_labelling,
    read_result_json,
    read_summary,
    write_frame,
)
from .result_store import ResultStore
from .run_files import RunFiles

if TYPE_CHECKING:
    from .inputs import Input


@dataclass
class CaseStore:
    """`dicom_files` are the case's DICOM file, or that of each frame.

    A DICOM SEG is written from them if `dicom_seg` is set or the case already has one.
    """

    store: ResultStore
    case: CaseId
    input_hash: str = ""
    input_bytes: int | None = None
    dicom_files: Sequence[Path] = ()
    dicom_seg: bool = False
    _stored_result: CaseResult | None = field(default=None, init=False, repr=False)
    _unlisted_names: list[str] | None = field(default=None, init=False, repr=False)

    @staticmethod
    def from_input(store: ResultStore, source: Input, dicom_seg: bool = False) -> CaseStore:
        """`source.case` must have the name that it is registered under in `store`."""
        if dicom_seg and not source.dicom_files:
            raise CoronaryMGMError("DICOM SEG needs a DICOM input")
        size = source.path.stat().st_size
        return CaseStore(store, source.case, source.file_hash, size, source.dicom_files, dicom_seg)

    @property
    def id(self) -> str:
        """A hash of the directory's path."""
        return sha256(fsencode(self.store.path.resolve())).hexdigest()[:12]

    @property
    def has_corrections(self) -> bool:
        return self._corrections_path.exists()

    @property
    def _corrections_path(self) -> Path:
        return self.store.path / CORRECTIONS_DIRECTORY / f"{self.case.pixels}.json"

    def read_summary(self) -> FrameSummary | None:
        """Return the summary of the key frame's stored result."""
        return read_summary(self.store.path, self.case.name)

    def read_corrections(self) -> CaseCorrections:
        path, data = self._corrections_path, read_result_json(self.store.path, self.case.name)
        exported = CaseCorrections()
        if not data or "pixels" not in data:  # releases before 0.3.0 kept corrections in results
            exported = read_exported_corrections(self.store.path, self._list_result_names())
        if not path.exists():
            return exported
        try:
            return decode_corrections(json.loads(path.read_bytes())).merge_onto(exported)
        except (ValueError, KeyError, TypeError, zlib.error) as error:
            raise CoronaryMGMError(f"{path} is damaged ({format_error(error)})") from error

    def write_corrections(self, corrections: CaseCorrections) -> None:
        """Replace the stored corrections. Needs the lock."""
        content = json.dumps(encode_corrections(corrections)).encode()
        write_bytes_atomically(self._corrections_path, content)

    def merge_corrections(
        self, changed: CaseCorrections, base: CaseCorrections, log: Sequence[LogEntry] = ()
    ) -> CaseCorrections:
        """Store what differs between `changed` and `base`, and append `log`. Return the merge."""
        with self.store.lock():
            merged = changed.merge_onto(stored := self.read_corrections(), base)
            is_unsaved = not self.has_corrections and bool(log or merged != CaseCorrections())
            if merged != stored or is_unsaved:
                self.write_corrections(merged)
            self.store.append_log([replace(entry, case=self.case.name) for entry in log])
        return stored if merged == stored else merged

    def read_result(self, corrections: CaseCorrections) -> tuple[CaseOptions, CaseResult | None]:
        """Return the stored options and result. The result is outdated unless it was computed
        with `corrections`.
        """
        directory, name = self.store.path, self.case.name
        if not (documents := self._read_documents()):
            return self._read_automatic_result()
        key_document = documents.get(name) or next(iter(documents.values()))
        labellings = {}
        for result_name, document in documents.items():
            if f"{result_name}.seg.nrrd" not in list_unmodified_files(directory, result_name):
                raise CoronaryMGMError(
                    f"{result_name}.seg.nrrd has been edited or removed; move it to a directory "
                    "of masks, and label the case with --masks"
                )
            labellings[document.summary.frame] = read_labelling(directory, result_name, document)
        options = key_document.options or CaseOptions()
        labeller = replace_hashes_with_paths(options.labeller, self.store.model_cache_directory)
        options = recover_masks(replace(options, labeller=labeller), labellings)
        is_current = self._was_computed_with(key_document.summary, corrections)
        request_id = CaseRequest(corrections, options).id if is_current else ""
        self._stored_result = CaseResult(
            dict(sorted(labellings.items())), key_document.summary.frame, request_id
        )
        return options, self._stored_result

    def has_result(self, request: CaseRequest, setup_id: str) -> bool:
        """Return whether all files of the result for `request` and `setup_id` exist."""
        directory, name = self.store.path, self.case.name
        data, job = read_result_json(directory, name), self._compute_job(request, setup_id)
        if (
            not data
            or data.get("job") != job
            or (self.dicom_seg and DICOM_SEG not in data["files"])
        ):
            return False
        names = [name, *(get_frame_result_name(name, frame) for frame in data["frames"])]
        file_lists = [list_result_files(directory, result_name) for result_name in names]
        return all(file_lists) and all(
            (directory / f).exists() for files in file_lists for f in files
        )

    def write_result(self, cine: Cine, request: CaseRequest, result: CaseResult) -> list[Path]:
        """Replace all of the case's result files or none, unless they are current.

        Return their paths. Raise CorrectionsChangedError if the stored corrections are no longer
        those of `request`.
        """
        if not self._is_stored(request, result):
            self._preserve_automatic_result(request.corrections)
            transactions = self.store.transactions
            with transactions.create_draft() as draft:
                self._write_draft(draft, cine, request, result)
                with self.store.lock():
                    if self.read_corrections() != request.corrections:
                        raise CorrectionsChangedError(
                            f"the corrections of {self.case.name} have changed"
                        )
                    new_files = {path.name for path in draft.iterdir()}
                    transactions.commit(draft, self._list_replaced_files(new_files))
            self._stored_result = None
        return [
            self.store.path / file_name
            for name in self._list_result_names()
            for file_name in list_result_files(self.store.path, name)
        ]

    def _read_automatic_result(self) -> tuple[CaseOptions, CaseResult | None]:
        """A blind reader starts from the main store's options and automatic result."""
        root = self.store.root
        if root is self.store or not (case := read_case(root.path, self.case.name)):
            return CaseOptions(), None
        automatic = root.find_automatic_case(case)
        source = root.automatic_store if automatic and not case.key.automatic else root
        options, result = CaseStore(source, self.case).read_result(CaseCorrections())
        if not (automatic and result):
            return options, None
        return options, replace(result, request_id=CaseRequest(options=options).id)

    def _preserve_automatic_result(self, corrections: CaseCorrections) -> None:
        """Keep the automatic result that a corrected one replaces, for readers and comparisons."""
        if self.store.root is self.store and corrections != CaseCorrections():
            summary = self.read_summary()
            if summary and summary.automatic:
                self.store.automatic_store.copy_case(self.store.read_case(self.case.name))

    def _list_result_names(self) -> list[str]:
        """List the directory only for a case that has no key frame's result from 0.3.0 or later."""
        name = self.case.name
        if (data := read_result_json(self.store.path, name)) and "pixels" in data:
            return [name, *(get_frame_result_name(name, frame) for frame in data.get("frames", ()))]
        if self._unlisted_names is None or data:
            self._unlisted_names = self.store.names.list_result_names(name)
        return self._unlisted_names

    def _read_documents(self) -> dict[str, ResultDocument]:
        directory, name = self.store.path, self.case.name
        if key_document := read_document(directory, name):
            frames = (n for n in key_document.summary.frames if n != key_document.summary.frame)
            names = [get_frame_result_name(name, frame) for frame in frames]
        else:
            names = self._list_result_names()
        documents = {name: key_document} | {n: read_document(directory, n) for n in names}
        return {name: document for name, document in documents.items() if document}

    def _was_computed_with(self, summary: FrameSummary, corrections: CaseCorrections) -> bool:
        if summary.corrections == corrections.id:
            return True
        if not self.has_corrections:
            return summary.corrections is None or not summary.edited
        data = json.loads(self._corrections_path.read_bytes())
        return data["format_version"] == 1 and summary.corrections == compute_version_1_id(data)

    def _is_stored(self, request: CaseRequest, result: CaseResult) -> bool:
        if result is self._stored_result and not self.dicom_seg:
            summary = self.read_summary()
            return bool(summary and self._was_computed_with(summary, request.corrections))
        return bool(result.setup_id) and self.has_result(request, result.setup_id)

    def _compute_job(self, request: CaseRequest, setup_id: str) -> str:
        """`setup_id` covers the contents of the files that `options.labeller` names by path."""
        request = replace(request, options=replace(request.options, labeller=Options()))
        identity = self.case.study, self.case.subject, self.case.visit
        return compute_json_hash([setup_id, request.id, self.input_hash, identity])

    def _write_draft(
        self, draft: Path, cine: Cine, request: CaseRequest, result: CaseResult
    ) -> None:
        corrections, options, case = request.corrections, request.options, self.case
        is_run = options.all_frames and cine.count > 1
        has_frame_files = is_run or len(result.labellings) > 1 or bool(corrections.frames)
        frames = sorted(result.labellings) if has_frame_files and cine.count > 1 else []
        has_dicom_seg = self.dicom_seg or any(
            (self.store.path / f"{name}{DICOM_SEG}").exists()
            for name in (self._list_result_names() if self.dicom_files else ())
        )
        dicom_files = self.dicom_files if has_dicom_seg else ()
        run_files = RunFiles(cine) if is_run else None
        case_fields = {
            "pixels": case.pixels,
            "study": case.study or None,
            "header_study": case.header_study or None,
            "subject": case.subject or None,
            "visit": case.visit or None,
            "release": __version__,
            "automatic": corrections == CaseCorrections(),
            "side": corrections.side,
            "frame_count_ranges": corrections.frame_count_ranges,
            "input_bytes": self.input_bytes,
            "job": self._compute_job(request, result.setup_id),
            "mask": options.mask_hash,
            "corrections": corrections.id,
        }

        def write(name: str, labelling: Labelling, stored_options: CaseOptions | None) -> None:
            frame_corrections = request.frame_corrections.get(labelling.frame)
            listed = tuple(frames) if stored_options else ()
            document = ResultDocument.from_labelling(
                labelling, frame_corrections, frames=listed, **case_fields
            )
            document = replace(document, options=stored_options)
            angiogram = cine.read(labelling.frame)
            write_frame(
                draft,
                name,
                angiogram,
                labelling,
                frame_corrections,
                document,
                CasePages(case.name, cine, result, case.subject, case.visit),
                dicom_files,
                run_files,
            )

        for frame in frames:
            write(get_frame_result_name(case.name, frame), result.labellings[frame], None)
        labeller = replace_paths_with_hashes(options.labeller, self.store.model_cache_directory)
        write(case.name, result.labellings[result.key_frame], replace(options, labeller=labeller))

    def _list_replaced_files(self, new_files: set[str]) -> set[str]:
        """Return the files of the stored result. Raise if a file that would be lost was edited."""
        directory, names = self.store.path, self._list_result_names()
        old_files = {file for name in names for file in list_result_files(directory, name)}
        # A frame keeps its DICOM SEG when the source file is unavailable to write a new one.
        old_files -= {f"{n}{DICOM_SEG}" for n in names if f"{n}.json" in new_files} - new_files
        unmodified = set().union(*(list_unmodified_files(directory, name) for name in names))
        for file_name in sorted((old_files | new_files) - unmodified):
            if (directory / file_name).exists():
                raise CoronaryMGMError(
                    f"{directory / file_name} has been edited; move it or choose another directory"
                )
        return old_files
