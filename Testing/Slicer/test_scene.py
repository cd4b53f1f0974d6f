import numpy as np
import pytest
import slicer
import vtk

from CoronaryMGMLib.anatomy import BY_SYNTAX, COLOURS
from CoronaryMGMLib.angiogram import View
from CoronaryMGMLib.cli import main
from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.reading.masks import SegmentationFile, read_labels
from CoronaryMGMLib.scene import Result, display, label_volume
from CoronaryMGMLib.scene.volumes import add_volume
from Testing.helpers import ARTERY_OF, make_filling_cine, write_dicom

from . import nodes

OBLIQUE = np.array([[0, 0.3, 0, 15], [-0.2, 0, 0.6, -80], [0.15, 0, 0.8, 3], [0, 0, 0, 1]])
PLACEMENTS = {
    "picture": np.diag([-1.0, -1, 1, 1]),
    "turned": np.diag([0.3, 0.2, 1, 1]),
    "oblique": OBLIQUE,
}


def check_on_image(result, labels, to_world):
    for summary in result.labelling.segments:
        if syntax := summary.segment.syntax:
            np.testing.assert_array_equal(
                nodes.get_segment_mask(result, syntax)[0], labels == summary.segment.label
            )
    for node in (*result.curves, result.ostium, result.forks):
        world = slicer.util.arrayFromMarkupsControlPoints(node, world=True)
        column, row, depth, _ = np.linalg.solve(to_world, np.c_[world, np.ones(len(world))].T)
        np.testing.assert_allclose(depth, 0, atol=1e-3)
        assert (labels[row.round().astype(int), column.round().astype(int)] > 0).mean() > 0.8


@pytest.mark.parametrize("transformed", [False, True])
@pytest.mark.parametrize("placement", PLACEMENTS)
def test_nodes_sit_on_the_image_and_survive_saving(
    left, labeller, tmp_path, placement, transformed
):
    pixels = np.ascontiguousarray(left.angiogram.pixels[:, :490])
    volume = slicer.util.addVolumeFromArray(pixels[None], PLACEMENTS[placement], "case")
    to_world = (nodes.add_rotation(volume) if transformed else np.eye(4)) @ PLACEMENTS[placement]
    result = label_volume(volume)
    labels = result.labelling.labels
    assert (ARTERY_OF[labels] == ARTERY_OF[left.labels[:, :490]])[labels > 0].mean() > 0.6
    check_on_image(result, labels, to_world)

    count = len(list(result))
    nodes.save_and_reload(tmp_path)
    (result,) = Result.list_for_frames(slicer.util.getNode("case"))
    check_on_image(result, labels, to_world)
    assert (
        slicer.mrmlScene.GetSubjectHierarchyNode().GetNumberOfItemChildren(result.folder) == count
    )
    assert not nodes.has_pending_edits(result)


def test_names_colours_codes_and_folder(scene, volume):
    result = label_volume(volume)
    segment, tag = result.segmentation.GetSegmentation().GetSegment("SYNTAX_7"), vtk.reference("")
    assert segment.GetName() == "Mid LAD (7)"
    np.testing.assert_allclose(np.multiply(segment.GetColor(), 255), COLOURS["LAD"])
    assert segment.GetTag("TerminologyEntry", tag)
    assert "~SCT^91748002^Mid Left Anterior Descending Coronary Artery~" in str(tag)
    assert result.anchor.GetNodeReference(
        "Curve7"
    ).GetDisplayNode().GetSelectedColor() == pytest.approx(segment.GetColor())
    count = result.segmentation.GetSegmentation().GetNumberOfSegments()
    assert len(result.curves) == result.table.GetNumberOfRows() == count
    assert result.table.GetCellText(0, 0) == "Left main"
    tree = scene.GetSubjectHierarchyNode()
    assert {tree.GetItemParent(tree.GetItemByDataNode(node)) for node in result} == {result.folder}


@pytest.mark.parametrize("placement", ["picture", "oblique"])
def test_the_slice_view_shows_each_artery_in_its_colour(left, red, placement):
    volume = slicer.util.addVolumeFromArray(left.angiogram.pixels[None], PLACEMENTS[placement])
    if placement == "oblique":
        nodes.add_rotation(volume)
    display.show_frame(label_volume(volume).volume, 0)
    image = red.render().astype(float)
    across = 1 if placement == "picture" else 0.25 / 0.3
    for artery in ("LMA", "LAD", "LCX"):
        points = (
            (np.argwhere(ARTERY_OF[left.labels] == artery) - 255.5) * (1, across) * red.size / 512
        )
        actual_colour = np.median(image[tuple((points + red.size / 2).astype(int).T)], 0)
        assert (
            max(
                ("LMA", "LAD", "LCX", "OM"),
                key=lambda name: np.corrcoef(actual_colour, COLOURS[name])[0, 1],
            )
            == artery
        )


def test_a_second_run_adds_no_node(scene, volume):
    first, count = list(label_volume(volume)), scene.GetNumberOfNodes()
    assert list(label_volume(volume)) == first
    assert scene.GetNumberOfNodes() == count


def test_an_rgb_volume_gives_the_grey_result(left, volume):
    colour = slicer.util.addVolumeFromArray(
        np.dstack([left.angiogram.pixels] * 3)[None], nodeClassName="vtkMRMLVectorVolumeNode"
    )
    np.testing.assert_array_equal(
        label_volume(colour).labelling.labels, label_volume(volume).labelling.labels
    )


def test_a_dicom_run_is_labelled_on_its_best_slice_with_its_angles(left, tmp_path):
    tags = {
        "PositionerPrimaryAngle": -25,
        "PositionerSecondaryAngle": -25,
        "FrameTime": 66,
        "ImagerPixelSpacing": [0.3, 0.3],
    }
    path = write_dicom(tmp_path / "run.dcm", make_filling_cine(left.angiogram.pixels), **tags)
    result = label_volume(slicer.modules.volumes.logic().AddArchetypeVolume(str(path), "run", 4))
    assert (result.frame, result.labelling.view, result.labelling.spacing) == (
        2,
        View(-25, -25),
        None,
    )
    assert nodes.get_segment_mask(result, "5").any((1, 2)).tolist() == [False, False, True, False]
    assert not nodes.has_pending_edits(result)


def test_a_sequence_is_labelled_on_its_best_frame(left):
    result = label_volume(nodes.add_sequence(make_filling_cine(left.angiogram.pixels)))
    assert result.frame == 2
    np.testing.assert_allclose(slicer.util.arrayFromVolume(result.volume)[0], left.angiogram.pixels)
    assert label_volume(result.volume).anchor is result.anchor


def test_a_given_mask_counts_where_it_appears(left, volume):
    mask = nodes.add_mask(volume, left.labels[None] > 0)
    nodes.add_rotation(volume)
    mask.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    np.testing.assert_array_equal(label_volume(volume, mask).labelling.labels > 0, left.labels > 0)


@pytest.mark.parametrize(("low", "spacing"), [(-1000, 1), (0, 0.7)])
def test_a_3d_scan_is_refused_and_adds_nothing(scene, low, spacing):
    scan = np.random.default_rng(0).integers(low, 400, (30, 64, 64), np.int16)
    volume = slicer.util.addVolumeFromArray(scan, np.diag([spacing] * 3 + [1]))
    count = scene.GetNumberOfNodes()
    with pytest.raises(CoronaryMGMError, match="3D scan"):
        label_volume(volume)
    assert scene.GetNumberOfNodes() == count


def test_slicer_reads_the_command_lines_segmentation(picture, left, tmp_path):
    assert main(["label", str(picture), "--out", str(tmp_path)]) == 0
    node = slicer.modules.segmentations.logic().LoadSegmentationFromFile(
        str(tmp_path / "case.seg.nrrd")
    )
    volume = add_volume(left.angiogram.pixels, "case")
    assert node.GetSegmentation().GetSegment("SYNTAX_6").GetName() == BY_SYNTAX["6"].title
    from_file = slicer.util.arrayFromSegmentBinaryLabelmap(node, "SYNTAX_6", volume) > 0
    np.testing.assert_array_equal(from_file, nodes.get_segment_mask(label_volume(volume), "6"))


@pytest.mark.parametrize("cropped", [False, True])
@pytest.mark.parametrize("frames", [1, 4])
def test_a_segmentation_that_slicer_saves_reads_back(left, tmp_path, cropped, frames):
    run = make_filling_cine(left.angiogram.pixels) if frames > 1 else left.angiogram.pixels[None]
    result = label_volume(slicer.util.addVolumeFromArray(run, np.diag([-0.3, -0.3, 33, 1])))
    path, storage = tmp_path / "saved.seg.nrrd", nodes.add_node("SegmentationStorage")
    storage.SetFileName(str(path))
    storage.SetCropToMinimumExtent(cropped)
    assert storage.WriteData(result.segmentation)
    assert SegmentationFile(path).frame == result.frame
    np.testing.assert_array_equal(
        read_labels(path, (512, 512), result.frame), result.labelling.labels
    )
