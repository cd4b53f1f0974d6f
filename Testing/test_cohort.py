import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from distributed import Client

from CoronaryMGMLib.cohort import Order, label_cohort
from CoronaryMGMLib.reading import find_inputs
from Testing.helpers import ROOT, list_file_names, read_table, run_cli


@pytest.fixture
def cohort(picture):
    for number in range(3):
        shutil.copy(picture, picture.with_name(f"{number}.png"))
    return picture.parent


def get_modification_times(directory):
    return {path.name: path.stat().st_mtime_ns for path in directory.glob("*.seg.nrrd")}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes(cohort, tmp_path, stop):
    out = tmp_path / "out"
    command = [sys.executable, "-m", "CoronaryMGMLib", "label", cohort, "--out", out]
    restore = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, preexec_fn=restore) as process:
        while (
            not (get_modification_times(out) and any(out.glob(".coronary-mgm/drafts/*/*")))
            and process.poll() is None
        ):
            time.sleep(0.002)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    done = get_modification_times(out)
    assert (
        run_cli("label", cohort, "--out", out)
        == run_cli("label", cohort, "--out", tmp_path / "whole")
        == 0
    )
    assert get_modification_times(out).items() >= done.items()
    assert list_file_names(out) == list_file_names(tmp_path / "whole")
    assert read_table(out / "segments.csv") == read_table(tmp_path / "whole/segments.csv")


@pytest.mark.parametrize("moves", range(7))
def test_an_interrupted_commit_is_completed(picture, tmp_path, monkeypatch, moves):
    assert run_cli("label", picture, "--out", tmp_path / "out", "-m", 2) == 0
    expected_names, remaining_moves, move = (
        list_file_names(tmp_path / "out"),
        iter(range(moves)),
        os.replace,
    )

    def move_some(*paths):
        if next(remaining_moves, None) is None:
            raise KeyboardInterrupt
        move(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", move_some)
        assert run_cli("label", picture, "--out", tmp_path / "out") == 130
    assert run_cli("label", picture, "--out", tmp_path / "out") == 0
    assert list_file_names(tmp_path / "out") == expected_names


@pytest.mark.parametrize(
    "name", ["case.json", "case.overlay.png", "case.report.html", "segments.csv"]
)
def test_no_edited_file_is_overwritten(picture, tmp_path, name):
    path = tmp_path / "out" / name
    assert run_cli("label", picture, "--out", path.parent) == 0
    edited = path.read_bytes().replace(b"Left main", b"Mine") + b"\n" * (name != "segments.csv")
    path.write_bytes(edited)
    assert run_cli("label", picture, "--out", path.parent, "-m", 2) == (name != "segments.csv")
    assert path.read_bytes() == edited
    assert (path.parent / "segments-2.csv").exists() == (name == "segments.csv")


def test_bad_files_are_refused_without_importing_torch(tmp_path):
    (tmp_path / "empty.dcm").touch()
    script = (
        "import sys; from CoronaryMGMLib.cli import main; main(); print('torch' in sys.modules)"
    )
    command = [sys.executable, "-c", script, "label", tmp_path / "empty.dcm", "--out", tmp_path]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.stderr.endswith("empty.dcm: the file is empty\n")
    assert process.stdout.endswith("False\n")


def test_a_dask_cluster_labels_a_cohort(cohort, tmp_path):
    inputs = find_inputs([cohort])
    with Client(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        outcomes = list(
            label_cohort(inputs, Order(tmp_path / "a"), client.get_executor(pure=False))
        )
    assert [(outcome.path, outcome.error) for outcome in outcomes] == [
        (path, "") for path in inputs
    ]
    assert {row["case"] for row in read_table(tmp_path / "a/segments.csv")} == {
        path.stem for path in inputs
    }
