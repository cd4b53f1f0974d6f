"""The files of a study, from its input files."""

import numpy as np

from CoronaryMGMLib.phantom import LEFT_VIEWS
from CoronaryMGMLib.phantom.hard_negatives import make_precontrast_frame
from Testing.helpers import read_table, run_cli, save_image, write_dicom


def test_a_study_has_one_row_and_one_page(tmp_path, left, right, capsys):
    (tmp_path / "in").mkdir()
    frames = {
        "l": left.angiogram.pixels,
        "r": right.angiogram.pixels,
        "balloon": make_precontrast_frame(0, "left", LEFT_VIEWS[0], balloon=True),
    }
    for name, pixels in frames.items():
        write_dicom(tmp_path / "in" / name, pixels, StudyInstanceUID="1.2.3")
    out = tmp_path / "out"
    assert run_cli("label", tmp_path / "in", "--out", out) == 0
    assert "Passed over: 1 of a study's runs" in capsys.readouterr().out
    (row,) = read_table(out / "studies.csv")
    assert [row[x] for x in ("left_runs", "right_runs", "passed_over", "dominance")] == [
        *"111",
        "right",
    ]
    assert {x["syntax"]: x["best_case"] for x in read_table(out / "study_segments.csv")}["2"] == "r"
    assert [
        (x["artery"], x["timi_frame_count"], x["reason"]) for x in read_table(out / "runs.csv")
    ] == [(artery, "", "a still image shows no flow") for artery in ("LAD", "LCX", "RCA")]
    assert "Of 3 inputs, 1 showed no coronary tree" in (out / "methods.md").read_text("utf-8")
    page = (out / f"study_{row['study']}.html").read_text()
    assert "balloon<td>passed over<td>no coronary tree found" in page and "l.overlay.png" in page


def test_folders_of_pictures_are_studies_on_request(tmp_path, small):
    for name, pixels in zip(("DOE/a", "DOE/b", "ROE/c"), small, strict=True):
        save_image(tmp_path / f"in/{name}.png", np.array(pixels))
    out = tmp_path / "out"
    assert run_cli("label", tmp_path / "in", "--out", out, "--folder-studies") == 0
    assert sorted(row["cases"] for row in read_table(out / "studies.csv")) == ["a; b", "c"]
    assert not [
        path for path in out.rglob("*.*") if path.is_file() and b"DOE/" in path.read_bytes()
    ]


def test_every_page_names_the_subject_as_text(tmp_path, stenosed):
    write_dicom(tmp_path / "a.dcm", stenosed.angiogram.pixels)
    save_image(tmp_path / "masks/a.png", (stenosed.labels > 0).astype(np.uint8) * 255)
    (tmp_path / "subjects.csv").write_text("path,subject,visit\na.dcm,007,<1>\n")
    out = tmp_path / "out"
    options = "--subjects", tmp_path / "subjects.csv", "--masks", tmp_path / "masks"
    assert run_cli("label", tmp_path / "a.dcm", "--out", out, *options) == 0
    pages = [path.read_text("utf-8") for path in out.glob("*.html")]
    assert ["Subject 007, visit &lt;1&gt;" in page for page in pages] == [True] * 4
    for name in ("studies", "study_lesions", "study_segments", "runs"):
        assert {(x["subject"], x["visit"]) for x in read_table(out / f"{name}.csv")} == {
            ("007", "<1>")
        }
