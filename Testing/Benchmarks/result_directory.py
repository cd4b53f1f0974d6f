"""How the work on a result directory grows with its cases. They are copies of one, eight a study.

Times are the process's CPU seconds, the minimum of three repeats. Half of the cases are reviewed.

python -m Testing.Benchmarks.result_directory [DIRECTORY TO KEEP]
"""

import json
import os
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from CoronaryMGMLib.case.session import CaseSession
from CoronaryMGMLib.cohort import Order, label_cohort
from CoronaryMGMLib.phantom import make_phantom
from CoronaryMGMLib.reading import open_cine
from CoronaryMGMLib.results.worklist import ReviewStatus
from CoronaryMGMLib.storage.case_store import CaseStore
from CoronaryMGMLib.storage.cases import CaseId, get_case_id
from CoronaryMGMLib.storage.result_store import ResultStore
from CoronaryMGMLib.storage.review_status import write_review_status
from Testing.helpers import read_result, save_image, write_dicom


def measure_seconds(function, repeats=3):
    durations = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return min(durations)


def fill_store(store, source_path, case_count):
    list(label_cohort([source_path], Order(store.path)))
    data, signature = read_result(store.path, "first"), store.read_case("first").signature
    data["graph"]["nodes"], data["templates"] = data["graph"]["nodes"][:1], []  # saves disk space
    for index in range(case_count):
        case = CaseId(f"case{index}", f"{index:016x}", f"s{index // 8:012x}-000000")
        copy = data | {"pixels": case.pixels, "study": case.study}
        (store.path / f"{case.name}.json").write_text(json.dumps(copy))
        for suffix in data["files"]:
            os.link(store.path / f"first{suffix}", store.path / f"{case.name}{suffix}")
        store.names.register(case)
        if index % 2:
            write_review_status(store.path, case.name, ReviewStatus(signature))


def measure_store(root, case_count):
    store, seeds, figures = ResultStore(root / f"{case_count} cases"), count(time.time_ns()), {}
    source_path = root / "first.dcm"
    if not source_path.exists():
        write_dicom(source_path, make_phantom().angiogram.pixels)
    if not store.path.exists():
        fill_store(store, source_path, case_count)
        figures["tables, from nothing"] = measure_seconds(store.update_tables, 1)
    store.update_tables()
    pixels = make_phantom().angiogram.pixels
    paths = [
        save_image(root / f"{seed}.png", pixels + (pixels == 100 + seed % 97).astype(pixels.dtype))
        for seed in (next(seeds) for _ in range(3))
    ]

    def review_next():
        """What 'Reviewed, next' does outside the scene."""
        case = store.read_case("first")
        status = ReviewStatus("" if case.reviewed else case.signature)
        store.set_review_status(case.name, status, "benchmark")
        CaseSession.open(open_cine(source_path), CaseStore(store, get_case_id(case)))
        store.read_study(case.name)

    return figures | {
        "tables again": measure_seconds(store.update_tables),
        "one more case": measure_seconds(
            lambda: list(label_cohort([paths.pop()], Order(store.path)))
        ),
        "reviewed, next": measure_seconds(review_next),
        "opening the worklist": measure_seconds(store.list_worklist, 1),
    }


def main(kept_directory=None):
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(kept_directory or temporary_directory)
        root.mkdir(exist_ok=True)
        small, large = (measure_store(root, case_count) for case_count in (1000, 10000))
    for name, seconds in small.items():
        print(f"| {name} | {seconds:.2f} s | {large[name]:.2f} s | {large[name] / seconds:.1f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
