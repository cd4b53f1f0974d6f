"""Fits the lesion score on held-out frames."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.segmentation import expand_labels

from ..errors import NoTreeError
from ..matching.confidence import fit_logistic
from ..measuring.candidates import Candidate
from ..measuring.lesion_score import LesionScore, compute_features, is_too_mild
from ..pipeline.graph_extraction import FrameGraph
from ..segmentation.network import VesselNetwork
from .calibration import extract_graph
from .narrowing import insert_random_narrowings
from .samples import Sample
from .scoring import NEAR

_MIN_LESION_FRAMES = 30
_THRESHOLDS = (0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65)
_LESION_CLEARANCE = 25  # pixels between an annotated lesion and an inserted narrowing


class LesionTrial(NamedTuple):
    """One frame's `candidates`, each with the annotated lesion that it hits, from 1, or else 0.

    `inserted` are the candidates on narrowings that were inserted into a copy of the frame.
    """

    candidates: Sequence[Candidate]
    hits: Sequence[int]
    lesion_count: int
    inserted: Sequence[Candidate] = ()


def _match_candidates(
    graph: FrameGraph | NoTreeError, lesions: np.ndarray
) -> tuple[list[Candidate], list[int]]:
    """Return the scored candidates of `graph`, and the label of `lesions` near each."""
    if not isinstance(graph, FrameGraph):
        return [], []
    candidates = [x for x in graph.measurement.candidates if not (is_too_mild(x) or x.is_occlusion)]
    points = graph.grid.to_input(np.reshape([x.point for x in candidates], (-1, 2)))
    hits = ndimage.map_coordinates(expand_labels(lesions, NEAR), points.T, order=0)
    return candidates, hits.tolist()


def build_lesion_trial(network: VesselNetwork, sample: Sample) -> LesionTrial:
    lesions, lesion_count = ndimage.label(sample.lesions, np.ones((3, 3)))
    graph = extract_graph(network, sample.frame)
    trial = LesionTrial(*_match_candidates(graph, lesions), lesion_count)
    if not isinstance(graph, FrameGraph):
        return trial
    narrowed = insert_random_narrowings(
        sample.frame.astype(np.float32),
        [(graph.grid.to_input(node.points), node.radii) for node in graph.nodes],
        graph.render_label_map(np.ones(len(graph.nodes))) > 0,
        expand_labels(lesions, _LESION_CLEARANCE) > 0,
        np.random.default_rng(int(np.count_nonzero(lesions))),
    )
    if not narrowed.lesion.any():
        return trial
    candidates, hits = _match_candidates(
        extract_graph(network, narrowed.frame), narrowed.lesion * 1
    )
    return trial._replace(inserted=list(compress(candidates, hits)))


def compute_f1(score: LesionScore, trials: Sequence[LesionTrial]) -> float:
    """Return the F1 of the candidates that `score` lists. An annotated lesion is hit only once."""
    hit_count = total = 0
    for candidates, hits, lesion_count, _ in trials:
        listed_hits = [
            hit
            for candidate, hit in zip(candidates, hits, strict=True)
            if score.is_listed(candidate, score.compute_confidence(candidate))
        ]
        hit_count += len(set(listed_hits) - {0})
        total += len(listed_hits) + lesion_count
    return 2 * hit_count / max(total, 1)


def fit_lesion_score(trials: Sequence[LesionTrial]) -> LesionScore:
    """Fit the logistic weights, then the listing threshold with the best F1 on the annotations.

    Annotators leave out many narrowings, so without the inserted ones the percentage has no weight.
    """
    features = np.array(
        [compute_features(x) for trial in trials for x in (*trial.candidates, *trial.inserted)]
    )
    is_hit = np.array([hit > 0 for x in trials for hit in (*x.hits, *[1] * len(x.inserted))])
    weights = fit_logistic(features, is_hit, np.ones(len(is_hit)), np.zeros(features.shape[1]))
    scores = (LesionScore(tuple(weights.round(4).tolist()), value) for value in _THRESHOLDS)
    return max(scores, key=lambda score: compute_f1(score, trials))


def calibrate_lesion_score(
    network: VesselNetwork,
    held_out: Sequence[Sample],
    default: LesionScore,
    map_function: Callable = map,
) -> LesionScore:
    """Return the fitted score, or `default` if too few of `held_out` have lesions."""
    samples = [sample for sample in held_out if sample.lesions is not None]
    if sum(np.any(sample.lesions) for sample in samples) < _MIN_LESION_FRAMES:
        return default
    trials = [*map_function(partial(build_lesion_trial, network), samples)]
    return fit_lesion_score(trials) if any(trial.candidates for trial in trials) else default
