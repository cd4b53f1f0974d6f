"""Finds the first and last frames of the TIMI frame count, with no pass of the network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import ndimage

from ..errors import CoronaryMGMError
from ..imaging.cine import Cine
from ..imaging.grid import Grid, resize_plane
from ..results.frame_counts import ARTERIES_BY_SIDE, FrameCount
from ..results.labelling import NamedNode
from .contrast_tracking import TRACKING_SIDE, track_contrast
from .landmarks import FrameCountError, find_artery_path

_OPACIFIED = 0.4  # of the way from a piece's contrast when empty to its contrast when filled
_MAX_EMPTY_CONTRAST, _MIN_FILLED_CONTRAST = 0.3, 0.55  # as fractions of the traced frame's
_RISE = 0.12  # of the artery's mean contrast, which shows that the injection has begun
_MAX_HIDDEN_PIECES = 3  # at the origin, where the catheter looks like contrast
_FILLING_PIECES = 0.5  # how far the front is past the origin once it touches both borders there
_MAX_CIRCUMFLEX_CRANIAL_DEGREES = 15
CONTRAST_LOST = "the contrast could not be followed to the landmark"
_STARTS_FILLED = "the run starts with contrast in the artery"


def _find_arrival(fronts: np.ndarray, position: float) -> int:
    """Return the row that best divides those with the front before `position` from the rest."""
    return int(np.r_[0, np.where(fronts > position, -1, 1).cumsum()].argmax())


def _find_frame_range(contrast: np.ndarray, origin: float, landmark: float) -> tuple[int, int]:
    """Return the rows of `contrast` in which the front passes two positions, given in pieces."""
    start = int(origin)
    levels = contrast[:, start:].mean(1)
    empty = np.median(contrast[: max(int(np.argmax(levels > levels.min() + _RISE)) - 1, 1)], 0)
    margins = _OPACIFIED * (contrast[-1] - empty).clip(0)
    votes = (contrast - empty - margins).clip(-margins, margins)
    is_dark = contrast[0, start:] > _MAX_EMPTY_CONTRAST
    first_clear = start + int(is_dark.argmin())
    fronts = first_clear + np.c_[np.zeros(len(votes)), votes[:, first_clear:].cumsum(1)].argmax(1)
    first = _find_arrival(fronts, max(origin + _FILLING_PIECES, first_clear, 1))
    last = _find_arrival(fronts, landmark)
    # Pieces that are dark from the start are the catheter only if they stay so for some frames.
    dark_count = int(is_dark[: _MAX_HIDDEN_PIECES + 2].sum())
    if dark_count > _MAX_HIDDEN_PIECES or first < 1 + 2 * (dark_count > 0):
        raise FrameCountError(_STARTS_FILLED)
    if not first < last < len(fronts) - 1 or levels[last:-1].mean() < _MIN_FILLED_CONTRAST:
        raise FrameCountError(CONTRAST_LOST)
    return first, last


def measure_frame_counts(
    cine: Cine, frame: int, nodes: Sequence[NamedNode], side: str
) -> tuple[FrameCount, ...]:
    """Return a count for each artery of the `side` tree. `nodes` are the graph of `frame`."""
    counts = [FrameCount(artery, cine.frame_time_ms) for artery in ARTERIES_BY_SIDE.get(side, ())]
    if cine.count == 1:
        return tuple(replace(count, failure="a still image shows no flow") for count in counts)
    if not (frame_time_ms := cine.frame_time_ms):
        return tuple(counts)
    angiogram = cine.read(frame)
    grid, view = Grid.from_pixels(angiogram.pixels), angiogram.view
    small_shape = tuple(round(side * TRACKING_SIDE / max(grid.shape)) for side in grid.shape)

    @cache
    def read_image(index: int) -> np.ndarray:
        image = resize_plane(cine.read(index).pixels, small_shape)
        return np.asarray(ndimage.gaussian_filter(image, 0.6))

    def measure_artery(count: FrameCount) -> FrameCount:
        if count.artery == "LCX" and view and view.secondary > _MAX_CIRCUMFLEX_CRANIAL_DEGREES:
            return replace(count, failure="other branches hide the landmark in a cranial view")
        try:
            path = find_artery_path(nodes, count.artery, grid)
            contrast = track_contrast(
                path, np.divide(small_shape, grid.shape), read_image, frame, frame_time_ms
            )
            pieces = np.array([path.origin, path.landmark]) * contrast.shape[1] / len(path.points)
            first, last = _find_frame_range(contrast, *pieces)
        except CoronaryMGMError as error:  # a FrameCountError, or a damaged frame
            return replace(count, failure=str(error))
        offset = frame + 1 - len(contrast)
        return replace(count, first_frame=offset + first, last_frame=offset + last)

    return share_first_frame([measure_artery(count) for count in counts])


def share_first_frame(counts: Sequence[FrameCount]) -> tuple[FrameCount, ...]:
    """Both left arteries start at one bifurcation, and foreshortening only delays its detection."""
    if any(count.failure == _STARTS_FILLED for count in counts):
        return tuple(FrameCount(x.artery, x.frame_time_ms, failure=_STARTS_FILLED) for x in counts)
    first_frame = min((x.first_frame for x in counts if x.first_frame is not None), default=None)
    return tuple(x if x.failure else replace(x, first_frame=first_frame) for x in counts)
