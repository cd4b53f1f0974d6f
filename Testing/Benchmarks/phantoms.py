"""Accuracy on unseen phantoms of whole left trees, over the paper's six views.

python -m Testing.Benchmarks.phantoms [COUNT]
"""

import sys

import numpy as np
from tqdm import trange

from CoronaryMGMLib.anatomy import OTHER
from CoronaryMGMLib.angiogram import Angiogram
from CoronaryMGMLib.phantom import LEFT_VIEWS, make_phantom
from CoronaryMGMLib.pipeline import Labeller
from CoronaryMGMLib.training.datasets import AnnotatedFrame
from CoronaryMGMLib.training.scoring import Scores


def get_septal_labels(phantom, labels):
    """The result's label along the septals, where no named artery covers them."""
    points = np.concatenate(
        [trace.points for trace in phantom.traces if trace.tube.kind == "septal"]
    )
    pixels = np.unique(points.round().astype(int).clip(0, len(labels) - 1), axis=0)
    return labels[tuple(pixels[phantom.labels[tuple(pixels.T)] == OTHER.label].T)]


def main(count=100, labeller=None, first_seed=1000):
    labeller, scores, septals, catheters = labeller or Labeller(), Scores(), [], []
    for seed in trange(first_seed, first_seed + count, disable=None):
        phantom = make_phantom(seed, view=LEFT_VIEWS[seed % 6])
        labels = labeller.label(Angiogram(phantom.angiogram.pixels)).labels  # with no angles
        scores.add(AnnotatedFrame("", phantom.angiogram, phantom.labels), labels)
        septals.append(np.isin(get_septal_labels(phantom, labels), (0, OTHER.label)))
        catheters.append(labels[phantom.catheter] > 0)
    print(f"five_accuracy            {scores.metrics['five_accuracy']:.3f}")
    print(f"septals Other or left    {np.concatenate(septals).mean():.3f}")
    print(f"catheter taken as vessel {np.concatenate(catheters).mean():.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
