"""Which child continues a vessel at a bifurcation."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..anatomy import BY_LABEL, OTHER
from .labelling import NamedNode


def find_continuations(nodes: Sequence[NamedNode]) -> dict[int, int]:
    """Map each parent to its child of the same artery, else a named one, else the largest."""
    volumes = [node.compute_length() * float(np.median(node.radii)) ** 2 for node in nodes]
    best_children: dict[int, tuple[tuple[bool, bool, float], int]] = {}
    for index, node in reversed(list(enumerate(nodes))):
        if node.parent >= 0:
            volumes[node.parent] += volumes[index]
            is_named = node.label != OTHER.label
            is_same_artery = (
                BY_LABEL[node.label].artery == BY_LABEL[nodes[node.parent].label].artery
            )
            ranking = (is_named and is_same_artery, is_named, volumes[index]), index
            best_children[node.parent] = max(ranking, best_children.get(node.parent, ranking))
    return {parent: child for parent, (_, child) in best_children.items()}


def find_courses(nodes: Sequence[NamedNode]) -> list[list[int]]:
    """Return the node indices of each vessel, from its origin to its end."""
    continuations = find_continuations(nodes)
    chains = [[first] for first in sorted(set(range(len(nodes))) - set(continuations.values()))]
    for chain in chains:
        while chain[-1] in continuations:
            chain.append(continuations[chain[-1]])
    return chains
