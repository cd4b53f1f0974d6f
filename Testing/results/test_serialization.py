"""Corrections and results survive merging, files and the worker protocol."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from CoronaryMGMLib.angiogram import Spacing, View
from CoronaryMGMLib.case.jobs import LabelJob
from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.imaging.timeline import Timeline
from CoronaryMGMLib.results.case_result import CaseRequest, CaseResult
from CoronaryMGMLib.results.corrections import CaseCorrections, Corrections, NoteAnchor, UserSegment
from CoronaryMGMLib.results.document import ResultDocument
from CoronaryMGMLib.results.lesions import LesionAnnotation
from CoronaryMGMLib.results.serialization import (
    decode_corrections,
    decode_result,
    encode_corrections,
    encode_result,
)
from CoronaryMGMLib.worker.protocol import read_message, write_message

SHAPE = (3, 4)
labels, masks = st.integers(1, 26), arrays(bool, SHAPE)
colours, points = st.tuples(*[st.integers(0, 255)] * 3), st.tuples(*[st.integers(0, 2)] * 2)


def build_mappings(keys, values):
    return st.dictionaries(keys, values, max_size=2)


annotations = st.builds(
    LesionAnnotation, st.just("rejected"), st.just(()), st.tuples(points), st.none() | points
)
frames = st.builds(
    Corrections,
    arrays(np.uint8, SHAPE, elements=st.integers(0, 26)),
    arrays(np.int8, SHAPE, elements=st.integers(-1, 1)),
    st.none() | points,
    st.none() | masks,
    build_mappings(labels, st.text()),
    build_mappings(labels, colours),
    build_mappings(st.text(), st.builds(UserSegment, colours, masks)),
    build_mappings(st.builds(NoteAnchor, st.just("segments"), st.text(), points), st.text()),
    build_mappings(points, annotations),
)
cases = st.builds(
    CaseCorrections,
    build_mappings(st.integers(0, 2), frames | st.just(Corrections.create_empty(SHAPE))),
    st.none() | st.integers(0, 2),
    st.none() | st.just(Spacing.from_user_calibration(0.25)),
    st.none() | st.just(View(30, -20)),
    st.none() | st.just("left"),
    build_mappings(st.just("LAD"), points),
)


@given(cases)
def test_corrections_round_trip_through_json(corrections):
    decoded = decode_corrections(json.loads(json.dumps(encode_corrections(corrections))))
    assert (decoded, decoded.id) == (corrections, corrections.id)


@given(cases, cases)
def test_a_merge_keeps_the_side_that_has_changed(base, changed):
    assert changed.merge_onto(base, base) == changed
    assert base.merge_onto(changed, base) == changed
    assert changed.merge_onto(changed, base) == changed


@given(corrections=cases)
def test_a_job_round_trips_through_the_worker_protocol(tmp_path_factory, left, corrections):
    path = tmp_path_factory.mktemp("job") / "job"
    job = LabelJob(CaseRequest(corrections), {0: left.angiogram}, Timeline(np.ones(1), (0,)))
    write_message(job, path)
    received = read_message(path)
    assert (received.request, received.request.id) == (job.request, job.request.id)
    np.testing.assert_array_equal(received.angiograms[0].pixels, left.angiogram.pixels)


def test_the_worker_protocol_does_not_round(tmp_path, labelling):
    write_message(CaseResult({0: labelling}, 0), tmp_path / "reply")
    received = read_message(tmp_path / "reply").labellings[0]
    assert ResultDocument.from_labelling(received).summary == (
        ResultDocument.from_labelling(labelling).summary
    )
    np.testing.assert_array_equal(received.nodes[1].diameters, labelling.nodes[1].diameters)


def test_a_result_round_trips_through_json(labeller, stenosed):
    labelling = labeller.label(stenosed.angiogram, stenosed.labels > 0)
    (lesion,) = labelling.lesions
    labelling = labelling.with_lesions([lesion, replace(lesion, number=2, verdict="rejected")])
    document = ResultDocument.from_labelling(labelling)
    data = json.loads(json.dumps(encode_result(document), allow_nan=False))
    decoded = decode_result(data)
    assert decoded.summary == document.summary
    assert encode_result(decoded) == data
    assert [x.number for x in decoded.to_labelling(labelling.labels).rejected_lesions] == [2]
    with pytest.raises(CoronaryMGMError, match="later"):
        decode_result(data | {"format_version": 3})
