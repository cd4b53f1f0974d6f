"""What earlier releases stored opens whole. Their scenes are in Slicer/test_earlier_scenes.py."""

import numpy as np
import pytest
import torch

from CoronaryMGMLib.anatomy import BY_SYNTAX
from CoronaryMGMLib.matching.library import Library
from CoronaryMGMLib.model import Model
from CoronaryMGMLib.reading import read_labels
from CoronaryMGMLib.segmentation.thresholds import Thresholds
from CoronaryMGMLib.storage.arrays import read_arrays
from CoronaryMGMLib.storage.result_store import ResultStore
from Testing.helpers import (
    ARTERY_OF,
    list_case_names,
    list_file_names,
    open_session,
    read_file_contents,
    read_result,
    read_table,
    run_cli,
    save_image,
)


def test_a_model_computes_what_it_did(released):
    truth, model = np.load(released / "truth.npz"), Model.load(released / "model.safetensors")
    model.save(released / "again.safetensors")
    reloaded = Model.load(released / "again.safetensors")
    assert (model.id, reloaded.id) == (truth["model_id"],) * 2
    assert reloaded.image.thresholds == model.image.thresholds
    stored = read_arrays(released / "model.safetensors", "model", 3)[1]
    by_version = {1: (0.12, 0.6), 2: (0.7, 0.8), 3: (0.3, 0.5)}
    faintest, edge = by_version[3 if "thresholds" in stored else 2 if "outline" in stored else 1]
    assert model.image.thresholds["whole"] == Thresholds(faintest, edge)
    with torch.no_grad():
        actual = reloaded.image(torch.arange(1024.0).reshape(1, 1, 32, 32) % 7).segments
    np.testing.assert_allclose(actual, truth["names"], atol=1e-4)


def test_a_model_and_a_library_label_together(released, left, tmp_path):
    save_image(tmp_path / "masks/still.png", left.labels[::2, ::2] > 0)
    stored = (
        "--model",
        released / "model.safetensors",
        "--templates",
        released / "library.safetensors",
    )
    assert (
        run_cli(
            "label",
            released / "in/still.png",
            "--masks",
            tmp_path / "masks",
            "--out",
            tmp_path,
            *stored,
        )
        == 0
    )
    assert 0 <= read_result(tmp_path, "still")["trunk_confidence"] <= 1


def test_a_library_gives_its_names(released, tmp_path):
    library = released / "library.safetensors"
    assert (
        run_cli("label", released / "in/still.png", "--out", tmp_path, "--templates", library) == 0
    )
    old, new = (
        read_labels(x / "still.seg.nrrd", (256, 256)) for x in (released / "results", tmp_path)
    )
    assert (ARTERY_OF[old] == ARTERY_OF[new])[(old > 0) & (new > 0)].mean() > 0.75
    assert [template["id"] for template in read_result(tmp_path, "still")["templates"]] == [
        template.id for template in Library.load(library).templates
    ]


def test_old_results_count_in_the_new_tables_and_keep_their_names(released, small, tmp_path):
    out = released / "results"
    rows, files = read_table(out / "segments.csv"), read_file_contents(out, "*.seg.nrrd")
    assert run_cli("label", save_image(tmp_path / "still.png", small[2]), "--out", out) == 0
    assert "segments-2.csv" not in list_file_names(out)
    current_rows = read_table(out / "segments.csv")
    expected_rows = [
        {key: x for key, x in row.items() if not key.startswith(("length", "study"))}
        for row in rows
    ]
    assert all(
        any(row.items() <= current_row.items() for current_row in current_rows)
        for row in expected_rows
    )
    assert [name[:6] for name in list_case_names(out)] == [
        "captur",
        "correc",
        "run",
        "still",
        "still-",
    ]
    assert read_file_contents(out, "*.seg.nrrd").items() >= files.items()


def test_a_rerun_knows_old_results_by_their_pixels_and_keeps_their_corrections(released, capsys):
    out, truth = released / "results", np.load(released / "truth.npz")
    for extent in ("whole", "focus"):
        assert run_cli("label", released / "in", "--out", out, "--extent", extent) == 0
        stdout = capsys.readouterr().out
        assert ("results of 4 cases from another release" in stdout) == (extent == "whole")
        assert list_case_names(out) == ["capture", "corrected", "run", "still"]
        labels = read_labels(out / "corrected.seg.nrrd", (256, 256))
        assert (labels[truth["11"]] == BY_SYNTAX["12"].label).mean() > 0.95
        assert not labels[truth["8"]].any()
        assert read_result(out, "corrected")["spacing"]["row_mm"] == 0.5


@pytest.mark.parametrize("released", ["0.3.0"], indirect=True)
def test_a_review_opens_with_its_corrections_options_and_status(released):
    out = released / "reviewed"
    states = {case.name: case.state for case in ResultStore(out).list_cases()}
    assert states == {"still": "reviewed, edited", "capture": "excluded"}
    assert open_session(released / "in/capture.dcm", out)[0].options.spacing.mm == 0.6
    session, store = open_session(released / "in/still.png", out)
    assert not session.is_outdated
    verdicts = [
        annotation.verdict for annotation in session.corrections.frames[0].readings.values()
    ]
    assert verdicts == ["accepted", "occluded", "rejected"]
    session.compute_result()
    session.save(store)
    result = read_result(out, "still")
    assert result["format_version"] == 2
    assert sorted(lesion["set_by_user"] for lesion in result["lesions"])[-2:] == [
        ["ends"],
        ["occlusion"],
    ]
    assert len(result["rejected_lesions"]) == 1
    assert [(x["user_name"], x["notes"]) for x in result["segments"] if x["syntax"] == "5"] == [
        ("culprit", {"Note": "short"})
    ]


def test_an_untouched_old_result_is_a_plain_mask(released, tmp_path):
    arguments = released / "in/still.png", "--masks", released / "results", "--out", tmp_path
    assert run_cli("label", *arguments) == 0
    assert not any(segment["set_by_user"] for segment in read_result(tmp_path, "still")["segments"])
