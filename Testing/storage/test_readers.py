"""A second reader starts from the automatic results, blind to the first."""

import pytest

from CoronaryMGMLib.case.lesion_edits import RecordOcclusion
from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.results.worklist import ReviewStatus
from CoronaryMGMLib.storage.result_store import ResultStore
from Testing.helpers import (
    get_point,
    list_case_names,
    open_session,
    read_file_contents,
    run_cli,
    write_dicom,
)


@pytest.fixture
def inputs(tmp_path, small):
    return [
        write_dicom(tmp_path / f"{x}.dcm", small[n], StudyInstanceUID="1.2")
        for n, x in enumerate("ab")
    ]


@pytest.fixture
def store(tmp_path, inputs):
    """A directory in which the first reader has occluded segment 7 of "a" and excluded "b"."""
    assert run_cli("label", *inputs, "--out", tmp_path / "out", "--pixel-mm", 0.5) == 0
    store = ResultStore(tmp_path / "out")
    record_occlusion(inputs[0], store, "7", "Ann")
    store.set_review_status("b", ReviewStatus(excluded=True), "Ann")
    return store


def record_occlusion(path, store, syntax, reader):
    session, case_store = open_session(path, None, reader, store)
    assert not session.corrections.frames
    labelling = session.get_labelling(0) or session.compute_result().labellings[0]
    session.apply_edit(RecordOcclusion(0, get_point(labelling, syntax)))
    session.save(case_store)
    store.update_tables()


def list_occlusions(cases):
    return [row.syntax for case in cases for _, row in case.lesions if row.verdict == "occluded"]


def test_two_readers_and_the_automatic_result_stay_apart(store, inputs):
    blind, first_files = store.get_reader_store("Bob"), read_file_contents(store.path)
    assert [(case.name, case.state) for case in blind.list_worklist()] == [("a", ""), ("b", "")]
    assert not list_occlusions([*blind.list_worklist(), blind.read_case("a")])
    assert not open_session(inputs[0], None, "Bob", blind)[0].is_outdated
    record_occlusion(inputs[0], blind, "11", "Bob")

    assert list_occlusions(store.list_cases()) == ["7"]
    assert list_occlusions(blind.list_cases()) == ["11"]
    assert blind.read_case("a").key.spacing.mm == 0.5
    assert list_case_names(blind.path) == ["a", "b"]
    assert read_file_contents(store.path) == first_files
    assert [{entry.reader for entry in x.read_log()} for x in (store, blind)] == [{"Ann"}, {"Bob"}]
    assert (store.list_readers(), store.get_reader_store("bob ").path) == (["Bob"], blind.path)
    automatic = store.list_automatic_cases()
    assert ([case.name for case in automatic], list_occlusions(automatic)) == (["a", "b"], [])
    assert "occluded" not in [x.verdict for x in store.read_labelling(automatic[0]).lesions]


def test_a_rerun_renews_the_automatic_result_of_a_corrected_case(store, inputs):
    for path in store.automatic_store.path.glob("a.*"):
        path.unlink()
    blind = store.get_reader_store("Bob")
    assert not blind.read_case("a").key.segments
    session, _ = open_session(inputs[0], None, "Bob", blind)
    assert (session.result, session.options.spacing.mm) == (None, 0.5)
    assert run_cli("label", *inputs, "--out", store.path, "-m", 2) == 0
    assert [case.key.m for case in store.list_automatic_cases()] == [2, 2]
    assert list_occlusions(store.list_cases()) == ["7"]
    assert not list_occlusions(store.list_automatic_cases())


@pytest.mark.parametrize("name", ["", "..", "a/b", "Automatic", "x" * 65])
def test_a_reader_name_that_is_no_directory_name_is_refused(tmp_path, name):
    with pytest.raises(CoronaryMGMError, match="reader's name"):
        ResultStore(tmp_path).get_reader_store(name)
