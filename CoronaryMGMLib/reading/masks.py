"""Vessel masks and corrected segmentations."""

from __future__ import annotations

import re
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np

from ..anatomy import (
    CASE_TAG,
    COMPUTED_TAG,
    FRAME_TAG,
    get_tagged_segment,
    identify_segment,
    to_colour,
)
from ..errors import CoronaryMGMError
from ..results.corrections import Corrections
from ..results.edits import DrawnSegment, compute_region_checksum, is_unnamed, read_drawing
from .inputs import translate_decoder_errors
from .mask_pictures import check_vessel_mask, read_mask_picture
from .pictures import PICTURE_SUFFIXES
from .volumes import read_nrrd_frames, read_placement


def find_mask(directory: Path, stem: str) -> Path | None:
    suffixes = (".png", ".seg.nrrd", *PICTURE_SUFFIXES)
    paths = (directory / f"{stem}{suffix}" for suffix in (*suffixes, *map(str.upper, suffixes)))
    return next((path for path in paths if path.is_file()), None)


def is_segmentation(path: Path) -> bool:
    return path.suffix.lower() == ".nrrd"


def _create_size_error(
    path: Path, actual_shape: tuple[int, ...], shape: tuple[int, ...]
) -> CoronaryMGMError:
    return CoronaryMGMError(
        f"the mask {path.name} is {actual_shape[1]} x {actual_shape[0]} pixels, "
        f"but the frame is {shape[1]} x {shape[0]}"
    )


class SegmentationFile:
    """A `.seg.nrrd` file, which Slicer may have cropped to what is painted.

    With the `placement` of its frame, its axes may run another way than the frame's.
    """

    def __init__(self, path: Path, placement: np.ndarray | None = None) -> None:
        self.path, self._placement = path, placement
        with translate_decoder_errors(f"the segmentation {path.name}"):
            self._frames, self._header = read_nrrd_frames(path, min_side=1)
            self._header |= _read_segment_names(path)
            offset = self._header.get("Segmentation_ReferenceImageExtentOffset", "0 0 0")
            self._column, self._row, self._first_frame = map(int, offset.split())
            # The image that it was drawn on: a matrix of 16 numbers, then the extent.
            geometry_match = re.search(
                r"Reference image geometry\|([^|]+)",
                self._header.get("Segmentation_ConversionParameters", ""),
            )
            extent = (
                [int(part) for part in geometry_match[1].split(";")[16:22]]
                if geometry_match
                else []
            )
            sizes = np.subtract(extent[1::2], extent[::2])[::-1] + 1
            self.shape = tuple(sizes.tolist()) if extent else self._frames.shape[:3]
            self._fields = [
                {
                    name[len(prefix) :]: x
                    for name, x in self._header.items()
                    if name.startswith(prefix)
                }
                for key in self._header
                if (prefix := key.removesuffix("LabelValue")) != key
            ]
            self._tags = [
                dict(
                    tag.split(":", 1)
                    for tag in segment_fields.get("Tags", "").split("|")
                    if ":" in tag
                )
                for segment_fields in self._fields
            ]
        self._is_result = any(map(get_tagged_segment, self._tags))

    def _get_tag(self, name: str) -> str | None:
        return next((tags[name] for tags in self._tags if name in tags), None)

    @property
    def case(self) -> str | None:
        """The hash of the pixels that it was made for, if it says."""
        return self._get_tag(CASE_TAG)

    @property
    def frame(self) -> int | None:
        """The frame that it belongs to: its most painted slice, or the one that it records."""
        if self.shape[0] > 1:
            return int(np.count_nonzero(self._frames, (1, 2, 3)).argmax()) + self._first_frame
        name_match = re.search(r"\.frame(\d{4})\.", self.path.name)
        recorded = (
            self._get_tag(FRAME_TAG)
            or self._header.get("CoronaryMGM_Frame")
            or (name_match and name_match[1])
        )
        return int(recorded) if recorded and recorded.isdecimal() else None

    def _resample_layers(self, shape: tuple[int, ...], frame: int) -> np.ndarray | None:
        """Return the layers resampled onto the frame, or None if the axes already agree."""
        if self._placement is None or "space directions" not in self._header:
            return None
        to_file = np.linalg.pinv(read_placement(self._header)) @ self._placement
        axes = to_file[1::-1, 1::-1]
        if np.array_equal(np.sign(axes.round(3)), np.eye(2)):
            return None
        points = (
            (np.moveaxis(np.indices(shape), 0, 2) @ axes.T + to_file[1::-1, 3]).round().astype(int)
        )
        is_inside = ((points >= 0) & (points < self._frames.shape[1:3])).all(2)
        if is_inside.sum() != prod(self._frames.shape[1:3]):
            raise CoronaryMGMError(
                f"the mask {self.path.name} has other axes than the frame, and does not lie over it"
            )
        index = frame - self._first_frame
        layers = np.zeros((*shape, self._frames.shape[3]), self._frames.dtype)
        if len(self._frames) == 1 or 0 <= index < len(self._frames):
            layers[is_inside] = self._frames[index * (len(self._frames) > 1)][
                tuple(points[is_inside].T)
            ]
        return layers

    def _read_layers(self, shape: tuple[int, ...], frame: int) -> np.ndarray:
        """Return (rows, columns, layers) of the only slice, or of that of `frame`."""
        if (reoriented := self._resample_layers(shape, frame)) is not None:
            return reoriented
        row, column, first = self._row, self._column, self._first_frame
        if self.shape[1:] != shape:
            # Results before 0.3.0 had no reference geometry, so Slicer saves only their box.
            corner = np.add((row, column), self._frames.shape[1:3])
            if not (
                self._is_result and not self.case and (corner <= shape).all() and (row or column)
            ):
                raise _create_size_error(self.path, self.shape[1:], shape)
        elif self.shape == self._frames.shape[:3]:
            row = column = first = 0
        index = frame - first if self.shape[0] > 1 else 0
        plane = (
            self._frames[index]
            if 0 <= index < len(self._frames)
            else np.zeros_like(self._frames[0])
        )
        margins = ((max(row, 0), shape[0]), (max(column, 0), shape[1]), (0, 0))
        return np.pad(plane[max(-row, 0) :, max(-column, 0) :], margins)[: shape[0], : shape[1]]

    def _read_segments(self, shape: tuple[int, ...], frame: int) -> list[DrawnSegment]:
        with translate_decoder_errors(f"the segmentation {self.path.name}"):
            layers = self._read_layers(shape, frame)
            return [
                DrawnSegment(
                    fields.get("Name", ""),
                    tags,
                    to_colour(map(float, fields.get("Color", "0.5 0.5 0.5").split())),
                    layers[..., int(fields.get("Layer", 0))] == int(fields["LabelValue"]),
                )
                for fields, tags in zip(self._fields, self._tags, strict=True)
            ]

    def _read_drawing(self, segments: list[DrawnSegment], shape: tuple[int, ...]) -> Corrections:
        computed_labels = np.zeros(shape, np.uint8)
        for segment in segments:
            if (vessel := get_tagged_segment(segment.tags)) and COMPUTED_TAG in segment.tags:
                computed_labels[
                    segment.region
                    & (segment.tags[COMPUTED_TAG] == compute_region_checksum(segment.region))
                ] = vessel.label
        return read_drawing(segments, computed_labels)

    def read_mask(self, shape: tuple[int, ...], frame: int) -> np.ndarray:
        """Return all painted pixels, except the user's non-vessel segments in a result."""
        if self._is_result:
            return self._read_drawing(self._read_segments(shape, frame), shape).mask_edits > 0
        return np.asarray(self._read_layers(shape, frame).any(2))

    def read_labels(self, shape: tuple[int, ...], frame: int) -> np.ndarray:
        segments = self._read_segments(shape, frame)
        for segment in (
            segment for segment in segments if not identify_segment(segment.name, segment.tags)
        ):
            if segment.region.any() and (is_unnamed(segment.name) or not self._is_result):
                raise CoronaryMGMError(
                    f"the segment '{segment.name}' has no SYNTAX name; "
                    "name it like '7', 'mLAD' or 'Other'"
                )
        return self._read_drawing(segments, shape).pins

    def read_corrections(self, shape: tuple[int, ...], frame: int) -> Corrections | None:
        """Return the segment names as corrections, or None if none has been edited."""
        segments = self._read_segments(shape, frame)
        drawing = self._read_drawing(segments, shape)
        is_unedited = all(
            (vessel := get_tagged_segment(segment.tags))
            and segment.name == vessel.title
            and identify_segment(segment.name, segment.tags) is vessel
            and segment.tags.get(COMPUTED_TAG) == compute_region_checksum(segment.region)
            for segment in segments
        )
        if is_unedited or not drawing.pins.any():
            return None
        user_segments = drawing.user_segments if self._is_result else {}
        return replace(drawing, mask_edits=np.zeros(shape, np.int8), user_segments=user_segments)


def _read_segment_names(path: Path) -> dict[str, str]:
    """Return the name fields as UTF-8, as Slicer writes them. pynrrd drops non-ASCII."""
    head = re.split(rb"\r?\n\r?\n", path.read_bytes(), maxsplit=1)[0].decode(errors="replace")
    return dict(re.findall(r"^(Segment\d+_Name):=([^\r\n]*)", head, re.MULTILINE))


def read_mask(
    path: Path, shape: tuple[int, ...], frame: int = 0, placement: np.ndarray | None = None
) -> np.ndarray:
    """Return the foreground of an image file, or the vessels of a segmentation."""
    with translate_decoder_errors(f"the mask {path.name}"):
        if is_segmentation(path):
            mask = SegmentationFile(path, placement).read_mask(shape, frame)
        else:
            mask = read_mask_picture(path)
    if mask.shape != shape:
        raise _create_size_error(path, mask.shape, shape)
    if not mask.any():
        raise CoronaryMGMError(f"the mask {path.name} is empty")
    check_vessel_mask(mask, f"the mask {path.name}")
    return np.asarray(mask)


def read_masks(
    path: Path, shape: tuple[int, ...], placement: np.ndarray | None = None
) -> dict[int, np.ndarray]:
    """Return the non-empty masks by frame of a segmentation of a cine of `shape`."""
    segmentation = SegmentationFile(path, placement) if is_segmentation(path) else None
    if not segmentation or segmentation.shape[0] != shape[0]:
        raise CoronaryMGMError(
            f"the mask {path.name} must be a segmentation of all {shape[0]} frames, "
            "or else choose one frame"
        )
    masks = ((frame, segmentation.read_mask(shape[1:], frame)) for frame in range(shape[0]))
    return {frame: mask for frame, mask in masks if mask.any()}


def read_labels(path: Path, shape: tuple[int, ...], frame: int = 0) -> np.ndarray:
    """Return the label map of a `.seg.nrrd` file."""
    return SegmentationFile(path).read_labels(shape, frame)
