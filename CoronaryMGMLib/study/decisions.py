"""What a reader has decided about a study as a whole. It is stored apart from the results."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..results.lesion_geometry import TreePosition
from .syntax import FeatureValue


@dataclass(frozen=True)
class ObservationKey:
    """Identifies a lesion in the case with the hash `pixels`, whatever number a rerun gives it."""

    pixels: str
    frame: int
    row: float
    column: float
    position: TreePosition


@dataclass(frozen=True)
class LesionDecision:
    """The reader's values for the lesion that `observations` show. None keeps the automatic value.

    `primary` is the observation that counts. `features` are by the keys of `syntax.FEATURES`.
    """

    observations: tuple[ObservationKey, ...] = ()
    primary: ObservationKey | None = None
    segments: tuple[str, ...] | None = None
    visual_percent: int | None = None
    features: Mapping[str, FeatureValue] = field(default_factory=dict)


@dataclass(frozen=True)
class Confirmation:
    """`reader` confirmed the SYNTAX score sheet that had this `signature`, at `time`."""

    signature: str
    reader: str
    time: str


@dataclass(frozen=True)
class StudyDecisions:
    dominance: str | None = None
    lesions: tuple[LesionDecision, ...] = ()
    diffuse_segments: tuple[str, ...] = ()
    confirmation: Confirmation | None = None
