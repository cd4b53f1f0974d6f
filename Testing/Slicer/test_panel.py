import signal
from datetime import date
from unittest.mock import Mock

import numpy as np
import pytest
import slicer
from PySide6.QtWidgets import QFileDialog, QLabel

from CoronaryMGMLib.anatomy import COLOURS
from CoronaryMGMLib.angiogram import View
from CoronaryMGMLib.scene.volumes import add_volume, get_browser
from Testing.helpers import make_filling_cine

from . import nodes, pythonqt


@pytest.fixture
def applied(ui, wait_until_idle, panel):
    ui.applyButton.click()
    assert "using the" in wait_until_idle()
    return panel.result


def list_titles(ui):
    return [ui.resultsTable.item(row, 0).text() for row in range(ui.resultsTable.rowCount)]


def select_segment(ui, title):
    ui.resultsTable.selectRow(list_titles(ui).index(title))


def answer_dialogs(monkeypatch, *directories):
    answers = map(str, directories)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *arguments: next(answers))


def test_the_proxy_rejects_what_pythonqt_would(qt_application):
    label = pythonqt.wrap(QLabel("text"))
    with pytest.raises(TypeError):
        label.text()
    with pytest.raises(AttributeError):
        label.anything = 1
    with pytest.raises(ValueError, match="no signal"):
        label.connect("clicked(bool)", lambda: None)


def test_opening_offers_the_volume_on_show(widget, volume, red):
    assert not widget.panel.ui.applyButton.enabled
    slicer.util.setSliceViewerLayers(background=volume)
    widget.enter()
    assert widget.panel.ui.inputSelector.currentNode() is volume
    assert widget.panel.ui.applyButton.enabled


def test_apply_lists_the_segments_and_a_second_adds_nothing(
    scene, ui, applied, panel, wait_until_idle
):
    assert list_titles(ui)[0] == "Left main (5)"
    assert ui.resultsTable.item(0, 0).data(1).getRgb()[:3] == COLOURS["LMA"]
    assert ui.resultsTable.item(0, 1).text().count("%") == 2
    assert ui.resultsTable.item(0, 2).text().endswith(" px")
    count, process = scene.GetNumberOfNodes(), panel.runner.worker.process
    ui.applyButton.click()
    assert (ui.cancelButton.visible, ui.applyButton.enabled) == (
        True,
        False,
    )  # the click has returned
    wait_until_idle()
    assert (scene.GetNumberOfNodes(), panel.runner.worker.process) == (count, process)


def test_choosing_a_row_highlights_and_centres(red, ui, applied):
    select_segment(ui, "Mid LAD (7)")
    display = applied.segmentation.GetDisplayNode()
    assert display.GetSegmentOpacity2DFill("SYNTAX_7") > 2 * display.GetSegmentOpacity2DFill(
        "SYNTAX_5"
    )
    right, anterior, _ = slicer.util.arrayFromVTKMatrix(red.node.GetSliceToRAS())[:3, 3]
    assert applied.labelling.labels[round(-anterior), round(-right)] == 7


def test_rename_and_why(ui, applied, panel, wait_until_idle):
    select_segment(ui, "First obtuse marginal (12a)")
    ui.whyButton.click()
    assert panel.segments.explanation.visible
    assert panel.segments.explanation.pixmap.width() > 600
    ui.nameBox.currentText = "Ramus intermedius (12)"
    ui.renameButton.click()
    wait_until_idle()
    assert (
        ui.resultsTable.item(list_titles(ui).index("Ramus intermedius (12)"), 1).text()
        == "set by you"
    )


def test_an_edit_made_during_a_run_is_kept(ui, applied, panel, wait_until_idle):
    diagonal = nodes.get_segment_mask(applied, "9")
    ui.rematchButton.click()
    panel.logic.rename(applied, "9", "10a")
    wait_until_idle()
    assert nodes.get_segment_mask(applied, "10a")[diagonal].all()


def test_edit_mask_hands_the_result_to_segment_editor(ui, applied, monkeypatch):
    opened, editor = Mock(), Mock(["setSegmentationNode", "setSourceVolumeNode"])
    monkeypatch.setattr(slicer.util, "selectModule", opened)
    monkeypatch.setattr(slicer.util, "getModuleWidget", lambda name: Mock(editor=editor))
    ui.editButton.click()
    opened.assert_called_once_with("SegmentEditor")
    editor.setSegmentationNode.assert_called_once_with(applied.segmentation)


def test_settings_reach_the_run_and_return_with_a_saved_scene(
    ui, panel, volume, left, wait_until_idle, tmp_path
):
    ui.maskSelector.setCurrentNode(nodes.add_mask(volume, left.labels[None] > 0))
    ui.viewCheck.checked, ui.primarySpin.value, ui.mSpin.value, ui.deviceBox.currentIndex = (
        True,
        -30,
        4,
        1,
    )
    ui.applyButton.click()
    assert "using the CPU" in wait_until_idle()
    labelling, titles = panel.result.labelling, list_titles(ui)
    assert (labelling.view, labelling.provenance.m) == (View(-30, 0), 4)
    np.testing.assert_array_equal(labelling.labels > 0, left.labels > 0)
    nodes.save_and_reload(tmp_path)
    assert (ui.inputSelector.currentNode().GetName(), ui.maskSelector.currentNode().GetName()) == (
        "phantom",
        "mask",
    )
    assert (ui.primarySpin.value, ui.mSpin.value, list_titles(ui)) == (-30, 4, titles)
    ui.inputSelector.setCurrentNode(add_volume(left.angiogram.pixels, "next patient"))
    assert (ui.maskSelector.currentNode(), ui.viewCheck.checked, list_titles(ui)) == (
        None,
        False,
        [],
    )


def test_a_sequences_result_shows_on_its_own_frame(ui, panel, left, wait_until_idle):
    ui.inputSelector.setCurrentNode(
        nodes.add_sequence(make_filling_cine(left.angiogram.pixels, (0.2, 1, 0.9)))
    )
    ui.applyButton.click()
    assert "on frame 1" in wait_until_idle()
    best = panel.result
    get_browser(best.volume).SetSelectedItemNumber(2)
    assert not best.segmentation.GetDisplayVisibility()
    ui.frameBox.currentIndex = 1
    ui.applyButton.click()
    assert "on frame 2" in wait_until_idle()
    get_browser(best.volume).SetSelectedItemNumber(1)
    assert best.segmentation.GetDisplayVisibility()
    assert panel.result.anchor is best.anchor


def test_refusals_are_readable(ui, wait_until_idle, tmp_path):
    ui.libraryPath.currentPath = str(tmp_path / "gone.safetensors")
    ui.applyButton.click()
    assert "no such template library" in wait_until_idle()
    ui.libraryPath.currentPath = ""
    for pixels, cause in (
        (np.full((9, 64, 64), -1000, np.int16), "3D scan"),
        (np.ones((1, 99, 99)), "no coronary tree"),
    ):
        ui.inputSelector.setCurrentNode(slicer.util.addVolumeFromArray(pixels))
        ui.applyButton.click()
        assert cause in wait_until_idle()
        assert ui.applyButton.enabled


def test_deleting_the_input_mid_run(scene, ui, volume, wait_until_idle):
    ui.applyButton.click()
    scene.RemoveNode(volume)
    assert "removed from the scene" in wait_until_idle()
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_deleting_or_discarding_the_result_empties_the_list(scene, ui, applied, wait_until_idle):
    scene.RemoveNode(applied.segmentation)
    assert list_titles(ui) == []
    ui.applyButton.click()
    wait_until_idle()
    assert len(slicer.util.getNodesByClass("vtkMRMLTableNode")) == 2
    ui.discardButton.click()
    assert (list_titles(ui), slicer.util.getNodesByClass("vtkMRMLMarkupsNode")) == ([], [])


def test_my_templates(ui, logic, applied, wait_until_idle):
    ui.templatesSection.collapsed = False
    ui.addTemplateButton.click()
    assert "Added this frame" in wait_until_idle()
    assert ui.templatesList.item(0).text().startswith(f"Added {date.today()}: left tree")
    assert not ui.templatesList.item(0).icon().isNull()
    ui.applyButton.click()
    wait_until_idle()
    assert applied.labelling.votes[0].template in logic.myTemplates()
    ui.templatesList.currentRow = 0
    ui.removeTemplateButton.click()
    assert ui.templatesList.count == 0


def test_export_and_batch(ui, applied, wait_until_idle, picture, tmp_path, monkeypatch):
    (picture.parent / "bad é.png").write_text("no picture")
    answer_dialogs(monkeypatch, tmp_path / "exporté 1", picture.parent, tmp_path / "lot à faire")
    ui.exportButton.click()
    status = wait_until_idle()
    paths = [x for x in (tmp_path / "exporté 1").glob("[!.]*.*") if x.name != "tables.sha256"]
    assert f"Wrote {len(paths)} files" in status
    assert (tmp_path / "exporté 1/phantom.seg.nrrd").exists()
    ui.batchButton.click()
    assert "Labelled 1 files" in wait_until_idle()
    assert "bad é.png: cannot read" in ui.batchLog.plainText
    assert (tmp_path / "lot à faire/segments.csv").exists()


def test_cancel_a_crash_and_a_closed_scene_each_leave_a_working_panel(
    scene, ui, panel, left, wait_until_idle
):
    worker = panel.runner.worker
    ui.applyButton.click()
    process = worker.process
    ui.cancelButton.click()
    assert (panel.runner.busy, wait_until_idle()) == (False, "Cancelled.")
    process.wait(30)

    ui.applyButton.click()
    worker.process.send_signal(signal.SIGKILL)
    assert "stopped unexpectedly (exit status -9" in wait_until_idle()

    ui.applyButton.click()
    process = worker.process
    scene.Clear()
    process.wait(30)
    assert not panel.runner.busy
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")

    ui.inputSelector.setCurrentNode(add_volume(left.angiogram.pixels, "again"))
    ui.applyButton.click()
    assert "using the" in wait_until_idle()
