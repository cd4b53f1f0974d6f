"""Measures the contrast along an artery in the frames before the one that it was traced in.

The centreline is cut into short pieces, which are registered together in each frame.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from .landmarks import ArteryPath

TRACKING_SIDE = 256  # pixels; the sizes below are on this grid
_PIECE_LENGTH = 10
_SEARCH_RADIUS = 20  # the largest motion from one frame to the next
_MAX_DRIFT = TRACKING_SIDE // 4  # from the traced frame, by panning
_MAX_BEND = 3  # the largest difference in shift between neighbouring pieces
# In units of a filled piece's contrast. Both costs fall with the square of a longer frame time.
_BEND_COST = 0.04  # per squared pixel of that difference
_MOTION_COST = 0.0015  # per squared pixel by which a piece moves against the others
_REFERENCE_FRAME_TIME_MS = 1000 / 15
_NOISE_LEVEL, _VISIBLE_LEVEL = 0.25, 0.6
_EMPTY_FRAME_COUNT = 3


class _ArteryTracker:
    """`scale` takes the coordinates of `path` to those of `image`, the frame it was traced in."""

    def __init__(self, path: ArteryPath, scale: np.ndarray, image: np.ndarray) -> None:
        piece_count = max(round(len(path.points) * scale.mean() / _PIECE_LENGTH), 1)
        indices = np.linspace(0, len(path.points) - 1, piece_count * _PIECE_LENGTH).astype(int)
        points = (path.points[indices] + 0.5) * scale - 0.5
        tangents = ndimage.gaussian_filter1d(points, 2, axis=0, order=1, mode="nearest")
        normals = tangents[:, ::-1] * (1, -1) / (np.hypot(*tangents.T)[:, None] + 1e-9)
        flanks = normals * (path.radii[indices, None] * scale.mean() + 2)
        self._samples = np.round([points, points + flanks, points - flanks]).astype(int)
        self._centre, self._shifts = np.zeros(2, int), np.zeros((piece_count, 2), int)
        padded = np.pad(image, _MAX_DRIFT, "edge")
        centre, *sides = (padded[tuple((samples + _MAX_DRIFT).T)] for samples in self._samples)
        self._polarity = np.sign((sum(sides) - 2 * centre).mean())  # -1 for white on black
        filled = self._compute_responses(image, 1).max((1, 2))
        # A piece beside another vessel responds weakly, and would amplify noise.
        distal = np.maximum.accumulate(ndimage.median_filter(filled, 5, mode="nearest")[::-1])[::-1]
        floor = np.maximum(0.7 * distal, max(0.3 * np.median(filled), 1e-9))
        self._filled = np.maximum(filled, floor)

    def _compute_responses(self, image: np.ndarray, radius: int) -> np.ndarray:
        """Return (pieces, shifts, shifts): how much darker each piece is than both its flanks."""
        padded = np.pad(self._polarity * image, _MAX_DRIFT, "edge")
        windows = sliding_window_view(padded, (2 * radius + 1,) * 2)
        corners = self._samples + self._centre + _MAX_DRIFT - radius
        corners = corners.clip(0, np.subtract(windows.shape[:2], 1))
        centre, *sides = (
            windows[tuple(points.T)].reshape(-1, _PIECE_LENGTH, *windows.shape[2:]).mean(1)
            for points in corners
        )
        return np.asarray(np.minimum(*sides) - centre)

    def measure_contrast(self, image: np.ndarray, frame_time_ms: float) -> np.ndarray:
        """Return each piece's relative contrast in `image`, the frame before the last one given."""
        responses = self._compute_responses(image, _SEARCH_RADIUS) / self._filled[:, None, None]
        steps = np.arange(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1) - self._shifts[..., None]
        stiffness = min(_REFERENCE_FRAME_TIME_MS / frame_time_ms, 1) ** 2
        costs = (stiffness * _MOTION_COST * steps**2).astype(np.float32)
        scores = responses.clip(_NOISE_LEVEL, 1) - costs[:, 0, :, None] - costs[:, 1, None]
        shifts = _find_best_shifts(scores, stiffness * _BEND_COST)
        contrast = responses[(np.arange(len(shifts)), *shifts.T)].clip(0, 1.2)
        if (is_visible := contrast > _VISIBLE_LEVEL).any():
            median_shift = np.median(shifts[is_visible], 0).astype(int)
            self._shifts = shifts - median_shift
            centre = self._centre + median_shift - _SEARCH_RADIUS
            self._centre = centre.clip(-_MAX_DRIFT, _MAX_DRIFT)
        return np.asarray(contrast)


def _find_best_shifts(scores: np.ndarray, bend_cost: float) -> np.ndarray:
    """Return the (pieces, 2) indices that maximise `scores` less the cost of bends, by Viterbi."""
    offsets = np.arange(-_MAX_BEND, _MAX_BEND + 1)
    costs = (bend_cost * offsets**2).astype(np.float32)
    neighbours = (np.arange(scores.shape[1]) + offsets[:, None]).clip(0, scores.shape[1] - 1)
    totals = [scores[0]]
    for score in scores[1:]:
        best = totals[-1]
        for _ in range(2):  # along the rows, then along the columns
            best = (best[neighbours] - costs[:, None, None]).max(0).T
        totals.append(score + best)
    shifts = [np.unravel_index(totals[-1].argmax(), scores.shape[1:])]
    for total in totals[-2::-1]:
        rows, columns = neighbours[:, shifts[-1]].T
        options = total[rows[:, None], columns] - costs[:, None] - costs
        row, column = divmod(options.argmax(), len(offsets))
        shifts.append((rows[row], columns[column]))
    return np.array(shifts[::-1])


def track_contrast(
    path: ArteryPath,
    scale: np.ndarray,
    read_image: Callable[[int], np.ndarray],
    traced_frame: int,
    frame_time_ms: float,
) -> np.ndarray:
    """Return (frames, pieces): the contrast of equal pieces of `path`, 1 being `traced_frame`'s.

    The rows run from a few frames before the contrast arrives, or from frame 0, to `traced_frame`.
    `read_image` returns a frame at `scale` times its size.
    """
    tracker, rows = _ArteryTracker(path, scale, read_image(traced_frame)), list[np.ndarray]()
    for frame in range(traced_frame, -1, -1):
        rows.insert(0, tracker.measure_contrast(read_image(frame), frame_time_ms))
        proximal_count = len(rows[0]) * path.origin // len(path.points) + 3
        levels = np.array(rows[:_EMPTY_FRAME_COUNT])[:, :proximal_count].mean(1)
        if len(levels) == _EMPTY_FRAME_COUNT and (levels < _NOISE_LEVEL).all():
            break
    return np.array(rows)
