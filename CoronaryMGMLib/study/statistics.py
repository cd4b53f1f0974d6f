"""Agreement statistics for two raters, each with its 95 % confidence interval."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

_QUANTILE = 0.975


class Estimate(NamedTuple):
    value: float
    lower: float
    upper: float


def compute_kappa(pairs: Sequence[tuple[Hashable, Hashable]]) -> Estimate | None:
    """Return Cohen's kappa, or None if `pairs` holds fewer than two categories.

    The variance is that of Fleiss, Cohen and Everitt, Psychol Bull 72:323 (1969).
    """
    categories = list(dict.fromkeys(category for pair in pairs for category in pair))
    if len(categories) < 2:
        return None
    counts = Counter(pairs)
    table = np.array([[counts[a, b] for b in categories] for a in categories]) / len(pairs)
    first, second = table.sum(1), table.sum(0)
    chance = first @ second
    kappa = (np.trace(table) - chance) / (1 - chance)
    influence = np.eye(len(table)) - (1 - kappa) * (second[:, None] + first)
    variance = (table * influence**2).sum() - (kappa - chance * (1 - kappa)) ** 2
    margin = stats.norm.ppf(_QUANTILE) * np.sqrt(max(variance, 0) / len(pairs)) / (1 - chance)
    return Estimate(float(kappa), float(max(kappa - margin, -1)), float(min(kappa + margin, 1)))


def compute_icc(pairs: Sequence[tuple[float, float]]) -> Estimate | None:
    """Return ICC(A,1): two-way, absolute agreement, single rater.

    See McGraw and Wong, Psychol Methods 1:30 (1996). None for fewer than three `pairs`, or if the
    subjects' means do not vary.
    """
    values, count = np.array(pairs, float), len(pairs)
    if count < 3 or not np.ptp(values.sum(1)):
        return None
    differences = values[:, 0] - values[:, 1]
    subject_mean_square = 2 * values.mean(1).var(ddof=1)
    rater_mean_square = count * differences.mean() ** 2 / 2
    error_mean_square = differences.var(ddof=1) / 2
    if not differences.any():
        return Estimate(1.0, 1.0, 1.0)
    noise = 2 * rater_mean_square + (count - 2) * error_mean_square

    def evaluate_icc(f_ratio: float) -> float:
        scaled = subject_mean_square * f_ratio
        return float(count * (scaled - error_mean_square) / (noise + count * scaled))

    icc = evaluate_icc(1)
    rater_term = 2 * icc * rater_mean_square
    error_term = (count * (1 + icc) - 2 * icc) * error_mean_square
    freedom = (rater_term + error_term) ** 2 / (rater_term**2 + error_term**2 / (count - 1))
    return Estimate(
        icc,
        evaluate_icc(1 / stats.f.ppf(_QUANTILE, count - 1, freedom)),
        evaluate_icc(stats.f.ppf(_QUANTILE, freedom, count - 1)),
    )


def compute_limits_of_agreement(pairs: Sequence[tuple[float, float]]) -> Estimate | None:
    """Return the mean of first minus second, and Bland and Altman's limits at 1.96 SD."""
    if len(pairs) < 2:
        return None
    differences = np.subtract(*np.transpose(pairs))
    bias, margin = float(differences.mean()), 1.96 * float(differences.std(ddof=1))
    return Estimate(bias, bias - margin, bias + margin)
