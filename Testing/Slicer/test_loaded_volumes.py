"""A volume that Slicer loaded gives the frame that the command line reads from its file."""

import numpy as np
import pytest
import SimpleITK
import slicer

from CoronaryMGMLib.reading import read_angiogram
from CoronaryMGMLib.scene import volumes
from Testing.helpers import write_dicom
from Testing.reading.test_geometry import ENHANCED_INVERSION, RECTANGLE


def load_frame(path):
    volume = slicer.modules.volumes.logic().AddArchetypeVolume(str(path), "volume", 4)
    return volumes.create_cine(volume, volumes.read_metadata(volume)).read_frame()


@pytest.mark.parametrize(
    "attributes",
    [
        {"PresentationLUTShape": "INVERSE"},
        {"PhotometricInterpretation": "MONOCHROME1"},
        {"RescaleSlope": -1, "RescaleIntercept": 255},
        {"PixelIntensityRelationshipSign": -1},
        ENHANCED_INVERSION,
        RECTANGLE,
    ],
)
def test_inversions_and_shutters(tmp_path, small, attributes):
    path = write_dicom(tmp_path / "a.dcm", small[0], **attributes)
    np.testing.assert_array_equal(load_frame(path).pixels, read_angiogram(path).pixels)


def test_a_volumes_spacing_gives_its_aspect_and_a_remark(tmp_path, small):
    image = SimpleITK.GetImageFromArray(small[:1])
    image.SetSpacing((0.3, 0.45, 1))
    SimpleITK.WriteImage(image, path := tmp_path / "a.nrrd")
    for frame in (load_frame(path), read_angiogram(path)):
        assert (frame.pixel_aspect, frame.spacing) == (pytest.approx(1.5), None)
        assert "may hold at the detector" in frame.remarks[0]
