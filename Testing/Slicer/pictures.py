"""Draws the icon, the samples and the docs' screenshots: `python -m Testing.Slicer.pictures`."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import grey_dilation

from CoronaryMGMLib.phantom import make_sample_phantom
from CoronaryMGMLib.scene.samples import load_sample, write_sample_study
from CoronaryMGMLib.writing.overlay import PALETTE
from Testing.helpers import ROOT

from . import desktop, host, pythonqt

PANEL_WIDTH, HEIGHT = 520, 930


class Desktop:
    """The panel beside the Red view, off screen. `click_count` counts the pressed buttons."""

    def __init__(self, scratch_directory):
        self.scratch_directory, self.click_count = scratch_directory, 0
        self.red = host.SliceView(host.start(scratch_directory / "cache"), HEIGHT)
        self.application = desktop.start()
        sys.path.insert(0, str(ROOT / "CoronaryMGM"))
        import CoronaryMGM

        self.widget = CoronaryMGM.CoronaryMGMWidget()
        self.widget.setup()
        self.panel, self.ui = self.widget.panel, self.widget.panel.ui
        self.ui.mineCheck.checked = False

    def press(self, name, *directories):
        """Press a button, answer its dialogs with `directories`, and wait for its task."""
        answers = map(str, directories)
        self.panel.ask_directory = lambda title: next(answers)
        getattr(self.ui, f"{name}Button").click()
        self.click_count += 1
        while self.panel.busy:
            self.application.processEvents()
            time.sleep(0.02)
        return self.ui.statusText.text

    def save_screenshot(self, path):
        for _ in range(2):  # the first pass updates the layout's minimum size
            self.application.processEvents()
            height = self.widget.layout.totalHeightForWidth(PANEL_WIDTH)  # Slicer would scroll
            self.widget.parent.resize(PANEL_WIDTH, max(height, HEIGHT))
        pythonqt.unwrap(self.widget.parent).grab().save(str(self.scratch_directory / "panel.png"))
        panel = Image.open(self.scratch_directory / "panel.png")
        screenshot = Image.new("RGB", (panel.width + HEIGHT, max(panel.height, HEIGHT)))
        screenshot.paste(panel)
        screenshot.paste(Image.fromarray(self.red.render()), (panel.width, 0))
        screenshot.save(path, optimize=True)


def draw_resources():
    for side in ("left", "right"):
        path = ROOT / f"Resources/Samples/CoronaryPhantom{side.title()}.png"
        Image.fromarray(make_sample_phantom(side).angiogram.pixels).save(path, optimize=True)
    labels = make_sample_phantom("left").labels
    colours = PALETTE[grey_dilation(labels * (labels < 26), 9)]
    icon = Image.fromarray(np.maximum(colours, np.uint8([28, 30, 40])))
    icon.resize((128, 128), Image.Resampling.LANCZOS).save(ROOT / "Resources/Icons/CoronaryMGM.png")


def draw_first_apply(screen, image_directory):
    screen.ui.inputSelector.setCurrentNode(load_sample("CoronaryPhantomLeft"))
    screen.press("apply")
    screen.save_screenshot(image_directory / "slicer.png")
    screen.ui.resultsTable.selectRow(4)
    screen.save_screenshot(image_directory / "chosen.png")
    panel = screen.panel
    explanation = panel.logic.explain(panel.result, panel.segments.row_segment.title)
    explanation.save(image_directory / "why.png", optimize=True)


def draw_review(screen, image_directory):
    """Follow the tutorial from the sample study's files to its confirmed score."""
    inputs, results = (screen.scratch_directory / name for name in ("angiograms", "results"))
    write_sample_study(inputs)
    screen.ui.subjectsPath.currentPath, screen.ui.readerEdit.text = (
        str(inputs / "subjects.csv"),
        "AB",
    )
    print(screen.press("batch", inputs, results))
    print(screen.press("review", results, inputs))
    review = screen.panel.reviews.review
    screen.press("nextCandidate")
    screen.save_screenshot(image_directory / "review.png")
    while review.study.basis != "accepted":
        lesion = screen.panel.lesions.selected_lesion
        print(
            screen.press("acceptLesion" if lesion and lesion.verdict == "candidate" else "accept")
        )
    screen.ui.studyLesionsTable.selectRow(0)
    screen.press("showObservation")
    print(screen.press("confirmSyntax"))
    screen.save_screenshot(image_directory / "study.png")


if __name__ == "__main__":
    draw_resources()
    with tempfile.TemporaryDirectory() as directory:
        screen = Desktop(Path(directory))
        draw_first_apply(screen, ROOT / "docs/images")
        draw_review(screen, ROOT / "docs/images")
        screen.widget.cleanup()
