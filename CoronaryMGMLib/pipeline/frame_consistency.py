"""Makes the names and lesions of neighbouring frames consistent, and creates their results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ..angiogram import Angiogram
from ..matching.temporal import link_consecutive_frames
from ..results.labelling import Labelling
from .frame_namer import FrameNamer, TracedFrame, limit_blas_threads
from .label_propagation import propagate_labels
from .lesion_tracks import KeyFrame, list_lesions
from .named_frame import NamedFrame


@limit_blas_threads
def finalize_frames(
    namer: FrameNamer,
    frames: Sequence[NamedFrame | TracedFrame],
    is_filled: Sequence[bool],
    key_frame: KeyFrame,
) -> list[Callable[[Angiogram], Labelling]]:
    """Return, for each of `frames` in time order, a function that creates its labelling."""
    links = link_consecutive_frames([frame.frame_graph.nodes for frame in frames])
    named = propagate_labels(namer, frames, links)
    detections = [frame.lesion_detections for frame in named]
    lesions = list_lesions(detections, links, is_filled, namer.model.lesions, key_frame)
    return [
        partial(frame.create_labelling, namer.provenance, frame_lesions, has_contrast)
        for frame, frame_lesions, has_contrast in zip(named, lesions, is_filled, strict=True)
    ]
