"""The Slicer entry of CoronaryMGM. The work is in CoronaryMGMLib."""

import sys
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# Installed, the library lies beside this file. In a source folder it is one level up.
# It goes first, before any copy that pip has installed.
_ROOT = Path(__file__).resolve().parent.parent
if (_ROOT / "CoronaryMGMLib").is_dir():
    sys.path.insert(0, str(_ROOT))

from CoronaryMGMLib.panel import Panel  # noqa: E402
from CoronaryMGMLib.panel.self_test import check_sample  # noqa: E402
from CoronaryMGMLib.resources import RESOURCES  # noqa: E402
from CoronaryMGMLib.scene.logic import Logic  # noqa: E402
from CoronaryMGMLib.scene.samples import register_samples  # noqa: E402


class CoronaryMGM(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "CoronaryMGM"
        parent.categories = ["Cardiac"]
        parent.dependencies = [
            "Colors",
            "Markups",
            "Plots",
            "SampleData",
            "Segmentations",
            "Sequences",
        ]
        parent.contributors = ["The CoronaryMGM contributors"]
        parent.helpText = (
            "Finds and names the coronary arteries in an X-ray angiogram. Choose the angiogram "
            "and press Apply; Sample Data has two to try. Research software, not a medical device."
        )
        parent.acknowledgementText = (
            "The method is from Zhao et al., 'Multi-graph Graph Matching for Coronary Artery "
            "Semantic Labeling'. The model learnt from frames that those authors labelled and "
            "published, and from ARCADE, which the cardiologists of Popov et al. labelled "
            "(Scientific Data 11, 20, 2024; CC0)."
        )
        parent.icon = qt.QIcon(str(RESOURCES / "Icons" / "CoronaryMGM.png"))
        slicer.app.connect("startupCompleted()", register_samples)
        if hasattr(slicer.modules, "sampledata"):  # a dropped folder is loaded after that signal
            register_samples()


class CoronaryMGMLogic(ScriptedLoadableModuleLogic, Logic):
    """The console's calls are those of `CoronaryMGMLib.scene.logic.Logic`."""

    def __init__(self, parent: Any = None) -> None:
        ScriptedLoadableModuleLogic.__init__(self, parent)
        Logic.__init__(self)


class CoronaryMGMWidget(ScriptedLoadableModuleWidget):
    panel: Panel | None = None

    def setup(self) -> None:
        super().setup()
        self.logic = CoronaryMGMLogic()
        self.panel = Panel(self.logic, self.logic.getParameterNode)
        self.layout.addWidget(self.panel.widget)

    def enter(self) -> None:
        if self.panel:
            self.panel.enter()

    def exit(self) -> None:
        if self.panel:
            self.panel.exit()

    def cleanup(self) -> None:
        if self.panel:
            self.panel.close()


class CoronaryMGMTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def runTest(self, **options: Any) -> None:
        for test in (self.test_left_tree, self.test_right_tree):
            self.setUp()
            test()
        self.delayDisplay("CoronaryMGM passed")

    def test_left_tree(self) -> None:
        check_sample(self, CoronaryMGMLogic(), "CoronaryPhantomLeft")

    def test_right_tree(self) -> None:
        check_sample(self, CoronaryMGMLogic(), "CoronaryPhantomRight")
