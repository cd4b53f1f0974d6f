import numpy as np
import pytest
from scipy.special import expit

from CoronaryMGMLib.anatomy import SEGMENTS, find_segment
from CoronaryMGMLib.matching.confidence import fit_logistic
from CoronaryMGMLib.matching.quality_checks import UNCALIBRATED_TRUNKS, NamedTree


def test_calibration_recovers_the_true_probabilities():
    rng, truth = np.random.default_rng(0), np.array([0.5, 0.3, 0, -0.2])
    features = rng.normal(0, 2, (4000, 4))
    outcomes = rng.random(4000) < expit(features @ truth)
    np.testing.assert_allclose(
        fit_logistic(features, outcomes, np.ones(4000), 0 * truth), truth, atol=0.06
    )


def make_tree(names, parents, confidence=0.98, predicted_names=None):
    labels, predicted_labels = (
        np.array([find_segment(x).label for x in text.split()])
        for text in (names, predicted_names or names)
    )
    ones = np.ones(len(labels))
    return NamedTree(
        labels,
        np.array(parents),
        80 * ones,
        confidence * ones,
        np.eye(len(SEGMENTS))[predicted_labels - 1],
    )


@pytest.mark.parametrize(
    ("odd_tree", "reason"),
    [
        (make_tree("LM D1 pLCX", [-1, 0, 0]), "left main without LAD"),
        (make_tree("pLAD pLCX", [-1, 0]), "no left main"),
        (make_tree("LM pLAD pLCX", [-1, 0, 0], 0.6), "LAD is uncertain"),
        (
            make_tree("LM pLAD pLCX D1", [-1, 0, 0, 1], predicted_names="LM pLAD pLCX mLAD"),
            "another vessel also looks like the LAD",
        ),
    ],
)
def test_an_odd_tree_is_more_doubtful_and_says_why(odd_tree, reason):
    plain = make_tree("LM pLAD pLCX Other", [-1, 0, 0, -1])
    assert list(plain.list_warnings()) == []
    assert reason in odd_tree.list_warnings()
    assert (
        odd_tree.confidence_features @ UNCALIBRATED_TRUNKS
        < plain.confidence_features @ UNCALIBRATED_TRUNKS - 0.5
    )


def test_a_skipped_or_detached_branch_is_no_warning():
    assert list(make_tree("LM pLAD pLCX OM2", [-1, 0, 0, -1]).list_warnings()) == []
