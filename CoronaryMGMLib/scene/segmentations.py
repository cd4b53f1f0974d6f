"""Reading and writing segmentation nodes.

A drawing is the `Corrections` that a segmentation shows: see `results.edits`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

from ..anatomy import BY_LABEL, FRAME_TAG, Colour, identify_segment, to_colour
from ..case.session import CaseSession
from ..results.corrections import Corrections
from ..results.edits import DrawnSegment, create_drawing, get_drawing_labels, is_unnamed
from .nodes import Node
from .volumes import Plane

_LABELMAP = "Binary labelmap"
CONFIRMED_TAG = "CoronaryMGM.SetByUser"  # in scenes of format version 1


def create_blank_drawing(shape: tuple[int, ...]) -> Corrections:
    return create_drawing(np.zeros(shape, np.uint8))


def create_frame_drawing(session: CaseSession, frame: int, shape: tuple[int, ...]) -> Corrections:
    """Return the frame's labels, with any pins and erasures that the result lacks."""
    labelling, corrections = (
        session.get_labelling(frame),
        session.request.frame_corrections.get(frame),
    )
    labels = labelling.labels if labelling else np.zeros(shape, np.uint8)
    if corrections and session.is_outdated:
        labels = np.where(labels > 0, labels, get_drawing_labels(corrections))
        labels = np.where(corrections.pins > 0, corrections.pins, labels)
        labels[corrections.mask_edits < 0] = 0
    return create_drawing(labels, corrections)


def _create_image(plane: Plane, slice_count: int = 1) -> tuple[Node, np.ndarray]:
    """Return a zeroed oriented image that starts at `plane`, and a view of its pixels."""
    image, (rows, columns) = slicer.vtkOrientedImageData(), plane.shape
    image.SetExtent(0, columns - 1, 0, rows - 1, plane.index, plane.index + slice_count - 1)
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(plane.matrix))
    image.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    pixels = _get_scalars(image).reshape(slice_count, rows, columns)
    pixels[:] = 0
    return image, pixels


def _get_scalars(image: Node) -> np.ndarray:
    return np.asarray(vtk_to_numpy(image.GetPointData().GetScalars()))


def _get_image_matrix(image: Node) -> np.ndarray:
    image.GetImageToWorldMatrix(matrix := vtk.vtkMatrix4x4())
    return np.array(slicer.util.arrayFromVTKMatrix(matrix))


def _list_segments(node: Node) -> list[tuple[str, Node]]:
    segmentation = node.GetSegmentation()
    return [(key, segmentation.GetSegment(key)) for key in segmentation.GetSegmentIDs()]


def _read_tags(segment: Node) -> dict[str, str]:
    values = {name: vtk.reference("") for name in (*BY_LABEL[1].tags, CONFIRMED_TAG)}
    return {name: str(value) for name, value in values.items() if segment.GetTag(name, value)}


def _resample(image: Node, plane: Plane, transform: Node = None) -> np.ndarray:
    reference, pixels = _create_image(plane)
    resampled = slicer.vtkOrientedImageData()
    resample = slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage
    if image.IsEmpty() or not resample(image, reference, resampled, False, False, transform):
        return pixels[0].copy()
    pad = vtk.vtkImageConstantPad()
    pad.SetInputData(resampled)
    pad.SetOutputWholeExtent(reference.GetExtent())
    pad.Update()
    return np.array(_get_scalars(pad.GetOutput()).reshape(plane.shape))


def _read_regions(
    node: Node, plane: Plane, transform: Node = None
) -> Iterator[tuple[Node, np.ndarray]]:
    """Yield each segment with its mask on `plane`. Each layer is resampled once."""
    node.CreateBinaryLabelmapRepresentation()
    layers: dict[int, np.ndarray] = {}
    for key, segment in _list_segments(node):
        layer = node.GetSegmentation().GetLayerIndex(key, _LABELMAP)
        if layer not in layers:
            layers[layer] = _resample(segment.GetRepresentation(_LABELMAP), plane, transform)
        yield segment, layers[layer] == segment.GetLabelValue()


def _list_labelmaps(node: Node) -> list[Node]:
    node.CreateBinaryLabelmapRepresentation()
    segments = (segment for _, segment in _list_segments(node))
    images = dict.fromkeys(segment.GetRepresentation(_LABELMAP) for segment in segments)
    return [image for image in images if image and not image.IsEmpty()]


def find_painted_slices(node: Node, plane: Plane) -> set[int]:
    """Return the indices of the slices of the plane's volume in which `node` has any segment."""
    slice_indices = set()
    for image in _list_labelmaps(node):
        left, _, top, _, first, _ = image.GetExtent()
        to_slice = np.linalg.solve(plane.matrix, _get_image_matrix(image))[2]
        is_painted = _get_scalars(image).reshape(image.GetDimensions()[2], -1).any(1)
        for index in np.flatnonzero(is_painted):
            slice_indices.add(round(to_slice @ (left, top, first + index, 1)))
    return slice_indices


def get_labelmap_matrix(node: Node) -> np.ndarray | None:
    """Return the IJK to RAS of the node's first label map, or None if it has none."""
    return next(map(_get_image_matrix, _list_labelmaps(node)), None)


def get_modified_time(node: Node) -> int:
    """Return the latest VTK modification time of the node's segments and label maps."""
    parts = [*_list_labelmaps(node), *(segment for _, segment in _list_segments(node))]
    return max((int(part.GetMTime()) for part in parts), default=0)


def read_mask(node: Node, plane: Plane, volume: Node) -> np.ndarray:
    """Return the union of all segments, at the position where they appear on `volume`."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
        node.GetParentTransformNode(), volume.GetParentTransformNode(), transform
    )
    mask = np.zeros(plane.shape, bool)
    for _, region in _read_regions(node, plane, transform):
        mask |= region
    return mask


def read_segments(node: Node, plane: Plane) -> list[DrawnSegment]:
    return [
        DrawnSegment(segment.GetName(), _read_tags(segment), to_colour(segment.GetColor()), region)
        for segment, region in _read_regions(node, plane)
    ]


def _create_labelmap(plane: Plane, slices: Mapping[int, np.ndarray]) -> Node:
    first, last = min(slices), max(slices)
    image, pixels = _create_image(replace(plane, index=first), last - first + 1)
    for index, values in slices.items():
        pixels[index - first] = values
    return image


def _create_segment(
    name: str, colour: Colour, tags: Mapping[str, str], label_value: int, labelmap: Node
) -> Node:
    segment = slicer.vtkSegment()
    segment.SetName(name)
    segment.SetColor(*np.divide(colour, 255))
    segment.SetNameAutoGenerated(False)
    segment.SetColorAutoGenerated(False)
    for tag, text in tags.items():
        segment.SetTag(tag, text)
    segment.SetLabelValue(label_value)
    segment.AddRepresentation(_LABELMAP, labelmap)
    return segment


def _has_pixels(segment: Node) -> bool:
    image = segment.GetRepresentation(_LABELMAP)
    if not image or image.IsEmpty():
        return False
    return bool((_get_scalars(image) == segment.GetLabelValue()).any())


def write_drawings(
    node: Node, plane: Plane, drawings: Mapping[int, Corrections], frame: int, slice_count: int = 1
) -> None:
    """Make `node` show `drawings`, by slice index. The slice of `plane` shows `frame`.

    A user's segment keeps its id and tags, and stays even if it is empty.
    """
    segmentation, frame_drawing = node.GetSegmentation(), drawings[plane.index]
    labels = {index: get_drawing_labels(drawing) for index, drawing in drawings.items()}
    labelmap, segment_ids, segment_tags = _create_labelmap(plane, labels), {}, {}
    drawn_labels = {
        int(label) for array in labels.values() for label in np.unique(array[array > 0])
    }
    user_colours = {
        name: user_segment.colour
        for drawing in drawings.values()
        for name, user_segment in drawing.user_segments.items()
    }
    # Without a reference geometry, Slicer paints and saves only the segments' bounding box.
    extent = 0, plane.shape[1] - 1, 0, plane.shape[0] - 1, 0, slice_count - 1
    geometry = "".join(f"{value};" for value in (*plane.matrix.ravel().tolist(), *extent))
    segmentation.SetConversionParameter("Reference image geometry", geometry)
    with slicer.util.NodeModify(node):
        node.CreateBinaryLabelmapRepresentation()
        for key, segment in _list_segments(node):
            name, tags = segment.GetName(), _read_tags(segment)
            is_vessel = identify_segment(name, tags) or is_unnamed(name)
            if is_vessel or name in user_colours or _has_pixels(segment):
                segment_ids[name], segment_tags[name] = key, tags
                segmentation.RemoveSegment(key)
        for label in sorted(drawn_labels):
            vessel = BY_LABEL[label]
            name = frame_drawing.names.get(label, vessel.title)
            colour = frame_drawing.colours.get(label, vessel.colour)
            tags = vessel.tags | {FRAME_TAG: str(frame)}
            segment = _create_segment(name, colour, tags, label, labelmap)
            segmentation.AddSegment(segment, vessel.slicer_id)
        for name, colour in user_colours.items():
            masks = {
                index: drawing.user_segments[name].mask
                for index, drawing in drawings.items()
                if name in drawing.user_segments
            }
            tags = segment_tags.get(name, {})
            segment = _create_segment(name, colour, tags, 1, _create_labelmap(plane, masks))
            segmentation.AddSegment(segment, segment_ids.get(name, ""))
