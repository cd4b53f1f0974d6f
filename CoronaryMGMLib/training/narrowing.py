"""Narrows vessels of a real frame by a known percentage.

By the Beer-Lambert law, a lumen that shrinks by a factor k has the attenuation profile
k * profile(offset / k). The frame's background and noise stay as they are.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

_BLUR = 1.1  # the assumed standard deviation of the point-spread function, in pixels
LIGHT_OFFSET = 0.1  # added to a frame in 0 to 1 before its logarithm
_MARGIN = 4  # pixels from the wall at which the background is read
_OFFSET_STEP = 0.25  # pixels between the samples of a cross-section
_MIN_MASK_RADIUS = 1.3  # keeps the mask connected through a tight narrowing
_LESION_SCALE = 0.85  # a cross-section narrower than this is part of the lesion


class NarrowedFrame(NamedTuple):
    frame: np.ndarray
    removed: np.ndarray  # pixels that are no longer lumen
    lesion: np.ndarray


def insert_narrowing(
    frame: np.ndarray, points: np.ndarray, radius: float, scales: np.ndarray, eccentricity: float
) -> NarrowedFrame:
    """Scale a vessel's diameter by `scales` at its centreline `points`, one pixel apart.

    `radius` is the healthy lumen's. With an `eccentricity` of -1 or 1, one wall does not move.
    """
    points = ndimage.gaussian_filter1d(points.astype(float), 3, 0, mode="nearest")
    tangents = np.gradient(points, axis=0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-9
    normals, reach = tangents[:, ::-1] * (1, -1), radius + _MARGIN
    offsets = np.arange(-reach, reach + _OFFSET_STEP / 2, _OFFSET_STEP)
    attenuation = -np.log(frame + LIGHT_OFFSET)
    coordinates = points.T[:, :, None] + normals.T[:, :, None] * offsets
    strip = ndimage.map_coordinates(attenuation, coordinates, order=1, mode="nearest")
    strip = ndimage.gaussian_filter1d(strip, 2.5, 0, mode="nearest")
    profiles = strip - np.linspace(
        strip[:, :4].mean(1), strip[:, -4:].mean(1), len(offsets), axis=1
    )
    profiles *= ((reach - np.abs(offsets)) / 1.5).clip(0, 1)
    centres = eccentricity * radius * (1 - scales)
    changes = -profiles
    for change, profile, scale, centre in zip(changes, profiles, scales, centres, strict=True):
        narrowed = scale * np.interp((offsets - centre) / scale, offsets, profile, 0, 0)
        lost_blur = _BLUR * np.sqrt(max(1 - scale**2, 1e-6)) / _OFFSET_STEP
        change += ndimage.gaussian_filter1d(narrowed, lost_blur, mode="constant")

    is_near = np.zeros(frame.shape, bool)
    is_near[tuple(points.round().astype(int).clip(0, np.subtract(frame.shape, 1)).T)] = True
    pixels = np.argwhere(ndimage.maximum_filter(is_near, 2 * int(reach) + 3))
    nearest = KDTree(points).query(pixels)[1]
    along, across = (((pixels - points[nearest]) * x[nearest]).sum(1) for x in (tangents, normals))
    strip_coordinates = [nearest + along, (across + reach) / _OFFSET_STEP]
    index = tuple(pixels.T)
    attenuation[index] += ndimage.map_coordinates(changes, strip_coordinates, order=1)
    distances, local_scales = np.abs(across - centres[nearest]), scales[nearest]
    removed, lesion = np.zeros((2, *frame.shape), bool)
    removed[index] = (
        (local_scales < 0.95)
        & (np.abs(across) < radius + 3)
        & (distances > np.maximum(radius * local_scales, _MIN_MASK_RADIUS))
    )
    lesion[index] = (local_scales < _LESION_SCALE) & (distances < radius * local_scales + 2.5)
    return NarrowedFrame((np.exp(-attenuation) - LIGHT_OFFSET).clip(0, 1), removed, lesion)


def draw_scales(point_count: int, percent: float, rng: np.random.Generator) -> np.ndarray:
    """Return the diameter's factor at each point of a skewed, irregular dip of `percent`."""
    phase = np.linspace(0, 1, point_count) ** np.exp(rng.normal(0, 0.3))
    dip = np.sin(np.pi * phase).clip(0) ** 2
    dip = np.tanh(dip * np.exp(rng.uniform(-1, 1.3)))
    dip *= 1 + 0.3 * ndimage.gaussian_filter1d(rng.normal(size=point_count), 3)
    return np.asarray(1 - percent / 100 * dip / dip.max())


def insert_random_narrowings(
    frame: np.ndarray,
    branches: list[tuple[np.ndarray, np.ndarray]],
    vessels: np.ndarray,
    is_excluded: np.ndarray,
    rng: np.random.Generator,
) -> NarrowedFrame:
    """Narrow up to three of the `branches`, each its points and radii, by 45 to 95 %.

    A narrowing lies where the radius is steady, clear of other `vessels` and `is_excluded` pixels.
    """
    removed, lesions = np.zeros((2, *frame.shape), bool)
    weights = np.array([len(radii) * np.median(radii) ** 2 for _, radii in branches])
    remaining_count = rng.integers(1, 4)
    for branch_index in rng.choice(len(branches), 60, p=weights / weights.sum()):
        points, radii = branches[branch_index]
        length = int(np.median(radii) * np.exp(rng.uniform(np.log(4), np.log(14))))
        if not 12 <= length < len(points) or not remaining_count:
            continue
        start = rng.integers(len(points) - length)
        points, radii = points[start : start + length], radii[start : start + length]
        radius, index = float(np.median(radii)), tuple(points.round().astype(int).T)
        middle_radii = radii[length // 5 : -length // 5]
        chords = points[4:] - points[:-4]
        normals = chords[:, ::-1] * (1, -1) / (np.linalg.norm(chords, axis=1, keepdims=True) + 1e-9)
        sides = points[2:-2] + np.multiply.outer([-1, 1], normals) * (radius + 3)
        is_isolated = ndimage.map_coordinates(vessels, sides.T, order=0).mean() < 0.1
        is_steady = is_isolated and np.ptp(middle_radii) < 0.25 * radius + 0.6
        if radius >= 2.7 and is_steady and not (is_excluded | lesions)[index].any():
            scales = draw_scales(length, rng.uniform(45, 95), rng)
            narrowed = insert_narrowing(frame, points, radius, scales, rng.uniform(-0.9, 0.9))
            frame, remaining_count = narrowed.frame, remaining_count - 1
            removed, lesions = removed | narrowed.removed, lesions | narrowed.lesion
    return NarrowedFrame(frame, removed, lesions)
