from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.morphology import skeletonize

from CoronaryMGMLib.anatomy import OTHER
from CoronaryMGMLib.errors import CoronaryMGMError, NoTreeError
from CoronaryMGMLib.graph.arteries import build_graph, create_label_sampler
from CoronaryMGMLib.graph.linking import link_pixels
from CoronaryMGMLib.phantom import LEFT_VIEWS, make_phantom
from Testing.helpers import draw_tubes

LM, LAD, MID_LAD, D1, LCX = 5, 6, 7, 9, 13
points = st.tuples(st.integers(-5, 100), st.integers(-5, 100))
polylines = st.lists(
    st.tuples(st.integers(1, 26), st.integers(1, 12), points, points, points),
    min_size=1,
    max_size=7,
)


def build_graph_from_labels(labels, **options):
    return build_graph(labels > 0, create_label_sampler(labels), **options)


def get_node_index(graph, row, column):
    return graph.node_map[row, column] - 1


@given(polylines, st.lists(points, max_size=4))
def test_any_mask_gives_a_rooted_forest_that_covers_every_pixel(lines, specks):
    labels = draw_tubes(*lines, size=96)
    labels[tuple(np.clip([(48, 48), *specks], 0, 95).T)] = 26
    graph = build_graph_from_labels(labels)
    for index_map in (graph.node_map, graph.compute_node_index_map(create_label_sampler(labels))):
        assert ((index_map > 0) == (labels > 0)).all()
        assert index_map.max() <= len(graph.nodes)
    assert graph.parents[0] == -1
    for index, node in enumerate(graph.nodes):
        assert node.parent < index
        assert (node.radii > 0).all()
        assert np.hypot(*np.diff(node.points, axis=0).T).max() < 2.5
        if node.parent >= 0:
            np.testing.assert_allclose(node.points[0], graph.nodes[node.parent].points[-1])


@given(polylines)
def test_edge_linking_visits_every_pixel_and_no_link_twice(lines):
    skeleton = skeletonize(draw_tubes(*lines, size=96) > 0)
    points, starts = link_pixels(skeleton)
    chains = [[*map(tuple, chain)] for chain in np.split(points, starts[1:]) if len(chain)]
    assert {pixel for chain in chains for pixel in chain} == set(map(tuple, np.argwhere(skeleton)))
    links = Counter(frozenset(link) for chain in chains for link in pairwise(chain))
    assert set(links.values()) <= {1}
    assert all(np.abs(np.diff(chain, axis=0)).max() <= 1 for chain in chains)


def test_a_tube_runs_from_its_ostium_with_its_radius():
    graph = build_graph_from_labels(
        draw_tubes((LM, 11, (100, 220), (100, 170)), (LAD, 11, (100, 170), (100, 30)))
    )
    assert graph.parents.tolist() == [-1, 0]  # cut where the name changes, with no bifurcation
    assert graph.nodes[0].points[0, 1] > 210
    assert graph.nodes[1].points[0, 1] == pytest.approx(170, abs=2)
    assert np.median(graph.nodes[1].radii) == pytest.approx(5.5, abs=0.3)


def test_spurs_are_pruned_and_branches_kept():
    trunk = (LM, 11, (100, 20), (100, 230))
    assert (
        len(build_graph_from_labels(draw_tubes(trunk, (LM, 4, (100, 120), (92, 120)))).nodes) == 1
    )
    assert build_graph_from_labels(
        draw_tubes(trunk, (LM, 4, (100, 120), (60, 150)))
    ).parents.tolist() == [-1, 0, 0]


def test_near_junctions_merge():
    branches = (D1, 6, (100, 120), (40, 190)), (LCX, 6, (100, 123), (160, 190))
    graph = build_graph_from_labels(draw_tubes(*branches, (LM, 13, (100, 20), (100, 230))))
    assert graph.child_counts[graph.child_counts > 1].tolist() == [3]


@pytest.mark.parametrize(("gap", "roots"), [(10, 1), (70, 2)])
def test_small_gaps_are_bridged(gap, roots):
    graph = build_graph_from_labels(
        draw_tubes((LM, 7, (100, 10), (100, 100)), (LAD, 7, (100, 100 + gap), (100, 250)))
    )
    assert (graph.parents < 0).sum() == roots


@pytest.mark.parametrize("end", [(20, 170), (60, 240)])
def test_a_crossing_is_no_fork(end):
    """A branch leaves the trunk and crosses it again, steeply or at a slant."""
    labels = draw_tubes((26, 7, (120, 50), (180, 90), end), (26, 9, (120, 10), (120, 250)))
    graph = build_graph_from_labels(labels, ostium=np.array([120, 10]))
    tip = get_node_index(
        graph, *(0.9 * np.array(end) + 0.1 * np.array((180, 90))).round().astype(int)
    )
    assert len(graph.nodes) == 3
    assert tip == get_node_index(graph, 150, 70)
    assert get_node_index(graph, 120, 240) == get_node_index(graph, 120, 90) != tip


def test_a_trunk_keeps_its_pixels_where_a_branch_crosses_it():
    labels = draw_tubes((D1, 7, (120, 50), (180, 90), (20, 170)), (LAD, 15, (120, 10), (120, 250)))
    graph = build_graph_from_labels(labels, ostium=np.array([120, 10]))
    predicted_labels = np.r_[0, graph.compute_majority_labels(labels)][
        graph.compute_node_index_map(create_label_sampler(labels))
    ]
    assert (predicted_labels[113:128, 100:140] == LAD).all()
    assert (predicted_labels[labels == D1] == D1).mean() > 0.98


def test_overlap_reassignment_ignores_pixels_far_from_the_other_vessel():
    labels = draw_tubes((D1, 7, (120, 50), (180, 90), (180, 250)), (LAD, 9, (120, 10), (120, 250)))
    graph, patchy = build_graph_from_labels(labels, ostium=np.array([120, 10])), labels.copy()
    patchy[170:190, 150:160] = LAD
    index_map = graph.compute_node_index_map(create_label_sampler(patchy))
    assert index_map[180, 155] - 1 == get_node_index(graph, 180, 200)


def test_a_given_ostium_reverses_the_flow():
    graph = build_graph_from_labels(
        draw_tubes((LM, 9, (50, 20), (50, 120)), (LAD, 9, (50, 120), (50, 230))),
        ostium=np.array([52, 228]),
    )
    assert graph.nodes[0].points[0, 1] > 220


@pytest.mark.parametrize("seed", range(3))
def test_a_phantom_is_rooted_at_its_ostium_and_cut_at_its_segments(seed):
    phantom = make_phantom(seed, view=LEFT_VIEWS[seed * 2])
    graph = build_graph_from_labels(phantom.labels)
    root, ostium, lad = graph.nodes[0].points[0], phantom.traces[0].points[0], phantom.traces[2]
    assert phantom.labels[tuple(root.round().astype(int))] == LM
    is_covered = np.hypot(*(lad.points[40:] - ostium).T).min() < 12
    assert is_covered or np.hypot(*(root - ostium)) < 16
    predicted_labels = np.r_[0, graph.compute_majority_labels(phantom.labels)][graph.node_map]
    assert (predicted_labels == phantom.labels)[graph.mask].mean() > 0.88


def test_nothing_and_noise_are_refused():
    with pytest.raises(NoTreeError):
        build_graph(np.zeros((64, 64), bool), lambda points: points)
    with pytest.raises(CoronaryMGMError, match="branches"):
        build_graph_from_labels(
            (np.random.default_rng(0).random((256, 256)) < 0.4).astype(np.uint8)
        )


def test_a_frayed_ostium_is_found_and_feeds_the_whole_tree():
    twigs = [(OTHER.label, 3, (60, 200), end) for end in ((30, 235), (95, 235))]
    first = (1, 11, (60, 200), (60, 130)), (1, 15, (60, 130), (60, 60))
    graph = build_graph_from_labels(draw_tubes(*twigs, (2, 11, (60, 60), (220, 150)), *first))
    assert graph.nodes[0].points[0, 1] > 180
    assert (graph.parents < 0).sum() == 1
