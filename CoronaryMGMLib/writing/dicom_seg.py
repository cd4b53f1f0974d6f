"""A DICOM Segmentation that refers to its source frame. It carries the patient's identity."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from copy import copy
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid
from pydicom.valuerep import DSfloat

from .. import __version__
from ..errors import CoronaryMGMError
from ..reading.dicom_header import (
    get_frame_count,
    get_frame_header,
    get_positive_numbers,
    read_header,
)
from ..results.labelling import Labelling, SegmentSummary

# Type 2 in the Patient and General Study modules. They are copied as they are, since highdicom
# refuses values that hospitals write, such as the sex "U".
_IDENTITY_KEYWORDS = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime",
    "StudyID", "AccessionNumber", "ReferringPhysicianName",
)  # fmt: skip
_SPATIAL_KEYWORDS = (
    "NumberOfFrames", "PositionReferenceIndicator", "SharedFunctionalGroupsSequence",
    "PerFrameFunctionalGroupsSequence",
)  # fmt: skip


def _describe_segment(number: int, summary: SegmentSummary) -> hd.seg.SegmentDescription:
    segment = summary.segment
    return hd.seg.SegmentDescription(
        number,
        segment.title,
        codes.SCT.AnatomicalStructure,
        Code(segment.code, "SCT", segment.meaning),
        "SEMIAUTOMATIC" if summary.pinned else "AUTOMATIC",
        hd.AlgorithmIdentificationSequence(
            "CoronaryMGM", codes.DCM.ArtificialIntelligence, __version__
        ),
        display_color=hd.color.CIELabColor.from_rgb(*segment.colour),
    )


def _convert_to_planar_image(source: Dataset, frame: int, frame_of_reference_uid: str) -> None:
    """Make `source` a single anonymous frame in the plane in which Slicer shows it.

    A projection has no position in the patient, but dcmqi, Slicer's SEG reader, requires one. The
    plane therefore lies in a frame of reference of its own, with the spacing that ITK reads.
    """
    header = get_frame_header(source, frame)
    keywords = "ImagerPixelSpacing", "PixelSpacing"
    spacings = (get_positive_numbers(header, keyword, 2) for keyword in keywords)
    spacing = next(filter(None, spacings), [1.0, 1.0])
    for keyword in _SPATIAL_KEYWORDS:
        source.pop(keyword, None)
    for keyword in _IDENTITY_KEYWORDS:
        setattr(source, keyword, "")
    source.SOPClassUID = SecondaryCaptureImageStorage
    source.FrameOfReferenceUID = frame_of_reference_uid
    source.ImagePositionPatient, source.ImageOrientationPatient = [0, 0, 0], [1, 0, 0, 0, 1, 0]
    source.add_new("PixelSpacing", "DS", [DSfloat(value, auto_format=True) for value in spacing])
    source.SliceThickness = source.SpacingBetweenSlices = 1


def write_dicom_seg(path: Path, labelling: Labelling, source_paths: Sequence[Path]) -> None:
    """The source is one file, or one for each frame. All of a run's frames join one series."""
    with warnings.catch_warnings(action="ignore"):  # they quote header values
        source = read_header(source_paths[labelling.frame if len(source_paths) > 1 else 0])
        cine_uid = str(read_header(source_paths[0]).get("SOPInstanceUID"))
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"):
            if not source.get(keyword):
                raise CoronaryMGMError(f"DICOM SEG needs the source's {keyword}, which is missing")
        sop_class, is_run = source.SOPClassUID, get_frame_count(source) > 1
        identity = [copy(source[keyword]) for keyword in _IDENTITY_KEYWORDS if keyword in source]
        frame_of_reference_uid = generate_uid(entropy_srcs=["CoronaryMGM plane", cine_uid])
        _convert_to_planar_image(source, labelling.frame if is_run else 0, frame_of_reference_uid)
        planes = [labelling.labels == summary.segment.label for summary in labelling.segments]
        segmentation = hd.seg.Segmentation(
            [source],
            np.stack(planes, -1)[None],
            "BINARY",
            [_describe_segment(*entry) for entry in enumerate(labelling.segments, 1)],
            series_instance_uid=generate_uid(entropy_srcs=["CoronaryMGM", cine_uid]),
            series_number=9000,
            sop_instance_uid=hd.UID(),
            instance_number=labelling.frame + 1,
            manufacturer="CoronaryMGM",
            manufacturer_model_name="CoronaryMGM",
            software_versions=__version__,
            device_serial_number=labelling.provenance.model_id,
            content_label="CORONARY",
            series_description="Coronary segments (research use only)",
        )
        segmentation.SpecificCharacterSet = "ISO_IR 192"
        for element in identity:
            setattr(segmentation, element.keyword, element.value)
        for element in segmentation.iterall():
            if element.keyword in ("SourceImageSequence", "ReferencedInstanceSequence"):
                for reference in element.value:
                    reference.ReferencedSOPClassUID = sop_class
                    if is_run and element.keyword == "SourceImageSequence":
                        reference.ReferencedFrameNumber = labelling.frame + 1
        segmentation.save_as(path)
