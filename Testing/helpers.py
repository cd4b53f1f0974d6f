"""Small tools that several test files share."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from pydicom import Dataset
from pydicom.uid import XRayAngiographicImageStorage, generate_uid
from scipy.ndimage import grey_closing

from CoronaryMGMLib.anatomy import SEGMENTS
from CoronaryMGMLib.case.session import CaseSession
from CoronaryMGMLib.cli import main
from CoronaryMGMLib.reading.sources import Inventory
from CoronaryMGMLib.results.case_result import CaseOptions, CaseRequest
from CoronaryMGMLib.results.corrections import CaseCorrections
from CoronaryMGMLib.results.document import ResultDocument
from CoronaryMGMLib.results.worklist import CaseSummary
from CoronaryMGMLib.storage.case_index import summarize_result
from CoronaryMGMLib.storage.case_store import CaseStore
from CoronaryMGMLib.storage.inputs import identify_input
from CoronaryMGMLib.storage.result_store import ResultStore

ROOT = Path(__file__).resolve().parent.parent
ARTERY_OF = np.array(["", *(segment.artery for segment in SEGMENTS)])
PATIENT = {"PatientName": "Secret^Name", "PatientID": "SECRET-42", "PatientBirthDate": "19020304"}


def draw_tubes(*lines, size=256):
    """A label map from (label, width, (row, column), (row, column), ...)."""
    image = Image.new("L", (size, size))
    for label, width, *points in lines:
        ImageDraw.Draw(image).line([point[::-1] for point in points], label, width, "curve")
    return np.array(image)


def compute_labelled_fraction(labels, truth, artery, name=None):
    """Return the fraction of `artery`'s true pixels that are labelled `name` or `artery`."""
    return (ARTERY_OF[labels][ARTERY_OF[truth] == artery] == (name or artery)).mean()


def create_item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def write_dicom(path, pixels, photometric="MONOCHROME2", **tags):
    dataset = Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = XRayAngiographicImageStorage, generate_uid()
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = generate_uid(), generate_uid()
    dataset.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    for keyword, value in ({"Modality": "XA"} | PATIENT | tags).items():
        setattr(dataset, keyword, value)
    dataset.save_as(path, enforce_file_format=True)
    return path


def make_filling_cine(frame, fill_fractions=(0, 0.3, 1, 0.5)):
    """Frames in which the contrast comes and goes."""
    empty = grey_closing(frame, 25).astype(float)
    return np.array([empty + fraction * (frame - empty) for fraction in fill_fractions]).astype(
        np.uint8
    )


def label_all_frames(labeller, cine, masks=None, corrections=None):
    """Return the labellings of `--all-frames`. `masks` and `corrections` are keyed by frame."""
    options = CaseOptions(frame=0, all_frames=True, masks=masks or {})
    request = CaseRequest(CaseCorrections(corrections or {}), options)
    return list(labeller.label_case(cine, request).labellings.values())


def run_cli(*arguments):
    return main([str(argument) for argument in arguments])


def open_session(input_path, output_directory, reader=None, store=None):
    """Return a session on an input's stored result, and the `CaseStore` to save it in."""
    store = store or ResultStore(output_directory)
    (source,) = Inventory.from_paths([input_path]).sources
    opened = identify_input(source, store.root)
    case = store.root.names.resolve_name(opened.case, opened.cine)
    case_store = CaseStore.from_input(store, replace(opened, case=case))
    return CaseSession.open(opened.cine, case_store, reader), case_store


def get_point(labelling, syntax):
    """Return the row and the column of the middle of a segment."""
    (summary,) = (x for x in labelling.segments if x.segment.syntax == syntax)
    return tuple(summary.middle.tolist())


def list_file_names(directory):
    """Return the sorted names in `directory`, without hidden ones."""
    return sorted(path.name for path in directory.glob("[!.]*"))


def read_table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def read_result(directory, name):
    return json.loads((directory / f"{name}.json").read_text())


def read_file_contents(directory, pattern="[!.]*.*"):
    return {path.name: path.read_bytes() for path in directory.glob(pattern)}


def list_case_names(directory):
    return sorted({row["case"] for row in read_table(directory / "segments.csv")})


def rename_in_file(path, old, new):
    path.write_bytes(path.read_bytes().replace(f"Name:={old}".encode(), f"Name:={new}".encode()))


def summarize_labelling(name, labelling):
    """Return the CaseSummary that a result directory would list for `labelling`."""
    summary = summarize_result(ResultDocument.from_labelling(labelling, pixels=name))
    return CaseSummary(name, name, {summary.frame: summary}, summary.frame)
