"""A reader's edits reach the right frame, every table and every later run."""

import json
from dataclasses import replace

import numpy as np
import pytest

from CoronaryMGMLib.anatomy import BY_SYNTAX
from CoronaryMGMLib.case.edits import AddFrame, RenameSegment, SetKeyFrame, SetSide
from CoronaryMGMLib.case.lesion_edits import (
    AcceptLesion,
    MeasureLesion,
    RecordOcclusion,
    RejectLesion,
)
from CoronaryMGMLib.case.session import CaseSession, SessionState
from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.options import Options
from CoronaryMGMLib.pipeline import Labeller, segmentation_stage
from CoronaryMGMLib.results.codec import decode, encode
from CoronaryMGMLib.results.worklist import ReviewStatus
from CoronaryMGMLib.storage.result_store import ResultStore
from Testing.helpers import (
    get_point,
    open_session,
    read_file_contents,
    read_result,
    read_table,
    run_cli,
    save_image,
    write_dicom,
)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def still(tmp_path, small, out):
    path = save_image(tmp_path / "a.png", small[0])
    assert run_cli("label", path, "--out", out) == 0
    return path


@pytest.fixture
def cine_path(tmp_path, small, out):
    path = write_dicom(tmp_path / "a.dcm", small)
    assert run_cli("label", path, "--out", out, "--frame", 0) == 0
    return path


def list_verdicts(out):
    ResultStore(out).update_tables()
    rows = read_table(out / "lesions.csv")
    return [(row["frame"], row["verdict"]) for row in rows if row["in_study"] == "True"]


def test_an_edit_labels_its_frame_and_counts_in_the_study(cine_path, out):
    session, store = open_session(cine_path, out)
    point = get_point(session.get_labelling(0), "6")
    session.apply_edit(RecordOcclusion(2, point))
    session.save(store)
    assert list(session.corrections.frames) == [2]
    assert ("2", "occluded") in list_verdicts(out)
    rows = {(row["frame"], row["key_frame"]) for row in read_table(out / "segments.csv")}
    assert rows == {("0", "True"), ("2", "False")}
    session.apply_edit(SetKeyFrame(1))
    session.save(store)
    assert read_result(out, "a")["frame"] == 1
    assert ("2", "occluded") in list_verdicts(out)
    (study,) = ResultStore(out).list_studies()
    assert study.segments["6"].state == "occluded"


@pytest.mark.parametrize("frame", [0, 2])
def test_a_point_off_any_vessel_records_nothing(cine_path, out, frame):
    session, _ = open_session(cine_path, out)
    state, point = session.state, get_point(session.get_labelling(0), "6")
    for edit in (MeasureLesion(frame, point, (250, 5)), RecordOcclusion(frame, (250, 5))):
        with pytest.raises(CoronaryMGMError, match="no vessel"):
            session.apply_edit(AddFrame(frame), edit)
    assert session.state is state
    assert not session.can_undo


def test_a_rejection_holds_on_another_frame_and_stays_in_the_record(tmp_path, out, narrowed_tree):
    frames = np.array([np.roll(narrowed_tree, 5 * index, 1) for index in range(3)])
    path = write_dicom(tmp_path / "a.dcm", frames)
    assert run_cli("label", path, "--out", out, "--frame", 0) == 0
    session, store = open_session(path, out, "Ann")
    numbers = [lesion.number for lesion in session.get_labelling(0).lesions]
    assert numbers
    session.apply_edit(*(RejectLesion(0, number) for number in numbers))
    session.save(store)
    assert run_cli("label", path, "--out", out, "--frame", 2) == 0
    assert not read_table(out / "lesions.csv")
    assert len(ResultStore(out).read_case("a").rejected_lesions) == len(numbers)

    session, store = open_session(path, out, "Bob")
    session.apply_edit(AcceptLesion(2, session.get_labelling(2).rejected_lesions[0].number))
    session.save(store)
    assert list_verdicts(out) == [("2", "accepted")]
    assert len(ResultStore(out).read_case("a").rejected_lesions) == len(numbers) - 1
    log = [(entry.reader, entry.action, entry.case) for entry in ResultStore(out).read_log()]
    assert log == [("Ann", "RejectLesion", "a")] * len(numbers) + [("Bob", "AcceptLesion", "a")]


def test_a_readers_lesion_survives_a_model_that_doubts_its_frame(cine_path, out, monkeypatch):
    session, _ = open_session(cine_path, out)
    session.apply_edit(RecordOcclusion(2, get_point(session.get_labelling(0), "6")), AddFrame(1))
    session.apply_edit(SetKeyFrame(2))
    monkeypatch.setattr(segmentation_stage, "_is_coronary", lambda *_: False)
    result = Labeller(Options(device="cpu")).label_case(session.cine, session.request)
    assert list(result.labellings) == [2]
    assert "occluded" in [lesion.verdict for lesion in result.labellings[2].lesions]


def test_the_options_of_a_case_survive_a_review(tmp_path, small, left, out):
    path = save_image(tmp_path / "a.png", left.angiogram.pixels)
    mask = (left.labels > 0) & (left.labels != BY_SYNTAX["8"].label)
    save_image(tmp_path / "masks/a.png", mask)
    library = tmp_path / "lab.safetensors"
    assert (
        run_cli("label", save_image(tmp_path / "lab/b.png", small[0]), "--out", tmp_path / "lab")
        == 0
    )
    assert run_cli("templates", "build", tmp_path / "lab", "--out", library) == 0
    options = "--pixel-mm", 0.3, "-m", 2, "--masks", tmp_path / "masks", "--templates", library
    assert run_cli("label", path, "--out", out, *options) == 0
    before = read_result(out, "a")
    assert "lab.safetensors" not in json.dumps(before)
    session, store = open_session(path, out)
    session.apply_edit(RenameSegment(0, BY_SYNTAX["5"].label, BY_SYNTAX["5"].label))
    session.save(store)
    after = read_result(out, "a")
    assert after["edited"]
    for key in ("spacing", "m", "library_id", "mask", "options"):
        assert after[key] == before[key]
    np.testing.assert_array_equal(session.get_labelling(0).labels > 0, mask)
    files = read_file_contents(out, "a.*")
    assert run_cli("label", path, "--out", out, *options) == 0
    assert read_file_contents(out, "a.*") == files

    library.unlink()
    with pytest.raises(CoronaryMGMError, match="not known on this computer"):
        open_session(path, out)[0].compute_result()


def test_undo_keeps_the_edit_of_another_reviewer(still, out):
    (first, first_store), (second, second_store) = (open_session(still, out, x) for x in "AB")
    labelling = first.get_labelling(0)
    second.apply_edit(RecordOcclusion(0, get_point(labelling, "7")))
    second.save(second_store)
    key = first.apply_edit(RecordOcclusion(0, get_point(labelling, "11")))
    first.save(first_store)
    assert len(first.corrections.frames[0].readings) == 2
    first.undo()
    first.save(first_store)
    assert list(first_store.read_corrections().frames[0].readings) == [
        *second.corrections.frames[0].readings
    ]
    assert list_verdicts(out).count(("0", "occluded")) == 1
    first.redo()
    first.compute_result()
    assert key in [lesion.reading for lesion in first.get_labelling(0).lesions]
    actions = [(entry.reader, entry.action) for entry in ResultStore(out).read_log()]
    assert actions == [("B", "RecordOcclusion"), ("A", "RecordOcclusion"), ("A", "Undo")]


def test_undo_and_redo_restore_the_cached_results(still, out):
    session, _ = open_session(still, out)
    automatic = session.result
    session.apply_edit(RecordOcclusion(0, get_point(session.get_labelling(0), "7")))
    edited = session.compute_result()
    session.undo()
    assert session.result is automatic
    session.redo()
    assert (session.result is edited, session.is_outdated) == (True, False)


def test_saving_an_unedited_case_changes_no_file(still, out):
    stamps = {path: path.stat().st_mtime_ns for path in out.rglob("a.*")}
    session, store = open_session(still, out)
    assert not session.is_outdated
    session.save(store)
    assert {path: path.stat().st_mtime_ns for path in out.rglob("a.*")} == stamps
    assert not (out / "corrections").exists()


def test_a_result_of_an_earlier_request_is_refused(still, out):
    session, _ = open_session(still, out)
    job = session.create_job()
    session.apply_edit(SetSide("right"))
    assert not session.set_result(job.run())
    assert session.set_result(session.create_job().run())
    assert {summary.segment.side for summary in session.get_labelling(0).segments} <= {"right", ""}


def test_corrections_that_wait_for_a_result_cancel_the_review(still, out):
    session, store = open_session(still, out)
    store.store.set_review_status("a", ReviewStatus(store.store.read_case("a").signature), "Ann")
    assert read_table(out / "segments.csv")[0]["reviewed"] == "True"
    session.apply_edit(RecordOcclusion(0, get_point(session.get_labelling(0), "7")))
    session.save_corrections(store)
    store.store.update_tables()
    assert open_session(still, out)[0].is_outdated
    assert read_table(out / "segments.csv")[0]["reviewed"] == "False"
    assert "corrections not yet applied" in (out / "index.html").read_text("utf-8")
    assert run_cli("label", still, "--out", out) == 0
    assert store.store.read_case("a").state == "changed since review, edited"


def test_a_session_state_round_trips_through_json(still, out):
    session, store = open_session(still, out)
    session.apply_edit(RecordOcclusion(0, get_point(session.get_labelling(0), "7")))
    session.set_options(replace(session.options, masks={0: session.get_labelling(0).labels > 0}))
    session.save(store)
    state = decode(SessionState, json.loads(json.dumps(encode(session.state))))
    restored = CaseSession(session.cine, state)
    assert (restored.request, restored.is_outdated) == (session.request, False)
    restored.save(store)
    assert len(ResultStore(out).read_log()) == 1
