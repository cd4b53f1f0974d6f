"""The path from the ostium to the landmark at which the TIMI frame count of an artery ends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..anatomy import BY_LABEL, TRUNKS
from ..errors import CoronaryMGMError
from ..imaging.grid import Grid
from ..results.labelling import NamedNode

# The segments in which each artery's landmark lies, and its description.
_LANDMARKS = {
    "LAD": (("8",), "the distal LAD"),
    "LCX": (("12a", "12b", "14", "14a", "14b"), "a marginal branch"),
    "RCA": (("16", "16a", "16b", "16c"), "the right posterolateral artery"),
}
# As fractions of the frame's side: how far from a vessel's end, or from the crux, the landmark
# bifurcation may lie, and where it is assumed if the graph has none there.
_MAX_OFFSET, _DEFAULT_OFFSET = 0.14, 0.06
_MIN_OFFSET = 0.02


class FrameCountError(CoronaryMGMError):
    """The run gives no frame count for an artery."""


@dataclass(frozen=True)
class ArteryPath:
    """`points` (n, 2) and `radii` (n,) are one pixel apart, from the ostium to the vessel's end.

    `origin` indexes the end of the left main, or the ostium. `landmark` is an index too.
    """

    points: np.ndarray
    radii: np.ndarray
    origin: int
    landmark: int


def find_artery_path(nodes: Sequence[NamedNode], artery: str, grid: Grid) -> ArteryPath:
    """Follow the longest path of the graph that ends in a segment of `artery`'s landmark."""
    numbers, description = _LANDMARKS[artery]
    segments = [BY_LABEL[node.label] for node in nodes]
    routes: list[list[int]] = []
    for index, node in enumerate(nodes):
        routes.append([*(routes[node.parent] if node.parent >= 0 else ()), index])
    eligible = [
        route
        for route in routes
        if segments[route[-1]].syntax in numbers
        and any(segments[i].artery == artery for i in route)
    ]
    if not eligible:
        raise FrameCountError(f"the key frame does not show {description}")
    route = max(eligible, key=lambda route: sum(nodes[i].compute_length() for i in route))
    points = np.concatenate([nodes[i].points for i in route])
    radii = np.concatenate([nodes[i].radii for i in route])
    distances = np.hypot(*np.diff(points, axis=0, prepend=points[:1]).T).cumsum()
    starts = dict(
        zip(
            route,
            distances[np.cumsum([0, *(len(nodes[i].points) for i in route[:-1])])],
            strict=True,
        )
    )
    frame_side, inside = max(grid.field), points[-1] - grid.corner
    if artery != "RCA" and min(*inside, *(grid.field - inside)) < _MIN_OFFSET * frame_side:
        raise FrameCountError(f"{description} leaves the field of view")
    parents = [node.parent for node in nodes]
    forks = np.array([starts[i] for i in route[1:] if parents.count(parents[i]) > 1])
    if artery == "RCA":
        anchor, direction = next(starts[i] for i in route if segments[i].syntax in numbers), 1
    else:
        anchor, direction = distances[-1], -1
    offsets = (forks - anchor) * direction / frame_side
    offsets = offsets[(offsets > _MIN_OFFSET) & (offsets < _MAX_OFFSET)]
    offset = offsets.min() if len(offsets) else _DEFAULT_OFFSET
    samples = np.arange(distances[-1])
    return ArteryPath(
        np.transpose([np.interp(samples, distances, values) for values in points.T]),
        np.interp(samples, distances, radii),
        int(next(starts[i] for i in route if segments[i].artery in TRUNKS[1:])),
        int(np.clip(anchor + direction * offset * frame_side, 0, len(samples) - 1)),
    )
