"""The panel: it follows the displayed frame, runs the controls' tasks, and reports on them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import qt
import slicer
import vtk

from ..case.edits import Edit
from ..errors import CoronaryMGMError, format_error
from ..resources import RESOURCES
from ..results.branches import Branches
from ..results.lesions import Point
from ..scene import display, packages, tasks, volumes
from ..scene.case import SceneCase
from ..scene.logic import Logic
from ..scene.nodes import Node
from ..scene.result import Result
from ..scene.tasks import Task
from .cine import CineControls
from .clicks import ClickObserver
from .form import Form
from .host import Action, ToolAction
from .lesions import LesionControls
from .review import ReviewControls
from .runner import Runner
from .segments import SegmentControls, describe_result
from .study import StudyControls
from .templates import TemplateControls

# The node selectors observe the scene at priority 0. They list a loaded scene's nodes only then.
_BEFORE_SELECTORS, _AFTER_SELECTORS = 10.0, -10.0
_WELCOME = "Load an angiogram, or take one from Sample Data, and press Apply."


@dataclass
class _Tool:
    """An action that waits for one click for each of its `prompts`."""

    prompts: Sequence[str]
    action: ToolAction
    on_vessel: bool
    points: list[Point] = field(default_factory=list)


class Panel:
    """`volume` is the input, or its copy that plays in the Red view. `frame` is displayed."""

    def __init__(self, logic: Logic, get_parameter_node: Callable[[], Node]) -> None:
        self.logic = logic
        self.widget = slicer.util.loadUI(str(RESOURCES / "UI" / "CoronaryMGM.ui"))
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self.volume: Node = None
        self.frame = 0
        self.result: Result | None = None
        self._case_results: list[Result] = []  # those of the input, on any frame
        self._input: Node = None
        self._background: Node = None
        self._tool: _Tool | None = None
        self._is_acting = False
        self._node_observers: list[tuple[Node, int]] = []
        self.runner = Runner(self._show_progress, self._run_step)
        self.form = Form(self.ui, get_parameter_node, self._refresh)
        self.segments = SegmentControls(self)
        self.lesions = LesionControls(self, self.segments)
        self.reviews = ReviewControls(self, self.lesions)
        self.study = StudyControls(self, self.reviews)
        self.cine, self.templates = CineControls(self), TemplateControls(self)
        self._clicks = ClickObserver(self._handle_click)
        self.connect_buttons(
            {
                "apply": self._apply,
                "cancel": self._cancel,
                "rematch": partial(self.update_result, force=True),
                "undo": partial(self._step_history, redo=False),
                "redo": partial(self._step_history, redo=True),
                "export": self._export,
                "discard": self._discard,
            }
        )
        scene = slicer.mrmlScene
        self._scene_observers = [
            scene.AddObserver(*arguments)
            for arguments in (
                (scene.StartCloseEvent, self._handle_scene_closing, _BEFORE_SELECTORS),
                (scene.EndCloseEvent, lambda *_: self.form.attach(), _AFTER_SELECTORS),
                (scene.StartImportEvent, lambda *_: self.form.detach(), _BEFORE_SELECTORS),
                (scene.EndImportEvent, lambda *_: self.form.attach(), _AFTER_SELECTORS),
                (scene.NodeAboutToBeRemovedEvent, self._handle_node_removing, _BEFORE_SELECTORS),
                (scene.NodeRemovedEvent, self._handle_node_removed, _BEFORE_SELECTORS),
            )
        ]
        self.set_status(_WELCOME)
        self.form.attach()

    def enter(self) -> None:
        """Offer the displayed volume, and show what the console has changed."""
        if not self.form.input:
            self.ui.inputSelector.setCurrentNode(display.get_background_volume())
        self._clicks.start()
        self._refresh()

    def exit(self) -> None:
        self._clicks.stop()
        self._disarm_tool()
        self._run_step(self.clear_selection)

    def close(self) -> None:
        self.runner.close()
        self._handle_scene_closing()
        self._clicks.stop()
        self.segments.explanation.close()
        for observer in self._scene_observers:
            slicer.mrmlScene.RemoveObserver(observer)

    def _handle_scene_closing(self, *event: Any) -> None:
        self.runner.cancel()
        self.set_status(_WELCOME)
        self._run_step(self.reviews.abandon)
        self.form.detach()
        self._observe_nodes()
        self.result, self._case_results, self._tool = None, [], None

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _handle_node_removing(self, scene: Any, event: str, node: Node) -> None:
        self.form.deselect_node(node)

    def _handle_node_removed(self, *event: Any) -> None:
        if self.result and not self.result.exists and not slicer.mrmlScene.IsBatchProcessing():
            self._refresh()

    def _handle_view_modified(self, *event: Any) -> None:
        """Panning and zooming also modify the slice node, and need no update."""
        if self._is_acting or not volumes.find_volume(self.volume):
            return
        has_new_frame = display.get_displayed_frame(self.volume) not in (None, self.frame)
        if has_new_frame or display.get_background_volume() is not self._background:
            self._refresh()

    def _handle_click(self, world_position: np.ndarray) -> None:
        if not self.busy and self.volume and display.get_background_volume() is self.volume:
            point = display.to_frame_point(self.volume, self.frame, world_position)
            self._run_step(partial(self._use_click, point))

    def _use_click(self, point: Point) -> Task[None]:
        if not (tool := self._tool):
            self.segments.select_branch(point)
            return
        if tool.on_vessel and self.result and (labelling := self.result.frame_labelling):
            try:
                Branches(labelling).find_branch(*point)
            except CoronaryMGMError:
                self.set_status(f"There is no vessel there. {tool.prompts[len(tool.points)]}")
                return
        tool.points.append(point)
        if len(tool.points) < len(tool.prompts):
            self.set_status(tool.prompts[len(tool.points)])
        else:
            self._tool = None
            yield from tool.action((yield from self.ensure_result()), *tool.points)

    def arm_tool(self, prompts: Sequence[str], action: ToolAction, on_vessel: bool) -> None:
        """Call `action` after a click for each prompt. Any other action or frame ends the tool."""
        self.clear_selection()
        if display.get_background_volume() is not self.volume:
            display.show_frame(self.volume, self.frame)
        self._tool = _Tool(prompts, action, on_vessel)
        self.set_status(prompts[0])

    def _disarm_tool(self) -> None:
        if self._tool:
            self._tool = None
            self.set_status("The tool was cancelled.")

    def wrap_slot(self, action: Action) -> Callable[..., None]:
        """Return a slot that ends any armed tool, and runs `action`."""

        def run_action(*signal: Any) -> None:
            self._disarm_tool()
            self._run_step(action)

        return run_action

    def connect_buttons(self, actions: Mapping[str, Action]) -> None:
        for name, action in actions.items():
            getattr(self.ui, f"{name}Button").connect("clicked(bool)", self.wrap_slot(action))

    def _run_step(self, action: Action) -> None:
        """Run `action`, start the task that it returns, and show any error in the status line."""
        was_acting, self._is_acting = self._is_acting, True
        try:
            with packages.observe_installations(self._set_frozen):
                if task := action():
                    self.runner.advance(task)
        except Exception as error:
            if not isinstance(error, CoronaryMGMError | OSError):
                logging.error("CoronaryMGM failed", exc_info=error)
            self.set_status(f"Not done: {format_error(error)}", is_error=True)
        self._is_acting = was_acting
        self._refresh()

    def _set_frozen(self, is_frozen: bool) -> None:
        """An installation runs Qt's event loop without a modal dialog, so clicks would arrive."""
        self.widget.enabled = not is_frozen

    def set_status(self, text: str, is_error: bool = False) -> None:
        self.ui.statusText.text = text
        self.ui.statusText.styleSheet = "color: #d9480f; font-weight: bold" if is_error else ""

    def _show_progress(self, fraction: float, stage: str) -> None:
        self.ui.progressBar.value = round(100 * fraction)
        self.set_status(f"{stage}...")

    def ask_directory(self, title: str) -> str:
        return str(qt.QFileDialog.getExistingDirectory(self.widget, title))

    @property
    def busy(self) -> bool:
        return self.runner.busy

    def _observe_nodes(self, *nodes: Node) -> None:
        if [node for node, _ in self._node_observers] != (targets := list(filter(None, nodes))):
            for node, observer in self._node_observers:
                node.RemoveObserver(observer)
            event, handler = vtk.vtkCommand.ModifiedEvent, self._handle_view_modified
            self._node_observers = [(node, node.AddObserver(event, handler)) for node in targets]

    def _refresh(self) -> None:
        """Update the controls, unless an action is running: that does so when it ends."""
        if not self._is_acting:
            self._is_acting = True
            try:
                self.update_controls()
            except CoronaryMGMError as error:  # the scene is from a later release
                self.set_status(format_error(error), is_error=True)
            finally:
                self._is_acting = False

    def _follow_display(self) -> None:
        """Find the displayed volume, frame and result. A new input is brought into the view."""
        volume, previous = volumes.find_volume(self.form.input), (self.volume, self.frame)
        source, is_new_input = (
            volume and volumes.get_source_volume(volume),
            volume is not self._input,
        )
        self._input, self._case_results = (
            volume,
            [
                result
                for result in Result.list_all()
                if volumes.get_source_volume(result.source) is source
            ],
        )
        background = volumes.find_volume(display.get_background_volume())
        is_displayed = bool(background) and volumes.get_source_volume(background) is source
        if is_displayed and not is_new_input:
            volume = background
        elif self._case_results:
            volume = self._case_results[-1].volume
        if (frame := volume and display.get_displayed_frame(volume)) is None:
            frame = self._case_results[-1].frame if self._case_results else 0
        self.volume, self.frame = volume, frame
        if volume and is_new_input and (self._case_results or background is not volume):
            display.show_frame(volume, self.frame)
        self.result = volume and display.find_result(volume, self.frame)
        background, has_new_frame = (
            display.get_background_volume(),
            previous != (volume, self.frame),
        )
        if (has_new_frame or background is not self._background) and (background or volume):
            display.update_visibility(background or volume)
        if has_new_frame:
            self._disarm_tool()
        self._background = background
        browser = volume and volumes.get_browser(volume)
        self._observe_nodes(browser, display.get_composite_node(), display.get_slice_node())

    def update_controls(self) -> None:
        """Make the controls show the displayed frame's result. No case is changed."""
        self._follow_display()
        ui, volume, has_results = self.ui, self.volume, bool(self._case_results)
        labelling = self.result.frame_labelling if self.result else None
        can_edit = has_results and not self.busy
        self.segments.update(labelling, can_edit)
        self.lesions.update(labelling, can_edit)
        self.templates.update(can_edit)
        self.cine.update(self._require_case().session if has_results else None, can_edit)
        self.reviews.update()
        self.study.update()

        is_cine = bool(volume) and volumes.get_frame_count(volume) > 1
        ui.frameBox.visible = ui.frameLabel.visible = is_cine
        ui.primarySpin.visible = ui.secondarySpin.visible = ui.viewCheck.checked
        ui.viewText.text = "Set by you" if ui.viewCheck.checked else self._describe_view()
        ui.progressBar.visible = ui.cancelButton.visible = self.busy
        ui.applyButton.enabled = bool(self.form.input) and not self.busy
        sections = ui.resultsSection, ui.moreSection, ui.measuresSection
        for widget in (*sections, ui.undoButton, ui.redoButton, ui.outlineCheck, ui.exportButton):
            widget.visible = has_results
        # Undo is always enabled, because paint is known only once the scene is read.
        ui.undoButton.enabled = ui.rematchButton.enabled = ui.exportButton.enabled = can_edit
        ui.redoButton.enabled = can_edit and self._require_case().session.can_redo
        ui.discardButton.enabled = can_edit and bool(self.result)

    def _describe_view(self) -> str:
        with suppress(CoronaryMGMError):  # Apply reports the cause
            if self.volume and (view := volumes.read_view(self.volume, self.frame)):
                return f"{view}, from DICOM"
        labelling = self.result and self.result.frame_labelling
        return str(labelling.view) if labelling and labelling.view else "Unknown"

    def clear_selection(self) -> None:
        self.lesions.clear_selection()
        self.segments.clear_selection()

    def require_result(self) -> Result:
        if not (self.result and self.result.exists):
            raise CoronaryMGMError(f"frame {self.frame} has no result; press Apply")
        return self.result

    def _require_case(self) -> SceneCase:
        if not (result := self.result or next(reversed(self._case_results), None)):
            raise CoronaryMGMError("there is no result; press Apply")
        return result.case

    def ensure_result(self) -> Task[Result]:
        """Return the displayed frame's result, after labelling that frame if it is not labelled."""
        if self.result and self.result.frame_labelling:
            return self.result
        result = yield from tasks.add_frame(self.volume, self.frame, self.form.device_arguments)
        display.show_frame(result.volume, result.frame)
        self.update_controls()
        return result

    def apply_edit(self, edit: Edit) -> Task[Point | None]:
        """Apply `edit` to the displayed case. Return the key of its lesion annotation."""
        key = yield from tasks.apply_edit(self._require_case(), edit, self.form.device_arguments)
        yield from self._report_result()
        return key

    def update_result(self, force: bool = False) -> Task[None]:
        yield from tasks.update_result(self._require_case(), self.form.device_arguments, force)
        yield from self._report_result()

    def _step_history(self, redo: bool) -> Task[None]:
        yield from tasks.step_history(self._require_case(), redo, self.form.device_arguments)
        yield from self._report_result()

    def _report_result(self) -> Task[None]:
        """Save a case under review, and describe the displayed result in the status line."""
        yield from self.reviews.save()
        self.update_controls()
        self.clear_selection()
        self.set_status(describe_result(self.result))

    def _apply(self) -> Task[None]:
        form, volume = self.form, volumes.ensure_volume(self.form.input)
        if form.frame_mode == "all" and volumes.get_frame_count(volume) > 1:
            result = yield from tasks.label_all_frames(volume, form.arguments, form.mask, form.view)
        else:
            frame = self.frame if form.frame_mode == "displayed" else None
            result = yield from tasks.label_frame(
                volume, frame, form.arguments, form.mask, form.view
            )
        if form.mask:
            form.mask.SetDisplayVisibility(False)  # it would cover the result, and the lumen
        display.show_frame(result.volume, result.frame)
        yield from self._report_result()

    def _cancel(self) -> None:
        self.runner.cancel()
        self.set_status("Cancelled.")

    def _discard(self) -> None:
        if slicer.util.confirmOkCancelDisplay("Delete this result and your corrections to it?"):
            self.logic.discard(self.require_result())
            self.set_status(_WELCOME)

    def _export(self) -> Task[None]:
        if output_directory := self.ask_directory("Export to"):
            result, dicom_seg = self.result or self._case_results[-1], self.ui.dicomCheck.checked
            paths = yield from tasks.export_result(
                result, Path(output_directory), dicom_seg, self.form.device_arguments
            )
            self.set_status(f"Wrote {len(paths)} files to {output_directory}")
