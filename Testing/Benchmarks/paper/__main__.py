"""The paper's Tables 2 and 3 on its authors' frames. An interrupted command resumes.

python -m Testing.Benchmarks.paper nanjing/train nanjing/val --out DIR [--jobs N]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from CoronaryMGMLib.graph.features import GEOMETRIC, RADIOMICS
from CoronaryMGMLib.matching.library import Library
from CoronaryMGMLib.storage.arrays import read_arrays, write_arrays
from CoronaryMGMLib.training.evaluation import compute_metrics

from .data import FOLDS, read_graphs, split_folds
from .mgm import MGM
from .rivals import RIVALS
from .trial import evaluate_method, train_method

_BY_IMAGE = "MGM, split by image"
METHODS = RIVALS | {
    "MGM": MGM,
    _BY_IMAGE: MGM,
    "MGM, geometric features alone": partial(MGM, GEOMETRIC),
    "MGM, radiomic features alone": partial(MGM, RADIOMICS),
    "MGM, no sub-labels": partial(MGM, sub_labels=False),
}
TESTS = {f"m = {m}": {"m": m} for m in (2, 3, 4, 5)} | {
    "m = 3, equal diameters": {"m": 3, "same_diameter": True},
    "m = 2, on the cases of m = 3": {"m": 2, "min_templates": 2},
}
_COLUMNS = ("LMA", "LAD", "LCX", "D", "OM", "all")
_FORMAT = ("paper trial", 1)


def run_trial(output_directory, name, fold):
    """The counts and the coverage of each test."""
    if not (path := output_directory / f"{name} {fold}.safetensors").exists():
        torch.set_num_threads(1)
        torch.manual_seed(fold)
        graphs = Library.load(output_directory / "graphs.safetensors").templates
        if name == _BY_IMAGE:
            graphs = [replace(graph, id=str(index)) for index, graph in enumerate(graphs)]
        training, validation, test_graphs, templates = split_folds(graphs, fold)
        method = train_method(METHODS[name](), training, validation)
        counts, coverage = zip(
            *(
                evaluate_method(method, test_graphs, templates, **options)
                for options in TESTS.values()
            ),
            strict=True,
        )
        write_arrays(path, *_FORMAT, {"counts": np.array(counts)}, {"coverage": coverage})
    arrays, metadata = read_arrays(path, *_FORMAT)
    return dict(zip(TESTS, zip(arrays["counts"], metadata["coverage"], strict=True), strict=True))


def format_mean_and_sd(values):
    return f"{100 * np.mean(values):.1f} ± {100 * np.std(values):.1f}"


def format_row(folds, test, metric, columns=_COLUMNS):
    tables = [compute_metrics(fold[test][0]) for fold in folds if fold[test][0].any()]
    return " | ".join(
        format_mean_and_sd([table[column][metric] for table in tables if column in table])
        for column in columns
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    if not (path := arguments.out / "graphs.safetensors").exists():
        Library(tuple(read_graphs(arguments.datasets)), "").save(path)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        trials = pool.map(
            partial(run_trial, arguments.out), *zip(*product(METHODS, range(FOLDS)), strict=True)
        )
        trials = list(tqdm(trials, "trials", FOLDS * len(METHODS)))
    results = {name: trials[FOLDS * index :][:FOLDS] for index, name in enumerate(METHODS)}

    sizes = map(len, split_folds(Library.load(path).templates, 0))
    print(
        "Fold 0 has {} training, {} validation and {} test graphs, and {} templates.".format(*sizes)
    )
    print(f"\nTable 2\n| m | Figure | {' | '.join(_COLUMNS)} |")
    for m, metric in product((3, 4), ("ACC", "PREC", "REC", "F1")):
        print(f"| {m} | {metric} | {format_row(results['MGM'], f'm = {m}', metric)} |")
    print("\n| Test | ACC | Coverage |")
    for test in TESTS:
        coverage = format_mean_and_sd([fold[test][1] for fold in results["MGM"]])
        print(f"| {test} | {format_row(results['MGM'], test, 'ACC', ['all'])} | {coverage} |")
    print(f"\nTable 3, on the cases that m = 3 covers\n| Method | {' | '.join(_COLUMNS)} |")
    for name, folds in results.items():
        print(f"| {name} | {format_row(folds, 'm = 3', 'ACC')} |")


if __name__ == "__main__":
    main()
