"""Small stand-ins for the CTK and qMRML widgets in the .ui file."""

from typing import ClassVar

import vtk
from PySide6.QtCore import Property, Signal
from PySide6.QtUiTools import QUiLoader
from PySide6.QtWidgets import QComboBox, QGroupBox, QHBoxLayout, QLineEdit, QWidget


def _create_property(kind, name, default):
    key = f"_{name}"
    return Property(
        kind, lambda self: getattr(self, key, default), lambda self, v: setattr(self, key, v)
    )


def _embed_widget(outer, inner):
    QHBoxLayout(outer).addWidget(inner)
    outer.layout().setContentsMargins(0, 0, 0, 0)
    return inner


class ctkCollapsibleButton(QGroupBox):
    contentsCollapsed = Signal(bool)
    text = Property(str, lambda self: self.title(), lambda self, text: self.setTitle(text))

    def _collapse(self, collapsed):
        self.setMaximumHeight(22 if collapsed else 2000)
        self.contentsCollapsed.emit(collapsed)

    collapsed = Property(bool, lambda self: self.maximumHeight() == 22, _collapse)


class ctkPathLineEdit(QWidget):
    currentPathChanged = Signal(str)
    nameFilters = _create_property("QStringList", "nameFilters", [])
    currentPath = Property(
        str, lambda self: self._line.text(), lambda self, p: self._line.setText(p)
    )

    def __init__(self, parent):
        super().__init__(parent)
        self._line = _embed_widget(self, QLineEdit())
        self._line.textChanged.connect(self.currentPathChanged)


class qMRMLNodeComboBox(QWidget):
    SIGNATURES: ClassVar = {"currentNodeChanged(vtkMRMLNode*)": "currentNodeChanged(PyObject)"}
    currentNodeChanged = Signal(object)
    nodeTypes = _create_property("QStringList", "nodeTypes", [])
    hideChildNodeTypes = _create_property("QStringList", "hideChildNodeTypes", [])
    noneDisplay = _create_property(str, "noneDisplay", "None")
    noneEnabled = _create_property(bool, "noneEnabled", False)
    addEnabled = _create_property(bool, "addEnabled", True)
    removeEnabled = _create_property(bool, "removeEnabled", True)
    currentNodeID = Property(str, lambda self: self._node.GetID() if self._node else "")

    def __init__(self, parent):
        super().__init__(parent)
        self._box, self._node, self._scene = _embed_widget(self, QComboBox()), None, None
        self._listed_nodes = None  # None while the list follows the scene

    def setMRMLScene(self, scene):
        self._scene = scene
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, self._handle_node_removing, -10)
        scene.AddObserver(scene.StartImportEvent, self._freeze_list, 0)
        scene.AddObserver(scene.EndImportEvent, self._update_list, 0)
        self.setCurrentNode(None)

    def _freeze_list(self, scene, event):
        """Slicer's selector lists a loaded scene's nodes only at EndImportEvent, at priority 0."""
        self._listed_nodes = list(scene.GetNodes())

    def _update_list(self, scene, event):
        self._listed_nodes = None

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _handle_node_removing(self, scene, event, node):
        """Slicer's selector moves on to a neighbour."""
        if node is self._node:
            others = (other_node for other_node in scene.GetNodes() if other_node is not node)
            self.setCurrentNode(next((x for x in others if any(map(x.IsA, self.nodeTypes))), None))

    def currentNode(self):
        return self._node

    def setCurrentNode(self, node):
        if node and (
            not any(map(node.IsA, self.nodeTypes)) or any(map(node.IsA, self.hideChildNodeTypes))
        ):
            node = None
        if self._listed_nodes is not None and node not in self._listed_nodes:
            node = None
        self._box.clear()
        self._box.addItem(node.GetName() if node else self.noneDisplay)
        if node is not self._node:
            self._node = node
            self.currentNodeChanged.emit(node)


class Loader(QUiLoader):
    def __init__(self):
        super().__init__()
        for kind in (ctkCollapsibleButton, ctkPathLineEdit, qMRMLNodeComboBox):
            self.registerCustomWidget(kind)
