"""Logistic calibration: from vote probabilities to the probability of a correct label."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit, logit

from ..anatomy import SAME_ARTERY
from ..graph.features import PROBABILITIES
from .library import AttributedGraph
from .quality_checks import is_detached


def create_identity_calibration(feature_count: int) -> list[list[float]]:
    """Return coefficients that leave the vote probability unchanged."""
    return [[1.0] + [0.0] * (feature_count - 1)] * 2


def compute_confidence_features(
    vote_probabilities: np.ndarray, labels: np.ndarray, parents: np.ndarray, graph: AttributedGraph
) -> np.ndarray:
    """Return (nodes, 2, 5) features, for the artery and for the segment.

    They are the log-odds of the vote and of the image network, the log length, a constant 1, and
    whether the node is detached from the ostium. Models before format version 3 lack the last.
    """
    class_masks = np.stack([np.array(SAME_ARTERY), np.eye(len(SAME_ARTERY))], 1)[labels - 1]
    log_odds = [
        logit((class_masks * probabilities[:, None]).sum(2).clip(0.005, 0.995))
        for probabilities in (vote_probabilities[:, 1:], graph.descriptors[:, PROBABILITIES])
    ]
    log_length = np.log(graph.lengths.astype(float).clip(5, 200) / 50)[:, None]
    return np.stack(
        np.broadcast_arrays(*log_odds, log_length, 1.0, is_detached(parents)[:, None]), 2
    )


def fit_logistic(
    features: np.ndarray, is_correct: np.ndarray, weights: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Fit a coefficient per column of `features`, with an L2 penalty towards `prior`."""
    weights = weights / weights[weights > 0].mean()

    def compute_loss(coefficients: np.ndarray) -> float:
        log_likelihood = log_expit(np.where(is_correct, 1, -1) * (features @ coefficients))
        return float(((coefficients - prior) ** 2).sum() - log_likelihood @ weights)

    return np.asarray(minimize(compute_loss, prior).x)
