"""Text burnt into a frame, as consoles and viewers write it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Box = tuple[float, float, float, float]  # left, top, right and bottom


@lru_cache(512)
def _load_font(path: str, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)


def add_text(
    frame: np.ndarray,
    lines: Sequence[str],
    size: int,
    fonts: Sequence[str],
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[Box]]:
    """Return `frame` with `lines` at a random position, font and gray level, and their boxes.

    `fonts` are paths; an empty one is Pillow's default.
    """
    draw = ImageDraw.Draw(image := Image.fromarray(frame))
    font = _load_font(str(rng.choice(fonts)), size)
    draw.fontmode = "1" if rng.random() < 0.25 else "L"
    free_space = np.subtract(
        frame.shape[::-1], (max(map(font.getlength, lines)), 1.3 * size * len(lines))
    )
    left, top = (rng.uniform(-0.1, 1.1, 2).clip(0, 1) * free_space).astype(int).tolist()
    background_level = frame[max(top, 0) :, max(left, 0) :][: size * len(lines), : 4 * size].mean()
    gray_levels = [
        x
        for x in (255, 255, 0, *rng.integers(256, size=4).tolist())
        if abs(x - background_level) > 25
    ]
    gray_level, boxes = gray_levels[rng.integers(len(gray_levels))], []
    stroke_width = int(rng.random() < 0.12)
    is_boxed = rng.random() < 0.08
    for line_index, line in enumerate(lines):
        corner = left, top + round(1.25 * size * line_index)
        boxes.append(draw.textbbox(corner, line, font))
        if is_boxed:
            draw.rectangle(np.add(boxes[-1], (-2, -2, 2, 2)).tolist(), 255 * (gray_level < 128))
        draw.text(
            corner,
            line,
            gray_level,
            font,
            stroke_width=stroke_width,
            stroke_fill=255 * (gray_level < 100),
        )
    return np.array(image), boxes
