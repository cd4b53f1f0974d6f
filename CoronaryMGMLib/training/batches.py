"""Draws augmented batches for the image network, with no data loader."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..imaging.pose import POSES
from ..segmentation.network import INVERTED, MIRRORED, NO_TREE, SEGMENT_STRIDE, SEVERAL_VIEWS
from ..tensors import to_tensor
from .arrays import (
    ATTENUATION,
    ATTENUATION_OFFSET,
    ATTENUATION_SCALE,
    FIRST_MASK,
    FOCUS,
    FRAME,
    TrainingArrays,
)
from .augment import Augmenter, resize_images, warp_images, warp_labels
from .narrowing import LIGHT_OFFSET
from .samples import SampleKind

_KIND_WEIGHTS = np.array([22, 12, 14, 5, 3])  # the relative frequency of each `SampleKind`
_ROWS_PER_INVALID_IMAGE = 7
_MONTAGE_LAYOUTS = ((1, 2), (1, 2), (2, 1), (2, 2))
_MAX_MONTAGE_VIEWS = 4


class Batch(NamedTuple):
    frames: Tensor  # (batch, 1, size, size)
    masks: Tensor  # (batch, 4, size, size): WHOLE, FOCUS, LESIONS and CENTRELINES
    has_mask: Tensor  # (batch, 3)
    codes: Tensor  # (batch, size / 4, size / 4) partial labels
    soft_labels: Tensor  # (batch, segment, size / 4, size / 4); 0 where the teachers give none
    image_classes: Tensor  # (batch,)


class BatchSampler:
    """The first rows of a batch are real frames made invalid: turned, inverted or tiled."""

    def __init__(
        self,
        arrays: TrainingArrays,
        batch_size: int,
        device: torch.device,
        excluded_fold: int | None = None,
    ) -> None:
        self._arrays, self._batch_size, self._device = arrays, batch_size, device
        is_real = arrays.kinds < SampleKind.PHANTOM
        weights = arrays.weights * ~(is_real & (arrays.folds == excluded_fold))
        totals = np.bincount(arrays.kinds, weights)[arrays.kinds]
        self._weights = _KIND_WEIGHTS[arrays.kinds] * weights / totals.clip(1e-9)
        self._real_weights = self._weights * is_real
        self._invalid_count = round(batch_size / _ROWS_PER_INVALID_IMAGE)

    def _draw_indices(self, rng: np.random.Generator) -> np.ndarray:
        real_count = self._invalid_count + _MAX_MONTAGE_VIEWS
        draws = (self._real_weights, real_count), (self._weights, self._batch_size - real_count)
        return np.concatenate(
            [rng.choice(len(weights), count, p=weights / weights.sum()) for weights, count in draws]
        )

    def _gather_rows(self, tensor: Tensor, indices: np.ndarray) -> Tensor:
        rows = tensor[to_tensor(indices).to(tensor.device, non_blocking=True)]
        return rows.to(self._device, non_blocking=True)

    def _draw_rows(self, tensor: Tensor, augmenter: Augmenter) -> Tensor:
        indices = augmenter.rng.integers(len(tensor), size=self._batch_size)
        return resize_images(self._gather_rows(tensor, indices).float(), augmenter.size)

    def _vary_anatomy(self, planes: Tensor, augmenter: Augmenter) -> Tensor:
        """Return the frames with their contrast agent faded and another background blended in."""
        fade = (0.12 + augmenter.draw_field(0.3)).clamp(-0.4, 0.5) * augmenter.draw_gate(0.3)
        attenuation = (planes[:, ATTENUATION, None] - ATTENUATION_OFFSET) / ATTENUATION_SCALE
        blend = augmenter.draw_uniform(-0.3, 0.8) * augmenter.draw_gate(0.35)
        backgrounds = self._draw_rows(self._arrays.backgrounds, augmenter)
        gain = (fade * attenuation + blend * backgrounds).exp()
        light = planes[:, FRAME, None] / 255 + LIGHT_OFFSET
        return light * gain - LIGHT_OFFSET * gain.clamp(max=1)

    def draw_batch(self, size: int, rng: np.random.Generator) -> Batch:
        arrays, indices = self._arrays, self._draw_indices(rng)
        augmenter = Augmenter(self._batch_size, size, self._device, rng)
        grid, kinds = augmenter.draw_grid(), self._gather_rows(to_tensor(arrays.kinds), indices)
        planes = warp_images(self._gather_rows(arrays.planes, indices), grid)
        devices, text = (self._draw_rows(arrays.overlays, augmenter) / 255).split(1, 1)
        devices = devices.flip([axis for axis in (2, 3) if rng.random() < 0.5])
        is_synthetic = (kinds >= SampleKind.PHANTOM).view(-1, 1, 1, 1)
        transmission = 1 + (devices - 1) * augmenter.draw_gate(0.2 + 0.3 * is_synthetic)
        frames = augmenter.vary_equipment(self._vary_anatomy(planes, augmenter) * transmission)

        is_visible = (grid.abs().amax(3)[:, None] < 1) & augmenter.draw_shutter()
        dark_fill = augmenter.draw_uniform(0, 0.15)
        fill = frames.mean((2, 3), True).lerp(dark_fill, augmenter.draw_gate(0.5))
        frames = torch.where(is_visible, frames, fill)
        frames = frames.lerp(augmenter.draw_gate(0.7), text * augmenter.draw_gate(0.05))

        coarse_grid = F.avg_pool2d(grid.permute(0, 3, 1, 2), SEGMENT_STRIDE).permute(0, 2, 3, 1)
        centres = slice(SEGMENT_STRIDE // 2, None, SEGMENT_STRIDE)
        is_cell_visible = is_visible[:, :, centres, centres]
        codes = warp_labels(self._gather_rows(arrays.codes, indices), coarse_grid)
        soft_labels = (self._gather_rows(arrays.soft_labels, indices) / 255) ** 2
        batch = Batch(
            augmenter.compress_frames(frames),
            planes[:, FIRST_MASK:] / 255 * is_visible,
            self._gather_rows(arrays.has_mask, indices),
            (codes * is_cell_visible)[:, 0].long(),
            warp_images(soft_labels, coarse_grid) * is_cell_visible,
            NO_TREE * (kinds == SampleKind.TREELESS),
        )
        for row in range(self._invalid_count):
            self._invalidate_row(batch, row, rng)
        return batch

    def _invalidate_row(self, batch: Batch, row: int, rng: np.random.Generator) -> None:
        """Turn, mirror, invert or tile a row in place. Only a mirrored row keeps its labels."""
        defect = rng.choice(["mirror", "pose", "polarity", "montage"], p=[0.4, 0.45, 0.07, 0.08])
        if defect == "mirror":
            # A mirror image is the projection from the opposite side. Such rows teach the left
            # lateral view, which the annotated sets lack.
            for planes in (batch.frames, batch.masks, batch.codes, batch.soft_labels):
                planes[row] = planes[row].flip(-1)
            batch.image_classes[row].fill_(MIRRORED)
            return
        is_posed = defect == "pose" or rng.random() < 0.15
        image_class = int(rng.integers(1, len(POSES))) if is_posed else 0
        pose = POSES[image_class]
        for planes in (batch.frames, batch.masks):
            mirrored = planes[row].flip(2) if pose.mirrored else planes[row].clone()
            planes[row] = mirrored.rot90(pose.quarter_turns, (1, 2))
        if defect == "polarity":
            batch.frames[row], image_class = batch.frames[row].max() - batch.frames[row], INVERTED
        elif defect == "montage":
            batch.frames[row] = _tile_views(batch.frames[self._invalid_count :], rng)
            image_class = SEVERAL_VIEWS
        batch.has_mask[row, FOCUS if defect == "pose" else slice(None)].fill_(False)
        batch.codes[row].zero_()
        batch.soft_labels[row].zero_()
        batch.image_classes[row].fill_(image_class)


def _tile_views(frames: Tensor, rng: np.random.Generator) -> Tensor:
    """Return the first two or four frames as one, which they fill or span."""
    size, layout = frames.shape[-1], _MONTAGE_LAYOUTS[rng.integers(len(_MONTAGE_LAYOUTS))]
    views = frames[: layout[0] * layout[1]].unflatten(0, layout)
    montage = torch.cat([torch.cat(row.unbind(), 2) for row in views], 1)
    if rng.random() < 0.7:
        top, left = (size * (2 - count) // 2 for count in layout)
        montage = F.pad(montage - montage.mean(), (left, left, top, top)) + montage.mean()
    return resize_images(montage[None], size, "area")[0]
