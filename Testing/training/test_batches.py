from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from CoronaryMGMLib.anatomy import SEGMENTS
from CoronaryMGMLib.segmentation.network import MIRRORED, NO_TREE, Prediction
from CoronaryMGMLib.training.arrays import WHOLE, TrainingArrays
from CoronaryMGMLib.training.augment import Augmenter
from CoronaryMGMLib.training.batches import BatchSampler
from CoronaryMGMLib.training.loop import create_rng
from CoronaryMGMLib.training.losses import SegmentationLoss
from CoronaryMGMLib.training.narrowing import draw_scales, insert_narrowing
from CoronaryMGMLib.training.samples import Sample, SampleKind, narrow_sample

CPU, LAD, DIAGONAL = torch.device("cpu"), 7, 11


def make_sample(label, fold):
    """A vertical vessel, 24 pixels wide."""
    annotation = np.zeros((512, 512), np.uint8)
    annotation[:, 244:268] = label
    frame = (0.8 - 0.5 * (annotation > 0)).astype(np.float16)
    return Sample(frame, annotation, annotation > 0, kind=SampleKind.WHOLE_TREE, fold=fold)


@pytest.fixture(scope="module")
def arrays():
    blank = Sample.from_treeless_image(np.full((512, 512), 128))
    return TrainingArrays.from_samples([make_sample(LAD, 0), make_sample(DIAGONAL, 1), blank], CPU)


@pytest.mark.parametrize("seed", range(5))
def test_frames_masks_and_codes_stay_aligned(arrays, seed):
    batch = BatchSampler(arrays, 9, CPU).draw_batch(128, create_rng(seed))
    for frame, masks, codes, image_class in zip(
        batch.frames, batch.masks, batch.codes, batch.image_classes, strict=True
    ):
        if image_class == 0 or (image_class == MIRRORED and codes.any()):
            is_vessel = masks[WHOLE, None] > 0.5
            is_beside = (F.max_pool2d(is_vessel.float(), (1, 7), 1, (0, 3)) > 0) & ~is_vessel
            assert frame[is_vessel].median() < frame[is_beside].median()
            is_inside = F.avg_pool2d(masks[WHOLE, None], 4)[0] > 0.99
            assert np.isin(codes[is_inside], (LAD, DIAGONAL)).mean() > 0.95
        else:
            assert not codes.any()
    assert 0 < batch.image_classes[0] < NO_TREE


def test_an_excluded_fold_is_never_drawn(arrays):
    batch = BatchSampler(arrays, 27, CPU, excluded_fold=0).draw_batch(64, create_rng(0))
    assert DIAGONAL in batch.codes
    assert LAD not in batch.codes


def test_compression_changes_some_frames_slightly():
    augmenter = Augmenter(60, 32, CPU, create_rng(0))
    frames = 0.5 + 0.05 * torch.randn(60, 1, 32, 32)
    errors = (augmenter.compress_frames(frames) - frames).std((1, 2, 3))
    assert 3 <= (errors > 0).sum() <= 20
    assert errors.max() < 0.05


def test_the_loss_prefers_the_teachers_label_where_there_is_no_annotation(arrays):
    batch = BatchSampler(arrays, 9, CPU).draw_batch(64, create_rng(0))
    soft_labels = torch.zeros_like(batch.soft_labels)
    soft_labels[:, LAD - 1] = 1
    batch = batch._replace(codes=0 * batch.codes, soft_labels=soft_labels)
    logits = torch.zeros(9, len(SEGMENTS), 16, 16, requires_grad=True)
    prediction = Prediction(torch.zeros(9, 2, 64, 64), logits, logits, torch.zeros(9, 16, 16))
    SegmentationLoss(CPU)(prediction, batch).backward()
    assert logits.grad.sum((0, 2, 3)).argmin() == LAD - 1


def render_tube(radii):
    """The exact projection of a vertical tube along column 50, with one radius per row."""
    chords = 2 * np.sqrt((radii[:, None] ** 2 - (np.arange(100) - 50) ** 2).clip(0))
    return 0.9 * np.exp(-0.04 * chords) - 0.1


@pytest.mark.parametrize("percent", [40, 60, 80])
def test_an_inserted_narrowing_has_the_lumen_area_of_a_real_one(percent):
    scales = np.ones(120)
    scales[30:90] = draw_scales(60, percent, np.random.default_rng(percent))
    points = np.c_[np.arange(30, 90), np.full(60, 50)]
    narrowed = insert_narrowing(render_tube(np.full(120, 8.0)), points, 8, scales[30:90], 0.5)
    areas = np.log(0.9 / (narrowed.frame + 0.1)).sum(1)
    np.testing.assert_allclose(np.sqrt(areas / areas[0]), scales, atol=0.03)
    assert narrowed.lesion[scales.argmin()].any()
    assert not narrowed.lesion[scales > 0.9].any()


def test_a_narrowed_sample_keeps_its_tree_connected_and_marks_the_lesion():
    vessels = np.zeros((512, 512), bool)
    vessels[20:490, 250:261] = True
    sample = replace(make_sample(LAD, 0), frame=0.8 - 0.5 * vessels, whole=vessels)
    narrowed = narrow_sample(replace(sample, lesions=0 * vessels), create_rng(1))
    widths = narrowed.whole.sum(1)
    assert 0 < widths[20:490].min() < 8
    assert narrowed.lesions[20 + widths[20:490].argmin()].any()
