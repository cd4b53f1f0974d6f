"""Conversion between cines and volume or sequence nodes, and the geometry of their frames."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from pydicom import Dataset
from pydicom.datadict import keyword_for_tag

from ..angiogram import Angiogram, Spacing, View, check_size, compute_pixel_aspect
from ..errors import CoronaryMGMError
from ..imaging.cine import Cine
from ..imaging.frames import refuse_3d_scan, to_grey
from ..reading.dicom import wrap_itk_frames
from ..reading.dicom_geometry import read_geometry
from ..reading.dicom_header import get_frame_header, is_dicom_file, read_header
from ..reading.identifiers import get_identifiers
from ..reading.volumes import describe_volume_spacing
from .nodes import Node, add_node, get_cache, is_in_scene, remove_node

LPS = np.diag([-1.0, -1, 1, 1])  # converts between LPS and RAS
CALIBRATION_LINE_ROLE = "CoronaryMGM.CalibrationLine"
_DISPLAY_KEYWORDS = re.compile(
    "Shutter|LUTShape|LUTSequence|RescaleSlope|PixelIntensityRelationshipSign"
    "|^(Rows|Columns|BitsStored|SamplesPerPixel|PhotometricInterpretation)$"
)


@dataclass(frozen=True)
class FrameMetadata:
    """The fields of an `Angiogram` that a volume node does not hold."""

    view: View | None = None
    spacing: Spacing | None = None
    remarks: tuple[str, ...] = ()
    pixel_aspect: float = 1.0


@dataclass(frozen=True)
class CineMetadata:
    """What the input's header says. A saved scene has no header, so its cases store this.

    `frames` has None for each frame that could not be decoded. `display_tags` is the DICOM JSON
    of the inversions and shutters, which Slicer's reader does not apply.
    """

    frames: tuple[FrameMetadata | None, ...]
    r_waves: tuple[int, ...] = ()
    frame_time_ms: float | None = None
    display_tags: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Plane:
    """Slice `index` of a volume. `matrix` is its IJK to RAS, without the parent transform."""

    matrix: np.ndarray
    shape: tuple[int, ...]
    index: int

    @staticmethod
    def from_volume(volume: Node, frame: int) -> Plane:
        """A sequence's frame has the matrix of its item: the proxy's lasts for one frame only."""
        columns, rows, _ = volume.GetImageData().GetDimensions()
        if sequence := get_sequence(volume):
            return Plane(get_ijk_to_ras(sequence.GetNthDataNode(frame)), (rows, columns), 0)
        return Plane(get_ijk_to_ras(volume), (rows, columns), frame)

    def to_ras(self, points: np.ndarray) -> np.ndarray:
        """Convert (n, 2) rows and columns to (n, 3) positions."""
        ijk = np.c_[points[:, ::-1], np.full(len(points), self.index), np.ones(len(points))]
        return np.asarray((ijk @ self.matrix.T)[:, :3])

    def from_ras(self, position: tuple[float, ...]) -> np.ndarray:
        """Return the row and column of `position`."""
        return np.linalg.solve(self.matrix, [*position, 1])[1::-1]


def get_ijk_to_ras(volume: Node) -> np.ndarray:
    """Return the volume's matrix, without its parent transform."""
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return np.array(slicer.util.arrayFromVTKMatrix(matrix))


def transform_points(volume: Node, positions: np.ndarray, to_world: bool) -> np.ndarray:
    """Apply the parent transform of `volume` to (n, 3) `positions`, or its inverse."""
    transform, parent = vtk.vtkGeneralTransform(), volume.GetParentTransformNode()
    source, target = (parent, None) if to_world else (None, parent)
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    return np.array([transform.TransformPoint(*position) for position in positions])


def get_browser(volume: Node) -> Node:
    """Return the sequence browser of which `volume` is a proxy, or None."""
    return slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(volume)


def get_sequence(volume: Node) -> Node:
    browser = get_browser(volume)
    return browser and browser.GetSequenceNode(volume)


def show_toolbar(browser: Node) -> None:
    """Show `browser` in the Sequences toolbar, which starts hidden. slicer-core has none."""
    if hasattr(slicer.modules.sequences, "showSequenceBrowser"):
        slicer.modules.sequences.showSequenceBrowser(browser)


def add_browser(sequence: Node, name: str) -> Node:
    browser = add_node("SequenceBrowser", name)
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    browser.SetPlaybackRateFps(15)
    show_toolbar(browser)
    return browser


def find_volume(node: Node) -> Node:
    """Return `node` or, for a sequence, its proxy. Return None unless that holds an image."""
    if is_in_scene(node) and node.IsA("vtkMRMLSequenceNode"):
        browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(node)
        node = browser and browser.GetProxyNode(node)
    is_volume = is_in_scene(node) and node.IsA("vtkMRMLScalarVolumeNode")
    return node if is_volume and node.GetImageData() else None


def ensure_volume(node: Node) -> Node:
    """Return `find_volume(node)`, after adding a browser to a sequence that has none."""
    if is_in_scene(node) and node.IsA("vtkMRMLSequenceNode") and not find_volume(node):
        logic = slicer.modules.sequences.logic()
        browser = logic.GetFirstBrowserNodeForSequenceNode(node)
        logic.UpdateProxyNodesFromSequences(
            browser or add_browser(node, f"{node.GetName()} browser")
        )
    if not (volume := find_volume(node)):
        raise CoronaryMGMError("choose a volume or a sequence that holds an angiogram")
    return volume


def get_source_volume(volume: Node) -> Node:
    """Return `volume` or, if it plays a result's copy of a multi-frame volume, that volume."""
    if sequence := get_sequence(volume):
        for anchor in slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode"):
            is_result = anchor.GetName().startswith("CoronaryMGM")
            if is_result and anchor.GetNodeReference("Frames") is sequence:
                return anchor.GetNodeReference("Volume") or volume
    return volume


def get_attribute_node(volume: Node) -> Node:
    """Return the node with a cine's name and attributes. A proxy's change with each frame."""
    volume = get_source_volume(volume)
    return get_sequence(volume) or volume


def get_frame_count(volume: Node) -> int:
    if sequence := get_sequence(volume):
        return int(sequence.GetNumberOfDataNodes())
    return int(volume.GetImageData().GetDimensions()[2])


def check_volume(volume: Node) -> None:
    """Raise unless `volume` can be an X-ray angiogram."""
    array, spacing = slicer.util.arrayFromVolume(volume), volume.GetSpacing()
    refuse_3d_scan(array, spacing[0], spacing[2])
    if get_sequence(volume) and len(array) > 1:
        raise CoronaryMGMError(
            f"this is a sequence of 3D volumes with {len(array)} slices, not an X-ray angiogram"
        )
    check_size(array.shape[1], array.shape[2], get_frame_count(volume))


def find_source_file(volume: Node) -> Path | None:
    """Return the file that `volume` was loaded from, if it exists."""
    sequence = get_sequence(volume := get_source_volume(volume))
    uids = (sequence.GetNthDataNode(0) if sequence else volume).GetAttribute("DICOM.instanceUIDs")
    database, storage_node = getattr(slicer, "dicomDatabase", None), volume.GetStorageNode()
    if not (file_name := get_cache(get_attribute_node(volume)).get("source_file")):
        if uids and database:
            file_name = database.fileForInstance(uids.split()[0])
        elif storage_node:
            file_name = storage_node.GetFileName()
    return Path(file_name) if file_name and Path(file_name).is_file() else None


def find_dicom_file(volume: Node) -> Path | None:
    path = find_source_file(volume)
    return path if path and is_dicom_file(path) else None


def _read_dicom_header(volume: Node) -> Dataset | None:
    path = find_dicom_file(volume)
    return _read_cached_header(path, path.stat().st_mtime_ns) if path else None


@lru_cache(8)
def _read_cached_header(path: Path, modified_time: int) -> Dataset:
    return read_header(path)


def read_view(volume: Node, frame: int) -> View | None:
    """Return the C-arm angles in the volume's DICOM header, if it has any."""
    header = _read_dicom_header(volume)
    return read_geometry(header, frame).view if header else None


def read_metadata(volume: Node) -> CineMetadata:
    """Return the metadata in the volume's DICOM header. Without one, only the aspect is known."""
    frame_count = get_frame_count(volume)
    column_spacing, row_spacing, _ = volume.GetSpacing()
    frames = [FrameMetadata(pixel_aspect=compute_pixel_aspect(row_spacing, column_spacing))]
    frames *= frame_count
    if not (header := _read_dicom_header(volume)):
        side = max(volume.GetImageData().GetDimensions()[:2])
        remarks = describe_volume_spacing(row_spacing, column_spacing, side)
        return CineMetadata((replace(frames[0], remarks=remarks),) * frame_count)
    # The header's spacing does not apply to a volume that Slicer has resampled.
    is_same_grid = (header.Columns, header.Rows) == volume.GetImageData().GetDimensions()[:2]
    for frame in range(frame_count):
        geometry = read_geometry(header, frame)._asdict()
        frames[frame] = replace(
            frames[frame], **geometry if is_same_grid else {"view": geometry["view"]}
        )
    display_tags = Dataset()
    for dataset in (header, get_frame_header(header, 0)):
        for tag in dataset.keys():  # noqa: SIM118 (iterating a Dataset decodes every element)
            if _DISPLAY_KEYWORDS.search(keyword_for_tag(tag)):
                display_tags.add(dataset[tag])
    cine = wrap_itk_frames(header, frame_count, partial(read_frame, volume))
    tags = display_tags.to_json_dict(suppress_invalid_tags=True)
    return CineMetadata(tuple(frames), cine.r_waves, cine.frame_time_ms, tags)


def read_frame(volume: Node, frame: int) -> Angiogram:
    """Return a copy of the node's pixels in `frame`, without any metadata."""
    sequence, plane = get_sequence(volume), Plane.from_volume(volume, frame)
    array = slicer.util.arrayFromVolume(sequence.GetNthDataNode(frame) if sequence else volume)
    placement = LPS @ plane.matrix
    placement[:, 3] += plane.index * placement[:, 2]
    return Angiogram(
        to_grey(np.asarray(array[plane.index])).copy(), frame=frame, placement=placement
    )


def create_cine(volume: Node, metadata: CineMetadata) -> Cine:
    """Return the node's frames, as the command line reads them from the volume's file."""

    def read(frame: int) -> Angiogram:
        if not (frame_metadata := metadata.frames[frame]):
            raise CoronaryMGMError(f"frame {frame} is damaged and cannot be decoded")
        return replace(read_frame(volume, frame), **vars(frame_metadata))

    cine, header = Cine(len(metadata.frames), read), _read_dicom_header(volume)
    if metadata.display_tags:
        cine = wrap_itk_frames(Dataset.from_json(dict(metadata.display_tags)), cine.count, read)
    return replace(
        cine,
        r_waves=metadata.r_waves,
        frame_time_ms=metadata.frame_time_ms,
        identifiers=get_identifiers(header) if header else (),
    )


def compute_fingerprint(volume: Node) -> str:
    """Return the hash of the node's pixels, cached until an image is modified."""
    sequence, frame_count = get_sequence(volume), get_frame_count(volume)
    items = map(sequence.GetNthDataNode, range(frame_count)) if sequence else [volume]
    modified_times = [item.GetImageData().GetMTime() for item in items]
    cache = get_cache(volume)
    if cache.get("modified_times") != modified_times:
        cine = Cine(frame_count, partial(read_frame, volume))
        cache.update(fingerprint=cine.compute_fingerprint(), modified_times=modified_times)
    return str(cache["fingerprint"])


def add_volume(pixels: np.ndarray, name: str) -> Node:
    """Add a one-frame volume, oriented as Slicer loads an image file."""
    return slicer.util.addVolumeFromArray(pixels[None], LPS, name)


def _to_smallest_dtype(pixels: np.ndarray) -> np.ndarray:
    candidates = (pixels.astype(dtype) for dtype in (np.uint8, np.uint16))
    return next((array for array in candidates if np.array_equal(array, pixels)), pixels)


def _get_frame_metadata(angiogram: Angiogram) -> FrameMetadata:
    return FrameMetadata(*(getattr(angiogram, member.name) for member in fields(FrameMetadata)))


def _read_if_intact(cine: Cine, frame: int) -> Angiogram | None:
    try:
        return cine.read(frame)
    except CoronaryMGMError:
        return None


def fill_sequence(sequence: Node, cine: Cine, ijk_to_ras: np.ndarray) -> CineMetadata:
    """Store the frames of `cine` in `sequence`, and return their metadata. Damaged ones are 0."""
    sequence.SetIndexName("frame")
    sequence.SetIndexUnit("")
    blank = np.zeros(cine.read_first_intact_frame().pixels.shape, np.uint8)
    item, frames = slicer.util.addVolumeFromArray(blank[None], ijk_to_ras, "frame"), []
    with slicer.util.NodeModify(sequence):
        for frame in range(cine.count):
            angiogram = _read_if_intact(cine, frame)
            pixels = _to_smallest_dtype(angiogram.pixels) if angiogram else blank
            slicer.util.updateVolumeFromArray(item, pixels[None])
            sequence.SetDataNodeAtValue(item, str(frame))
            frames.append(_get_frame_metadata(angiogram) if angiogram else None)
    remove_node(item)
    return CineMetadata(tuple(frames), cine.r_waves, cine.frame_time_ms)


def load_cine(cine: Cine, name: str, path: Path) -> tuple[Node, CineMetadata]:
    """Add the cine of file `path` as the DICOM browser would. Return its volume and metadata."""
    first = cine.read_first_intact_frame()
    if cine.count == 1:
        pixels = _to_smallest_dtype(first.pixels)[None]
        volume = slicer.util.addVolumeFromArray(pixels, LPS @ first.placement, name)
        metadata = CineMetadata((_get_frame_metadata(first),))
    else:
        sequence = add_node("Sequence", name)
        metadata = fill_sequence(sequence, cine, LPS @ first.placement)
        volume = ensure_volume(sequence)
        volume.CreateDefaultDisplayNodes()
    get_cache(get_attribute_node(volume))["source_file"] = path
    return volume, metadata


def unload_cine(volume: Node) -> None:
    attribute_node = get_attribute_node(volume)
    line = attribute_node.GetNodeReference(CALIBRATION_LINE_ROLE)
    for node in (line, get_browser(volume), attribute_node, volume):
        if is_in_scene(node):
            remove_node(node)
