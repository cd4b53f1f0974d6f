"""Samples as the compact arrays from which batches are drawn."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from skimage.morphology import skeletonize
from torch import Tensor

from ..anatomy import BY_LABEL, LABEL_COUNT, SEGMENTS, get_distal_sides
from ..segmentation.network import SEGMENT_STRIDE
from ..tensors import to_tensor
from .narrowing import LIGHT_OFFSET
from .overlays import render_overlays
from .samples import Sample

FRAME, ATTENUATION, FIRST_MASK = range(3)  # indices of planes
WHOLE, FOCUS, LESIONS, CENTRELINES = range(4)  # indices of masks
ATTENUATION_SCALE, ATTENUATION_OFFSET = 200, 32  # store a logarithm in 8 bits
_NARROWED_WEIGHT = 0.4
_SAMPLES_PER_OVERLAY = 8


@dataclass(frozen=True)
class TrainingArrays:
    """Each field has one row per sample, except `overlays`."""

    planes: Tensor  # (6, rows, columns): the frame, its vessels' attenuation, and four masks
    codes: Tensor  # (1, rows, columns) partial labels
    soft_labels: Tensor  # as in `Sample`; 0 where the teachers give none
    backgrounds: Tensor  # (1, rows / 4, columns / 4) log-intensity without the vessels
    has_mask: Tensor  # (3,): whether WHOLE, FOCUS and LESIONS are annotated or pseudo-labelled
    overlays: Tensor
    kinds: np.ndarray
    folds: np.ndarray
    weights: np.ndarray  # relative sampling probabilities within a kind

    @staticmethod
    def from_samples(
        samples: Sequence[Sample], device: torch.device, map_function: Callable = map
    ) -> TrainingArrays:
        """The tensors are on `device` if they fit half of its free memory, else on the host."""
        first_row = _convert_sample(samples[0])
        byte_count = len(samples) * sum(array.nbytes for array in first_row)
        if device.type == "cuda" and 2 * byte_count > torch.cuda.mem_get_info(device)[0]:
            device = torch.device("cpu")
        planes, codes, soft_labels, backgrounds, has_mask = tensors = [
            to_tensor(array, device).new_empty(len(samples), *array.shape) for array in first_row
        ]
        for index, row in enumerate(map_function(_convert_sample, samples)):
            for tensor, array in zip(tensors, row, strict=True):
                tensor[index] = to_tensor(array)
        overlay_seeds = range(len(samples) // _SAMPLES_PER_OVERLAY + 1)
        return TrainingArrays(
            planes,
            codes,
            soft_labels,
            backgrounds,
            has_mask,
            to_tensor(np.array([*map_function(render_overlays, overlay_seeds)]), device),
            np.array([sample.kind for sample in samples]),
            np.array([sample.fold for sample in samples]),
            np.array([_compute_weight(sample) for sample in samples]),
        )


def _compute_weight(sample: Sample) -> float:
    """Left trees are the harder to name, and those with both sides annotated are rare."""
    codes, weight = np.unique(sample.annotation[sample.annotation > 0]).tolist(), 1.0
    if codes and codes[-1] >= LABEL_COUNT:
        weight = 2.5
    elif any(BY_LABEL[code].side == "left" for code in codes):
        weight = 4 if len(get_distal_sides(codes)) == 2 else 2
    return weight * _NARROWED_WEIGHT if sample.is_narrowed else weight


def _estimate_attenuation(frame: np.ndarray, vessels: np.ndarray) -> np.ndarray:
    """Return the logarithm of the light that the `vessels` absorb, without the noise."""
    log_frame = ndimage.gaussian_filter(np.log(frame + LIGHT_OFFSET), 1.2)
    attenuation = ndimage.grey_closing(log_frame, 23) - log_frame
    attenuation = (attenuation - np.median(attenuation)) * ndimage.maximum_filter(vessels, 7)
    return np.asarray(ndimage.gaussian_filter(attenuation, 0.8))


def _convert_sample(sample: Sample) -> tuple[np.ndarray, ...]:
    """Return a row of each of the first five fields of `TrainingArrays`."""
    frame = sample.frame.astype(np.float32)
    optional_masks = sample.whole, sample.focus, sample.lesions
    masks = np.array([0 * frame if mask is None else mask for mask in optional_masks], np.float32)
    attenuation = ATTENUATION_SCALE * _estimate_attenuation(frame, masks[WHOLE] > 0.5)
    centrelines = ndimage.binary_dilation(skeletonize(masks[[WHOLE, FOCUS]].max(0) > 0.5))
    planes = [255 * frame, attenuation + ATTENUATION_OFFSET, *255 * masks, 255 * centrelines]
    coarse = ndimage.gaussian_filter(frame, 1.5)[::SEGMENT_STRIDE, ::SEGMENT_STRIDE]
    background = ndimage.gaussian_filter(ndimage.grey_closing(coarse, 7), 1)
    background = np.log(background.clip(0.15) + LIGHT_OFFSET)
    no_labels = np.zeros((len(SEGMENTS), *coarse.shape), np.uint8)
    return (
        np.array(planes).round().clip(0, 255).astype(np.uint8),
        sample.compute_codes()[None].astype(np.uint8),
        no_labels if sample.soft_labels is None else sample.soft_labels,
        (background - background.mean())[None].astype(np.float16),
        np.array([mask is not None for mask in optional_masks]),
    )
