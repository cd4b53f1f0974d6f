"""A study's page: its scores with the origin of each point, its views, lesions and segments."""

from __future__ import annotations

from ..anatomy import TRUNKS
from ..study.study import Study, get_case_side
from ..study.syntax import SIGNIFICANT_PERCENT, classify_score
from ..study.tables import list_frame_counts
from . import formatting
from .templates import render_template

# Each segment's start, control point and end in the diagram.
_CURVES = {
    "1": (170, 30, 110, 30, 80, 75),
    "2": (80, 75, 45, 135, 55, 200),
    "3": (55, 200, 70, 255, 130, 255),
    "4": (130, 255, 150, 300, 195, 325),
    "16": (130, 255, 170, 235, 225, 235),
    "16a": (165, 242, 175, 270, 200, 288),
    "16b": (195, 237, 205, 255, 228, 272),
    "16c": (225, 235, 238, 240, 250, 255),
    "5": (240, 30, 265, 28, 295, 40),
    "6": (295, 40, 335, 25, 380, 45),
    "7": (380, 45, 445, 75, 470, 150),
    "8": (470, 150, 495, 240, 465, 320),
    "9": (380, 45, 395, 90, 392, 140),
    "9a": (403, 58, 415, 100, 414, 135),
    "10": (440, 96, 448, 150, 438, 200),
    "10a": (464, 135, 468, 190, 456, 240),
    "11": (295, 40, 285, 80, 285, 125),
    "12": (295, 40, 345, 70, 362, 125),
    "12a": (285, 125, 330, 130, 375, 175),
    "12b": (286, 160, 325, 170, 365, 210),
    "13": (285, 125, 285, 200, 300, 270),
    "14": (289, 200, 325, 210, 360, 245),
    "14a": (293, 230, 325, 240, 352, 275),
    "14b": (297, 255, 320, 270, 340, 300),
    "15": (300, 270, 300, 305, 325, 330),
}


def render_study_page(study: Study) -> bytes:
    cases, segments = sorted(study.cases, key=get_case_side), study.segments.values()
    return render_template(
        "study.html",
        title=study.title,
        study=study,
        cases=cases,
        basis=formatting.describe_basis(study),
        failure_rows=[
            (None, (x.name, "passed over" if x.passed_over else "failed", x.cause))
            for x in study.failures
        ],
        lesion_headings=formatting.STUDY_LESION_HEADINGS,
        lesion_rows=[
            (x, formatting.format_study_lesion_cells(x), study.compute_gensini_points(x))
            for x in study.lesions
        ],
        frame_count_headings=formatting.FRAME_COUNT_HEADINGS,
        frame_count_rows=[
            (None, (case.name, *formatting.format_frame_count_cells(count)))
            for case in cases
            for count in list_frame_counts(case)
        ],
        segment_headings=formatting.STUDY_HEADINGS,
        segment_rows=[(x.segment, formatting.format_study_cells(x)) for x in segments],
        diagram=[(x, _CURVES[x.segment.syntax]) for x in segments],
        trunks=TRUNKS,
        significant_percent=SIGNIFICANT_PERCENT,
        classify_score=classify_score,
        describe_stenosis=formatting.describe_stenosis,
    )
