"""Random devices and burnt-in text, which training lays over frames."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from ..imaging.grid import WORKING_SIDE


def _render_devices(rng: np.random.Generator) -> np.ndarray:
    """Return the transmission, 0 to 1, of up to three wires, leads, catheters and balloons.

    Unlike vessels, they bend smoothly and keep their calibre.
    """
    size, phase = 2 * WORKING_SIDE, np.linspace(0, 1, 48)[:, None]
    attenuation = np.zeros((WORKING_SIDE, WORKING_SIDE))
    for _ in range(rng.integers(1, 4)):
        start, end = rng.uniform(-0.1, 1.1, (2, 2))
        bend = rng.normal(0, 0.25, 2)
        if rng.random() < 0.35:  # along the descending aorta
            start[1], end, bend = -0.1, np.array([start[0] + rng.normal(0, 0.1), 1.1]), bend / 8
        line = size * (start + phase * (end - start) + 2 * phase * (1 - phase) * bend)
        width = rng.uniform(2, 5) if rng.random() < 0.55 else rng.uniform(6, 18)
        strokes = [(line, width, 170), (line, 0.6 * width, rng.choice([255, 255, 90]))]
        if width < 6 and rng.random() < 0.5:
            balloon = line[rng.integers(8, 32) :][: rng.integers(5, 12)]
            balloon_width = rng.uniform(12, 26)
            strokes += [(balloon, balloon_width, 170), (balloon, 0.6 * balloon_width, 255)]
        image = Image.new("L", (size, size))
        draw = ImageDraw.Draw(image)
        for points, stroke_width, shade in strokes:
            draw.line(points.ravel().tolist(), int(shade), round(stroke_width), "curve")
        attenuation += np.array(image.reduce(2)) * (rng.uniform(0.1, 0.6) / 255)
    return np.asarray(np.exp(-ndimage.gaussian_filter(attenuation, rng.uniform(0.7, 1.05))))


def _render_text(rng: np.random.Generator) -> np.ndarray:
    """Return the mask of a few lines of text near two corners."""
    image = Image.new("1", (WORKING_SIDE, WORKING_SIDE))
    for _ in range(2):
        text = "\n".join("".join(map(chr, rng.integers(43, 91, 14))) for _ in range(3))
        corner = tuple(rng.choice([0.02, 0.75], 2) * WORKING_SIDE)
        ImageDraw.Draw(image).text(corner, text, 1, font_size=int(rng.integers(8, 17)))
    return np.array(image)


def render_overlays(seed: int) -> np.ndarray:
    """Return (2, rows, columns) in 0 to 255: the devices' transmission, and the text's mask."""
    rng = np.random.default_rng(seed)
    return (255 * np.array([_render_devices(rng), _render_text(rng)])).astype(np.uint8)
