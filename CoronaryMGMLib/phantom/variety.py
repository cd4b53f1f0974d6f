"""Makes a phantom tree less regular: divided branches, uneven calibres and a misshapen heart."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ..anatomy import BY_LABEL, BY_SYNTAX
from .tree import STEP_MM, Tube

_BRANCHES = ("D", "OM", "RI")
_WAVES_MM = ((170, 4.0), (70, 1.6), (22, 0.5))  # wavelength and amplitude


def vary_tree(tubes: list[Tube], rng: np.random.Generator) -> list[Tube]:
    """Return varied `tubes`. They keep their labels, and each branch stays on its parent."""
    tubes = [_vary_diameters(tube, rng) for tube in tubes]
    for tube in [tube for tube in tubes if _is_branch(tube)]:
        tubes += [_create_sub_branch(tube, rng) for _ in range(rng.integers(3))]
    if tubes[0].labels[0] == BY_SYNTAX["5"].label:  # the lateral wall bulges to the left
        bifurcation, bulge = tubes[0].points[-1], np.array([rng.uniform(0, 0.7), 0, 0])
        tubes = [
            tube
            if tube.kind == "catheter"
            else replace(
                tube, points=tube.points + _compute_posterior_distance(tube, bifurcation) * bulge
            )
            for tube in tubes
        ]
    for wavelength, amplitude in _WAVES_MM:
        waves, phases = rng.normal(0, 3.6 / wavelength, (3, 4)), rng.uniform(0, 2 * np.pi, 4)
        displacements = rng.normal(0, 0.7 * amplitude, (4, 3))
        tubes = [
            tube
            if tube.kind == "catheter" and amplitude < 1
            else replace(
                tube, points=tube.points + np.sin(tube.points @ waves + phases) @ displacements
            )
            for tube in tubes
        ]
    return tubes


def _compute_posterior_distance(tube: Tube, point: np.ndarray) -> np.ndarray:
    """Return (n, 1) millimetres posterior to `point`, levelling off anterior to it."""
    return np.asarray(4 * np.logaddexp(0, (tube.points[:, 1:2] - point[1]) / 4) - 4 * np.log(2))


def _is_branch(tube: Tube) -> bool:
    return tube.kind == "artery" and BY_LABEL[tube.labels[0]].artery in _BRANCHES


def _vary_diameters(tube: Tube, rng: np.random.Generator) -> Tube:
    """Scale the diameters, so that a marginal can be wider than the circumflex."""
    if _is_branch(tube):
        return replace(tube, diameters=tube.diameters * rng.uniform(0.75, 1.35))
    distal = np.cumsum(tube.labels == BY_SYNTAX["13"].label) * STEP_MM
    return replace(
        tube, diameters=tube.diameters * (1 - rng.uniform(0, 0.5) * np.minimum(distal / 8, 1))
    )


def _create_sub_branch(tube: Tube, rng: np.random.Generator) -> Tube:
    """Return a thinner, rotated copy of part of `tube`."""
    start = int(rng.uniform(0.15, 0.6) * len(tube.points))
    end = start + int(rng.uniform(0.5, 1) * (len(tube.points) - start))
    offsets = tube.points[start:end] - tube.points[start]
    axis = np.cross(offsets[-1], rng.normal(size=3))
    rotation = Rotation.from_rotvec(axis / np.linalg.norm(axis) * rng.uniform(0.35, 0.7))
    diameters = np.linspace(rng.uniform(0.55, 0.9) * tube.diameters[start], 0.6, len(offsets))
    return Tube(
        tube.kind, tube.points[start] + rotation.apply(offsets), diameters, tube.labels[start:end]
    )
