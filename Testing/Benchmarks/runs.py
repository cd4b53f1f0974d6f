"""Devices and key frames on unseen phantoms, and the spread of sizes in real studies.

python -m Testing.Benchmarks.runs devices [COUNT]
python -m Testing.Benchmarks.runs studies RESULTS
"""

import sys
from pathlib import Path

import numpy as np
from scipy.ndimage import binary_dilation, map_coordinates

from CoronaryMGMLib.imaging.cine import Cine
from CoronaryMGMLib.phantom import LEFT_VIEWS, RIGHT_VIEWS
from CoronaryMGMLib.phantom.beating import make_injection_phantom
from CoronaryMGMLib.pipeline import Labeller
from CoronaryMGMLib.results.case_result import CaseRequest
from CoronaryMGMLib.storage.result_store import ResultStore


def sample_mask(mask, points):
    return map_coordinates(mask, points.T, order=0)


def run_device_trial(labeller, seed, count=36):
    """The devices' and the arteries' centrelines as vessel, alone and with the run, and the lag."""
    side, views = ("left", LEFT_VIEWS) if seed % 4 else ("right", RIGHT_VIEWS)
    run = make_injection_phantom(seed, count, side, views[seed % len(views)])
    cine = Cine(count, lambda number: run.frame(number).angiogram)
    result = labeller.label_case(cine, CaseRequest())
    phantom, together = run.frame(key := result.key_frame), result.labellings[result.key_frame]
    masks = [labelling.labels > 0 for labelling in (labeller.label(phantom.angiogram), together)]
    devices, arteries = (
        np.concatenate([x.points for x in phantom.traces if x.tube.kind == kind])
        for kind in ("catheter", "artery")
    )
    devices = devices[sample_mask(~binary_dilation(phantom.labels > 0, iterations=3), devices)]
    return (
        [sample_mask(x, devices) for x in masks],
        [sample_mask(x, arteries) for x in masks],
        np.abs(run.end_diastoles - key).min(),
    )


def report_devices(count=50, first=7000):
    labeller = Labeller()
    device_hits, artery_hits, lags = zip(
        *(run_device_trial(labeller, seed) for seed in range(int(first), int(first) + int(count))),
        strict=True,
    )
    alone, together = np.concatenate(artery_hits, 1)
    print(
        "devices as vessel, alone and with the run:",
        np.concatenate(device_hits, 1).mean(1).round(4),
    )
    print(f"arteries lost: {(alone & ~together).mean():.4f}")
    print(f"key frame within one frame of end-diastole: {np.mean(np.round(lags) <= 1):.2f}")


def report_studies(results):
    studies, variation = ResultStore(Path(results)).list_studies(), []
    for segment in (study.segments[x] for study in studies for x in ("1", "2", "5", "6", "11")):
        if len(sizes := [x for _, row in segment.views if (x := row.mean_diameter_mm)]) > 1:
            variation.append(np.std(sizes, ddof=1) / np.mean(sizes))
    print(f"diameters across views: median CV {np.median(variation):.3f} of {len(variation)}")
    lesions = [x for study in studies for case in study.cases for _, x in case.lesions]
    spreads = [x.percent_sd for x in lesions if x.percent_sd is not None]
    print(f"stenosis across frames: median SD {np.median(spreads):.1f} of {len(spreads)}")


if __name__ == "__main__":
    {"devices": report_devices, "studies": report_studies}[sys.argv[1]](*sys.argv[2:])
