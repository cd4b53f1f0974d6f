"""Trains the diameter network on synthetic vessels over real backgrounds.

python -m CoronaryMGMLib.training.diameters OUTPUT.npz IMAGE_DIRECTORY...
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from ..measuring.cross_sections import (
    STEP,
    compute_attenuation,
    compute_normals,
    sample_cross_sections,
    smooth_path,
)
from ..measuring.diameter_network import DiameterNetwork
from ..phantom.vessel_patch import PATCH_SIDE, make_vessel_patch
from ..reading import find_inputs, read_angiogram
from .muon import Muon

_SECTION_COUNT = 80  # of one example
_PATCH_COUNT, _EXAMPLES_PER_PATCH = 14_000, 3
_STEP_COUNT, _BATCH_SIZE, _LEARNING_RATE = 6000, 48, 4e-3


def make_examples(background: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return examples from one patch, each along a differently perturbed centreline.

    An example has one row for each cross-section: its samples, then the true centre offset, the
    true diameter and the loss weight.
    """
    image, tube = make_vessel_patch(background, rng)
    attenuation = compute_attenuation(image.astype(np.float32))
    distances = np.r_[0, np.hypot(*np.diff(tube.points, axis=0).T).cumsum()]
    healthy_radii = ndimage.maximum_filter1d(tube.radii, 121)
    nearest_points, examples = KDTree(tube.points), []
    for _ in range(_EXAMPLES_PER_PATCH * (distances[-1] > (_SECTION_COUNT + 1) * STEP)):
        start = max(rng.uniform(-15, distances[-1] - _SECTION_COUNT * STEP), rng.uniform())
        indices = np.searchsorted(distances, start + STEP * np.arange(_SECTION_COUNT))
        points = smooth_path(tube.points[indices], rng.uniform(1, 3.5))
        sigma = rng.uniform(2, 10)
        noise = ndimage.gaussian_filter1d(rng.normal(size=points.shape), sigma, 0) * sigma**0.5
        points += noise * rng.uniform() ** 2 * (2 + 0.4 * healthy_radii[indices, None])
        normals = compute_normals(points, rng.uniform(2, 5))
        nearest = nearest_points.query(points)[1]
        offsets = ((tube.points[nearest] - points) * normals).sum(1)
        radii = tube.radii[nearest]
        weights = 1 + 3 * (1 - radii / healthy_radii[nearest])  # stenoses matter most
        samples = sample_cross_sections(attenuation, points, normals)
        examples.append(np.c_[samples, offsets, 2 * radii, weights].astype(np.float16))
    return examples


def _compute_loss(network: DiameterNetwork, batch: Tensor) -> Tensor:
    """Return the weighted L1 error, plus a Laplace likelihood that fits the expected error."""
    true_offsets, true_diameters, weights = batch[..., -3:].unbind(2)
    offsets, diameters, expected_errors = network(batch[..., :-3])
    errors = (diameters - true_diameters).abs()
    losses = (errors + 0.5 * (offsets - true_offsets).abs()) / expected_errors.detach().sqrt()
    likelihoods = errors.detach() / expected_errors + expected_errors.log()
    return ((losses + 0.3 * likelihoods) * weights).mean()


def train_diameter_network(examples: np.ndarray, step_count: int) -> DiameterNetwork:
    """Return a network trained on the stacked `examples` of `make_examples`."""
    torch.manual_seed(0)
    network, rng = DiameterNetwork(), np.random.default_rng(0)
    parameters = dict(network.named_parameters())
    matrices = [name for name in parameters if "weight" in name and "head" not in name]
    optimizers = (
        Muon([parameters.pop(name) for name in matrices]),
        torch.optim.Adam(parameters.values()),
    )
    for step in range(step_count):
        batch = examples[rng.integers(0, len(examples), _BATCH_SIZE)].astype(np.float32)
        batch[::2] = batch[::2, ::-1]
        mirrored = batch[: _BATCH_SIZE // 2]
        mirrored[..., :-3], mirrored[..., -3] = mirrored[..., -4::-1].copy(), -mirrored[..., -3]
        network.zero_grad()
        _compute_loss(network, torch.from_numpy(batch)).backward()
        for optimizer in optimizers:
            schedule = min((step + 1) / 50, 1 - step / step_count)
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * schedule
            optimizer.step()
    return network


def save_diameter_network(network: DiameterNetwork, path: Path) -> None:
    """Store the weights in half precision."""
    arrays = {name: tensor.half().numpy() for name, tensor in network.state_dict().items()}
    np.savez(path, allow_pickle=False, **arrays)


def read_backgrounds(directories: Sequence[Path]) -> list[np.ndarray]:
    """Return the centre of every third image in `directories`, with positive values."""
    images = (read_angiogram(path).pixels for path in [*find_inputs(directories)][::3])
    crops = (image[48:-48, 48:-48].astype(np.float32) + 4 for image in images)
    return [crop for crop in crops if min(crop.shape) >= PATCH_SIDE]


def main(output_path: Path, *directories: Path) -> None:
    backgrounds, rng = read_backgrounds(directories), np.random.default_rng(0)
    examples = [
        example
        for index in rng.integers(0, len(backgrounds), _PATCH_COUNT)
        for example in make_examples(backgrounds[index], rng)
    ]
    save_diameter_network(train_diameter_network(np.array(examples), _STEP_COUNT), output_path)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
