"""The TIMI frame counts of a case: from its graph, and then as the reader has set them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..anatomy import get_main_side
from ..imaging.cine import Cine
from ..measuring.frame_count import CONTRAST_LOST, measure_frame_counts, share_first_frame
from ..results.frame_counts import FrameCount
from ..results.labelling import Labelling, NamedNode
from .cine_labeller import CineLabeller

# If the contrast reaches a landmark less than the first of these times before the key frame, it may
# still be advancing. The arteries are then traced in a frame that is up to the second time later.
_SETTLING_MS, _RETRACE_DELAY_MS = 300, 700


def _get_side(nodes: Sequence[NamedNode]) -> str:
    return get_main_side((node.label for node in nodes), (node.compute_length() for node in nodes))


def _select_later_frame(cine: Cine, key_frame: int, counts: Sequence[FrameCount]) -> int | None:
    last_frames = [count.last_frame for count in counts if count.last_frame is not None]
    last_frames += [key_frame for count in counts if count.failure == CONTRAST_LOST]
    if not cine.frame_time_ms or not last_frames:
        return None
    if (key_frame - max(last_frames)) * cine.frame_time_ms >= _SETTLING_MS:
        return None
    stop = min(key_frame + 1 + round(_RETRACE_DELAY_MS / cine.frame_time_ms), cine.count)
    return max(filter(cine.timeline.is_filled, range(key_frame + 2, stop)), default=None)


def _measure_counts(
    labeller: CineLabeller, labelling: Labelling, side: str
) -> Sequence[FrameCount]:
    cine, key_frame = labeller.cine, labelling.frame
    counts = measure_frame_counts(cine, key_frame, labelling.nodes, side)
    frame = _select_later_frame(cine, key_frame, counts)
    corrections = labeller.corrections.get(key_frame)
    if frame is None or (corrections and corrections.pins.any()):  # the reader's names must count
        return counts
    named = labeller.name_extra_frame(frame)
    if not named or _get_side(named.nodes) != side:
        return counts
    later_counts = measure_frame_counts(cine, frame, named.nodes, side)
    pairs = zip(counts, later_counts, strict=True)
    return share_first_frame([count if later.failure else later for count, later in pairs])


def add_frame_counts(
    labeller: CineLabeller, labelling: Labelling, user_ranges: Mapping[str, tuple[int, int]]
) -> Labelling:
    """Return the key frame's `labelling` with its counts. `user_ranges` are frames by artery."""
    counts = _measure_counts(labeller, labelling, labeller.side or _get_side(labelling.nodes))
    return replace(
        labelling,
        frame_counts=tuple(
            FrameCount(count.artery, count.frame_time_ms, *frames, is_set_by_user=True)
            if (frames := user_ranges.get(count.artery))
            else count
            for count in counts
        ),
    )
