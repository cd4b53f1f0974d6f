"""Lesions in real frames: inserted narrowings, and stability under compression and resizing.

python -m Testing.Benchmarks.real_lesions narrowings|stability IMAGE_DIRECTORY [FRAME_COUNT]
"""

import sys
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from CoronaryMGMLib.angiogram import Angiogram
from CoronaryMGMLib.errors import NoTreeError
from CoronaryMGMLib.measuring.candidates import MERGE_DISTANCE
from CoronaryMGMLib.pipeline import Labeller
from CoronaryMGMLib.reading import read_angiogram
from CoronaryMGMLib.training.narrowing import draw_scales, insert_narrowing

_MIN_RADIUS = 4  # pixels: a vessel of about 2 mm
_MIN_SEPARATION = 70  # pixels between lesions


def list_sites(labelling, rng):
    """Yield stretches of named vessels with an even mask, clear of other vessels and lesions."""
    lesion_points = [(lesion.row, lesion.column) for lesion in labelling.lesions]
    for index in rng.permutation(len(labelling.nodes)):
        node = labelling.nodes[index]
        others = [other.points for other in labelling.nodes if other is not node]
        radius = float(np.median(node.radii))
        length = int(np.clip(radius * rng.uniform(4.5, 9), 20, 50))
        if radius < _MIN_RADIUS or len(node.points) <= length or not others:
            continue
        start = rng.integers(len(node.points) - length)
        points, radii = node.points[start : start + length], node.radii[start : start + length]
        centre = points[length // 2]
        clearance = (
            KDTree(np.concatenate(others)).query(points[length // 4 : -length // 4])[0].min()
        )
        if (
            np.ptp(radii) < 0.3 * radius + 0.3
            and clearance > radius + 3
            and all(np.hypot(*(centre - point)) > _MIN_SEPARATION for point in lesion_points)
        ):
            lesion_points.append(centre)
            yield points, float(np.median(radii))


def insert_narrowings(labeller, pixels, rng):
    """Return `pixels` with up to three narrowings of 40 to 85 %, and their paths and percents."""
    frame, narrowings = pixels / 255, []
    for points, radius in [*list_sites(labeller.label(Angiogram(pixels)), rng)][:3]:
        percent = rng.uniform(40, 85)
        scales = draw_scales(len(points), percent, rng)
        frame = insert_narrowing(frame, points, radius, scales, rng.uniform(-0.8, 0.8)).frame
        narrowings.append((points, percent))
    return (255 * frame).round().astype(np.float32), narrowings


def report_narrowings(labeller, frames):
    rng, rows = np.random.default_rng(0), []
    for pixels in frames:
        with suppress(NoTreeError):
            narrowed, narrowings = insert_narrowings(labeller, pixels, rng)
            lesions = labeller.label(Angiogram(narrowed)).lesions if narrowings else ()
            for points, expected in narrowings:
                nearby = [x for x in lesions if np.hypot(*(points - (x.row, x.column)).T).min() < 8]
                actual = max((lesion.percent or 0 for lesion in nearby), default=np.nan)
                rows.append((expected, actual - expected))
    percents, errors = np.transpose(rows)
    for low, high in ((40, 85), (40, 55), (55, 70), (70, 85)):
        selected = errors[(percents >= low) & (percents < high)]
        listed = selected[np.isfinite(selected)]
        print(
            f"{len(selected)} narrowings of {low} to {high} %: {len(listed) / len(selected):.2f} "
            f"listed; of those, {np.mean(abs(listed) <= 5):.2f} within 5 points and "
            f"{np.mean(abs(listed) <= 10):.2f} within 10, median error {np.median(listed):+.1f}"
        )


def compress(image):
    """Return `image` after JPEG at quality 90, with its blocks off those of an earlier encoding."""
    Image.fromarray(np.pad(image, (3, 0), "edge")).save(buffer := BytesIO(), "JPEG", quality=90)
    return np.array(Image.open(buffer))[3:, 3:]


def enlarge(image):
    return np.array(Image.fromarray(image).resize((1024, 1024), Image.Resampling.BICUBIC))


def report_stability(labeller, frames):
    differences = {compress: [], enlarge: []}
    for pixels in frames:
        with suppress(NoTreeError):
            expected = labeller.label(Angiogram(pixels)).lesions
            for convert, values in differences.items() if expected else ():
                converted = convert(pixels.astype(np.uint8)).astype(np.float32)
                actual, scale = (
                    labeller.label(Angiogram(converted)).lesions,
                    len(converted) / len(pixels),
                )
                for lesion in expected:
                    gaps = [
                        abs((other.percent or 0) - (lesion.percent or 0))
                        for other in actual
                        if np.hypot(
                            other.row / scale - lesion.row, other.column / scale - lesion.column
                        )
                        < MERGE_DISTANCE
                    ]
                    values.append(min(gaps, default=np.inf))
    for convert, values in differences.items():
        print(
            f"{convert.__name__}: of {len(values)} lesions, {np.isfinite(values).mean():.2f} are "
            f"still listed, {np.less_equal(values, 5).mean():.2f} within 5 points"
        )


def main(name, directory, frame_count=60):
    paths = sorted(Path(directory).iterdir())
    paths = paths[:: max(len(paths) // int(frame_count), 1)][: int(frame_count)]
    report = {"narrowings": report_narrowings, "stability": report_stability}[name]
    report(Labeller(), (read_angiogram(path).pixels for path in paths))


if __name__ == "__main__":
    main(*sys.argv[1:])
