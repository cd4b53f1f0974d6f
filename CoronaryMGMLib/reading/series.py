"""Grouping the single-frame files of DICOM series into cines.

Headers decide: series, plane, acquisition, instance numbers, times and angles. Pixels are compared
only for two files whose headers have neither angles nor acquisition times.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import PurePath
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
from scipy import ndimage

from ..angiogram import View
from ..imaging.grid import resize_plane
from .dicom_geometry import read_geometry
from .dicom_header import get_frame_count, get_numbers, get_text, parse_time
from .study_ids import get_patient_key

if TYPE_CHECKING:
    from pydicom import Dataset

MIN_CINE_FILES = 3
_MAX_GAP_S = 2.0
_MAX_STATIC_DEGREES, _MAX_ROTATION_DEGREES = 5, 15  # between consecutive frames
# Correlations of consecutive frames: below the first a cine ends, and their median is above the
# second. Different views of one patient reach 0.6 in a tenth of the pairs.
_MIN_CORRELATION, _MIN_MEDIAN_CORRELATION = 0.6, 0.85
_PLANE_COUNT = 2  # the cines whose files may alternate
_PLANE_MARGIN = 0.05  # of correlation

T = TypeVar("T", bound=Hashable)


@dataclass(frozen=True)
class FrameFile(Generic[T]):
    """What the header of the single-frame file `item` says of its cine.

    Files of one cine share `series_uid` and `layout`: archive, patient, matrix size and plane.
    """

    item: T
    directory: PurePath
    series_uid: str
    series_number: str
    layout: tuple[str, ...]
    instance_uid: str
    instance_number: float | None
    acquisition: str
    acquisition_time_s: float | None
    content_time_s: float | None
    view: View | None
    is_rotating: bool

    @staticmethod
    def from_header(
        item: T, path: PurePath, archive: PurePath | None, header: Dataset
    ) -> FrameFile[T] | None:
        """Return None for a multi-frame file, or one with no series."""
        if get_frame_count(header) > 1 or not (
            header.get("SeriesInstanceUID") and header.get("Rows")
        ):
            return None
        acquisition_time = (
            get_text(header, "AcquisitionTime") or get_text(header, "AcquisitionDateTime")[8:]
        )
        return FrameFile(
            item,
            path.parent,
            get_text(header, "SeriesInstanceUID"),
            get_text(header, "SeriesNumber"),
            (
                str(archive),
                get_patient_key(header),
                *(get_text(header, key) for key in ("Rows", "Columns", "PlaneIdentification")),
                *(str(value) for value in np.atleast_1d(header.get("ImageType") or [])[2:3]),
            ),
            get_text(header, "SOPInstanceUID"),
            [*get_numbers(header, "InstanceNumber"), None][0],
            get_text(header, "IrradiationEventUID") + get_text(header, "AcquisitionNumber"),
            parse_time(acquisition_time),
            parse_time(get_text(header, "ContentTime")),
            read_geometry(header, 0).view,
            header.get("PositionerMotion") == "DYNAMIC",
        )


def compute_signature(pixels: np.ndarray) -> np.ndarray | None:
    """Return a unit vector of the frame's coarse anatomy, or None if the frame is blank.

    The band-pass filter removes the vessels, which move, and the shading, which all views share.
    """
    centre = resize_plane(pixels, (64, 64))[9:-9, 9:-9]
    band = ndimage.gaussian_filter(centre, 2) - ndimage.gaussian_filter(centre, 12)
    band -= band.mean()
    return np.asarray(band.ravel() / np.linalg.norm(band)) if np.ptp(centre) else None


def _group_by(files: Iterable[FrameFile[T]], key: Callable) -> list[list[FrameFile[T]]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return list(groups.values())


def _split_series(files: list[FrameFile[T]]) -> Iterator[list[FrameFile[T]]]:
    """Yield the acquisitions of one series. Directories count only if instance numbers repeat."""
    is_unique = len({file.instance_number for file in files}) == len(files)
    for group in [files] if is_unique else _group_by(files, lambda file: file.directory):
        # A copy of a file is not another frame.
        copies = _group_by(
            group, lambda file: (file.instance_uid or id(file), file.instance_number)
        )
        if len(copies) >= MIN_CINE_FILES:
            group = [instances[0] for instances in copies]
        acquisitions = _group_by(group, lambda file: file.acquisition)
        # Some equipment counts the frames in AcquisitionNumber.
        yield from [group] if len(acquisitions) == len(group) else acquisitions


def _sort_files(files: list[FrameFile[T]]) -> list[FrameFile[T]]:
    """Sort by instance number or time, without the values that are equal in all the files."""
    for name in ("acquisition_time_s", "content_time_s", "instance_number"):
        values = {getattr(file, name) for file in files}
        if len(values) == 1 or None in values:
            files = [replace(file, **{name: None}) for file in files]  # type: ignore[arg-type]
    is_unique = len({file.instance_number for file in files}) == len(files)

    def get_sort_key(file: FrameFile[T]) -> tuple[float, ...]:
        times = () if is_unique else (file.acquisition_time_s or 0, file.content_time_s or 0)
        return *times, file.instance_number or 0

    return sorted(files, key=get_sort_key)


def _compare_headers(previous: FrameFile[T], file: FrameFile[T]) -> bool | None:
    """Return whether `file` continues the cine of `previous`; None if the headers do not say."""
    if file.instance_number is not None and file.instance_number == previous.instance_number:
        return False
    first, second = previous.acquisition_time_s, file.acquisition_time_s
    is_timed = first is not None
    if not is_timed:  # ContentTime may be that of an export, so it can only separate
        first, second = previous.content_time_s, file.content_time_s
    if first is not None and second is not None:
        gap_s = abs(second - first)
        if min(gap_s, 24 * 3600 - gap_s) > _MAX_GAP_S:
            return False
    if previous.view and file.view:
        limit = _MAX_ROTATION_DEGREES if file.is_rotating else _MAX_STATIC_DEGREES
        if previous.view.compute_angle_to(file.view) > limit:
            return False
    elif not is_timed:
        return None
    return True if previous.series_uid == file.series_uid else None


def _link_frames(
    files: list[FrameFile[T]], get_signature: Callable[[T], np.ndarray | None]
) -> Iterator[list[T]]:
    """Append each file to the better matching one of the last two cines, or start a new cine."""
    cines: list[tuple[list[FrameFile[T]], list[float]]] = []  # files, and measured correlations

    def correlate(previous: FrameFile[T], file: FrameFile[T]) -> float:
        first, second = get_signature(previous.item), get_signature(file.item)
        return np.inf if first is None or second is None else float(first @ second)

    def score(previous: FrameFile[T], file: FrameFile[T]) -> float:
        """Return the correlation, or else infinity with the sign of the headers' verdict."""
        if (is_continuous := _compare_headers(previous, file)) is not None:
            return np.inf if is_continuous else -np.inf
        return correlate(previous, file)

    # Two planes may be similar, but each is more similar to itself.
    if len(files) >= _PLANE_COUNT * MIN_CINE_FILES and all(
        score(files[n], files[n + 2]) > score(files[n], files[n + 1]) + _PLANE_MARGIN
        for n in range(4)
    ):
        cines, files = [([file], []) for file in files[:_PLANE_COUNT]], files[_PLANE_COUNT:]
    for file in files:
        # The most recently extended cine is last, and wins a tie.
        scores = {
            -n: score(cine[-1], file)
            for n, (cine, _) in enumerate(cines[: -_PLANE_COUNT - 1 : -1], 1)
        }
        index = max(scores, key=scores.__getitem__, default=None)
        if [*scores.values()].count(np.inf) > 1:  # the headers fit both
            index = max(scores, key=lambda n: correlate(cines[n][0][-1], file))
        if index is None or scores[index] < _MIN_CORRELATION:
            cines.append(([file], []))
        else:
            cines.append(cines.pop(index))
            cines[-1][0].append(file)
            cines[-1][1].append(scores[index])
    for cine, correlations in cines:
        items = [file.item for file in cine]
        if len(cine) >= MIN_CINE_FILES and np.median(correlations) >= _MIN_MEDIAN_CORRELATION:
            yield items
        else:
            yield from ([item] for item in items)


def group_frames(
    files: Sequence[FrameFile[T]], read_signature: Callable[[T], np.ndarray | None]
) -> Iterator[list[T]]:
    """Yield the items of each cine in frame order, and every other item alone, except copies.

    `read_signature` returns an item's `compute_signature`, or None if it is damaged.
    """
    file_counts = Counter(file.series_uid for file in files)

    def get_series_key(file: FrameFile[T]) -> Hashable:
        # An anonymiser may give each file a series UID of its own.
        if file_counts[file.series_uid] == 1 and file.series_number:
            return file.directory, file.series_number, file.layout
        return file.series_uid, file.layout

    get_signature = lru_cache(2 * _PLANE_COUNT)(read_signature)
    for series in _group_by(files, get_series_key):
        for acquisition in _split_series(series):
            if len(acquisition) < MIN_CINE_FILES:
                yield from ([file.item] for file in acquisition)
            else:
                yield from _link_frames(_sort_files(acquisition), get_signature)
