"""A reader's decisions on a study, and the files that show them."""

from dataclasses import replace

import pytest

from CoronaryMGMLib.case.study_session import StudySession
from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.results.worklist import ReviewStatus
from CoronaryMGMLib.storage.result_store import ResultStore
from CoronaryMGMLib.writing.formatting import describe_study
from Testing.helpers import read_table

from .builders import LEFT, RIGHT, make_labelling, store_labelling
from .test_study import list_groups


def accept_lesions(labelling):
    lesions = tuple(replace(lesion, verdict="accepted") for lesion in labelling.lesions)
    return replace(labelling, lesions=lesions)


LABELLINGS = {
    "a": make_labelling(LEFT, ("7", 20, 60), ("11", 12, 70)),
    "b": make_labelling(LEFT, ("7", 20, 80), scale=0.8),
    "c": make_labelling(RIGHT),
}


@pytest.fixture
def store(tmp_path):
    store = ResultStore(tmp_path)
    for name, labelling in LABELLINGS.items():
        store_labelling(store, name, labelling)
    return store


def read_tables(store):
    store.update_tables()
    (study,), lesions = (read_table(store.path / f"{x}.csv") for x in ("studies", "study_lesions"))
    assert float(study["gensini"]) == sum(float(row["gensini"]) for row in lesions)
    return study, lesions


def test_each_decision_reaches_the_tables_the_page_and_the_log(store):
    study, lesions = read_tables(store)
    assert (study["syntax_score"], study["syntax_status"]) == ("8.0", "provisional")
    assert [(x["sightings"], x["case"], x["syntax_points"]) for x in lesions] == [
        ("a #1; b #1", "b", "5.0"),
        ("a #2", "a", "3.0"),
    ]
    session = StudySession(store, "c", "<Zoë>")
    session.select_observation(1, 0)
    session.set_lesion_segments(1, ["mLAD", "6"])
    session.set_syntax_feature(1, "calcification", True)
    session.set_visual_percent(2, 95)
    session.set_dominance("left")
    session.set_diffuse_segments(["8", "13"])
    study, (first, second) = read_tables(store)
    assert (study["dominance"], study["syntax_score"]) == ("left", str(12 + 2 + 5 + 2.0))
    assert study["gensini"] == str(2.5 * 4 + 3.5 * 16)
    assert (first["case"], first["segments"], first["syntax_features"]) == (
        "a",
        "6; 7",
        "calcification",
    )
    assert (second["percent_diameter"], second["measured_percent"]) == ("95", "70")
    assert [(x.reader, x.study) for x in store.read_log()] == [("<Zoë>", "s1")] * 6
    page = (store.path / "study_s1.html").read_text("utf-8")
    assert "Heavy calcification<td>2<td>set by the reader" in page
    assert "set by the reader (the runs suggest right)" in page
    methods = (store.path / "methods.md").read_text("utf-8")
    assert "3 runs in 1 study" in methods and "1 had a visual percentage" in methods
    session.set_dominance(None)
    session.set_visual_percent(2, None)
    assert (session.study.dominance.value, session.study.lesions[1].percent) == ("right", 70)


def test_a_confirmation_needs_verdicts_and_lapses_with_any_change(store):
    session = StudySession(store, "a", "<Zoë>")
    with pytest.raises(CoronaryMGMError, match="candidates first: a #1, b #1, a #2"):
        session.confirm_syntax()
    for name in "ab":
        store_labelling(store, name, accept_lesions(LABELLINGS[name]))
    session.confirm_syntax()
    assert read_tables(store)[0]["syntax_status"] == "confirmed"
    page = (store.path / "study_s1.html").read_text("utf-8")
    assert "confirmed by &lt;Zoë&gt;" in page and "provisional" not in page
    StudySession(store, "b", "other").set_syntax_feature(2, "thrombus", True)
    assert read_tables(store)[0]["syntax_status"] == "provisional"
    with pytest.raises(CoronaryMGMError, match="changed since it was shown"):
        session.confirm_syntax()


def test_splits_and_joins_survive_a_rerun_on_another_frame_and_an_exclusion(store):
    session = StudySession(store, "a")
    session.set_visual_percent(1, 90)
    session.split_lesion(1, 1)
    assert [(x.observations[0].title, x.percent) for x in session.study.lesions] == [
        ("a #1", 90), ("b #1", 80), ("a #2", 70)
    ]  # fmt: skip
    session.join_lesions(2, 3)
    store.set_review_status("b", ReviewStatus(excluded=True), "reader")
    session.refresh()
    session.set_visual_percent(2, 55)
    store.set_review_status("b", ReviewStatus(), "reader")
    renumbered = make_labelling(LEFT, ("11", 13, 72), ("7", 22, 58), scale=0.85)
    store_labelling(store, "a", replace(renumbered, frame=1))
    session.refresh()
    actual = {
        tuple(x): y.percent
        for x, y in zip(list_groups(session.study), session.study.lesions, strict=True)
    }
    assert actual == {("a #2",): 90, ("a #1", "b #1"): 55}


def test_decisions_follow_runs_that_are_grouped_anew(store):
    session = StudySession(store, "a")
    session.set_dominance("left")
    session.set_visual_percent(2, 95)
    for name, labelling in LABELLINGS.items():
        store_labelling(store, name, labelling, "s2")
    study, lesions = read_tables(store)
    assert (study["study"], study["dominance"], lesions[1]["visual_percent"]) == (
        "s2",
        "left",
        "95",
    )
    store_labelling(store, "c", LABELLINGS["c"], "s3")
    assert [x.decisions.dominance for x in store.list_studies()] == [None, None]
    assert store.read_study("a").lesions[1].percent == 95


def test_a_graded_lesion_that_a_rerun_drops_is_reported(store):
    StudySession(store, "a").set_visual_percent(2, 95)
    assert "no longer listed" not in describe_study(store.read_study("a"))
    store_labelling(store, "a", make_labelling(LEFT, ("7", 20, 60)))
    assert "no longer listed: 1" in describe_study(store.read_study("a"))


def test_two_readers_keep_each_others_decisions_though_the_numbers_change(store):
    first, second = StudySession(store, "a", "first"), StudySession(store, "a", "second")
    first.split_lesion(1, 1)
    second.set_visual_percent(2, 95)
    assert [(x.segments, x.percent) for x in second.study.lesions] == [
        (("7",), 60), (("7",), 80), (("11",), 95)
    ]  # fmt: skip


def test_invalid_decisions_name_their_value_and_store_nothing(store):
    session = StudySession(store, "a")
    for method, arguments, message in [
        (session.set_dominance, ["both"], "'both'"),
        (session.set_visual_percent, [1, 101], "101"),
        (session.set_visual_percent, [3, 50], "number is 3"),
        (session.set_lesion_segments, [1, ["17"]], "'17'"),
        (session.set_lesion_segments, [1, ["1", "6"]], "different trees"),
        (session.set_syntax_feature, [1, "medina", "112"], "'112'"),
        (session.set_syntax_feature, [1, "size", True], "'size'"),
        (session.select_observation, [1, 2], "index is 2"),
        (session.split_lesion, [2, 0], "only one"),
        (session.join_lesions, [1, 1], "itself"),
    ]:
        with pytest.raises(CoronaryMGMError, match=message):
            method(*arguments)
    assert not store.read_log()
