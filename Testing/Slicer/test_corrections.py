"""No edit is lost, in the scene or on its way through a result folder."""

import shutil

import numpy as np
import pytest
import slicer

from CoronaryMGMLib.anatomy import BY_SYNTAX
from CoronaryMGMLib.pipeline import Labeller
from CoronaryMGMLib.reading import read_labels
from CoronaryMGMLib.reading.masks import SegmentationFile
from CoronaryMGMLib.scene import CineResult
from CoronaryMGMLib.scene.volumes import add_volume
from Testing.helpers import (
    list_case_names,
    read_file_contents,
    read_result,
    read_table,
    run_cli,
    save_image,
    write_dicom,
)

from . import nodes

RAMUS, SHAPE = BY_SYNTAX["12"].label, (256, 256)
IMAGE_MATRIX = np.diag([-1.0, -1, 1, 1])


@pytest.fixture
def volume(small):
    return add_volume(small[0], "case")


@pytest.fixture
def result(logic, volume):
    return logic.process(volume)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


def create_patch(top=240, left=10):
    mask = np.zeros((1, *SHAPE), bool)
    mask[0, top : top + 4, left : left + 50] = True
    return mask


def test_a_batch_keeps_what_was_corrected_and_exported(
    logic, result, volume, small, output_directory, tmp_path
):
    path = save_image(tmp_path / "IM7.png", small[0])
    assert run_cli("label", path, "--out", output_directory) == 0
    renamed, erased = (nodes.get_segment_mask(result, syntax)[0] for syntax in ("11", "8"))
    calcium = nodes.get_segment_mask(result, "6") | create_patch()
    logic.rename(result, "11", "RI")
    nodes.get_segment(result, "6").SetName("culprit é")
    result.segmentation.GetSegmentation().RemoveSegment("SYNTAX_8")
    nodes.add_segment(result, "calcium", calcium)
    nodes.add_segment(result, "stent", create_patch(200))
    nodes.write_note(result.table, 0, "=short")
    logic.setPixelSize(volume, 0.4)
    logic.export(result, output_directory)
    for options in ((), ("--extent", "focus", "--pixel-mm", 0.2)):
        assert list_case_names(output_directory) == ["IM7"]
        assert run_cli("label", path, "--out", output_directory, *options) == 0
        labels = read_labels(output_directory / "IM7.seg.nrrd", SHAPE)
        assert (labels[renamed] == RAMUS).all()
        assert not labels[erased | create_patch()[0]].any()
        rows = {row["syntax"]: row for row in read_table(output_directory / "segments.csv")}
        assert (rows["12"]["set_by_user"], rows["6"]["user_name"]) == ("True", "culprit é")
        assert (rows["5"]["notes"], read_result(output_directory, "IM7")["spacing"]["row_mm"]) == (
            "Note: =short",
            0.4,
        )
    load = slicer.modules.segmentations.logic().LoadSegmentationFromFile
    assert (
        load(str(output_directory / "IM7.seg.nrrd"))
        .GetSegmentation()
        .GetSegmentIdBySegmentName("culprit é")
    )
    user_segmentation = load(str(output_directory / "IM7.own.seg.nrrd"))
    key = user_segmentation.GetSegmentation().GetSegmentIdBySegmentName("calcium")
    np.testing.assert_array_equal(
        slicer.util.arrayFromSegmentBinaryLabelmap(user_segmentation, key, volume) > 0, calcium
    )


def test_two_volumes_of_one_name_are_two_cases(logic, small, output_directory):
    for frame in small[:2]:
        before = read_file_contents(output_directory, "1_ Coro.*")
        logic.export(logic.process(add_volume(frame, "1: Coro")), output_directory)
    assert read_file_contents(output_directory, "1_ Coro.*") == before
    assert len(list_case_names(output_directory)) == 2


def test_an_export_keeps_another_readers_corrections_and_may_withdraw_its_own(
    logic, result, small, output_directory
):
    first = nodes.get_segment_mask(result, "11")[0]
    logic.rename(result, "11", "RI")
    nodes.write_note(result.table, 0, "first")
    logic.export(result, output_directory)
    other = logic.process(add_volume(small[0], "second reader"))
    nodes.add_segment(other, "calcium", create_patch())
    logic.export(other, output_directory)
    assert (read_labels(output_directory / "case.seg.nrrd", SHAPE)[first] == RAMUS).all()
    logic.rename(other, "RI", "OM1")
    nodes.write_note(other.table, 0, "")
    logic.export(other, output_directory)
    logic.export(result, output_directory)  # its pin is the older one
    assert (
        read_labels(output_directory / "case.seg.nrrd", SHAPE)[first] == BY_SYNTAX["12a"].label
    ).all()
    assert result.segmentation.GetSegmentation().GetSegmentIdBySegmentName("calcium")


def test_a_note_that_is_deleted_stays_deleted(logic, result, output_directory):
    for text in ("first", ""):
        nodes.write_note(result.table, 0, text)
        logic.export(result, output_directory)
        assert read_table(output_directory / "segments.csv")[0]["notes"] == (
            text and f"Note: {text}"
        )


def test_an_export_during_a_batch_is_not_overwritten(
    logic, result, small, output_directory, tmp_path, monkeypatch
):
    label_case, renamed = Labeller.label_case, nodes.get_segment_mask(result, "11")[0]
    logic.rename(result, "11", "RI")

    def export_meanwhile(*arguments):
        monkeypatch.setattr(Labeller, "label_case", label_case)
        logic.export(result, output_directory)
        return label_case(*arguments)

    monkeypatch.setattr(Labeller, "label_case", export_meanwhile)
    assert (
        run_cli("label", save_image(tmp_path / "case.png", small[0]), "--out", output_directory)
        == 0
    )
    assert (read_labels(output_directory / "case.seg.nrrd", SHAPE)[renamed] == RAMUS).all()


def test_a_given_mask_and_chosen_frames_outlive_the_batch(
    logic, small, left, output_directory, tmp_path
):
    volume, mask = (
        slicer.util.addVolumeFromArray(small, IMAGE_MATRIX, "run"),
        np.zeros(small.shape, bool),
    )
    mask[2] = left.labels[::2, ::2] > 0
    logic.export(logic.process(volume, frame=0), output_directory)
    logic.export(logic.process(volume, nodes.add_mask(volume, mask)), output_directory)
    for _ in range(2):
        assert {row["frame"] for row in read_table(output_directory / "segments.csv")} == {"0", "2"}
        assert read_result(output_directory, "run")["frame"] == 2
        np.testing.assert_array_equal(
            read_labels(output_directory / "run.seg.nrrd", SHAPE) > 0, mask[2]
        )
        assert (
            run_cli("label", write_dicom(tmp_path / "run.dcm", small), "--out", output_directory)
            == 0
        )


def test_a_note_stays_with_its_vessel(logic, result):
    rows = [summary.segment.syntax for summary in result.labelling.segments]
    nodes.write_note(result.table, rows.index("11"), "ectatic")
    nodes.write_note(result.table, rows.index("6"), "calcified")
    logic.rename(result, "11", "RI")
    logic.matchAgain(result)
    assert nodes.read_notes(result.table) == {"12": "ectatic", "6": "calcified"}
    logic.rename(result, "6", "6")
    logic.rename(result, "RI", "6")
    logic.matchAgain(result)
    assert sorted(nodes.read_notes(result.table)["6"].split("; ")) == ["calcified", "ectatic"]


def test_corrections_outlive_the_segmentation(scene, logic, result, volume):
    renamed = nodes.get_segment_mask(result, "11")
    logic.rename(result, "11", "RI")
    scene.RemoveNode(result.segmentation)
    assert nodes.get_segment_mask(logic.process(volume), "12")[renamed].all()
    logic.discard(result)
    assert not any(summary.pinned for summary in logic.process(volume).labelling.segments)


@pytest.mark.parametrize("name", ["Segment_1", "calcium"])
def test_a_new_segment_does_not_take_the_name_of_the_term_it_inherits(logic, result, name):
    key = nodes.add_segment(result, name, create_patch())
    segment = result.segmentation.GetSegmentation().GetSegment(key)
    segment.SetTag("TerminologyEntry", BY_SYNTAX["4"].tags["TerminologyEntry"])
    labelling = logic.matchAgain(result).labelling
    assert not any(summary.pinned for summary in labelling.segments)
    assert labelling.labels[create_patch()[0]].all() == (name == "Segment_1")
    assert bool(result.segmentation.GetSegmentation().GetSegment(key)) == (name == "calcium")


def test_paint_on_another_slice_stays_and_counts_there(logic, small):
    volume = slicer.util.addVolumeFromArray(small, IMAGE_MATRIX)
    result = logic.process(volume, frame=0)
    painted = nodes.get_segment_mask(result, "6")
    painted[2] = create_patch()[0]
    nodes.paint_segment(result.segmentation, volume, "SYNTAX_6", painted)
    for _ in range(2):
        logic.matchAgain(result)
        np.testing.assert_array_equal(nodes.get_segment_mask(result, "6")[2], painted[2])
    assert (logic.process(volume, frame=2).labelling.labels[painted[2]] == 6).all()


def test_a_painted_frame_is_kept_and_an_erased_one_stays_away(logic, small, beating):
    cine = logic.processAllFrames(nodes.add_sequence([beating[0, ::2, ::2], *small[:2]]))
    cine.browser.SetSelectedItemNumber(0)
    nodes.add_segment(cine, "Segment_1", create_patch())
    cine.browser.SetSelectedItemNumber(2)
    for key in cine.segmentation.GetSegmentation().GetSegmentIDs():
        nodes.paint_segment(cine.segmentation, cine.volume, key, 0 * create_patch())
    for rerun in (
        logic.matchAgain,
        logic.matchAgain,
        lambda _: logic.processAllFrames(cine.source),
    ):
        assert rerun(cine).frames == [0, 1]
        np.testing.assert_array_equal(cine.labelling(0).labels > 0, create_patch()[0])


@pytest.mark.parametrize("matched", [False, True])
def test_a_newer_edit_beats_an_older_pin(logic, small, matched):
    node = nodes.add_sequence(small[:2])
    cine, single = logic.processAllFrames(node), logic.process(node, frame=0)
    region = nodes.get_segment_mask(single, "11")[0] & (
        cine.labelling(0).labels == BY_SYNTAX["11"].label
    )
    logic.rename(single, "11", "RI")
    if matched:
        logic.matchAgain(cine)
    cine.browser.SetSelectedItemNumber(0)
    nodes.get_segment(cine, "12").SetName("OM2")
    for result in (cine, single, cine):
        logic.matchAgain(result)
        assert (result.case.session.get_labelling(0).labels[region] == BY_SYNTAX["12b"].label).all()


@pytest.mark.parametrize("role", ["source", "volume"])
@pytest.mark.parametrize("create_cine", [nodes.add_sequence, slicer.util.addVolumeFromArray])
def test_a_runs_spacing_is_no_edit_and_its_pixel_size_counts(logic, small, create_cine, role):
    cine = logic.processAllFrames(create_cine(small[:2]))
    before = [cine.labelling(frame).labels > 0 for frame in cine.frames]
    getattr(cine, role).SetSpacing(0.35, 0.35, 1)
    assert not nodes.has_pending_edits(cine)
    logic.setPixelSize(getattr(cine, role), 0.25)
    logic.matchAgain(cine)
    for frame, mask in zip(cine.frames, before, strict=True):
        cine.browser.SetSelectedItemNumber(frame)
        labelling = cine.labelling(frame)
        np.testing.assert_array_equal(labelling.labels > 0, mask)
        np.testing.assert_array_equal(nodes.get_segment_mask(cine, "6")[0], labelling.labels == 6)
        assert labelling.spacing.mm == 0.25


def test_a_frames_result_lies_on_its_frame_after_the_proxys_spacing_is_edited(logic, small):
    first = logic.process(nodes.add_sequence(small), frame=0)
    first.volume.SetSpacing(0.5, 0.5, 1)
    for result in (logic.process(first.volume, frame=1), logic.matchAgain(first)):
        logic.show(result, "6")
        np.testing.assert_array_equal(
            nodes.get_segment_mask(result, "6")[0], result.labelling.labels == 6
        )
        assert not any(summary.pinned for summary in result.labelling.segments)


def test_a_run_named_as_the_dicom_browser_does_returns_with_the_scene(logic, small, tmp_path):
    logic.processAllFrames(
        slicer.util.addVolumeFromArray(small[:2], IMAGE_MATRIX, "1: XA Coro [1]")
    )
    nodes.save_and_reload(tmp_path)
    cine = CineResult.find(slicer.mrmlScene.GetFirstNodeByName("1: XA Coro [1]"))
    assert cine.sequence.GetNumberOfDataNodes() == 2
    assert not nodes.has_pending_edits(cine)


def test_a_result_that_slicer_has_saved_reads_back_and_becomes_a_template(
    logic, small, tmp_path, capfd
):
    (data := tmp_path / "data").mkdir()
    path = write_dicom(data / "run.dcm", small)
    assert run_cli("label", path, "--out", tmp_path, "--frame", 2) == 0
    saved = SegmentationFile(nodes.open_and_save(tmp_path / "run.seg.nrrd", data / "mine.seg.nrrd"))
    assert (saved.shape, saved.frame) == ((1, *SHAPE), 2)
    np.testing.assert_array_equal(
        saved.read_labels(SHAPE, 2), read_labels(tmp_path / "run.seg.nrrd", SHAPE)
    )
    assert saved.read_corrections(SHAPE, 2) is None
    logic.export(
        logic.process(slicer.util.addVolumeFromArray(small, IMAGE_MATRIX, "run"), frame=1),
        tmp_path / "panel",
    )
    shutil.copy(tmp_path / "panel/run.frame0001.seg.nrrd", data)
    assert run_cli("templates", "build", data, "--out", tmp_path / "lab") == 0
    assert "Wrote 2 templates" in capfd.readouterr().out
