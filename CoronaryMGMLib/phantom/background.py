"""The chest behind the arteries, and the detector's blur and noise."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit
from skimage.transform import resize

_COARSE_SIDE = 256


def _draw_smooth_noise(cells: int, rng: np.random.Generator) -> np.ndarray:
    field = resize(rng.normal(size=(cells, cells)), (_COARSE_SIDE, _COARSE_SIDE), order=1)
    return gaussian_filter(field, min(6, _COARSE_SIDE / cells / 3))


def render_chest(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return the (size, size) transmission, 0 to 1, of lungs, heart, diaphragm, spine and ribs."""
    y, x = np.mgrid[: 1 : _COARSE_SIDE * 1j, : 1 : _COARSE_SIDE * 1j]
    uniform = rng.uniform
    attenuation = (
        0.1 * _draw_smooth_noise(5, rng)
        + 0.04 * _draw_smooth_noise(20, rng)
        + uniform(0.01, 0.04) * _draw_smooth_noise(64, rng)
    )
    attenuation += uniform(0.1, 0.4) * expit((0.5 - np.hypot(x - uniform(0.3, 0.5), y - 0.6)) * 35)
    attenuation += uniform(0, 0.5) * expit(
        (y - uniform(0.6, 1) - (x - uniform(0.2, 0.9)) ** 2) * 70
    )
    across = np.abs(x - uniform(0, 1) + uniform(-0.1, 0.1) * y)
    discs = np.cos(y * uniform(28, 38) + uniform(0, 6) + 3 * across)
    attenuation += (
        uniform(0.05, 0.3)
        * expit((0.11 + 0.015 * discs - across) * 120)
        * (1 - 0.6 * expit((discs - 0.8) * 12))
    )
    for _ in range(2):
        ribs = np.cos(
            (y + uniform(-0.8, 0.8) * x + uniform(-0.5, 0.5) * x**2) * uniform(22, 32)
            + uniform(0, 6)
        )
        attenuation += uniform(0.01, 0.09) * (
            expit((ribs - 0.35) * 18) + 0.5 * np.exp(-(((ribs - 0.45) / 0.12) ** 2))
        )
    return resize(
        np.exp(attenuation.min() - attenuation) * uniform(0.7, 0.9), (size, size), order=1
    )


def simulate_exposure(intensity: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return an 8-bit frame of `intensity`, with quantum noise."""
    noise = gaussian_filter(rng.normal(0, rng.uniform(0.03, 0.075), intensity.shape), 0.65)
    return (255 * (intensity + noise * np.sqrt(intensity)).clip(0, 1)).astype(np.uint8)
