"""The corrected TIMI frame count: Gibson et al., Circulation 93:879 (1996)."""

from __future__ import annotations

from dataclasses import dataclass

ARTERIES_BY_SIDE = {"left": ("LAD", "LCX"), "right": ("RCA",)}
_STANDARD_FRAME_TIME_MS = 1000 / 30
_LAD_CORRECTION = 1.7


@dataclass(frozen=True)
class FrameCount:
    """Contrast fills the origin of `artery` in `first_frame` and its landmark in `last_frame`.

    `failure` says why a frame is unknown.
    """

    artery: str
    frame_time_ms: float | None = None
    first_frame: int | None = None
    last_frame: int | None = None
    failure: str = ""
    is_set_by_user: bool = False

    @property
    def uncorrected_count(self) -> float | None:
        """The transit time in frames at 30 a second."""
        if self.first_frame is None or self.last_frame is None or not self.frame_time_ms:
            return None
        transit_ms = (self.last_frame - self.first_frame) * self.frame_time_ms
        return round(transit_ms / _STANDARD_FRAME_TIME_MS, 1)

    @property
    def corrected_count(self) -> float | None:
        count = self.uncorrected_count
        return round(count / _LAD_CORRECTION, 1) if count and self.artery == "LAD" else count

    @property
    def reason(self) -> str:
        """Why there is no count, or an empty string."""
        return self.failure or ("" if self.frame_time_ms else "the file has no frame time")
