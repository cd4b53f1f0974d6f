"""Gives a lesion one number and one verdict in frames of a cine that were labelled separately."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..matching.temporal import CentrelineSamples, link_frames
from ..results.labelling import Labelling
from ..results.lesions import Lesion
from .graph_extraction import FrameGraph

_MAX_DISTANCE = 20  # working pixels between two frames' positions of a lesion, after registration


@dataclass(frozen=True)
class LabelledFrame:
    labelling: Labelling
    graph: FrameGraph

    @property
    def lesions(self) -> tuple[Lesion, ...]:
        return self.labelling.lesions + self.labelling.rejected_lesions

    @property
    def points(self) -> np.ndarray:
        """(n, 2): the positions of `lesions` on the working grid."""
        points = np.reshape([(lesion.row, lesion.column) for lesion in self.lesions], (-1, 2))
        return self.graph.grid.to_working(points)


def _match_lesions(source: LabelledFrame, target: LabelledFrame) -> list[tuple[int, int]]:
    """Return the index pairs into `source.lesions` and `target.lesions` of the same lesion."""
    if not (source.lesions and target.lesions):
        return []
    link = link_frames(*(CentrelineSamples.from_nodes(x.graph.nodes) for x in (source, target)))
    distances = cdist([*map(link.transform_point, source.points)], target.points)
    pairs = zip(*linear_sum_assignment(distances.clip(max=_MAX_DISTANCE)), strict=True)
    return [(first, second) for first, second in pairs if distances[first, second] < _MAX_DISTANCE]


def unify_lesions(frames: Mapping[int, LabelledFrame], key_frame: int) -> dict[int, Labelling]:
    """Renumber the lesions after the key frame's, and extend a verdict to the other frames.

    A lesion that the reader has annotated in a frame keeps that frame's verdict.
    """
    numbers = {key_frame: [lesion.number for lesion in frames[key_frame].lesions]}
    new_numbers = count(max(numbers[key_frame], default=0) + 1)
    for frame in sorted(frames.keys() - {key_frame}):
        matched: dict[int, int] = {}
        for other in numbers:
            for index, other_index in _match_lesions(frames[frame], frames[other]):
                if numbers[other][other_index] not in matched.values():
                    matched.setdefault(index, numbers[other][other_index])
        indices = range(len(frames[frame].lesions))
        numbers[frame] = [matched.get(index) or next(new_numbers) for index in indices]
    lesions = {
        frame: [
            replace(lesion, number=number)
            for lesion, number in zip(frames[frame].lesions, numbers[frame], strict=True)
        ]
        for frame in sorted(frames)
    }
    annotated = [lesion for frame in lesions for lesion in lesions[frame] if lesion.reading]
    annotated = [lesion for lesion in annotated if lesion.verdict != "measured"]
    rejected = {lesion.number for lesion in annotated if lesion.verdict == "rejected"}
    verdicts = {x.number: "rejected" if x.number in rejected else "accepted" for x in annotated}

    labels = {x.number: x.label for n in reversed(numbers) for x in lesions[n]}  # the key frame's

    def unify(lesion: Lesion) -> Lesion:
        verdict = lesion.verdict if lesion.reading else verdicts.get(lesion.number, lesion.verdict)
        return replace(lesion, verdict=verdict, label=labels[lesion.number])

    return {n: frames[n].labelling.with_lesions(map(unify, lesions[n])) for n in lesions}
