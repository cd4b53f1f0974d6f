"""Random coronary trees in 3D, laid on a model heart. Millimetres, patient coordinates (LPS)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from ..anatomy import BY_SYNTAX, OTHER

STEP_MM = 0.25
DOMINANCES = ("right", "left", "balanced")
_AXES = np.array([[0.62, -0.55, -0.56], [0.42, -0.37, 0.83], [0.66, 0.75, 0]])
APEX = _AXES[0] / np.linalg.norm(_AXES[0])  # its usual direction from the base


@dataclass(frozen=True)
class Tube:
    """A vessel or a catheter, sampled every `STEP_MM` in the direction of flow."""

    kind: str  # "artery", "septal", "twig" or "catheter"
    points: np.ndarray  # (n, 3)
    diameters: np.ndarray  # (n,)
    labels: np.ndarray  # (n,), 0 for the catheter


class _Heart:
    """The ventricles as half an ellipsoid, and the tubes grown on it so far.

    A position is `(axial, azimuth)`: 0 at the base to 1 at the apex, and degrees from the
    anterior wall (0) over the lateral (90) and the inferior wall (180).
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.apex, self.front, self.side = Rotation.from_rotvec(rng.normal(0, 0.12, 3)).apply(_AXES)
        self.length, self.radius = rng.uniform(88, 108), rng.uniform(34, 42)
        self.calibre, self.winding = rng.uniform(0.85, 1.2), rng.uniform(0.3, 1.3)
        self.tubes: list[Tube] = []

    def sample_point(self, axial: float, azimuth: float, radial_factor: float = 1) -> np.ndarray:
        axial += self.rng.normal(0, 0.015)
        angle = np.radians(azimuth + self.rng.normal(0, 4))
        radius = (
            radial_factor
            * self.radius
            * np.sqrt(max(0.01, 1 - ((axial - 0.3) / 0.7) ** 2 * (1 if axial > 0.3 else 0.8)))
        )
        return axial * self.length * self.apex + radius * (
            np.cos(angle) * self.front + np.sin(angle) * self.side
        )

    def grow_tube(
        self, kind: str, knots: Sequence[Any], calibre: tuple[float, float], syntax: str = ""
    ) -> Tube:
        """Add a smooth, tapering tube through `knots`, more tortuous where it is thin."""
        steps = np.r_[0, np.linalg.norm(np.diff(knots, axis=0), axis=1).cumsum()]
        points = CubicSpline(steps, knots, bc_type="natural")(np.arange(0, steps[-1] + 1, STEP_MM))
        diameters = np.linspace(*calibre, len(points))
        labels = np.zeros(len(points), np.uint8)
        if kind != "catheter":
            labels[:] = BY_SYNTAX.get(syntax, OTHER).label
            distance = np.arange(len(points)) * STEP_MM
            size = self.winding * np.minimum(distance / 12, 1) * np.minimum(1.5 / diameters, 1.1)
            points = points + size[:, None] * self._draw_noise(
                (len(points), 3), self.rng.uniform(2, 4)
            )
            diameters = diameters * self.calibre * (1 + 0.05 * self._draw_noise((len(points),), 3))
        self.tubes.append(Tube(kind, points, diameters, labels))
        return self.tubes[-1]

    def _draw_noise(self, shape: tuple[int, ...], millimetres: float) -> np.ndarray:
        sigma = millimetres / STEP_MM
        return gaussian_filter1d(self.rng.normal(0, 1.9 * sigma**0.5, shape), sigma, axis=0)

    def add_branch(
        self, parent: Tube, fraction: float, syntax: str, *positions: tuple[float, float]
    ) -> Tube:
        """Add a named side branch that starts at `fraction` of the length of `parent`."""
        start = int(fraction * (len(parent.points) - 1))
        calibre = min(self.rng.uniform(1.6, 2.6), 0.9 * parent.diameters[start] / self.calibre)
        knots = [parent.points[start], *(self.sample_point(*position) for position in positions)]
        return self.grow_tube("artery", knots, (calibre, 0.9), syntax)

    def add_unnamed_branch(
        self, kind: str, parent: Tube, fraction: float, displacement: np.ndarray, calibre: float
    ) -> Tube:
        """Add an unnamed branch that ends about `displacement` from its origin on `parent`."""
        start = parent.points[int(fraction * (len(parent.points) - 1))]
        bends = self.rng.normal(0, 0.07 * np.linalg.norm(displacement), (2, 3))
        return self.grow_tube(
            kind, [start, *(start + np.outer([0.5, 1], displacement) + bends)], (calibre, 0.4)
        )

    def add_minor_branches(self) -> None:
        vessels = [tube for tube in self.tubes if tube.kind in ("artery", "septal")]
        for parent in [tube for tube in vessels if len(tube.points) > 120]:
            for fraction in self.rng.uniform(0.3, 0.9, self.rng.poisson(len(parent.points) / 280)):
                start = int(fraction * (len(parent.points) - 1))
                flow = (parent.points[start + 8] - parent.points[start]) / (8 * STEP_MM)
                displacement = (flow + self.rng.normal(0, 0.6, 3)) * self.rng.uniform(6, 15)
                self.add_unnamed_branch(
                    "twig", parent, fraction, displacement, min(0.85, 0.7 * parent.diameters[start])
                )

    def add_catheter(self, ostium: np.ndarray, *offsets: tuple[float, float, float]) -> None:
        knots = ostium + np.array(offsets) + self.rng.normal(0, 2.5, (len(offsets), 3))
        calibre = self.rng.uniform(1.6, 2.1)
        self.grow_tube("catheter", [ostium, *knots], (calibre, calibre))


def _assign_labels(tube: Tube, *starts: tuple[float, str]) -> None:
    for fraction, syntax in starts:
        tube.labels[int(fraction * len(tube.labels)) :] = BY_SYNTAX[syntax].label


def _grow_left_tree(heart: _Heart, dominance: str) -> None:
    rng, sample_point, uniform = heart.rng, heart.sample_point, heart.rng.uniform
    bifurcation = sample_point(0.02, -5)
    ostium = bifurcation + uniform(9, 18) * (np.array([-0.95, 0.1, -0.15]) + rng.normal(0, 0.15, 3))
    bifurcation = heart.grow_tube(
        "artery", [ostium, bifurcation], (uniform(4, 5.2), 4), "5"
    ).points[-1]
    heart.add_catheter(
        ostium, (-12, -2, -6), (-27, -6, -4), (-33, -10, 25), (-22, -5, 80), (5, 30, 120)
    )

    groove = uniform(-32, -12)
    route = [
        sample_point(0.2, groove / 2),
        sample_point(0.45, groove),
        sample_point(0.72, groove),
        sample_point(0.92, groove),
        sample_point(1, 190),
    ]
    lad = heart.grow_tube("artery", [bifurcation, *route], (uniform(3.1, 3.9), 1.1), "6")
    first = uniform(0.13, 0.24)
    _assign_labels(lad, (first, "7"), (uniform(0.52, 0.62), "8"))
    axial = first * 1.25
    heart.add_branch(
        lad, first, "9", (axial + 0.15, 14), (axial + 0.35, 38), (uniform(0.72, 0.88), 52)
    )
    if rng.random() < 0.6:
        fraction = uniform(0.33, 0.45)
        heart.add_branch(
            lad, fraction, "10", (fraction * 1.25 + 0.14, groove + 22), (uniform(0.82, 0.92), 28)
        )
    for fraction in np.r_[first + uniform(-0.02, 0.04), uniform(0.25, 0.65, rng.integers(2, 5))]:
        displacement = (
            (0.45 * heart.apex - heart.front - 0.15 * heart.side)
            * uniform(18, 38)
            * (1.15 - fraction)
        )
        heart.add_unnamed_branch(
            "septal", lad, fraction, displacement, uniform(0.9, 1.6) * (1.15 - fraction)
        )

    drawn = "left" if rng.random() < 0.15 else "right"
    dominant, balanced = (dominance or drawn) == "left", dominance == "balanced"
    end = 190 if dominant else 175 if balanced else uniform(125, 165)
    route = [sample_point(uniform(0, 0.05), end * fraction) for fraction in (0.22, 0.48, 0.75)] + [
        sample_point(0.12, end)
    ]
    lcx = heart.grow_tube(
        "artery", [bifurcation, *route], (uniform(2.9, 3.7), 2.1 if dominant else 1.3), "11"
    )
    first = uniform(0.22, 0.38)
    _assign_labels(lcx, (first, "13"))
    marginals = [
        ("12a", first, 1),
        ("12b", uniform(0.48, 0.6), 0.55),
        ("14", uniform(0.7, 0.85), 1 if balanced else 0.6),
    ]
    for syntax, fraction, probability in marginals:
        if rng.random() < probability:
            azimuth = end * fraction
            tip = (uniform(0.6, 0.85), azimuth + 38 - 20 * fraction)
            heart.add_branch(
                lcx,
                fraction,
                syntax,
                (0.2, azimuth + 20),
                (0.42, azimuth + 32 - 12 * fraction),
                tip,
            )
    if dominant:
        heart.add_branch(lcx, 1, "15", (0.35, 195), (uniform(0.6, 0.8), 195))
    if balanced:
        heart.add_branch(lcx, 1, "14a", (0.3, 178), (uniform(0.5, 0.65), 178))
    if rng.random() < 0.15:
        heart.add_branch(lcx, 0, "12", (0.18, 25), (0.42, 52), (uniform(0.6, 0.8), 68))


def _grow_right_tree(heart: _Heart, dominance: str) -> None:
    rng, sample_point, uniform = heart.rng, heart.sample_point, heart.rng.uniform
    ostium = sample_point(0.02, -62, 1.05)
    heart.add_catheter(ostium, (8, 7, 3), (10, 12, 25), (4, 12, 60), (10, 15, 100), (30, 45, 130))
    radial_factor = uniform(1.7, 2.1)
    route = [
        sample_point(0.03, -72, 0.8 * radial_factor),
        sample_point(0.05, -93, radial_factor),
        sample_point(0.06, -120, radial_factor),
        sample_point(0.08, -143, 0.78 * radial_factor),
    ]
    crux = sample_point(0.1, -172, 1.1)
    if dominance == "left":  # it ends at the acute margin
        rca = heart.grow_tube("artery", [ostium, *route[:3]], (uniform(2.2, 2.9), 0.9), "1")
        _assign_labels(rca, (uniform(0.42, 0.52), "2"))
    else:
        calibre = uniform(3.4, 4.6), 2.8
        rca = heart.grow_tube("artery", [ostium, *route, crux], calibre, "1")
        _assign_labels(rca, (uniform(0.25, 0.33), "2"), (uniform(0.6, 0.68), "3"))
        pda = heart.add_branch(rca, 1, "4", (0.32, -165), (0.55, -165), (uniform(0.7, 0.88), -168))
    if dominance in ("", "right"):
        plb = heart.add_branch(rca, 1, "16", (0.04, 168), (0.08, 145), (uniform(0.25, 0.5), 125))
        for syntax, fraction, azimuth in (("16a", 0.22, 168), ("16b", 0.42, 148)):
            if rng.random() < 0.45:
                heart.add_branch(
                    plb, fraction, syntax, (0.28, azimuth), (uniform(0.45, 0.65), azimuth - 5)
                )
    for fraction in (uniform(0.06, 0.12), *uniform(0.3, 0.62, rng.integers(1, 3))):
        displacement = (heart.apex + (0.9 - 2 * fraction) * heart.front) * uniform(22, 48)
        heart.add_unnamed_branch("twig", rca, fraction, displacement, uniform(0.9, 1.6))
    for fraction in uniform(0.15, 0.7, 3 * (dominance != "left")):
        heart.add_unnamed_branch("septal", pda, fraction, heart.front * uniform(8, 15), 0.7)


def grow_tree(side: str, rng: np.random.Generator, dominance: str = "") -> list[Tube]:
    """Return the tubes of a 'left' or 'right' coronary tree, with its catheter.

    The heart's `dominance` is 'right', 'left' or 'balanced'; by default it is mostly right.
    """
    heart = _Heart(rng)
    {"left": _grow_left_tree, "right": _grow_right_tree}[side](heart, dominance)
    heart.add_minor_branches()
    return heart.tubes
