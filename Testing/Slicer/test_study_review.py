"""The core lab's workflow: guided review, study decisions, readers and frame counts."""

import shutil
from unittest.mock import Mock

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QDesktopServices
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QTableWidgetSelectionRange

from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.phantom.narrowed import make_narrowed_vessel
from CoronaryMGMLib.scene import display
from Testing.helpers import get_point, read_result, read_table, run_cli, save_image, write_dicom

from . import nodes, pythonqt
from .test_panel import answer_dialogs


@pytest.fixture(scope="module")
def labelled_study(tmp_path_factory):
    """One subject with the views a and b, each of one vessel with one candidate."""
    root = tmp_path_factory.mktemp("study")
    for seed, (name, percent) in enumerate({"a": 60, "b": 70}.items(), 3):
        phantom = make_narrowed_vessel(seed, 3.5, percent, 0.25, chest=False)
        save_image(root / f"in/{name}.png", phantom.angiogram.pixels)
        save_image(root / f"masks/{name}.png", phantom.labels > 0)
    (root / "subjects.csv").write_text("path,subject,visit\nin,007,1\n")
    options = "--masks", root / "masks", "--subjects", root / "subjects.csv", "--pixel-mm", 0.25
    assert run_cli("label", root / "in", "--out", root / "out", "--jobs", 1, *options) == 0
    return root


@pytest.fixture
def directories(labelled_study, tmp_path):
    return shutil.copytree(labelled_study / "out", tmp_path / "out"), labelled_study / "in"


@pytest.fixture
def press(red, panel, inline_worker, wait_until_idle):
    def press_button(name):
        button = getattr(panel.ui, f"{name}Button")
        assert button.enabled and button.visible
        button.click()
        return wait_until_idle()

    return press_button


@pytest.fixture
def review(press, panel, directories, monkeypatch):
    panel.ui.readerEdit.text = "AB"
    answer_dialogs(monkeypatch, *directories)
    press("review")
    return panel.reviews.review


def activate(combo_box, index):
    combo_box.currentIndex = index
    pythonqt.unwrap(combo_box).activated.emit(index)


def test_reviewed_next_stops_at_an_undecided_candidate(review, press, panel, logic):
    logic.setSide(review.result, "left")  # a lone vessel may be taken for either tree
    assert "Subject 007, visit 1" in panel.ui.patientText.text
    assert "Undecided candidates: 2" in panel.ui.patientText.text
    assert "Not yet marked as reviewed" in press("accept")
    panel.ui.reviewedCheck.click()
    assert (review.index, review.current.reviewed, panel.ui.reviewedCheck.checked) == (
        0,
        False,
        False,
    )
    press("rejectLesion")
    assert panel.ui.lesionsTable.item(0, 2).text() == "rejected"
    assert "2 of 2" in press("accept")
    assert "Reviewed runs: 1 of 2. Undecided candidates: 1" in panel.ui.patientText.text
    logic.setSide(review.result, "left")
    press("nextCandidate")
    press("acceptLesion")
    status = press("accept")
    assert "is reviewed. Its total score is unknown" in status and "the right tree" in status
    assert not panel.ui.studySection.collapsed
    assert press("accept") == "Every case is reviewed. All is saved."


def test_keys_step_through_the_candidates(review, widget, panel, qt_application, wait_until_idle):
    window = pythonqt.unwrap(widget.parent)
    window.activateWindow()
    assert QTest.qWaitForWindowActive(window)
    case_names = []
    for key in "NNYNXN":
        QTest.keyClick(window, getattr(Qt.Key, f"Key_{key}"))
        QTest.qWait(150)  # a shortcut animates its button's click
        status = wait_until_idle()
        case_names.append(review.current.name)
    first, second = (case.name for case in review.cases)
    assert case_names == [first, second, second, first, first, first]
    assert status == "Every candidate of this study is decided."
    (lesion,) = review.study.lesions
    assert (lesion.primary.case.name, lesion.verdict) == (second, "accepted")


def test_study_decisions_reach_the_tables_and_the_log(
    review, press, panel, directories, wait_until_idle, monkeypatch
):
    ui, output_directory = panel.ui, directories[0]
    assert "accept or reject these candidates first" in press("confirmSyntax")
    for _ in range(2):
        press("nextCandidate")
        press("acceptLesion")
    for number in range(1, len(review.study.lesions) + 1):
        review.study_session.set_lesion_segments(number, ["6"])
    for case in review.cases:  # a lone vessel may be taken for either tree
        ui.worklist.selectRow(review.cases.index(case))
        wait_until_idle()
        activate(ui.sideBox, 1)
        wait_until_idle()
    if len(review.study.lesions) == 1:
        ui.studyLesionsTable.selectRow(0)
        press("split")
    assert len(read_table(output_directory / "study_lesions.csv")) == 2
    whole_table = QTableWidgetSelectionRange(0, 0, 1, ui.studyLesionsTable.columnCount - 1)
    pythonqt.unwrap(ui.studyLesionsTable).setRangeSelected(whole_table, True)
    press("join")
    (row,) = read_table(output_directory / "study_lesions.csv")
    assert (row["views"], row["case"]) == ("2", "b")

    titles = [observation.title for observation in review.study.lesions[0].observations]
    activate(ui.observationBox, titles.index("a #1"))
    press("selectObservation")
    press("showObservation")
    assert (review.current.name, panel.lesions.selected_lesion.number) == ("a", 1)
    ui.visualSpin.value, ui.lesionSegmentsEdit.text = 90, "66"
    assert "Not done: segment is '66'" in press("grade")
    ui.visualSpin.value, ui.lesionSegmentsEdit.text = 90, "pLAD, 7"
    press("grade")
    activate(ui.dominanceBox, 2)
    panel.study.feature_widgets["calcification"].click()
    assert not panel.study.feature_widgets["blunt_stump"].visible
    assert "+2  Heavy calcification" in ui.syntaxText.text
    ui.diffuseEdit.text = "8"
    press("diffuse")
    assert "is confirmed" in press("confirmSyntax")

    (row,), (study,) = (
        read_table(output_directory / f"{x}.csv") for x in ("study_lesions", "studies")
    )
    assert (row["case"], row["visual_percent"], row["segments"]) == ("a", "90", "6; 7")
    assert (study["subject"], study["dominance"], study["syntax_status"]) == (
        "007",
        "left",
        "confirmed",
    )
    assert float(study["syntax_left"]) == 2 * (3.5 + 2.5) + 2 + 1
    log = review.store.read_log()
    assert {entry.reader for entry in log} == {"AB"}
    assert {"AcceptLesion", "SetSide", "JoinLesions", "ConfirmSyntax"} <= {x.action for x in log}
    monkeypatch.setattr(QDesktopServices, "openUrl", open_url := Mock())
    press("studyPage")
    assert open_url.call_args.args[0].fileName() == f"study_{review.study.id}.html"


def test_a_blind_reader_sees_none_of_the_first_reading(
    logic, press, panel, directories, monkeypatch
):
    first = logic.review(*directories, reader="AB")
    logic.rejectLesion(first.open("a"), 1)
    first.study_session.set_dominance("left")
    first.mark(reviewed=True)
    first.close()
    expected = read_table(directories[0] / "lesions.csv")
    panel.ui.readerEdit.text, panel.ui.blindCheck.checked = "CD", True
    answer_dialogs(monkeypatch, *directories)
    press("review")
    second = panel.reviews.review
    assert "Undecided candidates: 2. Reader: CD, blind." in panel.ui.patientText.text
    assert (second.study.decisions.dominance, [x.state for x in second.cases]) == (None, ["", ""])
    for _ in range(2):
        press("nextCandidate")
        press("acceptLesion")
    assert [row["verdict"] for row in read_table(second.store.path / "lesions.csv")] == [
        "accepted"
    ] * 2
    assert read_table(directories[0] / "lesions.csv") == expected
    assert run_cli("agreement", directories[0]) == 0


def test_the_reader_moves_the_frames_of_a_timi_count(
    press, panel, logic, small, beating, tmp_path, monkeypatch
):
    (tmp_path / "in").mkdir()
    frames = np.array([beating[0, ::2, ::2], *small])
    write_dicom(tmp_path / "in/cine.dcm", frames, FrameTime=1000 / 15)
    (tmp_path / "subjects.csv").write_text("path,subject,visit\nin,007,1\n")
    ui, output_directory = panel.ui, tmp_path / "out"
    ui.subjectsPath.currentPath = str(tmp_path / "subjects.csv")
    answer_dialogs(
        monkeypatch, tmp_path / "in", output_directory, output_directory, tmp_path / "in"
    )
    press("batch")
    press("review")
    result = panel.result
    arteries = [frame_count.artery for frame_count in logic.frameCounts(result)]
    ui.frameCountTable.selectRow(arteries.index("LCX"))
    ui.firstFrameSpin.value, ui.lastFrameSpin.value = 1, 2
    ui.lastFrameSpin.value = 3
    assert display.get_displayed_frame(panel.volume) == 3
    press("setFrameCount")
    (row,) = (x for x in read_table(output_directory / "runs.csv") if x["artery"] == "LCX")
    assert (row["subject"], float(row["timi_frame_count"])) == ("007", 4)  # at 30 frames a second
    logic.setFrameCount(result, "LCX", None)
    assert not any(frame_count.is_set_by_user for frame_count in logic.frameCounts(result))
    with pytest.raises(CoronaryMGMError, match="artery is 'RCA'"):
        logic.setFrameCount(result, "RCA", (1, 2))
    ui.lastFrameSpin.value = key_frame = 1 if result.frame != 1 else 2
    press("keyFrame")
    assert read_result(output_directory, "cine")["frame"] == key_frame
    display.select_frame(panel.volume, 3)
    press("showKeyFrame")
    assert panel.frame == key_frame


def test_the_console_sets_the_side_and_the_reader(logic, small, tmp_path):
    result = logic.process(nodes.add_sequence(small[:1]))
    logic.setReader("EF")
    logic.recordOcclusion(result, *get_point(result.labelling, "7"))
    segments = logic.setSide(result, "right").labelling.segments
    assert {summary.segment.side for summary in segments if summary.segment.syntax} == {"right"}
    assert [entry.reader for entry in result.case.session.state.log] == ["EF", "EF"]
