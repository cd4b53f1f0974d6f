"""Floors on real frames, well under the figures in docs/accuracy.md, to catch a broken stage."""

from itertools import islice

import pytest

from CoronaryMGMLib.training.datasets import read_named_cases
from CoronaryMGMLib.training.scoring import Scores


@pytest.mark.parametrize(
    ("dataset", "given_masks", "metric", "minimum"),
    [
        ("arcade/syntax/val", True, "five_accuracy", 0.88),
        ("nanjing/val", False, "fair_accuracy", 0.8),
    ],
)
def test_real_frames_are_named(labeller, data, dataset, given_masks, metric, minimum):
    scores = Scores()
    for case in islice(read_named_cases(data / dataset), 0, 36, 3):
        scores.add(
            case, labeller.label(case.angiogram, case.labels > 0 if given_masks else None).labels
        )
    assert scores.metrics[metric] >= minimum
