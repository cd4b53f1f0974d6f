"""Phantom angiograms for the Sample Data module and the tutorial."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from PIL import Image
from pydicom import Dataset
from pydicom.uid import XRayAngiographicImageStorage, generate_uid

from ..resources import RESOURCES
from .nodes import Node
from .packages import ensure_packages
from .volumes import add_volume

SAMPLES = {"CoronaryPhantomLeft": "left", "CoronaryPhantomRight": "right"}
_MAGNIFICATION = 1.4  # from the heart to the detector


def load_sample(name: str) -> Node:
    return add_volume(np.array(Image.open(RESOURCES / "Samples" / f"{name}.png")), name)


def write_sample_study(directory: str | Path, seed: int = 3) -> None:
    """Write five DICOM views of one phantom heart with lesions, and their subjects.csv."""
    ensure_packages()
    from ..phantom.study import make_phantom_study

    (patient_directory := Path(directory) / "phantom").mkdir(parents=True, exist_ok=True)
    for number, (side, phantom) in enumerate(make_phantom_study(seed).runs, 1):
        angiogram, dataset = phantom.angiogram, Dataset()
        assert angiogram.view and angiogram.spacing
        dataset.SOPClassUID, dataset.Modality = XRayAngiographicImageStorage, "XA"
        dataset.StudyInstanceUID = generate_uid(entropy_srcs=["CoronaryMGM phantom", str(seed)])
        dataset.SeriesInstanceUID = generate_uid()
        dataset.PositionerPrimaryAngle = round(angiogram.view.primary)
        dataset.PositionerSecondaryAngle = round(angiogram.view.secondary)
        dataset.ImagerPixelSpacing = [round(angiogram.spacing.mm * _MAGNIFICATION, 5)] * 2
        dataset.EstimatedRadiographicMagnificationFactor = _MAGNIFICATION
        dataset.set_pixel_data(angiogram.pixels, "MONOCHROME2", 8)
        dataset.save_as(patient_directory / f"{side}{number}.dcm", enforce_file_format=True)
    Path(directory, "subjects.csv").write_text("path,subject,visit\nphantom,007,baseline\n")


def _load_source(source: Any) -> Node:
    volume = load_sample(source.sampleName)
    slicer.util.setSliceViewerLayers(background=volume, fit=True)
    return volume


def register_samples() -> None:
    for name in SAMPLES:
        path = RESOURCES / "Samples" / f"{name}.png"
        importlib.import_module("SampleData").SampleDataLogic.registerCustomSampleDataSource(
            category="CoronaryMGM",
            sampleName=name,
            uris=path.as_uri(),
            fileNames=path.name,
            nodeNames=name,
            customDownloader=_load_source,
            thumbnailFileName=str(path),
        )
