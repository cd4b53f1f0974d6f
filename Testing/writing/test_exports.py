import json
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path
from urllib.parse import unquote

import highdicom
import numpy as np
import pytest
import SimpleITK
from PIL import Image
from pydicom import dcmread, uid

from CoronaryMGMLib.anatomy import BY_LABEL
from CoronaryMGMLib.reading import read_labels
from Testing.helpers import (
    PATIENT,
    list_file_names,
    make_filling_cine,
    read_table,
    run_cli,
    write_dicom,
)

MAGNIFIED = {"ImagerPixelSpacing": [0.35, 0.35], "EstimatedRadiographicMagnificationFactor": 1.4}


def label_vessel(tmp_path, stenosed, name, *options, **tags):
    path = write_dicom(tmp_path / f"{name}.dcm", stenosed.angiogram.pixels, **tags)
    Image.fromarray(stenosed.labels > 0).save(tmp_path / f"{name}.png")
    assert run_cli("label", path, "--out", tmp_path / "out", "--masks", tmp_path, *options) == 0
    return tmp_path / "out"


@pytest.mark.parametrize(
    ("options", "tags", "source", "reference"),
    [
        ((), {"ImagerPixelSpacing": [0.35, 0.35]}, "none", None),
        ((), MAGNIFIED, "ImagerPixelSpacing and magnification", 3.5),
        ((), MAGNIFIED | {"PixelSpacing": [0.2, 0.2]}, "PixelSpacing", 2.8),
        (("--pixel-mm", 0.3), MAGNIFIED | {"PixelSpacing": [0.2, 0.2]}, "user calibration", 4.2),
    ],
)
def test_millimetres_are_real_and_name_their_source(
    tmp_path, stenosed, options, tags, source, reference
):
    out = label_vessel(tmp_path, stenosed, "a", *options, **tags)
    (row,), (lesion,) = (
        read_table(out / "lesions.csv"),
        json.loads((out / "a.json").read_text())["lesions"],
    )
    assert lesion["reference_diameter_mm"] == (reference and pytest.approx(reference, abs=0.18))
    assert lesion["percent_diameter"] == pytest.approx(60, abs=5)
    assert (row["calibration"], row["reference_diameter_mm"]) == (
        source,
        str(lesion["reference_diameter_mm"] or ""),
    )


@pytest.mark.parametrize("size", ["0", "-1", "nan", "250"])
def test_an_impossible_calibration_is_refused(picture, tmp_path, capsys, size):
    assert run_cli("label", picture, "--out", tmp_path / "out", f"--pixel-mm={size}") == 1
    assert "must be 0.01 to 2" in capsys.readouterr().err


def test_the_report_is_one_file_and_names_stay_text(tmp_path, stenosed):
    name = "@<b onload=x>&é"
    out = label_vessel(tmp_path, stenosed, name, **MAGNIFIED)
    page, (row,) = (out / f"{name}.report.html").read_text("utf-8"), read_table(out / "lesions.csv")
    assert row["case"] == f"'{name}"
    assert "<h1>@&lt;b onload=x&gt;&amp;é</h1>" in page
    assert re.findall(r'src="(\w+)', page) == ["data"] * 3
    (link,) = re.findall(r'href="([^"]+)', page)
    sheet = (out / unquote(link)).read_text("utf-8")
    assert "<h1>@&lt;b onload=x&gt;&amp;é, lesion 1: " in sheet
    assert f"Minimal diameter<td>{float(row['minimal_diameter_mm']):.2f} mm" in sheet
    assert page.count(f">1: {float(row['percent_diameter']):.0f}%</text>") == 1
    assert "0.250 mm a pixel" in page


@pytest.mark.parametrize("is_run", [False, True])
def test_dicom_seg_reads_back(tmp_path, left, is_run):
    frame = left.angiogram.pixels[:, :479]
    source = write_dicom(
        tmp_path / "a",
        make_filling_cine(frame) if is_run else frame,
        SpecificCharacterSet="ISO_IR 100",
        PatientName="Müller^Zoë",
        PatientSex="U",
        ImagerPixelSpacing=[0.3, 0.35],
    )
    assert run_cli("label", source, "--out", tmp_path / "out", "--dicom-seg") == 0
    path, labels = tmp_path / "out/a.seg.dcm", read_labels(tmp_path / "out/a.seg.nrrd", frame.shape)
    seg, original = highdicom.seg.segread(path), dcmread(source)
    assert (seg.PatientName, seg.PatientID) == ("Müller^Zoë", PATIENT["PatientID"])
    planes = (
        seg.get_pixels_by_source_frame(original.SOPInstanceUID, [3])
        if is_run
        else seg.get_pixels_by_source_instance([original.SOPInstanceUID])
    )[0]
    for number, label in enumerate(np.unique(labels)[1:], 1):
        np.testing.assert_array_equal(planes[..., number - 1], labels == label)
        assert (
            seg.get_segment_description(number).segmented_property_type.value
            == BY_LABEL[label].code
        )
    referred = seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence[0]
    assert referred.ReferencedSOPClassUID == uid.XRayAngiographicImageStorage
    if shutil.which("dciodvfy"):
        verdict = subprocess.run(["dciodvfy", path], capture_output=True).stderr
        assert b"Segmentation" in verdict
        assert not [line for line in re.findall(rb"Error.*", verdict) if b"Sex" not in line]
    converter = Path(sysconfig.get_path("scripts"), "segimage2itkimage")  # Slicer's SEG reader
    arguments = "--inputDICOM", path, "--outputDirectory", tmp_path
    subprocess.run([converter, *arguments], capture_output=True, check=True)
    images = [SimpleITK.ReadImage(file) for file in sorted(tmp_path.glob("*.nrrd"))]
    merged = sum(SimpleITK.GetArrayFromImage(image)[0] for image in images)
    np.testing.assert_array_equal(
        merged, np.unique(labels, return_inverse=True)[1].reshape(frame.shape)
    )
    loaded = SimpleITK.ReadImage(source, imageIO="GDCMImageIO")
    assert images[0].GetSpacing()[:2] == loaded.GetSpacing()[:2] == (0.35, 0.3)
    assert (images[0].GetOrigin(), images[0].GetDirection()) == (
        loaded.GetOrigin(),
        loaded.GetDirection(),
    )


def test_dicom_seg_needs_dicom(picture, tmp_path, capsys):
    assert run_cli("label", picture, "--out", tmp_path / "out", "--dicom-seg") == 1
    assert "needs a DICOM input" in capsys.readouterr().err
    assert list_file_names(tmp_path / "out") == []
