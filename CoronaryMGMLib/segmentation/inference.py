"""Runs the image network on a working frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..options import EXTENTS
from ..tensors import to_tensor, transfer_to_host
from .network import VesselNetwork
from .thresholds import Thresholds

NETWORK_SIDE = 384  # for a low-resolution pass
FINE_SIDE = 448  # detects more thin branches


@dataclass(frozen=True)
class VesselMaps:
    """The network's outputs for one frame."""

    vessels: dict[str, np.ndarray]  # per extent, each working pixel's probability of being vessel
    probabilities: np.ndarray  # (coarse rows, coarse columns, segments)
    features: np.ndarray  # (coarse rows, coarse columns, FEATURE_WIDTH)
    thresholds: dict[str, Thresholds]
    lesions: np.ndarray | None = None  # (coarse rows, coarse columns), if the network has the head
    image_class_log_probabilities: np.ndarray | None = None  # (IMAGE_CLASS_COUNT,), likewise

    @cached_property
    def _scale(self) -> np.ndarray:
        return np.asarray(np.divide(self.probabilities.shape[:2], self.vessels["whole"].shape))

    @cached_property
    def _max_index(self) -> np.ndarray:
        return np.asarray(np.subtract(self.probabilities.shape[:2], 1))

    def _sample(self, coarse: np.ndarray, points: np.ndarray) -> np.ndarray:
        rows, columns = np.minimum(((points + 0.5) * self._scale).astype(int), self._max_index).T
        return np.asarray(coarse[rows, columns])

    def sample_probabilities(self, points: np.ndarray) -> np.ndarray:
        """Return the (n, segments) probabilities at (n, 2) working `points`."""
        return self._sample(self.probabilities, points)

    def sample_features(self, points: np.ndarray) -> np.ndarray:
        return self._sample(self.features, points)


def smooth_logits(logits: Tensor) -> Tensor:
    """Apply a 3 x 3 binomial filter, to remove the chequerboard artefact of the pixel shuffle."""
    sums = F.pad(logits.contiguous(), (1, 1, 1, 1), "replicate")
    for axis in (2, 2, 3, 3):  # avg_pool2d takes ten times as long
        size = sums.shape[axis] - 1
        sums = sums.narrow(axis, 0, size) + sums.narrow(axis, 1, size)
    return sums / 16


@torch.no_grad()
def run_batch(
    network: VesselNetwork, frames: Sequence[np.ndarray], longest_side: int = FINE_SIDE
) -> list[VesselMaps]:
    """Run `network` on `frames`, batched by size, with one device-to-host transfer."""
    device = next(network.parameters()).device
    sizes = [
        tuple(
            32 * max(1, round(side * longest_side / max(frame.shape) / 32)) for side in frame.shape
        )
        for frame in frames
    ]
    outputs: dict[int, tuple[Tensor, ...]] = {}
    for size in set(sizes):
        group = [index for index, frame_size in enumerate(sizes) if frame_size == size]
        pixels = (to_tensor(frames[index], device).float()[None, None] for index in group)
        prediction = network(torch.cat([F.interpolate(x, size, mode="bilinear") for x in pixels]))
        for row, index in enumerate(group):
            vessels, segments, features, *extra = (
                x[row].float() for x in prediction if x is not None
            )
            vessels = F.interpolate(
                smooth_logits(vessels[None]), frames[index].shape, mode="bilinear"
            )
            outputs[index] = (
                vessels[0].sigmoid(),
                segments.permute(1, 2, 0).softmax(2),
                features.permute(1, 2, 0),
                *((extra[0].sigmoid(), extra[1].log_softmax(0)) if extra else ()),
            )
    arrays, output_count = (
        transfer_to_host([x for index in sorted(outputs) for x in outputs[index]]),
        len(outputs[0]),
    )
    maps = []
    for first in range(0, len(arrays), output_count):
        masks, probabilities, feature_maps, *extra_maps = arrays[first : first + output_count]
        by_extent = dict(zip(EXTENTS, masks, strict=True))
        maps.append(
            VesselMaps(by_extent, probabilities, feature_maps, network.thresholds, *extra_maps)
        )
    return maps


def run_network(
    network: VesselNetwork, frame: np.ndarray, longest_side: int = FINE_SIDE
) -> VesselMaps:
    return run_batch(network, [frame], longest_side)[0]
