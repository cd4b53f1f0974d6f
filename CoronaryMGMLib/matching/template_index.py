"""A library's templates, embedded once and kept on the device."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..anatomy import OTHER
from ..graph.features import PROBABILITIES
from ..tensors import to_tensor
from .graphs import GraphBatch
from .library import AttributedGraph
from .network import MatchNetwork

_CHUNK_SIZE = 64  # templates padded to one size
MAX_MATCHED_NODES = 72  # nodes of a graph


def select_matched_nodes(graph: AttributedGraph) -> np.ndarray:
    """Return up to `MAX_MATCHED_NODES` indices: labelled nodes, then long, probable arteries."""
    is_labelled = (graph.labels > 0) & (graph.labels != OTHER.label)
    artery_probability = 1.05 - graph.descriptors[:, PROBABILITIES][:, OTHER.label - 1].astype(
        float
    )
    return np.sort(
        np.lexsort((-artery_probability * graph.lengths, ~is_labelled))[:MAX_MATCHED_NODES]
    )


class TemplateIndex:
    """`graphs` must be sorted by node count, to minimise the padding in each chunk."""

    @torch.no_grad()
    def __init__(self, network: MatchNetwork, graphs: Sequence[AttributedGraph]) -> None:
        self.network, self.device = network, network.centre.device
        self.matched = [*map(select_matched_nodes, graphs)]
        self.sizes = np.array([*map(len, self.matched)])
        self.chunks, packed = [], []
        for first in range(0, len(graphs), _CHUNK_SIZE):
            batch = GraphBatch.from_graphs(graphs[first : first + _CHUNK_SIZE], self.device)
            nodes = network.embed(batch)
            # Padding repeats a graph's first node, so it cannot change a maximum.
            self.chunks.append(
                (nodes.where(batch.node_mask[..., None], nodes[:, :1]), batch.lengths.sqrt())
            )
            packed += [
                values[indices]
                for values, indices in zip(nodes, self.matched[first:], strict=False)
            ]
        # One table of all nodes, whose last row is for padding.
        self.nodes = F.pad(torch.cat(packed), (0, 0, 0, 1))
        labels = np.concatenate(
            [
                *(
                    graph.labels[indices]
                    for graph, indices in zip(graphs, self.matched, strict=True)
                ),
                [0],
            ]
        )
        self.labels = to_tensor(labels, self.device)
        self.offsets = self.sizes.cumsum() - self.sizes
        # A corrected frame usually selects the same templates again.
        self._get_template_pairs = lru_cache(8)(self._match_template_pairs)

    def compute_similarity(self, nodes: Tensor, lengths: Tensor) -> Tensor:
        """Return the (F, templates) similarity, from -1 to 1, of graphs with `nodes` (F, n, d).

        It is the mean cosine of each node with its most similar node in the other graph, weighted
        by the square root of its length.
        """
        query_weights, scores = lengths.sqrt(), []
        nodes = nodes.where(query_weights[..., None] > 0, nodes[:, :1]) / nodes.shape[2]
        for chunk, template_weights in self.chunks:
            cosines = torch.einsum("gjd,fid->gjfi", chunk, nodes)
            query_scores = (cosines.amax(1) * query_weights).sum(2) / query_weights.sum(1)
            weighted_cosines = cosines.amax(3) * template_weights[..., None]
            template_scores = weighted_cosines.sum(1) / template_weights.sum(1, True)
            scores.append(0.7 * query_scores + 0.3 * template_scores)
        return torch.cat(scores).T

    def _get_table_indices(self, selected: np.ndarray, size: int) -> Tensor:
        """Return the (..., size) rows of `nodes` for the `selected` templates; -1 for padding."""
        steps = np.arange(size)
        table_indices = np.where(
            steps < self.sizes[selected, None], self.offsets[selected, None] + steps, -1
        )
        return to_tensor(table_indices, self.device)

    def compute_match_blocks(
        self, nodes: Tensor, node_mask: Tensor, selected: np.ndarray, pins: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """Eq. 2-3: the matches (F, G, G, n, n) among F graphs and their `selected` (F, G - 1).

        Also the templates' labels (F, G - 1, n). A node with a label in `pins` matches no other.
        """
        case_count, template_count = selected.shape
        size = max(nodes.shape[1], int(self.sizes[selected].max()))
        table_indices, padding = self._get_table_indices(selected, size), size - nodes.shape[1]
        labels, pinned_labels = (
            self.labels[table_indices],
            F.pad(to_tensor(pins, self.device), (0, padding)),
        )
        case_indices = np.repeat(np.arange(case_count), template_count)
        matches = self.network(
            torch.cat([F.pad(nodes, (0, 0, 0, padding)), self.nodes[table_indices.flatten(0, 1)]]),
            torch.cat([F.pad(node_mask, (0, padding)), table_indices.flatten(0, 1) >= 0]),
            to_tensor(np.c_[case_indices, case_count + np.arange(len(case_indices))], self.device),
        ).unflatten(0, (case_count, template_count))
        pinned_labels = pinned_labels[:, None, :, None]
        matches = matches * ((pinned_labels == 0) | (pinned_labels == labels[:, :, None]))
        blocks = matches.new_zeros(case_count, template_count + 1, template_count + 1, size, size)
        blocks[:, 0, 1:] = matches
        first, second = (
            torch.triu_indices(template_count, template_count, 1, device=self.device) + 1
        )
        for case, templates in zip(blocks, selected.tolist(), strict=True):
            if template_count > 1:
                pair_matches = self._get_template_pairs(tuple(templates))
                case[first, second, : pair_matches.shape[1], : pair_matches.shape[1]] = pair_matches
        blocks = blocks + blocks.permute(0, 2, 1, 4, 3)
        blocks.diagonal(0, 1, 2).diagonal(0, 1, 2).fill_(1)
        return blocks, labels

    def _match_template_pairs(self, selected: tuple[int, ...]) -> Tensor:
        """Return the (P, n, n) matches of all pairs of the `selected` templates."""
        table_indices = self._get_table_indices(
            np.array(selected), int(self.sizes[list(selected)].max())
        )
        pairs = torch.triu_indices(len(selected), len(selected), 1, device=self.device)
        return self.network(self.nodes[table_indices], table_indices >= 0, pairs.T)
