"""The shipped matcher in the paper's configuration.

Like each rival, it has `compute_loss` for a batch of graphs of one size, and `compute_votes`, which
returns (nodes, arteries) for the first of some graphs, the others being templates.
"""

from dataclasses import replace

import torch
from torch import nn
from torch.nn import functional as F

from CoronaryMGMLib.graph.features import DESCRIPTOR_WIDTH, PAPER_WIDTH
from CoronaryMGMLib.matching.assignment import solve_assignments
from CoronaryMGMLib.matching.matcher import match_tuples
from CoronaryMGMLib.matching.network import MatcherShape, MatchNetwork
from CoronaryMGMLib.training.matcher import compute_matching_loss

from .data import FIVE, RANKS


def list_graph_pairs(graphs):
    """The pairs (P, 2), and their true permutation matrices (P, n, n)."""
    pairs = torch.combinations(torch.arange(len(graphs.labels)))
    first, second = graphs.labels[pairs].unbind(1)
    return pairs, (first[:, :, None] == second[:, None]).float()


def count_majority_votes(scores, labels):
    """One vote for each node from each of (P, n, n) full assignments to templates (P, n)."""
    hard = solve_assignments(scores - scores.min() + 1)
    return (hard @ F.one_hot(labels // RANKS, len(FIVE)).float()).sum(0)


class MGM(nn.Module):
    """Reads only the `features` columns. Without `sub_labels`, any two nodes of an artery match."""

    def __init__(self, features=slice(PAPER_WIDTH), sub_labels=True):
        super().__init__()
        self.network = MatchNetwork(MatcherShape(width=256, intra_layers=2, cross_layers=2))
        self.feature_mask, self.ranks = torch.zeros(DESCRIPTOR_WIDTH), 1 if sub_labels else RANKS
        self.feature_mask[features] = 1

    def forward(self, graphs, pairs):
        descriptors = (
            F.pad(graphs.descriptors, (0, DESCRIPTOR_WIDTH - PAPER_WIDTH)) * self.feature_mask
        )
        nodes = self.network.embed(replace(graphs, descriptors=descriptors))
        return self.network(nodes, graphs.node_mask, pairs)

    def compute_loss(self, graphs):
        pairs, truth = list_graph_pairs(replace(graphs, labels=graphs.labels // self.ranks))
        return compute_matching_loss(self(graphs, pairs), truth, graphs.node_mask[pairs[:, 0]])

    def compute_votes(self, graphs, m):
        pairs, (count, size) = list_graph_pairs(graphs)[0], graphs.labels.shape
        blocks, matches = torch.eye(size).repeat(count, count, 1, 1), self(graphs, pairs)
        blocks[pairs[:, 0], pairs[:, 1]], blocks[pairs[:, 1], pairs[:, 0]] = matches, matches.mT
        others, soft, _ = match_tuples(blocks[None], m)
        return count_majority_votes(soft.flatten(0, 2), graphs.labels[others.flatten()])
