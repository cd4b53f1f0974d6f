"""The self-test: the real pipeline on a phantom, checked against the phantom's truth."""

from __future__ import annotations

from unittest import TestCase

import numpy as np
import slicer

from ..anatomy import COLOURS, SEGMENTS
from ..scene.logic import Logic
from ..scene.packages import ensure_packages
from ..scene.samples import SAMPLES, load_sample

_EXPECTED_ARTERIES = {"left": ("LMA", "LAD", "LCX", "D", "OM"), "right": ("RCA", "PDA")}


def check_sample(test: TestCase, logic: Logic, name: str) -> None:
    """Check the names, colours and positions of sample `name`. A missing package or model fails."""
    ensure_packages()
    from ..phantom import make_sample_phantom

    truth = np.array(["", *(segment.artery for segment in SEGMENTS)])[
        make_sample_phantom(SAMPLES[name]).labels
    ]
    volume = load_sample(name)
    result = logic.process(volume, my_templates=False)
    actual = np.zeros_like(truth)
    for summary in result.labelling.segments:
        segment = summary.segment
        node = result.segmentation.GetSegmentation().GetSegment(segment.slicer_id)
        test.assertEqual(node.GetName(), segment.title)
        np.testing.assert_allclose(
            np.multiply(node.GetColor(), 255), COLOURS[segment.artery], atol=1
        )
        pixels = slicer.util.arrayFromSegmentBinaryLabelmap(
            result.segmentation, segment.slicer_id, volume
        )
        actual[pixels[0] > 0] = segment.artery
    for artery in _EXPECTED_ARTERIES[SAMPLES[name]]:
        test.assertGreater(
            (actual[truth == artery] == artery).mean(), 0.5, f"{artery} is not where it should be"
        )

    # The sample is oriented like an image file: R and A are minus the column and the row.
    points = np.concatenate(
        [slicer.util.arrayFromMarkupsControlPoints(curve, world=True) for curve in result.curves]
    )
    columns, rows = (-points[:, :2]).round().astype(int).T
    test.assertGreater(
        (truth[rows, columns] != "").mean(), 0.85, "the curves are not on the vessels"
    )
    test.assertEqual(result.table.GetNumberOfRows(), len(result.curves))
