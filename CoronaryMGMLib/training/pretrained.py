"""The networks that training starts from, on published encoder weights."""

from __future__ import annotations

import re
from dataclasses import replace
from enum import Enum
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import CoronaryMGMError
from ..reading.inputs import translate_decoder_errors
from ..segmentation.network import NetworkShape, VesselNetwork
from ..segmentation.resnet import RESNET_WIDTHS
from ..segmentation.transformer import POSITION_GRID_SIZE, VisionTransformer
from .convnext import ConvNextTeacher


class Encoder(Enum):
    """Each value is the name and the shape of a tensor that identifies a weights file."""

    DINOV2_SMALL = "embeddings.cls_token", (1, 1, 384)
    RESNET_18 = "layer1.0.conv1.weight", (64, 64, 3, 3)
    DINOV2_BASE = "embeddings.cls_token", (1, 1, 768)
    CONVNEXT_TINY = "stem.0.weight", (96, 3, 4, 4)


STUDENT_ENCODERS = Encoder.DINOV2_SMALL, Encoder.RESNET_18  # in order of preference
TEACHER_ENCODERS = Encoder.DINOV2_BASE, Encoder.CONVNEXT_TINY
_SHAPES = {
    Encoder.RESNET_18: NetworkShape((24, 48, 96, 160, 224), attention=5, resnet=True),
    Encoder.DINOV2_SMALL: NetworkShape(
        (32, 64, 96, 160),
        attention=0,
        transformer_width=384,
        transformer_blocks=8,
        token_ratio=6 / 7,
    ),
    Encoder.DINOV2_BASE: NetworkShape(
        (32, 96, 160, 256), attention=0, transformer_width=768, transformer_blocks=12
    ),
}
_DINOV2_MODULES = {
    "norm1": "norm1",
    "norm2": "norm2",
    "projection": "attention.output.dense",
    "fc1": "mlp.fc1",
    "fc2": "mlp.fc2",
}
# ResNet's kernels are large and would learn slowly. Batch normalisation undoes this scaling.
_RESNET_KERNEL_SCALE = 1 / 3
_CONVNEXT_RATE_FACTOR, _LAYER_RATE_DECAY = 0.27, 0.85
_TRANSFORMER_RATE_WIDTH = 77  # divided by a transformer's width, gives its last block's rate factor


def identify_encoder(path: Path) -> Encoder:
    with translate_decoder_errors(f"the weights in {path}"), safe_open(path, "pt") as file:
        shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    for encoder in Encoder:
        if encoder.value in shapes.items():
            return encoder
    raise CoronaryMGMError(
        f"{path}: expected the weights of one of {', '.join(Encoder.__members__)}"
    )


def create_pretrained_network(path: Path) -> nn.Module:
    """Return a new network whose encoder has the weights in the file `path`."""
    encoder = identify_encoder(path)
    with translate_decoder_errors(f"the {encoder.name} weights in {path}"):
        weights = load_file(path)
        if encoder is Encoder.CONVNEXT_TINY:
            teacher = ConvNextTeacher()
            names = filter(_is_convnext_weight, state := teacher.state_dict())
            teacher.load_state_dict(state | {name: weights[name] for name in names})
            return teacher
        network = VesselNetwork(replace(_SHAPES[encoder], extra_heads=True))
        if encoder is Encoder.RESNET_18:
            _load_resnet(network, weights)
        else:
            _load_dinov2(network.transformer, weights)
        return network


def _is_convnext_weight(name: str) -> bool:
    return name.startswith(("stem.", "stages."))


def _convert_rgb_kernel(kernel: Tensor) -> Tensor:
    """Return a first convolution's `kernel` for our two input channels."""
    return kernel.sum(1, True).expand(-1, 2, -1, -1) / 2


def _load_resnet(network: VesselNetwork, weights: dict[str, Tensor]) -> None:
    weights["conv1.weight"] = _convert_rgb_kernel(weights["conv1.weight"])
    for name, weight in weights.items():
        if weight.ndim == 4 or name.endswith("running_mean"):
            weights[name] = weight * _RESNET_KERNEL_SCALE
        elif name.endswith("running_var"):
            weights[name] = weight * _RESNET_KERNEL_SCALE**2
    for level in network.encoder[: len(RESNET_WIDTHS)]:
        level.load_state_dict({name: weights[name] for name in level.state_dict()})


def _load_dinov2(transformer: VisionTransformer, weights: dict[str, Tensor]) -> None:
    """Load as many blocks as `transformer` has, from weights with Hugging Face's names."""
    positions, patches = (
        weights["embeddings.position_embeddings"],
        "embeddings.patch_embeddings.projection",
    )
    position_grid = positions[:, 1:].mT.unflatten(2, (round(positions.shape[1] ** 0.5), -1))
    state = {
        "patches.weight": _convert_rgb_kernel(weights[f"{patches}.weight"]),
        "patches.bias": weights[f"{patches}.bias"],
        "positions": F.interpolate(position_grid, POSITION_GRID_SIZE, mode="bicubic"),
        "class_token": weights["embeddings.cls_token"][0, 0] + positions[0, 0],
    }
    for index in range(len(transformer.blocks)):
        source, target = f"encoder.layer.{index}", f"blocks.{index}"
        for number, kind in ((1, "weight"), (2, "bias")):
            state[f"{target}.scale{number}"] = weights[f"{source}.layer_scale{number}.lambda1"]
            state[f"{target}.qkv.{kind}"] = torch.cat(
                [
                    weights[f"{source}.attention.attention.{part}.{kind}"]
                    for part in ("query", "key", "value")
                ]
            )
            for module, source_module in _DINOV2_MODULES.items():
                state[f"{target}.{module}.{kind}"] = weights[f"{source}.{source_module}.{kind}"]
    transformer.load_state_dict(transformer.state_dict() | state)


def compute_rate_factors(network: nn.Module) -> dict[str, float]:
    """Return the learning rate's factor for each weight of a DINOv2 or ConvNeXt encoder."""
    names = [name for name, _ in network.named_parameters()]
    factors = dict.fromkeys(filter(_is_convnext_weight, names), _CONVNEXT_RATE_FACTOR)
    if isinstance(network, VesselNetwork) and (block_count := network.shape.transformer_blocks):
        for name in names:
            if name.startswith("transformer.") and "_maps." not in name:
                block = re.search(r"blocks\.(\d+)", name)
                depth = block_count - 1 - int(block[1]) if block else block_count
                width = network.shape.transformer_width
                factors[name] = _LAYER_RATE_DECAY**depth * _TRANSFORMER_RATE_WIDTH / width
        factors["transformer.from_maps.weight"] = 2 / 3  # starts at zero, so Muon would be abrupt
    return factors


def copy_with_extra_heads(source: VesselNetwork) -> VesselNetwork:
    """Return a copy of `source`, with new lesion and image class heads if it had none."""
    network = VesselNetwork(replace(source.shape, extra_heads=True))
    network.load_state_dict(source.state_dict(), strict=False)
    network.thresholds = dict(source.thresholds)
    return network
