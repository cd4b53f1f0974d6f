"""Worked cases for every row of the SYNTAX score's rules, and for what the graph prefills."""

import pytest

from CoronaryMGMLib.anatomy import BY_SYNTAX
from CoronaryMGMLib.study.syntax import SyntaxLesion, classify_score, score_lesion

from .builders import LEFT, RIGHT, make_labelling, make_study

# Segments, and the points of a stenosis in one of them if the heart is right and left dominant.
STENOSIS_POINTS = [
    ("1 2 3", 2, 0),
    ("4", 2, 0),
    ("16 16a 16b 16c", 1, 0),
    ("5", 10, 12),
    ("6", 7, 7),
    ("7", 5, 5),
    ("8 9 9a 12 12a 12b", 2, 2),
    ("10 10a", 1, 1),
    ("11", 3, 5),
    ("13", 1, 3),
    ("14 14a 14b", 1, 2),
    ("15", 0, 2),
]


def test_every_segment_has_its_published_weight():
    expected = {x: (right, left) for xs, right, left in STENOSIS_POINTS for x in xs.split()}
    actual = {
        number: tuple(score_lesion(SyntaxLesion((number,)), side) for side in ("right", "left"))
        for number in BY_SYNTAX
    }
    assert actual == expected


@pytest.mark.parametrize(
    ("features", "added_points"),
    [
        *(({"trifurcation": count}, count + 2) for count in (1, 2, 3, 4)),
        *(({"medina": medina}, 1) for medina in ("100", "010", "110")),
        *(({"medina": medina}, 2) for medina in ("111", "001", "101", "011")),
        ({"medina": "111", "acute_angle": True}, 3),
        ({"acute_angle": True}, 0),
        ({"trifurcation": 2, "medina": "111", "acute_angle": True}, 4),
        *(({name: True}, 1) for name in ("aorto_ostial", "long", "thrombus")),
        *(({name: True}, 2) for name in ("tortuosity", "calcification")),
        ({"blunt_stump": True, "old_occlusion": True, "invisible_segments": 2}, 0),
    ],
)
def test_the_features_of_a_stenosis(features, added_points):
    assert score_lesion(SyntaxLesion(("6", "7"), features=features), "right") == 12 + added_points


@pytest.mark.parametrize(
    ("features", "added_points"),
    [
        ({}, 0),
        *(({x: True}, 1) for x in ("old_occlusion", "blunt_stump", "bridging", "side_branch")),
        ({"invisible_segments": 2, "calcification": True}, 4),
    ],
)
def test_an_occlusion_counts_five_times_in_its_first_segment(features, added_points):
    assert score_lesion(SyntaxLesion(("6", "7"), True, features), "right") == 17.5 + added_points


def test_a_non_dominant_right_coronary_artery_scores_nothing():
    assert score_lesion(SyntaxLesion(("1",), features={"calcification": True}), "left") == 0


def test_the_tertiles():
    assert [*map(classify_score, (22, 22.5, 32.5, 33))] == ["low", *["intermediate"] * 2, "high"]


def list_entries(*left_labellings):
    study = make_study(*left_labellings, make_labelling(RIGHT))
    assert study.syntax.score.total == sum(entry.points for entry in study.syntax.entries)
    return [
        (x.lesion.segments, {k: v for k, v in x.lesion.features.items() if v}, x.points)
        for x in study.syntax.entries
    ]


@pytest.mark.parametrize(
    ("lesions", "expected"),
    [
        ([("7", 20, 49)], []),
        ([("7", 20, 50)], [(("7",), {}, 5)]),
        ([("7", 20, 70, 19)], [(("7",), {}, 5)]),
        ([("7", 20, 70, 22)], [(("7",), {"long": True}, 6)]),
        ([("7", 38, 70, 10)], [(("7", "8"), {}, 7)]),
        ([("5", 3, 70)], [(("5",), {"aorto_ostial": True}, 11)]),
        ([("6", 21, 70)], [(("6",), {"medina": "100", "acute_angle": True}, 9)]),
        ([("7", 3, 70)], [(("7",), {"medina": "010", "acute_angle": True}, 7)]),
        ([("9", 3, 70)], [(("9",), {"medina": "001", "acute_angle": True}, 5)]),
        ([("11", 23, 70, 8)], [(("11", "13"), {"medina": "110"}, 5)]),
        (
            [("6", 23, 70, 8), ("9", 4, 60)],
            [(("6", "7", "9"), {"medina": "111", "acute_angle": True}, 17)],
        ),
        # Gaps of 8 and of 10 mm, in a vessel of 3 mm:
        ([("7", 12, 70), ("7", 24, 60)], [(("7",), {}, 5)]),
        ([("7", 12, 70), ("7", 26, 60)], [(("7",), {}, 5)] * 2),
        ([("7", 12, 70, 8), ("7", 26, 60, 8)], [(("7",), {"long": True}, 6)]),
        (
            [("7", 20, 100), ("8", 20, 80), ("9", 20, 60)],
            [(("7",), {"old_occlusion": True}, 13.5), (("9",), {}, 2)],
        ),
    ],
)
def test_the_graph_prefills_the_lesions(lesions, expected):
    assert sorted(list_entries(make_labelling(LEFT, *lesions)), key=str) == sorted(
        expected, key=str
    )


def test_a_vessel_under_the_limit_makes_no_lesion_and_no_bifurcation():
    labelling = make_labelling(LEFT, ("6", 21, 70), ("9", 25, 80), diameters_mm={"9": 1.4})
    assert list_entries(labelling) == [(("6",), {}, 7)]


def test_a_ramus_makes_a_trifurcation():
    labelling = make_labelling(LEFT | {"12": ("5", (40, 40))}, ("5", 11, 70, 6))
    assert list_entries(labelling) == [(("5", "6"), {"trifurcation": 2}, 21)]


@pytest.mark.parametrize(
    ("headings", "is_tortuous"),
    [((0, 100, 100, 100), True), ((0, 60, 0, 60), True), ((0, 60, 0, 0), False)],
)
def test_bends_before_a_lesion_count_if_every_view_shows_them(headings, is_tortuous):
    tree = LEFT | {"7": ("6", *((12, x) for x in headings)), "8": ("7", (50, headings[-1]))}
    bent, straight = (make_labelling(x, ("8", 20, 70)) for x in (tree, LEFT))
    assert list_entries(bent)[0][2] == 2 + 2 * is_tortuous
    assert list_entries(bent, straight) == [(("8",), {}, 2)]


def test_without_calibration_no_length_is_guessed():
    study = make_study(make_labelling(LEFT, ("7", 20, 70, 28), is_calibrated=False))
    (entry,) = study.syntax.entries
    assert (entry.points, entry.lesion.origins["long"][:14]) == (5, "not calibrated")
