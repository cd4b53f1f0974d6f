"""The working grid: every frame is analysed with square pixels, 512 on its longer side."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy import ndimage

from ..angiogram import Angiogram
from .pose import POSES, Pose
from .surround import BLACK_FRACTION, find_angiogram_box

WORKING_SIDE = 512
Margins = tuple[tuple[int, int], tuple[int, int]]


@dataclass(frozen=True)
class Grid:
    """Converts between an input's own pixel grid, of `shape`, and the working grid.

    The working grid covers the input less its `margins`: (top, bottom) and (left, right). It
    undoes the input's `pose`, its `inverted` polarity, and a `pixel_aspect` (height over width).
    """

    shape: tuple[int, ...]
    margins: Margins = ((0, 0), (0, 0))
    pose: Pose = POSES[0]
    inverted: bool = False
    pixel_aspect: float = 1.0

    @staticmethod
    def from_angiogram(
        angiogram: Angiogram, vessels: np.ndarray | None = None, inverted: bool = False
    ) -> Grid:
        """Return the grid of `from_pixels`, with the angiogram's pixel aspect ratio."""
        grid = Grid.from_pixels(angiogram.pixels, vessels, inverted)
        return replace(grid, pixel_aspect=angiogram.pixel_aspect)

    @staticmethod
    def from_pixels(
        pixels: np.ndarray, vessels: np.ndarray | None = None, inverted: bool = False
    ) -> Grid:
        """Return the grid that excludes a surround and a black border, but none of `vessels`."""
        grid = Grid(pixels.shape, inverted=inverted)
        pixels = grid.normalize_polarity(pixels)
        if box := find_angiogram_box(pixels):
            is_inside = np.zeros(pixels.shape, bool)
            is_inside[box] = True
            grid = grid._fit_margins(is_inside, vessels, pixels[box].shape)
        outer_shape = grid.field
        for _ in range(2):  # inside a black border, the collimator's edge is the darkest region
            if (is_exposed := _find_exposed_pixels(grid.crop(pixels))) is None:
                break
            grid = grid._fit_margins(grid.pad(is_exposed), vessels, outer_shape)
        return grid

    def _fit_margins(
        self, region: np.ndarray, vessels: np.ndarray | None, outer_shape: tuple[int, ...]
    ) -> Grid:
        """Return the grid round `region` and `vessels`, unless that is small in `outer_shape`."""
        region = region if vessels is None else region | vessels
        spans = [np.flatnonzero(region.any(axis)) for axis in (1, 0)]
        if min(map(len, spans)) < max(outer_shape) / 4:
            return self
        (top, bottom), (left, right) = (
            (int(span[0]), int(side - 1 - span[-1]))
            for span, side in zip(spans, self.shape, strict=True)
        )
        return replace(self, margins=((top, bottom), (left, right)))

    @property
    def field(self) -> tuple[int, ...]:
        """The shape within the margins."""
        return tuple(side - sum(both) for side, both in zip(self.shape, self.margins, strict=True))

    @property
    def corner(self) -> tuple[int, int]:
        return self.margins[0][0], self.margins[1][0]

    @property
    def upright_field(self) -> tuple[int, ...]:
        return self.field[:: -1 if self.pose.quarter_turns % 2 else 1]

    @property
    def working_shape(self) -> tuple[int, int]:
        extent = np.multiply(self.field, (self.pixel_aspect, 1)) @ np.abs(self.pose.matrix)
        rows, columns = (max(1, round(side * WORKING_SIDE / extent.max())) for side in extent)
        return rows, columns

    @property
    def scale(self) -> np.ndarray:
        """Input pixels per working pixel, down and across."""
        return np.divide(self.upright_field, self.working_shape)

    def to_input(self, points: np.ndarray) -> np.ndarray:
        centred = (points + 0.5) * self.scale - np.divide(self.upright_field, 2)
        return np.asarray(
            centred @ self.pose.matrix.T + np.divide(self.field, 2) - 0.5 + self.corner
        )

    def to_working(self, points: np.ndarray) -> np.ndarray:
        centred = (points - self.corner + 0.5 - np.divide(self.field, 2)) @ self.pose.matrix
        return np.asarray((centred + np.divide(self.upright_field, 2)) / self.scale - 0.5)

    def crop(self, plane: np.ndarray) -> np.ndarray:
        """Return `plane` without the margins, upright."""
        (top, left), (rows, columns) = self.corner, self.field
        return self.pose.undo(plane[top : top + rows, left : left + columns])

    def pad(self, plane: np.ndarray) -> np.ndarray:
        return np.pad(self.pose.apply(plane), self.margins)

    def normalize_polarity(self, pixels: np.ndarray) -> np.ndarray:
        if not self.inverted:
            return pixels
        # White is the top of the bit depth, or else the brightest pixel.
        brightest = float(pixels.max())
        white = 2 ** np.ceil(np.log2(brightest + 1)) - 1 if brightest > 1 else brightest
        return np.asarray(np.float32(white) - pixels, np.float32)

    def resample_intensities(self, pixels: np.ndarray) -> np.ndarray:
        """Return the working frame in the input's intensities. Downsampling uses Lanczos."""
        field = self.crop(self.normalize_polarity(pixels))
        if (np.array(field.shape) <= self.working_shape).all():
            return resize_plane(field, self.working_shape)
        image = Image.fromarray(field.astype(np.float32))
        small = image.resize(self.working_shape[::-1], Image.Resampling.LANCZOS)
        return np.asarray(small).clip(float(field.min()), float(field.max()))

    def compute_working_frame(self, pixels: np.ndarray) -> np.ndarray:
        """Return the working frame, from 0 to 1 whatever the input's bit depth."""
        frame = self.resample_intensities(pixels)
        return (frame - frame.min()) / (np.ptp(frame) or np.float32(1))

    def resample_mask(self, mask: np.ndarray) -> np.ndarray:
        """Return the working mask. It is empty only if `mask` is."""
        cover = resize_plane(self.crop(mask), self.working_shape)
        return np.asarray((cover > 0) & (cover >= 0.4 * cover.max()))

    def resample_labels(self, labels: np.ndarray) -> np.ndarray:
        return _resize_labels(self.crop(labels), self.working_shape)

    def restore_labels(self, labels: np.ndarray) -> np.ndarray:
        return self.pad(_resize_labels(labels, self.upright_field))


def _find_exposed_pixels(pixels: np.ndarray) -> np.ndarray | None:
    """Return the mask of non-black pixels, without text; None if no edge is mostly black."""
    minimum = float(pixels.min())
    is_exposed = pixels > minimum + BLACK_FRACTION * (float(pixels.max()) - minimum)
    edges = is_exposed[0], is_exposed[-1], is_exposed[:, 0], is_exposed[:, -1]
    if min(edge.mean() for edge in edges) > 0.5:
        return None
    return np.asarray(ndimage.grey_opening(is_exposed, 3 + 2 * (max(pixels.shape) // 128)))


def _resize_labels(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.array(Image.fromarray(labels).resize((shape[1], shape[0]), Image.Resampling.NEAREST))


def resize_plane(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample bilinearly, with antialiasing when downsampling."""
    image = Image.fromarray(plane.astype(np.float32))
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))
