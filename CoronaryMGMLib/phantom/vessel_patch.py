"""A small image of one vessel with sub-pixel ground truth, for training the diameter network.

The vessel bends in 3-D, narrows, branches and is crossed by others, over a real background.
"""

from __future__ import annotations

from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.special import expit

PATCH_SIDE = 208
_STEP = 0.4  # pixels between the points of a tube


@dataclass(frozen=True)
class PatchTube:
    """Arrays have one row for each point. `points` are rows and columns, `angles` radians."""

    points: np.ndarray
    angles: np.ndarray  # the direction in the image
    tilts: np.ndarray  # the angle out of the image plane
    radii: np.ndarray  # as projected
    depth_radii: np.ndarray  # along the beam


def _draw_noise(count: int, wavelength: float, rng: np.random.Generator) -> np.ndarray:
    """Return `count` values of unit variance that vary over about `wavelength` pixels."""
    frequencies = rng.uniform(0.3, 1.7, (5, 1)) * 2 * np.pi * _STEP / wavelength
    phases = frequencies * np.arange(count) + rng.uniform(0, 2 * np.pi, (5, 1))
    return np.asarray(np.sin(phases).sum(0) / 2.5**0.5)


def _draw_stenosis(count: int, radius: float, rng: np.random.Generator) -> np.ndarray:
    """Return the fraction of the diameter that one random stenosis removes at each point."""
    distances = (np.arange(count) - rng.uniform(0, count)) * _STEP
    lengths = np.maximum(radius * np.exp(rng.normal(0.55, 0.55) + rng.normal(0, 0.3, 2)), 2.5)
    profile = np.exp(-(np.abs(distances / lengths[(distances > 0) * 1]) ** rng.uniform(1.6, 3.5)))
    return np.asarray(rng.uniform(0.15, 0.95) * profile)


def _grow_tube(
    start: np.ndarray, angle: float, radii: np.ndarray, rng: np.random.Generator
) -> PatchTube:
    """Return a tube of the healthy `radii`, with random bends, wall roughness and stenoses."""
    count, radius = len(radii), float(radii.mean())
    tortuosity = rng.uniform(0, 1) ** 2
    bends = 0.45 * _draw_noise(count, 300, rng)
    bends += 0.9 * tortuosity * _draw_noise(count, 35 + 10 * radius, rng)
    angles = angle + bends - bends[0]
    tilts = rng.normal(0, 0.3) + (0.15 + 0.5 * tortuosity) * _draw_noise(count, 130, rng)
    tilts = 1.3 * np.tanh(tilts / 1.3)
    tangents = np.c_[np.sin(angles), np.cos(angles)]
    points = start + (_STEP * tangents * np.cos(tilts)[:, None]).cumsum(0)
    radii = radii * (1 + rng.uniform(0, 0.08) * _draw_noise(count, 20 + 5 * radius, rng))
    depth_radii = radii * (1 + rng.uniform(0, 0.1) * _draw_noise(count, 70, rng))
    for _ in range(rng.poisson(count * _STEP / 170)):
        remaining = 1 - _draw_stenosis(count, radius, rng)
        shifts = rng.uniform(-0.9, 0.9) * radii * (1 - remaining)
        points = points + tangents[:, ::-1] * (1, -1) * shifts[:, None]
        # An eccentric lumen is not narrowed equally along the beam.
        radii, depth_radii = radii * remaining, depth_radii * remaining ** rng.uniform(0.65, 1.3)
    return PatchTube(points, angles, tilts, radii.clip(0.2), depth_radii.clip(0.2))


def _project_tube(tube: PatchTube) -> np.ndarray:
    """Return the path length through `tube` at each pixel, by splatting points of its volume."""
    count = int(3.5 * tube.radii.max()) + 3
    index = np.arange(len(tube.points))[:, None]
    across = 2 * (np.arange(count) + index * 0.7549 % 1) / count - 1
    half_chords = np.sqrt(1 - across**2) * tube.depth_radii[:, None]
    along = half_chords * (2 * ((index * 0.5698 + np.arange(count) * 0.618) % 1) - 1)
    along *= np.sin(tube.tilts)[:, None]
    across *= tube.radii[:, None]
    sines, cosines = np.sin(tube.angles)[:, None], np.cos(tube.angles)[:, None]
    rows = (tube.points[:, :1] + across * cosines + along * sines).ravel()
    columns = (tube.points[:, 1:] - across * sines + along * cosines).ravel()
    volumes = (half_chords * (4 * _STEP / count * tube.radii)[:, None]).ravel()
    is_inside = (np.minimum(rows, columns) >= 0) & (np.maximum(rows, columns) < PATCH_SIDE - 1)
    rows, columns, volumes = rows[is_inside], columns[is_inside], volumes[is_inside]
    top, left = rows.astype(int), columns.astype(int)
    thickness = np.zeros(PATCH_SIDE**2)
    for down, row_weights in enumerate((top + 1 - rows, rows - top)):
        for right, column_weights in enumerate((left + 1 - columns, columns - left)):
            pixels = (top + down) * PATCH_SIDE + left + right
            thickness += np.bincount(pixels, volumes * row_weights * column_weights, PATCH_SIDE**2)
    return thickness.reshape(PATCH_SIDE, PATCH_SIDE).astype(np.float32)


def _draw_neighbour(
    point: np.ndarray, angle: float, radius: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the thickness of a tube that passes through `point` in the direction `angle`."""
    tube = _grow_tube(point, 0, np.full(300, radius), rng)
    turn = angle - tube.angles[150]
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    points = (tube.points - tube.points[150]) @ rotation + point
    return _project_tube(
        PatchTube(points, tube.angles + turn, tube.tilts, tube.radii, tube.depth_radii)
    )


def _draw_vessels(rng: np.random.Generator) -> tuple[PatchTube, np.ndarray]:
    """Return the vessel to measure, and the thickness of it, its branches and its neighbours."""
    count, radius = 560, float(np.clip(np.exp(rng.normal(1.6, 0.48)), 1.6, 14))
    radii = radius * np.linspace(1, rng.uniform(0.7, 1.05), count)
    branches = []
    for index in np.sort(rng.integers(0, count, rng.poisson(1.7))).tolist():
        ratio = 0.15 + 0.75 * rng.uniform() ** 1.7
        branches.append((index, max(ratio * radii[index], 0.8)))
        transition = expit((np.arange(count) - index) * _STEP / (0.4 * radius))
        radii = radii * (1 - transition * (1 - (1 - ratio**2.7) ** (1 / 2.7)))
    tube = _grow_tube(np.zeros(2), rng.uniform(0, 2 * np.pi), radii.clip(1.2), rng)
    tube.points[:] += (PATCH_SIDE - tube.points.min(0) - tube.points.max(0)) / 2
    thickness = _project_tube(tube)
    joined = [
        _project_tube(
            _grow_tube(
                tube.points[index],
                tube.angles[index] + rng.choice((-1, 1)) * rng.uniform(0.25, 1.5),
                np.full(200, branch_radius),
                rng,
            )
        )
        for index, branch_radius in branches
    ]
    if rng.random() < 0.4:  # the vessel is itself a branch of a wider one
        angle = tube.angles[0] + rng.choice((-1, 1)) * rng.uniform(0.3, 1.5)
        parent_radius = min(radius * rng.uniform(1, 2.5), 14)
        joined.append(_draw_neighbour(tube.points[0], angle, parent_radius, rng))
    for other in joined:  # lumens share their blood at a bifurcation
        thickness = np.maximum(thickness, other) + rng.uniform(0, 0.7) * np.minimum(
            thickness, other
        )
    for index in rng.integers(0, count, rng.poisson(0.7)):
        other_radius, angle = np.exp(rng.uniform(0, 2)), tube.angles[index]
        if rng.random() < 0.5:  # parallel, touching or slightly apart
            gap = rng.choice((-1, 1)) * (radius + other_radius) * rng.uniform(0.7, 1.6)
            point = tube.points[index] + gap * np.array([np.cos(angle), -np.sin(angle)])
            thickness += _draw_neighbour(point, angle + rng.normal(0, 0.2), other_radius, rng)
        else:
            angle += rng.uniform(0.4, 2.7)
            thickness += _draw_neighbour(tube.points[index], angle, other_radius, rng)
    return tube, thickness


def _apply_post_processing(intensity: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return an 8-bit image after random tone mapping, local equalization and JPEG compression."""
    intensity = (intensity / intensity.max()) ** rng.uniform(0.6, 1.5)
    if rng.random() < 0.3:
        levels = np.quantile(intensity[::3, ::3], np.linspace(0, 1, 9))
        equalized = np.interp(intensity, levels, np.linspace(0.05, 1, 9))
        intensity = intensity + rng.uniform(0.1, 0.5) * (equalized - intensity)
    if rng.random() < 0.4:
        intensity = intensity - rng.uniform(0, 0.9) * intensity.min()
    image = Image.fromarray((intensity * rng.uniform(110, 255)).round().astype(np.uint8))
    if rng.random() < 0.4:
        image.save(buffer := BytesIO(), "JPEG", quality=int(rng.integers(55, 96)))
        return np.asarray(Image.open(buffer))
    return np.asarray(image)


def make_vessel_patch(
    background: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, PatchTube]:
    """Return an 8-bit patch and its vessel, over a part of the positive image `background`."""
    tube, thickness = _draw_vessels(rng)
    radius = float(np.percentile(tube.radii, 75))
    # Of several crops, take the one with the least structure under the vessel.
    path = tube.points[::8].astype(int).clip(0, PATCH_SIDE - 1)
    corners = rng.integers(0, np.subtract(background.shape, PATCH_SIDE - 1), (6, 1, 2))
    values = np.log(background[tuple(np.moveaxis(corners + path, 2, 0))])
    top, left = corners[np.abs(values[:, 4:] - values[:, :-4]).mean(1).argmin(), 0]
    crop = background[top : top + PATCH_SIDE, left : left + PATCH_SIDE]
    crop = (crop / crop.max()) ** rng.uniform(0.5, 1.1) if rng.random() < 0.9 else crop**0

    # Beam hardening and scatter make the attenuation concave in the thickness.
    relative = thickness / np.float32(2 * radius)
    relative = relative / (1 + rng.uniform(0, 0.9) ** 2 * (relative - 1))
    relative = ndimage.gaussian_filter(relative, rng.uniform(0.45, 1.3) * rng.choice((1, 1, 1.5)))
    if rng.random() < 0.5:  # the C-arm's edge enhancement
        local_mean = ndimage.gaussian_filter(relative, rng.uniform(1.5, 6), truncate=2.5)
        gain = rng.uniform(0, 1)
        relative = (relative + gain * (relative - local_mean)) / (1 + gain / 3)
    contrast = 0.34 * (radius / 5) ** 0.7 * np.exp(rng.normal(0, 0.4))
    intensity = crop * np.exp(-min(contrast, 1.4) * relative)
    noise = ndimage.gaussian_filter(rng.standard_normal(crop.shape, np.float32), 0.65)
    intensity = intensity + 0.075 * rng.uniform() ** 2 * noise * np.sqrt(intensity)
    return _apply_post_processing(intensity.clip(1e-3), rng), tube
