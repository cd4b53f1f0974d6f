"""The review loop: clicks, undo, and the worklist."""

from collections import Counter

import numpy as np
import pytest
import slicer

from CoronaryMGMLib.anatomy import BY_SYNTAX
from CoronaryMGMLib.errors import CoronaryMGMError
from Testing.helpers import ARTERY_OF, read_table, run_cli, save_image, write_dicom

from . import nodes
from .test_panel import answer_dialogs


def get_midpoint(labelling, syntax):
    return next(
        summary.middle for summary in labelling.segments if summary.segment.syntax == syntax
    )


def get_label_at(labelling, point):
    return labelling.labels[tuple(np.round(point).astype(int))]


def test_a_click_chooses_a_branch_and_undo_takes_back_each_step(
    red, widget, ui, panel, wait_until_idle
):
    widget.enter()
    ui.applyButton.click()
    wait_until_idle()
    result = panel.result
    first, point = result.labelling, get_midpoint(result.labelling, "9")
    world = result.plane.to_ras(point[None])[0]
    red.click(world, drag=20)
    assert not ui.deleteButton.enabled
    red.click(world)
    assert ui.choiceText.text == "Branch of First diagonal (9)"
    ui.nameBox.currentText = "Ramus intermedius (12)"
    ui.downstreamButton.click()
    wait_until_idle()
    named = result.labelling
    assert get_label_at(named, point) == BY_SYNTAX["12"].label
    red.click(world)
    ui.deleteButton.click()
    wait_until_idle()
    assert get_label_at(result.labelling, point) == 0
    for button, expected in (("undo", named), ("undo", first), ("redo", named)):
        getattr(ui, f"{button}Button").click()
        wait_until_idle()
        np.testing.assert_array_equal(result.labelling.labels, expected.labels)
    assert nodes.get_segment_mask(result, "12")[0][tuple(point.round().astype(int))]
    red.click(result.plane.to_ras(np.array([[5, 5]]))[0])
    assert not ui.renameButton.enabled


def test_paint_calibration_and_the_ostium_can_be_undone(logic, volume):
    result = logic.process(volume)
    first = result.labelling
    nodes.paint_segment(result.segmentation, volume, "SYNTAX_9", np.zeros((1, 512, 512)))
    logic.matchAgain(result)
    logic.setPixelSize(volume, 0.3)
    logic.moveOstium(result, *(first.ostium + 6))
    assert logic.undo(result).labelling.spacing.mm == pytest.approx(0.3)
    assert logic.undo(result).labelling.spacing is None
    assert not get_label_at(result.labelling, get_midpoint(first, "9"))
    np.testing.assert_array_equal(logic.undo(result).labelling.labels, first.labels)
    np.testing.assert_array_equal(logic.process(volume).labelling.labels, first.labels)
    with pytest.raises(CoronaryMGMError, match="nothing to undo"):
        logic.undo(result)


def test_outline_mode_leaves_the_lumen_grey(red, logic, volume):
    result = logic.process(volume)
    logic.show(result)
    filled = (np.ptp(red.render(), axis=2) > 30).sum()
    logic.show(result, outline=True)
    assert 0 < (np.ptp(red.render(), axis=2) > 30).sum() < 0.7 * filled


def test_in_a_run_corrections_carry_to_the_other_frames(logic, beating):
    cine = logic.processAllFrames(nodes.add_sequence(beating[2:5]))
    before = {frame: cine.labelling(frame) for frame in cine.frames}
    cine.browser.SetSelectedItemNumber(1)
    logic.nameBranch(cine, *get_midpoint(before[1], "9"), "10a", downstream=True)
    logic.deleteBranch(cine, *get_midpoint(before[1], "12a"))
    for frame in (0, 2):
        assert (
            get_label_at(cine.labelling(frame), get_midpoint(before[frame], "9"))
            == BY_SYNTAX["10a"].label
        )
        assert get_label_at(cine.labelling(frame), get_midpoint(before[frame], "12a")) == 0
    logic.exchangeSides(cine)
    for frame in (0, 1, 2):
        assert (
            ARTERY_OF[get_label_at(cine.labelling(frame), get_midpoint(before[frame], "7"))]
            == "LCX"
        )
        assert (
            get_label_at(cine.labelling(frame), get_midpoint(before[frame], "9"))
            == BY_SYNTAX["10a"].label
        )


@pytest.fixture
def cohort(tmp_path, left, right, small):
    save_image(tmp_path / "in/p1/IM1.png", left.angiogram.pixels)
    save_image(tmp_path / "in/p2/IM1.png", right.angiogram.pixels)
    write_dicom(
        tmp_path / "in/run.dcm", small, PositionerPrimaryAngle=-30, PositionerSecondaryAngle=20
    )
    assert run_cli("label", tmp_path / "in", "--out", tmp_path / "out") == 0
    (tmp_path / "in/p1/IM1.png").rename(tmp_path / "in/moved.png")
    return tmp_path / "out", tmp_path / "in"


def count_node_classes(scene):
    return Counter(node.GetClassName() for node in scene.GetNodes())


def read_case_rows(output_directory, case):
    return [row for row in read_table(output_directory / "segments.csv") if row["case"] == case]


def test_the_worklist_saves_as_it_goes_and_holds_one_case(scene, logic, cohort):
    review, (output_directory, inputs) = logic.review(*cohort), cohort
    confidences = [case.confidence for case in review.cases]
    assert confidences == sorted(confidences)
    result = review.open("IM1")
    point = get_midpoint(result.labelling, "9")
    logic.rename(result, "9", "10a")
    assert review.open("run").labelling.view.primary == -30
    assert {row["edited"] for row in read_case_rows(output_directory, "IM1")} == {"True"}
    assert {(x["edited"], x["primary_angle"]) for x in read_case_rows(output_directory, "run")} == {
        ("False", "-30.0")
    }
    review.mark(excluded=True)
    assert get_label_at(review.open("IM1").labelling, point) == BY_SYNTAX["10a"].label
    count = count_node_classes(scene)
    review.open("run")
    review.open("IM1")
    assert count_node_classes(scene) == count
    review.mark(reviewed=True)
    assert run_cli("label", inputs / "run.dcm", "--out", output_directory, "-m", 2) == 0
    assert {(x["reviewed"], x["excluded"]) for x in read_case_rows(output_directory, "IM1")} == {
        ("True", "False")
    }
    assert {(x["reviewed"], x["excluded"]) for x in read_case_rows(output_directory, "run")} == {
        ("False", "True")
    }
    logic.deleteBranch(review.result, *point)
    review.save()
    assert review.current.state == "changed since review, edited"
    logic.undo(review.result)
    review.close()
    assert {row["reviewed"] for row in read_case_rows(output_directory, "IM1")} == {"True"}
    assert not slicer.util.getNodesByClass("vtkMRMLVolumeNode")


def test_a_missing_input_does_not_stop_the_review(logic, cohort):
    (cohort[1] / "moved.png").unlink()
    review = logic.review(*cohort)
    with pytest.raises(CoronaryMGMError, match="none of the inputs holds the pixels of IM1"):
        review.open("IM1")
    assert review.open("run").exists


def test_a_whole_run_opens_as_one(logic, cohort):
    assert run_cli("label", cohort[1] / "run.dcm", "--out", cohort[0], "--all-frames") == 0
    result = logic.review(*cohort).open("run")
    assert (result.is_run, result.frames) == (True, [0, 1, 2])


def test_the_panel_reviews_and_keeps_paint_when_the_scene_closes(
    scene, red, panel, logic, cohort, wait_until_idle, monkeypatch
):
    ui, output_directory = panel.ui, cohort[0]
    assert not ui.reviewSection.visible
    answer_dialogs(monkeypatch, *cohort)
    ui.reviewButton.click()
    assert "1 of 3" in wait_until_idle()
    names = [ui.worklist.item(row, 0).text() for row in range(3)]
    ui.acceptButton.click()
    assert "2 of 3" in wait_until_idle()
    assert ui.worklist.item(0, 4).text() == "reviewed"
    assert ui.studyLabel.text.startswith("Dominance:") and ui.studyTable.item(0, 1).text() == "seen"
    assert {row["reviewed"] for row in read_case_rows(output_directory, names[0])} == {"True"}
    ui.worklist.selectRow(names.index("IM1"))
    wait_until_idle()
    point = get_midpoint(panel.result.labelling, "9")
    nodes.paint_segment(
        panel.result.segmentation, panel.result.volume, "SYNTAX_9", np.zeros((1, 512, 512))
    )
    scene.Clear()
    review = logic.review(*cohort)
    result = review.open("IM1")
    review.save()
    assert get_label_at(result.labelling, point) == 0


def test_an_earlier_releases_folder_opens(logic, released):
    review = logic.review(released / "results", released / "in")
    result = review.next()
    review.close()
    assert result.labelling.segments
