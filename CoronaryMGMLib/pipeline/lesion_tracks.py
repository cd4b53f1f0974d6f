"""Tracks each lesion candidate through the frames of a cine, and decides which are listed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..matching.temporal import FrameLink
from ..measuring.candidates import MERGE_DISTANCE, Candidate
from ..measuring.lesion_score import LesionScore
from ..results.lesions import Lesion

_MAX_ABSENT_FRAMES = 8
_WINDOW_FRAMES = 6  # consecutive frames that give a track's confidence

# A candidate, and the function that converts it. Few are listed, so few need converting.
LesionDetection = tuple[Candidate, Callable[[], Lesion]]


@dataclass(frozen=True)
class KeyFrame:
    """The position of the key frame among the frames, and its `lesions` if already decided."""

    index: int
    lesions: Sequence[Lesion] | None = None


@dataclass
class _Track:
    point: np.ndarray  # its predicted position in the current frame
    detections: dict[int, LesionDetection] = field(default_factory=dict)  # by frame index
    confidence: float | None = None
    number: int = 0

    @property
    def verdict(self) -> str:
        """The verdict for the frames in which the reader has not annotated it."""
        verdicts = {candidate.verdict for candidate, _ in self.detections.values()}
        if "rejected" in verdicts:
            return "rejected"
        return "accepted" if verdicts & {"accepted", "occluded"} else "candidate"


def _build_tracks(
    frames: Sequence[Sequence[LesionDetection]], links: Sequence[FrameLink]
) -> list[_Track]:
    tracks: list[_Track] = []
    for frame, detections in enumerate(frames):
        active = [track for track in tracks if frame - max(track.detections) <= _MAX_ABSENT_FRAMES]
        for track in active:
            track.point = links[frame - 1].transform_point(track.point)
        points = np.reshape([candidate.point for candidate, _ in detections], (-1, 2))
        gaps = cdist(points, np.reshape([track.point for track in active], (-1, 2)))
        pairs = zip(*linear_sum_assignment(gaps.clip(max=MERGE_DISTANCE)), strict=True)
        matches = {
            row: active[column] for row, column in pairs if gaps[row, column] < MERGE_DISTANCE
        }
        for index, detection in enumerate(detections):
            if index not in matches:
                tracks.append(matches.setdefault(index, _Track(points[index])))
            matches[index].point, matches[index].detections[frame] = points[index], detection
    return tracks


def _compute_confidence(
    track: _Track, score: LesionScore, is_filled: Sequence[bool]
) -> float | None:
    """Return the mean over the best window of filled frames, or None for a reader's own lesion.

    The worst third of a window is left out, because other vessels hide a lesion in some frames.
    """
    if any(candidate.is_user_defined for candidate, _ in track.detections.values()):
        return None
    confidences = [
        score.compute_confidence(track.detections[frame][0]) if frame in track.detections else 0
        for frame in np.flatnonzero(is_filled).tolist()
    ]
    size = min(len(confidences), _WINDOW_FRAMES)
    if not size:
        return 0.0
    windows = np.sort(sliding_window_view(confidences, size))
    return round(float(windows[:, size // 3 :].mean(1).max()), 6)


def _select_frames(
    track: _Track, score: LesionScore, is_filled: Sequence[bool], key_frame: KeyFrame
) -> dict[int, Lesion]:
    """Return the lesion in each frame that lists `track`. A key frame decides for all frames."""
    candidates = {frame: candidate for frame, (candidate, _) in track.detections.items()}
    confidence, key = track.confidence or 0, key_frame.index
    is_listed = {frame: score.is_listed(x, confidence) for frame, x in candidates.items()}
    if key in candidates and key_frame.lesions is not None:
        lesion = track.detections[key][1]()
        same = [x for x in key_frame.lesions if (x.row, x.column) == (lesion.row, lesion.column)]
        is_listed[key] = bool(same)
        if same:
            track.confidence, track.number = same[0].confidence, same[0].number
    return {
        frame: track.detections[frame][1]()
        for frame, candidate in candidates.items()
        if candidate.annotation_key
        or (
            is_filled[frame]
            and (track.verdict != "candidate" or is_listed.get(key, is_listed[frame]))
        )
    }


def _copy_measurement(source: Lesion, target: Lesion) -> Lesion:
    return replace(
        target,
        minimal=source.minimal,
        reference=source.reference,
        length=source.length,
        percents=source.percents,
        is_occlusion=source.is_occlusion,
    )


def list_lesions(
    frames: Sequence[Sequence[LesionDetection]],
    links: Sequence[FrameLink],
    is_filled: Sequence[bool],
    score: LesionScore,
    key_frame: KeyFrame,
) -> list[tuple[Lesion, ...]]:
    """Return each frame's lesions in order of number, including the rejected ones.

    A lesion has one number, segment and verdict in all frames, and the key frame's measurement
    in all that the reader has not measured. A poorly filled frame lists only annotated lesions.
    """
    tracks = _build_tracks(frames, links)
    for track in tracks:
        track.confidence = _compute_confidence(track, score, is_filled)
    selections = [(track, _select_frames(track, score, is_filled, key_frame)) for track in tracks]
    selections.sort(key=lambda pair: (key_frame.index not in pair[1], -(pair[0].confidence or 0)))
    numbers = count(max((track.number for track in tracks), default=0) + 1)
    listed: list[list[Lesion]] = [[] for _ in frames]
    for track, lesions in (selection for selection in selections if selection[1]):
        number = track.number or next(numbers)
        label = Counter(lesion.label for lesion in lesions.values()).most_common(1)[0][0]
        for frame, lesion in lesions.items():
            if key_frame.index in lesions and not lesion.set_by_user:
                lesion = _copy_measurement(lesions[key_frame.index], lesion)
            verdict = lesion.verdict if lesion.reading else track.verdict
            listed[frame].append(
                replace(
                    lesion, number=number, label=label, confidence=track.confidence, verdict=verdict
                )
            )
    return [tuple(sorted(lesions, key=lambda lesion: lesion.number)) for lesions in listed]
