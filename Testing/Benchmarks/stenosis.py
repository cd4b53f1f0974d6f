"""Diameter and stenosis errors on calibrated phantoms, and false lesions on healthy trees.

python -m Testing.Benchmarks.stenosis [COUNT]
"""

import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.ndimage import distance_transform_edt, map_coordinates

from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.imaging.cine import Cine
from CoronaryMGMLib.measuring.catheter import measure_catheter
from CoronaryMGMLib.measuring.cross_sections import compute_attenuation
from CoronaryMGMLib.phantom import LEFT_VIEWS, RIGHT_VIEWS, make_phantom
from CoronaryMGMLib.phantom.narrowed import make_narrowed_vessel
from CoronaryMGMLib.pipeline import Labeller
from CoronaryMGMLib.pipeline.cine_labeller import CineLabeller
from CoronaryMGMLib.results.corrections import Corrections
from CoronaryMGMLib.results.lesions import LesionAnnotation


def generate_cases(count, first_seed, chest):
    """Yield vessels of 2 to 5 mm, narrowed by 30 to 80 %, with a lumen of 3 pixels or more."""
    rng = np.random.default_rng(first_seed)
    drawn = rng.uniform((2, 30, 0.2), (5, 80, 0.3), (4 * count, 3))
    wide_enough = drawn[drawn[:, 0] * (1 - drawn[:, 1] / 100) >= 3 * drawn[:, 2]]
    for seed, (reference, percent, pixel_mm) in enumerate(wide_enough[:count], first_seed):
        yield make_narrowed_vessel(seed, reference, percent, pixel_mm, chest), reference, percent


def measure_errors(labeller, phantom, reference, percent):
    """Return the errors of a reader's measurement: of the reference in mm, and in points."""
    points = phantom.traces[0].points
    ends = tuple(tuple(points[len(points) // 2 + step]) for step in (-50, 50))
    corrections = replace(
        Corrections.create_empty(phantom.labels.shape),
        readings={ends[0]: LesionAnnotation(ends=ends)},
    )
    lesions = labeller.label(phantom.angiogram, phantom.labels > 0, corrections).lesions
    lesion = next(lesion for lesion in lesions if lesion.reading)
    return lesion.reference * phantom.angiogram.spacing.mm - reference, lesion.percent - percent


def get_catheter_trace(phantom):
    return next(trace for trace in phantom.traces if trace.tube.kind == "catheter")


def measure_catheter_error(phantom):
    """Return the relative error of a click on a straight, uncovered part; None if it is refused."""
    trace = get_catheter_trace(phantom)
    vessel_distances = distance_transform_edt(np.pad(phantom.labels[1:-1, 1:-1] == 0, 1))
    chords = np.pad(np.hypot(*(trace.points[50:] - trace.points[:-50]).T), 25)
    clearances = map_coordinates(vessel_distances, trace.points.T, order=0).clip(max=25)
    index = int((clearances * chords).argmax())
    with suppress(CoronaryMGMError):
        attenuation = compute_attenuation(phantom.angiogram.pixels.astype(np.float32))
        width = measure_catheter(attenuation, trace.points[index])
        return width.pixels / (2 * trace.radii[index]) - 1
    return None


def measure_automatic_catheter_error(labeller, phantom):
    """Return the relative error of the catheter that the pipeline finds; None if it finds none."""
    cine = Cine(1, lambda _: replace(phantom.angiogram, spacing=None))
    spacing = CineLabeller(labeller.namer, cine).calibrate_on_catheter(0, 3).read(0).spacing
    return spacing and 1 / spacing.mm / (2 * np.median(get_catheter_trace(phantom).radii[:250])) - 1


def main(count=120):
    labeller = Labeller()
    for name, chest in (("even background", False), ("chest", True)):
        cases = generate_cases(int(count) // (2 - chest), 5000, chest)
        errors = np.abs([measure_errors(labeller, *case) for case in cases])
        is_within = errors <= (0.15, 5)
        print(
            f"{name}: reference within 0.15 mm and stenosis within 5 points {is_within.mean(0)}, "
            f"both {is_within.all(1).mean():.3f}, median errors {np.median(errors, 0).round(3)}"
        )
    views = [("left", view) for view in LEFT_VIEWS] + [("right", view) for view in RIGHT_VIEWS]
    lesion_count, clicked, automatic = 0, [], []
    for seed in range(30):
        tree = make_phantom(5000 + seed, *views[seed % len(views)])
        lesion_count += len(labeller.label(tree.angiogram).lesions)
        clicked.append(measure_catheter_error(tree))
        automatic.append(measure_automatic_catheter_error(labeller, tree))
    print(f"30 healthy trees: {lesion_count} lesions")
    for name, values in (("clicked", clicked), ("automatic", automatic)):
        errors = np.abs([value for value in values if value is not None])
        print(
            f"catheter, {name}: {len(errors)} measured, median error {np.median(errors):.3f}, "
            f"{(errors <= 0.03).sum()} within 3 %"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
