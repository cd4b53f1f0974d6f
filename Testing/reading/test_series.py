"""Grouping one file for each frame into cines."""

import zipfile

import numpy as np
import pytest
from pydicom import dcmread

from CoronaryMGMLib.phantom import LEFT_VIEWS, make_phantom
from CoronaryMGMLib.reading import archives
from CoronaryMGMLib.reading.sources import Inventory, OpenedSource
from Testing.helpers import make_filling_cine, write_dicom

NOISE = np.random.default_rng(0).integers(0, 255, (8, 64, 64), np.uint8)


@pytest.fixture(scope="module")
def stills():
    return [make_phantom(n, view=LEFT_VIEWS[n], size=128).angiogram.pixels for n in range(3)]


def write_series(directory, frames, **attributes):
    """Write file `index` with element `index` of each attribute that is a list."""
    directory.mkdir(parents=True, exist_ok=True)
    defaults = {"SeriesInstanceUID": "1.2", "InstanceNumber": [*range(1, len(frames) + 1)]}
    for index, pixels in enumerate(frames):
        values = {
            keyword: value[index] if isinstance(value, list) else value
            for keyword, value in (defaults | attributes).items()
        }
        write_dicom(directory / str(index), pixels, **values)


def list_groups(path):
    sources = Inventory.from_paths([path]).sources
    return sorted([int(file.name) for file in source.files] for source in sources)


def create_angles(primary):
    return {"PositionerPrimaryAngle": primary, "PositionerSecondaryAngle": 20}


WHOLE, HALVES, ALTERNATING = (
    [[*range(8)]],
    [[0, 1, 2, 3], [4, 5, 6, 7]],
    [[0, 2, 4, 6], [1, 3, 5, 7]],
)
STILLS = [[index] for index in range(8)]
TWO_INJECTIONS = [f"10{minute}00.{tenth}" for minute in ("00", "01") for tenth in range(4)]
PLANES = [f"ORIGINAL\\PRIMARY\\BIPLANE {plane}" for plane in "AB" * 4]


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        (create_angles(30), WHOLE),
        (create_angles([*range(0, 24, 3)]), WHOLE),
        (create_angles(30) | {"AcquisitionNumber": [*range(8)]}, WHOLE),
        (create_angles(30) | {"InstanceNumber": None}, WHOLE),
        (create_angles(30) | {"InstanceNumber": 1}, WHOLE),
        (create_angles(30) | {"InstanceNumber": [*range(8, 0, -1)]}, [[*range(7, -1, -1)]]),
        ({"AcquisitionTime": ["235959.9", *(f"000000.{n}" for n in range(7))]}, WHOLE),
        (create_angles([30] * 4 + [-30] * 4), HALVES),
        (create_angles(30) | {"AcquisitionNumber": [1] * 4 + [2] * 4}, HALVES),
        (create_angles(30) | {"AcquisitionTime": TWO_INJECTIONS}, HALVES),
        (create_angles(30) | {"PatientID": ["A1"] * 4 + ["B2"] * 4}, HALVES),
        ({"AcquisitionTime": TWO_INJECTIONS, "InstanceNumber": [1, 2, 3, 4] * 2}, HALVES),
        (create_angles([30, -60] * 4), ALTERNATING),
        (create_angles([30, -60] * 4) | {"InstanceNumber": [1, 1, 2, 2, 3, 3, 4, 4]}, ALTERNATING),
        (create_angles(30) | {"ImageType": PLANES}, ALTERNATING),
        (create_angles([*range(-70, 90, 20)]), STILLS),
        (create_angles(30) | {"AcquisitionTime": [f"100{n}00" for n in range(8)]}, STILLS),
    ],
)
def test_headers_decide_whatever_the_pixels(tmp_path, attributes, expected):
    write_series(tmp_path, NOISE, **attributes)
    assert list_groups(tmp_path) == expected


def test_pixels_decide_where_headers_have_no_angles_or_times(tmp_path, stills):
    first, second = map(make_filling_cine, stills[1:])
    for name, frames, expected in (
        ("consecutive", [*first, *second], HALVES),
        ("biplane", np.stack([first, second], 1).reshape(8, 128, 128), ALTERNATING),
        ("blank_frame", [0 * first[0], *first], [[0, 1, 2, 3, 4]]),
        ("stills", stills, STILLS[:3]),
    ):
        write_series(tmp_path / name, frames)
        assert list_groups(tmp_path / name) == expected


def test_instance_numbers_that_restart_separate_two_cines_in_one_view(tmp_path, stills):
    frames = np.concatenate([*map(make_filling_cine, stills[1:])])
    write_series(tmp_path, frames, InstanceNumber=[1, 2, 3, 4] * 2, **create_angles(30))
    assert list_groups(tmp_path) == HALVES


def test_series_number_joins_files_with_unique_series_uids(tmp_path, stills):
    uids = [f"1.{index}" for index in range(4)]
    write_series(tmp_path, make_filling_cine(stills[0]), SeriesInstanceUID=uids, SeriesNumber=3)
    assert list_groups(tmp_path) == HALVES[:1]


def test_a_series_may_span_directories_but_a_copy_adds_no_frames(tmp_path):
    for name, numbers in (("split/a", [1, 2, 3]), ("split/b", [4, 5, 6])):
        write_series(tmp_path / name, NOISE[:3], InstanceNumber=numbers, **create_angles(30))
    assert list_groups(tmp_path) == [[0, 1, 2, 0, 1, 2]]
    (tmp_path / "split/a/9").write_bytes((tmp_path / "split/a/1").read_bytes())
    assert list_groups(tmp_path / "split/a") == [[0, 1, 2]]
    assert str(Inventory.from_paths([tmp_path / "split/a"])) == "Passed over: 1 copy of a frame"


def test_a_damaged_first_file_does_not_lose_the_cine(tmp_path, stills):
    write_series(tmp_path, frames := make_filling_cine(stills[0]))
    (tmp_path / "0").write_bytes((tmp_path / "0").read_bytes()[:-5000])
    (source,) = Inventory.from_paths([tmp_path]).sources
    np.testing.assert_array_equal(OpenedSource(source).cine.read_frame().pixels, frames[2])


def test_a_zip_directory_is_parsed_once(tmp_path, stills, monkeypatch):
    write_series(tmp_path / "in", make_filling_cine(stills[0]))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for path in (tmp_path / "in").iterdir():
            archive.write(path, path.name)
    calls = []
    monkeypatch.setattr(
        archives, "ZipFile", lambda file: calls.append(file) or zipfile.ZipFile(file)
    )
    (source,) = Inventory.from_paths([tmp_path / "a.zip"]).sources
    assert (OpenedSource(source).cine.count, len(calls)) == (4, 1)


@pytest.mark.parametrize("has_angles", [True, False])
def test_every_real_cine_is_one_source(tmp_path, data, has_angles):
    """With angles, all of a patient's cines are consecutive instances of one series."""
    for directory in sorted(data.glob("sfax/*/DICOM")):
        datasets = [dcmread(path) for path in sorted(directory.iterdir())]
        attributes = {
            keyword: [x.get(keyword) for x in datasets for _ in range(x.NumberOfFrames)]
            for keyword in (create_angles(0) if has_angles else ["SeriesInstanceUID"])
        }
        frames = np.concatenate([dataset.pixel_array[:, ::4, ::4] for dataset in datasets])
        write_series(tmp_path / directory.parent.name, frames, **attributes)
        groups = list_groups(tmp_path / directory.parent.name)
        assert [*map(len, groups)] == [dataset.NumberOfFrames for dataset in datasets]
