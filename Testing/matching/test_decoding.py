from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from CoronaryMGMLib.anatomy import BY_LABEL, BY_SYNTAX, LABEL_COUNT, OTHER, can_feed
from CoronaryMGMLib.matching.decoding import decode_tree
from CoronaryMGMLib.matching.library import AttributedGraph, Template


def make_tree(parents):
    count = len(parents)
    return AttributedGraph(
        np.zeros((count, 1)), np.array(parents), np.full(count, 40.0), np.zeros(count, int)
    )


def decode_syntax(parents, *votes, pins=None):
    vote_probabilities = np.zeros((len(votes), LABEL_COUNT))
    for row, vote in zip(vote_probabilities, votes, strict=True):
        for syntax, probability in vote.items():
            row[BY_SYNTAX[syntax].label] = probability
    pins = {node: BY_SYNTAX[syntax].label for node, syntax in (pins or {}).items()}
    side = BY_SYNTAX[next(iter(votes[0]))].side
    return [
        BY_LABEL[label].syntax
        for label in decode_tree(vote_probabilities, make_tree(parents), side, [], pins)[0]
    ]


def test_names_do_not_alternate_along_a_vessel():
    assert decode_syntax([-1, 0, 1], {"7": 1}, {"7": 0.4, "9": 0.6}, {"7": 1}) == ["7", "7", "7"]


def test_a_pin_holds_and_its_neighbours_are_decided_again():
    votes = {"6": 1}, {"7": 0.9, "9": 0.1}, {"7": 0.1, "9": 0.9}, {"8": 0.8, "9": 0.2}
    assert decode_syntax([-1, 0, 0, 1], *votes) == ["6", "7", "9", "8"]
    assert decode_syntax([-1, 0, 0, 1], *votes, pins={2: "7"}) == ["6", "9", "7", "9"]


def test_pins_that_contradict_the_anatomy_hold_and_spoil_nothing_else():
    votes = {"6": 1}, {"7": 1}, {"9": 1}, {"8": 1}, {"11": 1}
    assert decode_syntax([-1, 0, 0, 1, 3], *votes, pins={1: "7", 2: "7", 4: "5"}) == [
        "6",
        "7",
        "7",
        "8",
        "5",
    ]


def test_a_branch_that_cannot_follow_its_parent_is_a_crossing():
    vote_probabilities = np.eye(LABEL_COUNT)[
        [BY_SYNTAX[number].label for number in ("6", "7", "8", "12a", "12a")]
    ]
    labels, parents = decode_tree(vote_probabilities, make_tree([-1, 0, 1, 1, 3]), "left", [], {})
    assert labels.tolist() == vote_probabilities.argmax(1).tolist()
    assert parents.tolist() == [-1, 0, 1, -1, 3]


def test_an_artery_is_not_outvoted_because_its_segments_share_its_votes():
    assert decode_syntax([-1], {"12": 0.38, "12a": 0.32, "12b": 0.3}) == ["12a"]


def test_an_uncertain_lad_continues_along_one_branch_only():
    vote_probabilities = np.eye(LABEL_COUNT)[[BY_SYNTAX["7"].label] * 3] * [[1], [0.45], [0.4]]
    vote_probabilities[1:, OTHER.label] = 0.55, 0.6
    labels, _ = decode_tree(vote_probabilities, make_tree([-1, 0, 0]), "left", [], {})
    assert [BY_LABEL[label].artery for label in labels] == ["LAD", "LAD", "Other"]


def test_a_confident_lad_keeps_both_arms_of_an_overlap_until_the_user_has_pinned_it():
    votes = {"7": 1}, {"7": 0.95, "9": 0.05}, {"7": 0.98, "9": 0.02}
    assert decode_syntax([-1, 0, 0], *votes) == ["7", "7", "7"]
    assert decode_syntax([-1, 0, 0], *votes, pins={1: "7"}) == ["7", "7", "9"]


def test_a_node_without_votes_is_other():
    assert decode_syntax([-1, 0], {"5": 1}, {}) == ["5", ""]


@pytest.mark.parametrize(
    "chain",
    [["5", "6"], ["5", "11", "13"], ["6", "8"], ["11", "13", "15"], ["1", "3", "16a"]],
    ids=["occluded LAD", "no LAD", "no left main", "left dominant", "right"],
)
def test_variants_remain_possible(chain):
    assert decode_syntax(range(-1, len(chain) - 1), *({syntax: 1} for syntax in chain)) == chain


def test_only_the_templates_labels_are_used():
    template = Template("a", replace(make_tree([-1, 0]), labels=np.array([5, 7])), "annotated")
    vote_probabilities = np.eye(LABEL_COUNT)[[5, 6, 7]]
    assert decode_tree(vote_probabilities, make_tree([-1, 0, 1]), "left", [(template, 1)], {})[
        0
    ].tolist() in (
        [5, 5, 7],
        [5, 7, 7],
    )


@settings(max_examples=150)
@given(st.integers(0, 9999), st.integers(1, 16), st.sampled_from(["left", "right"]))
def test_names_follow_the_anatomy_and_fork_no_trunk_where_overlaps_are_barred(seed, count, side):
    rng = np.random.default_rng(seed)
    parents = np.array(
        [
            rng.integers(max(-1, node - 3), node) if rng.random() < 0.9 else -1
            for node in range(count)
        ]
    )
    vote_probabilities = rng.dirichlet(np.full(LABEL_COUNT, 0.05), count)
    vote_probabilities[:, 5] += rng.random(count) < 0.3
    labels, decoded_parents = decode_tree(vote_probabilities, make_tree(parents), side, [], {})
    for node in np.flatnonzero(decoded_parents != parents):  # only a bifurcation can be a crossing
        assert decoded_parents[node] == -1 and (parents == parents[node]).sum() > 1
    assert all(
        can_feed(BY_LABEL[labels[p]], BY_LABEL[labels[n]])
        for n, p in enumerate(decoded_parents)
        if p >= 0
    )
    assert (
        sum(labels[n] == 5 and (p < 0 or labels[p] != 5) for n, p in enumerate(decoded_parents))
        <= 1
    )

    labels, decoded_parents = decode_tree(
        vote_probabilities, make_tree(parents), side, [], {}, cut_cost=1e4
    )
    np.testing.assert_array_equal(decoded_parents, parents)
    segments = [BY_LABEL[label] for label in labels]
    assert {segment.side for segment in segments} <= {side, ""}
    starts = [
        n
        for n, p in enumerate(parents)
        if segments[n].artery == "LMA" and (p < 0 or segments[p].artery != "LMA")
    ]
    assert len(starts) <= 1
    assert all(parents[starts] < 0)
    from_main = [
        s.artery for s, p in zip(segments, parents, strict=True) if p >= 0 and labels[p] == 5
    ]
    assert max(from_main.count("LAD"), from_main.count("LCX")) <= 1
    for node, segment in enumerate(segments):
        children = [segments[child].artery for child in np.flatnonzero(parents == node)]
        assert all(children.count(trunk) <= 1 for trunk in ("LMA", "LAD", "LCX", "RCA"))
        path, parent = [segment], parents[node]
        while parent >= 0:
            path.append(segments[parent])
            parent = parents[parent]
        assert segment.artery != "LAD" or {ancestor.artery for ancestor in path} <= {"LAD", "LMA"}
        for runs in (
            [k for k, _ in groupby(path)],
            [k for k, _ in groupby(ancestor.artery for ancestor in path)],
        ):
            assert len(runs) == len(set(runs))  # no name comes back along a vessel
