"""An opened input, and the hashes that identify it."""

from __future__ import annotations

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from ..imaging.cine import Cine
from ..reading.dicom_header import is_dicom_file
from ..reading.inputs import get_stem, translate_decoder_errors
from ..reading.sources import OpenedSource, Source
from .atomic import compute_file_hash
from .cases import CaseId, sanitize_case_name
from .result_store import ResultStore


@dataclass(frozen=True)
class Input:
    """`file_hash` covers all of the input's files."""

    opened: OpenedSource
    file_hash: str
    case: CaseId

    @property
    def cine(self) -> Cine:
        return self.opened.cine

    @property
    def path(self) -> Path:
        """The first file."""
        return self.opened.files[0]

    @property
    def dicom_files(self) -> tuple[Path, ...]:
        return self.opened.files if is_dicom_file(self.path) else ()


def get_requested_name(path: Path) -> str:
    return sanitize_case_name(get_stem(path))


def compute_content_hash(opened: OpenedSource) -> str:
    with translate_decoder_errors("the file"):
        hashes = [compute_file_hash(path) for path in (*opened.files, *opened.data_files)]
    return hashes[0] if len(hashes) == 1 else sha256("".join(hashes).encode()).hexdigest()


def identify_input(source: Source, store: ResultStore, remember: bool = True) -> Input:
    """Open `source`. Its `case` has the file's stem, which `store` may give to another case."""
    opened = OpenedSource(source)
    cine, content_hash = opened.cine, compute_content_hash(opened)
    pixels = store.get_pixels_hash(cine, content_hash, remember)
    case = CaseId(get_requested_name(source.path), pixels, cine.study, cine.study)
    return Input(opened, content_hash, case)
