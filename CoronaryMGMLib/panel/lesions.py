"""The controls for a frame's lesions, diameter plots and calibration."""

from __future__ import annotations

from functools import partial

import slicer

from ..anatomy import BY_LABEL
from ..angiogram import Spacing
from ..case import lesion_edits
from ..case.edits import Edit, SetSpacing
from ..errors import CoronaryMGMError
from ..measuring.profiles import Profile, compute_artery_profile, compute_lesion_profile
from ..results.labelling import Labelling
from ..results.lesions import Lesion, Point
from ..scene import display, markups
from ..scene.result import Result
from ..scene.tables import plot_profile
from ..scene.tasks import Task
from ..writing.formatting import describe_scale, format_lesion_cells
from .host import Host
from .segments import SegmentControls
from .tables import fill_table, get_selected_row, select_row

_MEASURE_PROMPTS = "Click on healthy vessel before the lesion.", "Now click past the lesion."


def _format_row(lesion: Lesion, spacing: Spacing | None) -> tuple[str, ...]:
    """The status comes before the sizes, so that a narrow panel shows it."""
    name, stenosis, *sizes, status = format_lesion_cells(lesion, spacing)
    return name, stenosis, status, *sizes


class LesionControls:
    """The table lists the rejected lesions last, so that Accept can restore one."""

    def __init__(self, panel: Host, segments: SegmentControls) -> None:
        self._panel, self._ui, self._segments = panel, panel.ui, segments
        self._labelling: Labelling | None = None
        self._lesions: list[Lesion] = []
        self._is_plot_open = False
        occlusion_prompts = ["Click where the vessel stops."]
        catheter_prompts = ["Click on a clear, straight part of the catheter."]
        panel.connect_buttons(
            {
                "plot": self._plot_artery,
                "acceptLesion": self._accept,
                "rejectLesion": self._reject,
                "wholeFrame": self.show_whole_frame,
                "measure": partial(panel.arm_tool, _MEASURE_PROMPTS, self._measure, True),
                "occlusion": partial(
                    panel.arm_tool, occlusion_prompts, self._record_occlusion, True
                ),
                "catheter": partial(panel.arm_tool, catheter_prompts, self._calibrate_at, False),
                "line": self._start_line,
                "calibrate": self._calibrate_on_line,
                "uncalibrate": partial(panel.apply_edit, SetSpacing(None)),
            }
        )
        self._ui.resultsTable.connect("itemSelectionChanged()", panel.wrap_slot(self._update_plot))
        self._ui.lesionsTable.connect("itemSelectionChanged()", panel.wrap_slot(self._select_row))

    @property
    def selected_lesion(self) -> Lesion | None:
        row = get_selected_row(self._ui.lesionsTable)
        return None if row is None else self._lesions[row]

    def update(self, labelling: Labelling | None, can_edit: bool) -> None:
        ui = self._ui
        if labelling is not self._labelling:
            self._labelling, spacing = labelling, labelling.spacing if labelling else None
            self._lesions = [*labelling.lesions, *labelling.rejected_lesions] if labelling else []
            rows = [_format_row(lesion, spacing) for lesion in self._lesions]
            fill_table(ui.lesionsTable, rows, [BY_LABEL[x.label].colour for x in self._lesions])
            ui.lesionsTable.visible = bool(rows)
            summary = describe_scale(spacing) + ("" if rows else " No lesion is listed.")
            ui.scaleText.text = summary if labelling else ""
            markups.hide_contours()
        for name in ("measure", "occlusion", "catheter", "line", "calibrate", "uncalibrate"):
            getattr(ui, f"{name}Button").enabled = can_edit
        for button in (ui.acceptLesionButton, ui.rejectLesionButton):
            button.enabled = can_edit and bool(self.selected_lesion)

    def clear_selection(self) -> None:
        select_row(self._ui.lesionsTable, None)
        markups.hide_contours()

    def select_lesion(self, number: int, zoom: bool = True) -> None:
        """Select lesion `number` of the displayed frame, and draw its contours."""
        self._panel.clear_selection()
        if number not in (numbers := [lesion.number for lesion in self._lesions]):
            raise CoronaryMGMError(f"frame {self._panel.frame} has no lesion {number}")
        row, result = numbers.index(number), self._panel.require_result()
        lesion = self._lesions[row]
        select_row(self._ui.lesionsTable, row)
        if lesion.verdict == "candidate":  # a hidden button's shortcut does not work
            self._ui.measuresSection.collapsed = False
        if zoom:
            display.zoom_to_lesion(result, lesion)
        display.uncover_lumen(result)

        def on_drag(role: str, point: Point) -> None:
            self._panel.wrap_slot(partial(self._move_handle, number, role, point))()

        markups.show_contours(result.volume, result.plane, lesion, on_drag)
        if self._is_plot_open and lesion.contour:
            self._show_plot(compute_lesion_profile(lesion, result.require_labelling().spacing))

    def _select_row(self) -> None:
        if lesion := self.selected_lesion:
            self.select_lesion(lesion.number)
        else:
            self._panel.clear_selection()

    def show_whole_frame(self) -> None:
        self._panel.clear_selection()
        if self._panel.volume:
            display.show_frame(self._panel.volume, self._panel.frame)

    def _apply_edit(self, edit: Edit, zoom: bool = False) -> Task[None]:
        """Apply a lesion edit, and select its lesion in the new result."""
        key = yield from self._panel.apply_edit(edit)
        self._panel.update_controls()
        for lesion in self._lesions:
            if lesion.reading == key:
                self.select_lesion(lesion.number, zoom)
                name, stenosis, status, *_ = _format_row(lesion, None)
                self._panel.set_status(f"Lesion {name}. Stenosis: {stenosis}. Status: {status}.")

    def _require_lesion(self) -> tuple[int, int]:
        """Return the displayed frame, and the selected lesion's number."""
        if not self.selected_lesion:
            raise CoronaryMGMError("choose a lesion in the list")
        return self._panel.require_result().frame, self.selected_lesion.number

    def _accept(self) -> Task[None]:
        return self._apply_edit(lesion_edits.AcceptLesion(*self._require_lesion()))

    def _reject(self) -> Task[None]:
        return self._apply_edit(lesion_edits.RejectLesion(*self._require_lesion()))

    def _move_handle(self, number: int, role: str, point: Point) -> Task[None] | None:
        result = self._panel.require_result()
        edit: Edit = lesion_edits.MoveEdge(result.frame, number, point)
        if role != "edge":
            edit = lesion_edits.MoveReference(result.frame, number, **{role: point})
        if self._panel.busy:  # the running task starts over, because the corrections changed
            result.case.apply_edit(edit)
            return None
        return self._apply_edit(edit)

    def _measure(self, result: Result, start: Point, end: Point) -> Task[None]:
        self._is_plot_open = True
        return self._apply_edit(lesion_edits.MeasureLesion(result.frame, start, end), zoom=True)

    def _record_occlusion(self, result: Result, point: Point) -> Task[None]:
        yield from self._panel.apply_edit(lesion_edits.RecordOcclusion(result.frame, point))

    def _show_plot(self, profile: Profile) -> None:
        self._is_plot_open = True
        slicer.modules.plots.logic().ShowChartInLayout(plot_profile(profile))

    def _plot_artery(self) -> None:
        if self._labelling and (segment := self._segments.selected_segment):
            self._show_plot(compute_artery_profile(self._labelling, segment))

    def _update_plot(self) -> None:
        """An open plot follows the selected row."""
        if self._is_plot_open and self._labelling and (segment := self._segments.row_segment):
            plot_profile(compute_artery_profile(self._labelling, segment))

    def _calibrate_at(self, result: Result, point: Point) -> Task[None]:
        self._panel.logic.calibrateOnCatheter(result, *point, self._ui.frenchSpin.value)
        return self._panel.update_result()

    def _start_line(self) -> Task[None]:
        markups.start_calibration_line((yield from self._panel.ensure_result()).source)
        self._panel.set_status(
            "Click on one wall of the catheter, then on the other. Then press Use line."
        )

    def _calibrate_on_line(self) -> Task[None]:
        volume = (yield from self._panel.ensure_result()).source
        line = markups.get_calibration_line(volume)
        self._panel.logic.calibrate(volume, line, self._ui.frenchSpin.value)
        yield from self._panel.update_result()
