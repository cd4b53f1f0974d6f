"""Recovers what result directories of releases 0.1.0 to 0.3.0 did not store explicitly."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

from ..errors import CoronaryMGMError
from ..imaging.cine import Cine
from ..imaging.frames import blur_surroundings
from ..reading.masks import read_mask
from ..results.case_result import CaseOptions
from ..results.corrections import CaseCorrections, Corrections
from ..results.labelling import Labelling
from ..results.worklist import CaseSummary
from ..writing.overlay import to_uint8
from ..writing.tables import HEADERS, format_cell, list_case_rows, parse_csv
from .result_files import get_frame_result_name, read_document, read_labelling, read_result_json

_MIN_MATCHING_FRACTION = 0.85  # of the overlay's grey pixels; the rest outlines its captions
_ARCHIVE_DIRECTORY = "tables-0.3.0"


def overlay_matches_frame(directory: Path, name: str, frame: int, cine: Cine) -> bool:
    """Return whether the result `name`, which has no pixel hash, is of `frame` of `cine`.

    Its overlay holds the frame's grey values, either unchanged or blurred.
    """
    try:
        overlay = np.array(Image.open(directory / f"{name}.overlay.png").convert("RGB")).astype(int)
        pixels = cine.read_frame(frame).pixels
        vessels = read_mask(directory / f"{name}.seg.nrrd", pixels.shape, frame)
    except (OSError, CoronaryMGMError):
        return False
    if overlay.shape[:2] != pixels.shape:
        return False
    # Black borders are alike in all cines, and the blur hides what is far from the vessels.
    is_near_vessel = ndimage.maximum_filter(vessels, 7)
    is_grey = is_near_vessel & (np.ptp(overlay, axis=2) == 0) & (overlay[..., 0] > 0)
    return is_grey.any() and any(
        (np.abs(overlay[..., 0] - to_uint8(image))[is_grey] <= 1).mean() > _MIN_MATCHING_FRACTION
        for image in (pixels, blur_surroundings(pixels, vessels))
    )


def _recover_pins(labelling: Labelling) -> Corrections:
    """Pin the pixels of the nodes that the user named, and of painted patches with no node."""
    vessel_pixels = np.argwhere(labelling.labels)
    corrections = Corrections.create_empty(labelling.labels.shape)
    for label in (summary.segment.label for summary in labelling.segments if summary.pinned):
        pixels = vessel_pixels[labelling.labels[tuple(vessel_pixels.T)] == label]
        if nodes := [node for node in labelling.nodes if node.label == label]:
            is_pinned = np.concatenate([[node.pinned] * len(node.points) for node in nodes])
            nearest = KDTree(np.concatenate([node.points for node in nodes])).query(pixels)[1]
            pixels = pixels[is_pinned[nearest]]
        corrections.pins[tuple(pixels.T)] = label
    return corrections


def read_exported_corrections(directory: Path, result_names: Iterable[str]) -> CaseCorrections:
    """Return the corrections in those results that a release before 0.3.0 exported from Slicer.

    Such a result does not say whether its mask or its ostium was edited, so both are kept.
    """
    frames, spacing = {}, None
    for name in result_names:
        document = read_document(directory, name)
        if not document or document.summary.job or document.summary.pixels:
            continue
        if not (directory / f"{name}.seg.nrrd").exists():
            continue
        labelling = read_labelling(directory, name, document)
        row, column = labelling.ostium.tolist()
        frames[labelling.frame] = replace(
            _recover_pins(labelling), ostium=(row, column), mask=labelling.labels > 0
        )
        if labelling.spacing and labelling.spacing.is_user_calibration:
            spacing = labelling.spacing
    return CaseCorrections(frames, next(iter(frames)) if len(frames) == 1 else None, spacing)


def recover_masks(options: CaseOptions, labellings: Mapping[int, Labelling]) -> CaseOptions:
    """A version 1 result stored only the hash of its mask file. Its labels cover that mask."""
    if not options.mask_hash or options.masks:
        return options
    masked = {n: x for n, x in labellings.items() if options.all_frames or n == options.frame}
    pins = CaseCorrections({frame: _recover_pins(labelling) for frame, labelling in masked.items()})
    masks = {frame: labelling.labels > 0 for frame, labelling in masked.items()}
    return replace(options, masks=masks, mask_corrections=pins.without_frame_selection)


def is_unmodified_table(path: Path, cases: Sequence[CaseSummary]) -> bool:
    """Return whether `path` is a segment or lesion table with only values from the results.

    Earlier releases wrote other columns, and sometimes only the cases of the last command.
    """
    table = path.stem
    header, *rows = parse_csv(path.read_bytes()) or [[]]
    if not {"case", "frame", "calibration"} <= set(header) <= set(HEADERS.get(table, ())):
        return False
    actual, expected = defaultdict(list), defaultdict(list)
    for row in rows:
        actual["".join(row[:1]), "".join(row[1:2])].append(row)
    for case in cases:
        for cells in list_case_rows(case, table):
            expected[case.name, cells["frame"]].append(cells)
    for key, frame_rows in actual.items():
        if len(expected.get(key, ())) != len(frame_rows):
            return False
        name, frame = key
        data = read_result_json(path.parent, get_frame_result_name(name, int(frame)))
        data = data or read_result_json(path.parent, name) or {table: []}
        for row, cells, stored in zip(frame_rows, expected[key], data[table], strict=False):
            stored = {"study": data.get("study"), "edited": data.get("edited"), **stored}
            if row != [format_cell(stored[x]) if x in stored else cells[x] for x in header]:
                return False
    return True


def archive_unverifiable_files(
    directory: Path, cases: Sequence[CaseSummary], verified: set[str]
) -> None:
    """Move the study files of a 0.3.0 directory that has lost its manifest to a subdirectory.

    They cannot be compared with the results, and would otherwise stay outdated under their names.
    """
    key_results = (read_result_json(directory, case.result) or {} for case in cases)
    if not any(data.get("format_version") == 1 and "pixels" in data for data in key_results):
        return
    pages = (f"study_{case.key.study[1:]}.html" for case in cases if case.key.study)
    for name in {"studies.csv", "study_segments.csv", "index.html", *pages} - verified:
        target = directory / _ARCHIVE_DIRECTORY / name
        if (directory / name).is_file() and not target.exists():
            target.parent.mkdir(exist_ok=True)
            os.replace(directory / name, target)
