"""The paper's ACC, PREC, REC and F1 per artery, and a confusion matrix, over annotated segments."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw

from ..anatomy import ARTERIES
from ..writing.overlay import load_font
from .partial_labels import ARTERY_OF_CODE

COLUMNS = (*ARTERIES, "missed")
_MISSED = len(ARTERIES)
_ARTERY_OF = np.array([_MISSED, *map(ARTERIES.index, ARTERY_OF_CODE[1:])])


def get_majority_artery(labels: np.ndarray) -> int:
    """The column for a segment with these labels along it: what more than half of it is called."""
    counts_by_artery = np.bincount(_ARTERY_OF[labels])
    return int(counts_by_artery.argmax()) if counts_by_artery.max() > len(labels) / 2 else _MISSED


def compute_metrics(counts: np.ndarray) -> dict[str, dict[str, float]]:
    """Per artery, then their mean. As in the paper, an artery's ACC is its recall, and the
    overall ACC is pooled over segments."""
    correct, actual, predicted = counts.diagonal(), counts.sum(1), counts.sum(0)[:-1]
    recall, precision = correct / actual.clip(1), correct / predicted.clip(1)
    columns = {
        "ACC": recall,
        "PREC": precision,
        "REC": recall,
        "F1": 2 * correct / (actual + predicted).clip(1),
    }
    present = np.flatnonzero(actual)
    table = {
        ARTERIES[i]: {name: float(values[i]) for name, values in columns.items()} for i in present
    }
    means = {name: float(values[present].mean()) for name, values in columns.items()}
    return table | {"all": means | {"ACC": float(correct.sum() / actual.sum())}}


def format_metrics(counts: np.ndarray) -> str:
    sizes = dict(zip(ARTERIES, counts.sum(1), strict=True)) | {"all": counts.sum()}
    lines = [f"{'Artery':<8}{'Segments':>9}{'ACC':>8}{'PREC':>8}{'REC':>8}{'F1':>8}"]
    for artery, row in compute_metrics(counts).items():
        lines.append(
            f"{artery:<8}{sizes[artery]:>9}" + "".join(f"{value:8.3f}" for value in row.values())
        )
    return "\n".join(lines)


def draw_confusion(counts: np.ndarray) -> Image.Image:
    """Rows are the annotated arteries, shaded by their share."""
    cell, margin = 56, 90
    image = Image.new(
        "RGB", (margin + cell * len(COLUMNS) + 10, margin + cell * len(ARTERIES) + 10), "white"
    )
    draw = ImageDraw.Draw(image)
    draw.text((margin, 14), "Rows: annotated artery. Columns: result.", "black", load_font(18))
    for (row, column), count in np.ndenumerate(counts):
        fraction = count / max(counts[row].sum(), 1)
        x, y = margin + cell * column, margin + cell * row
        draw.rectangle(
            (x, y, x + cell, y + cell),
            tuple(int(255 - fraction**0.5 * depth) for depth in (235, 175, 95)),
            "grey",
        )
        draw.text(
            (x + cell / 2, y + cell / 2),
            str(count or ""),
            "white" if fraction > 0.4 else "black",
            load_font(16),
            "mm",
        )
    for index, name in enumerate(COLUMNS):
        middle = margin + cell * (index + 0.5)
        draw.text((middle, margin - 16), name, "black", load_font(15), "mm")
        if index < len(ARTERIES):
            draw.text((margin - 10, middle), name, "black", load_font(15), "rm")
    return image
