"""Frames with no coronary tree, though they hold things that look like one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..angiogram import View
from .projection import Camera, render_frame
from .tree import STEP_MM, Tube, grow_tree


def _create_device(tube: Tube, stretch: slice, diameter_mm: float) -> Tube:
    points = tube.points[stretch]
    return Tube("catheter", points, np.full(len(points), diameter_mm), 0 * tube.labels[stretch])


def make_precontrast_frame(
    seed: int, side: str, view: View, background: np.ndarray | None = None, balloon: bool = False
) -> np.ndarray:
    """Return a frame of the catheter alone, or with a guide wire and an inflated balloon."""
    rng = np.random.default_rng(seed)
    tubes = grow_tree(side, rng)
    camera = Camera.from_tubes(tubes, view, 512, rng)
    devices = [tube for tube in tubes if tube.kind == "catheter"]
    if balloon:
        artery = max((t for t in tubes if t.kind == "artery"), key=lambda tube: len(tube.points))
        start, length = (int(rng.uniform(*mm) / STEP_MM) for mm in ((10, 55), (12, 28)))
        devices = [
            replace(devices[0], diameters=devices[0].diameters * rng.uniform(1, 1.5)),
            _create_device(artery, slice(None), rng.uniform(0.4, 0.7)),
            _create_device(artery, slice(start, start + length), rng.uniform(2.5, 4)),
        ]
    return render_frame(devices, camera, rng, background).angiogram.pixels
