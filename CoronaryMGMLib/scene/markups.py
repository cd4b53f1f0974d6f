"""Annotations in the slice view: centrelines, captions, the legend, contours and handles."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
import slicer
import vtk

from ..anatomy import ARTERIES, ARTERY_TAG, COLOURS, OTHER, SYNTAX_TAG
from ..errors import CoronaryMGMError
from ..results.branches import Branch
from ..results.captions import lay_out_captions
from ..results.labelling import Labelling, SegmentSummary
from ..results.lesions import Lesion, Point
from .nodes import Node, add_node, find_nodes, remove_node
from .volumes import (
    CALIBRATION_LINE_ROLE,
    Plane,
    get_attribute_node,
    get_ijk_to_ras,
    transform_points,
)

WHITE = 1, 1, 1
_EDGE_COLOUR, _REFERENCE_COLOUR = (1, 1, 0.2), (0.3, 1, 0.5)
_CONTOUR_ATTRIBUTE, _BRANCH_ATTRIBUTE = "CoronaryMGM.Contour", "CoronaryMGM.Choice"
_CONTROL_POINTS_PER_FRAME_SIDE = 48
_HANDLE_INTERVAL = 4  # cross-sections between two edge handles
_DEFAULT_DIAMETER = 6  # pixels between the handles of a cross-section with no measurement
_MIN_DRAG = 0.05  # pixels
DragCallback = Callable[[str, Point], None]  # receives "edge", "proximal" or "distal"


def apply_style(node: Node, colour: tuple[float, ...], glyph_scale: float) -> None:
    display = node.GetDisplayNode()
    display.SetSelectedColor(*colour)
    display.SetColor(*colour)
    display.SetGlyphScale(glyph_scale)
    display.SetTextScale(3.2)
    display.SetPropertiesLabelVisibility(False)
    display.SetPointLabelsVisibility(True)
    display.SetCurveLineSizeMode(display.UseLineThickness)
    display.SetLineThickness(1)
    text = display.GetTextProperty()
    text.SetBackgroundColor(0, 0, 0)
    text.SetBackgroundOpacity(0.65)
    text.SetShadow(False)


def set_points(node: Node, plane: Plane, points: np.ndarray, captions: Mapping[int, str]) -> None:
    """Replace the control points by `points`, with `captions` by point index."""
    with slicer.util.NodeModify(node):
        node.RemoveAllControlPoints()
        for index, position in enumerate(plane.to_ras(np.reshape(points, (-1, 2)))):
            node.AddControlPoint(vtk.vtkVector3d(*position))
            node.SetNthControlPointLabel(index, captions.get(index, ""))


def fill_curve(node: Node, plane: Plane, summary: SegmentSummary, anchor: np.ndarray) -> None:
    """Make `node` follow a segment's centreline, with its caption nearest to `anchor`."""
    segment, centreline = summary.segment, summary.centreline
    length = np.hypot(*np.diff(centreline, axis=0).T).sum()
    point_count = 2 + int(length * _CONTROL_POINTS_PER_FRAME_SIDE / max(plane.shape))
    indices = np.linspace(0, len(centreline) - 1, point_count).round().astype(int)
    points = centreline[np.unique(indices)]
    caption_index = int(np.hypot(*(points - anchor).T).argmin())
    node.SetAttribute(ARTERY_TAG, segment.artery)
    node.SetAttribute(SYNTAX_TAG, segment.syntax or None)
    node.SetLocked(True)  # it follows the mask, so a drag would be lost
    set_points(node, plane, points, {} if segment is OTHER else {caption_index: summary.caption})


def create_captions(labelling: Labelling | None, plane: Plane) -> Node:
    captions = lay_out_captions(labelling) if labelling else []
    node = slicer.vtkMRMLMarkupsFiducialNode()
    node.SetLocked(True)
    texts = dict(enumerate(caption.summary.caption for caption in captions))
    set_points(node, plane, np.array([caption.anchor for caption in captions]), texts)
    return node


def fill_legend(model: Node, colour_table: Node, labelling: Labelling) -> None:
    """Slicer draws legends for models but not for segmentations, so the empty `model` has it."""
    model.SetAndObservePolyData(vtk.vtkPolyData())
    present = {summary.segment.artery for summary in labelling.segments}
    arteries = [artery for artery in reversed(ARTERIES) if artery in present]
    colour_table.SetTypeToUser()
    colour_table.SetNumberOfColors(len(arteries))
    for index, artery in enumerate(arteries):
        colour_table.SetColor(index, artery, *np.divide(COLOURS[artery], 255), 1.0)
    display = model.GetDisplayNode()
    display.SetAndObserveColorNodeID(colour_table.GetID())
    display.SetScalarRangeFlag(display.UseColorNodeScalarRange)
    display.SetScalarVisibility(True)
    display.SetVisibility2D(True)
    legend = slicer.modules.colors.logic().AddDefaultColorLegendDisplayNode(model)
    legend.SetTitleText("")
    legend.SetUseColorNamesForLabels(True)
    legend.GetLabelTextProperty().SetFontFamilyToArial()
    legend.SetLabelFormat(legend.GetDefaultTextLabelFormat())
    legend.SetSize(0.11, 0.04 * len(arteries) + 0.03)
    legend.SetPosition(0.01, 0.03)
    legend.SetVisibility(bool(display.GetVisibility()))


def _add_transient_markups(
    volume: Node, attribute: str, kind: str, name: str, colour: tuple[float, ...], scale: float
) -> Node:
    """Add a locked markups node that is not saved with the scene."""
    node = add_node(f"Markups{kind}", name)
    node.SetAttribute(attribute, "1")
    node.CreateDefaultDisplayNodes()
    node.SetSaveWithScene(False)
    node.GetDisplayNode().SetSaveWithScene(False)
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    node.SetLocked(True)
    apply_style(node, colour, scale)
    return node


def hide_branch() -> None:
    for node in find_nodes("Markups", _BRANCH_ATTRIBUTE):
        remove_node(node)


def show_branch(volume: Node, plane: Plane, branch: Branch, point: Point) -> None:
    """Draw dots along `branch`, and its name at the clicked `point`."""
    hide_branch()
    node = _add_transient_markups(volume, _BRANCH_ATTRIBUTE, "Fiducial", "Branch", WHITE, 0.9)
    dots = branch.centreline[:: max(5, len(branch.centreline) // 60)]
    set_points(node, plane, np.r_[[point], dots], {0: branch.segment.short_name})


def hide_contours() -> None:
    for node in find_nodes("Markups", _CONTOUR_ATTRIBUTE):
        node.RemoveObservers(node.PointEndInteractionEvent)
        remove_node(node)


def show_contours(
    volume: Node, plane: Plane, lesion: Lesion, on_drag: DragCallback | None = None
) -> None:
    """Draw a lesion's edges and reference. With `on_drag`, add handles beside the lumen."""
    hide_contours()
    if not (contour := lesion.contour):
        return

    def add_markups(kind: str, name: str, colour: tuple[float, ...], scale: float) -> Node:
        return _add_transient_markups(volume, _CONTOUR_ATTRIBUTE, kind, name, colour, scale)

    for name, diameters, colour in (
        ("Reference", contour.references, _REFERENCE_COLOUR),
        ("Edge", contour.diameters, _EDGE_COLOUR),
    ):
        edges = contour.compute_edges(diameters)
        for sections in np.ma.clump_unmasked(np.ma.masked_invalid(diameters)):  # gaps stay open
            for wall in edges[:, sections]:
                curve = add_markups("Curve", name, colour, 0.3)
                curve.SetCurveTypeToLinear()
                set_points(curve, plane, wall, {})
    if not on_drag:
        return
    references = np.nan_to_num(contour.references, nan=_DEFAULT_DIAMETER)
    diameters = np.where(np.isfinite(contour.diameters), contour.diameters, references)
    narrowest = np.hypot(*(contour.centres - (lesion.row, lesion.column)).T).argmin()
    sections = slice(narrowest % _HANDLE_INTERVAL, None, _HANDLE_INTERVAL)
    edge_points = contour.compute_edges(diameters)[:, sections].reshape(-1, 2)
    # A reference handle selects the nearest cross-section, so it can lie beside the vessel.
    reference_points = contour.compute_edges(2 * references)[0, list(contour.marks)]
    for name, points, colour, roles, scale in (
        ("Edge handles", edge_points, _EDGE_COLOUR, ["edge"] * len(edge_points), 1.0),
        ("Reference handles", reference_points, _REFERENCE_COLOUR, ["proximal", "distal"], 1.8),
    ):
        handles = add_markups("Fiducial", name, colour, scale)
        captions = {index: role[0].upper() for index, role in enumerate(roles) if role != "edge"}
        set_points(handles, plane, points, captions)
        handles.SetLocked(False)
        _observe_drags(handles, plane, roles, on_drag)


def _observe_drags(handles: Node, plane: Plane, roles: list[str], on_drag: DragCallback) -> None:
    def read_points(node: Node) -> np.ndarray:
        positions = slicer.util.arrayFromMarkupsControlPoints(node)
        return np.array([plane.from_ras(tuple(position)) for position in positions])

    def report_drag(node: Node, event: str) -> None:
        if node.GetNumberOfControlPoints() == len(points):
            current_points = read_points(node)
            distances = np.hypot(*(current_points - points).T)
            if distances[index := int(distances.argmax())] > _MIN_DRAG:
                points[index] = current_points[index]
                on_drag(roles[index], tuple(current_points[index]))

    points = read_points(handles)
    handles.AddObserver(handles.PointEndInteractionEvent, report_drag)


def get_calibration_line(volume: Node) -> Node:
    """Return the line that `start_calibration_line` added for `volume`, or None."""
    return get_attribute_node(volume).GetNodeReference(CALIBRATION_LINE_ROLE)


def start_calibration_line(volume: Node) -> None:
    """Enter place mode, so that the next two clicks draw the line."""
    if not (line := get_calibration_line(volume)):
        line = add_node("MarkupsLine", "Catheter")
        line.CreateDefaultDisplayNodes()
        line.GetDisplayNode().SetGlyphScale(0.8)
        line.GetDisplayNode().SetPropertiesLabelVisibility(False)  # its length is not calibrated
        get_attribute_node(volume).SetNodeReferenceID(CALIBRATION_LINE_ROLE, line.GetID())
    line.RemoveAllControlPoints()
    slicer.modules.markups.logic().SetActiveList(line)
    interaction = slicer.mrmlScene.GetSingletonNode("Singleton", "vtkMRMLInteractionNode")
    interaction.SwitchToSinglePlaceMode()


def read_line_offset(volume: Node, line: Node) -> np.ndarray:
    """Return the rows and columns from one end of a markups `line` to the other."""
    if not line or line.GetNumberOfDefinedControlPoints() != 2:
        raise CoronaryMGMError("draw a line across the catheter first, from wall to wall")
    world_positions = slicer.util.arrayFromMarkupsControlPoints(line, world=True)
    start, end = transform_points(volume, world_positions, to_world=False)
    return np.linalg.solve(get_ijk_to_ras(volume)[:3, :3], end - start)[1::-1]
