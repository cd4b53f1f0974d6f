"""The image network: a U-Net or a feature-pyramid U-Net++, sized for a CPU."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..anatomy import SEGMENTS
from ..imaging.pose import POSES, Pose
from ..options import EXTENTS
from .resnet import RESNET_WIDTHS, build_resnet_levels
from .thresholds import Thresholds
from .transformer import VisionTransformer

SEGMENT_STRIDE = 4  # segment logits and features have a quarter of the frame's resolution
FEATURE_WIDTH = 48
# Image classes: one per pose, of which class 0 is upright, followed by these.
INVERTED, SEVERAL_VIEWS, NO_TREE, IMAGE_CLASS_COUNT = range(len(POSES), len(POSES) + 4)
MIRRORED = POSES.index(Pose(mirrored=True))


@dataclass(frozen=True)
class NetworkShape:
    """Channels per level, from half resolution down, and whether the skips are nested.

    With `resnet`, the encoder's first four levels are ResNet-18's. Models before format version 3
    lack the `extra_heads`, for lesions and for the image class. The last three fields describe a
    `VisionTransformer` on the coarsest level, if there is one.
    """

    widths: tuple[int, ...] = (16, 48, 80, 128, 160)
    nested: bool = False
    attention: int = 2
    resnet: bool = False
    extra_heads: bool = False
    transformer_width: int = 0
    transformer_blocks: int = 0
    token_ratio: float = 1.0


class Prediction(NamedTuple):
    vessels: Tensor  # (batch, extent, rows, columns) logits
    segments: Tensor  # (batch, segment, rows / 4, columns / 4) logits, given that it is a vessel
    features: Tensor  # (batch, FEATURE_WIDTH, rows / 4, columns / 4)
    lesions: Tensor | None = None  # (batch, rows / 4, columns / 4) logits
    image_class: Tensor | None = None  # (batch, IMAGE_CLASS_COUNT) logits


def build_conv_block(
    in_channels: int, out_channels: int, size: int = 3, stride: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, size, stride, (size - 1) // 2, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def _upsample(maps: Tensor, factor: int) -> Tensor:
    return F.interpolate(maps, scale_factor=float(factor)) if factor > 1 else maps


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = build_conv_block(width, width)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.conv(maps)


class Attention(nn.Module):
    """Self-attention with a learnt positional encoding, at the coarsest level."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.place = nn.Sequential(nn.Linear(2, width), nn.GELU(), nn.Linear(width, width))
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    width, 4, 2 * width, 0, batch_first=True, norm_first=True
                )
                for _ in range(layers)
            )
        )

    def forward(self, maps: Tensor) -> Tensor:
        axes = (torch.linspace(-3, 3, size, device=maps.device) for size in maps.shape[2:])
        tokens = maps.flatten(2).mT + self.place(torch.cartesian_prod(*axes))
        return self.layers(tokens).mT.unflatten(2, maps.shape[2:]).to(maps.dtype)


class DecoderBlock(nn.Module):
    """A decoder node: the skips of its level joined with the level below."""

    def __init__(self, width: int, below: int) -> None:
        super().__init__()
        self.lift = nn.Conv2d(below, width, 1, bias=False)
        self.conv = build_conv_block(width, width)

    def forward(self, skips: list[Tensor], below: Tensor) -> Tensor:
        # A sum in place of U-Net's concatenation halves the work on a CPU.
        joined = sum(skips, _upsample(self.lift(below), 2))
        return joined + self.conv(joined)


class VesselNetwork(nn.Module):
    """Predicts vessel and segment logits, and a feature map for the matcher.

    With `nested`, the decoder is U-Net++ (Zhou et al., 2018) and vessel heads at three scales
    are fused, as in FP-U-Net++. Otherwise it is a U-Net with one vessel head.
    """

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.shape, self.thresholds = shape, dict.fromkeys(EXTENTS, Thresholds())
        widths, depth = shape.widths, len(shape.widths)
        self.encoder = nn.ModuleList(
            build_resnet_levels() if shape.resnet else [build_conv_block(2, widths[0], 4, 2)]
        )
        encoded = (*RESNET_WIDTHS, *widths[len(RESNET_WIDTHS) :]) if shape.resnet else widths
        for level in range(len(self.encoder), depth):
            blocks = (_Residual(widths[level]) for _ in range(1 if level == 1 else 2))
            self.encoder.append(
                nn.Sequential(build_conv_block(encoded[level - 1], widths[level], 3, 2), *blocks)
            )
        self.skips = nn.ModuleList(
            nn.Identity()
            if encoded_width == decoder_width
            else build_conv_block(encoded_width, decoder_width, 1)
            for encoded_width, decoder_width in zip(encoded, widths, strict=True)
        )
        if shape.attention:
            self.encoder[-1].append(Attention(widths[-1], shape.attention))  # type: ignore[operator]
        if shape.transformer_blocks:
            self.transformer = VisionTransformer(
                widths[-1], shape.transformer_width, shape.transformer_blocks, shape.token_ratio
            )
        diagonals = range(1, depth) if shape.nested else [depth - 1]
        self.order = [level for last in diagonals for level in reversed(range(last))]
        self.decoder = nn.ModuleList(DecoderBlock(widths[i], widths[i + 1]) for i in self.order)
        self.vessel_heads = nn.ModuleList(
            nn.Conv2d(width, 4 * len(EXTENTS), 1) for width in widths[: 3 if shape.nested else 1]
        )
        self.pyramid = nn.ModuleList(nn.Conv2d(width, FEATURE_WIDTH, 1) for width in widths[1:4])
        self.name_head = nn.Conv2d(FEATURE_WIDTH, len(SEGMENTS), 1)
        if shape.extra_heads:
            self.lesion_layer, self.lesion_head = (
                build_conv_block(widths[1], 16),
                nn.Conv2d(16, 1, 1),
            )
            self.picture_head = nn.Sequential(
                nn.LayerNorm(widths[-1]), nn.Linear(widths[-1], IMAGE_CLASS_COUNT)
            )
        for weight in self.vessel_heads.parameters():
            nn.init.normal_(weight, std=0.01)

    def forward(self, frames: Tensor) -> Prediction:
        """`frames` is (batch, 1, rows, columns), with black at 0, with sides divisible by 32."""
        images = maps = normalise_frames(frames).contiguous(memory_format=torch.channels_last)
        levels: list[list[Tensor]] = []
        for block, skip in zip(self.encoder, self.skips, strict=True):
            maps = block(maps)
            levels.append([skip(maps)])
        if self.shape.transformer_blocks:
            maps = self.transformer(images, maps).contiguous(memory_format=torch.channels_last)
            levels[-1] = [maps]
        for level, merge in zip(self.order, self.decoder, strict=True):
            levels[level].append(merge(levels[level], levels[level + 1][-1]))
        last = [level[-1] for level in levels]
        vessels = F.pixel_shuffle(_fuse_heads(self.vessel_heads, last), 2)
        features = F.relu(_fuse_heads(self.pyramid, last[1:]))
        prediction = Prediction(vessels - 3, self.name_head(features), features)  # vessels are rare
        if not self.shape.extra_heads:
            return prediction
        return prediction._replace(
            lesions=self.lesion_head(self.lesion_layer(last[1]))[:, 0] - 5,
            image_class=self.picture_head(maps.mean((2, 3))),
        )


def fuse_batch_norm(network: VesselNetwork) -> VesselNetwork:
    """Return a copy for inference, with each batch normalisation fused into its convolution."""
    network = deepcopy(network).eval()
    for parent in list(network.modules()):
        convs, norms = (
            [name for name, child in parent.named_children() if isinstance(child, layer_type)]
            for layer_type in (nn.Conv2d, nn.BatchNorm2d)
        )
        for conv, norm in zip(convs, norms, strict=False):
            setattr(
                parent,
                conv,
                nn.utils.fuse_conv_bn_eval(getattr(parent, conv), getattr(parent, norm)),
            )
            setattr(parent, norm, nn.Identity())
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _fuse_heads(heads: nn.ModuleList, levels: list[Tensor]) -> Tensor:
    """Sum each head's output at the finest level's resolution."""
    outputs = [head(maps) for head, maps in zip(heads, levels, strict=False)]
    fused = outputs.pop()
    while outputs:
        fused = outputs.pop() + _upsample(fused, 2)
    return fused


def normalise_frames(frames: Tensor) -> Tensor:
    """Two channels that ignore brightness and contrast: the frame, and its local detail."""
    background = F.interpolate(F.avg_pool2d(frames, 32), frames.shape[2:], mode="bilinear")
    level = frames.mean((2, 3), keepdim=True)
    # In raw cines a vessel absorbs the same fraction of any background, so divide by it.
    detail = (frames - background) / (background.clamp(min=0) + 0.3 * level + 1e-6)
    channels = torch.cat([frames - level, detail], 1)
    return channels / (1.5 * channels.abs().mean((2, 3), keepdim=True) + 1e-6)
