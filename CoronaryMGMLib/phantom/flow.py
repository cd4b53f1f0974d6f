"""A beating phantom in which contrast travels down the tree at a known speed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ..anatomy import BY_LABEL, OTHER
from .background import render_chest
from .beating import contract_tube
from .projection import LEFT_VIEWS, RIGHT_VIEWS, Camera, Phantom, render_frame
from .tree import STEP_MM, Tube, grow_tree

_FRONT_MM = 5  # over which the column of contrast widens to fill the lumen
_LANDMARK_FRACTIONS = {"LAD": 0.92, "LCX": 0.88, "RCA": 0.22}  # of the way down their tubes


@dataclass(frozen=True)
class FlowPhantom:
    """`frame_ranges` are the true first and last frames of the TIMI frame count, by artery."""

    render_frame: Callable[[int], Phantom]
    frame_count: int
    frame_time_ms: float
    frame_ranges: dict[str, tuple[int, int]]


def _compute_distances(tubes: list[Tube]) -> list[np.ndarray]:
    """Return each sample's path length from the ostium, which is where `tubes[0]` starts."""
    distances: list[np.ndarray] = []
    for index, tube in enumerate(tubes):
        offset = 0.0
        if index:
            gaps = np.linalg.norm(
                np.concatenate([x.points for x in tubes[:index]]) - tube.points[0], axis=1
            )
            offset = np.concatenate(distances)[gaps.argmin()]
        steps = np.linalg.norm(np.diff(tube.points, axis=0, prepend=tube.points[:1]), axis=1)
        distances.append(offset + steps.cumsum())
    return distances


def _make_landmark_branch(parent: Tube, sample_index: int, rng: np.random.Generator) -> Tube:
    flow = parent.points[sample_index] - parent.points[sample_index - 8]
    sideways = np.cross(flow, rng.normal(size=3))
    direction = 0.7 * (flow / np.linalg.norm(flow) + sideways / np.linalg.norm(sideways))
    points = parent.points[sample_index] + np.outer(np.arange(0, 14, STEP_MM), direction)
    labels = np.full(len(points), OTHER.label, np.uint8)
    return Tube("twig", points, np.linspace(1, 0.6, len(points)), labels)


def _fill_tube(tube: Tube, distances: np.ndarray, front_mm: float) -> Tube | None:
    """Return the opacified part of `tube`."""
    if (count := int((distances < front_mm).sum())) < 3:
        return None
    width = np.sqrt(((front_mm - distances[:count]) / _FRONT_MM).clip(0.05, 1))
    return Tube(tube.kind, tube.points[:count], tube.diameters[:count] * width, tube.labels[:count])


def make_flow_phantom(
    seed: int, side: str = "left", frame_time_ms: float = 1000 / 15, size: int = 512
) -> FlowPhantom:
    """The flow is pulsatile, from slow to brisk, and the patient breathes."""
    rng = np.random.default_rng(seed)
    all_tubes = grow_tree(side, rng, "right")
    catheters = [tube for tube in all_tubes if tube.kind == "catheter"]
    tubes = [tube for tube in all_tubes if tube.kind != "catheter"]
    distances, segments = _compute_distances(tubes), [BY_LABEL[x.labels[0]] for x in tubes]
    index_by_syntax = {segment.syntax: index for index, segment in enumerate(segments)}
    if side == "left":
        marginals = (index for index, segment in enumerate(segments) if segment.artery == "OM")
        farthest = max(marginals, key=lambda index: distances[index][-1])
        ends = {"LAD": ("6", index_by_syntax["6"]), "LCX": ("11", farthest)}
    else:
        ends = {"RCA": ("1", index_by_syntax["16"])}
    spans = {}
    for artery, (origin, index) in ends.items():
        sample_index = int(_LANDMARK_FRACTIONS[artery] * len(tubes[index].points))
        tubes.append(_make_landmark_branch(tubes[index], sample_index, rng))
        origin_mm = distances[index_by_syntax[origin]][0]
        spans[artery] = origin_mm + _FRONT_MM, distances[index][sample_index] + _FRONT_MM / 2
    distances = _compute_distances(tubes)

    views = LEFT_VIEWS if side == "left" else RIGHT_VIEWS[:2]
    camera = Camera.from_tubes(tubes, views[rng.integers(len(views))], size, rng)
    speed_mm_s, beat_s, start_s = rng.uniform(80, 200), rng.uniform(0.7, 1), rng.uniform(0.25, 0.45)
    duration_s = start_s + max(x[-1] for x in distances) / speed_mm_s + 1.2 * beat_s
    times = np.arange(0, duration_s, frame_time_ms / 1000)
    squeezes = np.sin(np.pi * ((times / beat_s + rng.random()) % 1) ** 0.75) ** 2
    speeds = speed_mm_s * (1.4 - 0.8 * squeezes) * (times > start_s)
    fronts = speeds.cumsum() * frame_time_ms / 1000
    breaths = np.outer(3 * np.sin(1.5 * times + rng.uniform(0, 6)), camera.view.axes[0])
    background = render_chest(size, rng)

    @cache
    def render_flow_frame(frame: int) -> Phantom:
        filled = (_fill_tube(*pair, fronts[frame]) for pair in zip(tubes, distances, strict=True))
        moved = [contract_tube(tube, squeezes[frame]) for tube in (*filled, *catheters) if tube]
        phantom = render_frame(
            [replace(tube, points=tube.points + breaths[frame]) for tube in moved],
            camera,
            np.random.default_rng(seed),
            background,
            np.random.default_rng([seed, frame]),
            min(0.6 + 0.4 * (times[frame] - start_s), 1),
        )
        return replace(phantom, angiogram=replace(phantom.angiogram, frame=frame))

    frame_ranges = {
        artery: (int(np.searchsorted(fronts, origin_mm)), int(np.searchsorted(fronts, landmark_mm)))
        for artery, (origin_mm, landmark_mm) in spans.items()
    }
    return FlowPhantom(render_flow_frame, len(times), frame_time_ms, frame_ranges)
