"""Reading an input file by its type."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePath

import numpy as np

from ..angiogram import MAX_VALUES, Angiogram, check_size
from ..errors import CoronaryMGMError, DecodingError, format_error
from ..imaging.cine import Cine
from .dicom_header import is_dicom_file
from .pictures import PICTURE_SUFFIXES, open_picture
from .videos import VIDEO_SUFFIXES, open_video
from .volumes import ITK_SUFFIXES, NRRD_SUFFIXES, open_itk, open_nrrd

DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
_OPENERS: dict[str, Callable[[Path], Cine]] = {
    **dict.fromkeys(PICTURE_SUFFIXES, open_picture),
    **dict.fromkeys((".seq.nrrd", *NRRD_SUFFIXES), open_nrrd),
    **dict.fromkeys(ITK_SUFFIXES, open_itk),
    **dict.fromkeys(VIDEO_SUFFIXES, open_video),
}


@contextmanager
def translate_decoder_errors(subject: str) -> Iterator[None]:
    """Raise `DecodingError` for any exception of a library that reads `subject`."""
    try:
        with warnings.catch_warnings(action="ignore"):  # they quote header values
            yield
    except CoronaryMGMError:
        raise
    except Exception as error:
        raise DecodingError(subject, format_error(error)) from error


def get_suffix(path: PurePath) -> str:
    """Return the lower-case suffix of a supported file type, or an empty string."""
    name = path.name.lower()
    return next((suffix for suffix in (*_OPENERS, *DICOM_SUFFIXES) if name.endswith(suffix)), "")


def get_stem(path: PurePath) -> str:
    """Return the name without a supported suffix, so that a dotted UID stays whole."""
    suffix = get_suffix(path).removeprefix(".seq")
    return path.name[: len(path.name) - len(suffix)]


def _cache_frames(cine: Cine) -> Cine:
    """Return `cine` with translated errors, decoding each frame once if all fit in memory."""
    translate = translate_decoder_errors("the file")
    read_pixels = cine.read_fingerprint_pixels
    cine = replace(
        cine,
        read=lru_cache(1)(translate(cine.read)),
        read_fingerprint_pixels=read_pixels and translate(read_pixels),
    )
    try:
        frame_bytes = cine.read(0).pixels.nbytes
    except CoronaryMGMError:
        frame_bytes = MAX_VALUES
    return replace(cine, read=lru_cache(MAX_VALUES // 2 // frame_bytes)(cine.read))


def open_cine(path: Path | str) -> Cine:
    """Check a file's header against the limits. Its frames are decoded as they are read."""
    path = Path(path)
    with translate_decoder_errors("the file"):
        if not path.stat().st_size:
            raise CoronaryMGMError("the file is empty")
        if is_dicom_file(path):
            from .dicom import open_dicom  # pydicom is slow to import

            return _cache_frames(open_dicom(path))
        return _cache_frames(_OPENERS.get(get_suffix(path), open_picture)(path))


def open_frames(paths: Sequence[Path]) -> Cine:
    """Open a cine that has one DICOM file for each frame. Any of them may be damaged."""
    open_file = lru_cache(1)(open_cine)

    def read(index: int) -> Angiogram:
        return replace(open_file(paths[index]).read(0), frame=index)

    def read_fingerprint_pixels(index: int) -> np.ndarray:
        cine = open_file(paths[index])
        return (cine.read_fingerprint_pixels or (lambda _: cine.read(0).pixels))(0)

    first = Cine(len(paths), read).read_first_intact_frame()
    rows, columns = first.pixels.shape
    check_size(rows, columns, len(paths))
    cine = open_file(paths[first.frame])
    return _cache_frames(
        replace(
            cine,
            count=len(paths),
            read=read,
            r_waves=(),
            read_fingerprint_pixels=cine.read_fingerprint_pixels and read_fingerprint_pixels,
        )
    )


def read_angiogram(path: Path | str, frame: int | None = None) -> Angiogram:
    """Read frame `frame` of a file, counted from 0, or else its key frame."""
    return open_cine(path).read_frame(frame)
