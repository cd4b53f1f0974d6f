"""What a real scene does that a tidy one does not."""

import numpy as np
import pytest
import slicer

from CoronaryMGMLib.anatomy import COLOURS, OTHER
from CoronaryMGMLib.angiogram import View
from CoronaryMGMLib.scene import CineResult
from CoronaryMGMLib.scene.volumes import add_volume
from Testing.helpers import ARTERY_OF, write_dicom

from . import nodes


@pytest.mark.parametrize("saved_by_earlier_release", [False, True])
@pytest.mark.parametrize("create_cine", [nodes.add_sequence, slicer.util.addVolumeFromArray])
def test_a_run_with_brackets_in_its_name(
    scene, logic, small, create_cine, saved_by_earlier_release, tmp_path
):
    (node := create_cine(small)).SetName("1: XA Coro [1]")
    result = logic.processAllFrames(node)
    source, labels = result.source.GetID(), result.labelling(1).labels
    for role in ("Arteries", "Names", "Frames") if saved_by_earlier_release else ():
        if sequence := result.anchor.GetNodeReference(role):
            sequence.SetName(f"1: XA Coro [1] {role}")
    nodes.save_and_reload(tmp_path, is_complete=not saved_by_earlier_release)
    if saved_by_earlier_release:
        logic.processAllFrames(scene.GetNodeByID(source))
    result = CineResult.find(scene.GetNodeByID(source))
    result.browser.SetSelectedItemNumber(1)
    np.testing.assert_array_equal(slicer.util.arrayFromVolume(result.volume)[0], small[1])
    np.testing.assert_array_equal(nodes.get_segment_mask(result, "7")[0], labels == 7)


def test_segments_from_the_editors_add_button(scene, application, logic, volume):
    result, editor = logic.process(volume), slicer.vtkSlicerSegmentEditorLogic()
    editor.SetMRMLApplicationLogic(application)
    editor.SetMRMLScene(scene)
    editor.SetSegmentEditorNode(nodes.add_node("SegmentEditor"))
    editor.SetSegmentationNode(result.segmentation)
    segmentation = result.segmentation.GetSegmentation()
    diagonal, speck = nodes.get_segment_mask(result, "9"), np.zeros((1, 512, 512), bool)
    speck[0, 20:30, 20:30] = True
    segmentation.RemoveSegment("SYNTAX_9")
    segmentation.RemoveSegment(OTHER.slicer_id)
    unnamed, calcium = (editor.AddEmptySegment("", 0) for _ in range(2))
    segmentation.GetSegment(calcium).SetName("calcium")
    nodes.paint_segment(result.segmentation, volume, unnamed, diagonal)
    nodes.paint_segment(result.segmentation, volume, calcium, speck)
    logic.matchAgain(result)
    assert not any(node.pinned for node in result.labelling.nodes)
    assert (ARTERY_OF[result.labelling.labels[diagonal[0]]] == "D").mean() > 0.8
    actual = slicer.util.arrayFromSegmentBinaryLabelmap(result.segmentation, calcium, volume)
    np.testing.assert_array_equal(actual > 0, speck)
    editor.SetMRMLScene(None)


def count_coloured_pixels(red):
    return int((np.ptp(red.render(), axis=2) > 30).sum())


def test_only_the_results_of_the_volume_on_show_are_visible(
    red, ui, logic, volume, right, wait_until_idle
):
    ui.applyButton.click()
    wait_until_idle()
    first = count_coloured_pixels(red)
    other = add_volume(right.angiogram.pixels, "next patient")
    ui.inputSelector.setCurrentNode(other)
    assert count_coloured_pixels(red) == 0
    logic.process(other)
    assert not (np.abs(red.render().astype(int) - COLOURS["LAD"]).max(2) < 12).any()
    red.logic.GetSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
    assert count_coloured_pixels(red) == first > 0


def test_rows_stored_from_the_bottom_up(red, logic, volume, left):
    upright = logic.process(volume)
    logic.show(upright)
    image = red.render()
    placement = np.diag([-1.0, 1, 1, 1])
    placement[1, 3] = -511
    flipped = logic.process(
        slicer.util.addVolumeFromArray(left.angiogram.pixels[None, ::-1], placement)
    )
    np.testing.assert_array_equal(flipped.labelling.labels[::-1], upright.labelling.labels)
    assert flipped.labelling.doubts == upright.labelling.doubts
    logic.show(flipped)
    assert (np.abs(red.render().astype(int) - image).max(2) > 40).mean() < 0.03


def test_a_reloaded_run_keeps_its_geometry_and_can_be_painted(scene, logic, small, tmp_path):
    tags = {
        "PositionerPrimaryAngle": -30, "PositionerSecondaryAngle": 20,
        "ImagerPixelSpacing": [0.3, 0.3], "EstimatedRadiographicMagnificationFactor": 1.5,
    }  # fmt: skip
    path = write_dicom(tmp_path / "run.dcm", small, **tags)
    volume = slicer.modules.volumes.logic().AddArchetypeVolume(str(path), "run", 4)
    name = logic.processAllFrames(volume).source.GetID()
    nodes.save_and_reload(tmp_path)
    path.unlink()
    cine = CineResult.find(scene.GetNodeByID(name))
    for node in (cine.source, cine.volume):
        labelling = logic.process(node, frame=2).labelling
        assert (labelling.view, labelling.spacing.mm) == (View(-30, 20), pytest.approx(0.2))
    geometry = cine.segmentation.GetSegmentation().GetConversionParameter(
        "Reference image geometry"
    )
    assert geometry.endswith("0;255;0;255;0;0;")


def test_deleting_the_chosen_mask_chooses_none(scene, ui, volume, left):
    _, selected_mask = (nodes.add_mask(volume, left.labels[None] > 0) for _ in range(2))
    ui.maskSelector.setCurrentNode(selected_mask)
    scene.RemoveNode(selected_mask)
    assert ui.maskSelector.currentNode() is None


def test_loading_a_scene_restores_both_selectors(ui, volume, left, tmp_path):
    ui.maskSelector.setCurrentNode(nodes.add_mask(volume, left.labels[None] > 0))
    for _ in range(2):
        nodes.save_and_reload(tmp_path)
        ui.mSpin.value += 1  # stores the selectors in the parameter node
        selected_nodes = ui.inputSelector.currentNode(), ui.maskSelector.currentNode()
        assert [node and node.GetName() for node in selected_nodes] == ["phantom", "mask"]


@pytest.mark.parametrize("create_cine", [nodes.add_sequence, slicer.util.addVolumeFromArray])
def test_a_new_browser_shows_the_sequences_toolbar(logic, small, create_cine):
    result = logic.processAllFrames(create_cine(small[:2]))
    assert slicer.modules.sequences.toolbar_browser is result.browser


def test_a_double_click_counts_once(red, widget, ui, panel, wait_until_idle):
    widget.enter()
    ui.applyButton.click()
    wait_until_idle()
    ui.measureButton.click()
    red.double_click(panel.result.plane.to_ras(panel.result.labelling.bifurcations)[0])
    assert wait_until_idle() == "Now click past the lesion."


def test_nudging_a_handle_selects_no_branch(red, widget, ui, panel, wait_until_idle):
    widget.enter()
    ui.applyButton.click()
    wait_until_idle()
    red.render()  # handles are picked where they were last rendered
    ostium = panel.result.ostium
    position = tuple(ostium.GetNthControlPointPositionWorld(0))
    red.click(position, drag=2)
    assert tuple(ostium.GetNthControlPointPositionWorld(0)) != position
    assert not ui.deleteButton.enabled
