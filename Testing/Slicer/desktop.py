"""Stand-ins for the parts of desktop Slicer that the module file needs."""

import os
import sys
import unittest
from types import ModuleType

import slicer
from PySide6.QtCore import Property, QObject, Signal
from PySide6.QtWidgets import QApplication, QVBoxLayout, QWidget

from . import pythonqt, widgets


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self):
        self.parent = pythonqt.wrap(QWidget())
        self.layout = pythonqt.wrap(QVBoxLayout(pythonqt.unwrap(self.parent)))

    def setup(self):
        self.parent.show()


class ScriptedLoadableModuleLogic:
    def __init__(self, parent=None):
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        if node := slicer.mrmlScene.GetSingletonNode("CoronaryMGM", "vtkMRMLScriptedModuleNode"):
            return node
        node = slicer.vtkMRMLScriptedModuleNode()
        node.SetSingletonTag("CoronaryMGM")
        return slicer.mrmlScene.AddNode(node)


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        print(message)


class _Application(QObject):
    startupCompleted = Signal()
    majorVersion = Property(int, lambda self: 5)
    minorVersion = Property(int, lambda self: self.minor)
    minor, testing, layouts = 12, False, None

    def testingEnabled(self):
        return self.testing

    def layoutManager(self):
        return self.layouts


def start():
    """Install `qt`, `slicer.app` and `slicer.ScriptedLoadableModule`, and start Qt."""
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    application = QApplication.instance() or QApplication([])
    sys.modules["qt"] = pythonqt.make_module(QUiLoader=widgets.Loader)
    bases = ModuleType("slicer.ScriptedLoadableModule")
    vars(bases).update(
        {name: kind for name, kind in globals().items() if name.startswith("Scripted")}
    )
    sys.modules[bases.__name__] = bases
    slicer.app = pythonqt.Proxy(_Application())
    return application
