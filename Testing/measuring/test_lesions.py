from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from CoronaryMGMLib.angiogram import Angiogram
from CoronaryMGMLib.imaging.cine import Cine
from CoronaryMGMLib.measuring.candidates import find_candidates
from CoronaryMGMLib.measuring.lesion_score import LesionScore
from CoronaryMGMLib.measuring.reference import fit_reference_diameters
from CoronaryMGMLib.measuring.vessels import Vessel
from CoronaryMGMLib.phantom import LEFT_VIEWS, make_phantom
from CoronaryMGMLib.phantom.beating import contract_tube
from CoronaryMGMLib.phantom.narrowed import make_narrowed_vessel, narrow_tube
from CoronaryMGMLib.phantom.projection import Camera, get_default_view, render_frame
from CoronaryMGMLib.phantom.tree import grow_tree
from CoronaryMGMLib.results.case_result import CaseOptions, CaseRequest
from CoronaryMGMLib.results.corrections import CaseCorrections, Corrections
from CoronaryMGMLib.results.labelling import NamedNode
from CoronaryMGMLib.results.lesions import Lesion, LesionAnnotation
from CoronaryMGMLib.training.lesion_calibration import LesionTrial, compute_f1, fit_lesion_score
from CoronaryMGMLib.training.synthetic import render_patient_phantoms
from Testing.helpers import draw_tubes

DISTANCES = np.arange(0, 300, 1.5)


def create_vessel(diameters, bifurcations=(), points=None):
    """Return a vessel with exactly known `diameters`, which runs down column 50 by default."""
    points = np.c_[DISTANCES, np.full(len(DISTANCES), 50)] if points is None else points
    vessel = Vessel.from_path(np.c_[points, np.nan_to_num(diameters, nan=4) / 2])
    return replace(
        vessel,
        diameters=diameters,
        errors=np.full(len(diameters), 0.4),
        is_measurable=np.isfinite(diameters),
        references=fit_reference_diameters(vessel.distances, diameters, np.array(bifurcations)),
    )


def create_dip(position, depth, length):
    return 1 - depth * np.cos(np.pi * ((DISTANCES - position) / length).clip(-0.5, 0.5)) ** 2


def list_candidates(score, vessel, probability_map=None):
    candidates = find_candidates([vessel], probability_map, np.ones(2))
    return [x for x in candidates if score.is_listed(x, score.compute_confidence(x))]


def get_trace_point(phantom, step=0):
    """Return the point `step` samples after the middle of the phantom's vessel."""
    points = phantom.traces[0].points
    return tuple(points[len(points) // 2 + step].tolist())


def label_annotated(labeller, phantom, *annotations):
    """Return the lesions after `annotations`, whose keys are at the middle of the vessel."""
    keys = [get_trace_point(phantom, step) for step in range(len(annotations))]
    corrections = replace(
        Corrections.create_empty(phantom.labels.shape),
        readings=dict(zip(keys, annotations, strict=True)),
    )
    return labeller.label(phantom.angiogram, phantom.labels > 0, corrections).lesions


def create_measurement(phantom, first_step, last_step):
    ends = get_trace_point(phantom, first_step), get_trace_point(phantom, last_step)
    return LesionAnnotation(ends=ends)


@given(
    st.floats(8, 20), st.floats(0.2, 1), st.floats(0.5, 1), st.floats(30, 270), st.integers(0, 99)
)
def test_a_taper_a_bifurcation_or_an_end_is_no_lesion(labeller, first, taper, step, position, seed):
    diameters = np.linspace(first, first * taper, len(DISTANCES))
    diameters *= np.where(position > DISTANCES, 1, step)
    diameters[-12:] *= np.linspace(1, 0.2, 12)
    diameters *= np.random.default_rng(seed).normal(1, 0.02, len(DISTANCES))
    diameters[np.abs(DISTANCES - position) < 8] = np.nan
    vessel = create_vessel(diameters, [position])
    assert not list_candidates(labeller.model.lesions, vessel)
    assert not list_candidates(LesionScore(), vessel)
    assert (np.diff(vessel.references) < 1e-9).all()


@given(st.floats(60, 240), st.floats(0.35, 0.8), st.floats(32, 60))
def test_a_narrowing_is_found_at_its_position(position, depth, length):
    vessel = create_vessel(np.linspace(14, 9, len(DISTANCES)) * create_dip(position, depth, length))
    (candidate,) = find_candidates([vessel], None, np.ones(2))
    assert DISTANCES[candidate.index] == pytest.approx(position, abs=2)
    assert candidate.percent == pytest.approx(100 * depth, abs=3)
    assert 0.55 * length < candidate.length < 1.1 * length


@pytest.mark.parametrize(
    ("depth", "probability", "is_listed"), [(0.53, 0, True), (0.4, 0.99, True), (0.22, 0.99, False)]
)
def test_the_percentage_overrules_the_lesion_head(labeller, depth, probability, is_listed):
    probability_map = np.zeros((300, 100))
    probability_map[135:165] = probability
    vessel = create_vessel(12 * create_dip(150, depth, 40))
    assert len(list_candidates(labeller.model.lesions, vessel, probability_map)) == is_listed


@pytest.mark.parametrize("percent", [55, 70, 85])
def test_a_narrowed_tube_with_its_mask_is_listed(labeller, percent):
    phantom = make_narrowed_vessel(percent, 3, percent, 0.25, chest=False)
    (lesion,) = labeller.label(phantom.angiogram, phantom.labels > 0).lesions
    assert lesion.percent == pytest.approx(percent, abs=6)
    assert lesion.spread_text == "single frame"


def test_a_lesion_is_measured_across_a_gap_in_the_mask(labeller):
    phantom = make_narrowed_vessel(3, 3.5, 80, 0.25, chest=False)
    distances = np.hypot(*(np.indices(phantom.labels.shape).T - get_trace_point(phantom)).T)
    (lesion,) = labeller.label(phantom.angiogram, (phantom.labels > 0) & (distances > 17)).lesions
    assert lesion.percent == pytest.approx(80, abs=5)


@pytest.mark.parametrize(("end_row", "count"), [(380, 1), (511, 0)])
def test_an_abrupt_end_inside_the_frame_is_proposed_as_an_occlusion(labeller, end_row, count):
    lines = (1, 14, (60, 250), (end_row, 250)), (1, 4, (150, 250), (300, 420))
    mask = draw_tubes(*lines, size=512) > 0
    result = labeller.label(Angiogram(200 - 80 * gaussian_filter(mask * 1.0, 1.5)), mask)
    assert [(x.percent, x.verdict) for x in result.lesions] == [(100, "candidate")] * count
    assert all(abs(lesion.row - end_row) < 12 for lesion in result.lesions)


def test_an_ostial_lesion_is_listed_and_a_catheters_tip_is_not(labeller):
    probability_map = np.zeros((300, 100))
    probability_map[8:40] = 0.95
    tip = np.interp(DISTANCES, (25, 40), (8, 18))
    ostial = np.interp(DISTANCES, (12, 20, 28, 40), (8, 4.5, 5, 18))
    score = labeller.model.lesions
    assert not list_candidates(score, create_vessel(tip), probability_map)
    (candidate,) = list_candidates(score, create_vessel(ostial), probability_map)
    assert candidate.percent == pytest.approx(75, abs=3)


def test_the_catheters_tip_is_no_left_main_stenosis(labeller):
    for seed in (105, 114, 132):
        phantom = make_phantom(seed, view=LEFT_VIEWS[(seed - 100) % 9])
        assert not labeller.label(phantom.angiogram).lesions


def test_healthy_phantoms_have_no_lesion(labeller, left, right):
    for phantom in (left, right):
        assert not labeller.label(phantom.angiogram, phantom.labels > 0).lesions


def test_a_lesion_is_listed_once_and_not_on_each_branch_that_leaves_it():
    trunk = create_vessel(np.full(len(DISTANCES), 12.0))
    branch = create_vessel(np.full(40, 4.0), points=np.c_[np.full(40, 135), 50 + DISTANCES[:40]])
    probability_map = np.zeros((300, 120))
    probability_map[90:140, 40:70] = probability_map[220:240, 40:60] = 0.95
    candidates = find_candidates([branch, trunk], probability_map, np.ones(2))
    assert [candidate.vessel is trunk for candidate in candidates] == [True, True]


def test_a_long_stenosis_is_one_candidate_and_tandem_stenoses_are_two():
    probability_map = np.zeros((300, 100))
    probability_map[115:125] = probability_map[175:185] = 0.9
    long_dip = np.maximum(create_dip(150, 2, 140), 0.35) - 0.02 * (DISTANCES == 150)
    tandem_dips = create_dip(120, 0.6, 30) * create_dip(180, 0.6, 30)
    for ratios, count in ((long_dip, 1), (tandem_dips, 2)):
        assert (
            len(find_candidates([create_vessel(12 * ratios)], probability_map, np.ones(2))) == count
        )


def list_sizes(labelling):
    return [
        (x.row, x.column, x.minimal, x.reference, x.length, x.number) for x in labelling.lesions
    ]


def test_no_name_and_no_edit_elsewhere_changes_a_lesion(labeller):
    frames = (
        Angiogram(sample.frame.astype(np.float32)) for sample in render_patient_phantoms(9, [], 77)
    )
    angiogram, expected = next((x, result) for x in frames if (result := labeller.label(x)).lesions)
    empty = Corrections.create_empty(expected.labels.shape)
    other = [x.segment.label for x in expected.segments if not x.lesions and x.segment.syntax][-1]
    pins = np.uint8(12) * np.isin(expected.labels, [expected.lesions[0].label, other])
    mask_edits = np.zeros(expected.labels.shape, np.int8)
    mask_edits[3:30, 3:7], mask_edits[expected.labels == other] = 1, -1
    for corrections in (replace(empty, pins=pins), replace(empty, mask_edits=mask_edits)):
        assert list_sizes(labeller.label(angiogram, corrections=corrections)) == list_sizes(
            expected
        )


def test_a_reader_rejects_a_lesion_or_moves_its_edge_or_its_reference(labeller, stenosed):
    (lesion,) = label_annotated(labeller, stenosed)
    assert (lesion.verdict, lesion.percent) == ("candidate", pytest.approx(60, abs=5))
    assert not label_annotated(labeller, stenosed, LesionAnnotation("rejected"))
    assert label_annotated(labeller, stenosed, LesionAnnotation("occluded"))[0].percent == 100
    contour = lesion.contour
    index = np.nanargmin(contour.diameters)
    edge = tuple(contour.compute_edges(contour.diameters - 2)[0, index])
    (narrowed,) = label_annotated(labeller, stenosed, LesionAnnotation(edges=(edge,)))
    assert narrowed.minimal == pytest.approx(contour.diameters[index] - 1, abs=0.2)
    assert (narrowed.verdict, narrowed.set_by_user) == ("accepted", ("edges",))
    proximal, distal = (tuple(contour.centres[index + step]) for step in (-5, 5))
    (moved,) = label_annotated(
        labeller, stenosed, LesionAnnotation(proximal=proximal, distal=distal)
    )
    assert moved.reference < 0.85 * lesion.reference


def test_measuring_a_smooth_vessel_adds_no_stenosis(labeller, stenosed):
    lesions = label_annotated(labeller, stenosed, create_measurement(stenosed, 70, 140))
    actual = sorted((x.verdict, x.is_stenosis, x.percent < 25) for x in lesions)
    assert actual == [("candidate", True, False), ("measured", False, True)]


def test_measuring_a_lesion_again_replaces_it(labeller, stenosed):
    first, second = create_measurement(stenosed, -60, 60), create_measurement(stenosed, -40, 70)
    (lesion,) = label_annotated(labeller, stenosed, LesionAnnotation(), first, second)
    assert (lesion.verdict, lesion.reading) == ("accepted", get_trace_point(stenosed, 2))


@pytest.mark.parametrize(("minimal", "percent"), [(5.04, 50), (5.06, 49), (0.04, 99), (10.5, 0)])
def test_a_percentage_is_rounded_once(minimal, percent):
    lesion = Lesion(7, 0, 0, minimal, 10, 5, number=1)
    assert lesion.percent == lesion.columns(None)["percent_diameter"] == percent
    assert lesion.caption == f"1: {percent}%"


def test_a_segment_with_an_unmeasured_or_unlisted_narrowing_is_not_healthy(labelling):
    def get_worst_stenosis(depth, *lesions):
        diameters, points = 10 * create_dip(150, depth, 40), np.c_[DISTANCES, DISTANCES]
        node = NamedNode(points, diameters / 2, -1, 7, 1, 1, False, diameters, 0 * diameters + 10)
        result = replace(labelling, labels=np.array([[7]]), nodes=(node,), lesions=lesions)
        return result.segments[0].worst_stenosis

    mild, unmeasurable = Lesion(7, 9, 9, 7, 10, 5), Lesion(7, 90, 90, None, None, None)
    assert get_worst_stenosis(0.2) == 0
    assert get_worst_stenosis(0.65) is None
    assert get_worst_stenosis(0.2, mild) == 30
    assert get_worst_stenosis(0.2, mild, unmeasurable) is None
    assert get_worst_stenosis(0.2, replace(mild, minimal=9, verdict="measured")) == 0


def test_a_cine_gives_one_figure_unless_the_reader_chooses_a_frame(labeller):
    rng = np.random.default_rng(6)
    tree = grow_tree("right", rng)
    tree[1] = narrow_tube(tree[1], 0.45, 65, 14)
    camera, angiograms = Camera.from_tubes(tree, get_default_view("right"), 512, rng), []
    for frame in range(4):
        moved = [contract_tube(tube, 0.15 * frame) for tube in tree]
        phantom = render_frame(moved, camera, np.random.default_rng(6), noise=rng)
        angiograms.append(replace(phantom.angiogram, frame=frame))

    def label(**options):
        request = CaseRequest(CaseCorrections(), CaseOptions(**options))
        return labeller.label_case(Cine(4, angiograms.__getitem__), request)

    result = label()
    (lesion,) = result.labellings[result.key_frame].lesions
    assert (lesion.percent, len(lesion.percents)) == (pytest.approx(65, abs=5), 4)
    for labelling in label(all_frames=True).labellings.values():
        (actual,) = labelling.lesions
        assert (actual.percent, actual.percents) == (lesion.percent, lesion.percents)
        assert (actual.number, actual.confidence) == (lesion.number, lesion.confidence)
    other_frame = (result.key_frame + 1) % 4
    (actual,) = label(frame=other_frame).labellings[other_frame].lesions
    assert actual.spread_text == "single frame"


def test_the_fitted_score_lists_what_is_annotated():
    def create_candidate(depth, probability):
        vessel = create_vessel(12 * create_dip(150, depth, 40))
        return find_candidates([vessel], np.full((300, 100), probability), np.ones(2))[0]

    lesion, other = create_candidate(0.45, 0.9), create_candidate(0.3, 0.1)
    trials = [LesionTrial([lesion, other, other], [1, 0, 0], 1, [lesion])] * 10
    assert compute_f1(LesionScore((0, 0, 0, 0, 0, 5)), trials) == 0.5
    assert compute_f1(fit_lesion_score(trials), trials) == 1
