"""The paper's graphs, from its authors' named left trees, and their folds."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import shortest_path

from CoronaryMGMLib.anatomy import ARTERIES, BY_SYNTAX
from CoronaryMGMLib.graph.arteries import build_graph, create_label_sampler
from CoronaryMGMLib.graph.features import compute_paper_descriptors
from CoronaryMGMLib.imaging.grid import Grid
from CoronaryMGMLib.matching.library import AttributedGraph, Template
from CoronaryMGMLib.training.datasets import read_cases
from CoronaryMGMLib.training.partial_labels import ARTERY_OF_CODE

FIVE, FOLDS = ARTERIES[:5], 5
RANKS = 32  # a node's label is RANKS times its artery, plus its rank from the ostium, from 1
_ARTERY = np.array([FIVE.index(x) + 1 if x in FIVE else 0 for x in ARTERY_OF_CODE])
_REPRESENTATIVE_LABEL = np.uint8([0, *(BY_SYNTAX[x].label for x in ("5", "6", "9", "11", "12a"))])


def build_paper_graph(frame, labels):
    """Cut at junctions and where the true artery changes. The truth gives the ostium too."""
    arteries = _ARTERY[labels]
    graph = build_graph(arteries > 0, create_label_sampler(_REPRESENTATIVE_LABEL[arteries]))
    lengths = np.array([max(node.length, 1) for node in graph.nodes])
    ostium_distances = np.zeros(len(lengths))
    for node, parent in enumerate(graph.parents):
        if parent >= 0:
            ostium_distances[node] = ostium_distances[parent] + lengths[parent]
    node_labels, ranks = (graph.compute_majority_labels(arteries) - 1).clip(0), Counter()
    for node in np.lexsort((-lengths, ostium_distances)):
        ranks[artery := int(node_labels[node])] += 1
        node_labels[node] = RANKS * artery + ranks[artery]
    return AttributedGraph(
        compute_paper_descriptors(graph, frame), graph.parents, lengths, node_labels
    )


def read_graphs(directories):
    """As templates whose id is the patient's number, and whose origin is the view."""
    for case in (x for directory in directories for x in read_cases(directory) if x.labels.any()):
        grid = Grid(case.labels.shape)
        graph = build_paper_graph(
            grid.compute_working_frame(case.angiogram.pixels), grid.resample_labels(case.labels)
        )
        yield Template(
            re.search(r"\d+", case.name)[0], graph, "LAO" if "LAO" in case.name else "RAO"
        )


def split_folds(graphs, fold):
    """Training, validation and test graphs and templates, scaled by the training graphs alone.

    Graphs of one id stay together. Of these groups, in a random order by view, every tenth is a
    template. A seventh of what is left for training is for early stopping.
    """
    views = {graph.id: graph.origin for graph in graphs}
    order = sorted(np.random.default_rng(0).permutation(sorted(views)), key=views.get)
    rest = [group for index, group in enumerate(order) if index % 10]
    roles = {x: 2 if index % FOLDS == fold else int(index % 7 == 0) for index, x in enumerate(rest)}
    parts = [[x for x in graphs if roles.get(x.id, 3) == role] for role in range(4)]
    training_descriptors = np.concatenate([graph.graph.descriptors for graph in parts[0]]).astype(
        float
    )
    centre, scale = training_descriptors.mean(0), training_descriptors.std(0) + 1e-3

    def standardize(graph):
        values = ((graph.graph.descriptors - centre) / scale).clip(-5, 5)
        return replace(graph, graph=replace(graph.graph, descriptors=values))

    return [[*map(standardize, part)] for part in parts]


def _compute_diameter(graph):
    steps = shortest_path(graph.parents[:, None] == np.arange(len(graph.parents)), directed=False)
    return steps[np.isfinite(steps)].max()


def group_comparable_graphs(graphs, same_diameter=False):
    """The paper compares only graphs of one view and number of nodes; its code, of one diameter."""
    groups = defaultdict(list)
    for template in graphs:
        groups[
            template.origin,
            len(template.graph.labels),
            same_diameter and _compute_diameter(template.graph),
        ].append(template.graph)
    return groups
