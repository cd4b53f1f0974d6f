"""Estimates the diameter that a vessel would have if it were healthy."""

from __future__ import annotations

import numpy as np
from scipy.optimize import nnls

_KNOT_SPACING = 25  # diameters between changes of the taper's slope
_NARROW_RATIO, _WIDE_RATIO = 0.91, 1.2  # outside these, a diameter loses weight in the fit
_MAX_ITERATIONS, _WEIGHT_TOLERANCE = 6, 0.1


def fit_reference_diameters(
    distances: np.ndarray,
    diameters: np.ndarray,
    bifurcations: np.ndarray,
    allow_widening: bool = False,
) -> np.ndarray:
    """Fit a taper to the healthy `diameters`. It never widens, and may drop at `bifurcations`.

    `bifurcations` are distances along the vessel, and `diameters` is NaN where not measurable.
    Use `allow_widening` if the direction of flow is unknown.
    """
    is_finite = np.isfinite(diameters)
    if is_finite.sum() < 4:
        return np.full(len(distances), np.nan)
    targets, end = diameters[is_finite], distances[is_finite][-1]
    knots = np.linspace(0, end, 2 + int(end / max(np.median(targets), 1) / _KNOT_SPACING))
    clamped = distances.clip(distances[is_finite][0], end)[:, None]  # no extrapolation
    ramps = ((knots[1:] - clamped) / np.diff(knots)).clip(0, 1)
    if allow_widening:
        ramps = np.c_[ramps, clamped / end]
    basis = np.c_[np.ones(len(distances)), ramps, clamped < bifurcations]
    # Without a penalty, a drop would explain any bulge before a bifurcation.
    penalties = np.diag(np.r_[0, np.full(ramps.shape[1], 0.1), np.full(len(bifurcations), 0.7)])
    weights = np.ones(len(targets))
    for _ in range(_MAX_ITERATIONS):
        design = np.r_[basis[is_finite] * weights[:, None], penalties]
        references = basis @ nnls(design, np.r_[targets * weights, np.zeros(len(penalties))])[0]
        previous_weights = weights
        weights = np.interp(
            targets / references[is_finite].clip(1e-6),
            (_NARROW_RATIO - 0.06, _NARROW_RATIO + 0.06, _WIDE_RATIO, _WIDE_RATIO + 0.3),
            (0.03, 1, 1, 0.3),
        )
        if np.abs(weights - previous_weights).max() < _WEIGHT_TOLERANCE:
            break
    return np.asarray(references.clip(0.1))
