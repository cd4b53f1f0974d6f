"""Positions the segments' captions on an overlay and in a slice view."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ..anatomy import OTHER
from .labelling import Labelling, SegmentSummary


class Caption(NamedTuple):
    summary: SegmentSummary
    anchor: np.ndarray  # a point on the segment
    centre: np.ndarray  # of the text


def get_caption_size(labelling: Labelling) -> int:
    return max(10, round(max(labelling.labels.shape) / 36))


def lay_out_captions(labelling: Labelling) -> list[Caption]:
    """Return a caption for each named segment, avoiding the vessels and the other captions."""
    size, shape = get_caption_size(labelling), np.array(labelling.labels.shape)
    vessels = np.concatenate([node.points[::4] for node in labelling.nodes])
    # An overlay draws a circle round each lesion, and its number above and to the left of that.
    marks = [(x.row - d * size, x.column - d * size) for x in labelling.lesions for d in (0, 1.25)]
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    directions = np.c_[np.sin(angles), np.cos(angles)]
    captions: list[Caption] = []
    for summary in sorted(labelling.segments, key=lambda summary: summary.length_px):
        if summary.segment is OTHER:
            continue
        half_size = np.array([0.6, 0.33 * len(summary.caption)]) * size
        line = summary.centreline
        anchors = line[(np.array([0.55, 0.35, 0.8]) * len(line)).astype(int)].repeat(len(angles), 0)
        centres = (anchors + np.tile(directions, (3, 1)) * (half_size + size)).clip(
            half_size, shape - half_size
        )
        clearance = half_size + 0.5 * size
        overlap_counts = (cdist(centres / clearance, vessels / clearance, "chebyshev") < 1).sum(1)
        for other in (*marks, *(caption.centre for caption in captions)):
            overlap_counts += 50 * (
                np.abs(centres - other) < half_size + np.array([0.6, 1.5]) * size
            ).all(1)
        best = overlap_counts.argmin()
        captions.append(Caption(summary, anchors[best], centres[best]))
    return captions
