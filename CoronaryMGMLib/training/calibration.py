"""Fits mask thresholds and confidences on frames that the image network has not seen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from skimage.morphology import skeletonize

from ..anatomy import LABEL_COUNT, TRUNKS
from ..angiogram import Angiogram
from ..errors import NoTreeError
from ..matching.confidence import create_identity_calibration, fit_logistic
from ..matching.library import Template
from ..matching.matcher import Matcher, MatchResult
from ..matching.network import MatchNetwork
from ..matching.quality_checks import UNCALIBRATED_TRUNKS
from ..options import EXTENTS
from ..pipeline.graph_extraction import FrameGraph, extract_frame_graph
from ..pipeline.segmentation_stage import FrameRequest, FrameSegmenter
from ..segmentation.network import VesselNetwork
from ..segmentation.postprocessing import compute_vessel_mask
from ..segmentation.thresholds import Thresholds
from ..tensors import create_autocast, to_tensor
from .graphs import augment_sample, predict_maps
from .loop import create_rng
from .partial_labels import ARTERY_LIKELIHOOD, ARTERY_OF_CODE, LIKELIHOOD
from .samples import Sample
from .scoring import compute_cl_dice, compute_dice

_CANDIDATE_THRESHOLDS = [
    Thresholds(*values) for values in product((0.2, 0.35, 0.5, 0.65), (0.4, 0.55, 0.7))
]
_MIN_FRAME_COUNT = 10  # with fewer, nothing is fitted

Trial = tuple[FrameGraph, np.ndarray]  # a graph, and the annotation of its frame


def fit_thresholds(
    network: VesselNetwork, held_out: Sequence[Sample], map_function: Callable = map
) -> None:
    """Maximise the mean of Dice and clDice, plus the correctly named fraction of the centreline."""
    samples = [sample for sample in held_out if sample.annotation.any() or np.any(sample.whole)]
    scores = np.array([*map_function(partial(_score_thresholds, network), samples)])
    for index, extent in enumerate(EXTENTS):
        if sum(getattr(sample, extent) is not None for sample in samples) >= _MIN_FRAME_COUNT:
            totals = np.ma.masked_invalid(scores[:, index]).mean(0).sum(1)
            network.thresholds[extent] = _CANDIDATE_THRESHOLDS[int(totals.argmax())]


def _score_thresholds(network: VesselNetwork, sample: Sample) -> np.ndarray:
    """Return (extent, candidate, 2) scores of overlap and of centreline; NaN if not annotated."""
    maps, points = (
        predict_maps(network, sample.frame),
        np.argwhere(skeletonize(sample.annotation > 0)),
    )
    is_allowed = ARTERY_LIKELIHOOD[sample.annotation[tuple(points.T)]] > 0
    is_correct = (maps.sample_probabilities(points) * is_allowed).sum(1) > 0.5
    scores = np.full((len(EXTENTS), len(_CANDIDATE_THRESHOLDS), 2), np.nan)
    for extent, extent_scores in zip(EXTENTS, scores, strict=True):
        truth = getattr(sample, extent)
        centreline = None if truth is None else skeletonize(truth)
        for thresholds, row in zip(_CANDIDATE_THRESHOLDS, extent_scores, strict=True):
            candidate_maps = replace(maps, thresholds={extent: thresholds})
            mask = compute_vessel_mask(candidate_maps, extent, sample.frame.shape)
            if centreline is not None:
                row[0] = (compute_dice(truth, mask) + compute_cl_dice(truth, mask, centreline)) / 2
            if len(points) and extent == "whole":  # clDice covers this for the focus
                row[1] = (is_correct & mask[tuple(points.T)]).mean()
    return scores


def extract_graph(network: VesselNetwork, frame: np.ndarray) -> FrameGraph | NoTreeError:
    request = FrameRequest(Angiogram(frame.astype(np.float32)))
    with create_autocast(next(network.parameters()).device):
        (segmentation,) = FrameSegmenter(network, "whole").segment_frames([request])
    return extract_frame_graph(request, segmentation)


def build_trials(network: VesselNetwork, sample: Sample) -> list[Trial]:
    """Return the pipeline's graphs of a frame and of a random transform of it."""
    views = sample, augment_sample(sample, create_rng(int(sample.annotation.sum())))
    results = ((extract_graph(network, view.frame), view.annotation) for view in views)
    return [(graph, annotation) for graph, annotation in results if isinstance(graph, FrameGraph)]


def compute_node_codes(frame_graph: FrameGraph, annotation: np.ndarray) -> np.ndarray:
    """Return the most frequent code of `annotation` under each node."""
    counts = np.zeros((len(frame_graph.nodes), len(LIKELIHOOD)))
    np.add.at(counts, (frame_graph.pixel_nodes, annotation.flat[frame_graph.pixel_indices]), 1)
    return np.asarray(counts.argmax(1))


def are_trunks_correct(annotation: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether most of each annotated trunk's centreline has a label that its code allows."""
    centreline = skeletonize(annotation > 0)
    codes, labels = annotation[centreline], labels[centreline]
    is_correct = (labels > 0) & (ARTERY_LIKELIHOOD[codes, labels.clip(1) - 1] > 0)
    trunk_masks = (trunk == ARTERY_OF_CODE[codes] for trunk in TRUNKS)
    return all(is_correct[mask].mean() > 0.5 for mask in trunk_masks if mask.any())


def calibrate_matcher(
    network: MatchNetwork, groups: Sequence[tuple[Sequence[Template], Sequence[Trial]]]
) -> None:
    """Fit the nodes' confidences, then the trees'. Each group's trials use its own templates."""
    trials = [trial for _, group_trials in groups for trial in group_trials]
    if len(trials) < _MIN_FRAME_COUNT:
        return

    def match_trials() -> list[MatchResult]:
        matchers = ((Matcher(network, templates), items) for templates, items in groups)
        return [matcher.match_graph(x.graph) for matcher, items in matchers for x, _ in items]

    _calibrate_nodes(network, trials, match_trials())
    if network.shape.context:
        results = match_trials()
        outcomes = [
            are_trunks_correct(annotation, frame_graph.render_label_map(result.labels))
            for (frame_graph, annotation), result in zip(trials, results, strict=True)
        ]
        features = np.array([result.tree.confidence_features for result in results])
        prior = np.array(UNCALIBRATED_TRUNKS)
        coefficients = fit_logistic(features, np.array(outcomes), np.ones(len(trials)), prior)
        network.trunk_calibration.copy_(to_tensor(coefficients))


def _calibrate_nodes(
    network: MatchNetwork, trials: list[Trial], results: list[MatchResult]
) -> None:
    """Fit level 0, the artery, and level 1, the segment, which only exact labels can judge."""
    rows = []
    for (frame_graph, annotation), result in zip(trials, results, strict=True):
        codes = compute_node_codes(frame_graph, annotation)
        is_correct = [
            table[codes, result.labels - 1] > 0 for table in (ARTERY_LIKELIHOOD, LIKELIHOOD)
        ]
        is_judged = np.c_[codes > 0, (codes > 0) & (codes < LABEL_COUNT)]
        node_weights = is_judged * np.sqrt(frame_graph.graph.lengths.astype(float))[:, None]
        rows.append((result.confidence_features, np.transpose(is_correct), node_weights))
    features, outcomes, weights = map(np.concatenate, zip(*rows, strict=True))
    prior = np.array(create_identity_calibration(features.shape[2]))
    for level in np.flatnonzero(weights.any(0)).tolist():
        columns = features[:, level], outcomes[:, level], weights[:, level]
        network.calibration[level] = to_tensor(fit_logistic(*columns, prior[level]))
