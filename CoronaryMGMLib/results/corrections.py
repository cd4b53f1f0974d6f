"""A reader's work on a case, stored by frame and by position, apart from any computed result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from ..anatomy import Colour
from ..angiogram import Spacing, View
from .codec import Stored, compute_json_hash, encode
from .lesions import LesionAnnotation, Point


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(_are_equal(first[k], second[k]) for k in first)
    return bool(first == second)


class ComparedByValue:
    """Equality for dataclasses that hold arrays."""

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and all(
            _are_equal(getattr(self, member.name), getattr(other, member.name))
            for member in fields(self)  # type: ignore[arg-type]
        )


def _merge_values(source: Any, target: Any, base: Any) -> Any:
    """Return `source` if it differs from `base`, and else `target`. Mappings merge per key."""
    if not isinstance(source, Mapping):
        return target if _are_equal(source, base) else source
    merged = {
        key: _merge_values(source.get(key), target.get(key), base.get(key))
        for key in {**target, **base, **source}
    }
    return {key: value for key, value in merged.items() if value is not None}


def _merge_fields(source: Any, target: Any, base: Any, **merged: Any) -> Any:
    """Merge three dataclass instances field by field, except for the fields in `merged`."""
    for name in {member.name for member in fields(source)} - set(merged):
        merged[name] = _merge_values(*(getattr(value, name) for value in (source, target, base)))
    return replace(source, **merged)


@dataclass(frozen=True, eq=False)
class UserSegment(ComparedByValue):
    """A region that the user has drawn and that is not a vessel, such as calcium."""

    colour: Colour
    mask: np.ndarray


@dataclass(frozen=True)
class NoteAnchor:
    """A cell in a user's table column. Its row is the segment or lesion at `point`."""

    table: str  # "segments" or "lesions"
    heading: str
    point: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Corrections(ComparedByValue):
    """The corrections of one frame, in the input's pixel grid."""

    pins: np.ndarray  # the label that the user gave each pixel, or 0
    mask_edits: np.ndarray  # 1 where the user added vessel, -1 where they erased it
    ostium: Point | None = None
    mask: np.ndarray | None = None  # the user's vessel mask, to which `mask_edits` apply
    names: Mapping[int, str] = field(default_factory=dict)  # by label, such as "culprit"
    colours: Mapping[int, Colour] = field(default_factory=dict)
    user_segments: Annotated[Mapping[str, UserSegment], Stored("own_segments")] = field(
        default_factory=dict
    )
    notes: Mapping[NoteAnchor, str] = field(default_factory=dict)
    readings: Mapping[Point, LesionAnnotation] = field(default_factory=dict)  # oldest first

    @staticmethod
    def create_empty(shape: tuple[int, ...]) -> Corrections:
        return Corrections(np.zeros(shape, np.uint8), np.zeros(shape, np.int8))

    @property
    def is_empty(self) -> bool:
        return self == Corrections.create_empty(self.pins.shape)

    def merge_onto(
        self, target: Corrections | None, base: Corrections | None = None
    ) -> Corrections:
        """Return a three-way merge: `target` plus every value in which `self` differs from `base`.

        `self` wins conflicts. Pins and mask edits merge per pixel, and mappings per key. None
        means no corrections.
        """
        empty = Corrections.create_empty(self.pins.shape)
        target, base = target or empty, base or empty
        is_changed = (self.pins != base.pins) | (self.mask_edits != base.mask_edits)
        pins = np.where(is_changed, self.pins, target.pins)
        mask_edits = np.where(is_changed, self.mask_edits, target.mask_edits)
        merged: Corrections = _merge_fields(self, target, base, pins=pins, mask_edits=mask_edits)
        return merged

    def apply_to(self, mask: np.ndarray) -> np.ndarray:
        return np.asarray((mask | (self.mask_edits > 0) | (self.pins > 0)) & (self.mask_edits >= 0))


@dataclass(frozen=True)
class CaseCorrections:
    """The corrections of a case. Every frame in `frames` is labelled, even an empty one."""

    frames: Mapping[int, Corrections] = field(default_factory=dict)
    key_frame: int | None = None
    spacing: Spacing | None = None  # the user's calibration
    view: View | None = None
    side: str | None = None  # "left" or "right"
    # By artery: the first and the last frame of its TIMI frame count.
    frame_count_ranges: Mapping[str, tuple[int, int]] = field(default_factory=dict)

    @cached_property
    def id(self) -> str:
        """A hash of the contents."""
        return compute_json_hash(encode(self))

    @property
    def without_frame_selection(self) -> CaseCorrections:
        """These corrections without the key frame and the frames that are only listed."""
        frames = {frame: value for frame, value in self.frames.items() if not value.is_empty}
        return replace(self, frames=frames, key_frame=None)

    def merge_onto(
        self, target: CaseCorrections, base: CaseCorrections | None = None
    ) -> CaseCorrections:
        """Return a three-way merge, as `Corrections.merge_onto` does for one frame."""
        base, frames = base or CaseCorrections(), {}
        if target == base:
            return self
        for frame, example in {**target.frames, **base.frames, **self.frames}.items():
            source = self.frames.get(frame) or Corrections.create_empty(example.pins.shape)
            merged = source.merge_onto(target.frames.get(frame), base.frames.get(frame))
            is_listed = _merge_values(*(frame in case.frames for case in (self, target, base)))
            if is_listed or not merged.is_empty:
                frames[frame] = merged
        merged_case: CaseCorrections = _merge_fields(self, target, base, frames=frames)
        return merged_case
