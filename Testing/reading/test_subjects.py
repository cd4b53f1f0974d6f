"""The subject table, as users save it, reaches the right cases and studies."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.reading.sources import Source
from CoronaryMGMLib.reading.subjects import match_subjects, read_subject_table
from CoronaryMGMLib.storage.result_store import ResultStore
from CoronaryMGMLib.writing.tables import to_csv
from Testing.helpers import read_table, run_cli, write_dicom


def match_table(tmp_path, content):
    """Return the subject and the visit of p1/a.dcm, p1/b.dcm and p2.zip/x/c.dcm, by stem."""
    (path := tmp_path / "subjects.csv").write_bytes(content.encode())
    sources = [Source((tmp_path / f"data/p1/{stem}.dcm",)) for stem in "ab"]
    sources.append(Source((Path("x/c.dcm"),), tmp_path / "data/p2.zip"))
    return {
        x.path.stem: (row.subject, row.visit) for x, row in match_subjects(path, sources).items()
    }


@pytest.mark.parametrize(
    "content",
    [
        "path,subject,visit\ndata/p1,007,1\ndata/p1/b.dcm,007,6 months\ndata/p2.zip/x,1e5,\n",
        "\ufeffTrial;;\r\n\r\nVisit; Path ;SUBJECT\r\n1;p1\\;007\r\n;;\r\n"
        "6\xa0months;.\\p1\\b.dcm;007\r\n;p2.zip;1e5",
        "sep=\t\n"
        'path\tsite\tsubject\tvisit\n"{}/data/p1"\tA\t 007 \t1\np1/b.dcm\tA\t007\t6 months\n'
        "p2.zip/x/c.dcm\tB\t1e5\nnot/labelled/yet\tB\t9\t1\n",
    ],
)
def test_saved_forms_give_the_same_subjects(tmp_path, content):
    expected = {"a": ("007", "1"), "b": ("007", "6 months"), "c": ("1e5", "")}
    assert match_table(tmp_path, content.format(tmp_path)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,id\np1,1", "no header line with the columns path and subject"),
        ("path,subject\np1,1\ndata/p1,2", "lines 2 and 3"),
        ("path,subject\np1,Doe, J", "line 2, has 3 cells"),
        ("path,subject\np1,", "line 2, needs both"),
        ("path,subject\np3,1", "no path in"),
        ('path,subject\n"p1,1\np2.zip,2', "cannot read the subject table"),
    ],
)
def test_an_unusable_table_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(CoronaryMGMError, match=message):
        match_table(tmp_path, content)


@given(st.lists(st.from_regex(r'[0-9a-zé]([0-9a-zé,;"=]{0,6})', fullmatch=True), min_size=1))
def test_subjects_stay_text(tmp_path_factory, subjects):
    path = tmp_path_factory.mktemp("table") / "subjects.csv"
    path.write_bytes(to_csv([("path", "subject"), *(("a", subject) for subject in subjects)]))
    assert [row.subject for row in read_subject_table(path)] == subjects


def test_a_visit_is_one_study_and_keeps_its_subject_and_id(tmp_path, small, capsys):
    """The anonymiser gave "a" and "b" different studies, and "c", another patient, that of "a"."""
    (inputs := tmp_path / "in").mkdir()
    for name, pixels, uid in zip("abc", small, ("1.1", "1.2", "1.1"), strict=True):
        write_dicom(inputs / f"{name}.dcm", pixels, StudyInstanceUID=uid)
    out, subjects = tmp_path / "out", tmp_path / "subjects.csv"
    subjects.write_text("path,subject,visit\nin/a.dcm,007,1\nin/b.dcm,007,1\n")
    assert run_cli("label", inputs, "--out", out, "--subjects", subjects) == 0
    assert "c.dcm: " in capsys.readouterr().err
    first_study = ResultStore(out).read_case("a").study
    subjects.write_text("path,subject,visit\nin/c.dcm,=8,1\n")
    assert run_cli("label", inputs, "--out", out, "--subjects", subjects) == 0
    assert run_cli("label", inputs, "--out", out) == 0
    assert "(3 already there)" in capsys.readouterr().out
    rows = {
        (x["case"], x["subject"], x["study"] == first_study)
        for x in read_table(out / "segments.csv")
    }
    assert rows == {("a", "007", True), ("b", "007", True), ("c", "'=8", False)}
    assert sorted(row["cases"] for row in read_table(out / "studies.csv")) == ["a; b", "c"]
