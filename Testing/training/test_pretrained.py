import pytest
import torch
from safetensors.torch import save_file

from CoronaryMGMLib.errors import CoronaryMGMError
from CoronaryMGMLib.matching.network import MatcherShape, MatchNetwork
from CoronaryMGMLib.model import Model
from CoronaryMGMLib.training.convnext import ConvNextTeacher
from CoronaryMGMLib.training.pretrained import compute_rate_factors, create_pretrained_network

WIDTH = 384


def make_dinov2_weights():
    """Random weights with the names and shapes of the first eight blocks of DINOv2-small."""
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 1 + 37 * 37, WIDTH),
        "embeddings.patch_embeddings.projection.weight": (WIDTH, 3, 14, 14),
        "embeddings.patch_embeddings.projection.bias": (WIDTH,),
    }
    attention = ("attention.query", "attention.key", "attention.value", "output.dense")
    modules = {f"attention.{name}": (WIDTH, WIDTH) for name in attention}
    modules |= {"mlp.fc1": (4 * WIDTH, WIDTH), "mlp.fc2": (WIDTH, 4 * WIDTH)}
    modules |= {"norm1": (WIDTH,), "norm2": (WIDTH,)}
    for prefix in (f"encoder.layer.{index}" for index in range(8)):
        shapes |= {f"{prefix}.layer_scale{number}.lambda1": (WIDTH,) for number in (1, 2)}
        for name, shape in modules.items():
            shapes |= {f"{prefix}.{name}.weight": shape, f"{prefix}.{name}.bias": shape[:1]}
    return {name: 0.02 * torch.randn(shape) for name, shape in shapes.items()}


def test_a_dinov2_student_takes_the_weights_and_survives_a_model_file(tmp_path):
    save_file(weights := make_dinov2_weights(), tmp_path / "weights")
    network = create_pretrained_network(tmp_path / "weights").eval()
    keys = network.transformer.blocks[7].qkv.weight[WIDTH : 2 * WIDTH]
    assert torch.equal(keys, weights["encoder.layer.7.attention.attention.key.weight"])
    factors = compute_rate_factors(network)
    assert factors["transformer.positions"] < factors["transformer.blocks.7.fc1.weight"] < 1
    Model(network, MatchNetwork(MatcherShape())).save(tmp_path / "model")
    frames = torch.rand(1, 1, 96, 160)
    actual = Model.load(tmp_path / "model").image(frames).segments
    torch.testing.assert_close(actual, network(frames).segments, atol=0.01, rtol=0)


def test_a_convnext_teacher_takes_only_its_encoders_weights(tmp_path):
    weights = {name: x.contiguous() for name, x in ConvNextTeacher().state_dict().items()}
    save_file(weights, tmp_path / "weights")
    teacher = create_pretrained_network(tmp_path / "weights")
    assert torch.equal(teacher.stem[0].weight, weights["stem.0.weight"])
    assert not torch.equal(teacher.vessel_head.weight, weights["vessel_head.weight"])
    assert teacher(torch.rand(2, 1, 64, 64)).segments.shape == (2, 26, 16, 16)


def test_other_weights_are_refused(tmp_path):
    save_file({"weight": torch.zeros(3)}, tmp_path / "weights")
    with pytest.raises(CoronaryMGMError, match="expected the weights of one of DINOV2_SMALL"):
        create_pretrained_network(tmp_path / "weights")
