"""One frame of an angiogram, with what is known of its geometry."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .errors import CoronaryMGMError

MIN_SIDE, MAX_SIDE, MAX_FRAMES = 64, 4096, 2000
MAX_VALUES = 400_000_000  # in a file that is decoded whole
USER_CALIBRATION = "user calibration"
_FIELD_RANGE_MM = (20, 450)
_MAX_PIXEL_ASPECT = 2.5
_SQUARE_TOLERANCE = 0.005


@dataclass(frozen=True)
class View:
    """C-arm angles in degrees, as in DICOM: LAO and cranial are positive."""

    primary: float
    secondary: float

    @property
    def axes(self) -> np.ndarray:
        """Rows: the frame's down and right, and the beam, in patient coordinates (LPS)."""
        a, b = np.radians([self.primary, self.secondary])
        right = [np.cos(a), np.sin(a), 0]
        beam = [np.sin(a) * np.cos(b), -np.cos(a) * np.cos(b), np.sin(b)]
        return np.array([np.cross(right, beam), right, beam])

    def compute_angle_to(self, other: View) -> float:
        return float(np.degrees(np.arccos(np.clip(self.axes[2] @ other.axes[2], -1, 1))))

    def __str__(self) -> str:
        return (
            f"{'LAO' if self.primary >= 0 else 'RAO'} {abs(self.primary):.0f} "
            f"{'CRA' if self.secondary >= 0 else 'CAU'} {abs(self.secondary):.0f}"
        )


@dataclass(frozen=True)
class Spacing:
    """Millimetres at the heart between rows and between columns, and where they come from."""

    row_mm: float
    column_mm: float
    source: str

    @staticmethod
    def from_user_calibration(pixel_mm: float, source: str = USER_CALIBRATION) -> Spacing:
        if not 0.01 <= pixel_mm <= 2:
            raise CoronaryMGMError(
                f"the calibration gives {pixel_mm:.3g} mm a pixel; it must be 0.01 to 2"
            )
        return Spacing(pixel_mm, pixel_mm, source)

    @property
    def is_user_calibration(self) -> bool:
        return self.source.startswith(USER_CALIBRATION)

    @property
    def mm(self) -> float:
        """The side of a square pixel of the same area."""
        return float(np.sqrt(self.row_mm * self.column_mm))

    @property
    def aspect(self) -> float:
        return self.row_mm / self.column_mm


def compute_pixel_aspect(height: float, width: float) -> float:
    """Return a pixel's `height` over its `width`; 1 if that is nearly 1, or implausible."""
    if not (height > 0 and width > 0):
        return 1.0
    elongation = max(height / width, width / height)
    return float(height / width) if 1 + _SQUARE_TOLERANCE < elongation <= _MAX_PIXEL_ASPECT else 1.0


def is_plausible_spacing(spacing: Spacing, longer_side: int) -> bool:
    """Return whether a frame of `longer_side` pixels at `spacing` could show a heart."""
    return (
        _FIELD_RANGE_MM[0] <= longer_side * spacing.mm <= _FIELD_RANGE_MM[1]
        and 1 / _MAX_PIXEL_ASPECT <= spacing.aspect <= _MAX_PIXEL_ASPECT
        and spacing.mm < 1
    )


@dataclass(frozen=True)
class Angiogram:
    """`pixels` is (rows, columns), row 0 on top, with contrast darker than tissue.

    `placement` takes (column, row, 0, 1) to where Slicer shows that pixel, in LPS. It is no
    calibration: only `spacing` is. `pixel_aspect` is a pixel's height over its width. It follows
    an anisotropic `spacing`, and an isotropic one is taken for the square pixel of equal area.
    """

    pixels: np.ndarray
    view: View | None = None
    spacing: Spacing | None = None
    frame: int = 0
    placement: np.ndarray = field(default_factory=lambda: np.eye(4))
    remarks: tuple[str, ...] = ()  # the header values that were rejected, and why
    pixel_aspect: float = 1.0

    def __post_init__(self) -> None:
        check_size(*self.pixels.shape)
        if not np.isfinite(self.pixels).all():
            raise CoronaryMGMError("the frame holds values that are not finite numbers")
        if (spacing := self.spacing) and spacing.aspect != 1:
            aspect = compute_pixel_aspect(spacing.row_mm, spacing.column_mm)
            object.__setattr__(self, "pixel_aspect", aspect)
        elif spacing and (stretch := self.pixel_aspect**0.5) != 1:
            spacing = Spacing(spacing.mm * stretch, spacing.mm / stretch, spacing.source)
            object.__setattr__(self, "spacing", spacing)


def check_size(rows: int, columns: int, frame_count: int = 1, min_side: int = MIN_SIDE) -> None:
    """Raise `CoronaryMGMError` if a size exceeds the documented limits."""
    if min(rows, columns) < min_side or max(rows, columns) > MAX_SIDE:
        raise CoronaryMGMError(
            f"the frame is {columns} x {rows} pixels; each side must be {MIN_SIDE} to {MAX_SIDE}"
        )
    if frame_count > MAX_FRAMES:
        raise CoronaryMGMError(f"the run has {frame_count} frames; the limit is {MAX_FRAMES}")
