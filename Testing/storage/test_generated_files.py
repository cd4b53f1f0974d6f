"""Tables stay current, and no user's file is lost, whatever happens to the directory."""

import os
import shutil
from pathlib import Path

import pytest

from CoronaryMGMLib.case.lesion_edits import RecordOcclusion
from CoronaryMGMLib.case.study_session import StudySession
from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.results.worklist import ReviewStatus
from CoronaryMGMLib.storage.result_store import ResultStore
from Testing.helpers import (
    get_point,
    list_case_names,
    list_file_names,
    open_session,
    read_file_contents,
    read_table,
    run_cli,
    save_image,
)


@pytest.fixture
def inputs(tmp_path, small):
    return [save_image(tmp_path / f"{name}.png", x) for name, x in zip("ab", small, strict=False)]


@pytest.fixture
def out(tmp_path, inputs):
    assert run_cli("label", inputs[0], "--out", tmp_path / "out") == 0
    return tmp_path / "out"


def lock_file(monkeypatch, locked_path):
    """Refuse to rename, replace or remove `locked_path`, as Windows does while it is open."""
    for name in ("replace", "unlink"):

        def refuse(*paths, function=getattr(os, name), **keywords):  # noqa: B008
            if locked_path in map(Path, paths):
                raise PermissionError(13, "Access is denied", str(locked_path))
            return function(*paths, **keywords)

        monkeypatch.setattr(os, name, refuse)


def test_an_open_table_blocks_nothing(inputs, out, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        lock_file(patch, out / "segments.csv")
        for _ in range(2):
            assert run_cli("label", inputs[1], "--out", out) == 0
        assert "The current table is segments-2.csv" in capsys.readouterr().out
        assert {row["case"] for row in read_table(out / "segments-2.csv")} == {"a", "b"}
    ResultStore(out).update_tables()
    assert list_case_names(out) == ["a", "b"]
    assert "segments-2.csv" not in list_file_names(out)


def test_an_open_result_file_loses_no_correction(inputs, out, monkeypatch):
    session, store = open_session(inputs[0], out)
    session.apply_edit(RecordOcclusion(0, get_point(session.get_labelling(0), "7")))
    before = read_file_contents(out, "a.*")
    with monkeypatch.context() as patch:
        lock_file(patch, out / "a.report.html")
        with pytest.raises(CoronaryMGMError, match=r"cannot replace a\.report\.html"):
            session.save(store)
        assert read_file_contents(out, "a.*") == before
        assert run_cli("label", inputs[1], "--out", out) == 0
    assert run_cli("label", inputs[0], "--out", out) == 0
    assert "occluded" in {row["verdict"] for row in read_table(out / "lesions.csv")}


@pytest.mark.parametrize("loss", ["hidden directory", "manifest too", "damaged caches"])
def test_a_lost_cache_is_rebuilt_and_a_users_copy_stays(inputs, out, loss):
    copies = [shutil.copy(out / "segments.csv", out / f"segments{x}.csv") for x in ("_sent", "-3")]
    if loss == "damaged caches":
        for path in filter(Path.is_file, (out / ".coronary-mgm").rglob("*")):
            path.write_bytes(path.read_bytes()[:7])
    else:
        shutil.rmtree(out / ".coronary-mgm")
    if loss == "manifest too":
        (out / "tables.sha256").unlink()
    assert run_cli("label", *inputs, "--out", out) == 0
    assert (list_case_names(out), len(read_table(out / "studies.csv"))) == (["a", "b"], 2)
    assert "b.report.html" in (out / "index.html").read_text("utf-8")
    assert all(path.exists() for path in copies)
    assert not [name for name in list_file_names(out) if "-2." in name]


def test_an_incremental_update_equals_a_rebuild(tmp_path, inputs, small, out):
    """Each step changes another input of the cached parts."""
    store, subjects = ResultStore(out), tmp_path / "subjects.csv"
    subjects.write_text("path,subject,visit\na.png,1,1\nb.png,1,1\nblank.png,1,1\n")
    blank = save_image(tmp_path / "blank.png", 0 * small[0])

    def remove_case():
        for path in out.glob("b.*"):
            path.unlink()

    steps = [
        lambda: run_cli("label", *inputs, "--out", out, "--subjects", subjects),
        lambda: run_cli("label", blank, "--out", out, "--subjects", subjects),
        lambda: StudySession(store, "a").set_dominance("left"),
        lambda: store.set_review_status("b", ReviewStatus(excluded=True), "Ann"),
        remove_case,
    ]
    previous = None
    for step in steps:
        step()
        incremental = {path.name: path.read_bytes() for path in store.update_tables()}
        (out / ".coronary-mgm/cache.sqlite").unlink()
        assert incremental == {path.name: path.read_bytes() for path in store.update_tables()}
        assert incremental != previous
        previous = incremental
    assert b"Subject 1, visit 1" in incremental["index.html"]


@pytest.mark.parametrize("is_copied", [False, True])
def test_a_released_directory_gets_current_tables_and_keeps_a_users_copy(
    released, inputs, small, is_copied
):
    out = released / "results"
    copy = shutil.copy(out / "segments.csv", out / "segments_as_submitted.csv")
    content = copy.read_bytes()
    if is_copied:
        shutil.rmtree(out / ".coronary-mgm", ignore_errors=True)
    assert run_cli("label", save_image(inputs[0], small[0][2:]), "--out", out) == 0
    assert copy.read_bytes() == content
    assert "a" in list_case_names(out)
    assert "a" in {row["cases"] for row in read_table(out / "studies.csv")}
    assert not [name for name in list_file_names(out) if "-2." in name]
