"""DICOM display shutters (PS3.3 C.7.6.11), which hide the pixels outside a region."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw
from pydicom import Dataset

from .dicom_header import get_frame_header, get_numbers

_EDGES = ("UpperHorizontal", "LowerHorizontal", "LeftVertical", "RightVertical")
_MIN_VISIBLE_FRACTION = 0.1
_MAX_OVERSHOOT = 1.05  # of the frame's size; a larger coordinate predates a resize


def _compute_region(
    header: Dataset, shutter_shape: str, shape: tuple[int, ...]
) -> np.ndarray | None:
    """Return the mask inside one shutter, or None if its attributes do not fit `shape`."""
    rows, columns = np.ogrid[1 : shape[0] + 1, 1 : shape[1] + 1]
    limits = _MAX_OVERSHOOT * np.array(shape)
    if shutter_shape == "RECTANGULAR":
        edges = [value for edge in _EDGES for value in get_numbers(header, f"Shutter{edge}Edge")]
        if len(edges) == 4 and (edges[1::2] <= limits).all():
            top, bottom, left, right = edges
            return np.asarray(
                (rows >= top) & (rows <= bottom) & (columns >= left) & (columns <= right)
            )
    elif shutter_shape == "CIRCULAR":
        centre = get_numbers(header, "CenterOfCircularShutter")
        radius = get_numbers(header, "RadiusOfCircularShutter")
        if len(centre) == 2 and radius and (np.abs(centre / limits - 0.5) < 0.15).all():
            return np.asarray(np.hypot(rows - centre[0], columns - centre[1]) <= radius[0])
    elif shutter_shape == "POLYGONAL":
        values = get_numbers(header, "VerticesOfThePolygonalShutter")
        vertices = np.reshape(values[: len(values) // 2 * 2], (-1, 2))
        if len(vertices) >= 3 and (vertices <= limits).all():
            image = Image.new("1", (shape[1], shape[0]))
            ImageDraw.Draw(image).polygon((vertices[:, ::-1] - 1).ravel().tolist(), 1)
            return np.asarray(image)
    return None


def apply_shutter(pixels: np.ndarray, header: Dataset, frame: int) -> np.ndarray:
    """Return `pixels` with the darkest visible value outside the intersection of all shutters."""
    frame_header = get_frame_header(header, frame)
    regions = [
        region
        for shutter_shape in np.atleast_1d(frame_header.get("ShutterShape") or [])
        if (region := _compute_region(frame_header, shutter_shape, pixels.shape)) is not None
    ]
    if not regions:
        return pixels
    is_visible = np.all(regions, 0)
    if is_visible.mean() < _MIN_VISIBLE_FRACTION:
        return pixels
    return np.where(is_visible, pixels, pixels[is_visible].min())
