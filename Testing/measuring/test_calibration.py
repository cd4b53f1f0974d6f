from dataclasses import replace

import numpy as np
import pytest

from CoronaryMGMLib.angiogram import Spacing
from CoronaryMGMLib.imaging.cine import Cine
from CoronaryMGMLib.phantom import LEFT_VIEWS, make_phantom
from CoronaryMGMLib.pipeline.cine_labeller import CineLabeller
from Testing.Benchmarks.stenosis import measure_catheter_error


def test_a_click_on_the_catheter_gives_its_width():
    phantoms = [make_phantom(seed, view=LEFT_VIEWS[seed % 6]) for seed in range(1, 13)]
    errors = np.abs([error for phantom in phantoms if (error := measure_catheter_error(phantom))])
    assert len(errors) >= 9
    assert np.median(errors) < 0.03
    assert errors.max() < 0.1


def test_a_frame_with_no_catheter_says_so(labeller, stenosed):
    cine = Cine(1, lambda _: replace(stenosed.angiogram, spacing=None))
    angiogram = CineLabeller(labeller.namer, cine).calibrate_on_catheter(0, 6).read(0)
    assert angiogram.spacing is None
    assert angiogram.remarks == ("millimetres unknown: no catheter could be measured",)


@pytest.mark.parametrize(("pixel_mm", "percent"), [(0.3, "20"), (0.215, "14"), (0.26, None)])
def test_a_calibration_that_disagrees_with_the_header_says_so(stenosed, pixel_mm, percent):
    cine = Cine(1, lambda _: stenosed.angiogram)  # 0.25 mm a pixel
    angiogram = cine.with_geometry(None, Spacing.from_user_calibration(pixel_mm)).read(0)
    assert angiogram.spacing.mm == pytest.approx(pixel_mm)
    assert [f"by {percent} %" in remark for remark in angiogram.remarks] == [True] * bool(percent)
