"""A small 1-D network that regresses the lumen's centre and diameter from cross-sections."""

from __future__ import annotations

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..resources import DIAMETER_WEIGHTS
from .cross_sections import SAMPLE_OFFSETS

_CHANNELS = 64
_DILATIONS = (1, 2, 4, 8, 16, 1)


def _stack_neighbours(features: Tensor, dilation: int) -> Tensor:
    """Map (batch, n, channels) to (batch, n, 3 channels), for a convolution by one product."""
    padded = F.pad(features, (0, 0, dilation, dilation))
    return torch.cat([padded[:, : -2 * dilation], features, padded[:, 2 * dilation :]], 2)


class DiameterNetwork(nn.Module):
    """Dilated residual convolutions along a vessel, with a cross-section's samples as channels."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Linear(3 * len(SAMPLE_OFFSETS), 2 * _CHANNELS)
        self.projection = nn.Linear(2 * _CHANNELS, _CHANNELS)
        self.convolutions = nn.ModuleList(nn.Linear(3 * _CHANNELS, _CHANNELS) for _ in _DILATIONS)
        self.mixers = nn.ModuleList(nn.Linear(_CHANNELS, _CHANNELS) for _ in _DILATIONS)
        self.head = nn.Linear(_CHANNELS, 3)

    def forward(self, samples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Map (batch, n, samples) to three (batch, n) tensors, in pixels.

        They are the centre's offset along the normal, the diameter, and the diameter's expected
        absolute error.
        """
        features = self.projection(F.relu(self.stem(_stack_neighbours(samples, 1))))
        layers = zip(_DILATIONS, self.convolutions, self.mixers, strict=True)
        for dilation, convolution, mixer in layers:
            features = features + mixer(F.relu(convolution(_stack_neighbours(features, dilation))))
        offsets, diameters, errors = self.head(features).unbind(2)
        return 2 * offsets, 4 * F.softplus(diameters + 2), 0.05 + F.softplus(errors)


@cache
def _load_network() -> DiameterNetwork:
    with torch.device("meta"):  # random initial weights would advance torch's global generator
        network = DiameterNetwork()
    with np.load(DIAMETER_WEIGHTS) as arrays:
        state = {name: torch.from_numpy(array).float() for name, array in arrays.items()}
    network.load_state_dict(state, assign=True)
    return network


@torch.inference_mode()
def _run_network(batch: np.ndarray) -> np.ndarray:
    """Run on the CPU in single precision, so that the diameters do not depend on the device."""
    with torch.autocast("cpu", enabled=False):
        return torch.stack(_load_network()(torch.from_numpy(batch)), 1).numpy().astype(float)


def predict_lumen(samples: np.ndarray, symmetrize: bool) -> np.ndarray:
    """Return (3, n): the centre offsets, diameters and expected errors for a vessel's `samples`.

    `symmetrize` averages with the prediction for the samples rotated by 180 degrees.
    """
    if not symmetrize:
        return _run_network(samples[None])[0]
    forward, rotated = _run_network(np.stack([samples, samples[::-1, ::-1]]))
    return np.asarray(forward + rotated[:, ::-1] * [[-1], [1], [1]]) / 2
