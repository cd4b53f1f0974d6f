"""No confident answer to a picture that is not one upright angiogram."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data as pictures

from CoronaryMGMLib.angiogram import Angiogram
from CoronaryMGMLib.errors import NoTreeError
from CoronaryMGMLib.imaging.frames import to_grey
from CoronaryMGMLib.imaging.grid import Grid
from CoronaryMGMLib.imaging.pose import POSES
from CoronaryMGMLib.phantom.other_organs import make_other_organ_frame
from Testing.helpers import ARTERY_OF

poses, sides = st.sampled_from(POSES), st.integers(64, 700)


@given(poses, poses)
def test_poses_compose(first, second):
    plane = np.arange(6).reshape(2, 3)
    np.testing.assert_array_equal(
        first.compose(second).apply(plane), second.apply(first.apply(plane))
    )


@given(poses, sides, sides, st.integers(0, 20))
def test_points_and_planes_go_through_a_grid_alike(pose, rows, columns, margin):
    grid, mask = (
        Grid((rows, columns), ((margin, 3), (0, margin)), pose),
        np.zeros((rows, columns), bool),
    )
    mask[30:35, 10:15] = True
    centre = np.argwhere(grid.resample_mask(mask)).mean(0)
    assert grid.to_input(centre) == pytest.approx((32, 12), abs=1)
    assert grid.to_working(grid.to_input(centre)) == pytest.approx(centre)
    assert grid.restore_labels(grid.resample_labels(mask.astype(np.uint8)))[32, 12]


@pytest.fixture(scope="module")
def plain(labeller, left):
    pixels = left.angiogram.pixels[:, :480]
    return pixels, labeller.label(Angiogram(pixels))


@pytest.mark.parametrize(
    ("pose", "inverted"),
    [*((POSES[i], False) for i in (1, 2, 3, 6, 7)), (POSES[0], True), (POSES[2], True)],
)
def test_a_turned_mirrored_or_inverted_frame_is_named_like_the_plain_one(
    labeller, plain, pose, inverted
):
    pixels, expected = plain
    actual = labeller.label(Angiogram(pose.apply(255 - pixels if inverted else pixels)))
    assert (ARTERY_OF[pose.undo(actual.labels)] == ARTERY_OF[expected.labels])[
        expected.labels > 0
    ].mean() > 0.99
    assert actual.labels[tuple(actual.ostium.round().astype(int))] == 5
    assert actual.segments[1].diameter_px == pytest.approx(
        expected.segments[1].diameter_px, abs=0.2
    )
    assert actual.doubts[0].startswith("the picture seems to be")


def test_an_ambiguous_orientation_is_refused(labeller, plain):
    with pytest.raises(NoTreeError, match="is it turned or mirrored"):
        labeller.label(Angiogram(POSES[5].apply(plain[0])))


def test_a_frame_that_may_be_a_lateral_view_stays_as_stored_and_is_doubtful(labeller, plain):
    labelling = labeller.label(Angiogram(plain[0][:, ::-1]))
    assert labelling.doubts[0] == "the view is unusual, or the picture is not upright"
    assert labelling.trunk_confidence < 0.5
    assert max(segment.confidence for segment in labelling.segments) < 0.5


@pytest.mark.parametrize("axis", [0, 1])
def test_two_views_are_refused(labeller, left, right, axis):
    with pytest.raises(NoTreeError, match="several views"):
        labeller.label(
            Angiogram(np.concatenate([left.angiogram.pixels, right.angiogram.pixels], axis))
        )


@pytest.mark.parametrize(
    "make",
    [
        pictures.retina,
        lambda: pictures.retina()[..., 1],
        pictures.camera,
        pictures.cell,
        pictures.microaneurysms,
        lambda: make_other_organ_frame(np.random.default_rng(0)),
    ],
)
def test_other_pictures_are_refused(labeller, make):
    with pytest.raises(NoTreeError):
        labeller.label(Angiogram(to_grey(make())))
