"""Making and reading nodes the way a user's own script would."""

import numpy as np
import slicer
import vtk

from CoronaryMGMLib.anatomy import BY_SYNTAX


def add_node(kind, name=""):
    return slicer.mrmlScene.AddNewNodeByClass(f"vtkMRML{kind}Node", name)


def get_segment_mask(result, syntax):
    key = BY_SYNTAX[syntax].slicer_id
    return slicer.util.arrayFromSegmentBinaryLabelmap(result.segmentation, key, result.volume) > 0


def paint_segment(segmentation, volume, key, mask):
    slicer.util.updateSegmentBinaryLabelmapFromArray(
        mask.astype(np.uint8), segmentation, key, volume
    )


def add_mask(volume, mask):
    node = add_node("Segmentation", "mask")
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    paint_segment(node, volume, node.GetSegmentation().AddEmptySegment("vessels"), mask)
    return node


def add_rotation(node):
    """Put a node under a new, oblique transform, and return that as a matrix."""
    transform = vtk.vtkTransform()
    transform.Translate(12, -40, 7)
    transform.RotateWXYZ(35, 1, 2, 3)
    parent = add_node("LinearTransform")
    parent.SetMatrixTransformToParent(transform.GetMatrix())
    node.SetAndObserveTransformNodeID(parent.GetID())
    return slicer.util.arrayFromVTKMatrix(transform.GetMatrix())


def add_sequence(run):
    sequence = add_node("Sequence", "cine")
    for number, frame in enumerate(run):
        volume = slicer.util.addVolumeFromArray(frame[None], np.diag([-0.3, -0.3, 1, 1]), "frame")
        sequence.SetDataNodeAtValue(volume, str(number))
        slicer.mrmlScene.RemoveNode(volume)
    return sequence


def save_and_reload(directory, is_complete=True):
    path, scene = str(directory / "scène 1.mrb"), slicer.mrmlScene
    assert scene.WriteToMRB(path)
    scene.Clear()
    assert scene.ReadFromMRB(path, False) == is_complete


def open_and_save(path, output_path, change=lambda node: None):
    node = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(path))
    change(node)
    storage = node.GetStorageNode()
    storage.SetFileName(str(output_path))
    assert storage.WriteData(node)
    return output_path


def get_segment(result, syntax):
    return result.segmentation.GetSegmentation().GetSegment(BY_SYNTAX[syntax].slicer_id)


def add_segment(result, name, mask):
    key = result.segmentation.GetSegmentation().AddEmptySegment("", name)
    paint_segment(result.segmentation, result.volume, key, mask)
    return key


def write_note(table, row, text, heading="Note"):
    if table.GetColumnIndex(heading) < 0:
        table.AddColumn().SetName(heading)
    table.SetCellText(row, table.GetColumnIndex(heading), text)


def read_notes(table, heading="Note"):
    """By the segment's SYNTAX number."""
    rows, column = range(table.GetNumberOfRows()), table.GetColumnIndex(heading)
    notes = {table.GetCellText(row, 1): table.GetCellText(row, column) for row in rows}
    return {syntax: text for syntax, text in notes.items() if text}


def has_pending_edits(result):
    result.case.sync_corrections_from_scene()
    return result.case.session.is_outdated
