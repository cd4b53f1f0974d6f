"""A vision transformer with the layout of DINOv2 (Oquab et al., 2024), for the coarsest level."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

PATCH_SIZE = 14
POSITION_GRID_SIZE = 24
_HEAD_WIDTH = 64
_MAX_DROP_PROBABILITY = 0.15  # of stochastic depth, in the last block


def _resize(maps: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(maps, size, mode="bilinear")


class _Block(nn.Module):
    def __init__(self, width: int, drop_probability: float) -> None:
        super().__init__()
        self.drop_probability = drop_probability
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.qkv, self.projection = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.scale1, self.scale2 = (nn.Parameter(torch.full((width,), 0.1)) for _ in range(2))

    def _add_branch(self, tokens: Tensor, branch: Tensor, scale: Tensor) -> Tensor:
        """Return a residual sum with layer scale and, in training, stochastic depth."""
        if self.training:
            is_kept = torch.rand(len(tokens), 1, 1, device=tokens.device) >= self.drop_probability
            scale = scale * is_kept / (1 - self.drop_probability)
        return torch.addcmul(tokens, branch, scale)

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.qkv(self.norm1(tokens)).unflatten(2, (3, -1, _HEAD_WIDTH))
        attended = F.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4))
        branch = self.projection(attended.transpose(1, 2).flatten(2))
        tokens = self._add_branch(tokens, branch, self.scale1)
        return self._add_branch(tokens, self.fc2(F.gelu(self.fc1(self.norm2(tokens)))), self.scale2)


class VisionTransformer(nn.Module):
    """Adds global context to a convolutional encoder's maps.

    It has `token_ratio` tokens for each cell of the maps, along each axis.
    """

    def __init__(self, map_width: int, width: int, block_count: int, token_ratio: float) -> None:
        super().__init__()
        self.token_ratio = token_ratio
        self.patches = nn.Conv2d(2, width, PATCH_SIZE, PATCH_SIZE)
        self.positions = nn.Parameter(0.02 * torch.randn(1, width, *[POSITION_GRID_SIZE] * 2))
        self.class_token = nn.Parameter(torch.zeros(width))
        self.blocks = nn.Sequential(
            *(
                _Block(width, _MAX_DROP_PROBABILITY * index / block_count)
                for index in range(block_count)
            )
        )
        self.from_maps = nn.Conv2d(map_width, width, 1, bias=False)
        self.to_maps = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, map_width))
        nn.init.zeros_(self.from_maps.weight)

    def forward(self, images: Tensor, maps: Tensor) -> Tensor:
        """`images` is (batch, 2, rows, columns). The result has the shape of `maps`."""
        grid = [round(side * self.token_ratio) for side in maps.shape[2:]]
        patches = self.patches(_resize(images, [PATCH_SIZE * side for side in grid]))
        tokens = patches + 0.1 * self.from_maps(_resize(maps, grid)) + _resize(self.positions, grid)
        tokens = tokens.flatten(2).mT
        tokens = self.blocks(torch.cat([self.class_token.expand(len(tokens), 1, -1), tokens], 1))
        context = self.to_maps(tokens[:, 1:]).mT.unflatten(2, grid)
        return maps + 2 * _resize(context, maps.shape[2:]).to(maps.dtype)
