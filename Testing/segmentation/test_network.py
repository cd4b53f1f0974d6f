import numpy as np
import pytest
import torch

from CoronaryMGMLib.segmentation.inference import run_network
from CoronaryMGMLib.segmentation.network import NetworkShape, VesselNetwork


@pytest.mark.parametrize(("nested", "resnet"), [(False, False), (True, False), (False, True)])
def test_every_weight_reaches_the_outputs(nested, resnet):
    network = VesselNetwork(NetworkShape((8, 8, 8, 8, 8), nested, 1, resnet, extra_heads=True))
    prediction = network(torch.rand(2, 1, 64, 96))
    assert prediction.vessels.shape == (2, 2, 64, 96)
    assert prediction.segments.shape == (2, 26, 16, 24)
    sum(output.square().sum() for output in prediction).backward()
    assert all(weight.grad is not None for weight in network.parameters())
    assert len(network.decoder) == (10 if nested else 4)


def test_brightness_does_not_matter(labeller, left):
    frame = left.angiogram.pixels / np.float32(255)
    first, second = (run_network(labeller.model.image, pixels) for pixels in (frame, frame / 3))
    np.testing.assert_allclose(first.vessels["whole"], second.vessels["whole"], atol=0.01)
