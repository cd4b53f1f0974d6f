import re
from dataclasses import replace
from urllib.parse import unquote

import numpy as np

from CoronaryMGMLib.angiogram import Spacing
from CoronaryMGMLib.imaging.pose import POSES
from CoronaryMGMLib.results.document import FrameSummary
from CoronaryMGMLib.results.worklist import CaseSummary, group_by_study
from CoronaryMGMLib.writing.overlay import Overlay
from Testing.helpers import run_cli, save_image


def test_studies_stay_together_and_the_most_doubtful_comes_first():
    given = {"a": ("x", 0.9), "b": ("y", 0.5), "c": ("x", 0.2), "d": (None, 0.3), "e": (None, 0.7)}
    cases = (
        CaseSummary(
            n,
            n,
            {0: FrameSummary(frame=0, rows=1, columns=1, trunk_confidence=c)},
            0,
            study=s or "",
        )
        for n, (s, c) in given.items()
    )
    assert ["".join(x.name for x in study) for study in group_by_study(cases)] == [
        "ca",
        "d",
        "b",
        "e",
    ]


def test_the_overview_links_the_reports_and_lists_failures_without_folders(tmp_path, left, right):
    inputs, out = tmp_path / "DOE JANE", tmp_path / "out"
    save_image(inputs / "<b>#é.png", left.angiogram.pixels)
    (inputs / "bad.png").write_text("no picture")
    assert run_cli("label", inputs, "--out", out) == 1
    page = (out / "index.html").read_text("utf-8")
    links = re.findall(r'(?:src|href)="([^"]+)', page)
    assert [(out / unquote(link)).is_file() for link in links] == [True, True]
    assert "&lt;b&gt;#é" in page
    assert "bad<td>cannot read" in page
    assert not re.search("DOE|JANE", page)
    save_image(inputs / "bad.png", right.angiogram.pixels)
    (out / "index.html").write_text("my own page")
    assert run_cli("label", inputs, "--out", out) == 0
    assert "cannot read" not in (out / "index-2.html").read_text("utf-8")
    assert (out / "index.html").read_text() == "my own page"


def test_an_outline_leaves_the_lumen_and_segments_have_borders(left, labelling):
    overlay, labels = Overlay(left.angiogram.pixels, labelling), labelling.labels
    assert (np.ptp(np.array(overlay.draw_outlined()), axis=2)[labels > 0] == 0).mean() > 0.95
    meeting = (labels[1:] == 7) & (labels[:-1] == 6) | (labels[1:] == 8) & (labels[:-1] == 7)
    assert (np.array(overlay.draw_filled())[1:][meeting] == 255).mean() > 0.8


def test_an_overlay_turns_the_spacing_with_the_frame(left, labelling):
    anisotropic = replace(labelling, spacing=Spacing(0.2, 0.3, ""))
    overlay = Overlay(left.angiogram.pixels, anisotropic, POSES[1])
    assert overlay.labelling.spacing == Spacing(0.3, 0.2, "")
