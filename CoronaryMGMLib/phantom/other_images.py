"""Procedural images that are no angiogram, as negatives for the image classifier."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw
from scipy import fft, ndimage

_SIZE = 512


def _render_fractal_noise(rng: np.random.Generator) -> np.ndarray:
    frequencies = np.hypot(fft.fftfreq(_SIZE)[:, None], fft.rfftfreq(_SIZE)) + 1 / _SIZE
    spectrum = fft.rfft2(rng.normal(size=(_SIZE, _SIZE))) / frequencies ** rng.uniform(0.7, 2.4)
    noise = fft.irfft2(spectrum)
    return np.asarray((noise - noise.mean()) / noise.std())


def _render_shapes(rng: np.random.Generator) -> np.ndarray:
    """Return occluding ellipses, polygons, polylines and text: the dead-leaves model."""
    image = Image.new("L", (_SIZE, _SIZE), int(rng.integers(256)))
    draw, kinds = ImageDraw.Draw(image), rng.dirichlet(np.full(4, 0.5))
    for extent in np.sort(rng.pareto(1.2, int(np.exp(rng.uniform(2, 6.5)))) * 25 + 6)[::-1]:
        extent, centre, shade = min(extent, 300), rng.uniform(0, _SIZE, 2), int(rng.integers(256))
        vertices = (centre + rng.normal(0, extent / 2, (8, 2)).cumsum(0)).ravel().tolist()
        match rng.choice(4, p=kinds):
            case 0:
                radii = extent * rng.uniform(0.4, 1, 2)
                draw.ellipse([*(centre - radii), *(centre + radii)], shade)
            case 1:
                draw.polygon(vertices[:8], shade)
            case 2:
                draw.line(vertices, shade, int(rng.integers(1, 12)), "curve")
            case _:
                text = "".join(map(chr, rng.integers(48, 123, 20)))
                draw.text(tuple(centre - (100, 0)), text, shade, font_size=int(min(extent, 60)) + 4)
    return np.asarray(image) / 255


def render_other_image(rng: np.random.Generator) -> np.ndarray:
    """Return 512 x 512 pixels in 0 to 255 of shapes, clouds or ridges, some in a round field."""
    kind = rng.random()
    if kind < 0.6:
        image = _render_shapes(rng)
        if rng.random() < 0.6:
            shifts = np.array([_render_fractal_noise(rng) for _ in range(2)])
            shifts = ndimage.gaussian_filter(shifts, (0, 8, 8)) * rng.uniform(0, 25)
            image = ndimage.map_coordinates(image, np.indices(image.shape) + shifts, order=1)
    elif kind < 0.8:
        image = 0.5 + 0.5 * np.tanh(_render_fractal_noise(rng) * np.exp(rng.uniform(-1, 2)))
    else:
        field = ndimage.gaussian_filter(_render_fractal_noise(rng), rng.uniform(3, 12))
        image = np.tanh(np.abs(field) / field.std() * rng.uniform(3, 15))
    image = image + rng.uniform(0, 0.15) * _render_fractal_noise(rng)
    image = ndimage.gaussian_filter(image, rng.uniform(0, 2))
    if rng.random() < 0.25:
        image *= np.hypot(*(np.indices(image.shape) - _SIZE / 2)) < rng.uniform(190, 270)
    return np.asarray(255 * image.clip(0, 1))
