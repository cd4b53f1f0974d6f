from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import binary_dilation, gaussian_filter, shift

from CoronaryMGMLib.angiogram import Angiogram, Spacing
from CoronaryMGMLib.imaging.grid import resize_plane
from CoronaryMGMLib.measuring.candidates import measure_candidate
from CoronaryMGMLib.measuring.diameters import DiameterEstimator
from CoronaryMGMLib.measuring.vessels import Vessel, sample_diameters
from CoronaryMGMLib.phantom.narrowed import make_narrowed_vessel
from CoronaryMGMLib.results.labelling import NamedNode
from CoronaryMGMLib.training.diameters import make_examples, train_diameter_network
from CoronaryMGMLib.training.narrowing import draw_scales, insert_narrowing
from Testing.Benchmarks.stenosis import generate_cases, measure_errors
from Testing.helpers import draw_tubes


def render_tube(diameter):
    """Return a horizontal tube's pixels and mask."""
    offsets = (np.arange(256 * 8) - 1031) / 8
    chord = np.sqrt((diameter**2 - 4 * offsets**2).clip(0)).reshape(256, 8).mean(1)
    pixels = np.tile(200 * np.exp(-0.04 * gaussian_filter(chord, 1)), (256, 1))
    return pixels, np.tile(chord > 0, (256, 1))


def measure_middle(phantom, pixels, neighbours=()):
    """Return the candidate at the middle of the phantom's vessel, along its true centreline."""
    trace = phantom.traces[0]
    estimator = DiameterEstimator(np.float32(pixels), [*map(np.float32, neighbours)])
    (vessel,) = estimator.measure_vessels([Vessel.from_path(np.c_[trace.points, trace.radii])])
    index = vessel.find_nearest(trace.points[len(trace.points) // 2])[1]
    return measure_candidate(vessel, slice(index - 10, index + 11))


def test_calibrated_phantoms(labeller):
    errors = np.abs([measure_errors(labeller, *case) for case in generate_cases(6, 0, chest=False)])
    assert (np.median(errors, 0) < (0.08, 3)).all()
    assert (errors < (0.25, 10)).all()


@pytest.mark.parametrize("diameter", [4.3, 7.6, 15.2])
def test_the_image_gives_the_diameter_and_the_mask_does_not(labeller, diameter):
    pixels, mask = render_tube(diameter)
    for dilation in (1, 3):
        result = labeller.label(Angiogram(pixels), binary_dilation(mask, iterations=dilation))
        diameters = np.concatenate([node.diameters for node in result.nodes])
        assert np.nanmedian(diameters) == pytest.approx(diameter, abs=0.3)
        assert not result.lesions


def test_bifurcations_and_overlaps_are_not_measurable(labeller):
    mask = draw_tubes((1, 11, (20, 128), (240, 128)), (1, 9, (80, 128), (130, 220), (200, 40))) > 0
    result = labeller.label(Angiogram(200 - 80 * gaussian_filter(mask * 1.0, 1.5)), mask)
    points = np.concatenate([node.points for node in result.nodes])
    diameters = np.concatenate([node.diameters for node in result.nodes])
    for point, is_measurable in (((83, 129), False), ((166, 128), False), ((45, 128), True)):
        assert (np.isfinite(diameters[np.hypot(*(points - point).T) < 3]) == is_measurable).all()


def test_a_line_takes_no_diameter_from_a_vessel_that_crosses_it():
    def create_vessel(path, diameter):
        vessel = Vessel.from_path(np.c_[path, np.full(len(path), diameter / 2)])
        sizes = np.full(len(vessel.points), diameter)
        return replace(vessel, diameters=sizes, references=sizes, is_measurable=sizes > 0)

    rows = np.arange(100.0)
    vessels = create_vessel(np.c_[rows, 0 * rows], 12), create_vessel(np.c_[rows, rows / 3 - 15], 3)
    (sizes,) = sample_diameters(vessels, [np.c_[rows, 0 * rows + 1]])
    assert (sizes == 12).all()


@pytest.mark.parametrize("neighbour", [((120, 128), (200, 200)), ((60, 141), (200, 141))])
def test_a_branch_or_a_parallel_vessel_does_not_narrow_the_lumen(neighbour):
    pixels, _ = render_tube(12)
    pixels *= np.exp(-0.3 * gaussian_filter(1.0 * draw_tubes((1, 9, *neighbour)), 1.5))
    path = np.c_[np.arange(20, 236), np.full(216, 128.4), np.full(216, 6)]
    (vessel,) = DiameterEstimator(pixels).measure_vessels([Vessel.from_path(path)])
    assert np.nanmin(vessel.measured_diameters) > 0.85 * 12


@pytest.mark.parametrize("shape", [(512, 384), (2048, 2048)])
def test_millimetres_do_not_depend_on_the_grid(labeller, stenosed, shape):
    spacing = Spacing(*(0.25 * 512 / side for side in shape), "test")
    pixels = resize_plane(stenosed.angiogram.pixels, shape)
    angiogram = replace(stenosed.angiogram, pixels=pixels, spacing=spacing)
    (lesion,) = labeller.label(angiogram, resize_plane(stenosed.labels > 0, shape) > 0.5).lesions
    row = lesion.columns(spacing)
    assert row["reference_diameter_mm"] == pytest.approx(3.5, abs=0.2)
    assert row["percent_diameter"] == pytest.approx(60, abs=6)


def test_neighbouring_frames_outvote_one_that_misleads(stenosed):
    pixels = stenosed.angiogram.pixels
    outlier = make_narrowed_vessel(3, 3.5, 85, 0.25, chest=False).angiogram.pixels
    neighbours = [shift(pixels, step, order=1, mode="nearest") for step in ((9, -14), (-22, 5), 3)]
    assert measure_middle(stenosed, outlier).percent > 78
    candidate = measure_middle(stenosed, outlier, neighbours)
    assert candidate.percent == pytest.approx(60, abs=5)
    assert len(candidate.frame_minima) == 4


def test_a_frame_without_the_vessel_is_left_out(stenosed):
    pixels = stenosed.angiogram.pixels
    noise = np.random.default_rng(0).normal(180, 5, pixels.shape)
    candidate = measure_middle(stenosed, pixels, [noise, noise.T])
    assert (candidate.percent, candidate.frame_minima) == (
        measure_middle(stenosed, pixels).percent,
        (),
    )


def test_an_inserted_narrowing_measures_as_a_rendered_one():
    healthy = make_narrowed_vessel(3, 3.5, 0, 0.25, chest=False)
    trace, middle = healthy.traces[0], len(healthy.traces[0].points) // 2
    scales = draw_scales(50, 60, np.random.default_rng(0))
    points = trace.points[middle - 25 : middle + 25]
    frame = insert_narrowing(healthy.angiogram.pixels / 255, points, 7, scales, 0).frame
    assert measure_middle(healthy, frame).percent == pytest.approx(60, abs=5)


def test_training_reduces_the_diameter_error():
    rng = np.random.default_rng(0)
    examples = np.array([x for _ in range(6) for x in make_examples(np.ones((220, 220)), rng)])
    samples, expected = torch.from_numpy(examples[..., :-3]).float(), examples[..., -2]
    initial, trained = (
        np.abs(
            train_diameter_network(examples, steps)(samples)[1].detach().numpy() - expected
        ).mean()
        for steps in (0, 40)
    )
    assert trained < 0.7 * initial


def test_the_catheters_tip_counts_in_no_diameter_of_the_left_main(labelling):
    diameters = np.r_[np.nan, np.linspace(8, 16, 19), np.full(30, 20.0)]
    line = np.c_[np.zeros(50), np.arange(50)]
    main = NamedNode(line, diameters / 2, -1, 5, 1, 1, False, diameters, np.full(50, 25.0))
    (summary,) = replace(labelling, labels=np.array([[5]]), nodes=(main,), lesions=()).segments
    assert (summary.diameter_px, summary.minimal_px) == (20, 20)
