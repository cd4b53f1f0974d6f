"""The edits that a reader makes to a case, as values that `CaseSession` applies and logs.

A new edit is a frozen dataclass with an `apply` or `apply_to_frame` method. Points are
(row, column) in the input's pixels.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np

from ..anatomy import BY_LABEL
from ..angiogram import Spacing, View
from ..errors import CoronaryMGMError
from ..imaging.cine import Cine
from ..results.branches import Branches
from ..results.codec import encode
from ..results.corrections import CaseCorrections, Corrections
from ..results.edits import apply_drawing_changes
from ..results.frame_counts import ARTERIES_BY_SIDE
from ..results.labelling import Labelling
from ..results.lesions import Point


@dataclass(frozen=True)
class EditContext:
    """What an edit reads. `get_labelling` labels a frame that is not among `labellings`."""

    cine: Cine
    corrections: CaseCorrections
    labellings: Mapping[int, Labelling]
    get_labelling: Callable[[int], Labelling]

    def get_frame_corrections(self, frame: int) -> Corrections:
        corrections = self.corrections.frames.get(frame)
        return corrections or Corrections.create_empty(self.cine.read_frame(frame).pixels.shape)

    def validate_point(self, frame: int, point: Any) -> Point:
        """Return `point` rounded to 0.01 pixels. Raise if it is outside the frame."""
        row, column = (round(float(coordinate), 2) for coordinate in point)
        rows, columns = self.get_frame_corrections(frame).pins.shape
        if not (0 <= row < rows and 0 <= column < columns):
            raise CoronaryMGMError(
                f"row {row:g}, column {column:g} is outside the frame of {rows} x {columns} pixels"
            )
        return row, column


@dataclass(frozen=True)
class Edit(ABC):
    is_undoable: ClassVar[bool] = True  # False for an edit that only selects frames

    @abstractmethod
    def apply(self, context: EditContext) -> CaseCorrections:
        """Return `context.corrections` with this edit. Raise CoronaryMGMError if it is invalid."""

    def get_log_details(self, context: EditContext) -> dict[str, Any]:
        """Return the JSON data that describes this edit in the log."""
        return {key: value for key, value in encode(self).items() if key != "frame"}


@dataclass(frozen=True)
class FrameEdit(Edit):
    """An edit of one frame's corrections."""

    frame: int

    @abstractmethod
    def apply_to_frame(self, corrections: Corrections, context: EditContext) -> Corrections: ...

    def apply(self, context: EditContext) -> CaseCorrections:
        edited = self.apply_to_frame(context.get_frame_corrections(self.frame), context)
        return replace(
            context.corrections, frames={**context.corrections.frames, self.frame: edited}
        )


@dataclass(frozen=True)
class NameBranch(FrameEdit):
    point: Point
    label: int
    downstream: bool = False

    def apply_to_frame(self, corrections: Corrections, context: EditContext) -> Corrections:
        branches = Branches(context.get_labelling(self.frame))
        branch = branches.find_branch(*self.point)
        return branches.name_branch(corrections, branch, BY_LABEL[self.label], self.downstream)


@dataclass(frozen=True)
class DeleteBranch(FrameEdit):
    point: Point

    def apply_to_frame(self, corrections: Corrections, context: EditContext) -> Corrections:
        branches = Branches(context.get_labelling(self.frame))
        return branches.delete_branch(corrections, branches.find_branch(*self.point))


@dataclass(frozen=True)
class EndSegment(FrameEdit):
    """End segment `label` at `point`. The default is the segment at `point`."""

    point: Point
    label: int | None = None

    def apply_to_frame(self, corrections: Corrections, context: EditContext) -> Corrections:
        branches = Branches(context.get_labelling(self.frame))
        branch = branches.find_branch(*self.point)
        segment = BY_LABEL[self.label] if self.label else branch.segment
        return branches.end_segment(corrections, branch, segment)


@dataclass(frozen=True)
class ExchangeSides(FrameEdit):
    """Exchange the LAD and the circumflex, with their branches."""

    def apply_to_frame(self, corrections: Corrections, context: EditContext) -> Corrections:
        return Branches(context.get_labelling(self.frame)).exchange_sides(corrections)


@dataclass(frozen=True)
class RenameSegment(FrameEdit):
    """Pin the pixels of segment `label` to `new_label`. Equal labels confirm the name."""

    label: int
    new_label: int

    def apply_to_frame(self, corrections: Corrections, context: EditContext) -> Corrections:
        labels = context.get_labelling(self.frame).labels
        current = np.where(corrections.pins > 0, corrections.pins, labels)
        region = (current == self.label) & (corrections.mask_edits >= 0)
        if not region.any():
            raise CoronaryMGMError(
                f"frame {self.frame} has no segment {BY_LABEL[self.label].title}"
            )
        return replace(
            corrections, pins=np.where(region, np.uint8(self.new_label), corrections.pins)
        )


@dataclass(frozen=True)
class MoveOstium(FrameEdit):
    point: Point

    def apply_to_frame(self, corrections: Corrections, context: EditContext) -> Corrections:
        return replace(corrections, ostium=context.validate_point(self.frame, self.point))


@dataclass(frozen=True)
class EditDrawing(FrameEdit):
    """The difference between two drawings of a frame. Names are pinned where `confirmed`."""

    before: Corrections
    after: Corrections
    confirmed: np.ndarray

    def apply_to_frame(self, corrections: Corrections, context: EditContext) -> Corrections:
        return apply_drawing_changes(corrections, self.before, self.after, self.confirmed)

    def get_log_details(self, context: EditContext) -> dict[str, Any]:
        before, after = encode(self.before), encode(self.after)
        changed_pixels = (self.before.pins != self.after.pins) | self.confirmed
        changed_pixels |= self.before.mask_edits != self.after.mask_edits
        return {
            "changed": [key for key in after if after[key] != before[key]],
            "pixel_count": int(changed_pixels.sum()),
        }


@dataclass(frozen=True)
class SetMask(FrameEdit):
    """Use `mask` as the frame's vessels. None restores the automatic segmentation."""

    mask: np.ndarray | None

    def apply_to_frame(self, corrections: Corrections, context: EditContext) -> Corrections:
        if self.mask is not None and self.mask.shape != corrections.pins.shape:
            raise CoronaryMGMError(
                f"mask has shape {self.mask.shape}; expected {corrections.pins.shape}, "
                f"the shape of frame {self.frame}"
            )
        return replace(corrections, mask=None if self.mask is None else self.mask.astype(bool))

    def get_log_details(self, context: EditContext) -> dict[str, Any]:
        return {"pixel_count": None if self.mask is None else int(np.count_nonzero(self.mask))}


@dataclass(frozen=True)
class AddFrame(FrameEdit):
    """List a frame, so that it is labelled."""

    is_undoable = False

    def apply_to_frame(self, corrections: Corrections, context: EditContext) -> Corrections:
        return corrections


@dataclass(frozen=True)
class SetKeyFrame(AddFrame):
    def apply(self, context: EditContext) -> CaseCorrections:
        if context.cine.count == 1:
            return context.corrections
        return replace(super().apply(context), key_frame=self.frame)


@dataclass(frozen=True)
class DiscardFrame(Edit):
    """Remove a frame's corrections, and stop labelling it unless the options select it."""

    frame: int

    def apply(self, context: EditContext) -> CaseCorrections:
        frames, key_frame = dict(context.corrections.frames), context.corrections.key_frame
        frames.pop(self.frame, None)
        key_frame = None if key_frame == self.frame else key_frame
        return replace(context.corrections, frames=frames, key_frame=key_frame)


@dataclass(frozen=True)
class _SetFields(Edit):
    """Assigns each of its fields to the `CaseCorrections` field of the same name."""

    def apply(self, context: EditContext) -> CaseCorrections:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(context.corrections, **values)


@dataclass(frozen=True)
class SetSpacing(_SetFields):
    spacing: Spacing | None


@dataclass(frozen=True)
class SetView(_SetFields):
    view: View | None


@dataclass(frozen=True)
class SetSide(_SetFields):
    """Name every frame as the "left" or the "right" tree. None restores the automatic choice."""

    side: str | None

    def __post_init__(self) -> None:
        if self.side not in ("left", "right", None):
            raise CoronaryMGMError(f"side is {self.side!r}; expected 'left', 'right' or None")


@dataclass(frozen=True)
class SetFrameCountRange(Edit):
    """Set the first and last frame of an artery's TIMI frame count, or with None clear them."""

    artery: str
    frames: tuple[int, int] | None

    def apply(self, context: EditContext) -> CaseCorrections:
        if self.artery not in (arteries := sum(ARTERIES_BY_SIDE.values(), ())):
            raise CoronaryMGMError(f"artery is {self.artery!r}; expected one of {arteries}")
        ranges = dict(context.corrections.frame_count_ranges)
        if self.frames is None:
            ranges.pop(self.artery, None)
        elif 0 <= self.frames[0] < self.frames[1] < context.cine.count:
            ranges[self.artery] = int(self.frames[0]), int(self.frames[1])
        else:
            raise CoronaryMGMError(
                f"frames is {self.frames}; expected 0 <= first < last < {context.cine.count}"
            )
        return replace(context.corrections, frame_count_ranges=ranges)
