"""The marks of a QCA sheet and of the charts."""

import re

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import pdist

from CoronaryMGMLib.angiogram import Spacing
from CoronaryMGMLib.results.lesions import Contour, Lesion
from CoronaryMGMLib.writing.charts import Chart
from CoronaryMGMLib.writing.qca_sheet import zoom_lesion

IMAGE = Image.new("L", (512, 400), 128)


def make_lesion(marks, row=200):
    """A horizontal vessel of 12 pixels, narrowed to 4 at section 20."""
    centres = np.c_[np.full(41, row), np.arange(100.0, 141)]
    diameters = 12 - 8 * np.exp(-(((np.arange(41) - 20) / 5) ** 2))
    contour = Contour(centres, np.tile([1.0, 0], (41, 1)), diameters, np.full(41, 12.0), marks)
    return Lesion(7, row, 120, 4, 12, 14, 1, contour=contour)


def parse_paths(drawing, style):
    paths = (data for path_style, data in drawing.paths if path_style == style)
    return [np.array(re.findall(r"(-?[\d.]+) (-?[\d.]+)", data), float) for data in paths]


@pytest.mark.parametrize("marks", [(2, 38), (19, 21), (20, 20)])
@pytest.mark.parametrize("row", [200, 3])
def test_labels_stay_apart_and_marks_stay_outside_the_vessel(marks, row):
    zoom = zoom_lesion(IMAGE, make_lesion(marks, row), None)
    labels = np.array([(text.x, text.y) for text in zoom.marks.texts])
    assert [text.content for text in zoom.marks.texts] == ["M", "P", "D"]
    assert pdist(labels).min() >= 19
    assert 7 < labels.min() < labels.max() < zoom.side - 7
    top, bottom = sorted(edge[0, 1] for edge in parse_paths(zoom.marks, "reference"))
    for tick in parse_paths(zoom.marks, "tick"):
        assert (tick[:, 1] < top).all() or (tick[:, 1] > bottom).all()


@pytest.mark.parametrize("column_mm", [0.25, 0.4])
def test_the_scale_bar_and_the_contour_share_one_scale(column_mm):
    zoom = zoom_lesion(IMAGE, make_lesion((2, 38)), Spacing(0.25, column_mm, "test"))
    (bar,), edges = parse_paths(zoom.scale_bar, "bar"), parse_paths(zoom.marks, "edge")
    bar_mm = float(zoom.scale_bar.texts[0].content.removesuffix(" mm"))
    minimal_diameter_mm = np.abs(edges[0] - edges[1])[:, 1].min() * bar_mm / np.ptp(bar[:, 0])
    assert minimal_diameter_mm == pytest.approx(1, abs=0.02)


def test_close_markers_of_a_chart_take_separate_lines():
    chart = Chart((0, 0), (100, 4), "distance")
    for distance in (50, 52, 90):
        chart.add_marker((distance, 3), "1: 70%")
    first, second, third = (text.y for text in chart.texts[-3:])
    assert first == third > second >= float(chart.view_box.split()[1]) + 11
