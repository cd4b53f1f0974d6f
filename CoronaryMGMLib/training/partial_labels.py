"""Partial labels: what an annotation says of a vessel, short of its SYNTAX segment.

In a training label map, values past the anatomy's labels are codes for these. Each has a
likelihood: how readily annotators would mark a vessel so, given what it truly is.
"""

from __future__ import annotations

import numpy as np

from ..anatomy import ARTERIES, BY_LABEL, LABEL_COUNT, SAME_ARTERY, SEGMENTS, get_distal_sides

# In sets named by artery, the circumflex is the longest vessel down to its tip, many a diagonal is
# a septal, and an atrial branch or the vessel in the groove may be a marginal.
_CALLED: dict[str, dict[str, float]] = {
    "LMA": {"LMA": 1},
    "LAD": {"LAD": 1},
    "LCX": {"LCX": 1, "OM": 0.4, "PDA": 0.5},
    "D": {"D": 1, "RI": 0.5, "Other": 0.35},
    "OM": {"OM": 1, "LCX": 0.3, "PDA": 0.5, "RI": 0.5, "Other": 0.35},
}
_RARELY_OMITTED = {
    "LMA": 0.05,
    "LAD": 0.05,
    "LCX": 0.05,
    "D": 0.2,
    "OM": 0.2,
    "RI": 0.3,
    "PDA": 0.2,
}
# A vessel with no annotation, by the sides of the left tree that are annotated.
_LEFT_OUT: dict[tuple[str, ...], dict[str, float]] = {
    ("LAD",): _RARELY_OMITTED | {"LCX": 1, "OM": 1, "PDA": 1, "RI": 0.7, "Other": 1},
    ("LCX",): _RARELY_OMITTED | {"LAD": 1, "D": 1, "Other": 1},
    ("LAD", "LCX"): _RARELY_OMITTED | {"Other": 1},
    (): dict.fromkeys(ARTERIES, 1),
}
_NOT_CALLED = _RARELY_OMITTED | {"LAD": 0.1, "LCX": 0.3, "D": 0.6, "OM": 0.6, "RI": 0.7, "Other": 1}
_LEFT_OUT_OF_RIGHT = {"RCA": 0.05, "PDA": 0.2, "PLB": 0.3, "Other": 1}


def _build_row(odds: dict, other_side: str = "") -> list[float]:
    return [odds.get(s.artery, 0) * (not other_side or s.side != other_side) for s in SEGMENTS]


IN_ARTERY = {artery: code for code, artery in enumerate(ARTERIES, LABEL_COUNT)}
CALLED = {artery: code for code, artery in enumerate(_CALLED, LABEL_COUNT + len(ARTERIES))}
FIRST_LEFT_OUT = LABEL_COUNT + len(ARTERIES) + len(_CALLED)

# (code, segment). Code 0 says nothing.
LIKELIHOOD = np.r_[
    np.eye(LABEL_COUNT)[:, 1:],
    [_build_row({artery: 1}) for artery in ARTERIES],
    [_build_row(odds, "right") for odds in _CALLED.values()],
    [_build_row(odds, "right") for odds in _LEFT_OUT.values()],
    [_build_row(_NOT_CALLED, "right"), _build_row(_LEFT_OUT_OF_RIGHT, "left")],
].astype(np.float32)
# The same, forgiving a wrong segment of the right artery.
ARTERY_LIKELIHOOD = (LIKELIHOOD[:, :, None] * np.array(SAME_ARTERY)).max(1)
ARTERY_OF_CODE = np.array(["", *(SEGMENTS[best].artery for best in LIKELIHOOD[1:].argmax(1))])


def get_left_out_code(annotation: np.ndarray) -> int:
    """The code for the vessels that an annotation leaves out, or 0 if it names none."""
    codes = np.unique(annotation[annotation > 0]).tolist()
    if not codes:
        return 0
    if codes[-1] >= LABEL_COUNT:
        return len(LIKELIHOOD) - 2
    if any(BY_LABEL[code].side == "right" for code in codes):
        return len(LIKELIHOOD) - 1
    return FIRST_LEFT_OUT + list(_LEFT_OUT).index(tuple(get_distal_sides(codes)))
