"""The Hungarian step for a batch of matrices."""

from __future__ import annotations

import numpy as np
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from ..tensors import to_array, to_tensor


def solve_assignments(profit: Tensor) -> Tensor:
    """The partial permutations (B, r, c) of greatest total `profit` (B, r, c).

    A row may stay unmatched at no profit.
    """
    gains = to_array(profit).clip(0)
    assignments = np.zeros_like(gains)
    for assignment, gain in zip(assignments, gains, strict=True):
        assignment[linear_sum_assignment(gain, maximize=True)] = 1
    return to_tensor(assignments * (gains > 0), profit.device)
