"""Masks as users save them."""

import nrrd
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.reading import read_mask
from Testing.helpers import run_cli, save_image, write_dicom

FORMS = {
    "white on transparent.png": lambda x: np.dstack([np.full((*x.shape, 3), 255), 255 * (x > 0)]),
    "black on transparent.png": lambda x: np.dstack([np.zeros((*x.shape, 3)), 255 * (x > 0)]),
    "viridis.png": lambda x: np.array([(68, 1, 84), (253, 231, 37)])[1 * (x > 0)],
    "background of 1.png": lambda x: 1 + (x > 0),
    "label map.png": lambda x: x,
    "inverted.png": lambda x: 255 * (x == 0),
    "soft.png": lambda x: gaussian_filter(255.0 * (x > 0), 1),
    "lossy.jpg": lambda x: 255 * (x > 0),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_same_vessels(tmp_path, left, name):
    mask = read_mask(
        save_image(tmp_path / name, FORMS[name](left.labels).astype(np.uint8)), (512, 512)
    )
    assert (mask != (left.labels > 0)).sum() <= 0.04 * mask.sum() * (
        name in ("soft.png", "lossy.jpg")
    )


def test_what_cannot_be_a_vessel_mask_is_refused(tmp_path, left):
    block = np.pad(np.full((200, 200), 255, np.uint8), 156)
    for pixels, cause in (
        (left.angiogram.pixels, "shades of a picture"),
        (block, "covers too much"),
    ):
        with pytest.raises(CoronaryMGMError, match=cause):
            read_mask(save_image(tmp_path / "a.png", pixels), (512, 512))


def test_a_segmentation_with_a_flipped_axis_lies_where_its_header_says(tmp_path, left):
    def read(origin):
        header = {
            "space": "left-posterior-superior",
            "space directions": np.diag([1, -1, 1]),
            "space origin": origin,
        }
        nrrd.write(
            str(path := tmp_path / "a.seg.nrrd"), left.labels[None, ::-1], header, index_order="C"
        )
        return read_mask(path, (512, 512), 0, np.eye(4))

    np.testing.assert_array_equal(read([0, 511, 0]), left.labels > 0)
    with pytest.raises(CoronaryMGMError, match="does not lie over it"):
        read([0, 0, 0])


def test_a_mask_of_another_frame_is_refused(tmp_path, small, capsys):
    path = write_dicom(tmp_path / "run.dcm", small)
    assert run_cli("label", path, "--out", tmp_path / "first", "--frame", 1) == 0
    assert (
        run_cli(
            "label", path, "--out", tmp_path / "out", "--masks", tmp_path / "first", "--frame", 2
        )
        == 1
    )
    assert "is of frame 1, not of frame 2" in capsys.readouterr().err
