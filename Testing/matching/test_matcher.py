from copy import deepcopy
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from CoronaryMGMLib.anatomy import BY_SYNTAX, LABEL_COUNT, OTHER
from CoronaryMGMLib.angiogram import View
from CoronaryMGMLib.graph.features import PAPER_WIDTH, RADIOMICS
from CoronaryMGMLib.matching.context import CONTEXT_WIDTH, compute_context_features
from CoronaryMGMLib.matching.graphs import GraphBatch
from CoronaryMGMLib.matching.library import AttributedGraph
from CoronaryMGMLib.matching.matcher import OTHER_WEIGHT, SOFT_VOTE_WEIGHT, Matcher, Query
from CoronaryMGMLib.matching.quality_checks import is_detached
from CoronaryMGMLib.matching.synchronise import MIN_MATCH_SCORE
from CoronaryMGMLib.pipeline.graph_extraction import extract_frame_graph
from CoronaryMGMLib.pipeline.segmentation_stage import FrameRequest
from Testing.helpers import ARTERY_OF, compute_labelled_fraction


@pytest.fixture(scope="module")
def trees(labeller):
    """Left trees of different sizes."""
    return [t for t in labeller.library.templates if t.side == "left" and len(t.graph.labels) > 6]


@pytest.fixture(scope="module")
def network(labeller):
    return labeller.model.matcher


def compute_reference_votes(network, query, template_matches, m):
    """Algorithm 1 as the paper prints it: one tuple at a time, with no padding or reuse."""

    def match_pair(first, second):
        graphs = GraphBatch.from_graphs([first, second])
        match = network(network.embed(graphs), graphs.node_mask, torch.tensor([[0, 1]]))
        return match[0, : len(first.labels), : len(second.labels)].detach().double().numpy()

    votes = np.zeros((len(query.labels), LABEL_COUNT))
    for selected in combinations(template_matches, m - 1):
        graphs = [query, *(match.template.graph for match in selected)]
        joint = np.block(
            [
                [np.eye(len(a.labels)) if a is b else match_pair(a, b) for b in graphs]
                for a in graphs
            ]
        )
        values, vectors = np.linalg.eigh(joint)
        weights = (values**3 - values) / (m * m - 1)
        parts = np.split(vectors, np.cumsum([len(graph.labels) for graph in graphs]))
        for match, part in zip(selected, parts[1:], strict=False):
            soft = (parts[0] * weights @ part.T).clip(0, 1)
            hard = np.zeros_like(soft)
            hard[linear_sum_assignment((soft - MIN_MATCH_SCORE).clip(0), maximize=True)] = 1
            hard *= soft > MIN_MATCH_SCORE
            for (i, j), strength in np.ndenumerate(soft):
                votes[i, match.template.graph.labels[j]] += (
                    match.weight * strength * (hard[i, j] + SOFT_VOTE_WEIGHT)
                )
    votes[:, OTHER.label] *= OTHER_WEIGHT
    return votes


@pytest.mark.parametrize("m", range(2, 7))
def test_the_batched_matcher_equals_algorithm_1(network, trees, m):
    query = trees[0].graph
    result = Matcher(network, trees[1:7]).match_graph(query, m=m)
    votes = compute_reference_votes(network, query, result.template_matches, m)
    assert len({len(match.template.graph.labels) for match in result.template_matches}) > 1
    errors = np.abs(result.vote_probabilities - votes / (votes.sum(1, keepdims=True) + 1e-4)).max(1)
    # Rounding may settle a near tie between two assignments either way.
    assert np.percentile(errors, 80) < 0.01
    np.testing.assert_array_equal(result.vote_probabilities.argmax(1), votes.argmax(1))


def shuffle_nodes(graph, rng):
    """The same tree in another order, parents still first. Also returns the order."""
    order = []
    while len(order) < len(graph.parents):
        ready = [
            n for n, parent in enumerate(graph.parents) if n not in order and parent in (-1, *order)
        ]
        order.append(rng.choice(ready))
    parents = np.array([order.index(p) if p >= 0 else -1 for p in graph.parents[order]], np.int16)
    return AttributedGraph(
        graph.descriptors[order], parents, graph.lengths[order], graph.labels[order]
    ), order


@pytest.mark.parametrize("seed", range(4))
def test_node_and_template_order_do_not_matter(network, trees, seed):
    rng = np.random.default_rng(seed)
    query, library = trees[-1 - 9 * seed].graph, trees[:30]
    expected = Matcher(network, library).match_graph(query)
    mixed = [
        replace(library[i], id=f"other-{index}", graph=shuffle_nodes(library[i].graph, rng)[0])
        for index, i in enumerate(rng.permutation(30))
    ]
    query, order = shuffle_nodes(query, rng)
    actual = Matcher(network, mixed).match_graph(query)
    np.testing.assert_array_equal(actual.labels, expected.labels[order])
    np.testing.assert_allclose(
        actual.vote_probabilities, expected.vote_probabilities[order], atol=0.02
    )


def test_a_library_with_the_sides_exchanged_exchanges_the_results(labeller, left, monkeypatch):
    one_way = {"6": "11", "7": "13", "8": "13", "9": "12a", "9a": "12b", "10": "14", "10a": "14a"}
    swaps = one_way | {b: a for a, b in one_way.items()} | {"13": "7", "14b": "10a"}
    exchange = np.arange(LABEL_COUNT, dtype=np.uint8)
    for old, new in swaps.items():
        exchange[BY_SYNTAX[old].label] = BY_SYNTAX[new].label
    library = [
        replace(t, graph=replace(t.graph, labels=exchange[t.graph.labels]))
        for t in labeller.library.templates
    ]
    monkeypatch.setattr(labeller.namer, "matcher", Matcher(labeller.model.matcher, library))
    labels = labeller.label(left.angiogram, left.labels > 0).labels
    for artery, name in {"LAD": "LCX", "LCX": "LAD", "OM": "D", "D": "OM", "LMA": "LMA"}.items():
        assert compute_labelled_fraction(labels, left.labels, artery, name) > 0.6, artery


def test_views_choose_the_templates_where_both_are_known(network, trees):
    views = View(-30, -25), View(40, 30)
    matcher = Matcher(network, [replace(t, view=views[i % 2]) for i, t in enumerate(trees[:30])])
    for view in views:
        assert {
            match.template.view
            for match in matcher.match_graph(trees[0].graph, view).template_matches
        } == {view}
    assert (
        matcher.match_graph(trees[1].graph).template_matches[0].template.id == trees[1].id
    )  # by similarity


def test_one_template_is_enough_for_any_m(network, trees):
    graph = trees[0].graph
    result = Matcher(network, trees[:1]).match_graph(graph, m=6)
    assert (ARTERY_OF[result.labels] == ARTERY_OF[graph.labels]).mean() > 0.8
    assert ((result.confidences >= 0) & (result.confidences <= 1)).all()


def test_a_batch_gives_what_each_graph_gives_alone(network, trees, labeller):
    rights = [t for t in labeller.library.templates if t.side == "right"]
    matcher = Matcher(network, trees[:20] + rights[:3])
    queries = [
        Query(trees[-1].graph),
        Query(rights[-1].graph),
        Query(trees[-9].graph, pins={2: 12}),
    ]
    for query, batched in zip(queries, matcher.match_queries(queries), strict=True):
        (alone,) = matcher.match_queries([query])
        np.testing.assert_array_equal(batched.labels, alone.labels)
        np.testing.assert_allclose(batched.vote_probabilities, alone.vote_probabilities, atol=0.01)


def test_context_features_depend_on_the_subtree_and_ignore_padding(labeller):
    by_size = sorted(
        (template.graph for template in labeller.library.templates), key=lambda x: len(x.labels)
    )
    graph = by_size[len(by_size) // 2]
    alone, padded = (
        compute_context_features(GraphBatch.from_graphs(graphs))[0]
        for graphs in ([graph], [graph, by_size[-1]])
    )
    assert alone.shape[1] == CONTEXT_WIDTH
    torch.testing.assert_close(padded[: len(alone)], alone, atol=1e-4, rtol=0)
    lengths = graph.lengths.copy()
    leaf = np.flatnonzero(~is_detached(graph.parents))[-1]
    lengths[leaf] += 300
    longer = compute_context_features(GraphBatch.from_graphs([replace(graph, lengths=lengths)]))[0]
    assert (longer[0] - alone[0]).abs().max() > 0.1


def test_a_pinned_node_matches_only_its_own_name(network, trees):
    query = trees[-1].graph
    node, label = int(np.flatnonzero(query.labels == 7)[0]), 11
    result = Matcher(network, trees[:30]).match_graph(query, m=2, pins={node: label})
    partners = [
        x.template.graph.labels[x.node_indices[node]]
        for x in result.template_matches
        if x.node_indices[node] >= 0
    ]
    free = Matcher(network, trees[:30]).match_graph(query, m=2)
    assert any(x.node_indices[node] >= 0 for x in free.template_matches)
    assert set(partners) <= {label}


def test_labelling_skips_the_columns_that_the_matcher_ignores(labeller, left, trees, monkeypatch):
    network, request = deepcopy(labeller.model.matcher), FrameRequest(left.angiogram)
    network.spread[:PAPER_WIDTH] = torch.inf
    monkeypatch.setattr(labeller.namer, "matcher", matcher := Matcher(network, trees[:30]))
    actual = labeller.namer.name_frame(request)
    complete = extract_frame_graph(request, labeller.namer.segment_frame(request)).graph
    assert complete.descriptors[:, RADIOMICS].any()
    assert not actual.frame_graph.graph.descriptors[:, RADIOMICS].any()
    expected = matcher.match_graph(complete, left.angiogram.view)
    np.testing.assert_allclose(
        actual.match_result.vote_probabilities, expected.vote_probabilities, atol=1e-4
    )
