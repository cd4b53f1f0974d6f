"""Runs the CUDA tests and timings, and writes their figures to a file.

python -m Testing.Benchmarks.gpu OUT.json [DEVICE]
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

from CoronaryMGMLib.imaging.cine import Cine
from CoronaryMGMLib.matching.matcher import Matcher, Query
from CoronaryMGMLib.options import Options
from CoronaryMGMLib.phantom.beating import beating_phantom
from CoronaryMGMLib.pipeline import Labeller
from Testing.helpers import label_all_frames


def measure_device(device, cine):
    """Return a cine's label maps, and the timings of each step's second pass."""
    labeller = Labeller(Options(device=device))
    for _ in range(2):
        start = time.perf_counter()
        labels = np.array([labelling.labels for labelling in label_all_frames(labeller, cine)])
        metrics = {"frames_a_second": len(labels) / (time.perf_counter() - start)}
    templates = labeller.library.templates
    matcher, queries = (
        Matcher(labeller.model.matcher, templates[:200]),
        [Query(template.graph) for template in templates[-128:]],
    )
    for group in (queries[:64], queries[64:]):
        start = time.perf_counter()
        for first in range(0, len(group), labeller.namer.batch_size):
            matcher.match_queries(group[first : first + labeller.namer.batch_size])
        metrics["matcher_seconds"] = (time.perf_counter() - start) / len(group)
    return labels, metrics


def main(output_path, device="cuda"):
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("no GPU is usable")
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-m", "cuda", "--ignore", "Testing/Slicer"], check=False
    )
    torch.set_num_threads(2)
    frames = [phantom.angiogram for phantom in beating_phantom(7, 39)]
    (expected, cpu), (actual, device_metrics) = (
        measure_device(name, Cine(len(frames), frames.__getitem__)) for name in ("cpu", device)
    )
    metrics = {
        "device": torch.cuda.get_device_name() if device == "cuda" else device,
        "tests_pass": not tests.returncode,
        "same_names": float((actual == expected)[expected > 0].mean()),
        "matcher_gain": cpu["matcher_seconds"] / device_metrics["matcher_seconds"],
        "two_cores": cpu,
        **device_metrics,
    }
    Path(output_path).write_text(json.dumps(metrics, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
