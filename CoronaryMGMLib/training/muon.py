"""Muon (Jordan et al., 2024): momentum whose updates are made orthogonal.

torch's own always works in bfloat16, which is some twenty times as slow on a CPU that lacks it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from ..tensors import create_autocast

_MOMENTUM, _DECAY = 0.95, 0.1


def orthogonalize(matrices: Tensor) -> Tensor:
    """(count, rows, columns), with singular values near 1 after five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        series = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, series, matrices, beta=3.4445)
    return matrices


class Muon(torch.optim.Optimizer):
    """Its steps are as large as AdamW's at the same rate. Weights of one shape step together."""

    def __init__(self, weights: Iterable[Tensor]) -> None:
        super().__init__(weights, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        by_shape, rate = defaultdict(list), self.param_groups[0]["lr"]
        for weight in self.param_groups[0]["params"]:
            if weight.grad is not None:
                by_shape[weight.shape].append(weight)
        for shape, weights in by_shape.items():
            gradients, state = torch.stack([x.grad for x in weights]), self.state[weights[0]]
            momentum = state["momentum"] = gradients.lerp(
                state.get("momentum", 0 * gradients), _MOMENTUM
            )
            with create_autocast(gradients.device):
                updates = orthogonalize(gradients.lerp(momentum, _MOMENTUM).flatten(2))
            size = 0.2 * max(updates.shape[1:]) ** 0.5
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - rate * _DECAY).sub_(update.reshape(shape), alpha=rate * size)
