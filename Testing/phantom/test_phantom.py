import numpy as np
import pytest
from PIL import Image

from CoronaryMGMLib.angiogram import View
from CoronaryMGMLib.phantom import make_phantom
from CoronaryMGMLib.phantom.tree import grow_tree
from CoronaryMGMLib.phantom.variety import vary_tree
from CoronaryMGMLib.resources import RESOURCES
from Testing.helpers import ARTERY_OF


def test_a_seed_fixes_the_tree_in_every_view():
    first, repeated, other_view = (
        make_phantom(3),
        make_phantom(3),
        make_phantom(3, view=View(40, 25)),
    )
    np.testing.assert_array_equal(first.angiogram.pixels, repeated.angiogram.pixels)
    np.testing.assert_array_equal(first.traces[2].tube.points, other_view.traces[2].tube.points)
    assert (first.labels != other_view.labels).any()
    assert (first.labels != make_phantom(4).labels).any()


def test_each_side_has_its_arteries_and_a_catheter(left, right):
    assert set(ARTERY_OF[left.labels].flat) >= {"LMA", "LAD", "LCX", "D", "OM", "Other"}
    assert set(ARTERY_OF[right.labels].flat) == {"", "RCA", "PDA", "PLB", "Other"}
    for phantom in (left, right):
        pixels = phantom.angiogram.pixels
        assert phantom.catheter.sum() > 200
        assert pixels[phantom.labels > 0].mean() < 0.9 * pixels.mean()


def test_the_drawn_width_is_the_known_diameter(right):
    rca = right.traces[1]
    middle = len(rca.points) // 2
    background = np.argwhere(right.labels == 0)
    radius = np.hypot(*(background - rca.points[middle]).T).min()
    assert 2 * radius * right.angiogram.spacing.row_mm == pytest.approx(
        rca.tube.diameters[middle], rel=0.15
    )


def test_views_follow_dicom():
    down, right, beam = View(0, 0).axes
    np.testing.assert_allclose([down, right, beam], [[0, 0, -1], [1, 0, 0], [0, -1, 0]], atol=1e-9)
    np.testing.assert_allclose(
        View(90, 0).axes[2], [1, 0, 0], atol=1e-9
    )  # LAO: the detector on the left
    assert View(0, 30).axes[2, 2] > 0  # cranial: towards the head


def test_the_samples_are_the_phantoms(left, right):
    for name, phantom in (("Left", left), ("Right", right)):
        sample = np.array(Image.open(RESOURCES / "Samples" / f"CoronaryPhantom{name}.png"))
        np.testing.assert_allclose(sample, phantom.angiogram.pixels.astype(int), atol=1)


@pytest.mark.parametrize("seed", range(12))
def test_a_varied_tree_keeps_its_names_and_stays_in_one_piece(seed):
    rng = np.random.default_rng(seed)
    plain = grow_tree("left" if seed % 4 else "right", rng)
    varied = vary_tree(plain, rng)
    assert {label for tube in varied for label in tube.labels} == {
        label for tube in plain for label in tube.labels
    }
    assert np.abs(varied[2].points - plain[2].points).max() > 1
    vessels = [tube for tube in varied if tube.kind != "catheter"]
    for index, tube in enumerate(vessels[1:], 1):
        upstream = np.concatenate([other.points for other in vessels[:index]])
        assert np.linalg.norm(upstream - tube.points[0], axis=1).min() < 0.1
        assert (tube.diameters > 0).all()
