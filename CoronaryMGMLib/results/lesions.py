"""Lesions and a reader's annotations. Coordinates and sizes are in the input's pixels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from ..anatomy import BY_LABEL
from ..angiogram import Spacing
from .codec import Stored
from .rows import LesionRow
from .stored_fields import Label, PixelArray

Point = tuple[float, float]  # row and column
HEALTHY_DIAMETER_RATIO = 0.9  # of the reference diameter, at which a narrowing ends
MIN_LESION_PERCENT, SIGNIFICANT_PERCENT = 25, 50


def compute_percent(minimal: float | None, reference: float | None) -> int | None:
    """Return the diameter stenosis as a whole percentage, or None if a size is unknown.

    This is the only place that rounds it. An open lumen never gives 100, which means occluded.
    """
    if minimal is None or not reference:
        return None
    return min(max(round(100 * (1 - minimal / reference)), 0), 99)


@dataclass(frozen=True)
class LesionAnnotation:
    """A reader's input on one lesion. `verdict` is 'accepted', 'rejected' or 'occluded'.

    `ends` bound a stretch to measure, and the lumen's edges pass through the points in `edges`.
    """

    verdict: str = "accepted"
    ends: tuple[Point, ...] = ()
    edges: tuple[Point, ...] = ()
    proximal: Point | None = None  # where the reference is taken
    distal: Point | None = None

    @property
    def modified_fields(self) -> tuple[str, ...]:
        values = {
            "ends": self.ends,
            "edges": self.edges,
            "reference": self.proximal or self.distal,
            "occlusion": self.verdict == "occluded",
        }
        return tuple(name for name, value in values.items() if value)

    def map_points(self, transform: Callable[[Any], Point]) -> LesionAnnotation:
        """Return a copy with `transform` applied to every point."""
        ends, edges = (tuple(map(transform, points)) for points in (self.ends, self.edges))
        proximal, distal = (point and transform(point) for point in (self.proximal, self.distal))
        return replace(self, ends=ends, edges=edges, proximal=proximal, distal=distal)


@dataclass(frozen=True)
class Contour:
    """The measured cross-sections. `marks` are the indices of the two reference points."""

    centres: PixelArray
    normals: Annotated[np.ndarray, Stored(digits=3)]
    diameters: PixelArray  # NaN where not measurable
    references: PixelArray
    marks: tuple[int, int]

    def compute_edges(self, sizes: np.ndarray) -> np.ndarray:
        """Return (2, n, 2) points: both edges of a lumen with the diameters `sizes`."""
        return np.array(
            [self.centres + side * self.normals * sizes[:, None] for side in (-0.5, 0.5)]
        )


@dataclass(frozen=True)
class Lesion:
    """A lesion, positioned at its narrowest point. Sizes are None if it is not measurable.

    `percents` are its stenoses in the frames that it was measured in, if there are several.
    """

    label: Label
    row: float
    column: float
    minimal: Annotated[float | None, Stored("minimal_diameter_px")]
    reference: Annotated[float | None, Stored("reference_diameter_px")]
    length: Annotated[float | None, Stored("length_px")]
    number: Annotated[int, Stored("lesion")] = 0  # from 1, and the same in each frame of a run
    confidence: float | None = None  # that it is a lesion; unknown before 0.3.0
    verdict: str = "candidate"  # or a reader's: "accepted", "occluded", "measured", "rejected"
    set_by_user: tuple[str, ...] = ()
    reading: Point | None = None  # the key of the reader's annotation
    contour: Contour | None = None
    percents: tuple[float, ...] = ()
    is_occlusion: bool = False  # proposed, or recorded by a reader

    def __post_init__(self) -> None:
        if self.verdict == "occluded":
            object.__setattr__(self, "is_occlusion", True)

    @property
    def percent(self) -> int | None:
        return 100 if self.is_occlusion else compute_percent(self.minimal, self.reference)

    @property
    def is_stenosis(self) -> bool:
        """Whether it counts in scores. A reader's measurement of a smooth vessel does not."""
        return self.verdict not in ("measured", "rejected")

    @property
    def percent_sd(self) -> float | None:
        """The standard deviation of `percents`, or None if it was measured in a single frame."""
        return float(np.std(self.percents, ddof=1)) if len(self.percents) > 1 else None

    @property
    def spread_text(self) -> str:
        if self.percent is None or self.is_occlusion:
            return ""
        if self.percent_sd is None:
            return "single frame"
        return f"± {self.percent_sd:.0f} over {len(self.percents)} frames"

    @property
    def caption(self) -> str:
        return f"{self.number}: " + ("?" if self.percent is None else f"{self.percent}%")

    def to_row(self, spacing: Spacing | None) -> LesionRow:
        segment, has_spread = BY_LABEL[self.label], len(self.percents) > 1
        diameters = {"minimal_diameter": self.minimal, "reference_diameter": self.reference}
        return LesionRow(
            name=segment.name,
            syntax=segment.syntax or None,
            artery=segment.artery,
            row=round(self.row, 1),
            column=round(self.column, 1),
            percent_diameter=self.percent,
            **convert_to_both_units(diameters | {"length": self.length}, spacing),
            lesion=self.number,
            confidence=round_optional(self.confidence, 3),
            verdict=self.verdict,
            set_by_user=list(self.set_by_user),
            percent_median=round(float(np.median(self.percents)), 1) if has_spread else None,
            percent_sd=round_optional(self.percent_sd, 1),
            frames_seen=len(self.percents) if has_spread else None,
        )

    def columns(self, spacing: Spacing | None) -> dict[str, Any]:
        """Return `to_row(spacing)` as a dict."""
        return vars(self.to_row(spacing))


def round_optional(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)


def convert_to_both_units(
    sizes: Mapping[str, float | None], spacing: Spacing | None
) -> dict[str, Any]:
    return {
        f"{name}_{unit}": None if size is None or not factor else round(size * factor, 2)
        for unit, factor in (("px", 1), ("mm", spacing and spacing.mm))
        for name, size in sizes.items()
    }
