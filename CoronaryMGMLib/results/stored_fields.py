"""The JSON forms that several result classes share."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from ..anatomy import BY_LABEL, BY_SYNTAX, OTHER
from .codec import Stored


def _get_syntax(label: int) -> str | None:
    return BY_LABEL.get(label, OTHER).syntax or None


def _get_label(syntax: str | None) -> int:
    return (BY_SYNTAX[syntax] if syntax else OTHER).label


# A label is stored as its SYNTAX number, or null for an unnamed vessel.
Label = Annotated[int, Stored("syntax", to_json=_get_syntax, from_json=_get_label)]
Labels = Annotated[
    np.ndarray,
    Stored(
        "syntax",
        to_json=lambda labels: [*map(_get_syntax, labels)],
        from_json=lambda numbers: np.array([*map(_get_label, numbers)]),
    ),
]
PixelArray = Annotated[np.ndarray, Stored(digits=2)]
IntegerArray = Annotated[np.ndarray, Stored(digits=0)]
Probability = Annotated[float, Stored(digits=3)]
