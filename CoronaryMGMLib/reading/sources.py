"""Finding the cines among files, directories, discs and zip archives."""

from __future__ import annotations

import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from os.path import normpath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np

from ..errors import CoronaryMGMError
from ..imaging.cine import Cine
from .archives import open_archive
from .dicom_header import get_text, is_dicom, is_document, parse_header
from .identifiers import get_identifiers
from .inputs import DICOM_SUFFIXES, get_suffix, open_cine, open_frames, translate_decoder_errors
from .series import FrameFile, compute_signature, group_frames
from .study_ids import compute_study_id, get_patient_key
from .volumes import DETACHED_HEADER_SUFFIXES, list_data_files

_RESULT_SUFFIXES = (".seg.nrrd", ".seg.dcm", ".overlay.png")
_MAX_HEADER_BYTES = 10**6


@dataclass(frozen=True)
class Source:
    """One cine: a file, or a file for each frame. They may be members of a zip `archive`.

    `data_files` hold the pixels of a detached header, relative to its directory. `error` is why
    it cannot be read, if that is known already. `study` and `identifiers` are as in `Cine`.
    `visit_key` is the header's patient and study date; it identifies, and must not be stored.
    """

    files: tuple[Path, ...]
    archive: Path | None = None
    error: CoronaryMGMError | None = field(default=None, compare=False)
    study: str = ""
    identifiers: tuple[str, ...] = field(default=(), repr=False)
    visit_key: str = field(default="", repr=False)
    data_files: tuple[str, ...] = ()

    @property
    def path(self) -> Path:
        """The first file, below its archive if it has one."""
        return Path(f"{self.archive}/{self.files[0]}") if self.archive else self.files[0]


class OpenedSource:
    """A source's `files` and `data_files` on disk, for as long as this object lives."""

    def __init__(self, source: Source) -> None:
        if source.error:
            raise source.error
        self.files = source.files
        if source.archive:
            self._scratch = TemporaryDirectory(prefix="coronary-mgm-")
            # A member's own name could lead out of the scratch directory.
            self.files = tuple(
                Path(self._scratch.name, f"input-{index}{get_suffix(name)}")
                for index, name in enumerate(source.files)
            )
        self.data_files = tuple(self.files[0].parent / name for name in source.data_files)
        if source.archive:
            self._extract(source, source.archive)

    def _extract(self, source: Source, archive_path: Path) -> None:
        if any(Path(name).anchor or ".." in Path(name).parts for name in source.data_files):
            raise CoronaryMGMError("its pixel file is outside its directory; unpack the zip first")
        data_names = [Path(normpath(source.files[0].parent / name)) for name in source.data_files]
        with translate_decoder_errors("the zip"):
            archive = open_archive(archive_path)
        for name, path in zip(
            (*source.files, *data_names), (*self.files, *self.data_files), strict=True
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with (
                    translate_decoder_errors("the zip"),
                    archive.open_member(name) as member,
                    open(path, "wb") as file,
                ):
                    shutil.copyfileobj(member, file)
            except CoronaryMGMError:
                if len(source.files) == 1:
                    raise
                path.write_bytes(b"")  # a damaged frame does not lose the others

    @cached_property
    def cine(self) -> Cine:
        return open_frames(self.files) if len(self.files) > 1 else open_cine(self.files[0])


def _read_signature(source: Source) -> np.ndarray | None:
    with suppress(CoronaryMGMError):
        opened = OpenedSource(source)
        return compute_signature(opened.cine.read(0).pixels)
    return None


def _get_natural_key(source: Source) -> list[str | int]:
    """Return a sort key under which IM2 precedes IM10."""
    parts = re.split(r"([0-9]{1,18})", str(source.path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _share_identifiers(sources: list[Source]) -> Iterator[Source]:
    """Give a file with no header the identifiers of its directory, if that has one patient."""
    headers: dict[Path, dict[str, Source]] = defaultdict(dict)
    for source in sources:
        if source.identifiers:
            headers[source.path.parent][source.visit_key] = source
    for source in sources:
        visits = [*headers[source.path.parent].values()] if not source.identifiers else []
        yield replace(source, identifiers=visits[0].identifiers) if len(visits) == 1 else source


@dataclass
class Inventory:
    """The cines that were found. `passed_over` counts the other files by kind."""

    sources: list[Source] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    _frame_files: list[FrameFile[Source]] = field(default_factory=list)
    _visited_paths: set[Path] = field(default_factory=set)
    _order: dict[Path, int] = field(default_factory=dict)

    @staticmethod
    def from_paths(paths: Iterable[Path], skip: Iterable[Path] = ()) -> Inventory:
        """Scan `paths` recursively, each file once, except the directories `skip`."""
        inventory, skipped = Inventory(), {directory.resolve() for directory in skip}
        for path in paths:
            if path.is_dir() or (path.name.lower() == "dicomdir" and path.is_file()):
                inventory._add_directory(path if path.is_dir() else path.parent, skipped)
            else:
                inventory._add_file(path, is_explicit=True)
        frame_files = sorted(inventory._frame_files, key=lambda file: _get_natural_key(file.item))
        inventory._frame_files, copy_count = [], len(frame_files)
        for frames in group_frames(frame_files, _read_signature):
            files = tuple(frame.files[0] for frame in frames)
            inventory.sources.append(replace(frames[0], files=files))
            copy_count -= len(files)
        inventory.passed_over["copy of a frame"] = copy_count
        inventory.sources = sorted(
            _share_identifiers(inventory.sources), key=lambda source: inventory._order[source.path]
        )
        return inventory

    def __str__(self) -> str:
        """Empty if nothing was passed over."""
        kinds = ", ".join(f"{count} {kind}" for kind, count in (+self.passed_over).most_common())
        return kinds and f"Passed over: {kinds}"

    def _add_directory(self, directory: Path, skip: set[Path], on_disc: bool = False) -> None:
        paths = sorted(directory.iterdir())
        on_disc = on_disc or any(path.name.lower() == "dicomdir" for path in paths)
        for path in paths:
            if path.resolve() in skip:
                continue
            if path.name.startswith(".") or path.name == "__MACOSX":
                self.passed_over["hidden"] += 1
            elif path.is_dir() and path.is_symlink():
                self.passed_over["linked folder"] += 1
            elif path.is_dir():
                self._add_directory(path, skip, on_disc)
            elif path.is_file():
                self._add_file(path, on_disc)
            else:
                self.passed_over["broken link or device"] += 1

    def _add_file(self, path: Path, on_disc: bool = False, is_explicit: bool = False) -> None:
        if (resolved_path := path.resolve()) in self._visited_paths:
            return
        self._visited_paths.add(resolved_path)
        self._order[path] = len(self._order)
        try:
            with translate_decoder_errors("the file"), open(path, "rb") as file:
                if path.suffix.lower() == ".zip":
                    self._add_archive(path)
                else:
                    self._add_source(Source((path,)), file, on_disc, is_explicit)
        except CoronaryMGMError as error:
            self.sources.append(Source((path,), error=error))

    def _add_archive(self, path: Path) -> None:
        archive = open_archive(path)
        archive.check_limits()
        discs = {name.parent for name in archive.members if name.name.lower() == "dicomdir"}
        for name in archive.members:
            if name.name.startswith(".") or "__MACOSX" in name.parts:
                self.passed_over["hidden"] += 1
                continue
            source = Source((name,), path)
            self._order.setdefault(source.path, len(self._order))
            try:
                with translate_decoder_errors("the zip"), archive.open_member(name) as file:
                    self._add_source(source, file, not discs.isdisjoint(name.parents))
            except CoronaryMGMError as error:
                self.sources.append(replace(source, error=error))

    def _add_source(
        self, source: Source, file: IO[bytes], on_disc: bool, is_explicit: bool = False
    ) -> None:
        """A file that `is_explicit` is never skipped, so that reading it reports the cause."""
        path, suffix = source.path, get_suffix(source.path)
        is_result = path.name.lower().endswith(_RESULT_SUFFIXES)
        if is_result and not is_explicit:
            self.passed_over["result"] += 1
        elif is_dicom(file):
            self._add_dicom(source, file, is_explicit)
        elif not (suffix or is_explicit):
            kind = path.suffix.lower() if path.suffix[1:].isalpha() else "of no known type"
            self.passed_over[kind] += 1
        elif on_disc and suffix not in DICOM_SUFFIXES:
            self.passed_over["of the disc's viewer"] += 1
        elif suffix in DETACHED_HEADER_SUFFIXES:
            header = file.read(_MAX_HEADER_BYTES).decode(errors="surrogateescape")
            self.sources.append(replace(source, data_files=tuple(list_data_files(header))))
        else:
            self.sources.append(source)

    def _add_dicom(self, source: Source, file: IO[bytes], is_explicit: bool) -> None:
        with suppress(CoronaryMGMError), translate_decoder_errors("the file"):
            header = parse_header(file)
            if not is_explicit and (is_document(header) or source.path.name.lower() == "dicomdir"):
                self.passed_over["DICOM with no image"] += 1
                return
            source = replace(
                source,
                study=compute_study_id(header),
                identifiers=get_identifiers(header),
                visit_key=f"{get_patient_key(header)} {get_text(header, 'StudyDate')}",
            )
            if frame_file := FrameFile.from_header(source, source.path, source.archive, header):
                self._frame_files.append(frame_file)
                return
        self.sources.append(source)


def find_inputs(paths: Iterable[Path], skip: Iterable[Path] = ()) -> list[Path]:
    """Return the files among and under `paths` that hold angiograms, except below `skip`."""
    sources = Inventory.from_paths(paths, skip).sources
    files = (source.archive or file for source in sources for file in source.files)
    return list(dict.fromkeys(files))
