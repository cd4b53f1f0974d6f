"""Lesion linking, dominance, the SYNTAX score and the TIMI frame count, on phantoms.

python -m Testing.Benchmarks.studies lesions [COUNT [FIRST_SEED]]
python -m Testing.Benchmarks.studies flow [COUNT [FIRST_SEED]]

Seeds under 100 served to choose the rules and tolerances.
"""

import sys
from collections import Counter, defaultdict
from contextlib import suppress

import numpy as np

from CoronaryMGMLib.anatomy import BY_LABEL
from CoronaryMGMLib.errors import NoTreeError
from CoronaryMGMLib.imaging.cine import Cine
from CoronaryMGMLib.phantom.flow import make_flow_phantom
from CoronaryMGMLib.phantom.study import make_phantom_study
from CoronaryMGMLib.phantom.tree import STEP_MM
from CoronaryMGMLib.pipeline import Labeller
from CoronaryMGMLib.results.case_result import CaseRequest
from CoronaryMGMLib.results.frame_counts import FrameCount
from CoronaryMGMLib.study import geometry, syntax
from CoronaryMGMLib.study.study import Study
from Testing.helpers import summarize_labelling

CHORD_SAMPLES = round(8 / STEP_MM)
MATCH_MM = 4  # from a listed lesion to the narrowed stretch of a true one


def find_sample(tube, point):
    """Return the index of the sample of `tube` at `point`, or None."""
    gaps = np.linalg.norm(tube.points - point, axis=1)
    return int(gaps.argmin()) if gaps.min() < STEP_MM else None


def list_true_bends(tubes, tube_index, stop):
    tube = tubes[tube_index]
    bends = list(geometry.find_bends(tube.points[: stop + 1]))
    for index, parent in enumerate(tubes[:tube_index]):
        if parent.kind == "artery" and (origin := find_sample(parent, tube.points[0])):
            return bends + list_true_bends(tubes, index, origin)
    return bends


def describe_true_lesion(phantom, lesion):
    """Return its SyntaxLesion, from the tubes in 3D."""
    tubes = phantom.trees[lesion.side]
    tube = tubes[lesion.tube_index]
    narrow = np.flatnonzero(lesion.compute_narrowing(len(tube.points)) >= 50)
    segments = tuple(dict.fromkeys(BY_LABEL[label].syntax for label in tube.labels[narrow]))
    bends = np.array(list_true_bends(tubes, lesion.tube_index, narrow[0]))
    features = {
        "long": len(narrow) * STEP_MM > syntax.LONG_LESION_MM,
        "tortuosity": geometry.is_severely_tortuous(bends),
    }
    for branch in (x for x in tubes if x.kind == "artery" and x is not tube):
        origin = find_sample(tube, branch.points[0])
        is_scored = BY_LABEL[branch.labels[0]].syntax in geometry.BIFURCATIONS
        if origin in narrow and is_scored and branch.diameters[0] >= syntax.MIN_VESSEL_MM:
            chords = (x[CHORD_SAMPLES] - x[0] for x in (tube.points[origin:], branch.points))
            is_acute = geometry.compute_angles(*chords) < syntax.ACUTE_ANGLE_DEGREES
            features |= {"medina": "110", "acute_angle": bool(is_acute)}
    return syntax.SyntaxLesion(segments, features=features)


def compute_true_score(phantom):
    lesions = [describe_true_lesion(phantom, x) for x in phantom.lesions if x.percent >= 50]
    dominance = "left" if phantom.dominance == "left" else "right"
    return sum(syntax.score_lesion(lesion, dominance) for lesion in lesions)


def identify_observation(phantom, observation):
    """Return the true lesion that `observation` lies on, or None."""
    side, run = phantom.runs[int(observation.case.name)]
    gaps = {None: MATCH_MM}
    for lesion in (lesion for lesion in phantom.lesions if lesion.side == side):
        points = run.traces[lesion.tube_index].points
        points = points[lesion.compute_narrowing(len(points)) > lesion.percent / 2]
        gap_px = np.hypot(*(points - (observation.row.row, observation.row.column)).T).min()
        gaps[lesion] = gap_px * run.angiogram.spacing.mm
    return min(gaps, key=gaps.get)


def score_study(phantom, labellings):
    """Return the counts for one study. `labellings` are by the index of the run."""
    study = Study("", [summarize_labelling(str(index), x) for index, x in labellings.items()])
    truth = {x: identify_observation(phantom, x) for y in study.lesions for x in y.observations}
    true_runs = defaultdict(set)
    for observation, lesion in truth.items():
        true_runs[lesion].add(observation.case.name)
    counts = Counter(studies=1, dominance_right=study.dominance.value == phantom.dominance)
    for lesion in study.lesions:
        runs = {x.case.name for x in lesion.observations}
        is_pure = len({truth[x] for x in lesion.observations}) == 1
        for observation in (x for x in lesion.observations if truth[x]):
            counts["sightings"] += 1
            counts["sightings_linked_rightly"] += is_pure and runs == true_runs[truth[observation]]
        is_false = not any(truth[x] for x in lesion.observations)
        counts["false_significant_lesions"] += is_false and lesion.is_significant
    significant = {truth[x] for y in study.lesions if y.is_significant for x in y.observations}
    for true_lesion in (x for x in phantom.lesions if x.percent >= 50):
        counts["significant_lesions"] += 1
        counts["significant_lesions_missed"] += true_lesion not in significant
    score = study.syntax.score.total
    counts["syntax_unknown"] += score is None
    counts["syntax_within_2"] += score is not None and abs(score - compute_true_score(phantom)) <= 2
    return counts


def run_lesion_benchmark(count=50, first_seed=9000):
    labeller, counts = Labeller(), Counter()
    for phantom in map(make_phantom_study, range(first_seed, first_seed + count)):
        labellings = {}
        for index, (_, run) in enumerate(phantom.runs):
            with suppress(NoTreeError):  # passed over, as in a cohort
                labellings[index] = labeller.label(run.angiogram)
        counts.update(score_study(phantom, labellings))
    print(dict(counts))


def run_flow_benchmark(count=50, first_seed=9000):
    labeller, counts = Labeller(), defaultdict(Counter)
    for seed in range(first_seed, first_seed + count):
        phantom = make_flow_phantom(seed, "right" if seed % 3 == 2 else "left")
        angiograms = [phantom.render_frame(n).angiogram for n in range(phantom.frame_count)]
        cine = Cine(len(angiograms), angiograms.__getitem__, frame_time_ms=phantom.frame_time_ms)
        result = labeller.label_case(cine, CaseRequest())
        actual = {x.artery: x for x in result.labellings[result.key_frame].frame_counts}
        for artery, frames in phantom.frame_ranges.items():
            expected = FrameCount(artery, phantom.frame_time_ms, *frames).corrected_count
            measured = actual.get(artery, FrameCount(artery, failure="named as the other tree"))
            if measured.corrected_count is None:
                counts[artery][measured.reason] += 1
            else:
                is_close = abs(measured.corrected_count - expected) <= 3
                counts[artery]["within 3" if is_close else "further off"] += 1
    for artery, outcomes in counts.items():
        print(artery, dict(outcomes))


if __name__ == "__main__":
    benchmarks = {"lesions": run_lesion_benchmark, "flow": run_flow_benchmark}
    benchmarks[sys.argv[1]](*map(int, sys.argv[2:]))
