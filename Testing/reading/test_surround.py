"""Angiograms inside a viewer's window or a flat border."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from CoronaryMGMLib.angiogram import Angiogram
from CoronaryMGMLib.imaging.cine import Cine
from CoronaryMGMLib.imaging.grid import Grid
from CoronaryMGMLib.imaging.surround import find_angiogram_box, remove_surround
from CoronaryMGMLib.reading import find_inputs, read_angiogram
from Testing.helpers import make_filling_cine


def draw_window(frame, background=52, viewport=0, jpeg_quality=None):
    """Return a 1280 x 720 screenshot with `frame` at rows 90 to 690 and columns 450 to 1050."""
    shades = np.linspace(30, 200, 720)[:, None] if background == "gradient" else background
    image = Image.fromarray(np.broadcast_to(shades, (720, 1280)).astype(np.uint8))
    canvas = ImageDraw.Draw(image)
    canvas.rectangle((0, 0, 1280, 60), 225 if background else 0)
    if viewport is not None:
        canvas.rectangle((200, 70, 1270, 710), viewport)
    for index in range(4):
        canvas.text((20 + 90 * index, 20), "Tools", 20, font_size=14)
        canvas.text((210, 80 + 18 * index), "SECRET, Name 1902-03-04", 128, font_size=14)
        image.paste(Image.fromarray(frame).resize((120, 120)), (30, 90 + 130 * index))
    image.paste(Image.fromarray(frame).resize((600, 600), Image.Resampling.BILINEAR), (450, 90))
    if jpeg_quality:
        image.save(buffer := io.BytesIO(), "JPEG", quality=jpeg_quality)
        image = Image.open(buffer)
    return np.array(image)


@pytest.mark.parametrize("jpeg_quality", [None, 75])
@pytest.mark.parametrize(
    ("background", "viewport"), [(52, 0), (0, 0), (240, 255), ("gradient", None)]
)
def test_the_grid_covers_the_angiogram_alone(left, background, viewport, jpeg_quality):
    grid = Grid.from_pixels(draw_window(left.angiogram.pixels, background, viewport, jpeg_quality))
    np.testing.assert_allclose(grid.margins, ((90, 30), (450, 230)), atol=2 if jpeg_quality else 0)


def test_a_screenshot_is_labelled_like_its_frame(labeller, left, labelling):
    actual = labeller.label(Angiogram(draw_window(left.angiogram.pixels)))
    assert {x.segment.artery for x in actual.segments} >= {"LMA", "LAD", "LCX"}
    assert (actual.ostium - (90, 450)) * 512 / 600 == pytest.approx(labelling.ostium, abs=6)


def test_two_views_in_one_surround_are_both_kept(left, right):
    views = [np.pad(x.angiogram.pixels, 60, constant_values=200) for x in (left, right)]
    assert Grid.from_pixels(np.hstack(views)).margins == ((60, 60), (60, 60))


def test_a_screen_recording_has_the_timeline_of_its_frames(left):
    frames = make_filling_cine(left.angiogram.pixels)
    expected, actual = (
        Cine(4, lambda index, draw=draw: Angiogram(draw(frames[index]))).timeline
        for draw in (np.asarray, draw_window)
    )
    np.testing.assert_allclose(actual.fill, expected.fill, atol=0.05)


def test_a_bright_surround_does_not_widen_the_displayed_range(left):
    frame = left.angiogram.pixels.astype(np.uint16)
    assert np.ptp(remove_surround(np.pad(frame, 100, constant_values=4095))) == np.ptp(frame)
    is_corner = np.hypot(*np.indices(frame.shape) - 256) > 250
    for pixels in (np.where(is_corner, 4095, frame), np.pad(frame, 4, constant_values=4095)):
        assert remove_surround(pixels).max() <= frame.max()
    np.testing.assert_array_equal(remove_surround(frame), frame)


def test_real_frames_have_no_surround(data):
    paths = find_inputs([data / "arcade/syntax/train/images", data / "nanjing/train/images"])
    assert [path for path in paths[::10] if find_angiogram_box(read_angiogram(path).pixels)] == []
