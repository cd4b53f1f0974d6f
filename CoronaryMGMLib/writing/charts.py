"""The geometry of the pages' SVG charts. The macro `svg_chart` draws it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..measuring.profiles import Profile

_LEFT_MARGIN, _RIGHT_MARGIN, _BOTTOM_MARGIN = 34, 24, 34
_LINE_HEIGHT, _CHARACTER_WIDTH = 13, 7


class Text(NamedTuple):
    x: int
    y: int
    content: str
    anchor: str = "middle"


@dataclass
class Drawing:
    """`paths` are pairs of a CSS class and SVG path data."""

    paths: list[tuple[str, str]] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)

    def add_path(self, style: str, points: ArrayLike) -> None:
        """Join the (n, 2) x and y of `points`. The line breaks at NaN."""
        points = np.asarray(points, float)
        is_finite = np.isfinite(points).all(1)
        commands = np.where(np.r_[False, is_finite[:-1]], "L", "M")[is_finite]
        steps = zip(commands, points[is_finite].tolist(), strict=True)
        self.paths.append(
            (style, "".join(f"{command}{x:.1f} {y:.1f}" for command, (x, y) in steps))
        )

    def add_text(self, point: ArrayLike, content: str, anchor: str = "middle") -> None:
        x, y = np.round(np.asarray(point)).astype(int).tolist()
        self.texts.append(Text(x, y, content, anchor))


def _choose_ticks(lower: float, upper: float) -> np.ndarray:
    min_step = (upper - lower) / 5
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(min_step))
    step = steps[steps >= min_step][0]
    return np.asarray(np.arange(np.ceil(lower / step), upper / step) * step + 0.0)


class Chart(Drawing):
    """Axes of `size`, in SVG units, for data from `lower` to `upper`. Each is x and y."""

    def __init__(
        self, lower: ArrayLike, upper: ArrayLike, x_title: str, size: tuple[int, int] = (400, 130)
    ) -> None:
        super().__init__()
        self.dots: list[list[int]] = []
        self.width, self.height = size
        self._lower, upper = np.asarray(lower), np.asarray(upper)
        self._scale = np.array([self.width, -self.height]) / (upper - self._lower)
        x_ticks, y_ticks = map(_choose_ticks, self._lower, upper)
        for x in x_ticks:
            self.add_text((self.project((x, 0))[0], 14), f"{x:g}")
        for y in y_ticks:
            level = self.project((0, y))[1]
            self.add_path("grid", [(0, level), (self.width, level)])
            self.add_text((-5, level + 4), f"{y:g}", "end")
        self.add_text((self.width / 2, 29), x_title)

    def project(self, points: ArrayLike) -> np.ndarray:
        return np.asarray((np.asarray(points) - self._lower) * self._scale)

    def add_marker(self, point: ArrayLike, content: str) -> None:
        """Label `point` from above the axes, in the lowest line where no other label is near."""
        x, y = self.project(point)
        level = -self.height
        while any(
            text.y == level
            and 2 * abs(text.x - x) < _CHARACTER_WIDTH * (len(content) + len(text.content))
            for text in self.texts
        ):
            level -= _LINE_HEIGHT
        self.add_path("leader", [(x, y - 4), (x, 4 - self.height)])
        self.add_text((x, level), content)

    @property
    def view_box(self) -> str:
        top = min(-self.height, *(text.y for text in self.texts)) - _LINE_HEIGHT
        width = _LEFT_MARGIN + self.width + _RIGHT_MARGIN
        return f"{-_LEFT_MARGIN} {top} {width} {_BOTTOM_MARGIN - top}"


def plot_profile(profile: Profile, size: tuple[int, int] = (400, 130)) -> Chart:
    """Plot the diameter and its reference against distance."""
    upper = profile.distances[-1], 1.2 * np.nanmax(np.r_[profile.diameters, profile.references])
    chart = Chart((0, 0), upper, f"distance in {profile.unit}", size)
    for style, values in (("dashed", profile.references), ("solid", profile.diameters)):
        chart.add_path(style, chart.project(np.c_[profile.distances, values]))
    return chart


def mark_profile(chart: Chart, profile: Profile, distance: float, content: str) -> None:
    """The marker's line stops above both curves."""
    index = np.abs(profile.distances - distance).argmin()
    height = np.nanmax([0, profile.diameters[index], profile.references[index]])
    chart.add_marker((distance, height), content)
