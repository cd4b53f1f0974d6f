"""Angles, spacing, pixel aspect ratio, axis order and shutters, in each format."""

from fractions import Fraction

import av
import nrrd
import numpy as np
import pytest
import SimpleITK
from PIL import Image

from CoronaryMGMLib.angiogram import Angiogram, Spacing
from CoronaryMGMLib.imaging.grid import Grid
from CoronaryMGMLib.imaging.pose import POSES
from CoronaryMGMLib.reading import open_cine, read_angiogram
from CoronaryMGMLib.reading.dicom import wrap_itk_frames
from CoronaryMGMLib.reading.dicom_geometry import read_geometry
from CoronaryMGMLib.reading.dicom_header import read_header
from Testing.helpers import create_item, make_filling_cine, write_dicom

CALIBRATED = {
    "Rows": 512,
    "Columns": 512,
    "ImagerPixelSpacing": [0.3, 0.3],
    "DistanceSourceToDetector": 1200,
    "DistanceSourceToPatient": 800,
}


@pytest.fixture(scope="module")
def frame(left):
    return np.ascontiguousarray(left.angiogram.pixels[::4, ::4])


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"FieldOfViewDimensions": [150, 150]}, 0.2),
        ({"FieldOfViewDimensions": 220}, 0.2),
        ({"FieldOfViewDimensions": [154, 154], "ImagerPixelSpacing": None}, 0.2),
        ({"FieldOfViewDimensions": [307, 307]}, "FieldOfViewDimensions is 307"),
        ({"FieldOfViewDimensionsInFloat": 77.0, "PixelSpacing": [0.2, 0.2]}, "is 77"),
        ({"EstimatedRadiographicMagnificationFactor": 1.1}, "the distances give 1.5"),
        ({"PixelSpacing": [0.4, 0.4]}, "more than the detector's"),
        ({"PixelSpacing": [0.1, 0.1]}, "0.1 mm a pixel by PixelSpacing, but 0.2"),
        ({"PixelAspectRatio": [4, 3]}, "PixelAspectRatio is 4 to 3"),
    ],
)
def test_contradictory_spacing_is_unknown_and_names_the_attributes(attributes, expected):
    geometry = read_geometry(create_item(**CALIBRATED | attributes), 0)
    if isinstance(expected, str):
        assert geometry.spacing is None
        assert expected in geometry.remarks[0]
    else:
        assert (geometry.spacing.mm, geometry.remarks) == (pytest.approx(expected, abs=0.001), ())


@pytest.mark.parametrize(
    ("increments", "motion", "expected"),
    [
        (3, "DYNAMIC", -21),
        (3, None, -21),
        ([0, 1, 5, 9, 14], "DYNAMIC", -21),
        ([0, 10, 10, 10, 10], "DYNAMIC", 0),
        ([-2, -2.1, -1.9, -2, -2], "DYNAMIC", -36),
        ([2, 2, 2, 2], "DYNAMIC", -24),
        ([-30, -20, -10, 5, 20], "DYNAMIC", 5),
        ([0] * 5, "STATIC", -30),
        ([0, 1, 2, 2, 1], "DYNAMIC", None),
        ([0, 1], "DYNAMIC", None),
        (120, "DYNAMIC", None),
        (None, "DYNAMIC", None),
        (3, "STATIC", None),
    ],
)
def test_the_angle_of_frame_3_of_a_rotational_cine(increments, motion, expected):
    header = create_item(
        **CALIBRATED,
        NumberOfFrames=5,
        PositionerMotion=motion,
        PositionerPrimaryAngle=-30,
        PositionerSecondaryAngle=10,
        PositionerPrimaryAngleIncrement=increments,
        PositionerSecondaryAngleIncrement=0,
    )
    view, _, remarks, _ = read_geometry(header, 3)
    assert (view and view.primary) == pytest.approx(expected)
    assert len(remarks) == (expected is None)


def write_video(path, pixels):
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", 15, width=128, height=128, pix_fmt="yuv420p")
        stream.codec_context.sample_aspect_ratio = Fraction(2, 3)
        for video_frame in (av.VideoFrame.from_ndarray(pixels, "gray"), None):
            container.mux(stream.encode(video_frame))


def write_itk(path, pixels, spacing=(0.3, 0.45)):
    image = SimpleITK.GetImageFromArray(pixels)
    image.SetSpacing(spacing)
    SimpleITK.WriteImage(image, path)


TALL_PIXEL_WRITERS = {
    "ratio.dcm": lambda path, x: write_dicom(path, x, PixelAspectRatio=[3, 2]),
    "detector.dcm": lambda path, x: write_dicom(path, x, ImagerPixelSpacing=[0.45, 0.3]),
    "a.mp4": write_video,
    "a.nii": write_itk,
    "a.nrrd": write_itk,
    "spacings.nrrd": lambda path, x: nrrd.write(str(path), x.T, {"spacings": [2, 3]}),
    **{
        f"a.{suffix}": lambda path, x: Image.fromarray(x).save(path, dpi=(300, 200))
        for suffix in ("png", "jpg", "tif", "bmp")
    },
}


@pytest.mark.parametrize("name", TALL_PIXEL_WRITERS)
def test_the_working_grid_has_square_pixels(tmp_path, frame, name):
    TALL_PIXEL_WRITERS[name](tmp_path / name, frame.clip(40))
    angiogram = read_angiogram(tmp_path / name)
    assert (angiogram.pixel_aspect, angiogram.spacing) == (pytest.approx(1.5, abs=0.001), None)
    assert Grid(frame.shape, pixel_aspect=angiogram.pixel_aspect).working_shape == (512, 341)


def test_an_imagej_scale_is_a_calibration(tmp_path, frame):
    description = "ImageJ=1.54f\nunit=mm\n"
    Image.fromarray(frame).save(tmp_path / "a.tif", resolution=4, description=description)
    assert read_angiogram(tmp_path / "a.tif").spacing == Spacing(0.25, 0.25, "ImageJ scale")


def test_a_stretched_frame_has_the_sizes_of_the_square_one(labeller, left):
    square = Angiogram(left.angiogram.pixels, spacing=Spacing(0.3, 0.3, ""))
    pixels = np.array(Image.fromarray(square.pixels).resize((512, 768), Image.Resampling.LANCZOS))
    stretched = Angiogram(pixels, spacing=Spacing(0.2, 0.3, ""))
    assert Grid(pixels.shape, pose=POSES[1], pixel_aspect=2 / 3).working_shape == (512, 512)
    expected, actual = (
        next(x.row() for x in labeller.label(angiogram).segments if x.segment.syntax == "11")
        for angiogram in (square, stretched)
    )
    for column in ("length_mm", "mean_diameter_mm"):
        assert actual[column] == pytest.approx(expected[column], rel=0.05)


def test_a_users_spacing_is_that_of_a_square_pixel_of_equal_area(frame):
    spacing = Angiogram(
        frame, spacing=Spacing.from_user_calibration(0.3), pixel_aspect=2.25
    ).spacing
    assert (spacing.row_mm, spacing.column_mm) == pytest.approx((0.45, 0.2))


@pytest.mark.parametrize("suffix", [".nii", ".nrrd"])
@pytest.mark.parametrize(("frame_count", "column_count"), [(8, 128), (70, 128), (128, 70)])
def test_time_may_be_the_first_or_the_last_axis(tmp_path, frame, suffix, frame_count, column_count):
    frames = make_filling_cine(frame[:, :column_count], np.linspace(0, 1, frame_count))
    for stored in (frames, frames.T)[: 1 + (frame_count < column_count)]:
        write_itk(tmp_path / f"a{suffix}", np.ascontiguousarray(stored), (1, 1, 1))
        cine = open_cine(tmp_path / f"a{suffix}")
        assert cine.count == frame_count
        np.testing.assert_array_equal(cine.read(5).pixels, frames[5])


RECTANGLE = {
    "ShutterShape": "RECTANGULAR",
    "ShutterUpperHorizontalEdge": 11,
    "ShutterLowerHorizontalEdge": 120,
    "ShutterLeftVerticalEdge": 21,
    "ShutterRightVerticalEdge": 128,
}
CIRCLE = {"CenterOfCircularShutter": [64, 64], "RadiusOfCircularShutter": 50}
POLYGON = {"VerticesOfThePolygonalShutter": [11, 21, 11, 128, 120, 128, 120, 21]}


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        (RECTANGLE, ((10, 8), (20, 0))),
        (POLYGON | {"ShutterShape": "POLYGONAL"}, ((10, 8), (20, 0))),
        (RECTANGLE | CIRCLE | {"ShutterShape": ["RECTANGULAR", "CIRCULAR"]}, ((14, 15), (20, 15))),
        (RECTANGLE | {"ShutterRightVerticalEdge": 250}, ((0, 0), (0, 0))),
        (RECTANGLE | {"ShutterRightVerticalEdge": 0}, ((0, 0), (0, 0))),
    ],
)
def test_shutters_limit_the_field_but_not_the_fingerprint(tmp_path, frame, attributes, expected):
    cine = open_cine(write_dicom(tmp_path / "a", frame, **attributes))
    assert Grid.from_angiogram(cine.read_frame()).margins == expected
    plain = open_cine(write_dicom(tmp_path / "b", frame))
    assert cine.compute_fingerprint() == plain.compute_fingerprint()


ENHANCED_INVERSION = {
    "SharedFunctionalGroupsSequence": [
        create_item(
            FramePixelDataPropertiesSequence=[create_item(PixelIntensityRelationshipSign=-1)]
        )
    ]
}


@pytest.mark.parametrize(
    "attributes",
    [
        ENHANCED_INVERSION,
        {"PresentationLUTShape": "INVERSE"},
        {"PixelIntensityRelationshipSign": -1},
        {"PhotometricInterpretation": "MONOCHROME1"},
        {"RescaleSlope": -1, "RescaleIntercept": 255},
    ],
)
def test_inversion_applies_to_our_decoder_and_to_itk(tmp_path, frame, attributes):
    path = write_dicom(tmp_path / "a.dcm", 255 - frame, **attributes)
    np.testing.assert_array_equal(read_angiogram(path).pixels, frame)
    loaded = Angiogram(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))[0])
    cine = wrap_itk_frames(read_header(path), 1, lambda _: loaded)
    np.testing.assert_array_equal(cine.read_frame().pixels, frame)
