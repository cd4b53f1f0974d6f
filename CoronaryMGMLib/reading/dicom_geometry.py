"""C-arm angles, pixel spacing and pixel aspect ratio from a DICOM header.

A value that is implausible, or that another attribute contradicts, is unknown, and a remark names
the attributes.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..angiogram import Spacing, View, compute_pixel_aspect, is_plausible_spacing
from .dicom_header import get_frame_count, get_frame_header, get_numbers, get_positive_numbers

if TYPE_CHECKING:
    from pydicom import Dataset

_MAX_MAGNIFICATION = 2.5
_DETECTOR_DISTANCE_RANGE_MM = (600, 2000)
_MAX_STEP_DEGREES = 15  # between consecutive frames of a rotational acquisition
# Relative tolerances between two attributes that state the same quantity.
_FIELD_TOLERANCE, _MAGNIFICATION_TOLERANCE, _SHAPE_TOLERANCE = 0.15, 0.15, 0.04
_CALIBRATION_TOLERANCE = 0.4  # a calibration holds at the heart, which may be off the isocentre


class Geometry(NamedTuple):
    view: View | None = None
    spacing: Spacing | None = None
    remarks: tuple[str, ...] = ()
    pixel_aspect: float = 1.0


class _ContradictionError(Exception):
    """Attributes disagree, so that none of them is trusted."""


def _is_close(first: float, second: float, tolerance: float) -> bool:
    return max(first / second, second / first) <= 1 + tolerance


def _compute_angles(initial: float, increments: list[float], frame_count: int) -> np.ndarray | None:
    """Return the angle of every frame, or None if the meaning of `increments` is ambiguous.

    PS3.3 C.8.7.5.1.3 allows one step for all frames, or each frame's offset from `initial`.
    Equipment also writes each frame's step from the previous frame, or its absolute angle.
    """
    values = np.array(increments)
    if len(values) == 1 or not values.any():
        return np.asarray(initial + values[0] * np.arange(frame_count))
    steps = values[1:] if len(values) == frame_count else values
    if len(steps) != frame_count - 1:
        return None
    median = np.median(steps)
    if 0 < abs(median) <= _MAX_STEP_DEGREES and np.allclose(steps, median, 0.2):
        is_absolute = len(values) == frame_count and np.allclose(values, initial, atol=0.5)
        return values if is_absolute else initial + np.r_[0, steps.cumsum()]
    differences = np.diff(values)
    is_sweep = max((differences > 0).mean(), (differences < 0).mean()) >= 0.8
    if len(values) != frame_count or not (is_sweep or np.abs(values).max() > _MAX_STEP_DEGREES):
        return None
    return values if abs(values[0] - initial) < abs(values[0]) else initial + values


def _read_angle(header: Dataset, axis: str, frame: int, frame_count: int) -> float | None:
    keyword = f"Positioner{axis}AngleIncrement"
    initial, increments = (
        get_numbers(header, f"Positioner{axis}Angle"),
        get_numbers(header, keyword),
    )
    motion = header.get("PositionerMotion")
    if not initial or frame_count == 1 or (motion != "DYNAMIC" and not any(increments)):
        return initial[0] if initial else None
    if motion == "STATIC":
        raise _ContradictionError(f"PositionerMotion is STATIC, but {keyword} is not 0")
    angles = _compute_angles(initial[0], increments, frame_count) if increments else None
    if angles is None or np.ptp(angles) > 360:
        raise _ContradictionError(
            f"the C-arm moves, and the {len(increments)} values of {keyword} "
            f"are neither steps nor offsets of {frame_count} frames"
        )
    return float(angles[frame])


def _read_view(header: Dataset, frame: int, frame_count: int) -> View | None:
    primary, secondary = (
        _read_angle(header, axis, frame, frame_count) for axis in ("Primary", "Secondary")
    )
    if primary is None or secondary is None:
        return None
    # Equipment that does not measure its angles writes zeros.
    if not (primary or secondary or header.get("PositionerMotion") == "DYNAMIC"):
        return None
    if abs(primary) > 180 or abs(secondary) > 90:
        raise _ContradictionError(f"no C-arm stands at {primary:g} and {secondary:g} degrees")
    return View(primary, secondary)


def _read_magnification(header: Dataset, causes: list[str]) -> float | None:
    get_value = partial(get_positive_numbers, header, count=1)
    to_detector = get_value("DistanceSourceToDetector")
    to_patient = get_value("DistanceSourceToPatient") or get_value("DistanceSourceToIsocenter")
    factors = []
    for factor in get_value("EstimatedRadiographicMagnificationFactor"):
        if 1 < factor <= _MAX_MAGNIFICATION:
            factors.append(factor)
        else:
            causes.append(f"a magnification of {factor:g} is not plausible")
    if to_detector and to_patient:
        ratio, (minimum, maximum) = to_detector[0] / to_patient[0], _DETECTOR_DISTANCE_RANGE_MM
        if minimum <= to_detector[0] <= maximum and 1 < ratio <= _MAX_MAGNIFICATION:
            factors.append(ratio)
        else:
            causes.append(
                f"distances of {to_detector[0]:g} and {to_patient[0]:g} mm are not plausible"
            )
    if factors and not _is_close(factors[0], factors[-1], _MAGNIFICATION_TOLERANCE):
        raise _ContradictionError(
            f"EstimatedRadiographicMagnificationFactor is {factors[0]:.3g}, "
            f"but the distances give {factors[-1]:.3g}"
        )
    return factors[0] if factors else None


def _read_field_of_view(header: Dataset) -> list[float]:
    """Return the detector field's diameter, or its height and width, in millimetres."""
    keywords = "FieldOfViewDimensionsInFloat", "FieldOfViewDimensions"
    candidates = (get_positive_numbers(header, key, count) for key in keywords for count in (1, 2))
    return next(filter(None, candidates), [])


def _read_detector_spacing(header: Dataset) -> tuple[list[float], str]:
    """Return the millimetres between rows and columns at the detector, and their attribute."""
    shape, field = np.array([header.Rows, header.Columns]), _read_field_of_view(header)
    spacing = get_positive_numbers(header, "ImagerPixelSpacing", 2)
    if not spacing:
        derived = (field / shape).tolist() if len(field) == 2 else []
        is_square = derived and _is_close(derived[0], derived[1], _SHAPE_TOLERANCE)
        return derived if is_square else [], "FieldOfViewDimensions"
    extent = shape * spacing
    # Vendors also state a field by its diagonal.
    if field and not (
        _is_close(extent.max(), max(field), _FIELD_TOLERANCE)
        or (len(field) == 1 and _is_close(np.hypot(*extent), field[0], _SHAPE_TOLERANCE))
    ):
        raise _ContradictionError(
            f"ImagerPixelSpacing gives a field of view of {extent.max():.0f} mm, "
            f"but FieldOfViewDimensions is {max(field):g}"
        )
    return spacing, "ImagerPixelSpacing"


def _is_rounding_of(rounded: list[float], exact: list[float]) -> bool:
    return any(np.allclose(rounded, np.round(exact, digits), 0.02) for digits in (1, 2, 6))


def _list_spacings(header: Dataset, causes: list[str]) -> list[Spacing]:
    """Return every spacing that holds at the heart, the most specific first."""
    detector, detector_keyword = _read_detector_spacing(header)
    patient, spacings = get_positive_numbers(header, "PixelSpacing", 2), []
    if patient == [1, 1]:
        causes.append("a PixelSpacing of 1 mm is a placeholder")
    elif patient and detector and _is_rounding_of(patient, detector):
        causes.append("PixelSpacing only repeats the detector's")
    elif patient and detector and np.prod(patient) > np.prod(detector):
        raise _ContradictionError(
            f"PixelSpacing is {patient[0]:.3g} mm, more than the detector's {detector[0]:.3g}"
        )
    elif patient and (detector or header.get("PixelSpacingCalibrationType")):
        spacings.append(Spacing(patient[0], patient[1], "PixelSpacing"))
    elif patient:
        causes.append("PixelSpacing has no calibration type, and may hold at the detector")
    if in_beam := get_positive_numbers(header, "ObjectPixelSpacingInCenterOfBeam", 2):
        spacings.append(Spacing(in_beam[0], in_beam[1], "ObjectPixelSpacingInCenterOfBeam"))
    if detector and (factor := _read_magnification(header, causes)):
        source = f"{detector_keyword} and magnification"
        spacings.append(Spacing(detector[0] / factor, detector[1] / factor, source))
    return spacings


def _read_spacing(header: Dataset) -> Spacing | None:
    causes: list[str] = []
    plausible = []
    for spacing in _list_spacings(header, causes):
        if is_plausible_spacing(spacing, max(header.Rows, header.Columns)):
            plausible.append(spacing)
        else:
            causes.append(
                f"{spacing.row_mm:.3g} by {spacing.column_mm:.3g} mm a pixel is not plausible"
            )
    if not plausible:
        if causes:
            raise _ContradictionError(", and ".join(causes))
        return None
    first, last = plausible[0], plausible[-1]
    if not _is_close(first.mm, last.mm, _CALIBRATION_TOLERANCE):
        raise _ContradictionError(
            f"{first.mm:.3g} mm a pixel by {first.source}, but {last.mm:.3g} by {last.source}"
        )
    ratio = get_positive_numbers(header, "PixelAspectRatio", 2)
    if ratio and not _is_close(first.aspect, ratio[0] / ratio[1], _SHAPE_TOLERANCE):
        raise _ContradictionError(
            f"pixels are {first.row_mm:.3g} by {first.column_mm:.3g} mm, "
            f"but PixelAspectRatio is {ratio[0]:g} to {ratio[1]:g}"
        )
    return first


def _read_pixel_aspect(header: Dataset) -> float:
    """Return the first aspect ratio other than 1, since converters write 1 as a default."""
    keywords = (
        "PixelAspectRatio",
        "PixelSpacing",
        "ImagerPixelSpacing",
        "NominalScannedPixelSpacing",
    )
    pairs = (get_positive_numbers(header, keyword, 2) for keyword in keywords)
    aspects = (compute_pixel_aspect(*pair) for pair in pairs if pair)
    return next((aspect for aspect in aspects if aspect != 1), 1.0)


def read_geometry(header: Dataset, frame: int) -> Geometry:
    frame_header, remarks = get_frame_header(header, frame), []
    view = spacing = None
    try:
        # Functional groups state each frame's own angles.
        is_enhanced = frame_header is not header
        view = _read_view(frame_header, frame, 1 if is_enhanced else get_frame_count(header))
    except _ContradictionError as error:
        remarks.append(f"angles unknown: {error}")
    try:
        spacing = _read_spacing(frame_header)
    except _ContradictionError as error:
        remarks.append(f"millimetres unknown: {error}")
    aspect = spacing.aspect if spacing else _read_pixel_aspect(frame_header)
    return Geometry(view, spacing, tuple(remarks), aspect)
