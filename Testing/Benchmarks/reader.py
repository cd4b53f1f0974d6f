"""A scripted reader, who knows the truth and each time makes the click that corrects most.

python -m Testing.Benchmarks.reader nanjing/val

A click names a branch, with or without what lies downstream. The reader tries the few most
promising ones, on the stretches that are wrong, and keeps the best. A stretch that was not
segmented cannot be clicked.
"""

import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from skimage.morphology import skeletonize

from CoronaryMGMLib.anatomy import BY_SYNTAX
from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.pipeline import Labeller
from CoronaryMGMLib.results.branches import Branches
from CoronaryMGMLib.results.corrections import Corrections
from CoronaryMGMLib.training.datasets import read_named_cases
from CoronaryMGMLib.training.partial_labels import ARTERY_LIKELIHOOD, ARTERY_OF_CODE

_SYNTAX_NUMBERS = {
    "LMA": ("5",),
    "LAD": ("6", "7"),
    "LCX": ("11", "13"),
    "D": ("9",),
    "OM": ("12a",),
}
_MAX_CORRECTIONS = 6


def compute_correct_fractions(stretches, labels):
    fits = np.pad(ARTERY_LIKELIHOOD > 0, ((0, 0), (1, 0)))
    return np.array([fits[code, labels[tuple(line.T)]].mean() for code, line in stretches])


def generate_corrections(stretches, labelling, corrections):
    branches = Branches(labelling)
    for (code, line), fraction in zip(
        stretches, compute_correct_fractions(stretches, labelling.labels), strict=True
    ):
        predicted = labelling.labels[tuple(line.T)]
        wrong = line[
            (predicted > 0) & (ARTERY_LIKELIHOOD[code, predicted - 1 * (predicted > 0)] == 0)
        ]
        for syntax in (
            _SYNTAX_NUMBERS[ARTERY_OF_CODE[code]] if fraction <= 0.5 and len(wrong) else ()
        ):
            with suppress(CoronaryMGMError):
                branch, segment = branches.find_branch(*wrong[len(wrong) // 2]), BY_SYNTAX[syntax]
                yield from (
                    branches.name_branch(corrections, branch, segment, x) for x in (False, True)
                )
                yield branches.end_segment(
                    corrections,
                    branches.find_branch(*line[np.hypot(*(line - labelling.ostium).T).argmax()]),
                    segment,
                )


def simulate_reader(labeller, case):
    """How many stretches are right after each correction, and how many there are."""
    centreline = skeletonize(case.labels > 0)
    stretches = [
        (code, np.argwhere(x & centreline if (x & centreline).any() else x))
        for code, x in case.regions
    ]

    def score_labels(labels):
        fractions = compute_correct_fractions(stretches, labels)
        return (fractions > 0.5).sum(), fractions.sum()

    corrections, labelling = (
        Corrections.create_empty(case.labels.shape),
        labeller.label(case.angiogram),
    )
    correct_counts = [score_labels(labelling.labels)[0]]
    while correct_counts[-1] < len(stretches) and len(correct_counts) <= _MAX_CORRECTIONS:
        candidates = [*generate_corrections(stretches, labelling, corrections)]
        candidates.sort(
            key=lambda x: score_labels(np.where(x.pins > 0, x.pins, labelling.labels)), reverse=True
        )
        tried = [(x, labeller.label(case.angiogram, corrections=x)) for x in candidates[:6]]
        best = max(tried, key=lambda trial: score_labels(trial[1].labels), default=None)
        if not best or score_labels(best[1].labels) <= (
            correct_counts[-1],
            score_labels(labelling.labels)[1] + 0.1,
        ):
            break
        corrections, labelling = best
        assert (labelling.labels == corrections.pins)[corrections.pins > 0].all()
        correct_counts.append(score_labels(labelling.labels)[0])
    return correct_counts, len(stretches)


def main(dataset):
    labeller = Labeller()
    correct_counts, sizes = zip(
        *(simulate_reader(labeller, x) for x in read_named_cases(Path(dataset))), strict=True
    )
    for count in (0, 1, 2, 3, _MAX_CORRECTIONS):
        accuracy = sum(x[min(count, len(x) - 1)] for x in correct_counts) / sum(sizes)
        print(f"fair_accuracy after at most {count} corrections: {accuracy:.3f}")
    click_counts = [len(counts) - 1 for counts in correct_counts]
    print(
        f"corrections a frame: median {np.median(click_counts):g}, "
        f"ninth decile {np.percentile(click_counts, 90):g}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
