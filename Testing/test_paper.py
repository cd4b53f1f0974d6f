import numpy as np
import pytest
import torch

from CoronaryMGMLib.graph.features import PAPER_WIDTH
from CoronaryMGMLib.matching.graphs import GraphBatch
from CoronaryMGMLib.matching.library import AttributedGraph, Template
from Testing.Benchmarks.paper.data import FIVE, FOLDS, RANKS, build_paper_graph, split_folds
from Testing.Benchmarks.paper.mgm import MGM
from Testing.Benchmarks.paper.rivals import RIVALS, BiTL
from Testing.Benchmarks.paper.trial import evaluate_method, train_method
from Testing.helpers import draw_tubes


def make_toy_trees(count, seed):
    """Two arms that come in either order. Their tips look alike, so only the graph tells them."""
    prototypes = np.random.default_rng(0).normal(size=(4, PAPER_WIDTH))
    rng = np.random.default_rng(seed)
    for index in range(count):
        arms, tips = rng.permutation(2), rng.permutation(2)
        arteries = np.r_[0, 1 + 2 * arms, 2 + 2 * arms[tips]]
        features = prototypes[[0, *(1 + arms), 3, 3]] + rng.normal(0, 0.3, (5, PAPER_WIDTH))
        parents = np.r_[-1, 0, 0, 1 + tips]
        graph = AttributedGraph(features, parents, np.ones(5), RANKS * arteries + 1)
        yield Template(str(index // 2), graph, "toy")


@pytest.mark.parametrize("name", [*RIVALS, "MGM"])
def test_each_method_solves_a_toy_problem(name):
    torch.manual_seed(0)
    method = (RIVALS | {"MGM": MGM})[name]()
    train_method(
        method, [*make_toy_trees(200, 1)], [*make_toy_trees(6, 4)], 2e-3, max_validations=5
    )
    counts, coverage = evaluate_method(method, [*make_toy_trees(20, 2)], make_toy_trees(3, 3), 3)
    assert (coverage, counts.sum()) == (1, 100)
    assert counts.trace() >= 95


def test_a_case_with_too_few_comparable_templates_is_not_covered():
    counts, coverage = evaluate_method(MGM(), [*make_toy_trees(4, 0)], make_toy_trees(2, 1), 4)
    assert (counts.sum(), coverage) == (0, 0)


def test_the_tree_lstm_carries_both_ways():
    graphs = GraphBatch.from_graphs([next(make_toy_trees(1, 0)).graph])
    graphs.descriptors.requires_grad_()
    for node, reached in ((0, 5), (4, 3)):
        (change,) = torch.autograd.grad(BiTL()(graphs)[0, node].sum(), graphs.descriptors)
        assert change[0].any(1).sum() == reached


def test_patients_share_a_fold_and_only_training_folds_set_the_scale():
    graphs, tested = [*make_toy_trees(200, 0)], []
    for fold in range(FOLDS):
        training, _, test_graphs, templates = parts = split_folds(graphs, fold)
        assert sum(len({graph.id for graph in part}) for part in parts) == 100
        assert len(templates) == 20
        means = np.concatenate([graph.graph.descriptors for graph in training]).mean(0)
        np.testing.assert_allclose(means, 0, atol=1e-6)
        tested += [graph.id for graph in test_graphs]
    assert (len(tested), len(set(tested))) == (180, 90)


def test_the_papers_graph_has_a_node_for_each_stretch_of_an_artery():
    labels = draw_tubes(
        (5, 11, (20, 128), (80, 128)),
        (6, 9, (80, 128), (150, 80)),
        (7, 9, (150, 80), (230, 60)),
        (13, 9, (80, 128), (200, 220)),
    )
    graph = build_paper_graph(1 - (labels > 0) / 2, labels)
    assert graph.descriptors.shape == (3, PAPER_WIDTH)
    assert FIVE[graph.labels[0] // RANKS] == "LMA"
    assert {FIVE[label // RANKS] for label in graph.labels[1:]} == {"LAD", "LCX"}
