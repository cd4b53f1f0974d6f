"""What crosses a tree and is no artery: the catheter's shaft, leads and electrode clips."""

from __future__ import annotations

import numpy as np
from scipy.interpolate import CubicSpline

from .projection import Camera
from .tree import STEP_MM, Tube


def _create_device(camera: Camera, knots: np.ndarray, diameter_mm: float) -> Tube:
    """`knots` are rows and columns from the frame's centre, as fractions of its side."""
    knots = knots * camera.field
    steps = np.r_[0, np.hypot(*np.diff(knots, axis=0).T).cumsum()]
    line = CubicSpline(steps, knots, bc_type="natural")(np.arange(0, steps[-1], STEP_MM))
    points = (np.c_[line, np.zeros(len(line))] + camera.centre) @ camera.view.axes
    return Tube("catheter", points, np.full(len(line), diameter_mm), np.zeros(len(line), np.uint8))


def make_devices(camera: Camera, rng: np.random.Generator) -> list[Tube]:
    """Return a shaft in the descending aorta, and one or two clips with their leads."""
    across = rng.uniform(-0.2, 0.25) + rng.normal(0, 0.04, 3)
    devices = [_create_device(camera, np.c_[[-0.7, 0, 0.7], across], rng.uniform(1.7, 2.3))]
    for _ in range(rng.integers(1, 3)):
        hinge, rotation = rng.uniform(-0.35, 0.35, 2), rng.uniform(0, 2 * np.pi)
        angles = rotation + np.array([-0.25, 0.25, np.pi])
        *jaws, lead_direction = np.c_[np.sin(angles), np.cos(angles)]
        size, calibre = rng.uniform(0.05, 0.1), rng.uniform(1.4, 2.6)
        devices += [
            _create_device(camera, hinge + np.outer([0, size], jaw), calibre) for jaw in jaws
        ]
        lead = (
            hinge
            + np.outer([0, 0.4, 1.1], lead_direction)
            + rng.normal(0, np.c_[[0, 0.08, 0.1]], (3, 2))
        )
        devices.append(_create_device(camera, lead, rng.uniform(0.5, 1)))
    return devices
