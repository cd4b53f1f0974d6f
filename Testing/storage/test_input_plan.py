"""The identity of cases and studies across renames, copies, headers and releases."""

import shutil
import zipfile

import numpy as np
import pytest
import SimpleITK

from CoronaryMGMLib.cohort import Order, label_cohort
from CoronaryMGMLib.reading.sources import Inventory
from CoronaryMGMLib.results.corrections import CaseCorrections, Corrections
from CoronaryMGMLib.results.worklist import ReviewStatus
from CoronaryMGMLib.storage.case_store import CaseStore
from CoronaryMGMLib.storage.cases import get_case_id
from CoronaryMGMLib.storage.failures import read_failures
from CoronaryMGMLib.storage.input_plan import plan_inputs
from CoronaryMGMLib.storage.result_store import ResultStore
from Testing.helpers import ROOT, save_image, write_dicom

NOISE = np.random.default_rng(0).integers(0, 255, (6, 64, 64), np.uint8)
EXCLUDED = ReviewStatus(excluded=True)


@pytest.fixture
def store(tmp_path):
    (tmp_path / "in").mkdir()
    return ResultStore(tmp_path / "out")


def plan(store, input_path=None, **options):
    """Return the planned inputs by their paths relative to the input directory."""
    input_path = input_path or store.path.parent / "in"
    planned = plan_inputs(Inventory.from_paths([input_path]).sources, store, **options)
    return {x.source.path.relative_to(input_path).as_posix(): x for x in planned}


def label(store, *input_paths, **options):
    input_paths = input_paths or [store.path.parent / "in"]
    return list(label_cohort(input_paths, Order(store.path, **options)))


def write_input(store, name, pixels, **attributes):
    (path := store.path.parent / "in" / name).parent.mkdir(exist_ok=True)
    return write_dicom(path, pixels, **attributes)


@pytest.mark.parametrize("suffix", [".mhd", ".nhdr"])
def test_identity_covers_detached_pixel_files_in_a_zip_too(store, tmp_path, suffix):
    for name, frames in (("a", NOISE[:3]), ("b", NOISE[3:])):
        (tmp_path / "in" / name).mkdir()
        SimpleITK.WriteImage(
            SimpleITK.GetImageFromArray(frames), tmp_path / f"in/{name}/run{suffix}"
        )
    archive = shutil.make_archive(tmp_path / "export", "zip", tmp_path / "in")
    unpacked, zipped = (
        [planned.case.name for planned in plan(store, path).values()]
        for path in (None, tmp_path / archive)
    )
    assert unpacked == zipped
    assert len(set(unpacked)) == 2


def test_a_renamed_or_copied_input_is_its_case_and_stays_excluded(store, small):
    path = write_input(store, "a.dcm", small[0])
    label(store)
    store.set_review_status("a", EXCLUDED, "reader")
    shutil.rmtree(store.transactions.hidden)
    shutil.copy(path.rename(path.with_name("b.dcm")), path.with_name("c.dcm"))
    save_image(path.with_name("0.png"), small[0])
    outcomes = label(store)
    assert [(x.case, x.kept, bool(x.duplicate_of)) for x in outcomes] == [
        ("a", True, False),
        ("a", True, True),
        ("a", True, True),
    ]
    assert [(case.name, case.excluded) for case in store.list_cases()] == [("a", True)]


def test_equal_pixels_in_two_studies_are_two_stable_cases(store, small):
    write_input(store, "b/IM1", small[0])
    label(store)
    store.set_review_status("IM1", EXCLUDED, "reader")
    write_input(store, "a/IM1", small[0])
    assert [outcome.twin for outcome in label(store)] == ["IM1", ""]
    assert [outcome.kept for outcome in label(store)] == [True, True]
    cases = store.list_cases()
    assert (len({case.study for case in cases}), [x.excluded for x in cases]) == (2, [True, True])


def test_images_with_no_study_keep_the_stems_that_one_command_gives(store, tmp_path):
    def plan_names(*stems, **options):
        shutil.rmtree(tmp_path / "in")
        for stem in stems:
            save_image(tmp_path / f"in/{stem}.png", NOISE[0])
        return [planned.case.name for planned in plan(store, **options).values()]

    assert plan_names("b") == plan_names("renamed") == ["b"]
    assert plan_names("a", "b", by_directory=True) == ["b", "b"]
    assert plan_names("a", "b") == ["a", "b"]
    assert plan_names("b", "c") == ["b", "a"]


def test_of_two_headers_in_one_study_the_calibrated_one_is_labelled(store):
    geometry = {"ImagerPixelSpacing": [0.7, 0.7], "EstimatedRadiographicMagnificationFactor": 1.4}
    for name, attributes in (("a", {}), ("b", geometry), ("c", {})):
        write_input(store, name, NOISE[0], StudyInstanceUID="1.2", **attributes)
    assert [planned.is_duplicate for planned in plan(store).values()] == [True, False, True]


def test_a_directory_joins_study_uids_but_not_patients_or_visits(store):
    headers = {
        "x/1": {"PatientID": "A1"},
        "x/2": {"PatientID": "A1"},
        "x/3": {"PatientID": "B2"},
        "x/4": {"PatientID": "A1", "StudyDate": "20200101"},
        "y/1": {"PatientID": "C3", "StudyInstanceUID": "1.2"},
        "z/1": {"PatientID": "C3", "StudyInstanceUID": "1.2"},
    }
    for pixels, (name, attributes) in zip(NOISE, headers.items(), strict=True):
        write_input(store, name, pixels, **attributes)
    save_image(store.path.parent / "in/z/2.png", NOISE[0].T.copy())
    studies = [planned.case.study for planned in plan(store, by_directory=True).values()]
    assert [studies.index(study) for study in studies] == [0, 0, 2, 3, 4, 4, 4]


def test_a_directory_study_survives_added_renamed_and_removed_files(store, tmp_path, small):
    first = save_image(tmp_path / "in/p/m.png", small[0])
    (outcome,) = label(store, folder_studies=True)
    for index, pixels in enumerate(NOISE):
        save_image(tmp_path / f"in/p/{index}.png", pixels)
    first.rename(first.with_name("z.png"))
    first.parent.rename(tmp_path / "in/q")
    studies = {planned.case.study for planned in plan(store, by_directory=True).values()}
    assert studies == {outcome.study}


@pytest.mark.parametrize("excluded_count", [1, 2])
def test_a_split_cine_is_merged_with_its_corrections(store, small, excluded_count):
    header = {"SeriesInstanceUID": "1.2", "StudyInstanceUID": "1.3", "PositionerPrimaryAngle": 30}
    paths = [
        write_input(store, f"IM{n}", x, InstanceNumber=n, PositionerSecondaryAngle=5, **header)
        for n, x in enumerate(small[[0, 1, 2, 1]])
    ]
    for part in (paths[:3], paths[3:]):
        label(store, *part)
    fragments = store.list_cases()
    correction = Corrections.create_empty(small[0].shape)
    correction.pins[5, 5] = 1
    CaseStore(store, get_case_id(fragments[1])).write_corrections(CaseCorrections({0: correction}))
    for fragment in fragments[:excluded_count]:
        store.set_review_status(fragment.name, EXCLUDED, "reader")
    (planned,) = plan(store).values()
    assert CaseStore(store, planned.case).read_corrections() == CaseCorrections({3: correction})
    assert [case.excluded for case in store.list_cases()] == [True, True]
    marks = store.path / f"corrections/marks/{planned.case.name}.json"
    assert marks.exists() == (excluded_count == 2)


def test_renamed_inputs_keep_the_cases_and_studies_of_release_0_3_0(tmp_path):
    shutil.unpack_archive(ROOT / "Testing/releases/0.3.0.tar.xz", tmp_path)
    store = ResultStore(tmp_path / "reviewed")
    for name, new_name in (("capture.dcm", "x.dcm"), ("still.png", "y.png")):
        (tmp_path / "in" / name).rename(tmp_path / "in" / new_name)
    planned = plan(store)
    expected = [(case.name, case.study) for case in store.list_cases()]
    assert [(planned[x].case.name, planned[x].case.study) for x in ("x.dcm", "y.png")] == expected


def test_no_failure_holds_a_path_and_a_repaired_input_ends_it(store, tmp_path, small):
    content = write_dicom(tmp_path / "cine", small).read_bytes()
    with zipfile.ZipFile(path := tmp_path / "in/export.zip", "w") as archive:
        archive.writestr("Doe_Jane/IM1.dcm", content)
    intact = path.read_bytes()
    path.write_bytes(intact[:90_000] + bytes([intact[90_000] ^ 255]) + intact[90_001:])
    (tmp_path / "in/Doe_Jane.zip").write_bytes(b"PK")
    (tmp_path / "in/Doe_Jane.dcm").write_bytes(content[:140])
    (tmp_path / "in/a.mhd").write_text("NDims = 2\nElementDataFile = Doe_Jane/a.raw\n")
    assert "Doe_Jane/IM1.dcm" in label(store)[-1].error
    assert len(read_failures(store.path)) == 4
    for file in (file for file in store.path.rglob("*") if file.is_file()):
        assert b"Doe" not in file.read_bytes()
    (tmp_path / "in").rename(tmp_path / "moved")
    label(store, tmp_path / "moved")
    assert len(read_failures(store.path)) == 4
    (tmp_path / "moved/export.zip").write_bytes(intact)
    label(store, tmp_path / "moved")
    assert len(read_failures(store.path)) == 3
