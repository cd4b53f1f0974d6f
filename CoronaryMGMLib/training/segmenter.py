"""Trains an image network on augmented batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from ..imaging.grid import WORKING_SIDE
from ..segmentation.inference import FINE_SIDE, NETWORK_SIDE
from ..tensors import create_autocast
from .batches import BatchSampler
from .loop import Schedule, fit_network
from .losses import SegmentationLoss
from .pretrained import compute_rate_factors

STUDENT_SIDES = (FINE_SIDE, FINE_SIDE, FINE_SIDE, NETWORK_SIDE)
TEACHER_SIDES = (WORKING_SIDE,)
# On a CPU, this fraction of the steps has smaller frames, which take a third of the time.
_SMALL_FRACTION, _SMALL_SIDE = 0.65, 256


def train_segmenter(
    network: nn.Module,
    create_sampler: Callable[[], BatchSampler],
    sides: Sequence[int],
    schedule: Schedule,
) -> None:
    """The frames have each of `sides` in turn. A finished stage never calls `create_sampler`."""
    device, get_sampler = next(network.parameters()).device, cache(create_sampler)
    segmentation_loss = SegmentationLoss(device)

    def compute_loss(rng: np.random.Generator, step: int) -> Tensor:
        is_small = device.type == "cpu" and step < _SMALL_FRACTION * schedule.step_count
        batch = get_sampler().draw_batch(_SMALL_SIDE if is_small else sides[step % len(sides)], rng)
        with create_autocast(device):
            prediction = network(batch.frames)
        return segmentation_loss(prediction, batch)

    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        fit_network(network, compute_loss, schedule, compute_rate_factors(network))
