"""Detects single left clicks in the Red view."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import slicer

_MAX_MOVEMENT = 3  # screen pixels between the press and the release
_OBSERVER_PRIORITY = 2.0  # before the view's own handlers, which may abort the event


class ClickObserver:
    """Passes each click's world position to `on_click`, between `start` and `stop`.

    A drag, the second half of a double click, and a press that places or grabs a markup's control
    point are not clicks.
    """

    def __init__(self, on_click: Callable[[np.ndarray], None]) -> None:
        self._on_click = on_click
        self._press_position: tuple[int, int] | None = None
        self._view_observers: list[tuple[Any, int]] = []
        self._markups_observers: list[tuple[Any, int]] = []

    def start(self) -> None:
        self.stop()
        layout_manager = slicer.app.layoutManager()
        if slice_widget := layout_manager and layout_manager.sliceWidget("Red"):
            interactor = slice_widget.sliceView().interactor()
            handlers = {
                "LeftButtonPressEvent": self._handle_press,
                "LeftButtonReleaseEvent": self._handle_release,
            }
            self._view_observers = [
                (interactor, interactor.AddObserver(event, handler, _OBSERVER_PRIORITY))
                for event, handler in handlers.items()
            ]

    def stop(self) -> None:
        self._discard_press()
        _remove_observers(self._view_observers)

    def _discard_press(self, *event: Any) -> None:
        self._press_position = None
        _remove_observers(self._markups_observers)

    def _handle_press(self, interactor: Any, event: str) -> None:
        self._discard_press()
        interaction = slicer.mrmlScene.GetSingletonNode("Singleton", "vtkMRMLInteractionNode")
        if interaction and interaction.GetCurrentInteractionMode() == interaction.Place:
            return
        self._press_position = interactor.GetEventPosition()
        self._markups_observers = [
            (node, node.AddObserver(node.PointStartInteractionEvent, self._discard_press))
            for node in slicer.util.getNodesByClass("vtkMRMLMarkupsNode")
        ]

    def _handle_release(self, interactor: Any, event: str) -> None:
        press_position, (x, y) = self._press_position, interactor.GetEventPosition()
        self._discard_press()  # a double click sends a second release without a second press
        if press_position and np.hypot(*np.subtract((x, y), press_position)) <= _MAX_MOVEMENT:
            slice_node = slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceNode")
            self._on_click(np.array(slice_node.GetXYToRAS().MultiplyPoint((x, y, 0, 1))[:3]))


def _remove_observers(observers: list[tuple[Any, int]]) -> None:
    while observers:
        observed_object, tag = observers.pop()
        observed_object.RemoveObserver(tag)
