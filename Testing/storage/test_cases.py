"""No case is taken for another."""

import csv
import re
import shutil

import numpy as np
import pytest

from Testing.helpers import (
    list_case_names,
    list_file_names,
    read_file_contents,
    read_result,
    run_cli,
    save_image,
    write_dicom,
)


@pytest.fixture
def patients(tmp_path, small):
    paths = [tmp_path / f"in/{name}/DICOM/IM1" for name in ("DOE_JANE", "p2", "p3")]
    for path, frame in zip(paths, small, strict=True):
        path.parent.mkdir(parents=True)
        write_dicom(path, frame)
    return paths


def read_key_table(capsys, *inputs, out):
    capsys.readouterr()
    assert run_cli("key", *inputs, "--out", out) == 0
    return {row["path"]: row for row in csv.DictReader(capsys.readouterr().out.splitlines())}


def test_a_second_input_of_one_name_replaces_nothing(patients, tmp_path):
    out = tmp_path / "out"
    assert run_cli("label", patients[0].parent, "--out", out) == 0
    first = read_file_contents(out, "IM1.*")
    assert run_cli("label", patients[1].parent, "--out", out) == 0
    assert read_file_contents(out, "IM1.*") == first
    assert list_case_names(out) == [
        "IM1",
        f"IM1-{read_result(out, list_case_names(out)[1])['pixels'][:8]}",
    ]


def test_names_never_change_and_hold_no_folders_name(patients, tmp_path, capsys):
    out = tmp_path / "out"
    foreseen = read_key_table(capsys, *patients[1:], out=out)
    assert not out.exists()
    assert run_cli("label", *patients[1:], "--out", out) == 0
    for path in out.glob("IM1.*"):  # its name stays its own
        path.unlink()
    assert run_cli("label", tmp_path / "in", "--out", out) == 0
    actual = read_key_table(capsys, tmp_path / "in", out=out)
    assert actual.items() >= foreseen.items()
    assert sorted(row["case"] for row in actual.values()) == list_case_names(out)
    assert len({row["study"] for row in actual.values()}) == 3
    assert all(read_result(out, row["case"])["study"] == row["study"] for row in actual.values())
    for path in (path for path in out.rglob("*") if path.is_file()):
        assert not re.search(b"DOE_JANE|DICOM_", path.name.encode() + path.read_bytes())


def test_a_case_is_its_pixels_whatever_the_file(tmp_path, small):
    paths = [
        save_image(tmp_path / "a/x.png", small[0]),
        save_image(tmp_path / "b/X.tif", small[0]),
    ]
    paths.append(write_dicom(tmp_path / "x.dcm", 255 - small[0], "MONOCHROME1"))
    assert run_cli("label", *paths, "--out", tmp_path / "out") == 0
    assert list_case_names(tmp_path / "out") == ["x"]


def test_runs_that_differ_in_one_frame_are_two_cases(tmp_path, small, capsys):
    for directory, order in (("a", [0, 1, 1]), ("b", [0, 2, 1])):
        (tmp_path / directory).mkdir()
        write_dicom(tmp_path / directory / "run", small[order])
    assert (
        len(
            {row["case"] for row in read_key_table(capsys, tmp_path, out=tmp_path / "out").values()}
        )
        == 2
    )


@pytest.mark.parametrize("stem", ["x.frame0001", "x.own"])
def test_no_name_is_that_of_another_cases_file(tmp_path, small, capsys, stem):
    path = save_image(tmp_path / f"{stem}.png", small[0])
    assert read_key_table(capsys, path, out=tmp_path)[str(path)]["case"] == stem.replace(".", "_")


def test_one_mask_is_not_applied_to_several_patients(patients, tmp_path, left, capsys):
    out, masks = tmp_path / "out", tmp_path / "masks"
    mask = save_image(masks / "IM1.png", left.labels[::2, ::2] > 0)
    assert run_cli("label", *patients[:2], "--out", out, "--masks", masks) == 1
    lines = capsys.readouterr().err.splitlines()
    assert (len(lines), list_file_names(out)) == (2, [])
    shutil.copy(mask, masks / lines[1].split()[-1])
    assert run_cli("label", *patients[:2], "--out", out, "--masks", masks) == 0
    assert run_cli("label", patients[2], "--out", out, "--masks", masks) == 1
    assert "may be that of another input" in capsys.readouterr().err


def test_a_result_folder_serves_as_masks_and_as_a_data_set(patients, tmp_path, capsys):
    out = tmp_path / "in/results"
    assert run_cli("label", tmp_path / "in", "--out", out) == 0
    assert run_cli("label", *patients, "--masks", out, "--out", tmp_path / "same") == 0
    assert run_cli("templates", "build", tmp_path / "in", "--out", tmp_path / "lab") == 0
    assert "Wrote 3 templates" in capsys.readouterr().out
    for name in list_case_names(out):
        areas = [
            [x["area_px"] for x in read_result(directory, name)["segments"]]
            for directory in (out, tmp_path / "same")
        ]
        assert np.sum(areas[0]) == np.sum(areas[1])
