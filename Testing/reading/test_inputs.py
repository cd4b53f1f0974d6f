import nrrd
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from CoronaryMGMLib.angiogram import Spacing, View
from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.imaging.grid import Grid
from CoronaryMGMLib.reading import find_inputs, read_angiogram, read_mask
from CoronaryMGMLib.reading.inputs import get_stem
from Testing.helpers import make_filling_cine, write_dicom


def create_palette_image(pixels):
    image = Image.fromarray(255 - pixels)
    image.putpalette(np.arange(256, dtype=np.uint8)[::-1].repeat(3).tobytes())
    return image


FORMS = {
    "grey.png": lambda path, x: Image.fromarray(x).save(path),
    "RGB.PNG": lambda path, x: Image.fromarray(x).convert("RGB").save(path),
    "alpha.png": lambda path, x: Image.fromarray(x).convert("LA").save(path),
    "palette.png": lambda path, x: create_palette_image(x).save(path),
    "deep.png": lambda path, x: Image.fromarray(x.astype(np.uint16) * 16).save(path),
    "снимок.jpg": lambda path, x: Image.fromarray(x).save(path, quality=100),
    "a.tif": lambda path, x: Image.fromarray(x.astype(np.float32)).save(path),
    "a.bmp": lambda path, x: Image.fromarray(x).save(path),
    "flat.nrrd": lambda path, x: nrrd.write(str(path), x, index_order="C"),
    "slice.nrrd": lambda path, x: nrrd.write(str(path), x[None], index_order="C"),
    "colour.nrrd": lambda path, x: nrrd.write(str(path), np.dstack([x] * 3)[None], index_order="C"),
    "1.2.840.99": lambda path, x: write_dicom(path, x),
    "deep.dcm": lambda path, x: write_dicom(path, x.astype(np.uint16) * 4),
    "inverted.dcm": lambda path, x: write_dicom(path, 255 - x, "MONOCHROME1"),
    "colour.dcm": lambda path, x: write_dicom(path, np.dstack([x] * 3), "RGB"),
}


@pytest.fixture(scope="module")
def frame(left):
    return np.ascontiguousarray(left.angiogram.pixels[100:260, 100:320])


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_working_frame(tmp_path, frame, name):
    FORMS[name](tmp_path / name, frame)
    pixels, grid = read_angiogram(tmp_path / name).pixels, Grid(frame.shape)
    assert pixels.shape == frame.shape
    np.testing.assert_allclose(
        grid.compute_working_frame(pixels), grid.compute_working_frame(frame), atol=0.02
    )


@pytest.mark.parametrize("name", ["run.dcm", "run.nrrd", "run.tif"])
def test_a_run_gives_its_best_filled_frame_or_the_one_asked_for(tmp_path, frame, name):
    run, path = make_filling_cine(frame), tmp_path / name
    if name.endswith("tif"):
        Image.fromarray(run[0]).save(
            path, save_all=True, append_images=map(Image.fromarray, run[1:])
        )
    else:
        FORMS["1.2.840.99" if name.endswith("dcm") else "flat.nrrd"](path, run)
    assert read_angiogram(path).frame == 2
    np.testing.assert_array_equal(read_angiogram(path, 1).pixels, run[1])
    for index in (-1, 4):
        with pytest.raises(CoronaryMGMError, match="frames run from 0 to 3"):
            read_angiogram(path, index)


@pytest.mark.parametrize(
    ("tags", "view", "spacing"),
    [
        ({"PositionerPrimaryAngle": -30, "PositionerSecondaryAngle": 20}, View(-30, 20), None),
        ({"PositionerPrimaryAngle": None, "PositionerSecondaryAngle": 20}, None, None),
        ({"ImagerPixelSpacing": [0.3, 0.3]}, None, None),
        ({"ImagerPixelSpacing": [0.3, 0.3], "PixelSpacing": [0.3, 0.3]}, None, None),
        ({"ImagerPixelSpacing": [0, 0], "EstimatedRadiographicMagnificationFactor": 2}, None, None),
        (
            {"ImagerPixelSpacing": [0.3, 0.3], "PixelSpacing": [0.2, 0.25]},
            None,
            Spacing(0.2, 0.25, "PixelSpacing"),
        ),
        (
            {
                "ImagerPixelSpacing": [0.5, 0.5],
                "DistanceSourceToDetector": 1000,
                "DistanceSourceToPatient": 500,
            },
            None,
            Spacing(0.25, 0.25, "ImagerPixelSpacing and magnification"),
        ),
    ],
)
def test_dicom_geometry_is_real_or_unknown(tmp_path, frame, tags, view, spacing):
    angiogram = read_angiogram(write_dicom(tmp_path / "a.dcm", frame, **tags))
    assert (angiogram.view, angiogram.spacing) == (view, spacing)


def test_what_is_no_angiogram_is_refused_by_name(tmp_path, frame):
    Image.new("L", (5000, 64)).save(tmp_path / "wide.png")
    nrrd.write(str(tmp_path / "ct.nrrd"), np.full((64, 64, 40), -1000, np.int16))
    write_dicom(tmp_path / "ct.dcm", frame, Modality="CT")
    for name, cause in {
        "wide.png": "4096",
        "ct.nrrd": "3D scan",
        "ct.dcm": "modality is CT",
    }.items():
        with pytest.raises(CoronaryMGMError, match=cause):
            read_angiogram(tmp_path / name)


@pytest.mark.filterwarnings("ignore")
@given(name=st.sampled_from(sorted(FORMS)), seed=st.integers(0, 999), cut=st.booleans())
def test_a_damaged_file_reads_or_fails_in_one_line(tmp_path_factory, frame, name, seed, cut):
    path, rng = tmp_path_factory.mktemp("damaged") / name, np.random.default_rng(seed)
    FORMS[name](path, frame)
    content = np.frombuffer(path.read_bytes(), np.uint8).copy()
    content[rng.integers(0, 600, 3)] = rng.integers(0, 256, 3)
    path.write_bytes(content[: rng.integers(len(content)) if cut else None].tobytes())
    try:
        assert read_angiogram(path).pixels.ndim == 2
    except CoronaryMGMError as error:
        assert "\n" not in str(error)


def test_a_directory_gives_each_input_once_and_no_result(tmp_path):
    names = ["a/x.png", "b/x.png", "b/X.jpg", "b/a_x_png.png", "c/b/x.png", "1.2.3.dcm"]
    for name in [*names, "notes.txt", "a/x.seg.nrrd", "a/x.overlay.png", "a/._x.png", "out/y.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    actual = find_inputs([tmp_path, tmp_path / "a/x.png"], skip=[tmp_path / "out"])
    assert sorted(actual) == sorted(tmp_path / name for name in names)
    assert "1.2.3" in map(get_stem, actual)


@pytest.mark.parametrize("form", ["grey.png", "RGB.PNG", "deep.png", "palette.png", "slice.nrrd"])
@pytest.mark.parametrize("value", [1, 255])
def test_masks(tmp_path, frame, form, value):
    mask = frame < np.percentile(frame, 4)
    FORMS[form](tmp_path / form, mask * np.uint8(value))
    np.testing.assert_array_equal(read_mask(tmp_path / form, mask.shape), mask)
    with pytest.raises(CoronaryMGMError, match="220 x 160 pixels, but the frame is 512 x 512"):
        read_mask(tmp_path / form, (512, 512))


def test_real_dicom(data):
    frames = [
        read_angiogram(data / f"dicom/cerebral-{kind}.dcm").pixels
        for kind in ("jpll", "jlsl", "j2kr", "rle")
    ]
    assert all(np.array_equal(frames[0], frame) for frame in frames)
    cine = read_angiogram(data / "dicom/right-cine-jpeg.dcm")
    assert cine.frame >= 40
    assert cine.view.primary == -32
