"""Features of each node's subtree, and of its position in the tree.

Whether a child is the LAD or the circumflex depends on its entire subtree, which is beyond the
receptive field of a few rounds of message passing.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..anatomy import ARTERIES, SEGMENTS
from ..graph.features import MEAN_RADIUS, PROBABILITIES, TRAJECTORY
from ..tensors import to_tensor
from .graphs import GraphBatch

CONTEXT_WIDTH = 4 * len(ARTERIES) + 19
_ARTERY_MEMBERSHIP = np.array(
    [[s.artery == name for name in ARTERIES] for s in SEGMENTS], np.float32
)


def _compute_ancestor_matrix(parents: Tensor) -> Tensor:
    """(G, n, n): 1 where the column is the row's node or an ancestor of it."""
    reachability = parents + torch.eye(parents.shape[1], device=parents.device)
    for _ in range(min(parents.shape[1], 64).bit_length()):
        reachability = (reachability @ reachability).clamp(max=1)
    return reachability


def _normalize_vectors(vectors: Tensor) -> Tensor:
    return vectors / (vectors.norm(dim=2, keepdim=True) + 0.02)


def compute_context_features(graphs: GraphBatch) -> Tensor:
    """(G, n, CONTEXT_WIDTH), each of about unit scale. Positions are relative to the ostium."""
    descriptors, upstream = graphs.descriptors, _compute_ancestor_matrix(graphs.parents)
    downstream, length = upstream.mT, graphs.lengths[..., None]
    arteries = descriptors[..., PROBABILITIES] @ to_tensor(_ARTERY_MEMBERSHIP, descriptors.device)
    start, end = descriptors[..., TRAJECTORY][..., 2:4], descriptors[..., TRAJECTORY][..., 4:]
    volume = length * descriptors[..., MEAN_RADIUS, None].sinh() ** 2
    siblings = graphs.parents @ graphs.parents.mT
    siblings = siblings - torch.diag_embed(siblings.diagonal(0, 1, 2))

    moments = torch.cat([torch.ones_like(length), (start + end) / 2, arteries], 2) * volume
    subtree_moments = downstream @ moments
    subtree_volume, sibling_moments = subtree_moments[..., :1] + 1, siblings @ subtree_moments
    centre, sibling_centre = (
        subtree_moments[..., 1:3] / subtree_volume,
        sibling_moments[..., 1:3] / (sibling_moments[..., :1] + 1),
    )
    subtree_direction, sibling_direction = (
        _normalize_vectors(centre - start),
        _normalize_vectors(sibling_centre - start) * (sibling_moments[..., :1] > 0),
    )
    distance = upstream @ length
    descendant_distances = downstream * distance.mT
    max_distance = descendant_distances.amax(2, True)
    tips = (
        descendant_distances > max_distance - 0.01
    ).float()  # all that tie, so that node order does not matter
    tip = tips @ end / tips.sum(2, True)
    total_volume = volume.sum(1, keepdim=True) + 1
    return torch.cat(
        [
            (arteries + 0.01).log() / 2 + 1,
            3 * subtree_moments[..., 3:] / subtree_volume,
            3 * sibling_moments[..., 3:] / (sibling_moments[..., :1] + 1),
            3 * (upstream @ (length * arteries)) / (distance + 1),
            (subtree_volume / total_volume).log() / 2 + 1.5,
            (downstream @ length + 5).log() - 4.5,
            (max_distance - distance + length + 5).log() - 4.5,
            (distance - length + 10).log() - 4.5,
            2 * subtree_volume / (subtree_volume + sibling_moments[..., :1]) - 1,
            2 * (upstream @ (subtree_volume * (graphs.parents.sum(2, True) == 0))) / total_volume
            - 1,  # its component's volume fraction
            (upstream @ (sibling_moments[..., :1] > 0.1 * total_volume).float())
            - 1,  # the major bifurcations above
            2 * centre,
            2 * tip,
            2 * (tip - start),
            subtree_direction,
            sibling_direction,
            (subtree_direction * sibling_direction).sum(2, True),
            subtree_direction[..., :1] * sibling_direction[..., 1:]
            - subtree_direction[..., 1:] * sibling_direction[..., :1],
        ],
        2,
    )
