"""Finding the angiogram inside a synthetic surround: a viewer's window, a slide or a flat border.

X-ray noise leaves no long run of equal pixels, and a rendered surround consists of such runs. The
angiogram is the largest region without them.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

Box = tuple[slice, slice]

_SEARCH_SIDE = 256  # samples along the longer side, at most twice this
_RUN_FRACTION = 1 / 20  # of the longer side: the shortest flat run, and the smallest image
_MIN_SURROUND_FRACTION = 0.05  # of the frame, flat and not black
_MIN_WINDOW_FRACTION = 0.25  # of the frame, flat and of any colour
_SECOND_VIEW_FRACTION = 0.4  # of the largest region's area; smaller regions are thumbnails
_EDGE_CONTRAST = 4  # of the step between neighbouring lines of the angiogram
BLACK_FRACTION = 0.02  # of the intensity range


def _get_stride(pixels: np.ndarray) -> int:
    return max(1, max(pixels.shape) // _SEARCH_SIDE)


def _find_flat_pixels(pixels: np.ndarray, run_length: int) -> np.ndarray:
    """Return the mask of horizontal and vertical runs of about `run_length` equal values."""
    is_flat = np.zeros(pixels.shape, bool)
    for plane, mask in ((pixels, is_flat), (pixels.T, is_flat.T)):
        is_equal = plane[:, 1:] == plane[:, :-1]
        is_centre = ndimage.minimum_filter1d(is_equal, run_length | 1, mode="constant")
        is_in_run = ndimage.maximum_filter1d(is_centre, run_length | 1)
        mask[:, 1:] |= is_in_run
        mask[:, :-1] |= is_in_run
    return is_flat


def _find_textured_box(is_flat: np.ndarray, min_side: int) -> Box | None:
    """Return the bounding box of the largest regions that are not flat, without text."""
    is_image = ndimage.grey_opening(~is_flat, min_side | 1)
    labels, region_count = ndimage.label(is_image)
    if not region_count:
        return None
    areas = np.bincount(labels.ravel())[1:]
    is_view = np.r_[False, areas >= _SECOND_VIEW_FRACTION * areas.max()]
    (box,) = ndimage.find_objects(is_view[labels].astype(np.uint8))
    return box[0], box[1]


def _snap_to_edges(pixels: np.ndarray, box: Box, depth: int) -> Box:
    """Move each side of `box` inwards to the innermost straight edge within `depth` lines."""
    spans = []
    for span, lines in zip(box, (pixels[box], pixels[box].T), strict=True):
        offsets = []
        for outer_lines in (lines[: 2 * depth], lines[::-1][: 2 * depth]):
            steps = np.median(np.abs(np.diff(outer_lines.astype(np.float32), axis=0)), axis=1)
            threshold = _EDGE_CONTRAST * max(np.median(steps[depth:]), 0.005 * np.ptp(outer_lines))
            offsets.append(int(np.flatnonzero(steps[:depth] > threshold).max(initial=-1)) + 1)
        spans.append(slice(span.start + offsets[0], span.stop - offsets[1]))
    return spans[0], spans[1]


def find_angiogram_box(pixels: np.ndarray) -> Box | None:
    """Return the angiogram's rows and columns, or None if it has no surround but black."""
    stride = _get_stride(pixels)
    samples = pixels[::stride, ::stride]
    minimum, value_range = float(samples.min()), float(samples.max()) - float(samples.min())
    run_length = round(_RUN_FRACTION * max(samples.shape))
    is_flat = _find_flat_pixels(samples, run_length)
    if is_flat.mean() < _MIN_SURROUND_FRACTION:
        return None
    if not (sample_box := _find_textured_box(is_flat, run_length)):
        return None
    is_outside = np.ones(samples.shape, bool)
    is_outside[sample_box] = False
    is_lit = is_outside & (samples > minimum + BLACK_FRACTION * value_range)
    has_coloured_surround = (is_lit & is_flat).mean() >= _MIN_SURROUND_FRACTION
    # A black window has only a toolbar or thumbnails, which are thicker than text.
    is_black_window = (is_outside & is_flat).mean() >= _MIN_WINDOW_FRACTION and (
        ndimage.minimum_filter(is_lit, 3).any()
    )
    if not (has_coloured_surround or is_black_window):
        return None
    rows, columns = (
        slice(max(0, (span.start - 1) * stride), min(side, (span.stop + 1) * stride))
        for span, side in zip(sample_box, pixels.shape, strict=True)
    )
    # Lossy compression disturbs the surround within one block of the angiogram.
    depth = min(16 + 2 * stride, min(pixels[rows, columns].shape) // 3)
    return _snap_to_edges(pixels, (rows, columns), depth)


def remove_surround(pixels: np.ndarray) -> np.ndarray:
    """Return `pixels` with a blank surround, and with no flat region brighter than the anatomy.

    The intensity range is then the angiogram's, and no text in the surround remains.
    """
    if box := find_angiogram_box(pixels):
        inside, pixels = pixels[box], np.full_like(pixels, pixels[box].min())
        pixels[box] = inside
    samples = pixels[:: _get_stride(pixels), :: _get_stride(pixels)]
    is_flat = _find_flat_pixels(samples, round(_RUN_FRACTION * max(samples.shape)))
    # The corners round a circular field are inside its box. Their runs shorten towards the circle.
    if not (is_flat & (samples == samples.max())).any():
        return pixels
    anatomy = samples[~ndimage.maximum_filter(samples == samples.max(), 3)]
    return np.minimum(pixels, anatomy.max()) if anatomy.size else pixels
