"""The mask file that `--masks` gives a case, and the segment names that a reader has set in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import CoronaryMGMError
from ..imaging.cine import Cine
from ..reading.masks import SegmentationFile, find_mask, is_segmentation, read_mask, read_masks
from ..results.case_result import CaseOptions
from ..results.corrections import CaseCorrections
from .atomic import compute_file_hash
from .cases import CaseId, normalize_case_name
from .input_plan import PlannedInput
from .result_files import list_unmodified_files, read_summary
from .result_store import ResultStore


def _find_mask_by_hash(mask_directory: Path, case: CaseId) -> Path | None:
    return find_mask(mask_directory, case.long_name) or find_mask(mask_directory, case.pixels)


def find_shared_stems(mask_directory: Path | None, plan: Sequence[PlannedInput]) -> list[bool]:
    """Return whether each input shares its stem with other pixels that have no mask by hash."""
    pixels_by_stem, stems = defaultdict(set), []
    for planned in plan:
        case = planned.requested_case if mask_directory and planned.case else None
        stems.append(case and normalize_case_name(case.name))
        if mask_directory and case and not _find_mask_by_hash(mask_directory, case):
            pixels_by_stem[stems[-1]].add(case.pixels)
    return [len(pixels_by_stem[stem]) > 1 for stem in stems]


def find_case_mask(
    mask_directory: Path, planned: PlannedInput, store: ResultStore, is_shared: bool
) -> Path:
    """Return the mask named by the case's hash, or else by the stem if that is unambiguous.

    `is_shared` says that another input has the same stem and no mask named by its hash. A renamed
    input also finds the mask with its case's name.
    """
    case = planned.requested_case
    if path := _find_mask_by_hash(mask_directory, case):
        return path
    if not (path := find_mask(mask_directory, case.name)):
        if planned.case and (path := find_mask(mask_directory, planned.case.name)):
            return path
        raise CoronaryMGMError(
            f"no mask {case.name}.png or {case.name}.seg.nrrd in {mask_directory}"
        )
    mask_pixels = SegmentationFile(path).case if is_segmentation(path) else None
    other = read_summary(store.path, case.name)
    belongs_to_other = (
        other is not None
        and other.pixels not in (None, case.pixels)
        and (other.pixels == mask_pixels or other.mask == compute_file_hash(path))
    )
    if mask_pixels != case.pixels and (is_shared or belongs_to_other):
        raise CoronaryMGMError(
            f"the mask {path.name} may be that of another input named {case.name}; "
            f"name this one's {path.name.replace(case.name, case.long_name, 1)}"
        )
    return path


def is_untouched_result(path: Path) -> bool:
    """Return whether the segmentation `path` is an unmodified result with no name set by a user."""
    name = path.name.removesuffix(".seg.nrrd")
    summary = read_summary(path.parent, name)
    return bool(
        summary
        and path.name in list_unmodified_files(path.parent, name)
        and not any(segment.set_by_user for segment in summary.segments)
    )


def add_mask_file(options: CaseOptions, cine: Cine, path: Path) -> CaseOptions:
    """Return `options` with the masks and names in `path`, and the frame that they apply to."""
    file = SegmentationFile(path, cine.read_frame().placement) if is_segmentation(path) else None
    mask_frame = file.frame if file else None
    key = cine.read_frame(mask_frame if options.frame is None else options.frame)
    if options.all_frames and cine.count > 1:
        masks = read_masks(path, (cine.count, *key.pixels.shape), key.placement)
    elif file and file.shape[0] == 1 and mask_frame not in (None, key.frame) and cine.count > 1:
        raise CoronaryMGMError(
            f"the mask {path.name} is of frame {mask_frame}, not of frame {key.frame}"
        )
    else:
        masks = {key.frame: read_mask(path, key.pixels.shape, key.frame, key.placement)}
    names = {}
    if file and not is_untouched_result(path):
        names = {frame: file.read_corrections(mask.shape, frame) for frame, mask in masks.items()}
    return replace(
        options,
        frame=key.frame,
        masks=masks,
        mask_corrections=CaseCorrections({frame: value for frame, value in names.items() if value}),
        mask_hash=compute_file_hash(path),
    )
