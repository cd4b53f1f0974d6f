"""Measures a catheter's width along a stretch. Coordinates are on the working grid."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.optimize import least_squares

from ..errors import CoronaryMGMError

FRENCH_MM = 1 / 3
_OFFSETS = np.arange(-12, 12.1, 0.5)
_STRIDE, _MAX_STRIDES, _MIN_STRIDES = 5, 12, 7  # pixels, and strides to each side and in all
_MIN_CORRELATION = 0.8  # the correlation of two sections of one catheter
_BORE_RATIO = 0.8  # of the outer diameter
_BLUR_PRIOR, _NOISE_FACTOR = (
    (1.15, 0.3),
    2,
)  # mean and standard deviation; correction for correlated noise
_MAX_SPREAD = 0.12
_SAVITZKY_GOLAY = np.array([-2, 3, 6, 7, 6, 3, -2]) / 21  # scipy.signal is slow to import


@dataclass(frozen=True)
class CatheterWidth:
    """`spread` is the standard deviation among the thirds of the stretch, as a fraction."""

    pixels: float
    spread: float
    path: np.ndarray


def _sample_sections(
    attenuation: np.ndarray, centres: np.ndarray, angles: np.ndarray, half_length: int
) -> np.ndarray:
    """Return detrended (n, offsets) sections, averaged over `half_length` pixels each way."""
    ahead = np.c_[np.sin(angles), np.cos(angles)].T[..., None, None]
    coordinates = (
        centres.T[..., None, None] + ahead * np.arange(-half_length, half_length + 1)[:, None]
    )
    coordinates = coordinates + ahead[::-1] * np.reshape([1, -1], (2, 1, 1, 1)) * _OFFSETS
    values = ndimage.map_coordinates(attenuation, coordinates, order=1, mode="nearest").mean(1)
    left, right = values[:, :4].mean(1, keepdims=True), values[:, -4:].mean(1, keepdims=True)
    return np.asarray(values - (left + right) / 2 - (right - left) * _OFFSETS / 22.5)


def _enumerate_poses(
    centre: np.ndarray, angles: np.ndarray, shifts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    angles, shifts = (grid.ravel() for grid in np.meshgrid(angles, shifts))
    return centre + np.c_[np.cos(angles), -np.sin(angles)] * shifts[:, None], angles


def _find_start(attenuation: np.ndarray, point: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the centre and angle of the darkest, most symmetric line near `point`."""
    centres, angles = _enumerate_poses(point, np.radians(np.arange(0, 180, 6)), np.arange(-5, 5.1))
    values = _sample_sections(attenuation, centres, angles, 8)
    sides = np.minimum(values, values[:, ::-1])
    best = int((sides @ np.exp(-(_OFFSETS**2) / 24)).argmax())
    return centres[best], float(angles[best])


def _follow_catheter(
    attenuation: np.ndarray, centre: np.ndarray, angle: float
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield centres and angles onward from `centre`, while the cross-section stays similar."""
    template = _sample_sections(attenuation, centre[None], np.array([angle]), 8)[0]
    template = template + template[::-1]
    template, strength, misses = (
        template / np.linalg.norm(template),
        np.linalg.norm(template) / 2,
        0,
    )
    for _ in range(_MAX_STRIDES):
        ahead = centre + _STRIDE * np.array([np.sin(angle), np.cos(angle)])
        centres, angles = _enumerate_poses(
            ahead, angle + np.linspace(-0.2, 0.2, 5), np.arange(-2, 2.1, 0.25)
        )
        values = _sample_sections(attenuation, centres, angles, 5)
        best = int((values @ template).argmax())
        centre, angle, overlap = centres[best], float(angles[best]), values[best] @ template
        inside = (centre > 8).all() and (centre < np.subtract(attenuation.shape, 9)).all()
        if (
            inside
            and overlap > _MIN_CORRELATION * np.linalg.norm(values[best])
            and 0.65 < overlap / strength < 1.5
        ):
            yield centre, angle
        elif (misses := misses + 1) > 2:
            return


def _centre_path(
    attenuation: np.ndarray, centres: np.ndarray, angles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a smooth path through each section's centre, since jitter widens their mean."""
    shifts = np.arange(-3, 3.1, 0.25)
    bells = np.exp(-((_OFFSETS - shifts[:, None]) ** 2) / 12)
    for _ in range(3):
        best = shifts[
            (_sample_sections(attenuation, centres, angles, _STRIDE // 2) @ bells.T).argmax(1)
        ]
        centres = centres + np.c_[np.cos(angles), -np.sin(angles)] * best[:, None]
        padded = np.pad(centres, ((3, 3), (0, 0)), "reflect", reflect_type="odd")
        centres = ndimage.convolve1d(padded, _SAVITZKY_GOLAY, 0)[3:-3]
        angles = np.arctan2(*np.gradient(centres, axis=0).T)
    return centres, angles


def _model_profile(radius: float, middle: float, blur: float) -> np.ndarray:
    fine = np.arange(_OFFSETS[0], _OFFSETS[-1] + 0.05, 0.1) - middle

    def compute_area(x: np.ndarray) -> np.ndarray:
        x = (x / radius).clip(-1, 1)
        return np.asarray(radius**2 * (x * np.sqrt(1 - x**2) + np.arcsin(x)))

    return np.asarray(
        ndimage.gaussian_filter1d(compute_area(fine + 0.05) - compute_area(fine - 0.05), 10 * blur)[
            ::5
        ]
        * 10
    )


def _fit_diameter(section: np.ndarray, blur: float | None = None) -> tuple[float, float]:
    """Return the diameter and blur of a fitted tube, hollow only if that fits far better."""

    def compute_residuals(shape: np.ndarray, bores: tuple[float, ...]) -> np.ndarray:
        radius, middle, sigma = shape[0], shape[1], blur or shape[2]
        shadows = [_model_profile(bore * radius, middle, sigma) for bore in bores]
        design = np.column_stack([*shadows, np.ones(len(_OFFSETS)), _OFFSETS])
        errors = design @ np.linalg.lstsq(design, section, rcond=None)[0] - section
        # In noise, a thin blurred tube looks like a wide sharp one, and the usual blur decides.
        prior = _NOISE_FACTOR * errors.std() * (shape[2] - _BLUR_PRIOR[0]) / _BLUR_PRIOR[1]
        return np.asarray(np.r_[errors, prior] / section.max())

    guess = [np.clip((section > section.max() / 2).sum() / 3.5, 1.6, 8), 0, _BLUR_PRIOR[0]]
    bounds = [1, -2, 0.5], [10, 2, 3]
    filled, hollow = (
        least_squares(compute_residuals, guess, bounds=bounds, diff_step=1e-3, args=(bores,))
        for bores in ((1,), (1, _BORE_RATIO))
    )
    fit = hollow if hollow.cost < filled.cost / 4 else filled
    return 2 * float(fit.x[0]), blur or float(fit.x[2])


def measure_catheter(attenuation: np.ndarray, point: np.ndarray) -> CatheterWidth:
    """`attenuation` is the frame's negative log. Raise if no catheter runs through `point`."""
    centre, angle = _find_start(attenuation, point)
    backward_steps = [
        (point, heading - np.pi)
        for point, heading in _follow_catheter(attenuation, centre, angle + np.pi)
    ]
    steps = [*backward_steps[::-1], (centre, angle), *_follow_catheter(attenuation, centre, angle)]
    if len(steps) < _MIN_STRIDES:
        raise CoronaryMGMError("no even stretch of catheter there; click on a clear, straight part")
    centres, angles = _centre_path(attenuation, *map(np.array, zip(*steps, strict=True)))
    sections = _sample_sections(attenuation, centres, angles, _STRIDE // 2)
    residuals = np.linalg.norm(sections - np.median(sections, 0), axis=1)
    sections = sections[residuals <= 1.5 * np.median(residuals)]  # the others cross something
    width, blur = _fit_diameter(sections.mean(0))
    thirds = [_fit_diameter(part.mean(0), blur)[0] for part in np.array_split(sections, 3)]
    if (spread := float(np.std(thirds, ddof=1)) / width) > _MAX_SPREAD or not 2.5 < width < 16:
        raise CoronaryMGMError("the catheter's width is not even there; click on another part")
    return CatheterWidth(width, spread, centres)


def find_catheter(
    attenuation: np.ndarray, mask: np.ndarray, ostium: np.ndarray
) -> CatheterWidth | None:
    """Measure the dark line outside `mask` that leads to `ostium`, if two stretches agree."""
    smoothed = ndimage.gaussian_filter(attenuation, 1.5)
    ridges = smoothed - ndimage.grey_opening(smoothed, 15)
    lines = (ridges > 0.25 * np.percentile(ridges[mask], 75)) & ~ndimage.maximum_filter(mask, 7)
    parts = ndimage.label(ndimage.binary_opening(lines, iterations=1), np.ones((3, 3)))[0]
    points = np.argwhere(parts)
    components, gaps = parts[parts > 0], np.hypot(*(points - ostium).T)
    leading = np.isin(components, components[gaps < 30])
    catheters = []
    for radius in range(20, 200, 30):
        if (ring := leading & (gaps >= radius) & (gaps < radius + 15)).any():
            with suppress(CoronaryMGMError):
                catheter = measure_catheter(
                    attenuation, points[ring][ridges[parts > 0][ring].argmax()].astype(float)
                )
                catheters += [catheter] * bool(
                    mask[tuple(catheter.path.astype(int).T)].mean() < 0.2
                )
    median_width = np.median([other.pixels for other in catheters] or [0])
    agreeing = sorted(
        (other for other in catheters if abs(other.pixels - median_width) < 0.06 * median_width),
        key=lambda other: other.pixels,
    )
    if len(agreeing) < max(2, len(catheters) / 2):
        return None
    widths = [other.pixels for other in agreeing]
    return CatheterWidth(
        float(np.mean(widths)), float(np.std(widths, ddof=1) / median_width), agreeing[0].path
    )
