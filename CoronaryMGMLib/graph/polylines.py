"""Many centrelines in one array, so that an operation on all of them is one numpy call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

_HEADING_POINTS = 14


class Polylines:
    """`points` is the concatenation of `lines`, each (n, 2) or (n, 3): row, column and radius."""

    def __init__(self, lines: Sequence[np.ndarray]) -> None:
        self.points = np.concatenate(lines)
        self.sizes = np.array([len(line) for line in lines])
        self.starts = self.sizes.cumsum() - self.sizes
        self.line_indices = np.repeat(np.arange(len(lines)), self.sizes)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Return, for each line, a view of the `values` of its points."""
        bounds = zip(self.starts.tolist(), self.sizes.tolist(), strict=True)
        return [values[start : start + size] for start, size in bounds]

    def compute_means(self, values: np.ndarray) -> np.ndarray:
        """Reduce (points, channels) `values` to (lines, channels)."""
        return np.asarray(np.add.reduceat(values, self.starts, dtype=float) / self.sizes[:, None])

    def apply_filter(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        values: np.ndarray,
        radius: int,
        mode: Literal["nearest", "reflect"],
    ) -> np.ndarray:
        """Apply a filter of `radius` along axis 0 to each line's `values`, with scipy's `mode`."""
        padded_sizes = self.sizes + 2 * radius
        lines = np.repeat(np.arange(len(self.sizes)), padded_sizes)
        sizes = self.sizes[lines]
        positions = np.arange(len(lines)) - self.starts[lines] - (2 * lines + 1) * radius
        if mode == "nearest":
            sources = positions.clip(0, sizes - 1)
        else:
            sources = np.minimum(positions % (2 * sizes), (-1 - positions) % (2 * sizes))
        return function(values[self.starts[lines] + sources])[positions == sources]

    def compute_headings(self) -> np.ndarray:
        """Return each line's initial unit direction, beyond the bifurcation at its start."""
        first = np.minimum(self.points[self.starts, 2].astype(int), self.sizes // 3)
        last = np.minimum(first + _HEADING_POINTS, self.sizes - 1)
        offsets = self.points[self.starts + last, :2] - self.points[self.starts + first, :2]
        return np.asarray(offsets / (np.hypot(*offsets.T) + 1e-9)[:, None])
