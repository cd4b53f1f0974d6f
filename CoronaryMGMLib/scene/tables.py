"""Table and plot nodes. What the user writes in a column of their own is a note."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import numpy_to_vtk

from ..measuring.profiles import Profile
from ..results.labelling import Labelling
from ..results.notes import Notes, get_note_cells, set_note_cell
from .nodes import Node, add_node, find_nodes

# Column title in the table node: key in the result's row. Users' scripts read these titles.
_NAME_COLUMNS = {"Segment": "name", "SYNTAX": "syntax", "Artery": "artery"}
_SEGMENT_COLUMNS = _NAME_COLUMNS | {
    "Confidence": "confidence", "SYNTAX confidence": "syntax_confidence", "Uncertain": "uncertain",
    "Set by user": "set_by_user", "Length (px)": "length_px", "Length (mm)": "length_mm",
    "Diameter (px)": "mean_diameter_px", "Diameter (mm)": "mean_diameter_mm",
    "Minimal (px)": "minimal_diameter_px", "Minimal (mm)": "minimal_diameter_mm",
    "Worst stenosis (%)": "worst_stenosis", "Measurement": "measurement",
}  # fmt: skip
_LESION_COLUMNS = _NAME_COLUMNS | {
    "Stenosis (%)": "percent_diameter", "Row": "row", "Column": "column",
    "Minimal (px)": "minimal_diameter_px", "Reference (px)": "reference_diameter_px",
    "Length (px)": "length_px", "Minimal (mm)": "minimal_diameter_mm",
    "Reference (mm)": "reference_diameter_mm", "Length (mm)": "length_mm",
    "Lesion": "lesion", "Confidence": "confidence", "Verdict": "verdict",
    "Set by user": "set_by_user",
}  # fmt: skip
_COLUMNS = {"segments": _SEGMENT_COLUMNS, "lesions": _LESION_COLUMNS}
_KEY_COLUMNS = {"segments": ("Segment",), "lesions": ("Row", "Column")}  # identify a row
_PLOT_ATTRIBUTE = "CoronaryMGM.Plot"


def _get_rows(labelling: Labelling, kind: str) -> list[Mapping[str, Any]]:
    if kind == "segments":
        return [summary.row() for summary in labelling.segments]
    return [
        lesion.columns(labelling.spacing) | {"set_by_user": ", ".join(lesion.set_by_user)}
        for lesion in labelling.lesions
    ]


def _get_titles(node: Node) -> list[str]:
    table = node.GetTable()
    return [table.GetColumnName(index) for index in range(table.GetNumberOfColumns())]


def _normalize_cell(value: Any) -> str:
    """A table returns numbers as text, with or without a trailing '.0'."""
    return str(value).removesuffix(".0")


def read_notes(node: Node, labelling: Labelling, kind: str, notes: Notes) -> Notes:
    """Return `notes`, which the table showed last, with the user's changes in `node`."""
    titles, columns, key_titles = _get_titles(node), _COLUMNS[kind], _KEY_COLUMNS[kind]
    note_cells = get_note_cells(labelling, kind, notes)
    row_indices = {
        tuple(_normalize_cell(row[columns[title]]) for title in key_titles): index
        for index, row in enumerate(_get_rows(labelling, kind))
    }
    for table_row in range(node.GetNumberOfRows()):
        cells = {title: node.GetCellText(table_row, column) for column, title in enumerate(titles)}
        index = row_indices.get(tuple(_normalize_cell(cells.get(title)) for title in key_titles))
        if index is None:
            continue
        for title in {**cells, **note_cells[index]}:
            text = cells.get(title, "")
            if title not in columns and text != note_cells[index].get(title, ""):
                notes = set_note_cell(notes, labelling, kind, index, title, text)
    return notes


def fill_table(node: Node, labelling: Labelling, kind: str, notes: Notes) -> None:
    """Show the "segments" or "lesions" of `labelling`, followed by the user's columns."""
    rows, note_cells = _get_rows(labelling, kind), get_note_cells(labelling, kind, notes)
    columns = {
        title: ["" if row[key] is None else row[key] for row in rows]
        for title, key in _COLUMNS[kind].items()
    }
    for title in (*_get_titles(node), *(title for cells in note_cells for title in cells)):
        columns.setdefault(title, [cells.get(title, "") for cells in note_cells])
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for title, values in columns.items():
            is_numeric = title in _COLUMNS[kind] and all(isinstance(v, float) for v in values)
            column = vtk.vtkDoubleArray() if is_numeric else vtk.vtkStringArray()
            column.SetName(title)
            for value in values:
                text = ("no", "yes")[value] if isinstance(value, bool) else str(value)
                column.InsertNextValue(value if is_numeric else text)
            node.GetTable().AddColumn(column)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.GetTable().Modified()


def _ensure_plot_node(kind: str, name: str) -> Node:
    for node in find_nodes(kind, _PLOT_ATTRIBUTE):
        if node.GetAttribute(_PLOT_ATTRIBUTE) == name:
            return node
    node = add_node(kind, name)
    node.SetAttribute(_PLOT_ATTRIBUTE, name)
    return node


def plot_profile(profile: Profile) -> Node:
    """Show `profile` in the chart node that all results share, and return that node."""
    table = _ensure_plot_node("Table", "Diameter profile")
    chart = _ensure_plot_node("PlotChart", "Diameter plot")
    columns = {
        "Distance": profile.distances,
        "Lumen": profile.diameters,
        "Reference": profile.references,
    }
    with slicer.util.NodeModify(table):
        table.RemoveAllColumns()
        for name, values in columns.items():
            column = numpy_to_vtk(values, deep=True)
            column.SetName(name)
            table.GetTable().AddColumn(column)
        table.GetTable().Modified()
    colours = {"Lumen": np.divide(profile.segment.colour, 320), "Reference": np.full(3, 0.4)}
    for name, colour in colours.items():
        series = _ensure_plot_node("PlotSeries", name)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetPlotType(series.PlotTypeScatter)
        series.SetXColumnName("Distance")
        series.SetYColumnName(name)
        series.SetMarkerStyle(series.MarkerStyleNone)
        series.SetLineStyle(series.LineStyleSolid if name == "Lumen" else series.LineStyleDash)
        series.SetColor(*colour)
        if not chart.HasPlotSeriesNodeID(series.GetID()):
            chart.AddAndObservePlotSeriesNodeID(series.GetID())
    chart.SetTitle(profile.title)
    chart.SetXAxisTitle(f"Distance ({profile.unit})")
    chart.SetYAxisTitle(f"Diameter ({profile.unit})")
    return chart
