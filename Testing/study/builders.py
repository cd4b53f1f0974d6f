"""Schematic trees with lesions, for tests that need no network."""

from dataclasses import replace
from hashlib import sha256

import numpy as np

from CoronaryMGMLib.anatomy import BY_SYNTAX
from CoronaryMGMLib.angiogram import Angiogram, Spacing
from CoronaryMGMLib.imaging.cine import Cine
from CoronaryMGMLib.results.case_result import CaseRequest, CaseResult
from CoronaryMGMLib.results.labelling import Labelling, NamedNode, Provenance
from CoronaryMGMLib.results.lesions import Contour, Lesion
from CoronaryMGMLib.storage.case_store import CaseStore
from CoronaryMGMLib.storage.cases import CaseId
from CoronaryMGMLib.study.study import Study
from Testing.helpers import summarize_labelling

PIXEL_MM, SIDE = 0.5, 320
# By SYNTAX number: the parent, and the length in mm and the heading in degrees of each leg.
LEFT = {
    "5": (None, (12, 0)),
    "6": ("5", (24, 0)),
    "7": ("6", (40, 0)),
    "8": ("7", (50, 0)),
    "9": ("6", (40, 45)),
    "11": ("5", (24, 85)),
    "13": ("11", (50, 85)),
    "12a": ("11", (45, 5)),
}
RIGHT = {
    "1": (None, (35, 60)),
    "2": ("1", (35, 60)),
    "3": ("2", (35, 30)),
    "4": ("3", (40, 60)),
    "16": ("3", (35, -20)),
}


def omit(tree, *numbers):
    return {number: legs for number, legs in tree.items() if number not in numbers}


def make_lesion(node, number, offset_mm, percent, length_mm=4, verdict="candidate"):
    """Return a lesion whose full `percent` extends over `length_mm` of the node's polyline."""
    index, reference = round(offset_mm / PIXEL_MM), node.references[0]
    row, column = node.points[index].tolist()
    if percent is None or percent == 100:
        sizes = (None, None) if percent is None else (0.0, reference)
        verdict = "occluded" if percent else verdict
        return Lesion(node.label, row, column, *sizes, None, number, verdict=verdict)
    direction = node.points[1] - node.points[0]
    steps = np.linspace(-0.5, 0.5, 9) * length_mm / PIXEL_MM
    minimal = reference * (1 - percent / 100)
    contour = Contour(
        node.points[index] + np.outer(steps, direction / np.hypot(*direction)),
        np.tile([1.0, 0], (9, 1)),
        np.full(9, minimal),
        np.full(9, reference),
        (0, 8),
    )
    sizes = minimal, reference, length_mm / PIXEL_MM
    return Lesion(node.label, row, column, *sizes, number, 0.9, verdict, contour=contour)


def make_labelling(tree, *lesions, scale=1, diameters_mm=None, pinned=(), is_calibrated=True):
    """Each of `lesions` is a SYNTAX number and the further arguments of `make_lesion`.

    `scale` foreshortens all lengths and offsets.
    """
    nodes, labels = {}, np.zeros((SIDE, SIDE), np.uint8)
    for number, (parent, *legs) in tree.items():
        points = [nodes[parent].points[-1] if parent else np.array([60.0, 20])]
        for length_mm, heading in legs:
            step = np.array([np.sin(np.radians(heading)), np.cos(np.radians(heading))])
            points += [points[-1] + n * step for n in range(1, int(length_mm * scale * 2) + 1)]
        diameters = np.full(len(points), (diameters_mm or {}).get(number, 3) / PIXEL_MM)
        label, parent_index = BY_SYNTAX[number].label, list(tree).index(parent) if parent else -1
        nodes[number] = NamedNode(
            np.array(points), diameters / 2, parent_index, label, 0.9, 0.9, number in pinned
        )
        nodes[number] = replace(nodes[number], diameters=diameters, references=diameters)
        labels[tuple(np.round(points[1:]).astype(int).T)] = label
    return Labelling(
        labels,
        tuple(nodes.values()),
        (),
        0,
        None,
        Spacing(PIXEL_MM, PIXEL_MM, "test") if is_calibrated else None,
        Provenance("model", "library", "whole", 3, "cpu"),
        tuple(
            make_lesion(nodes[syntax], number, offset_mm * scale, *arguments)
            for number, (syntax, offset_mm, *arguments) in enumerate(lesions, 1)
        ),
    )


def make_study(*labellings):
    """The cases are named a, b, c and so on."""
    return Study("s", [summarize_labelling(chr(97 + n), x) for n, x in enumerate(labellings)])


def store_labelling(store, name, labelling, study="s1"):
    """Write `labelling` as the result of a blank cine."""
    pixels, frame = np.full((SIDE, SIDE), 128, np.uint8), labelling.frame
    cine = Cine(frame + 1, lambda index: Angiogram(pixels, frame=index))
    store.open()
    case = CaseId(name, sha256(name.encode()).hexdigest()[:16], study)
    CaseStore(store, case).write_result(cine, CaseRequest(), CaseResult({frame: labelling}, frame))
