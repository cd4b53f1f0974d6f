"""Files as hospitals and other tools export them."""

import io
import zipfile

import av
import nrrd
import numpy as np
import pytest
import SimpleITK
from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import encapsulate

from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.reading import archives, open_cine, read_angiogram
from CoronaryMGMLib.reading.sources import Inventory, OpenedSource
from Testing.helpers import make_filling_cine, run_cli, save_image, write_dicom


@pytest.fixture
def frames(left):
    return make_filling_cine(left.angiogram.pixels[::4, :384:4], (0, 0.3, 1, 0.5, 0.2))


def read_all_frames(cine):
    return np.array([cine.read(index).pixels for index in range(cine.count)], float)


def modify_file(path, change, **options):
    change(dataset := dcmread(path))
    dataset.save_as(path, **options)
    return path


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".mha", ".mhd"])
def test_itk_files(tmp_path, frames, suffix):
    image = SimpleITK.GetImageFromArray(frames)
    image.SetSpacing((0.42, 0.42, 1))
    SimpleITK.WriteImage(image, path := tmp_path / f"run{suffix}")
    np.testing.assert_array_equal(read_all_frames(open_cine(path)), frames)


@pytest.mark.parametrize("count", [3, 5])
@pytest.mark.parametrize("axis", [0, 3])
def test_slicers_sequences(tmp_path, frames, axis, count):
    kinds = ["domain"] * 3
    kinds.insert(axis, "list")
    nrrd.write(
        str(path := tmp_path / "a.seq.nrrd"),
        np.moveaxis(frames[:count, None].T, 3, axis),
        {"kinds": kinds},
    )
    np.testing.assert_array_equal(read_all_frames(open_cine(path)), frames[:count])


@pytest.mark.parametrize(
    ("name", "codec", "form"), [("a.avi", "mjpeg", "yuvj420p"), ("a.mp4", "mpeg4", "yuv420p")]
)
def test_videos(tmp_path, frames, name, codec, form):
    with av.open(tmp_path / name, "w") as video:
        stream = video.add_stream(codec, 15, width=96, height=128, pix_fmt=form, bit_rate=10**7)
        for frame in [*(av.VideoFrame.from_ndarray(x, "gray") for x in frames), None]:
            video.mux(stream.encode(frame))
    assert np.abs(read_all_frames(open_cine(tmp_path / name)) - frames).mean() < 4


def test_deflated_and_bare_dicom(tmp_path, frames):
    def deflate(dataset):
        dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian

    def strip(dataset):
        del dataset.file_meta
        dataset.preamble = None

    for change in (deflate, strip):
        modify_file(write_dicom(tmp_path / "IM1", frames), change)
        (source,) = Inventory.from_paths([tmp_path]).sources
        np.testing.assert_array_equal(read_all_frames(open_cine(source.path)), frames)


def create_descending_lut():
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [256, 0, 16])
    item.add_new("LUTData", "US", [*range(255, -1, -1)])
    return [item]


@pytest.mark.parametrize(
    "tags",
    [
        {"PresentationLUTShape": "INVERSE"},
        {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"},
        {"RescaleSlope": -1, "RescaleIntercept": 255},
        {"PixelIntensityRelationshipSign": -1},
        {"VOILUTSequence": create_descending_lut()},
        {"ModalityLUTSequence": create_descending_lut()},
    ],
)
def test_each_way_of_inverting(tmp_path, frames, tags):
    path = write_dicom(tmp_path / "a", 255 - frames[2], **tags)
    np.testing.assert_array_equal(read_angiogram(path).pixels, frames[2])


def test_only_the_stored_bits_count(tmp_path, frames):
    marked = (pixels := frames[2].astype(np.uint16) * 4).copy()
    marked[:9] |= 1 << 14
    for stored, high in ((marked, 9), (pixels << 6, 15)):
        path = write_dicom(tmp_path / "a", stored, BitsStored=10, HighBit=high)
        np.testing.assert_array_equal(read_angiogram(path).pixels, pixels)
    with pytest.raises(CoronaryMGMError, match="8 bits are stored, but the pixels use more"):
        read_angiogram(write_dicom(tmp_path / "a", pixels, BitsStored=8, HighBit=7))


@pytest.mark.parametrize("count", [1, 4, 6])
def test_a_wrong_number_of_frames_is_named(tmp_path, frames, count):
    with pytest.raises(CoronaryMGMError, match="frames"):
        open_cine(write_dicom(tmp_path / "a", frames, NumberOfFrames=count))


@pytest.mark.parametrize("claim", ["RGB", "YBR_FULL"])
def test_grey_in_colour_is_read_whichever_colours_are_claimed(tmp_path, frames, claim):
    for others in (frames[2], np.full_like(frames[2], 128)):
        path = write_dicom(tmp_path / "a", np.dstack([frames[2], others, others]), claim)
        np.testing.assert_array_equal(read_angiogram(path).pixels, frames[2])


@pytest.mark.parametrize("damaged", [0, 4])
def test_one_damaged_frame_does_not_lose_the_run(tmp_path, frames, damaged):
    def pack(dataset):
        streams = [io.BytesIO() for _ in frames]
        for frame, stream in zip(frames, streams, strict=True):
            Image.fromarray(frame).save(stream, "JPEG")
        dataset.PixelData = encapsulate(
            [bytes(900) if n == damaged else x.getvalue() for n, x in enumerate(streams)]
        )
        dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit

    path = modify_file(write_dicom(tmp_path / "a", frames), pack, enforce_file_format=True)
    assert read_angiogram(path).frame == 2


@pytest.mark.parametrize(
    ("tags", "millimetres", "remark"),
    [
        ({"PixelSpacing": [1, 1], "EstimatedRadiographicMagnificationFactor": 1.4}, 0.22, ""),
        ({"PixelSpacing": [0.3, 0.3], "EstimatedRadiographicMagnificationFactor": 1.4}, 0.22, ""),
        ({"PixelSpacing": [0.31, 0.31]}, None, "only repeats the detector's"),
        ({"EstimatedRadiographicMagnificationFactor": 140}, None, "magnification of 140"),
        (
            {"DistanceSourceToDetector": 100, "DistanceSourceToPatient": 75},
            None,
            "distances of 100",
        ),
        ({"PositionerPrimaryAngle": 999, "PositionerSecondaryAngle": 10}, None, "angles unknown"),
    ],
)
def test_implausible_geometry_is_unknown_and_says_why(tmp_path, left, tags, millimetres, remark):
    actual = read_angiogram(
        write_dicom(
            tmp_path / "a", left.angiogram.pixels, ImagerPixelSpacing=[0.308, 0.308], **tags
        )
    )
    assert (actual.spacing and actual.spacing.mm, actual.view) == (pytest.approx(millimetres), None)
    assert [remark in text for text in actual.remarks] == [True] * bool(remark)


def test_a_zip_is_read_within_its_limits_whatever_its_names(tmp_path, frames, monkeypatch):
    content = write_dicom(tmp_path / "run", frames).read_bytes()
    (directory := tmp_path / "a/b").mkdir(parents=True)
    with zipfile.ZipFile(path := directory / "study.zip", "w") as archive:
        for name in ("../escaped", "S/IM1", "__MACOSX/S/._IM1"):
            archive.writestr(name, content)
        archive.writestr("notes.txt", "text")
    inventory = Inventory.from_paths([directory])
    for opened in map(OpenedSource, inventory.sources):
        np.testing.assert_array_equal(read_all_frames(opened.cine), frames)
    assert (len(inventory.sources), str(inventory)) == (2, "Passed over: 1 hidden, 1 .txt")
    assert [*(tmp_path / "a").rglob("*")] == [directory, path]
    monkeypatch.setattr(archives, "MAX_ARCHIVE_BYTES", 1000)
    assert "unpack it first" in str(Inventory.from_paths([path]).sources[0].error)


def test_a_directory_drops_no_file_in_silence(tmp_path, left, capsys):
    save_image(tmp_path / "in/a.png", left.angiogram.pixels)
    for name in ("a.pdf", "b.PDF", "c.avi"):
        (tmp_path / "in" / name).write_text("text")
    assert run_cli("label", tmp_path / "in", "--out", tmp_path / "out") == 1
    out, errors = capsys.readouterr()
    assert (
        "Labelled 1 of 2" in out and "Passed over: 2 .pdf" in out and "c.avi: cannot read" in errors
    )


def test_an_output_directory_that_cannot_be_made_fails_once(tmp_path, picture, capsys):
    assert run_cli("label", picture, picture.parent, "--out", picture / "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "cannot write into" in line
