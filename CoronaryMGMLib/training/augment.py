"""Random changes of framing and of equipment, applied to whole batches on their own device.

Images are (batch, 1, size, size). No function synchronises a GPU with the host.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_MAX_ROTATION = 0.42  # radians
_JPEG_BLOCK_SIZE = 8


def resize_images(images: Tensor, size: int, mode: str = "bilinear") -> Tensor:
    return F.interpolate(images, (size, size), mode=mode)


def blur_images(images: Tensor, neighbour_weight: Tensor | float) -> Tensor:
    """Apply a separable kernel of three taps, whose outer taps are `neighbour_weight`."""
    padded, weight = F.pad(images, (1, 1, 1, 1), "replicate"), 2 * neighbour_weight
    rows = torch.lerp(padded[:, :, 1:-1], (padded[:, :, :-2] + padded[:, :, 2:]) / 2, weight)
    return torch.lerp(rows[..., 1:-1], (rows[..., :-2] + rows[..., 2:]) / 2, weight)


def warp_images(images: Tensor, grid: Tensor) -> Tensor:
    """Resample intensities or probabilities at `grid`, repeating the border."""
    return F.grid_sample(images.float(), grid, "bilinear", "border", False)


def warp_labels(labels: Tensor, grid: Tensor) -> Tensor:
    """Resample label maps at `grid`, with 0 outside."""
    return F.grid_sample(labels.float(), grid, "nearest", "zeros", False).to(torch.uint8)


@dataclass(frozen=True)
class Augmenter:
    """Draws parameters for each image from torch's generator, and for the batch from `rng`."""

    batch_size: int
    size: int
    device: torch.device
    rng: np.random.Generator

    def draw_uniform(self, low: float, high: float, channel_count: int = 1) -> Tensor:
        values = torch.rand(self.batch_size, channel_count, 1, 1, device=self.device)
        return low + (high - low) * values

    def draw_normal(self, deviation: float, channel_count: int = 1, size: int = 1) -> Tensor:
        shape = self.batch_size, channel_count, size, size
        return deviation * torch.randn(shape, device=self.device)

    def draw_gate(self, probability: Tensor | float) -> Tensor:
        """Return 1 for each image with this `probability`, and else 0."""
        return (self.draw_uniform(0, 1) < probability).float()

    def draw_field(self, deviation: float) -> Tensor:
        """Return a smooth random field for each image."""
        knots = self.draw_normal(deviation, size=4)
        return resize_images(resize_images(knots, 16, "bicubic"), self.size)

    def _compute_coordinates(self) -> tuple[Tensor, Tensor]:
        """Return x and y of the pixel centres, from -1 to 1, broadcastable to the images."""
        axis = (torch.arange(self.size, device=self.device) + 0.5) * (2 / self.size) - 1
        return axis.view(1, 1, 1, -1), axis.view(1, 1, -1, 1)

    def draw_grid(self) -> Tensor:
        """Return a (batch, size, size, 2) sampling grid: affine, with a bend and a ripple."""
        zoom = self.draw_uniform(math.log(0.74), math.log(1.35)).exp()
        zoom = zoom * (1 + 0.5 * self.draw_gate(0.12))
        angle = self.draw_uniform(-_MAX_ROTATION, _MAX_ROTATION)
        x, y = self._compute_coordinates()
        linear_x, linear_y = self.draw_normal(0.08, 4).split(2, 1)
        square_x, product, square_y = self.draw_normal(0.05, 6).split(2, 1)
        offsets = x * (linear_x + x * square_x) + y * (linear_y + x * product + y * square_y)
        u, v = x + offsets[:, :1], y + offsets[:, 1:]
        grid = torch.cat([angle.cos() * u - angle.sin() * v, angle.sin() * u + angle.cos() * v], 1)
        shift = (1 - 1 / zoom).clamp(min=0.18) * self.draw_uniform(-1, 1, 2)
        knots = self.draw_normal(1, 2, 6) * self.draw_uniform(0, 0.045)
        ripple = resize_images(resize_images(knots, 32, "bicubic"), self.size)
        return (grid / zoom + shift + ripple).permute(0, 2, 3, 1)

    def draw_shutter(self) -> Tensor:
        """Return the open part of a round or a rectangular collimator. Most images have none."""
        x, y = self._compute_coordinates()
        radius = self.draw_uniform(1, 1.3) + self.draw_gate(0.93)
        edges = self.draw_uniform(0.8, 1.02, 4) + self.draw_gate(0.93)
        top, bottom, left, right = edges.split(1, 1)
        return (x * x + y * y < radius**2) & (y > -top) & (y < bottom) & (x > -left) & (x < right)

    def vary_equipment(self, frames: Tensor) -> Tensor:
        """Change resolution, gamma, shading, local contrast, sharpness and noise."""
        frames = torch.lerp(frames, self._reduce_resolution(frames), self.draw_gate(0.18))
        frames = frames.clamp(1e-3, 1.5) ** self.draw_normal(0.3).exp()
        shading = self.draw_field(0.1) + self.draw_field(0.42) * self.draw_gate(0.17)
        frames = frames * shading.exp()
        detail = frames - resize_images(F.avg_pool2d(frames, 32), self.size)
        local_spread = resize_images(F.avg_pool2d(detail.abs(), 64), self.size)
        equalised = 0.5 + 0.08 * detail / (local_spread + 0.02)
        frames = torch.lerp(frames, equalised, self.draw_uniform(0.2, 0.9) * self.draw_gate(0.25))
        white_level = (frames.mean((2, 3), True) + 2 * frames.amax((2, 3), True)) / 3
        frames = (frames / white_level.clamp(min=0.003)).clamp(0, 1.25)
        frames = blur_images(frames, self.draw_uniform(0.1, 0.33) * self.draw_gate(0.3))
        noise = torch.randn_like(frames) * self.draw_uniform(0, 0.2) ** 2 * self.draw_gate(0.65)
        is_correlated = self.draw_gate(0.5)
        frames = frames + blur_images(noise, 0.25 * is_correlated) * (1 + is_correlated)
        sharpening = self.draw_uniform(0, 1.5) * self.draw_gate(0.2)
        return torch.lerp(frames, blur_images(blur_images(frames, 0.3), 0.3), -sharpening)

    def _reduce_resolution(self, frames: Tensor) -> Tensor:
        size = round(self.size / self.rng.uniform(1.2, 2.6))
        coarse = F.interpolate(frames, (size, size), mode="bilinear", antialias=True)
        coarse = blur_images(coarse, self.draw_uniform(0, 0.25))
        noise = torch.randn_like(coarse) * self.draw_uniform(0, 0.03) * self.draw_gate(0.6)
        return resize_images(coarse + noise, self.size)

    def compress_frames(self, frames: Tensor) -> Tensor:
        """Quantise the block cosine transform of a sixth of the frames, as JPEG does."""
        index = torch.arange(_JPEG_BLOCK_SIZE, device=self.device)
        basis = (math.pi / _JPEG_BLOCK_SIZE * index[:, None] * (index + 0.5)).cos() / 2
        basis[0] /= math.sqrt(2)
        frequencies = (index[:, None] + index)[:, None]
        steps = (10 + 5 * frequencies + frequencies**2 / 4) / 255
        steps = steps * self.draw_uniform(0.4, 1.2)[..., None] ** 2
        blocks = frames[:, 0].unflatten(2, (-1, len(index))).unflatten(1, (-1, len(index)))
        coefficients = torch.einsum("ui,brick,vk->brucv", basis, blocks, basis)
        coefficients = (coefficients / steps).round() * steps
        blocks = torch.einsum("ui,brucv,vk->brick", basis, coefficients, basis)
        return torch.lerp(frames, blocks.reshape(frames.shape), self.draw_gate(1 / 6))
