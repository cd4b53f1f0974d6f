"""The panel's settings. They are in the parameter node, so they are saved with the scene."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import slicer
import vtk

from ..angiogram import View
from ..options import DEVICES, EXTENTS
from ..scene.nodes import Node

_COMBO_BOX = ("currentIndex", "currentIndexChanged(int)")
_CHECK_BOX = ("checked", "toggled(bool)")
_SPIN_BOX = ("value", "valueChanged(int)")
_PATH_EDIT = ("currentPath", "currentPathChanged(QString)")
# Parameter name in saved scenes: the widget, its property, and the signal of a change.
_FIELDS = {
    "Frame": ("frameBox", *_COMBO_BOX),
    "SetAngles": ("viewCheck", *_CHECK_BOX),
    "PrimaryAngle": ("primarySpin", *_SPIN_BOX),
    "SecondaryAngle": ("secondarySpin", *_SPIN_BOX),
    "Extent": ("extentBox", *_COMBO_BOX),
    "Device": ("deviceBox", *_COMBO_BOX),
    "M": ("mSpin", *_SPIN_BOX),
    "Library": ("libraryPath", *_PATH_EDIT),
    "MyTemplates": ("mineCheck", *_CHECK_BOX),
    "Model": ("modelPath", *_PATH_EDIT),
}
_SELECTORS = {"Input": "inputSelector", "Mask": "maskSelector"}


def _to_arguments(values: dict[str, Any]) -> dict[str, Any]:
    return {
        "extent": EXTENTS[values["Extent"]],
        "m": values["M"],
        "model": values["Model"],
        "templates": values["Library"],
        "my_templates": values["MyTemplates"],
    }


class Form:
    def __init__(
        self, ui: Any, get_parameter_node: Callable[[], Node], on_change: Callable[[], None]
    ) -> None:
        self._ui, self._get_parameter_node, self._on_change = ui, get_parameter_node, on_change
        self._observer: tuple[Node, int] | None = None
        self._is_updating = False
        self._defaults = self._read_widgets()
        self._selectors = {role: getattr(ui, name) for role, name in _SELECTORS.items()}
        for name, _, signal in _FIELDS.values():
            getattr(ui, name).connect(signal, self._update_node)
        for selector in self._selectors.values():
            selector.setMRMLScene(slicer.mrmlScene)
            selector.connect("currentNodeChanged(vtkMRMLNode*)", self._update_node)

    def _read_widgets(self) -> dict[str, Any]:
        return {
            parameter: getattr(getattr(self._ui, name), property_name)
            for parameter, (name, property_name, _) in _FIELDS.items()
        }

    def deselect_node(self, node: Node) -> None:
        """Call this before `node` is removed, or a selector moves on to a neighbouring node."""
        for selector in self._selectors.values():
            if selector.currentNode() is node:
                selector.setCurrentNode(None)

    def attach(self) -> None:
        """Show and observe the scene's parameter node."""
        self.detach()
        node = self._get_parameter_node()
        self._observer = node, node.AddObserver(vtk.vtkCommand.ModifiedEvent, self._update_widgets)
        self._update_widgets()

    def detach(self) -> None:
        """Stop storing changes: the selectors change by themselves as a scene closes or loads."""
        if self._observer:
            self._observer[0].RemoveObserver(self._observer[1])
            self._observer = None

    def _update_widgets(self, *event: Any) -> None:
        if self._is_updating or not self._observer:
            return
        node, self._is_updating = self._observer[0], True
        try:
            for parameter, (name, property_name, _) in _FIELDS.items():
                text = node.GetParameter(parameter)
                value = json.loads(text) if text else self._defaults[parameter]
                setattr(getattr(self._ui, name), property_name, value)
            for role, selector in self._selectors.items():
                selector.setCurrentNode(node.GetNodeReference(role))
        finally:
            self._is_updating = False
        self._on_change()

    def _update_node(self, *signal: Any) -> None:
        if self._is_updating or not self._observer:
            return
        node, values = self._observer[0], self._read_widgets()
        node_ids = {role: box.currentNodeID or None for role, box in self._selectors.items()}
        if node.GetNodeReferenceID("Input") not in (None, node_ids["Input"]):
            # The mask and the angles belonged to the previous angiogram.
            node_ids["Mask"], values["SetAngles"] = None, False
        self._is_updating = True
        try:
            with slicer.util.NodeModify(node):
                for parameter, value in values.items():
                    node.SetParameter(parameter, json.dumps(value))
                for role, node_id in node_ids.items():
                    node.SetNodeReferenceID(role, node_id)
        finally:
            self._is_updating = False
        self._update_widgets()

    @property
    def input(self) -> Node:
        return self._ui.inputSelector.currentNode()

    @property
    def mask(self) -> Node:
        return self._ui.maskSelector.currentNode()

    @property
    def frame_mode(self) -> str:
        return ("key", "displayed", "all")[self._ui.frameBox.currentIndex]

    @property
    def view(self) -> View | None:
        ui = self._ui
        return View(ui.primarySpin.value, ui.secondarySpin.value) if ui.viewCheck.checked else None

    @property
    def device_arguments(self) -> dict[str, Any]:
        """The arguments for an edit, which keeps the case's other options."""
        return {"device": DEVICES[self._ui.deviceBox.currentIndex]}

    @property
    def arguments(self) -> dict[str, Any]:
        """The device, and the options that differ from their defaults."""
        values, defaults = _to_arguments(self._read_widgets()), _to_arguments(self._defaults)
        changed = {name: value for name, value in values.items() if value != defaults[name]}
        return changed | self.device_arguments
