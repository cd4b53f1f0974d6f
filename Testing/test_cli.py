import csv
import json
import shutil
from pathlib import Path

import nrrd
import numpy as np
import pytest
from PIL import Image

from CoronaryMGMLib.anatomy import BY_SYNTAX
from CoronaryMGMLib.reading import read_labels
from CoronaryMGMLib.resources import BUNDLED_MODEL, BUNDLED_TEMPLATES
from Testing.helpers import (
    PATIENT,
    compute_labelled_fraction,
    list_file_names,
    make_filling_cine,
    rename_in_file,
    run_cli,
    write_dicom,
)


def list_expected_files(stem):
    suffixes = (".json", ".overlay.png", ".report.html", ".seg.nrrd")
    return sorted(
        [
            *(stem + suffix for suffix in suffixes),
            "index.html",
            "lesions.csv",
            "segments.csv",
            "methods.md",
            "runs.csv",
            "studies.csv",
            "study_lesions.csv",
            "tables.sha256",
            "study_segments.csv",
        ]
    )


def test_demo(tmp_path, left, capsys):
    assert run_cli("demo", "--out", tmp_path) == 0
    assert "Left main (5)" in capsys.readouterr().out
    assert (
        compute_labelled_fraction(
            read_labels(tmp_path / "phantom.seg.nrrd", (512, 512)), left.labels, "LAD"
        )
        > 0.6
    )


def test_result_files(tmp_path, left):
    angles = {"PositionerPrimaryAngle": -25, "PositionerSecondaryAngle": -25}
    source = write_dicom(
        tmp_path / "=run é.dcm", make_filling_cine(left.angiogram.pixels[:, :480]), **angles
    )
    out = tmp_path / "out put"
    assert run_cli("label", source, "--out", out) == 0
    (page,) = out.glob("study_*.html")
    assert list_file_names(out) == sorted([*list_expected_files("=run é"), page.name])

    labels, header = nrrd.read(str(out / "=run é.seg.nrrd"), index_order="C")
    assert labels.shape == (1, 512, 480)
    assert header["Segment0_Name"] == "Left main (5)"
    assert "CoronaryMGM.Artery:LMA|CoronaryMGM.Syntax:5|" in header["Segment0_Tags"]
    assert "~SCT^3227004^" in header["Segment0_Tags"]
    assert compute_labelled_fraction(labels[0], left.labels[:, :480], "LMA") > 0.6

    report = json.loads((out / "=run é.json").read_text())
    assert (report["format_version"], report["frame"], report["spacing"]) == (2, 2, None)
    assert report["view"] == {"primary": -25, "secondary": -25}
    assert len(report["templates"][0]["partners"]) == len(report["graph"]["nodes"])
    assert Image.open(out / "=run é.overlay.png").size == (480, 512)

    rows = list(csv.DictReader((out / "segments.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == len(np.unique(labels)) - 1
    assert (rows[0]["case"], rows[0]["length_mm"]) == ("'=run é", "")
    for path in filter(Path.is_file, out.rglob("*")):
        assert not any(secret.encode() in path.read_bytes() for secret in PATIENT.values())


@pytest.mark.parametrize("jobs", [1, 2])
def test_bad_inputs_get_a_line_each_and_the_rest_go_on(picture, tmp_path, capsys, jobs):
    (picture.parent / "broken.png").write_bytes(picture.read_bytes()[:900])
    Image.new("L", (512, 512), 90).save(picture.parent / "blank.png")
    assert (
        run_cli(
            "label",
            picture.parent,
            tmp_path / "absent.png",
            "--out",
            tmp_path / "out",
            "--jobs",
            jobs,
        )
        == 1
    )
    blank, broken, absent = capsys.readouterr().err.splitlines()
    assert blank.endswith("blank.png: no coronary tree found")
    assert "broken.png: cannot read" in broken
    assert "absent.png: cannot read" in absent
    assert list_file_names(tmp_path / "out") == list_expected_files("case")


@pytest.mark.parametrize("option", ["--model", "--templates"])
@pytest.mark.parametrize("damage", ["cut", "flipped", "empty", "swapped", "missing"])
def test_a_damaged_model_or_library_is_one_line(picture, tmp_path, capsys, option, damage):
    bundled_path, other = (BUNDLED_MODEL, BUNDLED_TEMPLATES)[:: 1 if option == "--model" else -1]
    content, path = bundled_path.read_bytes(), tmp_path / "bad.safetensors"
    flipped = content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]
    if damage != "missing":
        path.write_bytes(
            {
                "cut": content[:99999],
                "flipped": flipped,
                "empty": b"",
                "swapped": other.read_bytes(),
            }[damage]
        )
    assert run_cli("label", picture, "--out", tmp_path / "out", option, path) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "bad.safetensors" in line
    assert list_file_names(tmp_path / "out") == []


def test_a_failure_while_writing_leaves_nothing(picture, tmp_path, monkeypatch):
    def raise_disk_full(*arguments, **options):
        raise OSError("No space left on device")

    monkeypatch.setattr(Image.Image, "save", raise_disk_full)
    assert run_cli("label", picture, "--out", tmp_path / "out") == 1
    assert list_file_names(tmp_path / "out") == []


def test_masks_as_pictures_and_as_segmentations(picture, tmp_path, left, capsys):
    masks = tmp_path / "masks"
    masks.mkdir()
    assert run_cli("label", picture, "--out", tmp_path / "a", "--masks", masks) == 1
    assert "no mask case.png" in capsys.readouterr().err
    Image.fromarray(left.labels > 0).save(masks / "case.png")
    for source, out in ((masks, tmp_path / "a"), (tmp_path / "a", tmp_path / "b")):
        assert run_cli("label", picture, "--out", out, "--masks", source) == 0
        np.testing.assert_array_equal(
            read_labels(out / "case.seg.nrrd", (512, 512)) > 0, left.labels > 0
        )


def test_a_rerun_never_overwrites_an_edited_result(picture, tmp_path, capsys):
    result = tmp_path / "out" / "case.seg.nrrd"
    assert [run_cli("label", picture, "--out", result.parent) for _ in range(2)] == [0, 0]
    rename_in_file(result, "Left main (5)", "pLAD")
    edited = result.read_bytes()
    assert run_cli("label", picture, "--out", result.parent) == 0
    assert "(1 already there)" in capsys.readouterr().out
    assert run_cli("label", picture, "--out", result.parent, "-m", 2) == 1
    assert "has been edited" in capsys.readouterr().err
    assert result.read_bytes() == edited


def test_a_labs_corrected_names_come_back_from_its_library(picture, tmp_path):
    assert run_cli("label", picture, "--out", picture.parent) == 0
    corrected = picture.with_name("case.seg.nrrd")
    marginal = read_labels(corrected, (512, 512)) == BY_SYNTAX["12a"].label
    rename_in_file(corrected, BY_SYNTAX["12a"].title, "RI")
    assert run_cli("templates", "build", picture.parent, "--out", tmp_path / "lab.safetensors") == 0
    shutil.copy(picture, tmp_path / "again.png")
    assert (
        run_cli(
            "label",
            tmp_path / "again.png",
            "--out",
            tmp_path,
            "--templates",
            tmp_path / "lab.safetensors",
        )
        == 0
    )
    assert (
        read_labels(tmp_path / "again.seg.nrrd", (512, 512))[marginal] == BY_SYNTAX["12"].label
    ).mean() > 0.8
