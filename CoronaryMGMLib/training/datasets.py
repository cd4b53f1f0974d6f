"""Labelled cases, from a folder in COCO form or from images with `.seg.nrrd` files."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
from scipy import ndimage
from skimage.segmentation import expand_labels
from tqdm import tqdm

from ..anatomy import LABEL_COUNT
from ..angiogram import Angiogram
from ..errors import CoronaryMGMError
from ..reading import find_inputs, open_cine, read_angiogram, read_mask
from ..reading.inputs import get_stem
from ..reading.masks import SegmentationFile
from ..storage.given_masks import is_untouched_result
from ..storage.inputs import get_requested_name
from ..storage.result_files import get_case_name, read_result_json
from .coco import LESION, CocoFrame, read_coco

_T = TypeVar("_T")


@dataclass(frozen=True)
class AnnotatedFrame:
    """A frame and what its annotation says, in its own grid. A mask is None where it says nothing.

    `labels` holds labels and partial labels. `whole` is every vessel, and `focus` the vessels that
    the view shows best, which are all that ARCADE annotates.
    """

    name: str
    angiogram: Angiogram
    labels: np.ndarray
    whole: np.ndarray | None = None
    focus: np.ndarray | None = None
    lesions: np.ndarray | None = None
    regions: Sequence[tuple[int, np.ndarray]] = ()  # each annotation of a COCO set, with its code

    @property
    def is_named_by_artery(self) -> bool:
        return bool(self.labels.max() >= LABEL_COUNT)

    @property
    def marked(self) -> np.ndarray:
        masks = (self.labels, self.whole, self.focus, self.lesions)
        return np.asarray(np.any([mask for mask in masks if mask is not None], 0))


def read_cases(directory: Path) -> Iterator[AnnotatedFrame]:
    """The cases of a data set that have any annotation, one at a time."""
    return map_cases(directory, lambda case: case)


def map_cases(
    directory: Path, convert: Callable[[AnnotatedFrame], _T], map_function: Callable = map
) -> Iterator[_T]:
    """Each of `read_cases` as `convert` makes it, in the processes that `map_function` uses."""
    if not directory.is_dir():
        raise CoronaryMGMError(f"{directory}: no such directory")
    readers = _list_coco_readers(directory) or _list_corrected_readers(directory)

    def read(item: tuple[str, Callable[[], AnnotatedFrame]]) -> list[_T]:
        try:
            case = item[1]()
        except CoronaryMGMError as error:
            raise CoronaryMGMError(f"{item[0]}: {error}") from error
        return [convert(case)] if case.marked.any() else []

    has_cases = False
    for results in tqdm(map_function(read, readers.items()), "cases", len(readers), disable=None):
        has_cases |= bool(results)
        yield from results
    if not has_cases:
        raise CoronaryMGMError(
            f"{directory}: no labelled cases; expected images with COCO annotations, "
            "or images that each have a <stem>.seg.nrrd"
        )


def read_named_cases(directory: Path) -> Iterator[AnnotatedFrame]:
    """Those of `read_cases` whose vessels have names."""
    cases = (case for case in read_cases(directory) if case.labels.any())
    if not (first := next(cases, None)):
        raise CoronaryMGMError(f"{directory}: no case has named vessels")
    return chain([first], cases)


def read_unlabelled_frames(paths: Sequence[Path]) -> Iterator[AnnotatedFrame]:
    """Yield the key frame of each angiogram in `paths`, with no annotation."""
    for path in find_inputs(paths) if paths else ():
        angiogram = read_angiogram(path)
        yield AnnotatedFrame(get_stem(path), angiogram, np.zeros(angiogram.pixels.shape, np.uint8))


def _list_coco_readers(directory: Path) -> dict[str, Callable[[], AnnotatedFrame]]:
    """Frames that no file lists count too, if `vessels/` has a mask for them."""
    frames = read_coco(directory)
    masks = {mask.stem: mask for mask in directory.glob("vessels/[!.]*.png")}
    if not (frames or masks):
        masks = {mask.stem: mask for mask in directory.glob("masks/[!.]*.png")}
    for image in sorted(directory.glob("images/[!.]*")):
        if image.stem in masks:
            frames.setdefault(image, CocoFrame())
    return {
        str(path.relative_to(directory)).removeprefix("images/"): partial(
            _read_coco_case, path, frame, masks.get(path.stem)
        )
        for path, frame in frames.items()
    }


def _read_coco_case(path: Path, frame: CocoFrame, vessels: Path | None) -> AnnotatedFrame:
    angiogram = read_angiogram(path)
    labels, lesions = (
        np.zeros(angiogram.pixels.shape, np.uint8),
        np.zeros(angiogram.pixels.shape, bool),
    )
    for code, region in (regions := frame.decode_regions(labels.shape)):
        if code == LESION:
            lesions |= region
        else:
            labels[region] = code
    # Hairline gaps between polygons would give the segment boundaries away.
    gaps = ndimage.grey_closing(labels > 0, 3) & (labels == 0)
    labels[gaps] = expand_labels(labels, 2)[gaps]
    whole = None if vessels is None else read_mask(vessels, labels.shape, 0)
    focus = labels > 0 if 0 < labels.max() < LABEL_COUNT and whole is None else None
    return AnnotatedFrame(
        path.stem, angiogram, labels, whole, focus, lesions if lesions.any() else None, regions
    )


def _list_corrected_readers(directory: Path) -> dict[str, Callable[[], AnnotatedFrame]]:
    """A frame's own file counts if a user has corrected it, or if the run has no other."""
    by_stem: dict[str, list[Path]] = defaultdict(list)
    for path in find_inputs([directory]):
        by_stem[get_requested_name(path)].append(path)
    fingerprint = cache(lambda path: open_cine(path).compute_fingerprint())
    readers: dict[str, Callable[[], AnnotatedFrame]] = {}
    for path in sorted(directory.rglob("*.seg.nrrd"), key=lambda path: (len(path.name), path)):
        name, parts = path.name.removesuffix(".seg.nrrd"), path.relative_to(directory).parts
        if name.endswith((".own", ".run")) or any(part.startswith(".") for part in parts):
            continue
        main = path.with_name(f"{get_case_name(name)}.seg.nrrd")
        if main != path and main.exists() and is_untouched_result(path):
            continue
        file = SegmentationFile(path)
        if not (image := _find_angiogram(file, get_case_name(name), by_stem, fingerprint)):
            print(f"{path}: skipped, since it matches no single angiogram", file=sys.stderr)
            continue
        report = read_result_json(path.parent, name) or {}
        frame = report.get("frame") if file.frame is None else file.frame
        key = f"{image.relative_to(directory)}" + f", frame {frame}" * bool(frame)
        if key not in readers or not is_untouched_result(path):
            readers[key] = partial(
                _read_corrected_case, image, frame, file, report.get("extent") != "focus"
            )
    return readers


def _find_angiogram(
    file: SegmentationFile, case: str, by_stem: dict[str, list[Path]], fingerprint: Callable
) -> Path | None:
    """That with the pixels that the file names, or else the only one of its name, or beside it."""
    named = by_stem.get(case) or by_stem.get(re.sub(r"-[0-9a-f]{8}$", "", case), [])
    for path in (*named, *chain(*by_stem.values())) if file.case else ():
        with suppress(CoronaryMGMError):
            if fingerprint(path) == file.case:
                return path
    # Before 0.3.0, inputs that shared a stem were named after their folder too.
    named = named or [
        path
        for path in chain(*by_stem.values())
        if f"{path.parent.name}_{path.name}".replace(".", "_") == case
    ]
    siblings = [path for path in named if path.parent == file.path.parent]
    return candidates[0] if len(candidates := siblings or named) == 1 else None


def _read_corrected_case(
    image: Path, frame: int | None, file: SegmentationFile, whole: bool
) -> AnnotatedFrame:
    angiogram = read_angiogram(image, frame)
    labels = file.read_labels(angiogram.pixels.shape, angiogram.frame)
    masks = (labels > 0, None) if whole else (None, labels > 0)
    return AnnotatedFrame(get_stem(image), angiogram, labels, *masks)
