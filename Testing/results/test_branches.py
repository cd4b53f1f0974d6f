from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from CoronaryMGMLib.anatomy import BY_SYNTAX, OTHER, SEGMENTS
from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.results.branches import Branches
from CoronaryMGMLib.results.corrections import Corrections
from CoronaryMGMLib.results.labelling import Labelling, NamedNode, Provenance
from Testing.helpers import draw_tubes

# SYNTAX, parent, start and end: a left tree with a twig on the LAD, and two septals.
TREE = [
    ("5", -1, (20, 20), (20, 60)),
    ("6", 0, (20, 60), (20, 90)),
    ("", 1, (20, 90), (35, 90)),
    ("6", 1, (20, 90), (20, 120)),
    ("", 3, (20, 120), (90, 120)),
    ("7", 3, (20, 120), (20, 180)),
    ("9", 5, (20, 180), (90, 230)),
    ("", 5, (20, 180), (100, 170)),
    ("8", 5, (20, 180), (20, 250)),
    ("11", 0, (20, 60), (200, 60)),
]
NONE = Corrections.create_empty((256, 256))


def create_labelling(pinned=()):
    labels = [BY_SYNTAX.get(row[0], OTHER).label for row in TREE]
    nodes = (
        NamedNode(np.linspace(start, end, 60), np.full(60, 2.0), parent, label, 1, 1, i in pinned)
        for i, ((_, parent, start, end), label) in enumerate(zip(TREE, labels, strict=True))
    )
    image = draw_tubes(*((label, 5, *row[2:]) for row, label in zip(TREE, labels, strict=True)))
    return Labelling(image, tuple(nodes), (), 0, None, None, Provenance("", "", "", 3, ""))


BRANCHES = Branches(create_labelling())


def test_a_twig_does_not_end_a_branch_and_unnamed_vessels_go_one_by_one():
    assert BRANCHES.find_branch(22, 70).nodes == (1, 3)
    assert BRANCHES.find_branch(70, 120).nodes == (4,)
    with pytest.raises(CoronaryMGMError, match="no vessel"):
        BRANCHES.find_branch(200, 200)


def test_downstream_of_a_trunk_is_its_course_and_of_a_branch_is_all():
    trunk = BRANCHES.name_branch(
        NONE, BRANCHES.find_branch(20, 150), BY_SYNTAX["6"], downstream=True
    ).pins
    assert [trunk[x] for x in ((20, 150), (20, 230), (55, 205), (20, 100))] == [6, 8, 0, 0]
    branch = BRANCHES.name_branch(
        NONE, BRANCHES.find_branch(20, 150), BY_SYNTAX["9"], downstream=True
    ).pins
    assert [branch[x] for x in ((20, 230), (55, 205), (60, 175), (20, 100))] == [9, 9, 9, 0]


@pytest.mark.parametrize(("syntax", "before", "after"), [("7", 7, 8), ("6", 6, 7)])
def test_a_segment_ends_at_the_click(syntax, before, after):
    pins = BRANCHES.end_segment(NONE, BRANCHES.find_branch(20, 150), BY_SYNTAX[syntax]).pins
    assert (pins[20, 147], pins[20, 153]) == (before, after)


def test_deleting_takes_the_unnamed_vessels_that_hang_on_it():
    is_erased = BRANCHES.delete_branch(NONE, BRANCHES.find_branch(20, 150)).mask_edits < 0
    assert [is_erased[x] for x in ((20, 150), (60, 175), (55, 205), (70, 120))] == [1, 1, 0, 0]


def test_a_length_is_that_of_the_main_course():
    assert create_labelling().segments[-1].length_px == pytest.approx(np.hypot(80, 10))


@settings(max_examples=60)
@given(st.integers(0, 9), st.integers(0, 9), st.sampled_from(SEGMENTS), st.sampled_from(range(4)))
def test_no_correction_changes_a_name_that_the_user_set(pinned, clicked, segment, action):
    branches = Branches(labelling := create_labelling([pinned]))
    corrections = replace(NONE, pins=labelling.labels * branches.get_region([pinned]))
    branch = branches.find_branch(*labelling.nodes[clicked].points[40])
    try:
        after = (
            lambda: branches.name_branch(corrections, branch, segment, downstream=True),
            lambda: branches.delete_branch(corrections, branch),
            lambda: branches.end_segment(corrections, branch, segment),
            lambda: branches.exchange_sides(corrections),
        )[action]()
    except CoronaryMGMError:
        return
    is_preserved = (corrections.pins > 0) & (~branches.get_region(branch.nodes) | (action == 3))
    np.testing.assert_array_equal(after.pins[is_preserved], corrections.pins[is_preserved])
