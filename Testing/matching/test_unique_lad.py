import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from CoronaryMGMLib.anatomy import BY_LABEL, BY_SYNTAX, LABEL_COUNT, TRUNKS
from CoronaryMGMLib.graph.features import DESCRIPTOR_WIDTH
from CoronaryMGMLib.matching.decoding import CUT_COST, decode_tree
from CoronaryMGMLib.matching.library import AttributedGraph
from CoronaryMGMLib.matching.temporal import POOLED_CUT_COST
from CoronaryMGMLib.matching.unique_lad import MAX_DEVIATION, decode_with_unique_lad


def make_graph(parents, ends):
    """Return straight nodes, each from its parent's end, or from the ostium at (0, 0)."""
    parents, ends = np.array(parents), np.array(ends, float)
    starts = np.where(parents[:, None] < 0, 0, ends[parents])
    descriptors = np.zeros((len(parents), DESCRIPTOR_WIDTH))
    descriptors[:, -4:] = np.c_[starts, ends] / 256
    return AttributedGraph(descriptors, parents, np.hypot(*(ends - starts).T), 0 * parents)


def decode_arteries(graph, syntax_numbers, pins=(), decode=decode_with_unique_lad):
    labels = [BY_SYNTAX[number].label for number in syntax_numbers.split()]
    votes = np.eye(LABEL_COUNT)[labels]
    decoded, _ = decode(votes, graph, "left", [], {node: labels[node] for node in pins})
    return " ".join(BY_LABEL[label].artery for label in decoded)


# The LAD forks into its distal part and a diagonal, which forks again.
PARENTS, VOTES = [-1, 0, 0, 2, 2], "6 7 9 9 8"
ENDS = [(100, 0), (400, 0), (150, 100), (150, 200), (300, 150)]


def test_no_second_lad_grows_from_a_diagonal():
    graph = make_graph(PARENTS, ENDS)
    assert decode_arteries(graph, VOTES, decode=decode_tree) == "LAD LAD D D LAD"
    assert decode_arteries(graph, VOTES) in ("LAD LAD D D D", "LAD LAD D D Other")


def test_a_lad_that_a_crossing_attaches_to_a_diagonal_is_one_lad():
    graph = make_graph(PARENTS, [ENDS[0], (152, 98), *ENDS[2:]])
    assert decode_arteries(graph, VOTES) == "LAD LAD D D LAD"


def test_a_short_lad_does_not_continue_from_a_distant_diagonal():
    graph = make_graph([-1, 0, 0, 2, 2], [(30, 0), (60, 0), (60, 100), (0, 200), (400, 100)])
    arteries = decode_arteries(graph, VOTES).split()
    assert arteries[4] == "LAD" and arteries[1] != "LAD"


@pytest.mark.parametrize(("offset", "lad_count"), [(20, 3), (120, 2)])
def test_a_fork_is_kept_only_where_its_arms_overlap(offset, lad_count):
    graph = make_graph([-1, 0, 0], [(100, 0), (400, 0), (250, offset)])
    assert decode_arteries(graph, "6 7 7").split().count("LAD") == lad_count


def test_a_pin_selects_the_lad_and_two_pins_both_hold():
    graph = make_graph(PARENTS, ENDS)
    arteries = decode_arteries(graph, VOTES, pins=[4]).split()
    assert arteries[4] == "LAD" and arteries[1] != "LAD"
    assert decode_arteries(graph, VOTES, pins=[1, 4]).split()[1::3] == ["LAD", "LAD"]


@settings(max_examples=150)
@given(
    st.integers(0, 9999),
    st.sampled_from([CUT_COST, POOLED_CUT_COST]),
)
def test_no_lad_runs_beside_itself_or_resumes_from_a_side_branch(seed, cut_cost):
    """In a full binary tree with widely spaced branches, under votes that favour the trunks."""
    rng, nodes = np.random.default_rng(seed), np.arange(15)
    depths = np.log2(nodes + 1).astype(int)
    columns = (nodes + 1.5) / 2**depths - 1.5
    graph = make_graph((nodes - 1) // 2, np.c_[40 * (depths + 1), 24 * columns] * MAX_DEVIATION)
    is_trunk = np.array([False, *(segment.artery in TRUNKS for segment in BY_LABEL.values())])
    votes = rng.dirichlet(np.where(is_trunk, 0.05, 0.01), len(nodes))
    labels, _ = decode_with_unique_lad(votes, graph, "left", [], {}, cut_cost=cut_cost)
    arteries = np.array([BY_LABEL[label].artery for label in labels])
    members = np.flatnonzero(arteries == "LAD")
    assert len(set(depths[members])) == len(members), arteries
    assert set(arteries[graph.parents[members[1:]]]) <= {*TRUNKS, "Other"}, arteries
