"""Dense, padded batches of graphs: the matcher's input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..tensors import to_tensor
from .library import AttributedGraph


@dataclass(frozen=True)
class GraphBatch:
    """Graphs padded to a common size."""

    descriptors: Tensor  # (G, n, features)
    parents: Tensor  # (G, n, n): 1 where the column is the row's parent
    node_mask: Tensor  # (G, n): False on padding
    labels: Tensor  # (G, n): 0 on padding and where unknown
    lengths: Tensor  # (G, n)

    @staticmethod
    def from_graphs(
        graphs: Sequence[AttributedGraph], device: torch.device | str = "cpu"
    ) -> GraphBatch:
        sizes = np.array([len(graph.parents) for graph in graphs])
        node_indices = np.arange(sizes.max())
        node_mask = node_indices < sizes[:, None]

        def pad_field(name: str, fill_value: int = 0) -> np.ndarray:
            values = np.concatenate([getattr(graph, name) for graph in graphs])
            padded = np.full((*node_mask.shape, *values.shape[1:]), fill_value, values.dtype)
            padded[node_mask] = values
            return padded

        return GraphBatch(
            to_tensor(pad_field("descriptors"), device).float(),
            to_tensor(pad_field("parents", -1)[..., None] == node_indices, device).float(),
            to_tensor(node_mask, device),
            to_tensor(pad_field("labels"), device).long(),
            to_tensor(pad_field("lengths"), device).float(),
        )
