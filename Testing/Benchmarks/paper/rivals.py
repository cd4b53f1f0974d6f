"""Compact versions of the paper's four rivals, written from their published descriptions."""

from functools import partial

import pygmtools
import torch
from torch import nn
from torch.nn import functional as F
from torch_geometric.nn import MLP
from torch_geometric.utils import scatter, softmax

from CoronaryMGMLib.graph.features import PAPER_WIDTH

from .data import FIVE, RANKS
from .mgm import count_majority_votes, list_graph_pairs

WIDTH = 64


def build_mlp(inputs, outputs=WIDTH):
    return MLP([inputs, WIDTH, outputs], norm="layer_norm", norm_kwargs={"mode": "node"})


def compute_adjacency(graphs):
    """(G, n, n): whether two segments meet at a junction."""
    parents = graphs.parents
    return (parents + parents.mT + parents @ parents.mT) * (1 - torch.eye(parents.shape[1])) > 0


class Pairwise(nn.Module):
    """Matches the case with one template at a time. `forward` gives scores (P, n, n) in 0 to 1."""

    criterion = staticmethod(F.mse_loss)

    def compute_loss(self, graphs):
        pairs, truth = list_graph_pairs(graphs)
        return self.criterion(self(graphs, pairs), truth)

    def compute_votes(self, graphs, m):
        pairs = list_graph_pairs(graphs)[0][: len(graphs.labels) - 1]
        return count_majority_votes(self(graphs, pairs), graphs.labels[1:])


class NGM(Pairwise):
    """Neural graph matching (Wang et al., 2021): pygmtools' solver on a learnt affinity matrix."""

    def __init__(self):
        super().__init__()
        self.node, self.source, self.target = (build_mlp(PAPER_WIDTH) for _ in range(3))
        self.solver = pygmtools.utils.get_network(pygmtools.ngm, pretrain=False, backend="pytorch")

    @staticmethod
    def criterion(scores, truth):
        return F.binary_cross_entropy(scores.clamp(1e-6, 1 - 1e-6), truth)

    def forward(self, graphs, pairs):
        features, (first, second) = graphs.descriptors, pairs.T
        nodes = F.normalize(self.node(features), dim=-1)
        edges = self.source(features)[:, :, None] + self.target(features)[:, None]
        edges = F.normalize(edges.relu(), dim=-1) * compute_adjacency(graphs)[..., None]
        # pygmtools counts the pairs of nodes column by column.
        affinity = torch.einsum("pijd,pabd->paibj", edges[first], edges[second])
        affinity = affinity.flatten(3).flatten(1, 2)
        affinity = affinity + (4 * nodes[second] @ nodes[first].mT).flatten(1).diag_embed()
        size = torch.full((len(pairs),), features.shape[1])
        return pygmtools.ngm(
            affinity, size, size, network=self.solver, sk_max_iter=6, backend="pytorch"
        )


class AGMN(Pairwise):
    """Classifies the vertices of the association graph (Zhao et al., 2023).

    A vertex is a pair of nodes, and an edge a pair of edges. With `attention`, a vertex weighs its
    edges, as in EAGMN.
    """

    def __init__(self, attention=False, rounds=3):
        super().__init__()
        self.vertex, self.edge = build_mlp(2 * PAPER_WIDTH), build_mlp(2 * WIDTH)
        self.edge_updates = nn.ModuleList(build_mlp(3 * WIDTH) for _ in range(rounds))
        self.vertex_updates = nn.ModuleList(build_mlp(2 * WIDTH) for _ in range(rounds))
        self.attend = nn.Linear(WIDTH, 1) if attention else None
        self.decoder = build_mlp(WIDTH, 1)

    def forward(self, graphs, pairs):
        (first, second), size = pairs.T, graphs.labels.shape[1]
        paired_descriptors = graphs.descriptors[first, :, None], graphs.descriptors[second, None]
        vertices = self.vertex(
            torch.cat(torch.broadcast_tensors(*paired_descriptors), 3).flatten(0, 2)
        )
        adjacency = compute_adjacency(graphs)
        pair, i, a, j, b = (
            (adjacency[first, :, None, :, None] & adjacency[second, None, :, None]).nonzero().T
        )
        source, target = (pair * size + i) * size + a, (pair * size + j) * size + b
        edges = self.edge(torch.cat([vertices[source], vertices[target]], 1))
        for update_edges, update_vertices in zip(
            self.edge_updates, self.vertex_updates, strict=True
        ):
            edges = edges + update_edges(torch.cat([edges, vertices[source], vertices[target]], 1))
            weights = softmax(self.attend(edges), target) if self.attend else 1
            messages = scatter(weights * edges, target, dim_size=len(vertices))
            vertices = vertices + update_vertices(torch.cat([vertices, messages], 1))
        return self.decoder(vertices).sigmoid().view(-1, size, size)


class TreeLSTM(nn.Module):
    """A child-sum tree LSTM. `feeds` (G, n, n) is 1 where a row reads a column's state."""

    def __init__(self):
        super().__init__()
        self.input_gates, self.gates = (
            nn.Linear(WIDTH, 4 * WIDTH),
            nn.Linear(WIDTH, 3 * WIDTH, bias=False),
        )
        self.forget = nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, nodes, adjacency):
        inputs, forget_inputs = self.input_gates(nodes).split(3 * WIDTH, 2)
        hidden = cell = torch.zeros_like(nodes)
        pending = nodes.new_ones(*adjacency.shape[:2], 1)
        while pending.any():  # each iteration completes one more level
            input_gate, output_gate, update = (inputs + self.gates(adjacency @ hidden)).chunk(3, 2)
            forget = (forget_inputs[:, :, None] + self.forget(hidden)[:, None]).sigmoid()
            retained = (adjacency[..., None] * forget * cell[:, None]).sum(2)
            cell = input_gate.sigmoid() * update.tanh() + retained
            hidden, pending = output_gate.sigmoid() * cell.tanh(), adjacency @ pending
        return hidden


class BiTL(nn.Module):
    """A bidirectional tree LSTM (Wu et al., 2019). It classifies nodes, and uses no templates."""

    def __init__(self):
        super().__init__()
        self.encoder, self.up, self.down = build_mlp(PAPER_WIDTH), TreeLSTM(), TreeLSTM()
        self.head = nn.Linear(2 * WIDTH, len(FIVE))

    def forward(self, graphs):
        nodes = self.encoder(graphs.descriptors)
        states = self.up(nodes, graphs.parents.mT), self.down(nodes, graphs.parents)
        return self.head(torch.cat(states, 2))

    def compute_loss(self, graphs):
        return F.cross_entropy(self(graphs).mT, graphs.labels // RANKS)

    def compute_votes(self, graphs, m):
        return self(graphs)[0]


RIVALS = {"BiTL": BiTL, "AGMN": AGMN, "EAGMN": partial(AGMN, attention=True), "NGM": NGM}
