"""Archive the files that users of a release could store, generated from the phantom.

It calls the API of releases 0.1.0 to 0.3.0. Run it in a checkout of the release:
PYTHONPATH=. python THIS_FILE ARCHIVE_NAME
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import slicer
import torch
from PIL import Image
from pydicom.uid import SecondaryCaptureImageStorage

from CoronaryMGMLib.cli import main
from CoronaryMGMLib.matching.network import MatcherShape, MatchNetwork
from CoronaryMGMLib.model import Model
from CoronaryMGMLib.phantom.beating import beating_phantom
from CoronaryMGMLib.scene.logic import Logic
from CoronaryMGMLib.segmentation.network import NetworkShape, VesselNetwork
from Testing.helpers import write_dicom
from Testing.Slicer import host, nodes


def run_command(*arguments):
    assert main([str(argument) for argument in arguments]) == 0


def write_results(directory, frames):
    (directory / "in").mkdir()
    Image.fromarray(frames[0]).save(directory / "in/still.png")
    Image.fromarray(frames[1]).save(directory / "in/corrected.png")
    write_dicom(directory / "in/capture.dcm", frames[2], SOPClassUID=SecondaryCaptureImageStorage)
    write_dicom(directory / "in/run.dcm", frames[:2])
    inputs = [directory / "in" / name for name in ("still.png", "capture.dcm", "run.dcm")]
    run_command("label", *inputs, "--out", directory / "results", "--all-frames")
    dataset = Path(tempfile.mkdtemp())
    shutil.copy(directory / "in/still.png", dataset)
    shutil.copy(directory / "results/still.seg.nrrd", dataset)
    run_command("templates", "build", dataset, "--out", directory / "library.safetensors")


def write_model(directory):
    """Save a small untrained model. Return its id and its output for a ramp image."""
    torch.manual_seed(0)
    network = VesselNetwork(NetworkShape((4, 4, 4, 4, 8), attention=1))
    Model(network, MatchNetwork(MatcherShape(8, 1, 1))).save(directory / "model.safetensors")
    model = Model.load(directory / "model.safetensors")
    with torch.no_grad():
        names = model.image(torch.arange(1024.0).reshape(1, 1, 32, 32) % 7).names
    return {"model_id": model.id, "names": names.numpy()}


def write_scene(directory, frames):
    """Save a scene in which each result has one applied edit and one pending edit."""
    host.start(tempfile.mkdtemp())
    logic, matrix = Logic(), np.diag([-1.0, -1, 1, 1])
    volume = slicer.util.addVolumeFromArray(frames[1][None], matrix, "corrected")
    result = logic.process(volume, my_templates=False)
    truth = {name: nodes.pixels_of(result, name)[0] for name in ("5", "8", "11")}
    logic.rename(result, "11", "RI")
    result.segmentation.GetSegmentation().RemoveSegment("SYNTAX_8")
    logic.setPixelSize(volume, 0.5)
    logic.export(result, directory / "results", my_templates=False)
    result.segmentation.GetSegmentation().GetSegment("SYNTAX_5").SetName("culprit")
    result.table.AddColumn().SetName("Note")
    result.table.SetCellText(0, result.table.GetNumberOfColumns() - 1, "short")

    cine = logic.processAllFrames(slicer.util.addVolumeFromArray(frames[:2], matrix, "run"))
    for frame, syntax in enumerate(("6", "11")):
        cine.browser.SetSelectedItemNumber(frame)
        truth[f"erased{frame}"] = erased = nodes.pixels_of(cine, syntax)[0]
        nodes.paint(cine.segmentation, cine.volume, f"SYNTAX_{syntax}", 0 * erased[None])
        if not frame:
            logic.matchAgain(cine, my_templates=False)
    assert slicer.mrmlScene.WriteToMRB(str(directory / "scene.mrb"))
    return truth


def write_review(directory):
    """Since 0.3.0: store lesion annotations, a note, a custom name and both review statuses."""
    output_directory = directory / "reviewed"
    inputs = directory / "in/still.png", directory / "in/capture.dcm"
    run_command("label", inputs[0], "--out", output_directory, "--extent", "whole", "-m", 4)
    run_command("label", inputs[1], "--out", output_directory, "--pixel-mm", 0.6)
    logic = Logic()
    review = logic.review(output_directory, *inputs, my_templates=False)
    result = review.open("still")
    centrelines = {x.segment.syntax: x.centreline for x in result.labelling.segments}
    logic.measure(result, centrelines["6"][3], centrelines["6"][-3])
    logic.recordOcclusion(result, *centrelines["11"][len(centrelines["11"]) // 2])
    rejected = logic.measure(result, centrelines["7"][3], centrelines["7"][-3])
    logic.rejectLesion(result, rejected.number)
    result.segmentation.GetSegmentation().GetSegment("SYNTAX_5").SetName("culprit")
    result.table.AddColumn().SetName("Note")
    result.table.SetCellText(0, result.table.GetNumberOfColumns() - 1, "short")
    review.mark(reviewed=True)
    review.open("capture")
    review.mark(excluded=True)
    review.close()


if __name__ == "__main__":
    directory = Path(tempfile.mkdtemp())
    pixels = np.array([phantom.angiogram.pixels for phantom in beating_phantom(0, 3)])
    frames = np.array([Image.fromarray(frame).reduce(2) for frame in pixels])
    write_results(directory, frames)
    truth = write_model(directory) | write_scene(directory, frames)
    np.savez_compressed(directory / "truth.npz", **truth)
    if hasattr(Logic, "review"):
        write_review(directory)
    shutil.make_archive(sys.argv[1], "xztar", directory)
