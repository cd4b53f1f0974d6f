"""The controls that list a frame's segments, and select and correct a segment or a branch."""

from __future__ import annotations

import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import qt
import slicer

from ..anatomy import SEGMENTS, Segment
from ..case import edits
from ..errors import CoronaryMGMError
from ..results.branches import Branches
from ..results.labelling import Labelling
from ..results.lesions import Point
from ..scene import display, markups, volumes
from ..scene.result import Result
from ..scene.tasks import Task
from ..writing.formatting import describe_doubt, format_segment_cells
from .host import Host
from .tables import fill_table, get_selected_row, select_row

_HINT = "Click a vessel in the image, or choose a row."


def describe_result(result: Result | None) -> str:
    if result and result.is_run:
        return f"Labelled {len(result.frames)} frames. They play with the cine."
    if not (result and (labelling := result.frame_labelling)):
        return "Done."
    frame = f" on frame {result.frame}" if volumes.get_frame_count(result.volume) > 1 else ""
    device = "GPU" if labelling.provenance.device == "cuda" else "CPU"
    text = f"Found {len(labelling.segments)} segments{frame}, using the {device}."
    if uncertain_count := sum(summary.uncertain for summary in labelling.segments):
        text += f" Look at the {uncertain_count} marked with '?'."
    return f"{text} {describe_doubt(labelling)}"


class SegmentControls:
    """The selection is either a row of the table, or the branch at a clicked point."""

    def __init__(self, panel: Host) -> None:
        self._panel, self._ui = panel, panel.ui
        self._labelling: Labelling | None = None
        self._clicked_branch: tuple[Point, Segment] | None = None
        self.explanation = qt.QLabel()
        for segment in SEGMENTS:
            self._ui.nameBox.addItem(segment.title)
        panel.connect_buttons(
            {
                "rename": partial(self._rename, downstream=False),
                "downstream": partial(self._rename, downstream=True),
                "end": self._end_segment,
                "delete": self._delete_branch,
                "exchange": self._exchange_sides,
                "why": self._show_explanation,
                "edit": self._open_segment_editor,
            }
        )
        self._ui.resultsTable.connect("itemSelectionChanged()", panel.wrap_slot(self._select_row))
        self._ui.outlineCheck.connect("toggled(bool)", panel.wrap_slot(panel.clear_selection))

    @property
    def row_segment(self) -> Segment | None:
        row = get_selected_row(self._ui.resultsTable)
        return None if row is None or not self._labelling else self._labelling.segments[row].segment

    @property
    def selected_segment(self) -> Segment | None:
        return self._clicked_branch[1] if self._clicked_branch else self.row_segment

    def update(self, labelling: Labelling | None, can_edit: bool) -> None:
        ui = self._ui
        if labelling is not self._labelling:
            self._labelling, summaries = labelling, labelling.segments if labelling else ()
            colours = [summary.segment.colour for summary in summaries]
            fill_table(ui.resultsTable, [*map(format_segment_cells, summaries)], colours)
            self.clear_selection()
        segment, extent = self.selected_segment, "Branch of" if self._clicked_branch else "All of"
        hint = _HINT if labelling else "This frame is not labelled. A tool labels it when needed."
        ui.choiceText.text = f"{extent} {segment.title}" if segment else hint
        for widget in (ui.nameBox, ui.renameButton, ui.whyButton, ui.plotButton):
            widget.enabled = can_edit and bool(segment)
        for widget in (ui.downstreamButton, ui.endButton, ui.deleteButton):
            widget.enabled = can_edit and bool(self._clicked_branch)
        ui.exchangeButton.enabled = ui.editButton.enabled = can_edit

    def clear_selection(self) -> None:
        select_row(self._ui.resultsTable, None)
        self._clicked_branch = None
        markups.hide_branch()
        self._apply_style()

    def _apply_style(self) -> None:
        if (result := self._panel.result) and result.exists:
            display.apply_style(result, self.row_segment, self._ui.outlineCheck.checked)

    def _select_row(self) -> None:
        row = get_selected_row(self._ui.resultsTable)
        self._panel.clear_selection()
        select_row(self._ui.resultsTable, row)
        self._apply_style()
        if segment := self.row_segment:
            display.centre_on_segment(self._panel.require_result(), segment)
            self._ui.nameBox.currentIndex = SEGMENTS.index(segment)

    def select_branch(self, point: Point) -> None:
        """A `point` off the vessels only clears the selection."""
        self._panel.clear_selection()
        if self._labelling and (result := self._panel.result):
            with suppress(CoronaryMGMError):
                branch = Branches(self._labelling).find_branch(*point)
                self._clicked_branch = point, branch.segment
                self._ui.resultsSection.collapsed = False
                self._ui.nameBox.currentIndex = SEGMENTS.index(branch.segment)
                markups.show_branch(result.volume, result.plane, branch, point)

    def _require_segment(self) -> Segment:
        if not self.selected_segment:
            raise CoronaryMGMError("choose a segment in the list")
        return self.selected_segment

    def _require_branch(self) -> tuple[int, Point]:
        """Return the displayed frame, and the clicked point."""
        if not self._clicked_branch:
            raise CoronaryMGMError("click a vessel in the image")
        return self._panel.require_result().frame, self._clicked_branch[0]

    @property
    def _new_label(self) -> int:
        return SEGMENTS[int(self._ui.nameBox.currentIndex)].label

    def _rename(self, downstream: bool) -> Task[Point | None]:
        if self._clicked_branch:
            edit = edits.NameBranch(*self._require_branch(), self._new_label, downstream)
            return self._panel.apply_edit(edit)
        frame, label = self._panel.require_result().frame, self._require_segment().label
        return self._panel.apply_edit(edits.RenameSegment(frame, label, self._new_label))

    def _end_segment(self) -> Task[Point | None]:
        return self._panel.apply_edit(edits.EndSegment(*self._require_branch(), self._new_label))

    def _delete_branch(self) -> Task[Point | None]:
        return self._panel.apply_edit(edits.DeleteBranch(*self._require_branch()))

    def _exchange_sides(self) -> Task[None]:
        result = yield from self._panel.ensure_result()
        yield from self._panel.apply_edit(edits.ExchangeSides(result.frame))

    def _open_segment_editor(self) -> Task[None]:
        """A whole cine has a segmentation for every frame, even for one that shows no tree."""
        result = self._panel.result or (yield from self._panel.ensure_result())
        self._panel.clear_selection()
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(result.segmentation)
        editor.setSourceVolumeNode(result.volume)

    def _show_explanation(self) -> None:
        title = self._require_segment().title
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "why.png"
            self._panel.logic.explain(self._panel.require_result(), title).save(path)
            self.explanation.setPixmap(qt.QPixmap(str(path)))
        self.explanation.windowTitle = f"Why this name: {title}"
        self.explanation.show()
        self.explanation.activateWindow()
