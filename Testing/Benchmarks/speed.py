"""Median times through each interface, each beside its peer.

python -m Testing.Benchmarks.speed [--json] [--device cuda] [--frames DIR] [--cine FILE] [--growth]

Without --frames (512 x 512 PNG files) and --cine (a 96-frame DICOM run), they are taken from the
folder that CORONARY_MGM_DATA names, or else phantoms are used.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from itertools import count, cycle
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image
from skimage.filters import frangi

from CoronaryMGMLib.cohort import Order, label_cohort
from CoronaryMGMLib.matching.matcher import Matcher
from CoronaryMGMLib.options import Options
from CoronaryMGMLib.phantom import LEFT_VIEWS, RIGHT_VIEWS, make_phantom
from CoronaryMGMLib.phantom.beating import FRAMES_A_BEAT, beating_phantom
from CoronaryMGMLib.pipeline.graph_extraction import extract_frame_graph
from CoronaryMGMLib.pipeline.model_cache import get_cached_labeller
from CoronaryMGMLib.pipeline.segmentation_stage import FrameRequest, FrameSegmenter
from CoronaryMGMLib.reading import read_angiogram
from CoronaryMGMLib.worker.client import Worker
from Testing.helpers import write_dicom
from Testing.Slicer import host

from . import matchers

PEAK = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "CoronaryMGMLib", *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
# As the command does, it keeps the garbage collector from the imports and from the exit.
IMPORTS = "import gc; gc.disable(); import torch, torch_geometric; gc.freeze()"


def time_call(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def measure_median_seconds(action, items=None, repeats=3):
    """The median of all calls but the first, which warms up."""
    calls = [partial(action, item) for item in items] if items else [action] * (repeats + 1)
    return median([*map(time_call, calls)][1:])


def run_python(*arguments, cores=None):
    command = [sys.executable, *map(str, arguments)]
    limit = cores and partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[:cores])
    subprocess.run(command, check=False, capture_output=True, preexec_fn=limit)


def write_phantom_cine(path, frames, size):
    beat = [phantom.angiogram.pixels for phantom in beating_phantom(7, FRAMES_A_BEAT, size=size)]
    return write_dicom(path, np.array([frame for frame, _ in zip(cycle(beat), range(frames))]))


class Benchmark:
    def __init__(self, arguments, scratch):
        self.scratch, self.options = scratch, Options(device=arguments.device)
        # A new directory for each call, or it would resume from the previous results.
        self._output_directories = (scratch / f"out{number}" for number in count())
        self.paths = sorted(arguments.frames.glob("*.png"))[:120] if arguments.frames else []
        views = [("left", view) for view in LEFT_VIEWS] + [("right", view) for view in RIGHT_VIEWS]
        for seed in range(len(self.paths), 120):
            self.paths.append(scratch / f"{seed}.png")
            Image.fromarray(make_phantom(seed, *views[seed % 9]).angiogram.pixels).save(
                self.paths[-1]
            )
        self.frames = [read_angiogram(path).pixels for path in self.paths[::15]]
        self.cine = arguments.cine or write_phantom_cine(scratch / "run.dcm", 96, 512)

    def clear_cache(self):
        """Empty the labeller's cache of segmented frames."""
        labeller = get_cached_labeller(self.options)
        labeller.namer.segmenter = FrameSegmenter(
            labeller.namer.segmenter.network, self.options.extent
        )

    def label(self, path, **options):
        self.clear_cache()
        order = Order(out := next(self._output_directories), self.options, **options)
        (outcome,) = label_cohort([path], order)
        assert not outcome.error, outcome.error
        return json.loads((out / f"{outcome.case}.json").read_text())

    def run_command(self, *arguments, cores=None):
        output_directory = next(self._output_directories)
        out = "--out", output_directory, "--device", self.options.device
        run_python("-m", "CoronaryMGMLib", "label", *arguments, *out, cores=cores)
        assert (output_directory / "segments.csv").exists()

    def time_files(self):
        yield "frangi", measure_median_seconds(partial(frangi, sigmas=range(1, 8)), self.frames)
        yield "frame", measure_median_seconds(self.label, self.paths[::5])
        yield "run", measure_median_seconds(self.label, [self.cine] * 4)
        start, frames = time.perf_counter(), self.label(self.cine, all_frames=True)["frames"]
        yield "cine_frame", (time.perf_counter() - start) / len(frames)
        yield "imports", measure_median_seconds(partial(run_python, "-c", IMPORTS))
        yield "cold", measure_median_seconds(partial(self.run_command, self.paths[0]))

    def time_cohorts(self):
        for cores in (1, 2) if hasattr(os, "sched_setaffinity") else ():
            yield (
                f"cohort_{cores}_cores",
                time_call(partial(self.run_command, *self.paths, cores=cores)),
            )

    def build_queries(self):
        labeller = get_cached_labeller(self.options)
        requests = [FrameRequest(read_angiogram(path)) for path in self.paths[::6]]
        return [
            extract_frame_graph(request, *labeller.namer.segmenter.segment_frames([request])).graph
            for request in requests
        ]

    def time_matchers(self):
        matcher, times = get_cached_labeller(self.options).namer.matcher, []
        for query in self.build_queries():
            work = (
                query,
                [x.template.graph for x in matcher.match_graph(query).template_matches],
                self.options.device,
            )
            times.append(
                [
                    measure_median_seconds(make(*work))
                    for make in (matchers.prepare_matcher, matchers.prepare_pygmtools)
                ]
            )
        yield from zip(("matcher", "pygmtools_cached"), np.mean(times, 0).tolist(), strict=True)

    def time_slicer(self):
        host.start(self.scratch)
        from CoronaryMGMLib.scene import tasks
        from CoronaryMGMLib.scene.logic import Logic
        from CoronaryMGMLib.scene.volumes import add_volume

        logic, worker = Logic(), Worker()
        options = {"device": self.options.device, "my_templates": False}

        def apply(frame):
            task = tasks.label_frame(add_volume(frame, "frame"), None, options)
            worker.submit(next(task))
            while (reply := worker.poll()) is None:
                time.sleep(0.025)
            try:
                task.send(reply)
            except StopIteration as stop:
                logic.discard(stop.value)

        def process(frame):
            return logic.process(add_volume(frame, "frame"), **options)

        times = []
        for frame in self.frames:
            self.clear_cache()
            start, result = time.perf_counter(), process(frame)
            times.append([time.perf_counter() - start])
            *_, branch = (x for x in result.labelling.segments if x.segment.syntax)
            names = (
                ("16a", "16b", "16c") if branch.segment.side == "right" else ("9a", "10a", "14b")
            )
            times[-1].append(
                measure_median_seconds(
                    partial(logic.nameBranch, result, *branch.middle, **options), names
                )
            )
            line = max((x.centreline for x in result.labelling.segments), key=len)
            times[-1].append(
                time_call(partial(logic.measure, result, line[5], line[-5], **options))
            )
            times[-1].append(
                time_call(partial(logic.export, result, next(self._output_directories), **options))
            )
            logic.discard(result)
        yield from zip(
            ("console", "rematch", "qca", "export"), np.median(times, 0).tolist(), strict=True
        )
        yield "panel", measure_median_seconds(apply, self.frames)
        worker.stop()
        self.run_command(*self.paths[:12], self.cine)
        output_directory = max(self.scratch.glob("out*"), key=lambda path: int(path.name[3:]))
        review = logic.review(output_directory, *self.paths[:12], self.cine, **options)
        times = [time_call(review.next) for _ in review.cases]
        yield from (("next", median(times)), ("next_slowest", max(times)))

    def time_large_inputs(self):
        large = [self.scratch / f"large{index}.png" for index in range(3)]
        for path, frame in zip(large, self.frames, strict=False):
            Image.fromarray(frame).resize((2048, 2048)).save(path)
        yield "frame_2048", measure_median_seconds(self.label, large)
        labeller, queries = get_cached_labeller(self.options), self.build_queries()
        for size in (200, 10000):
            templates = [
                replace(x, id=str(n))
                for x, n in zip(cycle(labeller.library.templates), range(size))
            ]
            start, matcher = time.perf_counter(), Matcher(labeller.model.matcher, templates)
            yield f"load_{size}_templates", time.perf_counter() - start
            yield f"match_{size}_templates", measure_median_seconds(matcher.match_graph, queries)
        comb = np.zeros((512, 512), bool)
        comb[20:490, 8:11] = True
        for row in range(30, 490, 46):
            comb[row : row + 3, 8:500] = True
            comb[row : row + 22, 24:500] |= np.arange(24, 500) % 17 < 3
        for m in (3, 6):
            self.clear_cache()
            dense_labeller = get_cached_labeller(replace(self.options, m=m))
            yield (
                f"dense_mask_m{m}",
                time_call(partial(dense_labeller.label, read_angiogram(self.paths[0]), comb)),
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--growth", action="store_true", help="also time larger inputs")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    data = Path(os.environ.get("CORONARY_MGM_DATA", ""))
    for name, path in (
        ("frames", data / "arcade/syntax/val/images"),
        ("cine", data / "dicom/right-cine-jpeg.dcm"),
    ):
        parser.add_argument(f"--{name}", type=Path, default=path if path.exists() else None)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(arguments, Path(scratch))
        parts = [
            benchmark.time_files,
            benchmark.time_cohorts,
            benchmark.time_matchers,
            benchmark.time_slicer,
        ] + [benchmark.time_large_inputs] * arguments.growth
        timings = {name: value for part in parts for name, value in part()}
        long_run = write_phantom_cine(Path(scratch) / "long.dcm", 300, 1024)
        # A process inherits its parent's peak, so a small one starts the run and measures it.
        command = [sys.executable, "-c", PEAK, "label", long_run, "--all-frames", "--out", scratch]
        peak = float(subprocess.check_output([*command, "--device", arguments.device]).split()[-1])
    metrics = {
        f"{name}_over_frangi": timings[name] / timings["frangi"]
        for name in ("frame", "cine_frame", "run", "rematch")
    }
    metrics |= {
        "two_cores_gain": timings.get("cohort_1_cores", np.nan)
        / timings.get("cohort_2_cores", np.nan),
        "matcher_vs_cached": timings["pygmtools_cached"] / timings["matcher"],
        "cold_over_imports": timings["cold"] / timings["imports"],
        "peak_gb": peak * (1 if sys.platform == "darwin" else 1024) / 1e9,
    }
    if arguments.json:
        print(json.dumps(metrics | {"seconds": timings}))
    else:
        for name, value in (
            metrics | {f"{name} (s)": seconds for name, seconds in timings.items()}
        ).items():
            print(f"{name:<32}{value:8.3f}")


if __name__ == "__main__":
    main()
