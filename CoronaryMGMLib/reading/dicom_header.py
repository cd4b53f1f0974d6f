"""Reading a DICOM header, and typed access to its optional attributes."""

from __future__ import annotations

import re
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from ..errors import CoronaryMGMError

if TYPE_CHECKING:
    from pydicom import Dataset

_NON_PROJECTION_MODALITIES = ("CT", "MR", "PT", "NM", "US", "IVUS", "IVOCT", "SEG")
_FUNCTIONAL_GROUP_MACROS = (
    "PositionerPositionSequence",
    "FramePixelDataPropertiesSequence",
    "XRayGeometrySequence",
    "ProjectionPixelCalibrationSequence",
    "FieldOfViewSequence",
    "PixelMeasuresSequence",
    "FrameDisplayShutterSequence",
)
_FRAME_TIME_RANGE_MS = (5, 2000)


def get_numbers(header: Dataset, key: str | int) -> list[float]:
    """Return the values of a keyword or tag; none if it is missing, empty or malformed."""
    try:
        values = np.atleast_1d(np.array(header[key].value if key in header else None, float))
    except (ValueError, TypeError):
        return []
    return values.tolist() if np.isfinite(values).all() else []


def get_positive_numbers(header: Dataset, keyword: str, count: int) -> list[float]:
    """Return the values of `keyword` if there are exactly `count` and all are positive."""
    values = get_numbers(header, keyword)
    return values if len(values) == count and min(values) > 0 else []


def get_text(header: Dataset, keyword: str) -> str:
    """Return the value of `keyword` as text; empty if it is missing or malformed."""
    try:
        return str(header.get(keyword) or "").strip()
    except (ValueError, TypeError):
        return ""


def get_frame_count(header: Dataset) -> int:
    return int(max([1, *get_numbers(header, "NumberOfFrames")]))


def get_frame_header(header: Dataset, frame: int) -> Dataset:
    """Return the attributes of `frame`, with Enhanced XA's functional groups flattened.

    See PS3.3 C.8.19.6.
    """
    groups = [
        *(header.get("SharedFunctionalGroupsSequence") or []),
        *(header.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1],
    ]
    if not groups:
        return header
    frame_header = header.group_dataset(0x0018)
    frame_header.update(header.group_dataset(0x0028))
    for group in groups:
        for macro in _FUNCTIONAL_GROUP_MACROS:
            for item in group.get(macro) or []:
                frame_header.update(item)
    return frame_header


def get_frame_time_ms(header: Dataset) -> float | None:
    """Return the acquisition's interval between frames, or None if it is unknown or variable."""
    intervals = get_numbers(header, "FrameTimeVector")[1:] or get_numbers(header, "FrameTime")
    if not intervals:
        groups = header.get("PerFrameFunctionalGroupsSequence") or []
        times = [
            parse_time(get_text(item, "FrameAcquisitionDateTime")[8:])
            for group in groups
            for item in group.get("FrameContentSequence") or []
        ]
        intervals = (1000 * np.diff([time for time in times if time is not None])).tolist()
    return summarize_frame_intervals(intervals)


def summarize_frame_intervals(intervals_ms: list[float]) -> float | None:
    """Return the mean interval, or None if it is implausible or any deviates by over 25 %."""
    if not intervals_ms:
        return None
    mean = float(np.mean(intervals_ms))
    is_plausible = _FRAME_TIME_RANGE_MS[0] <= mean <= _FRAME_TIME_RANGE_MS[1]
    return mean if is_plausible and np.allclose(intervals_ms, mean, 0.25) else None


def parse_time(text: str) -> float | None:
    """Return the seconds since midnight of a TM value, or None if it has no seconds."""
    match = re.match(r"(\d\d):?(\d\d):?(\d\d(\.\d+)?)", text)
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3]) if match else None


def _is_descending_lut(item: Dataset) -> bool:
    table = item.get("LUTData") or []
    values = np.frombuffer(table, "<u2") if isinstance(table, bytes) else np.atleast_1d(table)
    return len(values) > 1 and bool(values[0] > values[-1])


def has_negative_slope(header: Dataset) -> bool:
    return [*np.sign(get_numbers(header, "RescaleSlope"))] == [-1]


def is_inverted(header: Dataset, *, use_functional_groups: bool = True) -> bool:
    """Return whether contrast has the higher stored values. Each display step may invert them."""
    inversions = [
        # MONOCHROME1 requires the shape INVERSE, so the two count once.
        header.get("PhotometricInterpretation") == "MONOCHROME1"
        or header.get("PresentationLUTShape") == "INVERSE",
        has_negative_slope(header),
        *(
            _is_descending_lut(item)
            for kind in ("Modality", "VOI", "Presentation")
            for item in (header.get(f"{kind}LUTSequence") or [])[:1]
        ),
    ]
    if any(inversions):
        return sum(inversions) % 2 == 1
    frame_header = get_frame_header(header, 0) if use_functional_groups else header
    return get_numbers(frame_header, "PixelIntensityRelationshipSign") == [-1]


def is_dicom(file: IO[bytes]) -> bool:
    """Return whether `file` has the preamble, or starts with a small element of group 2 or 8."""
    head = file.read(132)
    file.seek(0)
    return head[128:] == b"DICM" or bool(
        re.match(rb"[\2\10]\0.\0([A-Z]{2}|.\0\0\0)", head, re.DOTALL)
    )


def is_dicom_file(path: Path) -> bool:
    with open(path, "rb") as file:
        return is_dicom(file)


def parse_header(file: Path | IO[bytes]) -> Dataset:
    from pydicom import dcmread  # slow to import, and not needed for other formats

    return dcmread(file, stop_before_pixels=True, force=True)


def read_header(path: Path) -> Dataset:
    """Return the header of an X-ray image, or raise if `path` is another kind of DICOM."""
    header = parse_header(path)
    if header.get("Modality") in _NON_PROJECTION_MODALITIES:
        raise CoronaryMGMError(f"its modality is {header.Modality}, not X-ray angiography")
    if not header.get("Rows"):
        raise CoronaryMGMError("this DICOM file holds no image")
    return header


def is_document(header: Dataset) -> bool:
    """Return whether the SOP class is a report, a waveform or another that has no image."""
    from pydicom.uid import UID

    sop_class = UID(
        header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID") or ""
    )
    return sop_class.keyword != "" and "Image" not in sop_class.keyword
