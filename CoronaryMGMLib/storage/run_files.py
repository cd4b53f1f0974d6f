"""The additional output of `--all-frames`: a segmentation of all frames, and an animation."""

from __future__ import annotations

import io
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from ..imaging.cine import Cine
from ..results.labelling import Labelling
from ..writing.segmentation import write_run_segmentation

_ANIMATION_SIZE, _FRAME_DURATION_MS = 512, 100
_MAX_FULL_SIZE_FRAMES = 150  # a longer animation has half the size, as it is held in memory


class RunFiles:
    def __init__(self, cine: Cine) -> None:
        self._cine, self._labels, self._images = cine, dict[int, bytes](), list[Image.Image]()

    def add_frame(self, labelling: Labelling, overlay: Image.Image) -> None:
        self._labels[labelling.frame] = zlib.compress(labelling.labels.tobytes(), 1)
        side = _ANIMATION_SIZE // 2 if self._cine.count > _MAX_FULL_SIZE_FRAMES else _ANIMATION_SIZE
        self._images.append(overlay.reduce(-(-max(overlay.size) // side)))

    def write_segmentation(self, path: Path) -> None:
        first = self._cine.read(int(np.isfinite(self._cine.timeline.fill).argmax()))
        empty = np.zeros(first.pixels.shape, np.uint8)

        def get_labels(frame: int) -> np.ndarray:
            if frame not in self._labels:
                return empty
            return np.frombuffer(zlib.decompress(self._labels[frame]), np.uint8).reshape(
                empty.shape
            )

        write_run_segmentation(path, get_labels, self._cine.count, first.placement)

    def encode_animation(self) -> bytes:
        """Return the frames' overlays as an animated WebP image."""
        first, *rest = self._images
        options = {
            "save_all": True,
            "append_images": rest,
            "duration": _FRAME_DURATION_MS,
            "kmax": 1,
        }
        first.save(buffer := io.BytesIO(), "WEBP", quality=60, method=0, **options)
        return buffer.getvalue()
