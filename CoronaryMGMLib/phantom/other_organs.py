"""Non-coronary vessel trees, which fan out from a hilum by repeated bifurcation."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

_SIDE = 512


def make_other_organ_frame(
    rng: np.random.Generator, background: np.ndarray | None = None
) -> np.ndarray:
    """Return an 8-bit frame, as of a brain, a kidney or a retina. `background` is 0 to 1."""
    canvas = Image.new("L", (2 * _SIDE, 2 * _SIDE))
    draw, hilum = ImageDraw.Draw(canvas), rng.uniform(0.08, 0.92, 2) * 2 * _SIDE
    centre_angle = np.arctan2(*(_SIDE - hilum)[::-1])
    angle_sigma, step_count, curvature = (
        rng.uniform(0.04, 0.25),
        rng.uniform(8, 22),
        rng.uniform(0, 0.03),
    )
    pending = [
        (hilum, centre_angle + rng.normal(0, 1.3), rng.uniform(7, 20))
        for _ in range(rng.integers(3, 8))
    ]
    while pending:
        start, angle, width = pending.pop()
        steps = 2 + int(rng.uniform(0.3, 1.5) * step_count)
        angles = (
            angle
            + (
                rng.normal(0, angle_sigma, steps) + curvature * np.sign(centre_angle - angle)
            ).cumsum()
        )
        line = np.r_[[start], start + 10 * np.c_[np.cos(angles), np.sin(angles)].cumsum(0)]
        draw.line(line.ravel().tolist(), int(min(255, 60 + 12 * width)), round(width), "curve")
        if width > 4:
            fraction, side = rng.uniform(0.15, 0.5), rng.choice([-1, 1])
            pending += [
                (line[-1], angles[-1] + side * 1.3 * (1 - fraction), width * fraction**0.45),
                (line[-1], angles[-1] - side * 1.3 * fraction, width * (1 - fraction) ** 0.45),
            ]
    attenuation = ndimage.gaussian_filter(np.array(canvas.reduce(2)) / 255, rng.uniform(0.5, 1.3))
    if background is None:
        background = ndimage.zoom(rng.normal(0.6, 0.07, (4, 4)), _SIDE / 4)
    intensity = background * np.exp(-rng.uniform(0.15, 0.9) * attenuation)
    intensity += rng.normal(0, rng.uniform(0, 0.015), intensity.shape)
    return np.asarray((255 * intensity).clip(0, 255), np.uint8)
