"""Reruns, interruptions and other processes lose nothing in a result directory."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from CoronaryMGMLib import cohort
from CoronaryMGMLib.anatomy import BY_SYNTAX
from CoronaryMGMLib.cohort import Order, label_cohort
from CoronaryMGMLib.model import Model
from CoronaryMGMLib.options import Options
from CoronaryMGMLib.reading import read_labels
from CoronaryMGMLib.resources import BUNDLED_MODEL, BUNDLED_TEMPLATES, get_user_library_path
from CoronaryMGMLib.storage import case_store
from CoronaryMGMLib.storage.result_files import list_unmodified_files
from Testing.helpers import (
    list_case_names,
    list_file_names,
    read_file_contents,
    read_result,
    read_table,
    rename_in_file,
    run_cli,
    save_image,
    write_dicom,
)


@pytest.fixture
def inputs(tmp_path, small):
    return [
        save_image(tmp_path / f"in/{name}.png", x) for name, x in zip("abc", small, strict=True)
    ]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def fail_on_call(monkeypatch, owner, name, call_number, error):
    calls, original = iter(range(1, 99)), getattr(owner, name)

    def call_or_raise(*arguments, **keywords):
        if next(calls) == call_number:
            raise error
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, call_or_raise)


def test_the_tables_hold_every_result_after_a_rerun_or_ctrl_c(inputs, out, monkeypatch):
    assert (
        run_cli("label", *inputs, "--out", out)
        == run_cli("label", inputs[1], "--out", out, "-m", 2)
        == 0
    )
    assert list_case_names(out) == ["a", "b", "c"]
    fail_on_call(monkeypatch, cohort, "_label_case", 2, KeyboardInterrupt())
    assert run_cli("label", *inputs, "--out", out, "-m", 4) == 130
    assert list_case_names(out) == ["a", "b", "c"]


@pytest.mark.parametrize("scenario", ["deleted", "running", "cache lost"])
def test_a_hand_edit_of_a_table_stays(inputs, out, scenario, capsys):
    path = out / "segments.csv"
    assert run_cli("label", *inputs[:2], "--out", out) == 0
    outcomes = label_cohort(inputs, Order(out))
    if scenario == "running":
        next(outcomes)
    path.write_bytes(edited := path.read_bytes().replace(b"\na,0,Left main", b"\na,0,Mine"))
    if scenario == "deleted":
        for file in out.glob("a.*"):
            file.unlink()
    if scenario == "cache lost":
        shutil.rmtree(out / ".coronary-mgm")
    if scenario == "running":
        list(outcomes)
    assert run_cli("label", inputs[2], "--out", out) == 0
    assert "The current table is segments-2.csv" in capsys.readouterr().out
    assert path.read_bytes() == edited
    assert "c" in {row["case"] for row in read_table(out / "segments-2.csv")}
    path.unlink()
    assert run_cli("label", inputs[2], "--out", out) == 0
    assert [name for name in list_file_names(out) if name.startswith("segments")] == [
        "segments.csv"
    ]


def test_two_concurrent_commands_leave_complete_results(inputs, out):
    orders = [Order(out), Order(out, spacing=cohort.Spacing.from_user_calibration(0.3))]
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(lambda order: list(label_cohort(inputs, order)), orders))
    assert not any(outcome.error for command_outcomes in outcomes for outcome in command_outcomes)
    assert [len(list_unmodified_files(out, name)) for name in list_case_names(out)] == [4, 4, 4]


def test_a_rerun_replaces_all_of_a_cines_frames_or_none(tmp_path, small, out, monkeypatch):
    path = write_dicom(tmp_path / "run", small)
    assert run_cli("label", path, "--out", out, "--all-frames") == 0
    before = read_file_contents(out, "run*")
    fail_on_call(monkeypatch, case_store, "write_frame", 3, OSError("No space left on device"))
    assert run_cli("label", path, "--out", out, "--all-frames", "-m", 2) == 1
    assert read_file_contents(out, "run*") == before
    assert run_cli("label", path, "--out", out) == 0
    assert not [name for name in list_file_names(out) if ".frame" in name]
    assert len({row["frame"] for row in read_table(out / "segments.csv")}) == 1


def test_a_rerun_renews_a_dicom_seg_that_it_was_not_asked_for(tmp_path, small, out):
    path = write_dicom(tmp_path / "a", small[0])
    assert (
        run_cli("label", path, "--out", out)
        == run_cli("label", path, "--out", out, "--dicom-seg")
        == 0
    )
    first = (out / "a.seg.dcm").read_bytes()
    assert run_cli("label", path, "--out", out, "--extent", "focus") == 0
    assert (out / "a.seg.dcm").read_bytes() != first
    assert "a.seg.dcm" in list_unmodified_files(out, "a")


def test_a_rerun_with_another_model_says_what_it_replaces(inputs, out, tmp_path, capsys):
    model = Model.load(BUNDLED_MODEL)
    model.matcher.slack.data += 0.1
    model.save(tmp_path / "other")
    assert (
        run_cli("label", *inputs[:2], "--out", out)
        == run_cli("label", *inputs, "--out", out, "-m", 2)
        == 0
    )
    assert "Replaced" not in capsys.readouterr().out
    assert run_cli("label", *inputs[:2], "--out", out, "--model", tmp_path / "other") == 0
    assert "Replaced the results of 2 cases from another release" in capsys.readouterr().out


def test_a_corrected_segmentation_gives_its_names_and_an_untouched_one_none(inputs, out, tmp_path):
    assert run_cli("label", inputs[0], "--out", out) == 0
    (masks := tmp_path / "masks").mkdir()
    mask = masks / "a.seg.nrrd"
    shutil.copy(out / "a.seg.nrrd", mask)
    order = Order(tmp_path / "again", Options(), masks)
    assert not next(iter(list(label_cohort(inputs[:1], order)))).error
    assert not any(segment["set_by_user"] for segment in read_result(order.out, "a")["segments"])
    for name in ("RI", "D1"):
        shutil.copy(out / "a.seg.nrrd", mask)
        rename_in_file(mask, BY_SYNTAX["11"].title, name)
        rename_in_file(mask, BY_SYNTAX["6"].title, "Läsion")
        list(label_cohort(inputs[:1], replace(order, options=Options(m=2))))
        actual = read_labels(order.out / "a.seg.nrrd", (256, 256))
        np.testing.assert_array_equal(actual, read_labels(mask, (256, 256)))
        assert "Läsion" in {row["user_name"] for row in read_table(order.out / "segments.csv")}


def test_building_templates_overwrites_nothing_else(inputs, tmp_path, capsys):
    data, library = inputs[0].parent, tmp_path / "lab.safetensors"
    assert run_cli("label", inputs[0], "--out", data) == 0
    assert run_cli("templates", "build", data, "--out", library) == 0
    get_user_library_path().parent.mkdir()
    copies = {
        library: get_user_library_path(),
        BUNDLED_MODEL: tmp_path / "m",
        BUNDLED_TEMPLATES: tmp_path / "t",
    }
    for path in [*(shutil.copy(*pair) for pair in copies.items()), inputs[2]]:
        before = path.read_bytes()
        assert run_cli("templates", "build", data, "--out", path) == 1
        assert path.read_bytes() == before
    assert run_cli("label", inputs[1], "--out", data) == 0
    assert run_cli("templates", "build", data, "--out", library) == 0  # it only gains a case
    assert run_cli("templates", "build", library, "--out", library) == 0
    inputs[0].unlink()
    assert run_cli("templates", "build", data, "--out", library) == 1
    stderr = capsys.readouterr().err
    assert "a.seg.nrrd: skipped" in stderr
    assert "holds 1 cases that" in stderr
