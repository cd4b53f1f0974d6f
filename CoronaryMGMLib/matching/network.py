"""Eq. 1-3: node embeddings, and the soft match of a pair of graphs."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..graph.features import DESCRIPTOR_WIDTH
from ..tensors import to_tensor
from .confidence import create_identity_calibration
from .context import CONTEXT_WIDTH, compute_context_features
from .graphs import GraphBatch
from .quality_checks import UNCALIBRATED_TRUNKS

SINKHORN_ITERATIONS = 10
_SCORE_LIMIT = 30.0  # keeps exp() within float32; it is soft, since a clamp has no gradient


@dataclass(frozen=True)
class MatcherShape:
    """The paper's d, L and C, and whether nodes also get their `compute_context_features`.

    Models before format version 3 have no `context`, and no calibration of whole trees.
    """

    width: int = 128
    intra_layers: int = 3
    cross_layers: int = 1
    context: bool = False


def normalize_sinkhorn(scores: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Eq. 2, with slack: (P, n, n) scores to a matrix whose rows and columns sum to at most 1.

    A slack row and column of score 0 take what is left, so that graphs may differ in size.
    `rows` and `columns`, (P, n), mark the real nodes. Both sides are scaled in the same step,
    so exchanging the graphs transposes the result exactly.
    """
    scores = _SCORE_LIMIT * (scores / _SCORE_LIMIT).tanh()
    kernel = scores.exp() * (rows[:, :, None] & columns[:, None])
    u, v = (1 + kernel.sum(2, True)).rsqrt(), (1 + kernel.sum(1, True)).rsqrt()
    for _ in range(SINKHORN_ITERATIONS):
        u, v = (u / (1 + (v @ kernel.mT).mT)).sqrt(), (v / (1 + u.mT @ kernel)).sqrt()
    match = u * kernel * v
    return match / torch.maximum(match.sum(2, True), match.sum(1, True)).clamp(min=1)


def _normalize_nodes(nodes: Tensor) -> Tensor:
    return F.layer_norm(nodes, nodes.shape[-1:])


class _IntraLayer(nn.Module):
    """Eq. 1. A linear map of a concatenation is a sum of linear maps, one for each part.

    The parent and the children are summed apart, since the tree is rooted.
    """

    def __init__(self, width: int) -> None:
        from torch_geometric.nn import DenseGraphConv  # takes longer to import than torch

        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.from_parent = DenseGraphConv(width, width)
        self.from_children = nn.Linear(width, width, bias=False)
        self.out = nn.Sequential(nn.ReLU(), nn.Dropout(0.1), nn.Linear(width, width))

    def forward(self, nodes: Tensor, parents: Tensor) -> Tensor:
        normalized = self.norm(nodes)
        return nodes + self.out(
            self.from_parent(normalized, parents) + self.from_children(parents.mT @ normalized)
        )


class MatchNetwork(nn.Module):
    centre: Tensor
    spread: Tensor
    calibration: Tensor
    trunk_calibration: Tensor

    def __init__(self, shape: MatcherShape) -> None:
        super().__init__()
        self.shape = shape
        width = shape.width
        self.register_buffer("centre", torch.zeros(DESCRIPTOR_WIDTH))
        self.register_buffer("spread", torch.ones(DESCRIPTOR_WIDTH))
        self.register_buffer(
            "calibration", torch.tensor(create_identity_calibration(5 if shape.context else 4))
        )
        self.register_buffer("trunk_calibration", torch.tensor(UNCALIBRATED_TRUNKS), shape.context)
        self.entry = nn.Sequential(nn.Dropout(0.15), nn.Linear(DESCRIPTOR_WIDTH, width))
        if shape.context:
            self.context = nn.Sequential(nn.Dropout(0.15), nn.Linear(CONTEXT_WIDTH, width))
        self.intra = nn.ModuleList(_IntraLayer(width) for _ in range(shape.intra_layers))
        self.cross = nn.ModuleList(
            nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, width))
            for _ in range(shape.cross_layers)
        )
        self.affinity_head = nn.Parameter(torch.eye(width))
        self.slack = nn.Parameter(torch.tensor(3.0))

    def with_weights(self, arrays: Mapping[str, np.ndarray]) -> MatchNetwork:
        """Return a copy with the weights `arrays`, or `self` if their names or shapes differ."""
        shapes = {name: array.shape for name, array in self.state_dict().items()}
        if shapes != {name: array.shape for name, array in arrays.items()}:
            return self
        network = deepcopy(self)
        network.load_state_dict({name: to_tensor(array) for name, array in arrays.items()})
        return network

    def embed(self, graphs: GraphBatch) -> Tensor:
        """Eq. 1, L times: (G, n, features) to (G, n, d)."""
        nodes = self.entry(((graphs.descriptors - self.centre) / self.spread).clamp(-5, 5))
        if self.shape.context:
            nodes = nodes + self.context(compute_context_features(graphs))
        for layer in self.intra:
            nodes = layer(nodes, graphs.parents)
        return _normalize_nodes(nodes) * graphs.node_mask[..., None]

    def _compute_affinity(
        self, left: Tensor, right: Tensor, rows: Tensor, columns: Tensor
    ) -> Tensor:
        """Eq. 2, with a symmetric A: two (P, n, d) to (P, n, n)."""
        weights = (self.affinity_head + self.affinity_head.T) / 2
        return normalize_sinkhorn(
            left @ weights @ right.mT / self.shape.width**0.5 - self.slack, rows, columns
        )

    def forward(self, nodes: Tensor, node_mask: Tensor, pairs: Tensor) -> Tensor:
        """Eq. 3, C times: the soft matches (P, n, n) of `pairs` (P, 2) among `nodes` (G, n, d)."""
        left, right = nodes[pairs[:, 0]], nodes[pairs[:, 1]]
        rows, columns = node_mask[pairs[:, 0]], node_mask[pairs[:, 1]]
        match = self._compute_affinity(left, right, rows, columns)
        for layer in self.cross:
            left, right = (
                _normalize_nodes(left + layer(torch.cat([match @ right, left], 2))),
                _normalize_nodes(right + layer(torch.cat([match.mT @ left, right], 2))),
            )
            match = self._compute_affinity(left, right, rows, columns)
        return match
