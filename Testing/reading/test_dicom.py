"""DICOM as cath labs export it."""

import io
import shutil
import tracemalloc

import gdcm
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space
from pydicom.tag import Tag

from CoronaryMGMLib.angiogram import Spacing, View
from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.reading import find_inputs, open_cine, read_angiogram
from Testing.helpers import create_item, make_filling_cine, write_dicom


@pytest.fixture(scope="module")
def frames(left):
    return make_filling_cine(left.angiogram.pixels[100:260, 100:324])


def compress_file(path, syntax):
    reader, change, writer = (
        gdcm.ImageReader(),
        gdcm.ImageChangeTransferSyntax(),
        gdcm.ImageWriter(),
    )
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    assert dcmread(path).file_meta.TransferSyntaxUID == syntax
    return path


LOSSLESS = [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless]


@pytest.mark.parametrize("syntax", [*LOSSLESS, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize("bits", [8, 12, 16])
def test_lossless_encodings_give_the_same_pixels(tmp_path, frames, syntax, bits):
    run = frames if bits == 8 else frames.astype(np.uint16) << (bits - 8)
    path = write_dicom(tmp_path / "run", run, BitsStored=bits, HighBit=bits - 1)
    angiogram = read_angiogram(compress_file(path, syntax))
    assert angiogram.frame == 2
    np.testing.assert_array_equal(angiogram.pixels, run[2])


@pytest.mark.parametrize("photometric", ["MONOCHROME2", "YBR_FULL_422"])
def test_baseline_jpeg(tmp_path, frames, photometric):
    run = frames if photometric == "MONOCHROME2" else np.stack([frames] * 3, 3)
    dataset = dcmread(write_dicom(tmp_path / "a", run, "RGB" if run.ndim == 4 else photometric))
    packed = [io.BytesIO() for _ in run]
    for frame, file in zip(run, packed, strict=True):
        Image.fromarray(frame).save(file, "JPEG", quality=100, subsampling=1)
    dataset.PixelData = encapsulate([file.getvalue() for file in packed], has_bot=False)
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    dataset.PhotometricInterpretation = photometric
    dataset.save_as(tmp_path / "a")
    np.testing.assert_allclose(read_angiogram(tmp_path / "a").pixels, frames[2], atol=2)


def test_colour_inversion_luts_and_icons_change_nothing(tmp_path, frames):
    frame, icon = frames[2], Dataset()
    icon.set_pixel_data(np.zeros((64, 64), np.uint8), "MONOCHROME2", 8, generate_instance_uid=False)
    lut = create_item(LUTDescriptor=[256, 0, 16], ModalityLUTType="US")
    lut.add_new("LUTData", "OW", np.geomspace(1, 60000, 256).astype("<u2").tobytes())
    ybr = convert_color_space(np.dstack([frame] * 3), "RGB", "YBR_FULL")
    for path in (
        write_dicom(tmp_path / "a", ybr, "YBR_FULL"),
        write_dicom(tmp_path / "b", 255 - frame, "MONOCHROME1"),
        write_dicom(
            tmp_path / "c", frame, PixelIntensityRelationship="LOG", ModalityLUTSequence=[lut]
        ),
        write_dicom(tmp_path / "d", frame, IconImageSequence=[icon]),
    ):
        np.testing.assert_array_equal(read_angiogram(path).pixels, frame)


@pytest.mark.parametrize("value", [b"", b"0 ", b"abc ", b"1,5 ", b"\\ ", b"nan ", b"-1\\0"])
def test_malformed_optional_tags_are_unknown(tmp_path, frames, value):
    dataset = dcmread(path := write_dicom(tmp_path / "a", frames[2]))
    for keyword in (
        "PositionerPrimaryAngle", "ImagerPixelSpacing", "PixelSpacing", "FrameTime", "WindowWidth",
        "DistanceSourceToPatient", "DistanceSourceToDetector", "RescaleSlope",
        "EstimatedRadiographicMagnificationFactor",
    ):  # fmt: skip
        dataset[keyword] = RawDataElement(Tag(keyword), "DS", len(value), value, 0, False, True)
    dataset.save_as(path)
    angiogram = read_angiogram(path)
    assert (angiogram.view, angiogram.spacing) == (None, None)
    np.testing.assert_array_equal(angiogram.pixels, frames[2])


def test_enhanced_xa_has_its_geometry_in_functional_groups(tmp_path, frames):
    shared = create_item(
        FramePixelDataPropertiesSequence=[create_item(ImagerPixelSpacing=[0.5, 0.5])],
        XRayGeometrySequence=[
            create_item(DistanceSourceToDetector=1000, DistanceSourceToIsocenter=500)
        ],
    )
    angles = (
        create_item(PositionerPrimaryAngle=10 * n, PositionerSecondaryAngle=20) for n in range(4)
    )
    path = write_dicom(
        tmp_path / "a",
        frames,
        SOPClassUID=uid.EnhancedXAImageStorage,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[
            create_item(PositionerPositionSequence=[a]) for a in angles
        ],
    )
    angiogram = read_angiogram(path)
    assert angiogram.view == View(20, 20)
    assert angiogram.spacing == Spacing(0.25, 0.25, "ImagerPixelSpacing and magnification")


def test_a_disc_gives_its_runs_and_nothing_else(tmp_path, frames):
    for directory in ("DICOM/S1", "DICOM/S2", "Viewer/icons"):
        (tmp_path / directory).mkdir(parents=True)
    runs = [write_dicom(tmp_path / f"DICOM/{series}/IM0001", frames) for series in ("S1", "S2")]
    write_dicom(tmp_path / "DICOM/S1/SR0001", frames[0], SOPClassUID=uid.XRayRadiationDoseSRStorage)
    shutil.copy(runs[0], tmp_path / "DICOMDIR")
    Image.fromarray(frames[0]).save(tmp_path / "Viewer/icons/logo.png")
    for name in ("autorun.inf", "Viewer/viewer.exe", "report.pdf"):
        (tmp_path / name).write_bytes(b"MZ" * 200)
    assert find_inputs([tmp_path]) == runs


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.JPEGLosslessSV1])
@pytest.mark.parametrize("fraction", [0.5, 0.999])
def test_a_cut_off_run_is_refused_before_decoding(tmp_path, frames, syntax, fraction):
    content = compress_file(path := write_dicom(tmp_path / "a", frames), syntax).read_bytes()
    path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(CoronaryMGMError, match="cut off"):
        open_cine(path)


@pytest.mark.parametrize(
    ("tags", "cause"), [({"Rows": 60000}, "4096"), ({"NumberOfFrames": 2001}, "2000")]
)
def test_limits_are_checked_from_the_header(tmp_path, frames, tags, cause):
    with pytest.raises(CoronaryMGMError, match=cause):
        open_cine(write_dicom(tmp_path / "a", frames, **tags))


def test_a_frame_of_a_long_run_is_read_alone(tmp_path, frames):
    path = write_dicom(tmp_path / "a", run := frames[[2] * 400])
    tracemalloc.start()
    read_angiogram(path, 211)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < run.nbytes / 5
