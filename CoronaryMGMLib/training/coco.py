"""Annotations in COCO form, as ARCADE, CVAT, Label Studio and Roboflow lay them out."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unicodedata import normalize
from urllib.parse import unquote

import numpy as np
from pycocotools import mask as rle

from ..anatomy import find_segment
from ..errors import CoronaryMGMError
from ..imaging.grid import resize_plane
from ..reading.inputs import translate_decoder_errors
from .partial_labels import CALLED, IN_ARTERY

LESION = 255  # the code of a stenosis
_CODES = {name.casefold(): code for name, code in (IN_ARTERY | CALLED).items()} | {
    "stenosis": LESION
}


@dataclass
class CocoFrame:
    """`size` is the rows and columns that the annotations were drawn for, if the file says."""

    size: tuple[int, ...] = ()
    shapes: list[tuple[int, Any]] = field(default_factory=list)

    def decode_regions(self, shape: tuple[int, ...]) -> list[tuple[int, np.ndarray]]:
        """Each annotation's code and pixels, in a frame of this `shape`."""
        with translate_decoder_errors("its annotation"):
            regions = [
                (code, _decode_segmentation(segmentation, self.size or shape, shape))
                for code, segmentation in self.shapes
            ]
        return [(code, region) for code, region in regions if region.any()]


def _compute_scale(size: tuple[int, ...], shape: tuple[int, ...]) -> float:
    row_scale, column_scale = np.divide(shape, size)
    if abs(row_scale / column_scale - 1) > 0.01:
        raise CoronaryMGMError(
            f"its annotation is for {size[1]} x {size[0]} pixels, "
            f"but the image has {shape[1]} x {shape[0]}"
        )
    return float(row_scale)


def _decode_segmentation(
    segmentation: Any, size: tuple[int, ...], shape: tuple[int, ...]
) -> np.ndarray:
    if isinstance(segmentation, dict):
        _compute_scale(stored_size := tuple(segmentation["size"]), shape)
        if isinstance(segmentation["counts"], list):
            segmentation = rle.frPyObjects(segmentation, *stored_size)
        return resize_plane(rle.decode(segmentation), shape) > 0.5
    polygons = [
        np.array(polygon, float) * _compute_scale(size, shape)
        for polygon in segmentation
        if len(polygon) >= 6
    ]
    if not polygons:
        return np.zeros(shape, bool)
    # pycocotools walks each edge pixel by pixel, so a wild point would fill the memory.
    if not (np.abs(np.concatenate(polygons)) <= 2 * max(shape)).all():
        raise ValueError("a polygon has a point far outside the frame")
    return np.asarray(
        rle.decode(rle.merge(rle.frPyObjects([x.tolist() for x in polygons], *shape))) > 0
    )


def _parse_category(name: str, path: Path, by_artery: bool) -> int:
    """Where other categories are arteries, 'PDA' is one too, and not the right one's short name."""
    segment, artery = find_segment(name), _CODES.get(name.strip().casefold())
    if segment and not (by_artery and artery and segment.artery != "Other"):
        return segment.label
    if artery:
        return artery
    raise CoronaryMGMError(
        f"{path}: the category '{name}' is not a SYNTAX segment such as '7', 'mLAD', "
        "'Left main (5)' or 'Other', an artery such as 'LAD' or 'OM', or 'stenosis'"
    )


def _find_image(name: str, path: Path, by_name: dict[str, list[Path]]) -> Path:
    """The file that has most of the given path, and of those the nearest to the annotations."""
    parts = unquote(name).replace("\\", "/").split("/")

    def compute_match_score(image: Path) -> tuple[int, ...]:
        shared = sum(image.parts[-n:] == tuple(parts[-n:]) for n in range(1, len(parts) + 1))
        subset = image.parent.name in (path.stem.removeprefix("instances_"), "images")
        return (
            shared,
            image.is_relative_to(path.parent),
            image.is_relative_to(path.parent.parent),
            subset,
            image.parent.name not in ("masks", "vessels"),
        )

    candidates = sorted(
        by_name.get(normalize("NFC", parts[-1])) or by_name.get(Path(name).name, []),
        key=compute_match_score,
        reverse=True,
    )
    if not candidates or (
        len(candidates) > 1
        and compute_match_score(candidates[0]) == compute_match_score(candidates[1])
    ):
        raise CoronaryMGMError(
            f"{path}: {'several images are' if candidates else 'no image is'} named {name}"
        )
    return candidates[0]


def read_coco(directory: Path) -> dict[Path, CocoFrame]:
    """Every annotation file in or under the folder, by image."""
    by_name, frames = defaultdict(list), defaultdict[Path, CocoFrame](CocoFrame)
    files = [
        x
        for x in sorted(directory.rglob("*"))
        if not any(p.startswith((".", "__MACOSX")) for p in x.relative_to(directory).parts)
    ]
    for file in files:
        by_name[normalize("NFC", file.name)].append(file)  # macOS spells accents apart
    for path in (file for file in files if file.suffix == ".json"):
        if path.parent.name != "annotations" and b'"categories"' not in path.read_bytes():
            continue
        with translate_decoder_errors(str(path)):
            coco = json.loads(path.read_bytes())
            if "annotations" not in coco:
                continue
            names = {str(entry["id"]): str(entry["name"]) for entry in coco["categories"]}
            by_artery = any(x.strip().upper() in CALLED for x in names.values())
            images = {
                str(x["id"]): frames[_find_image(x["file_name"], path, by_name)]
                for x in coco["images"]
            }
            for entry in coco["images"]:
                if entry.get("height") and entry.get("width"):
                    images[str(entry["id"])].size = int(entry["height"]), int(entry["width"])
            for entry in (entry for entry in coco["annotations"] if entry.get("segmentation")):
                code = _parse_category(names[str(entry["category_id"])], path, by_artery)
                images[str(entry["image_id"])].shapes.append((code, entry["segmentation"]))
    return dict(frames)
