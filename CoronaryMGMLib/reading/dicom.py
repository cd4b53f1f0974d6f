"""DICOM cines, decoded one frame at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import generate_fragments

from ..angiogram import Angiogram, check_size
from ..errors import CoronaryMGMError
from ..imaging.cine import Cine
from ..imaging.frames import to_grey
from .dicom_geometry import read_geometry
from .dicom_header import (
    get_frame_count,
    get_frame_header,
    get_frame_time_ms,
    get_positive_numbers,
    has_negative_slope,
    is_inverted,
    read_header,
)
from .dicom_shutter import apply_shutter
from .ecg import find_r_waves
from .identifiers import get_identifiers
from .study_ids import compute_study_id

_FRAME_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP")  # JPEG and JPEG 2000
_NATIVE_SYNTAXES = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)


def _check_frames(dataset: Dataset, length: int) -> None:
    """Raise if the header's frame count or colours contradict `length` bytes of pixel data."""
    count = get_frame_count(dataset)
    if (syntax := dataset.file_meta.TransferSyntaxUID).is_encapsulated:
        _, *fragments = generate_fragments(dataset.PixelData)  # the first is the offset table
        starts = [fragment.startswith(_FRAME_STARTS) for fragment in fragments]
        is_one_per_frame = len(starts) < count or syntax == uid.RLELossless
        actual_count = len(starts) if is_one_per_frame else max(sum(starts), count)
        if actual_count != count:
            raise CoronaryMGMError(
                f"the header's number of frames is {count}, but the file holds {actual_count}"
            )
        return
    is_halved = dataset.PhotometricInterpretation == "YBR_FULL_422"
    samples = 2 if is_halved else dataset.SamplesPerPixel
    size = dataset.Rows * dataset.Columns * samples * dataset.BitsAllocated // 8
    if length < count * size:
        raise CoronaryMGMError(
            "the file is cut off, or its header overstates its frames: "
            f"it holds {length // size} of {count}"
        )
    if length - count * size >= size / 2:
        raise CoronaryMGMError(
            f"the header's colour or number of frames is wrong: it describes {count} of "
            f"{dataset.PhotometricInterpretation}, "
            f"but the pixel data would fill {length / size:.3g} frames"
        )


def _read_dataset(path: Path) -> tuple[Dataset, Path | Dataset]:
    """Return the data set and the decoder's source. Uncompressed pixels stay on disk."""
    dataset = dcmread(path, defer_size=1024, force=True)
    if "PixelData" not in dataset:  # pydicom drops compressed pixel data whose end it cannot find
        raise CoronaryMGMError(
            "the file has no pixel data of its own, or is cut off before their end"
        )
    is_native = dataset.preamble and dataset.file_meta.get("TransferSyntaxUID") in _NATIVE_SYNTAXES
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
        )
    if not dataset.get("PhotometricInterpretation") and dataset.get("SamplesPerPixel", 1) == 1:
        dataset.PhotometricInterpretation = "MONOCHROME2"
    raw: Any = dataset.get_item("PixelData", keep_deferred=True)
    on_disk = is_native and min(raw.length, path.stat().st_size - raw.value_tell)
    _check_frames(dataset, on_disk or len(dataset.PixelData))
    return dataset, path if is_native else dataset


def _extract_stored_bits(pixels: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Return the BitsStored bits of `pixels`. The other bits may hold an overlay."""
    width, stored = 8 * pixels.itemsize, dataset.BitsStored
    above = width - max(stored, min(dataset.get("HighBit") or 0, width - 1) + 1)
    if stored >= width:
        return pixels
    values = (pixels << above) >> (width - stored)
    if (
        above == width - stored
        and (values != pixels).mean() > 0.25
        and np.ptp(pixels >> stored) > 1 - 1 * (pixels.dtype.kind == "u")
    ):
        raise CoronaryMGMError(
            f"the header says that {stored} bits are stored, but the pixels use more"
        )
    return np.asarray(values)


def _invert(pixels: np.ndarray, bits_stored: int) -> np.ndarray:
    return np.asarray(pixels ^ (-1 if pixels.dtype.kind == "i" else 2**bits_stored - 1))


def _convert_to_grey(pixels: np.ndarray, dataset: Dataset) -> np.ndarray:
    from pydicom.pixels import apply_color_lut  # older Slicers must load, to say so

    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return to_grey(apply_color_lut(pixels, dataset))
    if pixels.ndim == 3:
        # A grey image is in the first channel, whichever colour space the header states.
        is_luma = (
            "YBR" in dataset.PhotometricInterpretation
            or pixels[..., 1:].std() < pixels[..., 0].std() / 4
        )
        return pixels[..., 0] if is_luma else to_grey(pixels)
    pixels = _extract_stored_bits(pixels, dataset)
    is_inverse = is_inverted(dataset, use_functional_groups=False)
    return _invert(pixels, dataset.BitsStored) if is_inverse else pixels


def _create_cine(
    header: Dataset, frame_count: int, decode: Callable[[int], Angiogram], is_inverse: bool
) -> Cine:
    """Return the frames of `decode` with the polarity, shutters and metadata of `header`."""
    decode = lru_cache(1)(decode)
    is_inverse = is_inverse and header.get("SamplesPerPixel", 1) == 1

    def read(frame: int) -> Angiogram:
        angiogram = decode(frame)
        pixels = angiogram.pixels
        if is_inverse:
            is_stored = pixels.dtype.kind in "iu"
            pixels = _invert(pixels, header.BitsStored) if is_stored else pixels.max() - pixels
        if pixels.shape == (header.Rows, header.Columns):
            pixels = apply_shutter(pixels, header, frame)
        return replace(angiogram, pixels=pixels)

    is_whole = frame_count == get_frame_count(header)
    has_shutter = "ShutterShape" in get_frame_header(header, 0)
    return Cine(
        frame_count,
        read if is_inverse or has_shutter else decode,
        compute_study_id(header),
        find_r_waves(header) if is_whole else (),
        get_identifiers(header),
        frame_time_ms=get_frame_time_ms(header),
        read_fingerprint_pixels=(
            (lambda frame: decode(frame).pixels) if is_inverse or has_shutter else None
        ),
    )


def wrap_itk_frames(header: Dataset, frame_count: int, read: Callable[[int], Angiogram]) -> Cine:
    """Return the cine of frames that ITK decoded from the file of `header`, as Slicer does.

    ITK applies RescaleSlope and MONOCHROME1, and ignores other inversions and shutters.
    """
    is_monochrome1 = header.get("PhotometricInterpretation") == "MONOCHROME1"
    is_inverse = is_inverted(header) ^ is_monochrome1 ^ has_negative_slope(header)
    return _create_cine(header, frame_count, read, is_inverse)


def open_dicom(path: Path) -> Cine:
    """A Modality LUT is not applied: in X-ray angiography it only undoes the log response."""
    from pydicom.pixels import pixel_array

    header = read_header(path)
    check_size(header.Rows, header.Columns, get_frame_count(header))
    dataset, source = _read_dataset(path)
    syntax = dataset.file_meta.TransferSyntaxUID
    plugin = "pillow" if syntax == uid.JPEGBaseline8Bit else ""  # the quickest

    def read(frame: int) -> Angiogram:
        try:
            pixels = pixel_array(
                source,
                photometric_interpretation=dataset.PhotometricInterpretation,
                index=frame,
                raw=True,
                decoding_plugin=plugin,
                correct_unused_bits=False,
            )
        except RuntimeError as error:
            if syntax == uid.JPEGExtended12Bit:
                raise CoronaryMGMError(
                    "12-bit lossy JPEG needs the package pylibjpeg-libjpeg (the 'jpeg12' extra)"
                ) from error
            raise
        frame_header = get_frame_header(header, frame)
        down, across = get_positive_numbers(frame_header, "ImagerPixelSpacing", 2) or (1, 1)
        view, spacing, remarks, aspect = read_geometry(header, frame)
        placement = np.diag([across, down, 1.0, 1.0])
        grey = _convert_to_grey(pixels, dataset)
        return Angiogram(grey, view, spacing, frame, placement, remarks, aspect)

    # Fingerprints are stored, and do not include an inversion that only functional groups state.
    is_inverse = is_inverted(header) != is_inverted(header, use_functional_groups=False)
    return _create_cine(header, get_frame_count(header), read, is_inverse)
