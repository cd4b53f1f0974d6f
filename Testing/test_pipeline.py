import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter
from skimage.morphology import skeletonize

from CoronaryMGMLib.anatomy import BY_SYNTAX
from CoronaryMGMLib.angiogram import Angiogram
from CoronaryMGMLib.errors import NoTreeError
from CoronaryMGMLib.options import Options
from CoronaryMGMLib.phantom import LEFT_VIEWS
from CoronaryMGMLib.phantom.background import render_chest, simulate_exposure
from CoronaryMGMLib.phantom.hard_negatives import make_precontrast_frame
from CoronaryMGMLib.pipeline import Labeller, frame_namer
from CoronaryMGMLib.reading import read_angiogram
from CoronaryMGMLib.resources import BUNDLED_MODEL, BUNDLED_TEMPLATES
from CoronaryMGMLib.results.corrections import Corrections
from CoronaryMGMLib.results.document import ResultDocument
from CoronaryMGMLib.results.serialization import encode_result
from Testing.helpers import ARTERY_OF, compute_labelled_fraction, draw_tubes


def test_both_trees_are_named_from_the_image_alone(labeller, labelling, left, right):
    for artery in ("LMA", "LAD", "LCX", "D", "OM"):
        assert compute_labelled_fraction(labelling.labels, left.labels, artery) > 0.6, artery
    assert (labelling.labels[left.catheter] > 0).mean() < 0.05
    labels = labeller.label(right.angiogram).labels
    for artery in ("RCA", "PDA", "PLB"):
        assert compute_labelled_fraction(labels, right.labels, artery) > 0.6, artery


@pytest.mark.parametrize("size", [(300, 300), (1024, 1024), (700, 620)])
def test_results_are_in_the_inputs_own_grid(labeller, left, size):
    pixels = np.array(Image.fromarray(left.angiogram.pixels).resize(size))
    truth = np.array(Image.fromarray(left.labels).resize(size, Image.Resampling.NEAREST))
    result = labeller.label(Angiogram(pixels))
    assert result.labels.shape == pixels.shape
    assert compute_labelled_fraction(result.labels, truth, "LAD") > 0.6
    points = np.concatenate([node.points for node in result.nodes]).round().astype(int)
    assert (result.labels[tuple(points.T)] > 0).mean() > 0.95


@pytest.mark.parametrize("kind", ["tree", "tube", "pixel", "everything", "large pixel"])
def test_all_of_any_given_mask_is_labelled(labeller, left, kind):
    angiogram = Angiogram(np.zeros((2048, 2048))) if kind == "large pixel" else left.angiogram
    mask = np.full(angiogram.pixels.shape, kind == "everything")
    mask[0, 0] = True
    mask = {
        "tree": left.labels > 0,
        "tube": draw_tubes((1, 9, (50, 50), (400, 300)), size=512) > 0,
    }.get(kind, mask)
    result = labeller.label(angiogram, mask)
    np.testing.assert_array_equal(result.labels > 0, mask)
    json.dumps(encode_result(ResultDocument.from_labelling(result)), allow_nan=False)


@pytest.mark.parametrize("spread", [0, 3, 100])
def test_blank_frames_and_noise_hold_no_tree(labeller, spread):
    with pytest.raises(NoTreeError):
        labeller.label(Angiogram(np.random.default_rng(0).normal(128, spread, (512, 512))))


def test_focus_is_a_part_of_the_whole_tree(labelling, left):
    focus = Labeller(Options(extent="focus", device="cpu")).label(left.angiogram).labels > 0
    assert (labelling.labels[skeletonize(focus)] > 0).mean() > 0.97
    assert 0.2 < skeletonize(focus).sum() / skeletonize(labelling.labels > 0).sum() < 0.95


def test_corrections_hold(labeller, labelling, left):
    corrections = Corrections.create_empty(left.labels.shape)
    diagonal = ARTERY_OF[labelling.labels] == "D"
    corrections.pins[diagonal] = BY_SYNTAX["12"].label
    corrections.mask_edits[400:] = -1
    corrections.mask_edits[20:26, 400:470] = 1
    corrections.pins[400:] = 0
    ostium = labelling.nodes[0].points[min(12, len(labelling.nodes[0].points) - 1)]
    result = labeller.label(left.angiogram, None, replace(corrections, ostium=tuple(ostium)))
    assert (ARTERY_OF[result.labels[:400][diagonal[:400]]] == "RI").all()
    assert not result.labels[400:].any()
    assert result.labels[20:26, 400:470].all()
    assert np.hypot(*(result.ostium - ostium)) < 3
    assert [summary.segment.artery for summary in result.segments if summary.pinned] == ["RI"]


def test_a_pinned_name_does_not_spread_into_the_trunk(labeller, labelling, left):
    corrections, arteries = Corrections.create_empty(left.labels.shape), ARTERY_OF[labelling.labels]
    corrections.pins[arteries == "D"] = BY_SYNTAX["12"].label
    corrected = ARTERY_OF[labeller.label(left.angiogram, None, corrections).labels]
    assert (corrected[arteries == "LAD"] == "RI").mean() < 0.005


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_failing_gpu_falls_back_under_auto_only(left, monkeypatch, device):
    def raise_out_of_memory(self, to):
        if to.type == "cuda":
            raise torch.cuda.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(frame_namer, "select_device", lambda name: torch.device("cuda"))
    monkeypatch.setattr(frame_namer.FrameNamer, "_move_to", raise_out_of_memory)
    labeller = Labeller(Options(device=device))
    if device == "auto":
        assert labeller.label(left.angiogram).provenance.device == "cpu"
    else:
        with pytest.raises(RuntimeError, match="out of memory"):
            labeller.label(left.angiogram)


@pytest.mark.cuda
def test_the_gpu_gives_the_cpus_names(labelling, left):
    result = Labeller(Options(device="cuda")).label(left.angiogram, labelling.labels > 0)
    assert result.provenance.device == "cuda"
    assert (result.labels == labelling.labels)[labelling.labels > 0].mean() > 0.98


def test_the_bundled_files_are_small_and_hold_no_pixels(labeller):
    assert BUNDLED_MODEL.stat().st_size + BUNDLED_TEMPLATES.stat().st_size <= 20e6
    assert not any(template.image_png for template in labeller.library.templates)


def test_a_black_border_with_text_changes_nothing(labeller, labelling, left):
    margins = ((70, 30), (150, 200))
    image = Image.fromarray(np.pad(left.angiogram.pixels, margins))
    ImageDraw.Draw(image).text((4, 90), "Secret Name\nRAO 25 CAU 25", 255, font_size=18)
    result = labeller.label(replace(left.angiogram, pixels=np.array(image)))
    np.testing.assert_array_equal(result.labels, np.pad(labelling.labels, margins))
    np.testing.assert_allclose(result.ostium, labelling.ostium + np.array([70, 150]))


def test_a_shutter_and_burnt_in_text_change_little(labeller, labelling, left):
    is_open = np.hypot(*(np.indices((512, 512)) - 256)) < 290
    image = Image.fromarray(left.angiogram.pixels * is_open)
    ImageDraw.Draw(image).text((330, 440), "Secret Name\nRAO 25 CAU 25", 255, font_size=18)
    labels = labeller.label(replace(left.angiogram, pixels=np.array(image))).labels
    both = (labels > 0) | (labelling.labels > 0)
    assert (ARTERY_OF[labels] == ARTERY_OF[labelling.labels])[both].mean() > 0.85


@pytest.mark.parametrize("kind", ["catheter", "balloon", "chest", "noise"])
@pytest.mark.parametrize("seed", range(3))
def test_what_shows_no_coronary_tree_is_refused(labeller, kind, seed):
    rng = np.random.default_rng(seed)
    pixels = {
        "catheter": lambda: make_precontrast_frame(seed, "left", LEFT_VIEWS[seed]),
        "balloon": lambda: make_precontrast_frame(seed, "left", LEFT_VIEWS[seed], balloon=True),
        "chest": lambda: simulate_exposure(render_chest(512, rng), rng),
        "noise": lambda: gaussian_filter(rng.normal(size=(512, 512)), 2 * seed),
    }[kind]()
    with pytest.raises(NoTreeError):
        labeller.label(Angiogram(pixels))


@pytest.mark.parametrize(
    ("name", "frame"),
    [
        ("balloon-jpeg", None),
        ("balloon-jpeg-lossless", None),
        ("cerebral-rle", None),
        ("right-cine-jpeg", 0),
    ],
)
def test_real_frames_with_no_coronary_tree_are_refused(labeller, data, name, frame):
    with pytest.raises(NoTreeError):
        labeller.label(read_angiogram(data / f"dicom/{name}.dcm", frame))
