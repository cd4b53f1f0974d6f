import io
import json
import re
from base64 import b64decode
from dataclasses import replace

import nrrd
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import dcmread
from scipy.ndimage import gaussian_filter, grey_closing

from CoronaryMGMLib.anatomy import BY_SYNTAX, OTHER
from CoronaryMGMLib.angiogram import Angiogram
from CoronaryMGMLib.errors import NoTreeError
from CoronaryMGMLib.imaging.cine import Cine
from CoronaryMGMLib.matching.graphs import GraphBatch
from CoronaryMGMLib.matching.matcher import Matcher
from CoronaryMGMLib.matching.synchronise import build_joint_matrix, match_eig
from CoronaryMGMLib.matching.temporal import FrameLink, pool_votes
from CoronaryMGMLib.model import Model
from CoronaryMGMLib.options import Options
from CoronaryMGMLib.phantom.beating import make_injection_phantom
from CoronaryMGMLib.pipeline import Labeller
from CoronaryMGMLib.reading import open_cine, read_labels
from CoronaryMGMLib.results.case_result import CaseOptions, CaseRequest
from CoronaryMGMLib.results.corrections import Corrections
from CoronaryMGMLib.segmentation.devices import suppress_devices
from CoronaryMGMLib.segmentation.inference import run_network
from Testing.Benchmarks.cine import measure_phantom_flip_rates
from Testing.Benchmarks.runs import run_device_trial
from Testing.helpers import (
    label_all_frames,
    list_file_names,
    make_filling_cine,
    read_table,
    run_cli,
    write_dicom,
)


def make_cine(frames):
    return Cine(len(frames), lambda number: Angiogram(frames[number], frame=number))


@given(count=st.integers(2, 11), position=st.floats(0, 1))
def test_the_key_frame_of_a_short_run_is_the_best_filled(left, count, position):
    precontrast, filled = make_filling_cine(left.angiogram.pixels[::4, ::4], (0, 1)).astype(float)
    best = round(position * (count - 1))
    frames = [
        precontrast + (filled - precontrast) * (1 - abs(n - best) / count) for n in range(count)
    ]
    assert make_cine(frames).get_key_frame() == best


def test_the_key_frame_is_at_end_diastole_by_the_motion_or_by_the_ecg():
    run = make_injection_phantom(3, 40, size=192)
    cine = Cine(40, lambda number: run.frame(number).angiogram)
    assert np.abs(run.end_diastoles - cine.get_key_frame()).min() < 1.5
    assert run.contrast[cine.get_key_frame()] > 0.85
    assert replace(cine, r_waves=(2, 19, 38)).get_key_frame() == 19
    assert run.contrast[[*cine.timeline.precontrast_frames]].max() < 0.2
    assert [cine.timeline.is_filled(frame) for frame in (1, 20, 38)] == [False, True, False]


def test_a_real_runs_key_frame_is_at_an_r_wave(data, tmp_path):
    dataset = dcmread(path := data / "dicom/right-cine-jpeg.dcm")
    del dataset.RWavePointer
    dataset.save_as(tmp_path / "curve.dcm")
    assert {open_cine(item).get_key_frame() for item in (path, tmp_path / "curve.dcm")} <= {
        52,
        53,
        76,
        77,
    }


def test_what_was_there_before_the_contrast_is_no_artery(labeller):
    devices, (alone, together), _ = run_device_trial(labeller, 2, 20)
    assert devices[1].mean() <= min(devices[0].mean(), 0.03)
    assert (alone & ~together).mean() < 0.02


def test_a_device_that_looks_like_an_artery_goes_and_a_crossing_stays(labeller, left, right):
    """The right tree stands in for a device that the network has never seen."""
    shadow = (right.angiogram.pixels / grey_closing(right.angiogram.pixels, 31).clip(1)) ** 0.7
    precontrast, filled = make_filling_cine(left.angiogram.pixels, (0, 1)) * shadow
    prediction = run_network(labeller.model.image, filled.astype(np.float32))
    both = ((left.labels > 0) | (right.labels > 0)).astype(np.float32)
    maps = replace(
        prediction,
        vessels={"whole": both, "focus": both},
        probabilities=0 * prediction.probabilities,
    )
    is_kept = (
        suppress_devices(maps, filled, [np.roll(precontrast, (9, -20), (0, 1))]).vessels["whole"]
        > 0
    )
    assert is_kept[left.labels > 0].mean() > 0.93
    assert is_kept[(right.labels > 0) & (left.labels == 0)].mean() < 0.3


def test_a_first_frame_with_some_contrast_still_shows_the_devices(labeller, left, right):
    shadow = (right.angiogram.pixels / grey_closing(right.angiogram.pixels, 31).clip(1)) ** 0.7
    precontrast, filled = make_filling_cine(left.angiogram.pixels, (0, 1)) * shadow
    both = ((left.labels > 0) | (right.labels > 0)).astype(np.float32)
    probabilities = np.eye(OTHER.label)[np.where(left.labels, left.labels, OTHER.label) - 1]
    prediction = run_network(labeller.model.image, filled.astype(np.float32))
    maps = replace(prediction, vessels={"whole": both, "focus": both}, probabilities=probabilities)
    early_contrast = np.where(np.arange(512)[:, None] < 110, filled, precontrast)
    is_kept = (
        suppress_devices(maps, filled, [early_contrast], has_early_contrast=True).vessels["whole"]
        > 0
    )
    assert is_kept[left.labels > 0].mean() > 0.93
    assert is_kept[(right.labels > 0) & (left.labels == 0)].mean() < 0.3
    assert suppress_devices(maps, filled, [filled], has_early_contrast=True) is maps


def test_a_run_that_starts_filled_loses_nothing(labeller, left):
    frames = make_filling_cine(left.angiogram.pixels, (0.6, 0.8, 1, 1))
    actual = labeller.label_case(
        make_cine(frames), CaseRequest(options=CaseOptions(frame=2))
    ).labellings[2]
    np.testing.assert_array_equal(
        actual.labels > 0, labeller.label(Angiogram(frames[2])).labels > 0
    )


def test_a_title_card_is_passed_over(labeller, beating):
    card = np.full_like(beating[0], 230)
    card[100:400:12, 60:450] = card[101:400:12, 60:450] = card[102:400:12, 60:450] = 0
    cine = make_cine([card, *beating[2:4]])
    assert (cine.get_key_frame(), labeller.label_case(cine, CaseRequest()).key_frame > 0) == (
        0,
        True,
    )


def test_a_lesion_is_one_through_the_run_and_absent_in_washout(labeller, stenosed):
    pixels = make_filling_cine(stenosed.angiogram.pixels, (1, 1, 1, 0.4))
    frames, masks = (
        [np.roll(x, 4 * n, 0) for n, x in enumerate(frame_lesions)]
        for frame_lesions in (pixels, [stenosed.labels > 0] * 4)
    )
    *filled, last = label_all_frames(labeller, make_cine(frames), dict(enumerate(masks)))
    lesions = [lesion for result in filled for lesion in result.lesions]
    assert [lesion.number for lesion in lesions] == [1] * 3
    assert len({(x.percent, x.percent_sd) for x in lesions}) == 1
    assert lesions[0].percent == pytest.approx(60, abs=6)
    assert (last.lesions, last.doubts[0]) == ((), "too little contrast to look for lesions")


def test_the_key_frame_is_sharp_and_no_dark_first_frame(left):
    frame = left.angiogram.pixels
    dark = np.random.default_rng(0).poisson(3, frame.shape)
    assert make_cine([dark, gaussian_filter(frame, 2), frame]).get_key_frame() == 2


def test_all_frames_gives_each_filled_frame_and_the_key_frame(tmp_path, beating):
    path, out = write_dicom(tmp_path / "run", beating), tmp_path / "out"
    assert run_cli("label", path, "--out", out, "--all-frames", "--dicom-seg") == 0
    assert json.loads((out / "run.json").read_text())["frames"] == [2, 3, 4, 5, 6]
    assert [name for name in list_file_names(out) if name.endswith(".nrrd")] == [
        *(f"run.frame000{frame}.seg.nrrd" for frame in range(2, 7)),
        "run.run.seg.nrrd",
        "run.seg.nrrd",
    ]
    whole = nrrd.read(str(out / "run.run.seg.nrrd"), index_order="C")[0]
    assert whole.any((1, 2)).tolist() == [False] * 2 + [True] * 5
    np.testing.assert_array_equal(whole[4], read_labels(out / "run.frame0004.seg.nrrd", (512, 512)))
    packed = re.search(r"webp;base64,([^\"]+)", (out / "run.report.html").read_text())[1]
    assert Image.open(io.BytesIO(b64decode(packed))).n_frames == 5
    parts = [dcmread(item) for item in out.glob("*.seg.dcm")]
    assert [
        len({getattr(x, f"{kind}InstanceUID") for x in parts}) for kind in ("Series", "SOP")
    ] == [1, 5]
    rows = read_table(out / "segments.csv")
    assert [row["frame"] for row in rows if row["syntax"] == "5"] == list("23456")
    assert run_cli("label", path, "--out", out, "--all-frames") == 0
    assert read_table(out / "segments.csv") == rows


def test_a_run_before_the_contrast_has_no_tree(labeller, beating):
    with pytest.raises(NoTreeError):
        label_all_frames(labeller, make_cine(beating[:2]))


def test_a_pin_on_one_frame_holds_through_the_heartbeat(labeller, beating):
    marginal, pinned_label = BY_SYNTAX["12a"].label, BY_SYNTAX["12b"].label
    region = labeller.label(Angiogram(beating[3])).labels == marginal
    corrections = Corrections(
        (region * pinned_label).astype(np.uint8), np.zeros(region.shape, np.int8)
    )
    for labelling in label_all_frames(
        labeller, make_cine(beating[2:6]), corrections={1: corrections}
    ):
        assert (labelling.labels == marginal).sum() < 0.3 * region.sum()


def test_names_flip_less_often_when_frames_are_labelled_together(labeller):
    alone, together = np.mean(
        [measure_phantom_flip_rates(labeller, seed, 7) for seed in range(4)], 0
    )
    assert together < 0.9 * alone


def test_frames_in_batches_make_no_tensor_off_the_device(labeller, beating, monkeypatch):
    """With meta as torch's default, a tensor that ignores the model's device cannot be used."""
    cine = make_cine(beating[1:4])
    expected = [labelling.labels for labelling in label_all_frames(labeller, cine)]
    monkeypatch.setattr(labeller.namer, "batch_size", 3)
    with torch.device("meta"):
        monkeypatch.setattr(
            labeller.namer, "matcher", Matcher(labeller.model.matcher, labeller.library.templates)
        )
        actual = [labelling.labels for labelling in label_all_frames(labeller, cine)]
    assert np.not_equal(actual, expected).mean() < 1e-3


def test_the_networks_run_on_the_meta_device(labeller):
    model = Model.load(labeller.options.model_path, "meta")
    graphs = GraphBatch.from_graphs([template.graph for template in labeller.library.templates[:3]])
    graphs = GraphBatch(*(tensor.to("meta") for tensor in vars(graphs).values()))
    tuples = torch.arange(3, device="meta")[None]
    pairs = torch.cartesian_prod(tuples[0], tuples[0])
    blocks = model.matcher(model.matcher.embed(graphs), graphs.node_mask, pairs)
    assert match_eig(build_joint_matrix(blocks.unflatten(0, (1, 3, 3)), tuples), 3).is_meta
    assert model.image(torch.ones(2, 1, 64, 64, device="meta")).vessels.is_meta


@pytest.mark.cuda
def test_the_gpu_gives_a_cine_the_cpus_names(labeller, beating):
    cpu, gpu = (
        np.array(
            [
                labelling.labels
                for labelling in label_all_frames(device_labeller, make_cine(beating))
            ]
        )
        for device_labeller in (labeller, Labeller(Options(device="cuda")))
    )
    assert (cpu == gpu)[cpu > 0].mean() > 0.98


def test_a_pin_passes_to_its_own_vessel_and_not_to_one_that_it_touches():
    touching = np.array([[0.9, 0.1], [0.1, 0.9]])
    link = FrameLink(touching, touching, np.zeros((1, 2)), np.zeros((1, 2)))
    votes, pinned = np.eye(4)[[1, 2]], np.eye(4)[[3, 2]]
    pins = np.array([[False, False], [True, False], [False, False]])
    pooled = pool_votes([link, link], [votes, pinned, votes], pins)
    assert [frame_votes.argmax(1).tolist() for frame_votes in pooled] == [[3, 2]] * 3
