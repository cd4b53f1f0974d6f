"""The corrected TIMI frame count."""

from dataclasses import replace

import numpy as np
import pytest

from CoronaryMGMLib.case.edits import SetFrameCountRange
from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.imaging.cine import Cine
from CoronaryMGMLib.measuring.frame_count import measure_frame_counts
from CoronaryMGMLib.phantom.flow import make_flow_phantom
from CoronaryMGMLib.results.frame_counts import FrameCount
from Testing.helpers import open_session, read_table, run_cli, write_dicom


@pytest.fixture(scope="module")
def flow():
    phantom = make_flow_phantom(3, "left", 1000 / 7.5, 384)
    return phantom, [phantom.render_frame(n).angiogram for n in range(phantom.frame_count)]


def test_counts_are_at_30_frames_a_second_and_the_lads_is_corrected():
    assert FrameCount("RCA", 1000 / 15, 4, 14).corrected_count == 20
    assert FrameCount("LAD", 1000 / 7.5, 4, 21).corrected_count == 68 / 1.7


def test_a_run_gives_its_counts_and_the_reader_can_move_the_frames(tmp_path, flow):
    phantom, angiograms = flow
    pixels = np.array([angiogram.pixels for angiogram in angiograms])
    path, out = write_dicom(tmp_path / "run", pixels, FrameTime="133.33"), tmp_path / "out"
    assert run_cli("label", path, "--out", out) == 0
    rows = {row["artery"]: row for row in read_table(out / "runs.csv")}
    for artery, expected in phantom.frame_ranges.items():
        actual = [int(rows[artery][f"{end}_frame"]) for end in ("first", "last")]
        assert actual == pytest.approx(expected, abs=1)
    assert "First for the LAD and LCX" in (out / "run.report.html").read_text("utf-8")
    session, case_store = open_session(path, out)
    with pytest.raises(CoronaryMGMError, match="artery is 'LM'"):
        session.apply_edit(SetFrameCountRange("LM", (1, 6)))
    session.apply_edit(SetFrameCountRange("LCX", (1, 6)))
    session.save(case_store)
    case_store.store.update_tables()
    lad, lcx = read_table(out / "runs.csv")
    assert (lcx["timi_frame_count"], lcx["set_by_user"], lad) == ("20.0", "True", rows["LAD"])


def test_a_count_that_cannot_be_made_is_empty_with_the_reason(flow, labeller):
    phantom, angiograms = flow
    nodes = labeller.label(angiograms[-1]).nodes

    def list_reasons(frames, nodes=nodes, frame_time_ms=phantom.frame_time_ms):
        cine = Cine(len(frames), frames.__getitem__, frame_time_ms=frame_time_ms)
        counts = measure_frame_counts(cine, len(frames) - 1, nodes, "left")
        assert all((count.corrected_count is None) == bool(count.reason) for count in counts)
        return [count.reason for count in counts]

    assert list_reasons(angiograms) == ["", ""]
    assert list_reasons([replace(x, pixels=255 - x.pixels) for x in angiograms]) == ["", ""]
    assert list_reasons(angiograms, frame_time_ms=None) == ["the file has no frame time"] * 2
    for start in (phantom.frame_ranges["LAD"][0] + 2, -4):
        assert (
            list_reasons(angiograms[start:]) == ["the run starts with contrast in the artery"] * 2
        )
    assert list_reasons(angiograms, nodes[:2])[0] == "the key frame does not show the distal LAD"
    tip = max((node for node in nodes if node.label == 8), key=lambda x: x.points[-1, 0]).points[-1]
    cropped = [replace(x, pixels=x.pixels[: int(tip[0]) + 2]) for x in angiograms]
    assert list_reasons(cropped)[0] == "the distal LAD leaves the field of view"
