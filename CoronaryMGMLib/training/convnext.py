"""A teacher network: a U-Net on ConvNeXt-Tiny (Liu et al., 2022), with timm's weight names."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..anatomy import SEGMENTS
from ..options import EXTENTS
from ..segmentation.network import (
    Attention,
    DecoderBlock,
    Prediction,
    build_conv_block,
    normalise_frames,
)

_ENCODER_WIDTHS, _BLOCK_COUNTS = (96, 192, 384, 768), (3, 3, 9, 3)
_DECODER_WIDTHS = (32, 96, 160, 256, 384)
_DROP_PROBABILITY_PER_STAGE = 0.06


class _ChannelNorm(nn.LayerNorm):
    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class _Block(nn.Module):
    def __init__(self, width: int, drop_probability: float) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(width, width, 7, 1, 3, groups=width)
        self.norm, self.gamma = nn.LayerNorm(width, 1e-6), nn.Parameter(torch.ones(width))
        self.mlp = nn.ModuleDict(
            {"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)}
        )
        self.dropout = nn.Dropout(drop_probability)

    def forward(self, maps: Tensor) -> Tensor:
        tokens = self.norm(self.conv_dw(maps).permute(0, 2, 3, 1))
        branch = self.mlp["fc2"](F.gelu(self.mlp["fc1"](tokens)))
        scale = self.gamma * self.dropout(branch.new_ones(len(maps), 1, 1, 1))  # stochastic depth
        return maps + (branch * scale).permute(0, 3, 1, 2)


class _Stage(nn.Module):
    def __init__(self, index: int) -> None:
        super().__init__()
        width, self.downsample = _ENCODER_WIDTHS[index], nn.Sequential()
        if index:
            self.downsample.append(_ChannelNorm(width // 2, 1e-6))
            self.downsample.append(nn.Conv2d(width // 2, width, 2, 2))
        drop_probability = _DROP_PROBABILITY_PER_STAGE * index
        self.blocks = nn.Sequential(
            *(_Block(width, drop_probability) for _ in range(_BLOCK_COUNTS[index]))
        )

    def forward(self, maps: Tensor) -> Tensor:
        return self.blocks(self.downsample(maps))


class ConvNextTeacher(nn.Module):
    """The finest level comes from the frame, and the other four from the pretrained encoder."""

    def __init__(self) -> None:
        super().__init__()
        widths, stem_width = _DECODER_WIDTHS, _ENCODER_WIDTHS[0]
        self.stem = nn.Sequential(nn.Conv2d(3, stem_width, 4, 4), _ChannelNorm(stem_width, 1e-6))
        self.stages = nn.ModuleList(map(_Stage, range(len(_ENCODER_WIDTHS))))
        self.fine = nn.Sequential(
            build_conv_block(2, widths[0], 4, 2), build_conv_block(widths[0], widths[0])
        )
        self.skips = nn.ModuleList(
            nn.Sequential(
                _ChannelNorm(source, elementwise_affine=False), build_conv_block(source, target, 1)
            )
            for source, target in zip(_ENCODER_WIDTHS, widths[1:], strict=True)
        )
        self.attention = Attention(widths[-1], 4)
        self.decoder = nn.ModuleList(map(DecoderBlock, widths, widths[1:]))
        self.vessel_head = nn.Conv2d(widths[0], 4 * len(EXTENTS), 1)
        self.fine_head, self.coarse_head = (
            nn.Conv2d(widths[level], len(SEGMENTS) + 1, 1) for level in (1, 3)
        )

    def forward(self, frames: Tensor) -> Prediction:
        images = normalise_frames(frames).contiguous(memory_format=torch.channels_last)
        grey = images.mean(1, True).expand(-1, 3, -1, -1)
        maps = self.stem(grey.contiguous(memory_format=torch.channels_last))
        levels = [self.fine(images)]
        for stage, skip in zip(self.stages, self.skips, strict=True):
            levels.append(skip(maps := stage(maps)))
        levels[-1] = self.attention(levels[-1]).contiguous(memory_format=torch.channels_last)
        for level in reversed(range(len(self.decoder))):
            levels[level] = self.decoder[level]([levels[level]], levels[level + 1])
        coarse = F.interpolate(self.coarse_head(levels[3]), scale_factor=4.0, mode="bilinear")
        logits = self.fine_head(levels[1]) + coarse
        vessels = F.pixel_shuffle(self.vessel_head(levels[0]), 2)
        return Prediction(vessels - 3, logits[:, :-1], levels[1], logits[:, -1] - 5)
