"""The files of one labelled frame. Its JSON file holds a checksum of itself and of the others."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from ..angiogram import Angiogram
from ..imaging.pose import get_stored_pose
from ..imaging.surround import remove_surround
from ..reading.masks import read_labels
from ..results.corrections import Corrections
from ..results.document import FrameSummary, ResultDocument
from ..results.labelling import Labelling
from ..results.serialization import decode_result, encode_result
from ..writing.burnt_in_text import remove_text
from ..writing.case_pages import CasePages
from ..writing.overlay import Overlay
from ..writing.segmentation import write_own_segments, write_segmentation
from .atomic import compute_file_hash
from .run_files import RunFiles

DICOM_SEG = ".seg.dcm"
_CHECKSUM = b', "seal": "%s"}'  # closes the JSON file with the hash of all preceding bytes
_CHECKSUM_LENGTH = len(_CHECKSUM % (b"0" * 64))


def get_frame_result_name(case_name: str, frame: int) -> str:
    return f"{case_name}.frame{frame:04d}"


def get_case_name(result_name: str) -> str:
    return re.sub(r"\.frame\d{4}$", "", result_name)


def _append_checksum(body: bytes) -> bytes:
    return body + _CHECKSUM % sha256(body).hexdigest().encode()


def read_result_json(directory: Path, name: str) -> dict[str, Any] | None:
    """Return the unmigrated data of `name`.json, or None if it is missing or is not a result."""
    try:
        data = json.loads((directory / f"{name}.json").read_bytes())
    except (FileNotFoundError, IsADirectoryError, ValueError):
        return None
    is_result = isinstance(data, dict) and {"format_version", "model_id", "files"} <= set(data)
    return data if is_result else None


def read_document(directory: Path, name: str) -> ResultDocument | None:
    data = read_result_json(directory, name)
    return decode_result(data, f"the result {name}.json is") if data else None


def read_summary(directory: Path, name: str) -> FrameSummary | None:
    document = read_document(directory, name)
    return document.summary if document else None


def read_labelling(directory: Path, name: str, document: ResultDocument) -> Labelling:
    summary = document.summary
    shape = summary.rows, summary.columns
    return document.to_labelling(read_labels(directory / f"{name}.seg.nrrd", shape, summary.frame))


def list_result_files(directory: Path, name: str) -> list[str]:
    """Return the names of the files that the result `name` was written with."""
    data = read_result_json(directory, name)
    return [f"{name}{suffix}" for suffix in (*data["files"], ".json")] if data else []


def list_unmodified_files(directory: Path, name: str) -> set[str]:
    """Return the names of those files of the result `name` that match their checksums."""
    if not (data := read_result_json(directory, name)):
        return set()
    content = (directory / f"{name}.json").read_bytes()
    if content != _append_checksum(content[:-_CHECKSUM_LENGTH]):
        return set()
    hashes = {directory / f"{name}{suffix}": digest for suffix, digest in data["files"].items()}
    unmodified = (
        path for path in hashes if path.is_file() and compute_file_hash(path) == hashes[path]
    )
    return {f"{name}.json", *(path.name for path in unmodified)}


def write_frame(
    directory: Path,
    name: str,
    angiogram: Angiogram,
    labelling: Labelling,
    corrections: Corrections | None,
    document: ResultDocument,
    pages: CasePages,
    dicom_files: Sequence[Path] = (),
    run_files: RunFiles | None = None,
) -> None:
    """Write the result `name`. If that is the case's name, also write its `pages`."""
    paths: dict[str, Path] = {}

    def add_path(suffix: str) -> Path:
        return paths.setdefault(suffix, directory / f"{name}{suffix}")

    placement, is_key_frame = angiogram.placement, name == get_case_name(name)
    pixels_hash = document.summary.pixels or ""
    write_segmentation(add_path(".seg.nrrd"), labelling, corrections, placement, pixels_hash)
    if corrections and corrections.user_segments:
        write_own_segments(add_path(".own.seg.nrrd"), corrections.user_segments, placement)
    pixels = remove_text(remove_surround(angiogram.pixels))
    overlay = Overlay(pixels, labelling, get_stored_pose(placement))
    (filled := overlay.draw_filled()).save(add_path(".overlay.png"), compress_level=1)
    if run_files and not is_key_frame:
        run_files.add_frame(labelling, filled)
    if run_files and is_key_frame:
        run_files.write_segmentation(add_path(".run.seg.nrrd"))
    if is_key_frame:
        animation = run_files.encode_animation() if run_files else b""
        rendered = pages.render(overlay, paths[".overlay.png"].read_bytes(), animation)
        for suffix, page in rendered.items():
            add_path(suffix).write_bytes(page)
    if dicom_files:
        from ..writing.dicom_seg import write_dicom_seg  # highdicom is slow to import

        frame_path = directory / f"{get_frame_result_name(name, labelling.frame)}{DICOM_SEG}"
        if is_key_frame and frame_path.exists():  # both files are the same DICOM instance
            shutil.copyfile(frame_path, add_path(DICOM_SEG))
        else:
            write_dicom_seg(add_path(DICOM_SEG), labelling, dicom_files)
    hashes = {suffix: compute_file_hash(path) for suffix, path in sorted(paths.items())}
    content = json.dumps(encode_result(replace(document, files=hashes))).encode()
    (directory / f"{name}.json").write_bytes(_append_checksum(content[:-1]))
