"""File names that contain a header's identifiers, and study ids."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from CoronaryMGMLib.reading.identifiers import contains_identifier, get_identifiers
from CoronaryMGMLib.reading.study_ids import compute_study_id
from Testing.helpers import create_item

IDENTIFYING_NAMES = [
    (
        "PatientName",
        "Li^Wei",
        ["WeiLi", "LIWEI_2", "run li 2", "weilirun1", "wli", "LW_01", "李伟"],
    ),
    ("PatientName", "Kim^Min Jun", ["Kim01", "minjun", "kimmj", "drkim", "김민준"]),
    ("PatientName", "Müller^Jürgen", ["Mueller_Juergen", "MULLER_coro", "jurgen2", "Mu\u0308ller"]),
    ("PatientName", "MUELLER^JUERGEN", ["Müller", "muller3"]),
    ("PatientName", "Müßler^Jörg", ["Muessler", "JOERG"]),
    ("PatientName", "Щербаков^Юрий", ["Shcherbakov", "Scherbakow_1", "Yuriy", "iurii"]),
    ("PatientName", "Παπαδόπουλος^Νίκος", ["papadopulos"]),
    ("PatientName", "O'Brien^Zoë", ["obrien", "O_Brien", "zoe"]),
    ("PatientName", "Sørensen^Åse", ["Soerensen", "aase"]),
    ("PatientName", "山田^太郎", ["Yamada", "山田_1"]),
    ("PatientName", "محمد", ["Mohammed_3"]),
    ("OtherPatientNames", ["Doe^Jane", "Nowak^Jane"], ["novak"]),
    ("ReferringPhysicianName", "Hausarzt^Karl", ["hausarzt_1"]),
    ("PatientID", "0004711234", ["4711234_run1", "ID04711234", "471-1234"]),
    ("PatientID", "4711234", ["0004711234"]),
    ("PatientID", "000042", ["42", "42_run1"]),
    ("PatientID", "AB-123", ["x-ab_123", "AB00123"]),
    ("AccessionNumber", "ACC20457788", ["ACC20457788_3", "20457788"]),
    ("StudyID", "K889911", ["k889911"]),
    ("OtherPatientIDsSequence", [create_item(PatientID="55667788")], ["55667788"]),
    (
        "PatientBirthDate",
        "19020304",
        ["04.03.1902", "1902-03-04", "4.3.1902", "040302", "4Mar1902"],
    ),
    ("StudyDate", "2020.01.03", ["20200103_1"]),
    ("SOPInstanceUID", "1.2.840.99.1234", ["XA.1.2.840.99.1234"]),
]


@pytest.mark.parametrize(("keyword", "value", "file_names"), IDENTIFYING_NAMES)
def test_identifying_file_names(keyword, value, file_names):
    identifiers = get_identifiers(create_item(**{keyword: value}))
    assert [name for name in file_names if not contains_identifier(name, identifiers)] == []
    neutral_names = "IM0001", "IM000002", "run_3", "Series12", "left", "XA000001", "7"
    assert [name for name in neutral_names if contains_identifier(name, identifiers)] == []


def test_counters_and_unrelated_words_are_not_identifying():
    header = create_item(PatientName="Li^Wei", PatientID="ANON-003", StudyID="12")
    names = "slice", "baseline", "view3", "IM12", "anisotropic", "снимок"
    assert [name for name in names if contains_identifier(name, get_identifiers(header))] == []


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ({"PatientID": "A1"}, {"PatientID": "B2"}, False),
        ({"PatientID": "007"}, {"PatientID": "7 ", "PatientName": "Corrected^Name"}, True),
        ({"PatientName": "Doe^Jane"}, {"PatientName": "Doe^John"}, False),
        ({"PatientName": "Doe^Jane"}, {"PatientName": "DOE^JANE^^"}, True),
        ({"PatientID": "Anonymous"}, {"PatientID": "Anonymous", "StudyDate": "20200101"}, False),
    ],
)
def test_one_study_uid_has_a_study_id_for_each_patient(first, second, is_same):
    ids = {compute_study_id(create_item(StudyInstanceUID="1.2", **x)) for x in (first, second)}
    assert (len(ids) == 1) == is_same


@given(st.integers(1, 10**9) | st.just(1886))
def test_a_study_id_is_not_a_number(number):
    with pytest.raises(ValueError, match="could not convert"):
        float(compute_study_id(create_item(StudyInstanceUID=f"2.25.{number}")))
