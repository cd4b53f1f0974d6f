"""The Red slice view: which frame and results it shows, their style, and positions in it."""

from __future__ import annotations

import numpy as np
import slicer

from ..anatomy import BY_LABEL, Segment
from ..imaging.pose import get_stored_pose
from ..results.lesions import Lesion, Point
from . import markups, volumes
from .nodes import Node
from .result import Result
from .volumes import Plane

_FILL_OPACITY, _SELECTED_FILL_OPACITY, _DIMMED_OPACITY, _PALE_OPACITY = 0.55, 0.8, 0.25, 0.5
# Every second segment of an artery is paler, which shows their boundary.
_PALE_SEGMENTS = {"7", "13", "2", "9a", "10a", "12b", "14a", "16a", "16c"}
_MIN_ZOOM_FRACTION = 0.3  # of the frame's longer side, in the view of a lesion
_ZOOM_MARGIN = 1.6  # the view's size over that of the lesion's contour


def get_slice_node() -> Node:
    return slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceNode")


def get_composite_node() -> Node:
    return slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")


def get_background_volume() -> Node:
    composite = get_composite_node()
    return composite and slicer.mrmlScene.GetNodeByID(composite.GetBackgroundVolumeID() or "")


def get_displayed_frame(volume: Node) -> int | None:
    """Return the browser's frame, or the slice in the Red view. None if `volume` is not shown."""
    if browser := volumes.get_browser(volume):
        return max(0, int(browser.GetSelectedItemNumber()))
    if not (slice_node := get_slice_node()) or get_background_volume() is not volume:
        return None
    origin = slicer.util.arrayFromVTKMatrix(slice_node.GetSliceToRAS())[None, :3, 3]
    (position,) = volumes.transform_points(volume, origin, to_world=False)
    index = round(np.linalg.solve(volumes.get_ijk_to_ras(volume), [*position, 1])[2])
    return int(np.clip(index, 0, volumes.get_frame_count(volume) - 1))


def find_result(volume: Node, frame: int) -> Result | None:
    """Return the result that is displayed on `frame` of `volume`: the frame's, else the cine's."""
    results = [result for result in Result.list_all() if result.volume is volume]
    frame_results = [result for result in results if not result.is_run and result.frame == frame]
    cine_results = [result for result in results if result.is_run]
    return next(reversed(frame_results or cine_results), None)


def update_visibility(volume: Node) -> None:
    """Show only the results of `volume`, because all angiograms lie at the same position.

    The frames of a sequence also do, so there only the displayed frame's result is shown.
    """
    is_sequence = bool(volumes.get_browser(volume))
    displayed = find_result(volume, get_displayed_frame(volume) or 0)
    for result in Result.list_all():
        is_displayed = displayed is not None and result.anchor is displayed.anchor
        is_visible = is_displayed if is_sequence else result.volume is volume
        for node in result:
            if node.IsA("vtkMRMLDisplayableNode") and node.GetDisplayVisibility() != is_visible:
                for index in range(node.GetNumberOfDisplayNodes()):  # a legend is one of them
                    node.GetNthDisplayNode(index).SetVisibility(is_visible)
        if line := markups.get_calibration_line(result.source):
            line.SetDisplayVisibility(line is markups.get_calibration_line(volume))


def select_frame(volume: Node, frame: int) -> None:
    """Make the browser of a sequence's proxy `volume` show `frame`."""
    if browser := volumes.get_browser(volume):
        browser.SetPlaybackActive(False)
        browser.SetSelectedItemNumber(frame)
        slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)


def show_frame(volume: Node, frame: int) -> None:
    """Fill the Red view with `frame`, upright as it was acquired, and show only its results."""
    select_frame(volume, frame)
    if browser := volumes.get_browser(volume):
        volumes.show_toolbar(browser)
    if get_slice_node():
        if layout := slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode"):
            layout.SetViewArrangement(layout.SlicerLayoutOneUpRedSliceView)
        get_composite_node().SetBackgroundVolumeID(volume.GetID())
        plane = Plane.from_volume(volume, frame)
        _fit_view(volume, plane, np.subtract(plane.shape, 1) / 2, np.array(plane.shape))
    update_visibility(volume)


def _fit_view(volume: Node, plane: Plane, centre: np.ndarray, size: np.ndarray) -> None:
    """Fit the Red view to the rectangle of `size` rows and columns around `centre`."""
    slice_node, rotation = get_slice_node(), get_stored_pose(volumes.LPS @ plane.matrix).matrix
    corners = centre + size / 2 * (np.array([[1, -1], [1, 1], [-1, -1]]) @ rotation.T)
    origin, right, up = volumes.transform_points(volume, plane.to_ras(corners), to_world=True)
    right, up = right - origin, up - origin
    normal, matrix = np.cross(right, up), np.eye(4)
    axes = right, np.cross(normal, right), normal
    matrix[:3, :3] = np.transpose([axis / np.linalg.norm(axis) for axis in axes])
    matrix[:3, 3] = origin + (right + up) / 2
    width, height, _ = slice_node.GetDimensions()
    scale = max(np.linalg.norm(right) / width, np.linalg.norm(up) / height)
    slice_node.GetSliceToRAS().DeepCopy(slicer.util.vtkMatrixFromArray(matrix))
    slice_node.SetXYZOrigin(0, 0, 0)
    slice_node.SetFieldOfView(scale * width, scale * height, slice_node.GetFieldOfView()[2])
    slice_node.UpdateMatrices()


def centre_on_segment(result: Result, segment: Segment) -> None:
    labelling, slice_node = result.frame_labelling, get_slice_node()
    for summary in labelling.segments if labelling and slice_node else ():
        if summary.segment is segment:
            positions = result.plane.to_ras(summary.middle[None])
            (position,) = volumes.transform_points(result.volume, positions, to_world=True)
            slice_node.JumpSliceByCentering(*position)


def zoom_to_lesion(result: Result, lesion: Lesion) -> None:
    """Centre the Red view on `lesion`, at a magnification that shows its whole contour."""
    select_frame(result.volume, result.frame)
    if get_slice_node():
        get_composite_node().SetBackgroundVolumeID(result.volume.GetID())
        plane, centre = result.plane, np.array([lesion.row, lesion.column])
        extent = 2 * np.abs(lesion.contour.centres - centre).max() if lesion.contour else 0
        size = max(_ZOOM_MARGIN * extent, _MIN_ZOOM_FRACTION * max(plane.shape))
        _fit_view(result.volume, plane, centre, np.full(2, min(size, max(plane.shape))))
    update_visibility(result.volume)


def to_frame_point(volume: Node, frame: int, world_position: np.ndarray) -> Point:
    (position,) = volumes.transform_points(volume, world_position[None], to_world=False)
    row, column = Plane.from_volume(volume, frame).from_ras(tuple(position)).tolist()
    return row, column


def apply_style(
    result: Result, selected: Segment | None = None, outline: bool | None = None
) -> None:
    """Highlight the `selected` segment. `outline` turns the fill off; None keeps the setting."""
    display = result.segmentation.GetDisplayNode()
    outline = not display.GetVisibility2DFill() if outline is None else outline
    with slicer.util.NodeModify(display):
        display.SetVisibility2DFill(not outline)
        display.SetOpacity2DFill(_FILL_OPACITY if selected is None else _SELECTED_FILL_OPACITY)
        display.SetOpacity2DOutline(1)
        for segment in BY_LABEL.values():
            if result.segmentation.GetSegmentation().GetSegment(key := segment.slicer_id):
                is_pale = segment.syntax in _PALE_SEGMENTS and not selected
                opacity = 1 if selected in (None, segment) else _DIMMED_OPACITY
                display.SetSegmentOpacity2DFill(key, _PALE_OPACITY if is_pale else opacity)
                display.SetSegmentOpacity2DOutline(key, opacity)
    for curve in result.curves:
        curve.GetDisplayNode().SetLineThickness(0 if outline else 1)
    _set_markups_visible(result, True)


def uncover_lumen(result: Result) -> None:
    """Hide all that `result` draws on the vessels, until the next `apply_style`."""
    display = result.segmentation.GetDisplayNode()
    display.SetOpacity2DFill(0)
    display.SetOpacity2DOutline(0)
    _set_markups_visible(result, False)


def _set_markups_visible(result: Result, is_visible: bool) -> None:
    for node in result:
        if node.IsA("vtkMRMLMarkupsNode"):
            node.GetDisplayNode().SetVisibility2D(is_visible)
