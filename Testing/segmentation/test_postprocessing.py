import numpy as np
import pytest
from scipy import ndimage

from CoronaryMGMLib.anatomy import BY_SYNTAX, OTHER, SEGMENTS
from CoronaryMGMLib.segmentation.inference import VesselMaps
from CoronaryMGMLib.segmentation.postprocessing import compute_vessel_mask
from CoronaryMGMLib.segmentation.thresholds import Thresholds


def compute_mask(faint_columns, segment, shape=(64, 256)):
    """The mask of a horizontal vessel whose probability is 0.2 in `faint_columns`."""
    vessel = np.zeros((64, 256), np.float32)
    vessel[28:35, 8:248] = 1
    vessel[28:35, faint_columns] = 0.2
    probabilities = np.zeros((16, 64, len(SEGMENTS)), np.float32)
    probabilities[..., segment.label - 1] = 1
    thresholds = {"whole": Thresholds(0.5, 0.55)}
    maps = VesselMaps({"whole": vessel}, probabilities, probabilities, thresholds)
    return compute_vessel_mask(maps, "whole", shape)


@pytest.mark.parametrize("shape", [(64, 256), (128, 512), (40, 160)])
@pytest.mark.parametrize(("segment", "component_count"), [(BY_SYNTAX["7"], 1), (OTHER, 2)])
def test_a_faint_gap_is_bridged_only_in_a_named_artery(segment, component_count, shape):
    mask = compute_mask(slice(100, 150), segment, shape=shape)
    assert ndimage.label(mask, np.ones((3, 3)))[1] == component_count


def test_a_faint_end_is_not_added():
    assert not compute_mask(slice(150, 248), BY_SYNTAX["9"])[:, 160:].any()
