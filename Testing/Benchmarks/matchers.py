"""The matcher beside pygmtools, on the same work for each of several distinct real queries.

Both get a query and its ten templates, with the matches among those templates known. Both then
embed the query, match it with each template, synchronise all 45 triples, and round the matches.
The networks have the paper's L = 2, C = 2 and d = 256.
"""

import numpy as np
import pygmtools
import torch
from torch.nn import functional as F

from CoronaryMGMLib.graph.features import DESCRIPTOR_WIDTH
from CoronaryMGMLib.matching.graphs import GraphBatch
from CoronaryMGMLib.matching.matcher import match_tuples
from CoronaryMGMLib.matching.network import MatcherShape, MatchNetwork
from CoronaryMGMLib.matching.template_index import TemplateIndex

WIDTH = 256


def prepare_matcher(query, templates, device="cpu"):
    network = MatchNetwork(MatcherShape(WIDTH, 2, 2)).eval().to(device)
    index, selected = TemplateIndex(network, templates), np.arange(len(templates))[None]

    @torch.no_grad()
    def run():
        graphs = GraphBatch.from_graphs([query], device)
        blocks, _ = index.compute_match_blocks(
            network.embed(graphs), graphs.node_mask, selected, 0 * query.labels[None]
        )
        return match_tuples(blocks, 3)[2].cpu()

    run()
    return run


def prepare_pygmtools(query, templates, device="cpu"):
    graphs = GraphBatch.from_graphs([query, *templates], device)
    features, edges = graphs.descriptors, graphs.parents + graphs.parents.mT
    sizes, (count, size) = graphs.node_mask.sum(1), graphs.node_mask.shape
    shape = {"in_channel": DESCRIPTOR_WIDTH, "hidden_channel": WIDTH, "out_channel": WIDTH}
    network = pygmtools.utils.get_network(
        pygmtools.ipca_gm, pretrain=False, backend="pytorch", num_layers=2, cross_iter=2, **shape
    ).to(device)

    @torch.no_grad()
    def match_pairs(first, second):
        pairs = (part[indices] for part in (features, edges, sizes) for indices in (first, second))
        matches = pygmtools.ipca_gm(*pairs, network=network, sk_max_iter=10, backend="pytorch")
        return F.pad(matches.nan_to_num(), (0, size - matches.shape[2], 0, size - matches.shape[1]))

    others = torch.arange(1, count, device=device)
    j, k = torch.combinations(others).T
    template_matches, identity = (
        match_pairs(j, k),
        torch.eye(size, device=device).expand(len(j), -1, -1),
    )

    def run():
        direct = match_pairs(0 * others, others)
        a, b = direct[j - 1], direct[k - 1]
        rows = (
            (identity, a, b),
            (a.mT, identity, template_matches),
            (b.mT, template_matches.mT, identity),
        )
        values, vectors = torch.linalg.eigh(torch.cat([torch.cat(row, 2) for row in rows], 1))
        top = vectors[:, :, -size:]
        soft = (top[:, :size] * values[:, None, -size:]) @ top[:, size:].mT
        return pygmtools.hungarian(torch.cat(soft.chunk(2, 2)), backend="pytorch").cpu()

    return run
