"""Projects a phantom tree as a C-arm does."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from ..angiogram import Angiogram, Spacing, View
from .background import render_chest, simulate_exposure
from .tree import Tube, grow_tree

# The six views of the paper: RAO, AP and LAO, each caudal and cranial.
LEFT_VIEWS = (View(-25, -25), View(0, -32), View(42, -28), View(-25, 32), View(0, 36), View(38, 25))
RIGHT_VIEWS = (View(35, 0), View(18, 25), View(-30, 0))
_SOURCE_TO_HEART_MM = 750


@dataclass(frozen=True)
class Trace:
    """A tube as the frame shows it."""

    tube: Tube
    points: np.ndarray  # (n, 2) rows and columns
    radii: np.ndarray  # (n,) pixels


@dataclass(frozen=True)
class Phantom:
    angiogram: Angiogram
    labels: np.ndarray  # the true label of each pixel
    catheter: np.ndarray  # where the catheter shows, with no vessel over it
    traces: tuple[Trace, ...]


@dataclass(frozen=True)
class Camera:
    """A cone beam, panned to `centre` and zoomed to a `field` of so many millimetres."""

    view: View
    size: int
    centre: np.ndarray
    field: float

    @staticmethod
    def from_tubes(tubes: list[Tube], view: View, size: int, rng: np.random.Generator) -> Camera:
        tree = np.concatenate([t.points for t in tubes if t.kind == "artery"]) @ view.axes.T
        low, high = tree.min(0), tree.max(0)
        field = float(max((high - low)[:2].max() * rng.uniform(1.1, 1.35), 115))
        return Camera(view, size, (low + high) / 2 + rng.normal(0, 0.025 * field, 3), field)

    def trace(self, tube: Tube) -> Trace:
        points = tube.points @ self.view.axes.T - self.centre
        scale = self.size / self.field * _SOURCE_TO_HEART_MM / (_SOURCE_TO_HEART_MM + points[:, 2])
        projected = points[:, :2] * scale[:, None] + (self.size - 1) / 2
        return Trace(tube, projected, tube.diameters / 2 * scale)


def _compute_thickness(trace: Trace, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the millimetres of tube along each ray, and its label there, as flat arrays."""
    window_radius = int(trace.radii.max()) + 1
    window = (
        np.mgrid[-window_radius : window_radius + 1, -window_radius : window_radius + 1]
        .reshape(2, -1)
        .T
    )
    pixels = trace.points.round().astype(int)[:, None] + window
    off_axis = ((pixels - trace.points[:, None]) ** 2).sum(2) / trace.radii[:, None] ** 2
    sample, window_index = (
        (off_axis < 1) & (pixels >= 0).all(2) & (pixels < size).all(2)
    ).nonzero()
    projected_step = np.linalg.norm(np.gradient(trace.points, axis=0), axis=1) / trace.radii
    true_step = (
        np.linalg.norm(np.gradient(trace.tube.points, axis=0), axis=1) * 2 / trace.tube.diameters
    )
    slant = true_step / np.maximum(projected_step, true_step / 1.8)
    chord = (trace.tube.diameters * slant)[sample] * np.sqrt(1 - off_axis[sample, window_index])
    flat = pixels[sample, window_index] @ [size, 1]
    thickness, labels = np.zeros(size * size), np.zeros(size * size, np.uint8)
    np.maximum.at(thickness, flat, chord)
    thickest = chord == thickness[flat]
    labels[flat[thickest]] = trace.tube.labels[sample[thickest]]
    return thickness, labels


def make_phantom(
    seed: int = 0,
    side: str = "left",
    view: View | None = None,
    size: int = 512,
    background: np.ndarray | None = None,
) -> Phantom:
    """A seeded angiogram of a 'left' or 'right' tree. The seed fixes the tree in every view.

    `background` is (size, size), from 0 to 1, and replaces the synthetic chest.
    """
    rng = np.random.default_rng(seed)
    tubes = grow_tree(side, rng)
    camera = Camera.from_tubes(tubes, view or get_default_view(side), size, rng)
    return render_frame(tubes, camera, rng, background)


def get_default_view(side: str) -> View:
    return (LEFT_VIEWS if side == "left" else RIGHT_VIEWS)[0]


def render_frame(
    tubes: list[Tube],
    camera: Camera,
    rng: np.random.Generator,
    background: np.ndarray | None = None,
    noise: np.random.Generator | None = None,
    contrast: float = 1,
) -> Phantom:
    """One frame of `tubes`. `rng` draws the contrast, blur and chest; and the `noise` if none."""
    traces, size = [camera.trace(tube) for tube in tubes], camera.size
    total, thickest, catheter = np.zeros((3, size * size))
    labels = np.zeros(size * size, np.uint8)
    for trace in traces:
        thickness, tube_labels = _compute_thickness(trace, size)
        if trace.tube.kind == "catheter":
            catheter = catheter + thickness
            continue
        total += thickness
        thickest = np.maximum(thickest, thickness)
        labels = np.where(labels > 0, labels, tube_labels)  # parents and named arteries come first
    # Tubes share their blood at a bifurcation and not at a crossing; half-way suits both.
    attenuation = (
        contrast * rng.uniform(0.1, 0.24) * ((total + thickest) / 2) ** 0.85
        + rng.uniform(0.08, 0.25) * catheter
    )
    attenuation = gaussian_filter(
        attenuation.reshape(size, size), rng.uniform(0.7, 1.3) * size / 512
    )
    intensity = (render_chest(size, rng) if background is None else background) * np.exp(
        -attenuation
    )
    spacing = Spacing(camera.field / size, camera.field / size, "phantom")
    angiogram = Angiogram(simulate_exposure(intensity, noise or rng), camera.view, spacing)
    is_uncovered = (catheter > 0) & (labels == 0)
    return Phantom(
        angiogram, labels.reshape(size, size), is_uncovered.reshape(size, size), tuple(traces)
    )


def make_sample_phantom(side: str) -> Phantom:
    """The 'left' or 'right' phantom of the demo, the samples and the self-test."""
    return make_phantom({"left": 0, "right": 6}[side], side)
