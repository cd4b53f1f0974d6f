"""The image network's loss. Each frame counts only for what its annotation says."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..anatomy import SAME_ARTERY
from ..segmentation.network import SEGMENT_STRIDE, Prediction
from ..tensors import to_tensor
from .arrays import CENTRELINES, FOCUS, LESIONS, WHOLE
from .batches import Batch
from .partial_labels import ARTERY_LIKELIHOOD, CALLED, FIRST_LEFT_OUT, LIKELIHOOD

_MASK_WEIGHTS = {WHOLE: 1.3, FOCUS: 0.7}
_LESION_WEIGHT, _IMAGE_CLASS_WEIGHT, _SEGMENT_WEIGHT = 0.7, 0.4, 0.5
# A long training would learn one hospital's naming habits, so its allowed names weigh more alike.
_HABIT_EXPONENT = 0.4


def _compute_mask_loss(
    logits: Tensor, truth: Tensor, has_mask: Tensor, centrelines: Tensor | None = None
) -> Tensor:
    """Return cross-entropy, Dice and centreline losses, averaged over frames with `has_mask`."""
    probabilities, axes = logits.sigmoid(), (1, 2)
    overlap = 2 * (probabilities * truth).sum(axes) / ((probabilities + truth).sum(axes) + 1)
    overlap_loss = 1 - overlap
    if centrelines is not None:
        centrelines = centrelines * truth
        recall = (probabilities * centrelines).sum(axes) / (centrelines.sum(axes) + 1)
        overlap_loss = overlap_loss + 0.3 * (1 - recall)
    entropy = F.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(axes)
    losses = 4 * entropy + overlap_loss * (truth.amax(axes) > 0.5)
    return (losses * has_mask).sum() / has_mask.sum().clamp(min=3)


def _compute_balanced_mean(losses: Tensor, labels: Tensor, is_counted: Tensor) -> Tensor:
    """Average (batch, pixels) `losses`, with more weight per pixel in a small region."""
    counts = losses.new_zeros(len(labels), len(LIKELIHOOD))
    counts = counts.scatter_add(1, labels, is_counted.float())
    weights = is_counted * counts.gather(1, labels).clamp(min=20) ** -0.5
    return (weights * losses).sum() / (weights.sum() + 1e-6)


class SegmentationLoss:
    """Holds its tables on `device`, and has no branch that depends on a tensor's values."""

    def __init__(self, device: torch.device) -> None:
        tables = np.array([LIKELIHOOD, ARTERY_LIKELIHOOD], np.float32)
        tables[:, list(CALLED.values())] **= _HABIT_EXPONENT
        self._segment_likelihood, self._artery_likelihood = to_tensor(tables, device)
        self._same_artery = to_tensor(np.array(SAME_ARTERY, np.float32), device)

    def __call__(self, prediction: Prediction, batch: Batch) -> Tensor:
        assert prediction.lesions is not None
        vessels, masks, has_mask = prediction.vessels.float(), batch.masks, batch.has_mask
        lesions = F.avg_pool2d(masks[:, LESIONS], SEGMENT_STRIDE)
        total = _SEGMENT_WEIGHT * self._compute_segment_loss(prediction, batch)
        total += _LESION_WEIGHT * _compute_mask_loss(
            prediction.lesions.float(), lesions, has_mask[:, LESIONS]
        )
        for extent, weight in _MASK_WEIGHTS.items():
            total += weight * _compute_mask_loss(
                vessels[:, extent], masks[:, extent], has_mask[:, extent], masks[:, CENTRELINES]
            )
        if prediction.image_class is not None:
            total += _IMAGE_CLASS_WEIGHT * F.cross_entropy(
                prediction.image_class.float(), batch.image_classes, label_smoothing=0.01
            )
        return total

    def _compute_segment_loss(self, prediction: Prediction, batch: Batch) -> Tensor:
        """Return the partial labels' negative log-likelihood plus the distillation loss."""
        # What an annotation leaves out is a vessel only where the network predicts one.
        is_vessel = F.max_pool2d(prediction.vessels[:, WHOLE].detach(), SEGMENT_STRIDE) > 1
        codes = (batch.codes * (is_vessel | (batch.codes < FIRST_LEFT_OUT))).flatten(1)
        log_probabilities = prediction.segments.float().flatten(2).mT.log_softmax(2)
        probabilities, likelihood = log_probabilities.exp(), self._segment_likelihood[codes]
        evidence = (probabilities * likelihood).sum(2)
        evidence = evidence * (probabilities * self._artery_likelihood[codes]).sum(2)
        label_loss = _compute_balanced_mean(-(evidence + 1e-9).log(), codes, codes > 0)

        # The target is the teachers' posterior, given the annotation.
        soft_labels = batch.soft_labels.flatten(2).mT
        is_in_tree = F.max_pool2d(batch.masks[:, WHOLE], SEGMENT_STRIDE).flatten(1) > 0.3
        target = F.normalize((soft_labels + 1e-5) * (likelihood + 0.01), 1, 2)
        log_arteries = (probabilities @ self._same_artery + 1e-9).log()
        entropy = -(target * (log_probabilities + log_arteries)).sum(2)
        is_taught = is_in_tree & (soft_labels.sum(2) > 0.7)
        return label_loss + _compute_balanced_mean(entropy, target.argmax(2), is_taught)
