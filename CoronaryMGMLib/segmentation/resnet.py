"""The first four levels of ResNet-18 (He et al., 2016), with its usual weight names."""

from __future__ import annotations

from collections import OrderedDict

from torch import Tensor, nn
from torch.nn import functional as F

RESNET_WIDTHS = (64, 64, 128, 256)


class _BasicBlock(nn.Module):
    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, width, 3, width // in_channels, 1, bias=False)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(width), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential()
        if width != in_channels:
            self.downsample.extend(
                [nn.Conv2d(in_channels, width, 1, 2, bias=False), nn.BatchNorm2d(width)]
            )

    def forward(self, maps: Tensor) -> Tensor:
        inner = F.relu(self.bn1(self.conv1(maps)), inplace=True)
        return F.relu(self.bn2(self.conv2(inner)) + self.downsample(maps), inplace=True)


def _build_named_sequence(**parts: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(parts))


def _build_layer(in_channels: int, width: int) -> nn.Sequential:
    return nn.Sequential(_BasicBlock(in_channels, width), _BasicBlock(width, width))


def build_resnet_levels() -> list[nn.Module]:
    """Each halves the resolution. The first takes two channels, not ImageNet's three."""
    stem = nn.Conv2d(2, 64, 7, 2, 3, bias=False)
    return [
        _build_named_sequence(conv1=stem, bn1=nn.BatchNorm2d(64), relu=nn.ReLU(inplace=True)),
        _build_named_sequence(pool=nn.MaxPool2d(3, 2, 1), layer1=_build_layer(64, 64)),
        _build_named_sequence(layer2=_build_layer(64, 128)),
        _build_named_sequence(layer3=_build_layer(128, 256)),
    ]
