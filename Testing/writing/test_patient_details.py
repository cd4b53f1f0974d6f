"""No result shows who the patient is."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from CoronaryMGMLib.writing.burnt_in_text import remove_text
from CoronaryMGMLib.writing.overlay import to_uint8
from Testing.helpers import read_file_contents, run_cli, save_image, write_dicom


@pytest.mark.parametrize(
    ("shade", "size", "side"), [(255, 18, 512), (0, 11, 512), (255, 14, 1024), (20, 70, 1024)]
)
def test_burnt_in_text_goes_and_the_rest_stays(left, shade, size, side):
    image = Image.fromarray(left.angiogram.pixels).resize((side, side))
    ImageDraw.Draw(image).text((20, side - 2 * size), "SECRET 1902", shade, font_size=size)
    cleaned, line = remove_text(pixels := np.array(image)), slice(side - 2 * size, side - size)
    assert np.abs(np.diff(cleaned[line, 20 : 20 + 6 * size].astype(int))).max() <= 8
    np.testing.assert_array_equal(cleaned[: side - 3 * size - 60], pixels[: side - 3 * size - 60])


def test_the_overlay_of_any_file_has_no_text(tmp_path, left):
    frame = Image.fromarray(left.angiogram.pixels)
    ImageDraw.Draw(frame).text((300, 485), "SECRET NAME", 255, font_size=18)
    assert (
        run_cli("label", save_image(tmp_path / "a.png", np.array(frame)), "--out", tmp_path / "out")
        == 0
    )
    corner = np.array(Image.open(tmp_path / "out/a.overlay.png"))[487:505, 300:420].astype(int)
    assert np.abs(np.diff(corner, axis=1)).max() <= 8


def test_a_surround_is_blanked_and_does_not_darken_the_overlay(tmp_path, small):
    framed = np.pad(small[0].astype(np.uint16), 60, constant_values=4095)
    assert run_cli("label", save_image(tmp_path / "a.png", framed), "--out", tmp_path / "out") == 0
    overlay = np.array(Image.open(tmp_path / "out/a.overlay.png").convert("L"))
    assert not overlay[:20].any()
    assert np.median(overlay[60:-60, 60:-60]) == pytest.approx(np.median(to_uint8(small[0])), abs=8)


def test_a_file_named_after_the_patient_gives_its_pixels_hash(tmp_path, left, capsys):
    (tmp_path / "in").mkdir()
    write_dicom(tmp_path / "in/Secret_run1.dcm", left.angiogram.pixels)
    write_dicom(tmp_path / "in/19020304.dcm", np.zeros((64, 64), np.uint8))
    write_dicom(tmp_path / "in/SECRET-42.dcm", left.angiogram.pixels, Modality="CT")
    out = tmp_path / "out"
    assert run_cli("label", tmp_path / "in", "--out", out) == 1
    for name, content in read_file_contents(out).items():
        assert not any(
            x in name.encode().lower() + content.lower() for x in (b"secret", b"19020304")
        )
    capsys.readouterr()
    run_cli("key", tmp_path / "in/Secret_run1.dcm", "--out", out)
    assert (out / f"{capsys.readouterr().out.splitlines()[1].split(',')[0]}.json").exists()
