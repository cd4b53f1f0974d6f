"""In a review, tools act on the displayed frame, and every decision reaches the study."""

import os
from pathlib import Path

import numpy as np
import pydicom
import pytest
import slicer
from pydicom.encaps import encapsulate, generate_frames
from pydicom.uid import RLELossless

from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.scene import CineResult
from CoronaryMGMLib.scene.volumes import get_browser
from Testing.helpers import get_point, read_result, read_table, run_cli, save_image, write_dicom

from . import nodes
from .test_panel import answer_dialogs

BACKGROUND = 250, 5


@pytest.fixture
def directories(tmp_path, small):
    """A result directory with one cine of three frames, whose key frame is 0, and its input."""
    (tmp_path / "in").mkdir()
    path = write_dicom(tmp_path / "in/cine.dcm", small)
    assert run_cli("label", path, "--out", tmp_path / "out", "--frame", 0) == 0
    return tmp_path / "out", tmp_path / "in"


@pytest.fixture
def click(red, widget, panel, inline_worker, directories, wait_until_idle, monkeypatch):
    """Open the review in the panel. Return a function that clicks at a row and a column."""
    widget.enter()
    answer_dialogs(monkeypatch, *directories)
    panel.ui.reviewButton.click()
    plane = panel.result.plane

    def click_point(point):
        red.click(plane.to_ras(np.array([point]))[0])
        return wait_until_idle()

    return click_point


def get_centreline(labelling, syntax):
    return next(x.centreline for x in labelling.segments if x.segment.syntax == syntax)


def list_verdicts(output_directory):
    rows = read_table(output_directory / "lesions.csv")
    return [(x["frame"], x["syntax"], x["verdict"]) for x in rows if x["verdict"] != "candidate"]


def test_measure_acts_on_the_displayed_frame(click, panel, logic, small, directories):
    other = logic.process(slicer.util.addVolumeFromArray(small[2:], np.diag([-1, -1, 1, 1])))
    centreline = get_centreline(other.labelling, "7")
    get_browser(panel.volume).SetSelectedItemNumber(2)
    assert (panel.result, panel.ui.resultsTable.rowCount) == (None, 0)
    panel.ui.measureButton.click()
    click(centreline[4])
    click(centreline[-4])
    assert panel.result.frame == 2
    (annotation,) = panel.result.case.session.get_frame_corrections(2).readings.values()
    np.testing.assert_allclose(annotation.ends, centreline[[4, -4]], atol=1)
    assert read_result(directories[0], "cine")["frame"] == 0
    assert any(
        "ends" in x["set_by_user"] for x in read_result(directories[0], "cine.frame0002")["lesions"]
    )
    assert not panel.result.case.session.get_frame_corrections(0).readings


@pytest.mark.parametrize("frame", [0, 1])
def test_a_click_off_the_vessels_records_nothing(click, panel, frame):
    session = panel.result.case.session
    get_browser(panel.volume).SetSelectedItemNumber(frame)
    panel.ui.occlusionButton.click()
    assert "no vessel" in click(BACKGROUND)
    assert not session.can_undo


@pytest.mark.parametrize("action", ["row", "frame", "outline", "module"])
def test_any_other_action_ends_an_armed_tool(click, widget, panel, action):
    ui, session = panel.ui, panel.result.case.session
    point = get_point(panel.result.labelling, "7")
    ui.occlusionButton.click()
    if action == "row":
        ui.resultsTable.selectRow(0)
    elif action == "frame":
        for frame in (1, 0):
            get_browser(panel.volume).SetSelectedItemNumber(frame)
    elif action == "outline":
        ui.outlineCheck.click()
    else:
        widget.exit()
        widget.enter()
    click(point)
    assert (ui.choiceText.text, session.can_undo) == ("Branch of Mid LAD (7)", False)


def test_an_occlusion_outside_the_key_frame_reaches_the_study(logic, directories):
    review = logic.review(*directories)
    result = logic.process(review.next().source, frame=2)
    logic.recordOcclusion(result, *get_point(result.labelling, "6"))
    review.mark(reviewed=True)
    assert review.study.segments["6"].state == "occluded"
    assert review.current.key_frame == 0
    assert sorted(x.frame for x in logic.results(review.open("cine").source)) == [0, 2]


def test_a_rejected_lesion_stays_rejected_on_another_key_frame(logic, stenosed, tmp_path):
    frames = np.array([np.roll(stenosed.angiogram.pixels, shift, 1) for shift in range(2)])
    masks = np.array([np.roll(stenosed.labels > 0, shift, 1) for shift in range(2)])
    volume = slicer.util.addVolumeFromArray(frames, np.diag([-1, -1, 1, 1]))
    mask = nodes.add_mask(volume, masks)
    logic.rejectLesion(logic.process(volume, mask, frame=0), 1)
    labelling = logic.process(volume, mask, frame=1).labelling
    assert (len(labelling.lesions), len(labelling.rejected_lesions)) == (0, 1)


def test_a_review_keeps_the_options_of_the_command_line(
    panel, inline_worker, logic, small, left, tmp_path, wait_until_idle, monkeypatch
):
    path, output_directory = save_image(tmp_path / "in/a.png", small[0]), tmp_path / "out"
    mask = left.labels[::2, ::2] > 0
    save_image(tmp_path / "masks/a.png", mask)
    options = "--pixel-mm", 0.6, "-m", 4, "--masks", tmp_path / "masks"
    assert run_cli("label", path, "--out", output_directory, *options) == 0
    answer_dialogs(monkeypatch, output_directory, path.parent)
    for button in ("review", "exchange", "apply", "closeReview"):
        getattr(panel.ui, f"{button}Button").click()
        assert "Not done" not in wait_until_idle()
    data = read_result(output_directory, "a")
    assert (data["edited"], data["m"], data["spacing"]["row_mm"]) == (True, 4, 0.6)
    assert sum(row["area_px"] for row in data["segments"]) == mask.sum()


def test_an_export_keeps_the_directorys_calibration(logic, small, tmp_path):
    path, output_directory = save_image(tmp_path / "a.png", small[0]), tmp_path / "out"
    assert run_cli("label", path, "--out", output_directory, "--pixel-mm", 0.6) == 0
    logic.export(logic.process(slicer.util.addVolumeFromArray(small[:1])), output_directory)
    assert read_result(output_directory, "a")["spacing"]["row_mm"] == 0.6


def test_undo_keeps_the_other_reviewers_occlusion(logic, directories):
    first, second = logic.review(*directories), logic.review(*directories)
    first_result, second_result = first.next(), second.next()
    logic.recordOcclusion(second_result, *get_point(second_result.labelling, "7"))
    second.close()
    logic.recordOcclusion(first_result, *get_point(first_result.labelling, "11"))
    first.mark(reviewed=True)
    logic.undo(first_result)
    first.close()
    assert list_verdicts(directories[0]) == [("0", "7", "occluded")]


def test_a_locked_table_loses_no_correction(scene, click, panel, logic, directories, monkeypatch):
    """Windows refuses to replace or delete a file that Excel has open."""

    def refuse_locked(function):
        def call(*paths, **options):
            if directories[0] / "segments.csv" in map(Path, paths):
                raise PermissionError(13, "Permission denied")
            return function(*paths, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, refuse_locked(getattr(os, name)))
        point = get_point(panel.result.labelling, "7")
        panel.ui.occlusionButton.click()
        assert "Not done" not in click(point)
        nodes.get_segment(panel.result, "5").SetName("culprit")
        scene.Clear()
    review = logic.review(*directories)
    assert nodes.get_segment(review.next(), "5").GetName() == "culprit"
    review.close()
    assert list_verdicts(directories[0]) == [("0", "7", "occluded")]
    assert read_table(directories[0] / "segments.csv")[0]["user_name"] == "culprit"


def test_a_cine_with_a_damaged_frame_can_be_reviewed(logic, small, tmp_path):
    dataset = pydicom.dcmread(path := write_dicom(tmp_path / "cine.dcm", small))
    dataset.compress(RLELossless)
    frames = list(generate_frames(dataset.PixelData, number_of_frames=3))
    dataset.PixelData = encapsulate([frames[0][:200], *frames[1:]])
    dataset.save_as(path)
    assert run_cli("label", path, "--out", tmp_path / "out") == 0
    review = logic.review(tmp_path / "out", path)
    result = review.next()
    logic.recordOcclusion(result, *get_point(result.labelling, "7"))
    with pytest.raises(CoronaryMGMError, match="frame 0 is damaged"):
        logic.process(result.source, frame=0)
    review.close()
    assert [verdict for *_, verdict in list_verdicts(tmp_path / "out")] == ["occluded"]


def test_queries_change_nothing(scene, click, panel, logic):
    result, review = panel.result, panel.reviews.review
    nodes.get_segment(result, "7").SetName("culprit")  # an edit that has not been read

    def get_state():
        anchors = slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode")
        times = [node.GetMTime() for node in anchors]
        return id(result.case.session.state), scene.GetNumberOfNodes(), times

    expected = get_state()
    assert logic.results(result.source) and not CineResult.find(result.source)
    assert logic.branchAt(result, *get_point(result.labelling, "7")) and logic.explain(result, "7")
    assert review.result and review.study and not result.case.session.is_outdated
    panel.update_controls()
    assert get_state() == expected
    result.case.sync_corrections_from_scene()
    assert result.case.session.is_outdated
