"""Orientation stage: undoes rotation, mirroring and inversion, and rejects non-angiograms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..angiogram import Angiogram
from ..errors import NoTreeError
from ..imaging.grid import Grid
from ..imaging.pose import POSES, get_stored_pose
from ..segmentation.inference import FINE_SIDE, NETWORK_SIDE, VesselMaps, run_batch
from ..segmentation.network import INVERTED, MIRRORED, NO_TREE, SEVERAL_VIEWS, VesselNetwork

_CONFIDENT_UPRIGHT_PROBABILITY = 0.9  # above this, no other orientation is tried
_MIN_CANDIDATE_PROBABILITY = 0.03  # a less probable orientation is not tried
_MIN_CLASS_PROBABILITY = 0.5
_MAX_ATTEMPTS = 4
# The prior that a frame is stored upright, as the log-odds that another orientation must exceed.
_MIN_LOG_ODDS = 7
_C_ARM_LOG_ODDS = 3  # added for a frame with gantry angles
_MAX_RIVAL_LOG_ODDS = 4  # between this and the prior, a frame is refused as ambiguous
_MIN_MONTAGE_ASPECT_RATIO = 1.4


class Rival(NamedTuple):
    """The best other orientation that shows an upright tree, and the evidence for it."""

    image_class: int
    log_odds: float


@dataclass(frozen=True)
class OrientedPrediction:
    """A working `frame` on its `grid`, which undoes any pose, and the network's `maps` for it."""

    grid: Grid
    frame: np.ndarray
    maps: VesselMaps
    rival: Rival | None = None

    @property
    def orientation_confidence(self) -> float:
        """A factor for the names' confidences, below 1 if the image favours another orientation."""
        return float(min(1, 2 * expit(-self.rival.log_odds))) if self.rival else 1.0

    @property
    def is_upright_tree(self) -> bool:
        return (
            self.get_class_probability(0) > _MIN_CLASS_PROBABILITY
            and self.get_class_probability(NO_TREE) < 1 - _CONFIDENT_UPRIGHT_PROBABILITY
        )

    def get_class_probability(self, image_class: int) -> float:
        """Models before format version 3 classify every image as an upright angiogram (class 0)."""
        log_probabilities = self.maps.image_class_log_probabilities
        return (
            float(image_class == 0)
            if log_probabilities is None
            else float(np.exp(log_probabilities[image_class]))
        )

    @property
    def no_tree_error(self) -> NoTreeError | None:
        if self.get_class_probability(SEVERAL_VIEWS) > _MIN_CLASS_PROBABILITY:
            return NoTreeError("the picture holds several views; crop it to one")
        if self.get_class_probability(NO_TREE) > _MIN_CLASS_PROBABILITY:
            return NoTreeError()
        if self.rival:
            is_upright = (
                self.rival.image_class == MIRRORED or self.rival.log_odds < _MAX_RIVAL_LOG_ODDS
            )
        else:
            is_upright = self.get_class_probability(0) >= 1 - _CONFIDENT_UPRIGHT_PROBABILITY
        if not is_upright:
            return NoTreeError("no upright coronary tree found; is it turned or mirrored?")
        return None


def _generate_candidate_grids(
    prediction: OrientedPrediction, pixels: np.ndarray, drawn_mask: np.ndarray
) -> Iterator[Grid]:
    """Yield the grids on which the frame may be upright, in descending probability."""
    for image_class in sorted(
        range(1, INVERTED + 1), key=prediction.get_class_probability, reverse=True
    ):
        if prediction.get_class_probability(image_class) < _MIN_CANDIDATE_PROBABILITY:
            return
        if image_class == INVERTED:
            inverted_grid = Grid.from_pixels(pixels, drawn_mask, not prediction.grid.inverted)
            yield replace(
                inverted_grid, pose=prediction.grid.pose, pixel_aspect=prediction.grid.pixel_aspect
            )
        else:
            yield replace(prediction.grid, pose=POSES[image_class].compose(prediction.grid.pose))


def _detect_montage(network: VesselNetwork, prediction: OrientedPrediction) -> OrientedPrediction:
    """Classify an oblong frame again, padded to a square as montages are in training."""
    frame, longest_side = prediction.frame, max(prediction.frame.shape)
    if (
        prediction.maps.image_class_log_probabilities is None
        or longest_side < _MIN_MONTAGE_ASPECT_RATIO * min(frame.shape)
    ):
        return prediction
    margins = [((longest_side - side) // 2,) * 2 for side in frame.shape]
    padded = np.pad(frame, margins, constant_values=frame.mean())
    (maps,) = run_batch(network, [padded], NETWORK_SIDE)
    square = replace(
        prediction,
        maps=replace(
            prediction.maps, image_class_log_probabilities=maps.image_class_log_probabilities
        ),
    )
    return (
        square
        if square.get_class_probability(SEVERAL_VIEWS) > _MIN_CLASS_PROBABILITY
        else prediction
    )


def _get_relative_class(view: Grid, upright: Grid) -> int:
    """Return the class that a frame has on the grid `view`, if it is upright on `upright`."""
    if view.inverted != upright.inverted:
        return INVERTED
    return next(i for i, pose in enumerate(POSES) if pose.compose(view.pose) == upright.pose)


def _compute_log_odds(first: OrientedPrediction, second: OrientedPrediction) -> float:
    """Return the evidence of both predictions that `first`, and not `second`, is upright."""

    def compute_log_likelihood(upright: OrientedPrediction) -> float:
        return sum(
            np.log(view.get_class_probability(_get_relative_class(view.grid, upright.grid)) + 1e-9)
            for view in (first, second)
        )

    return compute_log_likelihood(first) - compute_log_likelihood(second)


def _overcomes_prior(
    candidate: OrientedPrediction, stored: OrientedPrediction, angiogram: Angiogram
) -> bool:
    # A left lateral view looks like the mirror image of a right oblique one, and is far commoner.
    if _get_relative_class(stored.grid, candidate.grid) == MIRRORED:
        return False
    min_log_odds = _MIN_LOG_ODDS + _C_ARM_LOG_ODDS * (angiogram.view is not None)
    return _compute_log_odds(candidate, stored) > min_log_odds


def _search_orientation(
    network: VesselNetwork, stored: OrientedPrediction, angiogram: Angiogram, drawn_mask: np.ndarray
) -> OrientedPrediction:
    """Return `stored`, unless the evidence for another pose or polarity overcomes the prior."""
    if stored.get_class_probability(0) >= _CONFIDENT_UPRIGHT_PROBABILITY:
        return stored
    pixels, tried, rivals = angiogram.pixels, [stored.grid], []
    pending = list(_generate_candidate_grids(stored, pixels, drawn_mask))
    while pending and len(tried) <= _MAX_ATTEMPTS:
        if (grid := pending.pop(0)) in tried:
            continue
        tried.append(grid)
        frame = grid.compute_working_frame(pixels)
        candidate = OrientedPrediction(grid, frame, run_batch(network, [frame])[0])
        pending += _generate_candidate_grids(candidate, pixels, drawn_mask)
        if candidate.is_upright_tree:
            rivals.append(candidate)
            if candidate.get_class_probability(
                0
            ) >= _CONFIDENT_UPRIGHT_PROBABILITY and _overcomes_prior(candidate, stored, angiogram):
                break
    accepted = [rival for rival in rivals if _overcomes_prior(rival, stored, angiogram)]
    best = max(accepted, key=lambda rival: _compute_log_odds(rival, stored), default=stored)
    if not (rivals := [rival for rival in rivals if rival is not best]):
        return best
    rival = max(rivals, key=lambda rival: _compute_log_odds(rival, best))
    return replace(
        best,
        rival=Rival(_get_relative_class(best.grid, rival.grid), _compute_log_odds(rival, best)),
    )


def predict_with_orientation(
    network: VesselNetwork,
    angiograms: Sequence[Angiogram],
    drawn_masks: Sequence[np.ndarray],
    longest_side: int = FINE_SIDE,
) -> list[OrientedPrediction]:
    """Run the network on each frame, upright. Cropping keeps all pixels of `drawn_masks`."""
    pixels = [angiogram.pixels for angiogram in angiograms]
    grids = [
        replace(
            Grid.from_angiogram(angiogram, drawn_mask),
            pose=get_stored_pose(angiogram.placement),
        )
        for angiogram, drawn_mask in zip(angiograms, drawn_masks, strict=True)
    ]
    frames = [*map(Grid.compute_working_frame, grids, pixels)]
    maps = run_batch(network, frames, longest_side)
    predictions = (
        _detect_montage(network, item) for item in map(OrientedPrediction, grids, frames, maps)
    )
    return [
        _search_orientation(network, *item)
        for item in zip(predictions, angiograms, drawn_masks, strict=True)
    ]
