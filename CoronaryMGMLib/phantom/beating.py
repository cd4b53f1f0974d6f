"""A phantom cine: one tree through the heartbeat."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from ..angiogram import View
from .background import render_chest
from .devices import make_devices
from .projection import Camera, Phantom, get_default_view, render_frame
from .tree import APEX, Tube, grow_tree

FRAMES_A_BEAT = 13


def contract_tube(tube: Tube, contraction: float) -> Tube:
    """Return `tube` in systole: the heart shortens, narrows and twists by `contraction`."""
    along = tube.points @ APEX
    outward = tube.points - along[:, None] * APEX
    torsion = Rotation.from_rotvec(np.outer(contraction * (along.clip(0, 100) - 35) / 330, APEX))
    points = torsion.apply(outward) * (1 - 0.13 * contraction)
    return replace(tube, points=points + np.outer(along + contraction * (10 - 0.1 * along), APEX))


def beating_phantom(
    seed: int, count: int, side: str = "left", view: View | None = None, size: int = 512
) -> Iterator[Phantom]:
    """`count` frames. Their traces follow the same points of the same tubes."""
    rng = np.random.default_rng(seed)
    tubes = grow_tree(side, rng)
    camera = Camera.from_tubes(tubes, view or get_default_view(side), size, rng)
    for frame in range(count):
        contraction = np.sin(np.pi * frame / FRAMES_A_BEAT) ** 2
        moved = [contract_tube(tube, contraction) for tube in tubes]
        phantom = render_frame(moved, camera, np.random.default_rng(seed), noise=rng)
        yield replace(phantom, angiogram=replace(phantom.angiogram, frame=frame))


@dataclass(frozen=True)
class Injection:
    """A whole cine. `end_diastoles` are times in frames; `contrast` is 0 to 1 by frame."""

    frame: Callable[[int], Phantom]
    end_diastoles: np.ndarray
    contrast: np.ndarray


def _shift_tube(tube: Tube, camera: Camera, pixels: np.ndarray) -> Tube:
    return replace(
        tube, points=tube.points + pixels * camera.field / camera.size @ camera.view.axes[:2]
    )


def make_injection_phantom(
    seed: int, count: int = 48, side: str = "left", view: View | None = None, size: int = 512
) -> Injection:
    """Contrast arrives and washes out, while the patient breathes and the table may pan.

    A catheter's shaft, clips and their leads cross the tree.
    """
    rng = np.random.default_rng(seed)
    tubes = grow_tree(side, rng)
    camera = Camera.from_tubes(tubes, view or get_default_view(side), size, rng)
    devices, margin = make_devices(camera, rng), size // 8
    background = render_chest(size + 2 * margin, rng)
    beat, first = rng.uniform(10, 15), rng.uniform(0, 10)
    times = np.arange(count)
    phases = ((times - first) / beat) % 1
    contractions = np.sin(np.pi * phases**0.75) ** 2  # systole is the shorter part
    contrast = np.interp(times / (count - 1), (0.1, 0.25, 0.75, 1), (0, 1, 1, 0.2))
    pan = rng.uniform(-0.7, 0.7, 2) * margin * (rng.random() < 0.6)
    pans = (np.interp(times / count, (0.25, 0.8), (0, 1))[:, None] * pan).round().astype(int)
    breaths = np.outer(np.sin(times / 9 + rng.uniform(0, 6)), (size / 128, 0))

    @cache
    def render(frame: int) -> Phantom:
        top, left = margin - pans[frame]
        heart = [
            _shift_tube(contract_tube(x, contractions[frame]), camera, breaths[frame])
            for x in tubes
        ]
        others = [devices[0], *(_shift_tube(x, camera, -breaths[frame] / 2) for x in devices[1:])]
        phantom = render_frame(
            [_shift_tube(tube, camera, pans[frame]) for tube in heart + others],
            camera,
            np.random.default_rng(seed),
            background[top : top + size, left : left + size],
            np.random.default_rng([seed, frame]),
            contrast[frame],
        )
        return replace(phantom, angiogram=replace(phantom.angiogram, frame=frame))

    return Injection(render, np.arange(first - beat, count + beat, beat), contrast)
