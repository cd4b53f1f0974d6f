"""Eq. 7: training the matcher's network on pairs of labelled graphs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..anatomy import LABEL_COUNT, get_main_side
from ..graph.features import PROBABILITIES
from ..matching.graphs import GraphBatch
from ..matching.library import AttributedGraph, Template
from ..matching.network import MatchNetwork
from ..tensors import to_tensor
from .loop import Schedule, fit_network
from .partial_labels import ARTERY_LIKELIHOOD, IN_ARTERY, LIKELIHOOD

_QUERIES_PER_STEP, _TEMPLATES_PER_STEP = 10, 8


def compute_matching_loss(matches: Tensor, is_same: Tensor, is_judged: Tensor) -> Tensor:
    """Eq. 7, per query node: `matches` and `is_same`, for equal labels, are (P, n, n).

    Where a name has a nodes in one graph and b in the other, the truth is the mean of all their
    one-to-one matches, 1 / max(a, b). With one node a name, it is the paper's permutation matrix.
    """
    truth = is_same / torch.maximum(is_same.sum(2, True), is_same.sum(1, True)).clamp(min=1)
    entropy = F.binary_cross_entropy(matches.clamp(1e-6, 1 - 1e-6), truth, reduction="none")
    return (entropy.sum(2) * is_judged).sum() / is_judged.sum().clamp(min=1)


def _compute_vote_loss(
    votes: Tensor, likelihood: Tensor, offered: Tensor, weights: Tensor
) -> Tensor:
    """Cross-entropy of the vote (G, n, segments), where the templates offer a right name."""
    weights = weights * ((likelihood * offered).amax(2) == 1)
    fraction = ((votes * likelihood).sum(2) + 1e-6) / (votes.sum(2) + 1e-4)
    return -(weights * fraction.log()).sum() / (weights.sum() + 1e-6)


def get_graph_side(graph: AttributedGraph) -> str:
    """Its labels may be partial."""
    labels = LIKELIHOOD[graph.labels].argmax(1) + 1
    has_side = (graph.labels > 0) & (graph.labels != IN_ARTERY["PDA"])
    return get_main_side(labels, graph.lengths * has_side) or "left"


def standardise_descriptors(
    network: MatchNetwork, graphs: Sequence[AttributedGraph], hidden: Sequence[slice]
) -> None:
    """The network will ignore the `hidden` parts of a descriptor."""
    descriptors = to_tensor(np.concatenate([graph.descriptors for graph in graphs])).float()
    network.centre.copy_(descriptors.mean(0))
    network.spread.copy_(descriptors.std(0, correction=0) + 1e-3)
    network.spread[PROBABILITIES] = 0.2  # rare segments would otherwise be scaled past the clamp
    for part in hidden:
        network.spread[part] = torch.inf


def train_matcher(
    network: MatchNetwork,
    queries: Sequence[AttributedGraph],
    templates: Sequence[Template],
    schedule: Schedule,
) -> None:
    """Each step matches queries of one side and of like size with templates of that side."""
    device = network.centre.device
    groups = []
    for side in ("left", "right"):
        side_queries = sorted(
            (query for query in queries if get_graph_side(query) == side),
            key=lambda q: len(q.labels),
        )
        side_templates = [template.graph for template in templates if template.side == side]
        if side_queries and side_templates:
            groups += [(side_queries, side_templates)] * (3 if side == "left" else 1)
    by_segment, by_artery = (to_tensor(table, device) for table in (LIKELIHOOD, ARTERY_LIKELIHOOD))
    pairs = torch.cartesian_prod(
        torch.arange(_QUERIES_PER_STEP), _QUERIES_PER_STEP + torch.arange(_TEMPLATES_PER_STEP)
    ).to(device)

    def compute_loss(rng: np.random.Generator, _step: int) -> Tensor:
        side_queries, side_templates = groups[rng.integers(len(groups))]
        indices = rng.integers(len(side_queries)) + rng.integers(
            -len(side_queries) // 10, len(side_queries) // 10 + 1, _QUERIES_PER_STEP
        )
        indices = len(side_queries) - 1 - np.abs(len(side_queries) - 1 - np.abs(indices))
        graphs = GraphBatch.from_graphs(
            [side_queries[i] for i in indices]
            + [
                side_templates[i]
                for i in rng.integers(len(side_templates), size=_TEMPLATES_PER_STEP)
            ],
            device,
        )
        nodes = network.embed(graphs)
        matches = network(nodes, graphs.node_mask, pairs)
        codes = graphs.labels[:_QUERIES_PER_STEP]
        allowed, template_labels = by_segment[codes], by_segment[graphs.labels[_QUERIES_PER_STEP:]]
        is_exact = ((codes > 0) & (codes < LABEL_COUNT))[pairs[:, 0]]
        is_same = (
            torch.einsum("qis,tjs->qtij", allowed, template_labels).flatten(0, 1)
            * is_exact[..., None]
        )
        votes = torch.einsum(
            "qtij,tjs->qis",
            matches.unflatten(0, (_QUERIES_PER_STEP, _TEMPLATES_PER_STEP)),
            template_labels,
        )
        # Templates are chosen by the embeddings' cosines, so those vote too.
        similarities = (
            torch.einsum("qid,tjd->qitj", nodes[:_QUERIES_PER_STEP], nodes[_QUERIES_PER_STEP:])
            * 12
            / nodes.shape[2]
        )
        direct_votes = torch.einsum("qitj,tjs->qis", similarities.exp(), template_labels)
        offered, weights = (
            template_labels.sum((0, 1)) > 0,
            graphs.lengths[:_QUERIES_PER_STEP].clamp(max=120).sqrt(),
        )
        return (
            0.15 * compute_matching_loss(matches, is_same, is_exact)
            + _compute_vote_loss(votes, allowed, offered, weights)
            + _compute_vote_loss(votes, by_artery[codes], offered, weights)
            + 0.3 * _compute_vote_loss(direct_votes, allowed, offered, weights)
        )

    fit_network(network, compute_loss, schedule)
