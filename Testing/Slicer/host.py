"""Real MRML from slicer-core, set up as desktop Slicer has it, and an off-screen slice view."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

LOGICS = {
    "Colors": "vtkSlicerColorLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Sequences": "vtkSlicerSequencesLogic",
    "Plots": "vtkSlicerPlotsLogic",
    "Tables": "vtkSlicerTablesLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
}


def start(cache):
    """Give `slicer` its `mrmlScene` and `modules`, and return the application logic."""
    vtk.vtkMapper.SetResolveCoincidentTopologyToPolygonOffset()
    scene, application = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(scene)
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
    files, caches = slicer.vtkDataIOManager(), slicer.vtkCacheManager()
    caches.SetRemoteCacheDirectory(str(cache))
    files.SetCacheManager(caches)
    scene.SetDataIOManager(files)
    slicer.mrmlScene, slicer.modules = scene, SimpleNamespace(kept_alive=application)
    for name, kind in LOGICS.items():
        logic = getattr(slicer, kind)()
        logic.SetMRMLApplicationLogic(application)
        application.SetModuleLogic(name, logic)
        logic.SetMRMLScene(scene)
        setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))
    sequences = slicer.modules.sequences
    sequences.toolbar_browser = None  # the Sequences toolbar starts hidden
    sequences.showSequenceBrowser = partial(setattr, sequences, "toolbar_browser")
    return application


class SliceView:
    """The Red view, with segmentations, markups and the legend."""

    def __init__(self, application, size=640):
        if not slicer.mrmlScene.GetNodeByID("vtkMRMLColorTableNodeGrey"):
            grey = slicer.vtkMRMLColorTableNode()
            grey.SetTypeToGrey()
            grey.SetSingletonTag("Grey")
            grey.SetSaveWithScene(False)
            slicer.mrmlScene.AddNode(grey)
        for kind in ("Selection", "Interaction"):
            if not slicer.mrmlScene.GetSingletonNode("Singleton", f"vtkMRML{kind}Node"):
                slicer.mrmlScene.AddNewNodeByClass(f"vtkMRML{kind}Node")
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(application)
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.node = self.logic.AddSliceNode("Red")
        self.node.SetOrientation("Axial")
        self.logic.ResizeSliceNode(size, size)
        self.size, self.window, self.renderer = size, vtk.vtkRenderWindow(), vtk.vtkRenderer()
        self.window.SetOffScreenRendering(True)
        self.window.SetSize(size, size)
        self.window.AddRenderer(self.renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self.interactor.SetRenderWindow(self.window)
        self.group = slicer.vtkMRMLDisplayableManagerGroup()
        self.group.SetRenderer(self.renderer)
        for kind in ("Segmentations", "Markups", "ColorLegend"):
            manager = getattr(
                slicer, f"vtkMRML{kind}DisplayableManager" + "2D" * (kind == "Segmentations")
            )()
            manager.SetMRMLApplicationLogic(application)
            self.group.AddDisplayableManager(manager)
        self.group.SetMRMLDisplayableNode(self.node)
        self.style = slicer.vtkMRMLSliceViewInteractorStyle()
        self.style.SetSliceLogic(self.logic)
        self.style.SetDisplayableManagers(self.group)
        self.style.SetInteractor(self.interactor)
        self.image = vtk.vtkImageMapper()
        self.image.SetColorWindow(255)
        self.image.SetColorLevel(127.5)
        actor = vtk.vtkActor2D()
        actor.SetMapper(self.image)
        self.renderer.AddViewProp(actor)

    def render(self):
        """(size, size, 3), row 0 on top."""
        self.image.SetInputConnection(self.logic.GetImageDataConnection())
        self.window.Render()
        self.window.Render()  # the legend is laid out by the first
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self.window)
        grab.ReadFrontBufferOff()
        grab.Update()
        pixels = vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars())
        return np.array(pixels.reshape(self.size, self.size, 3)[::-1])

    def sliceWidget(self, name):
        """As the layout manager's."""
        return SimpleNamespace(
            sliceView=lambda: SimpleNamespace(interactor=lambda: self.interactor)
        )

    def _send_events(self, world, events):
        """Invoke each (event, x offset in pixels) at the screen position of `world`."""
        xy_to_ras = slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS())
        x, y, *_ = np.linalg.solve(xy_to_ras, [*world, 1])
        for event, offset in events:
            self.interactor.SetEventPosition(round(x) + offset, round(y))
            self.interactor.InvokeEvent(f"{event}Event")

    def click(self, world, drag=0):
        """Press at `world`, move by `drag` pixels, and release."""
        moves = [("MouseMove", drag)] if drag else []
        press = [("MouseMove", 0), ("LeftButtonPress", 0)]
        self._send_events(world, [*press, *moves, ("LeftButtonRelease", drag)])

    def double_click(self, world):
        """Qt sends press, release, double click and a second release."""
        self.click(world)
        self._send_events(world, [("LeftButtonDoubleClick", 0), ("LeftButtonRelease", 0)])

    def close(self):
        self.style.SetInteractor(None)
        self.group.SetMRMLDisplayableNode(None)
        self.logic.SetMRMLScene(None)
