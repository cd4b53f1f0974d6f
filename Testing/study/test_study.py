"""Dominance, lesion linking and the scores of a study."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from CoronaryMGMLib.anatomy import BY_SYNTAX
from CoronaryMGMLib.results.lesion_geometry import LesionGeometry, TreePosition
from CoronaryMGMLib.study.gensini import score_gensini_lesion
from CoronaryMGMLib.study.linking import LinkItem, link_observations

from .builders import LEFT, RIGHT, make_labelling, make_study, omit

LEFT_DESCENDING, LEFT_LATERAL = {"15": ("13", (35, 40))}, {"14": ("13", (35, 0))}
SMALL_RIGHT = omit(RIGHT, "3", "4", "16")


@pytest.mark.parametrize(
    ("trees", "expected"),
    [
        ([LEFT, RIGHT], "right"),
        ([RIGHT], "right"),
        ([LEFT, omit(RIGHT, "16")], "right"),
        ([LEFT | LEFT_LATERAL, RIGHT], "right"),
        ([LEFT | LEFT_LATERAL, omit(RIGHT, "16")], "balanced"),
        ([LEFT | LEFT_LATERAL, RIGHT | {"16": ("3", (14, 0))}], "balanced"),
        ([LEFT | LEFT_DESCENDING, RIGHT], "balanced"),
        ([LEFT | LEFT_DESCENDING, SMALL_RIGHT], "left"),
        ([LEFT | LEFT_DESCENDING, omit(RIGHT, "4")], "left"),
        ([LEFT | LEFT_DESCENDING, LEFT, LEFT, SMALL_RIGHT], "left"),
        ([LEFT | LEFT_DESCENDING, LEFT, LEFT, RIGHT], "right"),
        ([LEFT | LEFT_DESCENDING, LEFT, LEFT], "unknown"),
        ([LEFT, omit(SMALL_RIGHT, "2")], "unknown"),
        ([LEFT], "unknown"),
    ],
)
def test_the_posterior_descending_artery_decides_the_dominance(trees, expected):
    assert make_study(*map(make_labelling, trees)).dominance.value == expected


def test_a_twig_counts_only_if_the_reader_named_it():
    left, right = make_labelling(LEFT | LEFT_LATERAL), RIGHT | {"16": ("3", (14, 0))}
    automatic = make_study(left, make_labelling(right)).dominance
    assert "too short to count (14 mm in b)" in automatic.evidence[1]
    named = make_study(left, make_labelling(right, pinned=["16"])).dominance
    assert (named.value, named.evidence[1]) == (
        "right",
        "Right posterolateral: named by the reader in b",
    )


def list_groups(study):
    return [[x.title for x in lesion.observations] for lesion in study.lesions]


def test_foreshortened_views_link_by_position_and_gensini_sums_the_lesions():
    study = make_study(
        make_labelling(LEFT, ("7", 32, 55), ("7", 8, 60), ("12a", 15, 30)),
        make_labelling(LEFT, ("7", 8, 80), ("7", 32, 45), ("13", 15, 60), scale=0.6),
        make_labelling(RIGHT, ("4", 10, 60)),
        make_labelling(RIGHT, ("16", 10, 60)),
    )
    assert sorted(list_groups(study)) == [
        ["a #1", "b #2"], ["a #2", "b #1"], ["a #3"], ["b #3"], ["c #1"], ["d #1"]
    ]  # fmt: skip
    assert [lesion.percent for lesion in study.lesions[:2]] == [80, 55]
    assert (study.gensini.left, study.gensini.right) == (1.5 * 8 + 1.5 * 4 + 2 + 4, 4 + 0.5 * 4)
    assert (study.diseased_vessels, study.segments["7"].percent) == (3, 80)


def test_a_lesion_on_a_boundary_links_under_either_name():
    study = make_study(*(make_labelling(LEFT, x) for x in [("7", 37, 60), *[("8", 3, 55)] * 2]))
    assert (list_groups(study), study.lesions[0].segments) == ([["a #1", "b #1", "c #1"]], ("8",))


def test_one_stenosis_that_a_frame_lists_twice_counts_once():
    left = make_labelling(LEFT, ("7", 16, 70, 8), ("7", 22, 60, 8), ("7", 34, 60))
    assert list_groups(make_study(left)) == [["a #1", "a #2"], ["a #3"]]


@pytest.mark.parametrize(("proposal_count", "expected"), [(1, (0, 0, 0)), (2, (6, 32, 1))])
def test_a_proposed_occlusion_counts_if_most_runs_show_it(proposal_count, expected):
    occluded = make_labelling(RIGHT, ("2", 15, 100))
    proposal = replace(occluded.lesions[0], verdict="candidate", is_occlusion=True)
    rights = [replace(occluded, lesions=(proposal,) * (n < proposal_count)) for n in range(2)]
    study = make_study(make_labelling(LEFT), *rights)
    assert (study.syntax.score.total, study.gensini.total, study.diseased_vessels) == expected
    assert study.compute_gensini_points(study.lesions[0]) == expected[1]
    assert len(study.undecided_observations) == proposal_count


@st.composite
def draw_link_items(draw):
    """No two of them have stretches that meet."""
    trunks, distances = st.sampled_from(["LAD", "LCX", "RCA"]), st.floats(0, 60)
    return [
        LinkItem(
            draw(st.sampled_from("abc")),
            0,
            LesionGeometry(
                draw(st.builds(TreePosition, trunks, distances, distances)), (node,), 0, 0
            ),
            draw(st.sampled_from([None, None, 0, 1])),
        )
        for node in range(draw(st.integers(0, 9)))
    ]


@given(draw_link_items())
def test_linking_partitions_and_keeps_the_readers_groups(items):
    groups = link_observations(items)
    assert sorted(index for group in groups for index in group) == [*range(len(items))]
    for members in ([items[index] for index in group] for group in groups):
        group_ids = {item.group_id for item in members} - {None}
        assert len(group_ids) <= 1
        assert all(item in members for item in items if item.group_id in group_ids)
        runs = [item.run for item in members]
        assert all(runs.count(item.run) == 1 for item in members if item.group_id is None)


@given(st.lists(st.sampled_from(list(BY_SYNTAX)), min_size=1, max_size=6, unique=True), st.data())
def test_any_naming_of_any_tree_gives_a_row(numbers, data):
    tree = {}
    for number in numbers:
        parent = data.draw(st.sampled_from(list(tree))) if tree else None
        tree[number] = parent, (data.draw(st.integers(2, 20)), data.draw(st.integers(0, 90)))
    lesions = [(x, 1, data.draw(st.sampled_from([None, 30, 70, 100]))) for x in numbers[::2]]
    study = make_study(make_labelling(tree, *lesions), make_labelling(tree, *lesions))
    assert study.row()["undecided"] == 2 * sum(percent != 100 for *_, percent in lesions)
    assert sum(len(lesion.observations) for lesion in study.lesions) == 2 * len(lesions)


@pytest.mark.parametrize(
    ("percent", "points"),
    [(0, 0), (25, 1), (26, 2), (50, 2), (75, 4), (90, 8), (99, 16), (100, 32)],
)
def test_the_gensini_bands(percent, points):
    assert score_gensini_lesion(["8"], percent, "right") == points


@pytest.mark.parametrize(("percent", "expected"), [(49.6, (50, 5, 3)), (99.6, (99, 5, 24))])
def test_the_scores_use_the_percentage_that_is_shown(percent, expected):
    study = make_study(make_labelling(LEFT, ("7", 20, percent)), make_labelling(RIGHT))
    assert (study.lesions[0].percent, study.syntax.score.total, study.gensini.total) == expected


def test_a_lesion_with_no_percentage_makes_the_scores_that_need_it_unknown():
    left, right = make_labelling(LEFT, ("7", 20, None)), make_labelling(RIGHT, ("2", 15, 60))
    row = make_study(left, right).row()
    assert [row[x] for x in ("gensini", "syntax_score", "diseased_vessels")] == [None] * 3
    assert (row["gensini_right"], row["syntax_right"]) == (4, 2)
    assert row["unknown_because"] == ["lesion 1 has no percentage"]
    assert make_study(left, right).segments["7"].percent is None
    same_vessel = make_study(left, make_labelling(LEFT, ("8", 40, 70)), right)
    assert (same_vessel.diseased_vessels, same_vessel.gensini.total) == (2, None)
    measured_elsewhere = make_study(left, make_labelling(LEFT, ("7", 20, 70)), right)
    assert measured_elsewhere.syntax.score.total == 7


def test_one_tree_gives_a_subtotal_unless_it_needs_the_dominance():
    study = make_study(make_labelling(LEFT, ("7", 20, 70)))
    assert (study.gensini.left, study.syntax.score.left) == (6, 5)
    assert (study.gensini.total, study.diseased_vessels) == (None, None)
    assert study.segments["1"].state == "unknown"
    assert make_study(make_labelling(LEFT, ("11", 12, 70))).syntax.score.left is None


@pytest.mark.parametrize(("right_tree", "expected"), [(RIGHT, 10), (SMALL_RIGHT, 14)])
def test_a_dominant_circumflex_weighs_more(right_tree, expected):
    left = make_labelling(LEFT | LEFT_DESCENDING, ("11", 12, 70))
    assert make_study(left, make_labelling(right_tree)).gensini.total == expected
