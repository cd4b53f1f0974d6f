"""The nodes that show one frame or a whole cine of a session, and the edits made in them.

A hidden anchor node refers to the nodes by role. It stores what they showed when they were last
drawn or read, so that the user's edits are the difference from that.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import slicer

from ..anatomy import BY_LABEL
from ..case.edits import EditDrawing
from ..case.session import CaseSession
from ..results.captions import lay_out_captions
from ..results.corrections import Corrections
from ..results.edits import create_drawing, get_drawing_labels, read_drawing
from ..results.labelling import Labelling
from ..results.notes import find_row
from . import markups, segmentations, tables, volumes
from .nodes import (
    JsonNodeParameter,
    Node,
    add_folder_item,
    add_node,
    find_folder_item,
    is_in_scene,
    remove_node,
)
from .segmentations import create_blank_drawing, create_frame_drawing
from .volumes import Plane

RESULT_ATTRIBUTE = "CoronaryMGM.Result"  # its value is the frame of a `FrameNodes`
CINE_ATTRIBUTE = "CoronaryMGM.Run"
Drawings = Mapping[int, Corrections]  # by frame


@dataclass(frozen=True)
class Snapshot:
    """By frame: what the nodes showed last, and the IJK to RAS that they were drawn with."""

    drawings: Mapping[int, Corrections] = field(default_factory=dict)
    matrices: Mapping[int, np.ndarray] = field(default_factory=dict)


SNAPSHOT = JsonNodeParameter("Snapshot", Snapshot)


class ResultNodes(ABC):
    """Iterating yields the nodes that were added to the scene."""

    def __init__(self, anchor: Node) -> None:
        self.anchor = anchor

    @staticmethod
    def from_anchor(anchor: Node) -> ResultNodes:
        return CineNodes(anchor) if anchor.GetAttribute(CINE_ATTRIBUTE) else FrameNodes(anchor)

    @property
    def source(self) -> Node:
        """The volume that was labelled."""
        return self.anchor.GetNodeReference("Volume")

    @property
    def volume(self) -> Node:
        """The volume on which the nodes are displayed."""
        return self.source

    @property
    def exists(self) -> bool:
        return is_in_scene(self.anchor) and bool(self.source and self.segmentation)

    @property
    @abstractmethod
    def frame(self) -> int: ...

    @property
    @abstractmethod
    def segmentation(self) -> Node: ...

    @abstractmethod
    def __iter__(self) -> Iterator[Node]: ...

    @abstractmethod
    def remove(self) -> None: ...

    @abstractmethod
    def _create_drawings(self, session: CaseSession) -> Drawings: ...

    @abstractmethod
    def _draw(self, session: CaseSession, drawings: Drawings) -> None: ...

    @abstractmethod
    def _read_drawings(self, labellings: Mapping[int, Labelling]) -> Iterator[tuple[int, Drawings]]:
        """Yield each segmentation's modification time, and the drawings that it shows."""

    def render(self, session: CaseSession, force: bool) -> None:
        """Make the nodes show `session`. Unless `force`, skip this if the drawings are the same."""
        drawings = self._create_drawings(session)
        if force or (self.exists and drawings != SNAPSHOT.read(self.anchor).drawings):
            self._draw(session, drawings)
            matrices = {frame: Plane.from_volume(self.volume, frame).matrix for frame in drawings}
            SNAPSHOT.write(self.anchor, Snapshot(drawings, matrices))

    def read_edits(self, labellings: Mapping[int, Labelling]) -> list[tuple[int, EditDrawing]]:
        """Return the changes since the snapshot, each with its modification time."""
        edits, previous_drawings = [], SNAPSHOT.read(self.anchor).drawings
        for modified_time, drawings in self._read_drawings(labellings):
            for frame, drawing in drawings.items():
                shape = drawing.pins.shape
                previous = previous_drawings.get(frame) or create_blank_drawing(shape)
                if drawing != previous:
                    edit = EditDrawing(frame, previous, drawing, np.zeros(shape, bool))
                    edits.append((modified_time, edit))
        return edits

    def acknowledge_edits(self, edits: list[EditDrawing]) -> None:
        """Add `edits` to the snapshot, so that they are not read again."""
        snapshot = SNAPSHOT.read(self.anchor)
        drawings = {**snapshot.drawings, **{edit.frame: edit.after for edit in edits}}
        SNAPSHOT.write(self.anchor, replace(snapshot, drawings=drawings))

    def _read_segmentation(
        self, node: Node, frame: int, labelling: Labelling | None
    ) -> tuple[Plane, Corrections]:
        """Return the plane on which `node` lies, and its drawing there.

        If the volume has moved, the node either moved with it or stayed. The reading with fewer
        changed pixels is taken.
        """
        snapshot, plane = SNAPSHOT.read(self.anchor), Plane.from_volume(self.volume, frame)
        previous = snapshot.drawings.get(frame) or create_blank_drawing(plane.shape)
        matrix = snapshot.matrices.get(frame)
        matrix = segmentations.get_labelmap_matrix(node) if matrix is None else matrix
        has_moved = matrix is not None and not np.allclose(matrix, plane.matrix)
        planes = [replace(plane, matrix=np.asarray(matrix)), plane] if has_moved else [plane]
        labels = labelling.labels if labelling else np.zeros(plane.shape, np.uint8)
        return min(
            (
                (plane, read_drawing(segmentations.read_segments(node, plane), labels))
                for plane in planes
            ),
            key=lambda reading: (reading[1].mask_edits != previous.mask_edits).sum(),
        )


class FrameNodes(ResultNodes):
    """A segmentation, curves, points, tables and a legend for one frame."""

    _ROLES = ("Segmentation", "Ostium", "Forks", "Table", "Lesions", "LesionTable", "Legend")
    _TABLE_ROLES = (("segments", "Table"), ("lesions", "LesionTable"))

    @property
    def frame(self) -> int:
        return int(self.anchor.GetAttribute(RESULT_ATTRIBUTE))

    @property
    def segmentation(self) -> Node:
        return self.anchor.GetNodeReference("Segmentation")

    def __iter__(self) -> Iterator[Node]:
        roles = (*self._ROLES, *(f"Curve{label}" for label in BY_LABEL))
        return filter(None, map(self.anchor.GetNodeReference, roles))

    @property
    def folder_item(self) -> int:
        """The subject hierarchy folder of the nodes, or 0."""
        return find_folder_item(self, RESULT_ATTRIBUTE)

    def remove(self) -> None:
        folder_item, hierarchy = self.folder_item, slicer.mrmlScene.GetSubjectHierarchyNode()
        for node in filter(None, [*self, self.anchor.GetNodeReference("Colours"), self.anchor]):
            remove_node(node)
        if folder_item and not hierarchy.GetNumberOfItemChildren(folder_item):
            hierarchy.RemoveItem(folder_item)

    def _read_drawings(self, labellings: Mapping[int, Labelling]) -> Iterator[tuple[int, Drawings]]:
        node, labelling = self.segmentation, labellings.get(self.frame)
        previous_drawings = SNAPSHOT.read(self.anchor).drawings
        plane, drawing = self._read_segmentation(node, self.frame, labelling)
        ostium, notes = previous_drawings[self.frame].ostium, previous_drawings[self.frame].notes
        marker = self.anchor.GetNodeReference("Ostium")
        if marker and (count := marker.GetNumberOfControlPoints()):
            row, column = plane.from_ras(marker.GetNthControlPointPosition(count - 1)).tolist()
            if not ostium or np.hypot(row - ostium[0], column - ostium[1]) > 0.5:
                ostium = row, column
        for kind, role in self._TABLE_ROLES:
            if labelling and (table := self.anchor.GetNodeReference(role)):
                notes = tables.read_notes(table, labelling, kind, notes)
        drawings = {self.frame: replace(drawing, ostium=ostium, notes=notes)}
        if not volumes.get_browser(self.volume):  # the other slices are frames, and can be painted
            frames = segmentations.find_painted_slices(node, plane) | set(previous_drawings)
            for frame in frames & set(range(volumes.get_frame_count(self.volume))) - {self.frame}:
                segments = segmentations.read_segments(node, replace(plane, index=frame))
                drawing = read_drawing(segments, np.zeros(plane.shape, np.uint8))
                drawings[frame] = replace(drawing, names={}, colours={})
        yield segmentations.get_modified_time(node), drawings

    def _create_drawings(self, session: CaseSession) -> Drawings:
        """Paint on another slice stays for as long as that frame's corrections include it."""
        frame, drawings = self.frame, {}
        for other_frame, previous in SNAPSHOT.read(self.anchor).drawings.items():
            if other_frame != frame and other_frame in session.corrections.frames:
                corrections = session.corrections.frames[other_frame]
                labels = get_drawing_labels(previous) * (get_drawing_labels(corrections) > 0)
                names = previous.user_segments.keys() & corrections.user_segments.keys()
                user_segments = {name: corrections.user_segments[name] for name in names}
                drawings[other_frame] = replace(create_drawing(labels), user_segments=user_segments)
        drawing = create_frame_drawing(session, frame, Plane.from_volume(self.volume, frame).shape)
        if labelling := session.get_labelling(frame):
            corrections = session.get_frame_corrections(frame)
            row, column = (session.is_outdated and corrections.ostium) or labelling.ostium.tolist()
            notes = {
                anchor: text
                for anchor, text in corrections.notes.items()
                if find_row(labelling, anchor) is not None
            }
            drawing = replace(drawing, ostium=(row, column), notes=notes)
        return drawings | {frame: drawing}

    def _ensure_node(self, role: str, kind: str, name: str) -> Node:
        if not (node := self.anchor.GetNodeReference(role)):
            node = add_node(kind, name)
            if node.IsA("vtkMRMLDisplayableNode"):
                node.CreateDefaultDisplayNodes()
            self.anchor.SetNodeReferenceID(role, node.GetID())
        return node

    def _ensure_markups(
        self,
        role: str,
        kind: str,
        name: str,
        scale: float,
        colour: tuple[float, ...] = markups.WHITE,
    ) -> Node:
        """An existing node keeps the style that the user gave it."""
        if not (node := self.anchor.GetNodeReference(role)):
            node = self._ensure_node(role, f"Markups{kind}", name)
            markups.apply_style(node, colour, scale)
        return node

    def _draw(self, session: CaseSession, drawings: Drawings) -> None:
        volume, frame, folder_item = self.volume, self.frame, self.folder_item
        plane, slice_count = (
            Plane.from_volume(volume, frame),
            volume.GetImageData().GetDimensions()[2],
        )
        name = volume.GetName() + (f" frame {frame}" if session.cine.count > 1 else "")
        slices = drawings if slice_count > 1 else {0: drawings[frame]}
        segmentation = self._ensure_node("Segmentation", "Segmentation", f"{name} arteries")
        segmentations.write_drawings(segmentation, plane, slices, frame, slice_count)
        if labelling := session.get_labelling(frame):
            self._draw_markups(labelling, plane, np.array(drawings[frame].ostium))
            for kind, role in self._TABLE_ROLES:
                table = self._ensure_node(role, "Table", f"{name} {kind}")
                tables.fill_table(table, labelling, kind, drawings[frame].notes)
            legend = self._ensure_node("Legend", "Model", "Legend")
            colour_table = self._ensure_node("Colours", "ColorTable", "CoronaryMGM arteries")
            markups.fill_legend(legend, colour_table, labelling)
        else:
            for node in [node for node in self if node is not segmentation]:
                remove_node(node)
        folder_item = folder_item or add_folder_item(f"{name} CoronaryMGM", RESULT_ATTRIBUTE)
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        for node in self:
            hierarchy.SetItemParent(hierarchy.CreateItem(folder_item, node), folder_item)
            if node.IsA("vtkMRMLTransformableNode"):
                node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())

    def _draw_markups(self, labelling: Labelling, plane: Plane, ostium: np.ndarray) -> None:
        anchors = {
            caption.summary.segment: caption.anchor for caption in lay_out_captions(labelling)
        }
        for label in set(BY_LABEL) - {summary.segment.label for summary in labelling.segments}:
            if stale_curve := self.anchor.GetNodeReference(f"Curve{label}"):
                remove_node(stale_curve)
        for summary in labelling.segments:
            segment, colour = summary.segment, tuple(np.divide(summary.segment.colour, 255))
            curve = self._ensure_markups(
                f"Curve{segment.label}", "Curve", segment.title, 0.3, colour
            )
            markups.fill_curve(curve, plane, summary, anchors.get(segment, summary.middle))
        markups.set_points(
            self._ensure_markups("Ostium", "Fiducial", "Ostium", 2.2), plane, ostium, {}
        )
        bifurcations = self._ensure_markups("Forks", "Fiducial", "Bifurcations", 0.6)
        bifurcations.SetLocked(True)
        markups.set_points(bifurcations, plane, labelling.bifurcations, {})
        lesions = self._ensure_markups("Lesions", "Fiducial", "Lesions", 5)
        lesions.SetLocked(True)
        lesions.GetDisplayNode().SetGlyphType(lesions.GetDisplayNode().Cross2D)
        points = np.array([(lesion.row, lesion.column) for lesion in labelling.lesions])
        markups.set_points(
            lesions, plane, points, dict(enumerate(x.caption for x in labelling.lesions))
        )


class CineNodes(ResultNodes):
    """Sequences that play with the cine. A multi-frame volume is first copied into a sequence."""

    _ROLES = ("Arteries", "Names", "Frames")

    @property
    def browser(self) -> Node:
        return self.anchor.GetNodeReference("Browser")

    def _get_proxy(self, role: str) -> Node:
        sequence = self.anchor.GetNodeReference(role)
        return sequence and self.browser and self.browser.GetProxyNode(sequence)

    @property
    def frame(self) -> int:
        return max(0, int(self.browser.GetSelectedItemNumber()))

    @property
    def volume(self) -> Node:
        return self._get_proxy("Frames") or self.source

    @property
    def segmentation(self) -> Node:
        return self._get_proxy("Arteries")

    def __iter__(self) -> Iterator[Node]:
        return filter(None, (self.segmentation, self._get_proxy("Names")))

    def remove(self) -> None:
        browser, proxies = self.browser, [*map(self._get_proxy, self._ROLES)]
        *overlays, frames = map(self.anchor.GetNodeReference, self._ROLES)
        for sequence in filter(None, overlays if browser else ()):
            browser.RemoveSynchronizedSequenceNode(sequence.GetID())
        for node in filter(None, [frames and browser, *proxies, *overlays, frames, self.anchor]):
            remove_node(node)

    def _read_drawings(self, labellings: Mapping[int, Labelling]) -> Iterator[tuple[int, Drawings]]:
        sequence = self.anchor.GetNodeReference("Arteries")
        for frame in range(sequence.GetNumberOfDataNodes()):
            if node := sequence.GetNthDataNode(frame):  # earlier releases could save it without
                _, drawing = self._read_segmentation(node, frame, labellings.get(frame))
                yield segmentations.get_modified_time(node), {frame: drawing}

    def _create_drawings(self, session: CaseSession) -> Drawings:
        """Every frame gets a drawing, or the browser would show a neighbour's."""
        shape, frames = Plane.from_volume(self.source, 0).shape, range(session.cine.count)
        return {frame: create_frame_drawing(session, frame, shape) for frame in frames}

    def _ensure_sequence(self, role: str) -> Node:
        if not (sequence := self.anchor.GetNodeReference(role)):
            sequence = add_node("Sequence", f"{self.source.GetName()} {role.lower()}")
            self.anchor.SetNodeReferenceID(role, sequence.GetID())
        # Slicer saves a sequence empty if its name contains a glob character.
        sequence.SetName(re.sub(r"[\[\]*?]", "", sequence.GetName()))
        return sequence

    def _ensure_browser(self, session: CaseSession) -> Node:
        browser = self.browser or volumes.get_browser(self.source)
        if not browser or self.anchor.GetNodeReference("Frames"):
            frames = self._ensure_sequence("Frames")
            if frames.GetNumberOfDataNodes() != session.cine.count or not frames.GetNthDataNode(0):
                volumes.fill_sequence(frames, session.cine, volumes.get_ijk_to_ras(self.source))
            browser = browser or volumes.add_browser(frames, f"{frames.GetName()} browser")
        self.anchor.SetNodeReferenceID("Browser", browser.GetID())
        return browser

    def _draw(self, session: CaseSession, drawings: Drawings) -> None:
        browser, logic = self._ensure_browser(session), slicer.modules.sequences.logic()
        master, is_new = browser.GetMasterSequenceNode(), not self.segmentation
        browser.SetPlaybackActive(False)
        logic.UpdateProxyNodesFromSequences(browser)
        arteries, names = self._ensure_sequence("Arteries"), self._ensure_sequence("Names")
        for sequence in (arteries, names):
            sequence.SetIndexName(master.GetIndexName())
            sequence.SetIndexUnit(master.GetIndexUnit())
            sequence.SetIndexType(master.GetIndexType())
        # Copy first: a proxy shares its item's segments, and clears them when saving is turned off.
        items = {}
        for frame, drawing in drawings.items():
            index_value, plane = (
                master.GetNthIndexValue(frame),
                Plane.from_volume(self.volume, frame),
            )
            segmentation = slicer.vtkMRMLSegmentationNode()
            if previous_item := arteries.GetDataNodeAtValue(index_value):
                segmentation.CopyContent(previous_item, True)
            segmentations.write_drawings(segmentation, plane, {plane.index: drawing}, frame)
            items[index_value] = (
                segmentation,
                markups.create_captions(session.get_labelling(frame), plane),
            )
        if not is_new:
            browser.SetSaveChanges(arteries, False)
        with slicer.util.NodeModify(arteries), slicer.util.NodeModify(names):
            for index_value, (segmentation, captions) in items.items():
                arteries.SetDataNodeAtValue(segmentation, index_value)
                names.SetDataNodeAtValue(captions, index_value)
        for sequence in (arteries, names):
            if not browser.IsSynchronizedSequenceNode(sequence):
                browser.AddSynchronizedSequenceNode(sequence)
        logic.UpdateProxyNodesFromSequences(browser)
        browser.SetSaveChanges(arteries, True)  # otherwise an edit is lost at the next frame
        for node in filter(None, map(self._get_proxy, self._ROLES)):
            node.CreateDefaultDisplayNodes()
            node.SetAndObserveTransformNodeID(self.source.GetTransformNodeID())
        if is_new:
            markups.apply_style(self._get_proxy("Names"), markups.WHITE, 0.3)
