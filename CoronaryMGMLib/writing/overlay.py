"""The frame with coloured, named segments and numbered lesions."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..anatomy import SEGMENTS
from ..imaging.pose import POSES, Pose
from ..results.captions import get_caption_size, lay_out_captions
from ..results.labelling import Labelling

PALETTE = np.array([(0, 0, 0), *(segment.colour for segment in SEGMENTS)], np.uint8)


@cache
def load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def to_uint8(pixels: np.ndarray) -> np.ndarray:
    """Return a frame of any bit depth as 8-bit grey."""
    pixels = pixels.astype(np.float32)
    return np.asarray((pixels - pixels.min()) * (255 / (np.ptp(pixels) or 1))).astype(np.uint8)


def _undo_pose(labelling: Labelling, pose: Pose) -> Labelling:
    def undo_points(points: np.ndarray) -> np.ndarray:
        return pose.undo_points(points, labelling.labels.shape)

    lesion_points = undo_points(
        np.reshape([(x.row, x.column) for x in labelling.lesions], (-1, 2))
    ).tolist()
    if (spacing := labelling.spacing) and pose.quarter_turns % 2:
        spacing = replace(spacing, row_mm=spacing.column_mm, column_mm=spacing.row_mm)
    return replace(
        labelling,
        spacing=spacing,
        labels=pose.undo(labelling.labels),
        nodes=tuple(replace(node, points=undo_points(node.points)) for node in labelling.nodes),
        lesions=tuple(
            replace(
                lesion,
                row=row,
                column=column,
                contour=lesion.contour
                and replace(
                    lesion.contour,
                    centres=undo_points(lesion.contour.centres),
                    normals=lesion.contour.normals @ pose.matrix,
                ),
            )
            for lesion, (row, column) in zip(labelling.lesions, lesion_points, strict=True)
        ),
    )


class Overlay:
    """Draws a frame that is stored in `pose` upright, as are its `image` and `labelling`."""

    def __init__(self, pixels: np.ndarray, labelling: Labelling, pose: Pose = POSES[0]) -> None:
        self.labelling = labelling if pose == POSES[0] else _undo_pose(labelling, pose)
        self.image, self._size = (
            Image.fromarray(pose.undo(to_uint8(pixels))),
            get_caption_size(labelling),
        )
        self._captions = lay_out_captions(self.labelling)
        labels, width = self.labelling.labels, 1 + self._size // 28
        self._vessel_indices = rows, columns = labels.nonzero()
        steps = width * np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
        self._neighbour_indices = (
            np.clip(rows + steps[:, :1], 0, len(labels) - 1),
            np.clip(columns + steps[:, 1:], 0, labels.shape[1] - 1),
        )

    def draw_filled(self) -> Image.Image:
        colours, vessel_labels = (
            np.array(self.image.convert("RGB")),
            self.labelling.labels[self._vessel_indices],
        )
        colours[self._vessel_indices] = (
            0.4 * colours[self._vessel_indices] + 0.6 * PALETTE[vessel_labels]
        )
        return self._draw_captions(colours)

    def draw_outlined(self) -> Image.Image:
        """The line runs outside the vessel, and leaves the lumen as it is."""
        colours, labels = np.array(self.image.convert("RGB")), self.labelling.labels
        outside = labels[self._neighbour_indices] == 0
        vessel_labels = np.broadcast_to(labels[self._vessel_indices], outside.shape)[outside]
        colours[self._neighbour_indices[0][outside], self._neighbour_indices[1][outside]] = PALETTE[
            vessel_labels
        ]
        return self._draw_captions(colours)

    def _draw_captions(self, colours: np.ndarray) -> Image.Image:
        labels, size = self.labelling.labels, self._size
        vessel_labels, neighbour_labels = (
            labels[self._vessel_indices],
            labels[self._neighbour_indices],
        )
        border = (
            (neighbour_labels != vessel_labels)
            & (PALETTE[neighbour_labels] == PALETTE[vessel_labels]).all(2)
        ).any(0)
        colours[self._vessel_indices[0][border], self._vessel_indices[1][border]] = 255
        image = Image.fromarray(colours)
        canvas = ImageDraw.Draw(image)

        def draw_text(centre: np.ndarray, text: str, colour: tuple[int, ...]) -> None:
            edge = max(1, size // 8)
            position = tuple(centre[::-1].tolist())
            canvas.text(
                position,
                text,
                colour,
                load_font(size),
                "mm",
                stroke_width=edge,
                stroke_fill="black",
            )

        for summary, anchor, centre in self._captions:
            line = [*anchor[::-1], *((anchor + 2 * centre) / 3)[::-1]]
            canvas.line(line, summary.segment.colour, 1 + size // 28)
        for summary, _, centre in self._captions:
            draw_text(
                centre, summary.caption, tuple((x + 255) // 2 for x in summary.segment.colour)
            )
        for lesion in self.labelling.lesions:
            if contour := lesion.contour:
                is_measured = np.isfinite(contour.diameters)
                for edge_points in contour.compute_edges(contour.diameters)[:, is_measured, ::-1]:
                    canvas.point(edge_points.round().ravel().tolist(), (255, 255, 50))
            centre = np.array([lesion.row, lesion.column])
            canvas.ellipse(
                [*(centre[::-1] - size), *(centre[::-1] + size)], None, "white", 1 + size // 14
            )
            draw_text(centre - 1.25 * size, str(lesion.number), (255, 255, 255))
        return image
