"""The controls for a whole case: its side, its key frame and its TIMI frame counts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ..case.edits import SetFrameCountRange, SetKeyFrame, SetSide
from ..case.session import CaseSession
from ..errors import CoronaryMGMError
from ..results.frame_counts import FrameCount
from ..scene import display
from ..scene.tasks import Task
from ..writing.formatting import format_frame_count_cells
from .host import Host
from .tables import block_signals, fill_table, get_selected_row, select_row

_SIDES = None, "left", "right"


class CineControls:
    def __init__(self, panel: Host) -> None:
        self._panel, self._ui = panel, panel.ui
        self._key_frame = 0
        self._frame_counts: Sequence[FrameCount] = ()
        self._frame_spins = first_spin, last_spin = panel.ui.firstFrameSpin, panel.ui.lastFrameSpin
        panel.connect_buttons(
            {
                "showKeyFrame": self._show_key_frame,
                "keyFrame": self._set_key_frame,
                "firstFrame": partial(self._show_frame, first_spin),
                "lastFrame": partial(self._show_frame, last_spin),
                "setFrameCount": partial(self._set_frame_range, is_automatic=False),
                "resetFrameCount": partial(self._set_frame_range, is_automatic=True),
            }
        )
        for spin in self._frame_spins:
            spin.connect("valueChanged(int)", panel.wrap_slot(partial(self._show_frame, spin)))
        self._ui.sideBox.connect("activated(int)", panel.wrap_slot(self._set_side))
        self._ui.frameCountTable.connect(
            "itemSelectionChanged()", panel.wrap_slot(self._select_row)
        )

    @property
    def _selected_count(self) -> FrameCount | None:
        row = get_selected_row(self._ui.frameCountTable)
        return None if row is None else self._frame_counts[row]

    def update(self, session: CaseSession | None, can_edit: bool) -> None:
        ui, result = self._ui, session.result if session else None
        ui.cineSection.visible, ui.cineSection.enabled = bool(result), can_edit
        if not (session and result):
            return
        ui.sideBox.currentIndex = _SIDES.index(session.corrections.side)
        self._key_frame, is_cine = result.key_frame, session.cine.count > 1
        for button in (ui.showKeyFrameButton, ui.keyFrameButton):
            button.visible, button.enabled = is_cine, self._panel.frame != result.key_frame
        frame_counts = result.labellings[result.key_frame].frame_counts
        if frame_counts is not self._frame_counts:
            selected, self._frame_counts = self._selected_count, frame_counts
            fill_table(ui.frameCountTable, [*map(format_frame_count_cells, frame_counts)])
            arteries = [frame_count.artery for frame_count in frame_counts]
            if selected and selected.artery in arteries:
                select_row(ui.frameCountTable, arteries.index(selected.artery))
            for spin in self._frame_spins:
                with block_signals(spin):
                    spin.maximum = session.cine.count - 1
            self._fill_spins()
        ui.frameCountTable.visible = is_cine
        buttons = (
            getattr(ui, f"{name}Button")
            for name in ("firstFrame", "lastFrame", "setFrameCount", "resetFrameCount")
        )
        for widget in (*self._frame_spins, *buttons):
            widget.visible, widget.enabled = is_cine, bool(self._selected_count)

    def _fill_spins(self) -> None:
        if frame_count := self._selected_count:
            frames = frame_count.first_frame, frame_count.last_frame
            for spin, frame in zip(self._frame_spins, frames, strict=True):
                with block_signals(spin):
                    spin.value = frame or 0

    def _select_row(self) -> None:
        self._fill_spins()
        self._show_frame(self._ui.firstFrameSpin)

    def _show_frame(self, spin: Any) -> None:
        self._panel.clear_selection()
        display.show_frame(self._panel.volume, spin.value)

    def _show_key_frame(self) -> None:
        display.show_frame(self._panel.volume, self._key_frame)

    def _set_side(self) -> Task[Any]:
        return self._panel.apply_edit(SetSide(_SIDES[self._ui.sideBox.currentIndex]))

    def _set_key_frame(self) -> Task[None]:
        result = yield from self._panel.ensure_result()
        yield from self._panel.apply_edit(SetKeyFrame(result.frame))

    def _set_frame_range(self, is_automatic: bool) -> Task[None]:
        if not (frame_count := self._selected_count):
            raise CoronaryMGMError("choose an artery in the list")
        frames = (
            None if is_automatic else (self._ui.firstFrameSpin.value, self._ui.lastFrameSpin.value)
        )
        yield from self._panel.apply_edit(SetFrameCountRange(frame_count.artery, frames))
        self._panel.set_status(f"The frame count of the {frame_count.artery} is updated.")
