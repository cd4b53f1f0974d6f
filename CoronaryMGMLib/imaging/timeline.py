"""The contrast filling of a cine over time, and its end-diastolic frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .grid import resize_plane

_SIDE = 128
_MIN_BEAT_FRAMES, _MIN_CINE_FRAMES = 4, 12  # frames
_MAX_KEY_FRAMES, _MAX_PRECONTRAST_FRAMES = 5, 3
# Levels of fill: no contrast yet, some of a tree, enough for lesions, and enough for a key frame.
_PRECONTRAST_FILL, _EARLY_FILL, _LESION_FILL, _KEY_FRAME_FILL = 0.06, 0.1, 0.5, 0.7


@dataclass(frozen=True)
class Timeline:
    """`fill` goes from 0 before the contrast to 1, and is NaN where a frame is damaged.

    `key_frames` are the frames that are best to label, the first choice first.
    `precontrast_frames` are a few from before the contrast.
    """

    fill: np.ndarray
    key_frames: tuple[int, ...]
    precontrast_frames: tuple[int, ...] = ()

    @property
    def with_contrast(self) -> list[int]:
        return list(np.flatnonzero(self.fill > _EARLY_FILL).tolist())

    def is_filled(self, frame: int) -> bool:
        return bool(self.fill[frame] >= _LESION_FILL)

    def select_companion_frames(self, frame: int) -> list[int]:
        """Two filled frames, near enough to follow the tree into them."""
        near = (frame + step for step in (-2, 2, -1, 1))
        filled = [n for n in near if 0 <= n < len(self.fill) and self.is_filled(n)]
        return filled[:2] if self.is_filled(frame) else []

    def select_measurement_frames(self, frame: int) -> list[int]:
        """Return the four filled frames nearest to `frame`, for measuring its vessels."""
        nearby = (frame + sign * step for step in range(1, 5) for sign in (-1, 1))
        return [n for n in nearby if 0 <= n < len(self.fill) and self.is_filled(n)][:4]


def compute_black_tophat(pixels: np.ndarray) -> np.ndarray:
    """Return the black top-hat of the downsampled frame, which responds to thin dark structures."""
    small = resize_plane(pixels, (_SIDE, _SIDE))
    return np.asarray(ndimage.grey_closing(small, 7) - small)[8:-8, 8:-8]


def compute_timeline(tophats: Sequence[np.ndarray | None], r_waves: Sequence[int] = ()) -> Timeline:
    """`tophats` holds each frame's `compute_black_tophat`, or None if the frame is damaged."""
    intact = np.flatnonzero([tophat is not None for tophat in tophats])
    stack = np.array([tophat for tophat in tophats if tophat is not None])
    # Motion spreads a vessel's contrast, and so lowers this energy.
    energy = np.interp(np.arange(len(tophats)), intact, np.square(stack).mean((1, 2)))
    is_long = len(intact) >= _MIN_CINE_FRAMES
    smoothed = ndimage.median_filter(energy, 5, mode="mirror") if is_long else energy
    peak = int(smoothed.argmax())
    baseline = smoothed[: peak + 1].min()
    # A cine that starts filled has no baseline, and one that starts half filled overstates it.
    floor = min(baseline if baseline < 0.8 * smoothed[peak] else 0, 0.5 * smoothed[peak])
    level = (smoothed - floor) / (smoothed[peak] - floor + 1e-12) + (not smoothed.any())
    fill = np.full(len(tophats), np.nan)
    fill[intact] = (ndimage.grey_closing(level, 5) if is_long else level)[intact]
    is_at_baseline = np.maximum(energy, smoothed) <= baseline + _PRECONTRAST_FILL * (
        smoothed[peak] - baseline
    )
    precontrast = [
        n
        for n in intact.tolist()
        if baseline < 0.95 * smoothed[peak] and n < peak and is_at_baseline[n]
    ]
    sample_indices = np.unique(
        np.linspace(0, 0.8 * (len(precontrast) - 1), _MAX_PRECONTRAST_FRAMES).round().astype(int)
    )

    ranked = sorted(intact.tolist(), key=lambda n: -min(energy[n], 1.3 * smoothed[n]))
    beats = [n for n in r_waves if n in intact]
    if is_long and not beats:
        beats = intact[find_end_diastoles(stack, fill[intact])].tolist()
    key_frames = sorted((n for n in beats if fill[n] >= _KEY_FRAME_FILL), key=lambda n: -fill[n])[
        :3
    ]
    for frame in ranked:
        if (
            all(abs(frame - key) > len(intact) // 16 for key in key_frames)
            and len(key_frames) < _MAX_KEY_FRAMES
        ):
            key_frames.append(frame)
    return Timeline(
        fill,
        tuple(key_frames),
        tuple(precontrast[i] for i in sample_indices) if precontrast else (),
    )


def _estimate_expansion(first: np.ndarray, second: np.ndarray) -> float:
    """Return the relative change in scale from `first` to `second` (Lucas-Kanade)."""
    rows, columns = np.indices(first.shape) - (len(first) - 1) / 2
    middle = (first + second) / 2
    down, across = np.gradient(middle)
    terms = [down * rows + across * columns, down, across, down * columns - across * rows, middle]
    design = np.reshape(terms, (len(terms), -1))
    normal = design @ design.T
    normal += 1e-6 * np.diag(normal.diagonal()) + 1e-12 * np.eye(len(terms))
    return float(np.linalg.solve(normal, design @ (first - second).ravel())[0])


def estimate_heart_size(stack: np.ndarray) -> np.ndarray:
    """Return the log of the tree's size in each frame, without the slow trend of filling."""
    moving = (stack - np.percentile(stack[:: 1 + len(stack) // 16], 30, 0)).clip(0)
    half = moving.reshape(len(stack), -1, 2, moving.shape[2] // 2, 2).mean((2, 4))
    smooth = ndimage.gaussian_filter(half, (0, 1.5, 1.5))
    size = np.r_[0, [*map(_estimate_expansion, smooth, smooth[1:])]]
    return np.asarray((size - ndimage.gaussian_filter1d(size, 12)).cumsum())


def find_end_diastoles(stack: np.ndarray, fill: np.ndarray) -> np.ndarray:
    """Return the indices of the local maxima of `estimate_heart_size`."""
    from scipy.signal import find_peaks  # it is slow to import

    size = estimate_heart_size(stack)
    amplitude = np.std((size - ndimage.gaussian_filter1d(size, 8))[fill >= _LESION_FILL])
    return np.asarray(find_peaks(size, distance=_MIN_BEAT_FRAMES, prominence=1.2 * amplitude)[0])
