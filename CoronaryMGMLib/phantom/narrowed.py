"""A calibrated phantom of one tapering vessel with one narrowing."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline

from ..anatomy import BY_SYNTAX
from ..angiogram import View
from .projection import Camera, Phantom, render_frame
from .tree import STEP_MM, Tube


def narrow_tube(tube: Tube, fraction: float, percent: float, length_mm: float) -> Tube:
    """Return `tube` with a smooth narrowing, centred at `fraction` of its length."""
    offsets = (np.arange(len(tube.points)) - int(fraction * len(tube.points))) * STEP_MM
    dip = np.cos(np.pi * (offsets / length_mm).clip(-0.5, 0.5)) ** 2
    return replace(tube, diameters=tube.diameters * (1 - dip * percent / 100))


def make_narrowed_vessel(
    seed: int,
    reference_mm: float,
    percent: float,
    pixel_mm: float,
    chest: bool = True,
    size: int = 512,
) -> Phantom:
    """The vessel lies in the plane of the isocentre, and is narrowest at its middle sample."""
    rng, view = np.random.default_rng(seed), View(0, 30)
    field = size * pixel_mm
    along = np.arange(-0.4 * field, 0.4 * field, STEP_MM)
    across = CubicSpline(np.linspace(-0.4, 0.4, 5) * field, rng.normal(0, 0.05 * field, 5))(along)
    points = (along + 1j * across) * np.exp(1j * rng.uniform(0, np.pi / 2))
    tube = Tube(
        "artery",
        np.c_[points.real, points.imag] @ view.axes[:2],
        reference_mm * (1 - rng.uniform(0, 0.3) * along / np.ptp(along)),
        np.full(len(along), BY_SYNTAX["7"].label, np.uint8),
    )
    tube = narrow_tube(tube, 0.5, percent, rng.uniform(8, 20))
    background = None if chest else np.full((size, size), 0.7)
    return render_frame([tube], Camera(view, size, np.zeros(3), field), rng, background)
