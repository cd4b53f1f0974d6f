"""Eq. 4-6: cycle-consistent matches for many tuples of graphs at once."""

from __future__ import annotations

import torch
from torch import Tensor

from .assignment import solve_assignments

MIN_MATCH_SCORE = 0.02  # a node with no better match stays unmatched


def build_joint_matrix(blocks: Tensor, tuples: Tensor) -> Tensor:
    """Eq. 4: `blocks` (F, G, G, n, n) of F cases and `tuples` (T, m) to (F T, m n, m n)."""
    rows = torch.arange(blocks.shape[-1], device=blocks.device)[:, None]
    row_indices = (tuples[:, :, None, None] * blocks.shape[1] + tuples[:, None, None]) * len(
        rows
    ) + rows
    side = tuples.shape[1] * len(rows)
    return blocks.flatten(1, 3).index_select(1, row_indices.flatten()).view(-1, side, side)


def match_eig(joint: Tensor, m: int) -> Tensor:
    """Eq. 5, after MatchEIG (Maset et al., 2017): the first graph's rows, (T, m - 1, n, n).

    A branch that k graphs share gives the eigenvalue k, and a wrong match a smaller one. MatchEIG
    keeps a fixed number of eigenvectors. Here one with the eigenvalue k counts for
    (k^3 - k) / (m^2 - 1): a branch that all share in full, and one that none shares for nothing.
    So graphs may differ in size, repeated eigenvalues cannot make the result depend on node order,
    and two products give exactly what an eigendecomposition would.
    """
    n = joint.shape[1] // m
    cubic = torch.baddbmm(joint[:, :n, n:], joint[:, :n] @ joint, joint[:, :, n:], beta=-1)
    return (cubic / (m * m - 1)).unflatten(2, (m - 1, n)).movedim(2, 1).clamp(0, 1)


def round_matches(soft: Tensor) -> Tensor:
    """Eq. 6: (..., n, n) to partial permutation matrices of the same shape."""
    return solve_assignments((soft - MIN_MATCH_SCORE).flatten(0, -3)).view_as(soft)
