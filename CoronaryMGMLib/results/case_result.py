"""The inputs and the output of labelling one case."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..angiogram import Spacing
from ..options import Options
from .codec import compute_json_hash, encode
from .corrections import CaseCorrections, ComparedByValue, Corrections
from .labelling import Labelling


@dataclass(frozen=True, eq=False)
class CaseOptions(ComparedByValue):
    """The options that a case is labelled with. They are stored with its result.

    `masks` are the vessel masks by frame that `--masks` gave, `mask_corrections` the segment names
    set in them, and `mask_hash` the hash of their file.
    """

    labeller: Options = field(default_factory=Options)
    frame: int | None = None
    all_frames: bool = False
    spacing: Spacing | None = None
    catheter_french: float | None = None
    masks: Mapping[int, np.ndarray] = field(default_factory=dict)
    mask_corrections: CaseCorrections = field(default_factory=CaseCorrections)
    mask_hash: str | None = None


@dataclass(frozen=True)
class CaseRequest:
    """Everything except the pixels that determines a case's result."""

    corrections: CaseCorrections = field(default_factory=CaseCorrections)
    options: CaseOptions = field(default_factory=CaseOptions)

    @cached_property
    def id(self) -> str:
        """A hash of the request, without the device, which does not affect the result."""
        options = replace(self.options, labeller=replace(self.options.labeller, device="auto"))
        return compute_json_hash([self.corrections.id, encode(options)])

    @cached_property
    def frame_corrections(self) -> Mapping[int, Corrections]:
        """The corrections that apply to each frame: the reader's, over those of the masks."""
        return self.corrections.merge_onto(self.options.mask_corrections).frames

    @property
    def key_frame(self) -> int | None:
        """The requested key frame, or None if it is chosen automatically."""
        frames = self.corrections.frames
        masked = (
            () if self.options.all_frames else (n for n in frames if frames[n].mask is not None)
        )
        candidates = self.options.frame, self.corrections.key_frame, *sorted(masked)
        return next((frame for frame in candidates if frame is not None), None)

    @property
    def listed_frames(self) -> set[int]:
        """The frames that are labelled in addition to the key frame."""
        return {*self.corrections.frames, *self.options.masks}


@dataclass(frozen=True)
class CaseResult:
    """The labelled frames of a case.

    `request_id` is the `CaseRequest.id` that it was computed for, and `setup_id` a hash of the
    release, the model and the libraries. Either is empty if it is unknown.
    """

    labellings: Mapping[int, Labelling]
    key_frame: int
    request_id: str = ""
    setup_id: str = ""
