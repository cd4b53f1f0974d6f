"""Trains the network that finds burnt-in text.

python -m CoronaryMGMLib.training.text OUT.npz FONT_FOLDER IMAGE_FOLDER...
"""

from __future__ import annotations

import io
import string
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter
from torch import Tensor, nn
from torch.nn import functional as F

from ..imaging.grid import resize_plane
from ..phantom.lettering import add_text
from ..reading import find_inputs, read_angiogram
from ..tensors import to_array, to_tensor
from ..writing.burnt_in_text import CELL, LAYERS
from ..writing.overlay import to_uint8
from .loop import Schedule, fit_network
from .synthetic import render_patient_phantoms

_SIDE, _BATCH_SIZE, _STEP_COUNT = 128, 16, 4000
_ALPHABETS = (
    string.ascii_uppercase + "  ^,", string.ascii_lowercase + "  AMS", string.digits + "./-: ",
    string.ascii_letters + string.digits + "   ", "".join(map(chr, range(0x410, 0x450))) + "   ",
)  # fmt: skip
_HANZI = "".join(map(chr, range(0x4E00, 0x7000)))


def _draw_background(frames: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    frame = frames[int(rng.integers(len(frames)))]
    side = (
        min(int(_SIDE * np.exp(rng.uniform(-0.7, 1))), *frame.shape)
        if rng.random() < 0.6
        else _SIDE
    )
    top, left = rng.integers(np.subtract(frame.shape, side) + 1)
    crop = (
        resize_plane(frame[top : top + side, left : left + side], (_SIDE, _SIDE)) / 255
    ) ** np.exp(rng.normal(0, 0.3))
    crop = crop.mean() + (crop - crop.mean()) * rng.uniform(0.6, 1.5) + rng.normal(0, 0.1)
    if rng.random() < 0.3:
        crop = crop + rng.normal(0, rng.uniform(0, 0.05), crop.shape)
    if rng.random() < 0.2:  # a shutter
        crop[: rng.integers(_SIDE + 40)] = rng.choice([0, 0, rng.random()])
    crop = np.rot90(1 - crop if rng.random() < 0.05 else crop, int(rng.integers(4)))
    return np.ascontiguousarray((255 * crop).clip(0, 255), np.uint8)


def _draw_example(
    frames: Sequence[np.ndarray], fonts: Sequence[str], rng: np.random.Generator
) -> np.ndarray:
    """(2, side, side): a picture, and where its lines of text are."""
    pixels, truth = _draw_background(frames, rng), Image.new("L", (_SIDE, _SIDE))
    if rng.random() < 0.6:
        letters = [*_ALPHABETS[rng.integers(len(_ALPHABETS))]]
        if (cjk_fonts := [x for x in fonts if "wqy" in x]) and rng.random() < 0.05:
            letters, fonts = [*_HANZI], cjk_fonts
        lines = [
            "".join(rng.choice(letters, rng.integers(3, 16))) for _ in range(rng.integers(1, 4))
        ]
        pixels, boxes = add_text(pixels, lines, int(np.exp(rng.uniform(1.9, 3.55))), fonts, rng)
        for box in boxes:
            ImageDraw.Draw(truth).rectangle(box, 255)
    image = Image.fromarray(pixels)
    if rng.random() < 0.25:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1)))
    if rng.random() < 0.25:
        image.save(buffer := io.BytesIO(), "JPEG", quality=int(rng.integers(40, 95)))
        image = Image.open(buffer)
    return np.rot90(
        [np.asarray(image), np.asarray(truth)],
        int(rng.integers(4) * (rng.random() < 0.25)),
        (1, 2),
    )


def train_text_finder(
    frames: Sequence[np.ndarray], fonts: Sequence[str], schedule: Schedule
) -> dict[str, np.ndarray]:
    """The weights, with each normalisation folded into its convolution."""
    torch.manual_seed(schedule.seed)
    convs = [
        nn.Conv2d(
            input_width, width, size, stride, step * (size - 1) // 2, step, padding_mode="replicate"
        )
        for input_width, (width, size, stride, step) in zip(
            (1, *(x[0] for x in LAYERS)), LAYERS, strict=False
        )
    ]
    norms = [nn.BatchNorm2d(conv.out_channels) for conv in convs[:-1]]
    network = nn.Sequential(
        *(x for pair in zip(convs, norms, strict=False) for x in (*pair, nn.ReLU())), convs[-1]
    )

    def compute_loss(rng: np.random.Generator, _step: int) -> Tensor:
        batch = (
            to_tensor(np.array([_draw_example(frames, fonts, rng) for _ in range(_BATCH_SIZE)]))
            / 255
        )
        truth = (2 * F.avg_pool2d(batch[:, 1:], CELL)).clamp(max=1)
        return F.binary_cross_entropy_with_logits(network(4 * batch[:, :1] - 2), truth)

    fit_network(network, compute_loss, schedule)
    fused = [*map(nn.utils.fuse_conv_bn_eval, convs, norms), convs[-1]]
    return {
        f"{name}{index}": to_array(weights.detach())
        for index, conv in enumerate(fused)
        for name, weights in zip(("kernel", "bias"), conv.parameters(), strict=True)
    }


def main(output_path: Path, font_directory: Path, *image_directories: Path) -> None:
    frames = [to_uint8(read_angiogram(path).pixels) for path in find_inputs(image_directories)]
    frames += [to_uint8(sample.frame) for sample in render_patient_phantoms(40, [], 0)]
    fonts = [
        "",
        *(
            str(x)
            for x in sorted(font_directory.rglob("*"))
            if x.suffix in (".ttf", ".otf", ".ttc")
        ),
    ]
    weights = train_text_finder(
        frames, fonts, Schedule(output_path.with_suffix(".checkpoint"), _STEP_COUNT, 6e-3)
    )
    np.savez(output_path, allow_pickle=False, **weights)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
