"""MRML nodes as a view of a `CaseSession`. Runs in desktop Slicer and on slicer-core."""

from .result import Result
from .tasks import label_cine, label_volume

CineResult = Result  # the console's name for the result of a whole cine

__all__ = ["CineResult", "Result", "label_cine", "label_volume"]
