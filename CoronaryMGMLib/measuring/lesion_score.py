"""Decides which lesion candidates are listed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ..results.lesions import MIN_LESION_PERCENT, SIGNIFICANT_PERCENT
from .candidates import Candidate

# The limits of a certain stenosis, over `_WINDOW` cross-sections on each side of its minimum.
_WINDOW = 15
_MIN_SHOULDER, _MIN_SHOULDER_RATIO = 6, 0.55  # pixels (about 1.5 mm), and of the other shoulder
_MAX_MINIMAL_RATIO = 0.6  # of the narrower shoulder
_MAX_RELATIVE_ERROR = 0.09  # of the reference
_MAX_TURN = 1.5  # radians


def compute_features(candidate: Candidate) -> np.ndarray:
    """Return the inputs of `LesionScore`, in the order of its weights."""
    return np.array(
        [
            logit(np.clip(candidate.peak_probability, 0.01, 0.99)),
            np.log(candidate.probability_sum / 10 + 0.1),
            (candidate.percent or 0) / 25,
            candidate.percent is None,
            np.log(min(candidate.calibre, 12) / 8),
            1,
        ]
    )


def is_certain(candidate: Candidate) -> bool:
    """Whether it is a significant stenosis between two similar lumens, and clearly measured.

    A centreline that passes from one vessel to another narrows too, but turns or overlaps there.
    """
    if candidate.minimal is None or (candidate.percent or 0) < SIGNIFICANT_PERCENT:
        return False
    vessel, (narrower, wider) = candidate.vessel, sorted(candidate.shoulders)
    window = slice(max(candidate.index - _WINDOW, 0), candidate.index + _WINDOW + 1)
    return bool(
        narrower >= max(_MIN_SHOULDER, _MIN_SHOULDER_RATIO * wider)
        and candidate.minimal <= _MAX_MINIMAL_RATIO * narrower
        and vessel.is_measurable[window].mean() > 0.9
        and vessel.errors[window].mean() <= _MAX_RELATIVE_ERROR * candidate.calibre
        and vessel.compute_turn(window) <= _MAX_TURN
    )


def is_too_mild(candidate: Candidate) -> bool:
    """Whether it measures under `MIN_LESION_PERCENT`."""
    return candidate.percent is not None and candidate.percent < MIN_LESION_PERCENT


@dataclass(frozen=True)
class LesionScore:
    """A logistic model on `compute_features`, and the lowest confidence that is listed.

    Model files store both fields by name. The default suits a network with no lesion head.
    """

    weights: tuple[float, ...] = (0, 0, 2.5, -2, 3, -5.5)
    least: float = 0.5

    def compute_confidence(self, candidate: Candidate) -> float:
        """Return the probability that `candidate` is a lesion."""
        if candidate.is_occlusion:
            return self.least
        return float(expit(compute_features(candidate) @ self.weights))

    def is_listed(self, candidate: Candidate, confidence: float) -> bool:
        """Whether `candidate` is listed, given its `confidence` over one or more frames."""
        return not is_too_mild(candidate) and (confidence >= self.least or is_certain(candidate))
