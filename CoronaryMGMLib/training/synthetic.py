"""Phantoms for training: whole trees at all clinical angles, some on real backgrounds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.draw import disk

from ..angiogram import View
from ..imaging.grid import WORKING_SIDE
from ..phantom import LEFT_VIEWS, RIGHT_VIEWS
from ..phantom.devices import make_devices
from ..phantom.hard_negatives import make_precontrast_frame
from ..phantom.narrowed import narrow_tube
from ..phantom.other_images import render_other_image
from ..phantom.other_organs import make_other_organ_frame
from ..phantom.projection import Camera, render_frame
from ..phantom.tree import DOMINANCES, Tube, grow_tree
from ..phantom.variety import vary_tree
from .samples import Sample

FIRST_SEED = 1_000_000  # smaller seeds are never trained on
_LATERAL_VIEW = View(85, 5)


class _Scene(NamedTuple):
    number: int
    side: str
    view: View
    frame: np.ndarray | None  # a real one, which lends its background

    @property
    def seed(self) -> int:
        return FIRST_SEED + self.number

    @property
    def background(self) -> np.ndarray | None:
        if self.frame is None:
            return None
        smooth = ndimage.gaussian_filter(self.frame[::2, ::2].astype(float), 1)
        coarse = ndimage.gaussian_filter(ndimage.grey_closing(smooth, 15), 1.5)
        return np.asarray(0.15 + 0.7 * ndimage.zoom(coarse, 2, order=1))


def _draw_scenes(count: int, frames: Sequence[np.ndarray], seed: int) -> Iterator[_Scene]:
    """`frames` are real, in 0 to 1."""
    frames = [frame for frame in frames if frame.shape == (512, 512)]
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        side, views = ("left", LEFT_VIEWS) if index % 6 else ("right", RIGHT_VIEWS)
        usual_view = views[rng.integers(len(views))] if index % 11 != 10 else _LATERAL_VIEW
        view = View(usual_view.primary + rng.normal(0, 8), usual_view.secondary + rng.normal(0, 5))
        frame = frames[rng.integers(len(frames))] if frames and rng.random() < 0.4 else None
        yield _Scene(index, side, view, frame)


def _draw_camera(tubes: list[Tube], view: View, rng: np.random.Generator) -> Camera:
    """Hearts lie differently in the chest, most of them flatter than the phantom's."""
    jittered_view = View(view.primary + rng.normal(3, 7), view.secondary + rng.normal(-7, 7))
    return Camera.from_tubes(tubes, jittered_view, WORKING_SIDE, rng)


def _render_healthy(scene: _Scene) -> Sample:
    rng = np.random.default_rng(scene.seed)
    tubes = vary_tree(grow_tree(scene.side, rng), rng)
    phantom = render_frame(tubes, _draw_camera(tubes, scene.view, rng), rng, scene.background)
    return replace(Sample.from_phantom(phantom), view=scene.view)


def _render_patient(scene: _Scene) -> Sample:
    rng, side, view = np.random.default_rng(FIRST_SEED + scene.seed), scene.side, scene.view
    if scene.number % 6 == 3:
        side, view = "right", RIGHT_VIEWS[rng.integers(len(RIGHT_VIEWS))]
    tubes = vary_tree(grow_tree(side, rng, str(rng.choice(DOMINANCES))), rng)
    camera, lesions = _draw_camera(tubes, view, rng), np.zeros((WORKING_SIDE,) * 2, bool)
    wide_indices = [i for i, x in enumerate(tubes) if x.kind == "artery" and x.diameters[0] > 2.2]
    for tube_index in rng.permutation(wide_indices)[: rng.integers(3)]:
        healthy, position = tubes[tube_index], rng.uniform(0.1, 0.6)
        tubes[tube_index] = narrow_tube(healthy, position, rng.uniform(40, 85), rng.uniform(7, 20))
        trace, inside = camera.trace(healthy), tubes[tube_index].diameters < 0.9 * healthy.diameters
        for point, radius in zip(trace.points[inside], trace.radii[inside], strict=True):
            lesions[disk(point, radius, shape=lesions.shape)] = True
    devices = make_devices(camera, rng) if rng.random() < 0.5 else []
    phantom = render_frame(tubes + devices, camera, rng, scene.background)
    return replace(Sample.from_phantom(phantom, lesions), view=view)


def _render_treeless(scene: _Scene) -> Sample:
    rng = np.random.default_rng(scene.seed)
    if scene.number % 19 == 18:
        return Sample.from_treeless_image(rng.integers(0, 256, (WORKING_SIDE, WORKING_SIDE)))
    if scene.number % 5 in (2, 4):
        return Sample.from_treeless_image(render_other_image(rng))
    if scene.number % 2:
        pixels = make_other_organ_frame(rng, scene.background)
        return Sample.from_treeless_image(pixels, has_vessels=True)
    pixels = make_precontrast_frame(
        scene.seed, scene.side, scene.view, scene.background, balloon=rng.random() < 0.6
    )
    return Sample.from_treeless_image(pixels)


def render_healthy_phantoms(
    count: int, frames: Sequence[np.ndarray], seed: int, map_function: Callable = map
) -> list[Sample]:
    return list(map_function(_render_healthy, _draw_scenes(count, frames, seed)))


def render_patient_phantoms(
    count: int, frames: Sequence[np.ndarray], seed: int, map_function: Callable = map
) -> list[Sample]:
    """Return hearts of any dominance, with up to two lesions, and some with devices."""
    return list(map_function(_render_patient, _draw_scenes(count, frames, seed + 1)))


def render_treeless_images(
    count: int, frames: Sequence[np.ndarray], seed: int, map_function: Callable = map
) -> list[Sample]:
    """Return catheters, balloons, other organs, noise and images that are no angiogram."""
    return list(map_function(_render_treeless, _draw_scenes(count, frames, seed)))
