"""A sequence of frames that are decoded on demand, with its fingerprint and its key frame."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256

import numpy as np

from ..angiogram import Angiogram, Spacing, View
from ..errors import CoronaryMGMError
from .surround import find_angiogram_box
from .timeline import Timeline, compute_black_tophat, compute_timeline

_MAX_CALIBRATION_DIFFERENCE = 0.1  # neighbouring French sizes differ by 12 to 25 %


def _compare_calibrations(spacing: Spacing | None, header_spacing: Spacing | None) -> list[str]:
    """Return a remark if `spacing` disagrees with `header_spacing`, which it overrides."""
    if not (spacing and header_spacing) or header_spacing.is_user_calibration:
        return []
    difference = abs(spacing.mm / header_spacing.mm - 1)
    if difference <= _MAX_CALIBRATION_DIFFERENCE:
        return []
    return [
        f"millimetres differ by {100 * difference:.0f} % from the header's: {spacing.mm:.3f} mm a "
        f"pixel by {spacing.source}, but {header_spacing.mm:.3f} by {header_spacing.source}; "
        "check the catheter's French size or the pixel size"
    ]


@dataclass(frozen=True)
class Cine:
    """`read` decodes one of the `count` frames. A still image is a cine of one frame.

    `study` is a pseudonymous id, or empty. `r_waves` are the frame indices of the ECG's beats.
    `identifiers` are header values that must not appear in a case's name.
    With a `cached_timeline`, only the frames that are needed are read.
    `read_fingerprint_pixels` returns a frame without the display steps that are not part of a
    case's identity, such as shutters. The default is the pixels of `read`.
    """

    count: int
    read: Callable[[int], Angiogram]
    study: str = ""
    r_waves: tuple[int, ...] = ()
    identifiers: tuple[str, ...] = field(default=(), repr=False)
    cached_timeline: Timeline | None = None
    frame_time_ms: float | None = None
    read_fingerprint_pixels: Callable[[int], np.ndarray] | None = None

    def compute_fingerprint(self) -> str:
        """Return a hash of all frames, independent of the file type and of a decoder's offset."""
        *_, fingerprint = self.generate_fingerprints(0)
        return fingerprint

    def generate_fingerprints(self, start: int) -> Iterator[str]:
        """Yield the fingerprint of the frames from `start` to each later frame."""
        state = sha256()
        read_pixels = self.read_fingerprint_pixels or (lambda index: self.read(index).pixels)
        for index in range(start, self.count):
            try:
                pixels = read_pixels(index).astype(np.float32)
            except CoronaryMGMError:
                if self.count == 1:
                    raise
                pixels = np.zeros((1, 1), np.float32)  # the other frames may still be of use
            state.update(repr(pixels.shape).encode() + (pixels - pixels.min()).tobytes())
            yield state.hexdigest()[:16]

    def read_first_intact_frame(self) -> Angiogram:
        """Return the first frame that decodes, or raise the error of frame 0."""
        for index in range(self.count):
            with suppress(CoronaryMGMError):
                return self.read(index)
        return self.read(0)

    def with_geometry(self, view: View | None, spacing: Spacing | None, *remarks: str) -> Cine:
        """Return the same frames with `view` and `spacing`, where those are not None."""

        def read(index: int) -> Angiogram:
            frame = self.read(index)
            frame_remarks = [
                x for x in frame.remarks if not (spacing and x.startswith("millimetres"))
            ]
            return replace(
                frame,
                view=view or frame.view,
                spacing=spacing or frame.spacing,
                remarks=(*frame_remarks, *_compare_calibrations(spacing, frame.spacing), *remarks),
            )

        return replace(self, read=read, cached_timeline=self.timeline)

    def read_frame(self, index: int | None = None) -> Angiogram:
        """Frame `index`, from 0, or else the key frame."""
        if index is None:
            index = self.get_key_frame()
        if not 0 <= index < self.count:
            raise CoronaryMGMError(
                f"there is no frame {index}: frames run from 0 to {self.count - 1}"
            )
        return self.read(index)

    def get_key_frame(self) -> int:
        """A well-filled frame at the end of diastole."""
        return self.timeline.key_frames[0]

    @cached_property
    def timeline(self) -> Timeline:
        if self.cached_timeline or self.count == 1:
            return self.cached_timeline or Timeline(np.ones(1), (0,))
        box = find_angiogram_box(self.read_first_intact_frame().pixels) or ...
        tophats: list[np.ndarray | None] = [None] * self.count
        for index in range(self.count):
            with suppress(CoronaryMGMError):
                tophats[index] = compute_black_tophat(self.read(index).pixels[box])
        return compute_timeline(tophats, self.r_waves)
