"""Reads a user's edits from a segmentation in a scene or in a file.

What a segmentation shows is a `Corrections` that sets every pixel: a drawing. The user's edits are
the difference between two drawings.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..anatomy import OTHER, Colour, Segment, find_segment, get_tagged_segment, identify_segment
from .corrections import Corrections, UserSegment


@dataclass(frozen=True)
class DrawnSegment:
    """A Slicer segment on one frame."""

    name: str
    tags: Mapping[str, str]
    colour: Colour
    region: np.ndarray


def is_unnamed(name: str) -> bool:
    """Whether a segment was added in Segment Editor, and left with the name that it got there."""
    return bool(re.fullmatch(r"Segment_\d+", name))


def compute_region_checksum(region: np.ndarray) -> str:
    return f"{zlib.crc32(np.packbits(region).tobytes()):08x}"


def create_drawing(labels: np.ndarray, corrections: Corrections | None = None) -> Corrections:
    """Return the drawing of `labels`, with the names, colours and segments in `corrections`."""
    corrections, present_labels = (
        corrections or Corrections.create_empty(labels.shape),
        set(labels[labels > 0].tolist()),
    )
    return Corrections(
        labels,
        np.where(labels > 0, np.int8(1), np.int8(-1)),
        names={label: name for label, name in corrections.names.items() if label in present_labels},
        colours={
            label: colour
            for label, colour in corrections.colours.items()
            if label in present_labels
        },
        user_segments=corrections.user_segments,
    )


def get_drawing_labels(drawing: Corrections) -> np.ndarray:
    """Return the label map of `drawing`. A vessel that was painted with no name is `OTHER`."""
    unnamed = (drawing.mask_edits > 0) & (drawing.pins == 0)
    return np.where(unnamed, OTHER.label, drawing.pins).astype(np.uint8)


def read_drawing(segments: Iterable[DrawnSegment], written: np.ndarray) -> Corrections:
    """Where segments overlap, the one that differs from the `written` labels is the later paint."""
    labels, unnamed = np.zeros(written.shape, np.uint8), np.zeros(written.shape, bool)
    names, colours, user_segments = {}, {}, dict[str, UserSegment]()
    for drawn in (drawn for drawn in segments if drawn.region.any()):
        if segment := identify_segment(drawn.name, drawn.tags):
            labels[drawn.region & ((labels == 0) | (labels == written))] = segment.label
            if _has_custom_name(drawn, segment):
                names[segment.label] = drawn.name
            if segment is get_tagged_segment(drawn.tags) and drawn.colour != segment.colour:
                colours[segment.label] = drawn.colour
        elif is_unnamed(drawn.name):
            unnamed |= drawn.region
        else:
            previous_mask = user_segments[drawn.name].mask if drawn.name in user_segments else False
            user_segments[drawn.name] = UserSegment(drawn.colour, drawn.region | previous_mask)
    unnamed &= (labels == 0) | (labels == written)
    labels[unnamed] = 0
    vessels = np.where((labels > 0) | unnamed, np.int8(1), np.int8(-1))
    return Corrections(labels, vessels, names=names, colours=colours, user_segments=user_segments)


def _has_custom_name(drawn: DrawnSegment, segment: Segment) -> bool:
    return not find_segment(drawn.name) and drawn.name != segment.meaning


def apply_drawing_changes(
    corrections: Corrections | None, before: Corrections, after: Corrections, confirmed: np.ndarray
) -> Corrections:
    """Return `corrections` plus the differences between the drawings `before` and `after`.

    Unchanged pixels are pinned too where `confirmed`, or if their segment has a new custom name.
    """
    renamed_labels = [
        label for label, name in after.names.items() if before.names.get(label) != name
    ]
    is_pinned = confirmed | np.isin(after.pins, renamed_labels)
    return after.merge_onto(corrections, replace(before, pins=before.pins * ~is_pinned))
