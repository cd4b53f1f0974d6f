"""Runs in the scene, and DICOM through Slicer's own reader."""

import numpy as np
import pytest
import slicer

from CoronaryMGMLib.anatomy import BY_SYNTAX
from CoronaryMGMLib.reading import read_angiogram
from CoronaryMGMLib.scene import CineResult, label_cine, label_volume
from Testing.helpers import make_filling_cine, read_table, write_dicom

from . import nodes


def read_displayed_labels(cine):
    labels = np.zeros(cine.plane.shape, np.uint8)
    for segment in BY_SYNTAX.values():
        if cine.segmentation.GetSegmentation().GetSegment(segment.slicer_id):
            labels[nodes.get_segment_mask(cine, segment.syntax)[0]] = segment.label
    return labels


def assert_plays(cine, run):
    for frame in (4, 0, 2, 3):
        cine.browser.SetSelectedItemNumber(frame)
        np.testing.assert_array_equal(slicer.util.arrayFromVolume(cine.volume)[0], run[frame])
        labels = cine.labelling(frame).labels if frame else np.zeros_like(run[0])
        np.testing.assert_array_equal(read_displayed_labels(cine), labels * (labels < 26))


@pytest.mark.parametrize("create_cine", [nodes.add_sequence, slicer.util.addVolumeFromArray])
def test_the_result_plays_with_the_cine_and_returns_with_the_scene(
    scene, beating, create_cine, tmp_path
):
    node = create_cine(beating[:5])
    cine = label_cine(node)
    assert cine.frames == [2, 3, 4]
    assert_plays(cine, beating)
    count = scene.GetNumberOfNodes()
    assert label_cine(node).anchor is cine.anchor
    assert scene.GetNumberOfNodes() == count
    assert_plays(cine, beating)
    name = cine.source.GetID()
    nodes.save_and_reload(tmp_path)
    assert_plays(cine := CineResult.find(scene.GetNodeByID(name)), beating)
    cine.case.discard_view(cine.nodes)
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_edits_in_the_sequence_and_in_one_frame_are_kept(logic, beating, tmp_path):
    node = nodes.add_sequence(beating[2:5])
    single = logic.process(node, frame=0)
    diagonal = nodes.get_segment_mask(single, "9")[0]
    logic.rename(single, "9", "10a")
    cine = logic.processAllFrames(node)
    assert (cine.labelling(0).labels[diagonal] == BY_SYNTAX["10a"].label).all()
    cine.browser.SetSelectedItemNumber(2)
    erased = nodes.get_segment_mask(cine, "8")
    nodes.paint_segment(cine.segmentation, cine.volume, "SYNTAX_8", 0 * erased)
    cine.browser.SetSelectedItemNumber(1)
    paths = logic.export(cine, tmp_path)
    assert not cine.labelling(2).labels[erased[0]].any()
    assert (cine.labelling(1).labels == 8).sum() < 0.3 * erased.sum()
    assert tmp_path / "cine.frame0002.seg.nrrd" in paths
    assert {row["frame"] for row in read_table(tmp_path / "segments.csv")} == set("012")


def test_the_panel_lists_the_frame_on_show(ui, panel, beating, wait_until_idle):
    ui.inputSelector.setCurrentNode(nodes.add_sequence(beating[1:5]))
    ui.frameBox.currentIndex = 2
    ui.applyButton.click()
    assert "Labelled 3 frames" in wait_until_idle()
    assert ui.resultsTable.item(0, 0).text() == "Left main (5)"
    panel.result.browser.SetSelectedItemNumber(0)
    assert ui.resultsTable.rowCount == 0
    ui.discardButton.click()
    assert not ui.resultsSection.visible


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2", "RGB"])
def test_dicom_in_slicer_equals_the_command_line(logic, labeller, left, tmp_path, photometric):
    run = make_filling_cine(left.angiogram.pixels[:, :480])
    run = {"MONOCHROME1": 255 - run, "RGB": np.stack([run] * 3, 3)}.get(photometric, run)
    tags = {"ImagerPixelSpacing": [0.3, 0.3], "EstimatedRadiographicMagnificationFactor": 1.2}
    path = write_dicom(tmp_path / "run.dcm", run, photometric, FrameTime=66, **tags)
    result = label_volume(slicer.modules.volumes.logic().AddArchetypeVolume(str(path), "run", 4))
    expected = labeller.label(read_angiogram(path))
    assert (result.frame, result.labelling.spacing) == (2, expected.spacing)
    np.testing.assert_array_equal(result.labelling.labels, expected.labels)
    assert tmp_path / "run.frame0002.seg.dcm" in logic.export(result, tmp_path, dicom_seg=True)
