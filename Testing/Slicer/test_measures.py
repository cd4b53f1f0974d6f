import numpy as np
import pytest
import slicer

from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.scene.markups import get_calibration_line
from CoronaryMGMLib.scene.volumes import add_volume
from Testing.helpers import read_table, run_cli, save_image

from . import nodes


@pytest.fixture
def volume(stenosed):
    node = add_volume(stenosed.angiogram.pixels, "vessel")
    node.SetSpacing(0.7, 0.7, 33)  # no calibration
    return node


@pytest.fixture
def mask(volume, stenosed):
    return nodes.add_mask(volume, stenosed.labels[None] > 0)


def read_cell(table, title):
    return table.GetCellText(0, table.GetColumnIndex(title))


def test_a_lesion_has_a_marker_and_a_row_that_keeps_the_users_note(logic, volume, mask, stenosed):
    result = logic.process(volume, mask)
    points = stenosed.traces[0].points
    marker = result.plane.from_ras(tuple(result.lesions.GetNthControlPointPosition(0)))
    assert marker == pytest.approx(points[len(points) // 2], abs=4)
    assert float(read_cell(result.lesion_table, "Stenosis (%)")) == pytest.approx(60, abs=5)
    assert read_cell(result.lesion_table, "Reference (mm)") == ""
    result.lesion_table.AddColumn().SetName("Note")
    result.lesion_table.SetCellText(0, result.lesion_table.GetColumnIndex("Note"), "calcified")
    logic.setPixelSize(volume, 0.25)
    logic.matchAgain(result)
    assert float(read_cell(result.lesion_table, "Reference (mm)")) == pytest.approx(3.5, abs=0.15)
    assert read_cell(result.lesion_table, "Note") == "calcified"
    with pytest.raises(CoronaryMGMError, match="needs the DICOM file"):
        logic.export(result, "unused", dicom_seg=True)


def test_calibrating_and_plotting_in_the_panel(
    red, ui, panel, volume, mask, wait_until_idle, tmp_path
):
    ui.maskSelector.setCurrentNode(mask)
    ui.applyButton.click()
    wait_until_idle()
    assert ui.lesionsTable.item(0, 3).text().endswith(" px")
    ui.calibrateButton.click()
    assert "draw a line" in wait_until_idle()
    ui.lineButton.click()
    assert slicer.modules.markups.logic().GetActiveListID() == get_calibration_line(volume).GetID()
    ends = panel.result.plane.to_ras(np.array([[40, 40], [44.8, 46.4]]))  # 8 pixels for 6 F
    slicer.util.updateMarkupsControlPointsFromArray(get_calibration_line(volume), ends)
    ui.calibrateButton.click()
    wait_until_idle()
    assert ui.scaleText.text == "0.250 mm a pixel, from user calibration."

    titles = [ui.resultsTable.item(row, 0).text() for row in range(ui.resultsTable.rowCount)]
    ui.resultsTable.selectRow(titles.index(ui.lesionsTable.item(0, 0).text().removeprefix("1: ")))
    ui.plotButton.click()
    (chart,) = slicer.util.getNodesByClass("vtkMRMLPlotChartNode")
    lumen = slicer.util.arrayFromTableColumn(chart.GetNthPlotSeriesNode(0).GetTableNode(), "Lumen")
    assert (chart.GetYAxisTitle(), np.nanmin(lumen)) == (
        "Diameter (mm)",
        pytest.approx(1.4, abs=0.25),
    )

    nodes.save_and_reload(tmp_path)
    ui.rematchButton.click()
    wait_until_idle()
    assert ui.lesionsTable.item(0, 3).text().endswith(" mm")
    ui.uncalibrateButton.click()
    wait_until_idle()
    assert ui.scaleText.text.startswith("Not calibrated")


def test_a_readers_lesions_survive_a_rerun_and_reach_the_table(logic, left, tmp_path):
    path = save_image(tmp_path / "in/case.png", left.angiogram.pixels)
    result = logic.process(add_volume(left.angiogram.pixels, "case"))
    lines = {summary.segment.syntax: summary.centreline for summary in result.labelling.segments}
    lesion = logic.measure(result, lines["7"][10], lines["7"][-10])
    assert (lesion.verdict, lesion.set_by_user) == ("measured", ("ends",))
    assert lesion.percent < 25 and logic.showLesion(result, lesion.number)
    index = len(lesion.contour.centres) // 2
    wall = lesion.contour.centres[index] + 0.5 * lesion.contour.normals[index]
    assert logic.moveEdge(result, lesion.number, *wall).percent > lesion.percent + 15
    assert logic.recordOcclusion(result, *lines["9"][-1]).percent == 100
    logic.rejectLesion(result, logic.measure(result, lines["13"][5], lines["13"][-5]).number)
    logic.export(result, output_directory := tmp_path / "out")
    assert run_cli("label", path, "--out", output_directory, "-m", 2) == 0
    rows = [
        (x["syntax"], x["verdict"], x["set_by_user"])
        for x in read_table(output_directory / "lesions.csv")
    ]
    assert rows == [("7", "accepted", "ends; edges"), ("9", "occluded", "occlusion")]
    (study,) = logic.studies(output_directory)
    assert study.segments["9"].state == "occluded"


def test_clicks_in_the_panel_measure_and_calibrate(red, widget, ui, panel, left, wait_until_idle):
    widget.enter()
    ui.inputSelector.setCurrentNode(add_volume(left.angiogram.pixels, "tree"))
    ui.applyButton.click()
    wait_until_idle()
    result = panel.result
    line = next(x.centreline for x in result.labelling.segments if x.segment.syntax == "7")
    ui.measureButton.click()
    for world in result.plane.to_ras(line[[10, -10]]):
        red.click(world)
    wait_until_idle()
    (lesion,) = result.labelling.lesions
    edges = next(
        x
        for x in slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")
        if "dge" in x.GetName() and not x.GetLocked()
    )
    middle = lesion.contour.centres[
        np.hypot(
            *(
                lesion.contour.centres
                - result.plane.from_ras(tuple(edges.GetNthControlPointPosition(3)))
            ).T
        ).argmin()
    ]
    edges.SetNthControlPointPosition(3, *result.plane.to_ras(middle[None])[0])
    edges.InvokeEvent(edges.PointEndInteractionEvent)
    wait_until_idle()
    assert result.labelling.lesions[0].percent > lesion.percent + 15
    ui.rejectLesionButton.click()
    wait_until_idle()
    assert not result.labelling.lesions

    (catheter,) = (trace for trace in left.traces if trace.tube.kind == "catheter")
    index = 160  # on its straight shaft
    ui.catheterButton.click()
    red.click(result.plane.to_ras(catheter.points[None, index])[0])
    wait_until_idle()
    spacing = result.labelling.spacing
    assert spacing.source == "user calibration on a 6 F catheter"
    assert 2 / spacing.mm == pytest.approx(2 * catheter.radii[index], rel=0.06)


@pytest.fixture
def selected_lesion(red, widget, ui, panel, inline_worker, mask, wait_until_idle):
    widget.enter()
    ui.maskSelector.setCurrentNode(mask)
    ui.applyButton.click()
    wait_until_idle()
    ui.lesionsTable.selectRow(0)
    return panel.lesions.selected_lesion


def test_selecting_a_lesion_zooms_and_leaves_its_lumen_visible(red, ui, panel, selected_lesion):
    def is_lumen_grey():
        positions = panel.result.plane.to_ras(selected_lesion.contour.centres)
        xy_to_ras = slicer.util.arrayFromVTKMatrix(red.node.GetXYToRAS())
        x, y, *_ = np.linalg.solve(xy_to_ras, np.c_[positions, np.ones(len(positions))].T)
        return np.ptp(red.render()[red.size - 1 - y.astype(int), x.astype(int)], axis=1) < 8

    zoomed_width = red.node.GetFieldOfView()[0]
    assert is_lumen_grey().all()
    ui.wholeFrameButton.click()
    assert red.node.GetFieldOfView()[0] > 2 * zoomed_width
    assert not is_lumen_grey().any()


def test_measuring_a_lesion_again_replaces_it(red, ui, panel, selected_lesion, wait_until_idle):
    ui.acceptLesionButton.click()
    wait_until_idle()
    for indices in ([0, -1], [3, -3]):
        ui.measureButton.click()
        for position in panel.result.plane.to_ras(selected_lesion.contour.centres[indices]):
            red.click(position)
        wait_until_idle()
        assert ui.lesionsTable.rowCount == 1
        assert panel.lesions.selected_lesion.set_by_user == ("ends",)
        assert panel.lesions.selected_lesion.percent == pytest.approx(60, abs=5)


def test_dragging_a_reference_handle_keeps_the_lesion_selected(
    red, panel, selected_lesion, wait_until_idle
):
    red.render()  # handles are picked where they were last rendered
    red.click(slicer.util.getNode("Reference handles").GetNthControlPointPositionWorld(0), drag=2)
    wait_until_idle()
    assert panel.lesions.selected_lesion.set_by_user == ("reference",)
    assert panel.lesions.selected_lesion.percent == pytest.approx(selected_lesion.percent, abs=3)
