"""The Gensini score, Am J Cardiol 51:606 (1983), without its modifiers for collaterals."""

from __future__ import annotations

from collections.abc import Sequence

_SEVERITY_BY_MAX_PERCENT = ((0, 0), (25, 1), (50, 2), (75, 4), (90, 8), (99, 16), (100, 32))
_RIGHT_DOMINANT_FACTORS = {"5": 5, "6": 2.5, "7": 1.5, "11": 2.5} | dict.fromkeys(
    ("10", "10a", "14", "14a", "14b", "16", "16a", "16b", "16c"), 0.5
)
_FACTORS = {
    "right": _RIGHT_DOMINANT_FACTORS,
    "left": _RIGHT_DOMINANT_FACTORS | {"11": 3.5, "13": 2},
}


def score_gensini_lesion(segments: Sequence[str], percent: float, dominance: str) -> float:
    """Return the severity of `percent` times the largest factor among `segments`."""
    severity = next(points for limit, points in _SEVERITY_BY_MAX_PERCENT if percent <= limit)
    return float(severity * max(_FACTORS[dominance].get(number, 1) for number in segments))
