"""Selects the frames of a cine that show its devices but not its arteries."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..imaging.cine import Cine
from ..segmentation.devices import IS_TRUNK
from .segmentation_stage import FrameRequest, FrameSegmentation

_MAX_TRUNK_FRACTION = 0.75  # of the key frame's trunk length


def _measure_trunk_length(segmentation: FrameSegmentation) -> float:
    nodes, sample_probabilities = (
        segmentation.graph.nodes if segmentation.graph else (),
        segmentation.prediction.maps.sample_probabilities,
    )
    return sum(
        node.length for node in nodes if sample_probabilities(node.points).mean(0) @ IS_TRUNK > 0.5
    )


def select_precontrast_frames(
    cine: Cine, segment_frame: Callable[[FrameRequest], FrameSegmentation]
) -> tuple[list[np.ndarray], bool]:
    """Return `(frames, has_early_contrast)` for device suppression.

    `frames` are the pixels of `cine.timeline.precontrast_frames`, without the trailing ones in
    which `segment_frame` detects a tree. It also detects one where there are many leads. So if it
    detects one in all, return the first with `has_early_contrast=True`, or none if its trunk length
    is at least `_MAX_TRUNK_FRACTION` of the key frame's.
    """

    def segment_at(frame: int) -> FrameSegmentation:
        return segment_frame(FrameRequest(cine.read(frame), low_resolution=True))

    frames, last_segmentation = list(cine.timeline.precontrast_frames), None
    while frames and (last_segmentation := segment_at(frames[-1])).graph:
        frames.pop()
    if frames or not last_segmentation:
        return [cine.read(frame).pixels for frame in frames], False
    if _measure_trunk_length(last_segmentation) >= _MAX_TRUNK_FRACTION * _measure_trunk_length(
        segment_at(cine.timeline.key_frames[0])
    ):
        return [], False
    return [cine.read(cine.timeline.precontrast_frames[0]).pixels], True
