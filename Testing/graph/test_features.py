from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from CoronaryMGMLib.graph.arteries import ArteryGraph, Node
from CoronaryMGMLib.graph.features import (
    DESCRIPTOR_WIDTH,
    MEAN_RADIUS,
    PAPER_WIDTH,
    compute_geometric_features,
    compute_node_descriptors,
)
from CoronaryMGMLib.graph.radiomics import compute_radiomic_features
from CoronaryMGMLib.graph.skeleton import Skeleton
from CoronaryMGMLib.segmentation.inference import run_network
from Testing.graph.literal_radiomics import compute_all_features


@pytest.mark.parametrize("seed", range(4))
def test_radiomics_equal_their_definitions(seed):
    rng = np.random.default_rng(seed)
    image = rng.uniform(30 * seed, 130 + 40 * seed, (14, 18))
    regions = (1 + np.arange(18) // 6) * (rng.random(image.shape) < 0.85)
    actual = compute_radiomic_features(image, regions, 3)
    for region in (1, 2, 3):
        expected = compute_all_features(image, regions == region)
        assert {name: values[region - 1] for name, values in actual.items()} == pytest.approx(
            expected
        )


def test_radiomics_of_a_worked_example():
    """Levels 1 1 2 in a row: pairs (1, 1) and (1, 2); zones of 2 and 1."""
    actual = compute_radiomic_features(np.array([[50.0, 70, 80]]), np.ones((1, 3), int), 1)
    expected = {
        "firstorder_Energy": 13800, "glcm_Contrast": 0.5, "glcm_JointEntropy": 1.5,
        "glszm_LargeEmphasis": 2.5, "glrlm_Percentage": (2 / 3 + 3) / 4,
        "gldm_LargeEmphasis": 3, "ngtdm_Coarseness": 1.5,
    }  # fmt: skip
    assert {name: actual[name][0] for name in expected} == pytest.approx(expected)


@given(st.integers(0, 999), st.sampled_from([0, 10, 255]))
def test_flat_tiny_and_empty_regions_give_finite_features(seed, spread):
    rng = np.random.default_rng(seed)
    regions = rng.integers(0, 9, (3, 4))
    regions[0, 0] = 1
    assert np.isfinite(
        list(compute_radiomic_features(rng.uniform(0, spread, (3, 4)), regions, 10).values())
    ).all()


@pytest.fixture
def row_of_two():
    """Row 9, columns 0 to 19, cut between columns 9 and 10."""
    mask = np.zeros((20, 20), bool)
    mask[9] = True
    line = np.c_[np.full(20, 9.0), np.arange(20)]
    nodes = Node(line[:10], np.tile([1.0, 3], 5), -1), Node(line[10:], np.ones(10), 0)
    return ArteryGraph(nodes, mask, Skeleton.from_mask(mask))


def test_geometry_equals_its_definitions(row_of_two):
    image = np.ones((20, 20))
    image[:, 10:] = 3
    first = {
        name: values[0] for name, values in compute_geometric_features(row_of_two, image).items()
    }
    expected = {"pixels": 10, "centreline_pixels": 10, "start_degree": 1, "end_degree": 2}
    expected |= {"radius_mean": 2, "radius_std": 1, "radius_min": 1, "radius_max": 3}
    for feature_class, tree in (("plain", 10.5), ("weighted", 13)):
        columns = {
            "centre_over_tree": 5.5 / tree,
            "start_over_tree": 1 / tree,
            "end_over_tree": 10 / tree,
        }
        columns |= {"start_over_centre": 1 / 5.5, "end_over_centre": 10 / 5.5}
        for name, ratio in columns.items():
            expected |= {f"{feature_class}_{name}_row": 1, f"{feature_class}_{name}_column": ratio}
    assert first == pytest.approx(expected, rel=1e-5)


def test_there_are_121_features(row_of_two):
    image = np.random.default_rng(0).uniform(0, 255, (20, 20))
    features = compute_radiomic_features(image, row_of_two.node_map, 2)
    features |= compute_geometric_features(row_of_two, image)
    assert list(features).index("radius_mean") == MEAN_RADIUS
    kinds = Counter(name.split("_")[0] for name in features)
    assert len(features) == 121
    radiomic = ("firstorder", "glcm", "glrlm", "glszm", "gldm", "ngtdm")
    assert [kinds[feature_class] for feature_class in radiomic] == [18, 24, 16, 16, 14, 5]


def test_unused_descriptor_parts_are_skipped_and_the_rest_is_unchanged(row_of_two, labeller):
    frame = np.random.default_rng(0).random((20, 20))
    maps = run_network(labeller.model.image, frame, 64)
    is_used = np.arange(DESCRIPTOR_WIDTH) >= PAPER_WIDTH
    complete = compute_node_descriptors(row_of_two, frame, maps)
    partial = compute_node_descriptors(row_of_two, frame, maps, is_used)
    is_used[MEAN_RADIUS] = True
    np.testing.assert_array_equal(partial, complete * is_used)
