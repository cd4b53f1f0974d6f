"""Labels the frames of one cine: single frames with their neighbours, or all filled frames."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..angiogram import Angiogram, Spacing
from ..errors import NoTreeError
from ..imaging.cine import Cine
from ..matching.temporal import track_nodes
from ..measuring.catheter import FRENCH_MM
from ..results.corrections import Corrections
from ..results.labelling import Labelling
from ..results.lesions import Lesion
from .frame_consistency import finalize_frames
from .frame_namer import FrameNamer, TracedFrame
from .lesion_identity import LabelledFrame, unify_lesions
from .lesion_tracks import KeyFrame
from .named_frame import NamedFrame
from .precontrast import select_precontrast_frames
from .segmentation_stage import FrameRequest

Progress = Callable[[float, str], None]  # receives the completed fraction and the stage's name
_Frame = NamedFrame | TracedFrame
_MIN_LENGTH_FRACTION = 0.5  # of a well-filled frame's vessel length
_MAX_GAP_FRAMES = 4  # between two labelled frames


@dataclass(frozen=True)
class CineLabeller:
    """`masks` and `corrections` are keyed by frame. `side` is the reader's choice, or empty."""

    namer: FrameNamer
    cine: Cine
    masks: Mapping[int, np.ndarray] = field(default_factory=dict)
    corrections: Mapping[int, Corrections] = field(default_factory=dict)
    side: str = ""

    def select_key_frame(self) -> int:
        """Return the first of the timeline's key frames that shows a tree."""
        key_frames = self.cine.timeline.key_frames
        for frame in key_frames if len(key_frames) > 1 else ():
            if self.namer.segment_frame(self._create_plain_request(frame)).graph:
                return frame
        return key_frames[0]

    def calibrate_on_catheter(self, frame: int, french: float) -> Cine:
        """Return the cine with the spacing from the catheter in `frame` and its companions."""
        frames = frame, *self.cine.timeline.select_companion_frames(frame)
        segmentations = map(self.namer.segment_frame, map(self._create_plain_request, frames))
        widths = [*filter(None, (result.measure_catheter_width() for result in segmentations))]
        if not widths:
            remark = "millimetres unknown: no catheter could be measured"
            return self.cine.with_geometry(None, None, remark)
        pixel_mm = french * FRENCH_MM / float(np.median(widths))
        spacing = Spacing(pixel_mm, pixel_mm, f"automatic, on a {french:g} F catheter")
        return self.cine.with_geometry(None, spacing)

    def label_frames(self, key_frame: int, others: Collection[int]) -> dict[int, Labelling]:
        """Label `key_frame`, which must show a tree, and those of the `others` that show one."""
        frames = {key_frame: self.label_frame(key_frame)}
        for frame in sorted({*others} - {key_frame}):
            with suppress(NoTreeError):
                frames[frame] = self.label_frame(frame)
        return unify_lesions(frames, key_frame)

    def label_frame(self, frame: int) -> LabelledFrame:
        """Label `frame` at full resolution, with the votes of its companion frames."""
        named, labelling = self._label_with_companions(frame)
        return LabelledFrame(labelling, named.frame_graph)

    def _label_with_companions(self, frame: int) -> tuple[NamedFrame, Labelling]:
        request, timeline = self._create_request(frame), self.cine.timeline
        named = {frame: self.namer.name_frame(request)}
        companions = timeline.select_companion_frames(frame) if request.user_mask is None else ()
        batches = [[self._create_plain_request(n, low_resolution=True)] for n in companions]
        side = named[frame].match_result.side
        for index, outcome in zip(
            companions, self.namer.name_batches(lambda: batches), strict=True
        ):
            if isinstance(outcome, NamedFrame) and outcome.match_result.side == side:
                named[index] = outcome
        return named[frame], self._finalize(named, frame)[frame](request.angiogram)

    def label_all_frames(
        self, key_frame: int, frames: Sequence[int] | None, progress: Progress
    ) -> Iterator[Labelling]:
        """Label those `frames` that show a tree. None selects the filled and the corrected ones.

        If `key_frame` shows a tree, it has the same lesions as from `label_frame`.
        """
        if frames is None:
            frames = sorted({*self.cine.timeline.with_contrast, *self.corrections})
            named = self._select_filled_frames(self._trace_frames(frames, progress))
        else:
            named = self._trace_frames(frames, progress)
        key_lesions = None
        with suppress(NoTreeError):
            named[key_frame], labelling = self._label_with_companions(key_frame)
            key_lesions = labelling.lesions + labelling.rejected_lesions
        named = dict(sorted(named.items()))
        named |= self._propagate_erasures(named, key_frame)
        factories = self._finalize(named, key_frame, key_lesions)
        for index, (frame, create_labelling) in enumerate(factories.items()):
            progress(0.7 + 0.3 * index / len(named), "Finishing")
            yield create_labelling(self.cine.read(frame))

    @cached_property
    def _precontrast(self) -> tuple[Sequence[np.ndarray], bool]:
        return select_precontrast_frames(self.cine, self.namer.segment_frame)

    def _is_automatic_key_frame(self, frame: int) -> bool:
        """Whether no better key frame shows a tree. Any other frame is the reader's choice."""
        key_frames = self.cine.timeline.key_frames
        return frame in key_frames and not any(
            self.namer.segment_frame(self._create_plain_request(better)).graph
            for better in key_frames[: key_frames.index(frame)]
        )

    def _create_plain_request(self, frame: int, low_resolution: bool = False) -> FrameRequest:
        """Return a request without masks and corrections."""
        precontrast_frames, has_early_contrast = self._precontrast
        is_key_frame = not low_resolution and self._is_automatic_key_frame(frame)
        neighbours = self.cine.timeline.select_measurement_frames(frame) if is_key_frame else ()
        return FrameRequest(
            self.cine.read(frame),
            precontrast_frames=precontrast_frames,
            neighbour_frames=[self.cine.read(index).pixels for index in neighbours],
            has_early_contrast=has_early_contrast,
            low_resolution=low_resolution,
            side=self.side,
        )

    def _create_request(self, frame: int, low_resolution: bool = False) -> FrameRequest:
        return replace(
            self._create_plain_request(frame, low_resolution),
            mask=self.masks.get(frame),
            corrections=self.corrections.get(frame),
        )

    def name_extra_frame(
        self, frame: int, low_resolution: bool = True, **changes: object
    ) -> NamedFrame | None:
        """Name `frame` with `changes` to its request. Return None if it shows no tree."""
        with suppress(NoTreeError):
            request = self._create_request(frame, low_resolution)
            return self.namer.name_frame(replace(request, **changes))  # type: ignore[arg-type]
        return None

    def _finalize(
        self,
        named: Mapping[int, _Frame],
        key_frame: int,
        key_lesions: Sequence[Lesion] | None = None,
    ) -> dict[int, Callable[[Angiogram], Labelling]]:
        frames = sorted(named)
        is_filled = [*map(self.cine.timeline.is_filled, frames)]
        key = KeyFrame(int(np.abs(np.subtract(frames, key_frame)).argmin()), key_lesions)
        factories = finalize_frames(self.namer, [named[n] for n in frames], is_filled, key)
        return dict(zip(frames, factories, strict=True))

    def _trace_frames(self, frames: Sequence[int], progress: Progress) -> dict[int, _Frame]:
        """Return those `frames` that show a tree. Raise NoTreeError if there is none."""

        def create_batches() -> Iterator[list[FrameRequest]]:
            for start in range(0, len(frames), self.namer.batch_size):
                progress(0.1 + 0.6 * start / len(frames), f"Frame {frames[start]}")
                batch = frames[start : start + self.namer.batch_size]
                yield [self._create_request(frame, low_resolution=True) for frame in batch]

        _ = self._precontrast  # computed before the prefetching threads use the network
        outcomes = dict(zip(frames, self.namer.trace_batches(create_batches), strict=True))
        errors = [error for error in outcomes.values() if isinstance(error, NoTreeError)]
        if len(errors) == len(outcomes):
            raise errors[len(errors) // 2] if errors else NoTreeError
        return {n: outcome for n, outcome in outcomes.items() if isinstance(outcome, TracedFrame)}

    def _select_filled_frames(self, named: Mapping[int, _Frame]) -> dict[int, _Frame]:
        """Keep the corrected frames and those with most of the tree, and fill short gaps."""
        lengths = {n: named[n].frame_graph.graph.lengths.sum(dtype=float) for n in named}
        min_length = _MIN_LENGTH_FRACTION * np.percentile(list(lengths.values()), 90)
        selected = {n: named[n] for n in named if lengths[n] >= min_length or named[n].corrections}
        with_contrast = self.cine.timeline.with_contrast
        for start, end in pairwise(list(selected)):
            for frame in range(start + 1, end) if end - start <= _MAX_GAP_FRAMES + 1 else ():
                if frame in with_contrast and (
                    outcome := named.get(frame)
                    or self.name_extra_frame(frame, skip_tree_check=True)
                ):
                    selected[frame] = outcome
        return dict(sorted(selected.items()))

    def _propagate_erasures(self, named: Mapping[int, _Frame], key_frame: int) -> dict[int, _Frame]:
        """Name again the frames that show a branch which the user has erased in another frame."""
        frames, is_erased = list(named), dict[int, np.ndarray]()
        for frame in frames:
            corrections = self.corrections.get(frame)
            if not corrections or not (erased_pixels := corrections.mask_edits < 0).any():
                continue
            additions = replace(corrections, mask_edits=corrections.mask_edits.clip(0))
            if unerased := self.name_extra_frame(frame, corrections=additions):
                graphs = [(unerased if n == frame else named[n]).frame_graph.nodes for n in frames]
                erased_nodes = unerased.frame_graph.compute_overlap_fractions(erased_pixels) > 0.5
                for index, nodes in track_nodes(graphs, frames.index(frame), erased_nodes).items():
                    is_erased[frames[index]] = is_erased.get(frames[index], False) | nodes
        outcomes = {
            n: self.name_extra_frame(
                n,
                low_resolution=n != key_frame,
                previous_mask=named[n].frame_graph.render_label_map(~nodes) > 0,
            )
            for n, nodes in is_erased.items()
        }
        return {frame: outcome for frame, outcome in outcomes.items() if outcome}
