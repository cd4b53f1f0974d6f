"""Pseudo-labels: the teachers' vessels, segments and lesions where an annotation gives none.

All that this adds is model-labelled.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from skimage.morphology import skeletonize
from torch import nn

from ..anatomy import LABEL_COUNT, SAME_ARTERY, SEGMENTS, get_main_side
from ..errors import CoronaryMGMError
from ..graph.arteries import build_graph
from ..imaging.grid import WORKING_SIDE
from ..matching.decoding import decode_tree
from ..matching.library import AttributedGraph
from ..segmentation.inference import FINE_SIDE, VesselMaps, smooth_logits
from ..segmentation.network import SEGMENT_STRIDE
from ..segmentation.postprocessing import compute_vessel_mask
from ..segmentation.thresholds import Thresholds
from ..tensors import create_autocast, to_array, to_tensor
from .augment import resize_images
from .partial_labels import IN_ARTERY, LIKELIHOOD
from .samples import Sample

_GPU_SIDES, _CPU_SIDES = (FINE_SIDE, WORKING_SIDE, 576), (FINE_SIDE,)
_MAX_GAP = 25  # pixels between components of one tree
_MIN_POSTERIOR = 0.6  # of a node's label, or else of its artery
_ARTERY_CODE = np.array([0, *(IN_ARTERY[segment.artery] for segment in SEGMENTS)])


class PseudoLabels(NamedTuple):
    """One frame's arrays, in uint8. The probabilities are scaled to 255."""

    whole: np.ndarray
    lesions: np.ndarray  # (rows / 4, columns / 4)
    soft_labels: np.ndarray  # as in `Sample`
    codes: np.ndarray

    def apply_to(self, sample: Sample) -> Sample:
        """Return `sample` with these wherever it has no annotation."""
        lesions = ndimage.zoom(self.lesions, SEGMENT_STRIDE, order=0)
        whole, lesions = ((x / np.float32(255)).astype(np.float16) for x in (self.whole, lesions))
        return replace(
            sample,
            whole=whole if sample.whole is None else sample.whole,
            lesions=lesions if sample.lesions is None else sample.lesions,
            soft_labels=self.soft_labels,
            pseudo_codes=self.codes,
        )


@torch.no_grad()
def predict_ensemble(teachers: Sequence[nn.Module], frame: np.ndarray) -> VesselMaps:
    """Return the teachers' mean probabilities. On a GPU, each teacher sees three scales."""
    device, coarse_side = next(teachers[0].parameters()).device, WORKING_SIDE // SEGMENT_STRIDE
    frames, outputs = to_tensor(frame, device).float()[None, None], []
    for teacher in teachers:
        for side in _GPU_SIDES if device.type == "cuda" else _CPU_SIDES:
            with create_autocast(device):
                prediction = teacher(resize_images(frames, side))
            vessels = resize_images(smooth_logits(prediction.vessels[:, :1].float()), WORKING_SIDE)
            segments = resize_images(prediction.segments.float().softmax(1), coarse_side)
            # Models before format version 3 have no lesion head.
            lesions = (
                0 * segments
                if prediction.lesions is None
                else prediction.lesions[None].float().sigmoid()
            )
            outputs.append((vessels.sigmoid(), segments, resize_images(lesions, coarse_side)))
    whole, probabilities, lesion_map = (
        to_array(torch.cat(x).mean(0)) for x in zip(*outputs, strict=True)
    )
    probabilities = probabilities.transpose(1, 2, 0)
    return VesselMaps(
        {"whole": whole[0]},
        probabilities,
        probabilities[..., :0],
        {"whole": Thresholds()},
        lesion_map[0],
    )


def _complete_tree(sample: Sample, maps: VesselMaps) -> np.ndarray:
    """Return the vessel map, plus the annotated vessels that it misses, less distant specks."""
    probability, is_annotated = maps.vessels["whole"], sample.annotation > 0
    mask = compute_vessel_mask(maps, "whole", sample.frame.shape)
    missed = ndimage.binary_dilation(skeletonize(is_annotated) & (probability < 0.5)) & is_annotated
    components, count = ndimage.label(ndimage.maximum_filter(mask | is_annotated, _MAX_GAP))
    sizes = np.bincount(components[mask], minlength=count + 1)
    is_tree = sizes > 0.2 * sizes.max()
    is_tree[components[is_annotated]] = True
    return np.asarray(np.maximum(probability, missed) * is_tree[components])


def _decode_codes(sample: Sample, maps: VesselMaps, vessels: np.ndarray) -> np.ndarray:
    """Return the code map that best fits the tree, the teachers and the annotation."""
    codes = sample.compute_codes()

    def compute_posterior(points: np.ndarray) -> np.ndarray:
        point_codes = codes[tuple(points.round().astype(int).clip(0, WORKING_SIDE - 1).T)]
        likelihood = LIKELIHOOD[point_codes] + (point_codes == 0)[:, None]
        odds = (maps.sample_probabilities(points) + 1e-4) * likelihood
        return np.asarray(odds / odds.sum(1, keepdims=True))

    graph = build_graph(vessels, compute_posterior)
    posteriors = np.array(
        [compute_posterior(node.points[len(node.points) // 5 :]).mean(0) for node in graph.nodes]
    )
    lengths, rows = np.array([node.length for node in graph.nodes]), np.arange(len(posteriors))
    side = get_main_side(posteriors.argmax(1) + 1, lengths) or "left"
    tree = AttributedGraph(posteriors, graph.parents, lengths, 0 * rows)
    labels = decode_tree(np.pad(posteriors, ((0, 0), (1, 0))), tree, side, [], {})[0]
    is_segment_sure, is_artery_sure = (
        table[rows, labels - 1] > _MIN_POSTERIOR
        for table in (posteriors, posteriors @ np.array(SAME_ARTERY))
    )
    node_codes = np.where(is_segment_sure, labels, _ARTERY_CODE[labels]) * is_artery_sure
    decoded = np.r_[0, node_codes][graph.compute_node_index_map(compute_posterior)]
    # At the border between two annotated vessels, the annotation is more exact than the graph.
    is_compatible = (LIKELIHOOD[codes[vessels]] * LIKELIHOOD[decoded[vessels]]).any(1)
    decoded[vessels] *= is_compatible | (codes[vessels] == 0)
    is_exact = (codes > 0) & (codes < LABEL_COUNT)
    return np.asarray(np.where(is_exact | (decoded == 0), codes * vessels, decoded))


def compute_pseudo_labels(sample: Sample, maps: VesselMaps) -> PseudoLabels:
    """`maps` is the result of `predict_ensemble` for the sample's frame."""
    assert maps.lesions is not None
    whole = _complete_tree(sample, maps) if sample.whole is None else sample.whole
    try:
        codes = _decode_codes(sample, maps, (whole > 0.5) | (sample.annotation > 0))
    except CoronaryMGMError:  # an empty mask, or one with too many edges
        codes = sample.annotation
    planes = whole, maps.lesions, np.sqrt(maps.probabilities.transpose(2, 0, 1))
    whole, lesions, soft_labels = (
        (255 * x.astype(np.float32)).round().astype(np.uint8) for x in planes
    )
    return PseudoLabels(whole, lesions, soft_labels, codes.astype(np.uint8))
