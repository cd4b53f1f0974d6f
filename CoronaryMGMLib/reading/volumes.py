"""NRRD, NIfTI and MetaImage files, which are read whole."""

from __future__ import annotations

import re
from math import prod
from pathlib import Path

import numpy as np

from ..angiogram import (
    MAX_FRAMES,
    MAX_VALUES,
    MIN_SIDE,
    Angiogram,
    Spacing,
    check_size,
    compute_pixel_aspect,
    is_plausible_spacing,
)
from ..errors import CoronaryMGMError
from ..imaging.cine import Cine
from ..imaging.frames import refuse_3d_scan, to_grey

NRRD_SUFFIXES = (".nrrd", ".nhdr")
ITK_SUFFIXES = (".nii", ".nii.gz", ".mha", ".mhd")
DETACHED_HEADER_SUFFIXES = (".mhd", ".nhdr")


def _check_sizes(sizes: list[int], component_count: int, min_side: int | None) -> None:
    """Check `sizes`, columns first. With `min_side` None, the first axis may be time."""
    if len(sizes) not in (2, 3, 4) or (len(sizes) == 4 and min(sizes[2:]) > 1):
        raise CoronaryMGMError(f"it has {len(sizes)} dimensions; a frame has 2 and a run 3")
    if min_side is None and _may_be_time_first(sizes[0], sizes[1], prod(sizes[2:])):
        sizes = [prod(sizes[2:]), sizes[1], sizes[0]]
    check_size(sizes[1], sizes[0], prod(sizes[2:]), min_side or MIN_SIDE)
    if component_count * prod(sizes) > MAX_VALUES:
        raise CoronaryMGMError(f"such a file may hold {MAX_VALUES:,} values; use DICOM")


def _may_be_time_first(first: int, second: int, third: int) -> bool:
    """Return whether the last two axis sizes make a squarer frame than the first two."""
    return third >= MIN_SIDE and bool(abs(np.log(third / second)) < abs(np.log(first / second)))


def _is_time_first(frames: np.ndarray) -> bool:
    """Return whether the file's first axis, which is the columns of `frames`, is time.

    A Python array of (frames, rows, columns) is stored so by nibabel and pynrrd. Anatomy varies
    less over time than across a frame.
    """
    frame_count, row_count, column_count, _ = frames.shape
    if not _may_be_time_first(column_count, row_count, frame_count):
        return False
    samples = frames[:, :: 1 + row_count // 16, :, 0].astype(np.float32)
    return column_count < MIN_SIDE or bool(samples.var(2).mean() < samples.var(0).mean())


def read_nrrd_frames(path: Path, min_side: int | None = None) -> tuple[np.ndarray, dict]:
    """Return an NRRD file as (frames, rows, columns, components), and its header."""
    import nrrd  # Slicer lacks it until the first Apply, but reads DICOM headers before

    header = nrrd.read_header(str(path))
    sizes = [int(size) for size in header["sizes"]]
    kind = header.get("kinds", ["list" if len(sizes) > 2 and sizes[0] <= 4 else "domain"])[0]
    component_count = 1 if kind in ("domain", "space") else sizes.pop(0)
    _check_sizes(sizes, component_count, min_side)
    pixels = nrrd.read(str(path), index_order="C")[0]
    pixels = pixels.reshape(-1, sizes[1], sizes[0], component_count)
    is_sequence = path.name.lower().endswith(".seq.nrrd") or "axis 0 index type" in header
    if kind == "time" or (
        kind == "list" and (is_sequence or component_count > 4) and "Segment0_ID" not in header
    ):
        # Older versions of Slicer store time first.
        _check_sizes([*sizes, component_count][:4], 1, min_side or MIN_SIDE)
        pixels = np.moveaxis(pixels, 3, 0).reshape(-1, sizes[1], sizes[0], 1)
    return pixels, header


def read_placement(header: dict) -> np.ndarray:
    placement = np.eye(4)
    directions = np.asarray(header.get("space directions", np.eye(3)), float)
    directions = directions[np.isfinite(directions).all(1)][:3, :3]
    placement[: directions.shape[1], : len(directions)] = directions.T
    origin = header.get("space origin", [])[:3]
    placement[: len(origin), 3] = origin
    if header.get("space") in ("right-anterior-superior", "RAS"):
        placement[:2] *= -1
    return placement


def describe_volume_spacing(row_step: float, column_step: float, side: int) -> tuple[str, ...]:
    """Return the remark for a volume whose spacing looks like a calibration, but may not be one."""
    spacing = Spacing(row_step, column_step, "")
    if not (column_step and is_plausible_spacing(spacing, side)):
        return ()
    return (
        f"millimetres unknown: the volume's spacing of {spacing.mm:.3g} may hold at the detector, "
        "and it states no magnification",
    )


def _create_cine(frames: np.ndarray, origin_placement: np.ndarray, steps: np.ndarray) -> Cine:
    """`steps` is the spacing along the file's axes, which the placement may not include."""
    if _is_time_first(frames):
        frames, steps = frames.swapaxes(0, 2), steps[::-1]
        origin_placement = np.diag([*steps, 1.0])
    refuse_3d_scan(frames, steps[0], steps[2])
    aspect = compute_pixel_aspect(steps[1], steps[0])
    remarks = describe_volume_spacing(steps[1], steps[0], max(frames.shape[1:3]))

    def read(frame: int) -> Angiogram:
        placement = origin_placement.copy()
        placement[:, 3] += frame * placement[:, 2]
        pixels = np.ascontiguousarray(to_grey(frames[frame]))
        return Angiogram(pixels, None, None, frame, placement, remarks, aspect)

    return Cine(len(frames), read)


def _compute_steps(placement: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(placement[:3, :3], axis=0))


def open_nrrd(path: Path) -> Cine:
    frames, header = read_nrrd_frames(path)
    steps = _compute_steps(placement := read_placement(header))
    spacings = [step for step in header.get("spacings", ()) if step > 0][:2]
    steps[: len(spacings)] = spacings
    return _create_cine(frames, placement, steps)


def open_itk(path: Path) -> Cine:
    import SimpleITK  # it is slow to import

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    sizes, component_count = list(reader.GetSize()), reader.GetNumberOfComponents()
    _check_sizes(sizes, component_count, None)
    pixels = SimpleITK.GetArrayFromImage(reader.Execute())
    axes = (np.reshape(reader.GetDirection(), (len(sizes), -1)) * reader.GetSpacing())[:3, :3]
    placement = read_placement({"space directions": axes.T, "space origin": reader.GetOrigin()})
    frames = pixels.reshape(-1, sizes[1], sizes[0], component_count)
    return _create_cine(frames, placement, _compute_steps(placement))


def list_data_files(header: str) -> list[str]:
    """Return the names of the pixel files that the text of an .mhd or .nhdr `header` refers to."""
    match = re.search(r"^(?:ElementDataFile *=|data ?file:) *(.*?)\s*$", header, re.MULTILINE)
    if not match or match[1].upper() == "LOCAL":
        return []
    if match[1].split()[:1] == ["LIST"]:
        return [line.strip() for line in header[match.end() :].splitlines() if line.strip()]
    if series := re.fullmatch(r"(.*%\d*d.*?) +(-?\d+) +(-?\d+) +(-?\d+)( +\d+)?", match[1]):
        first, last, step = map(int, series.group(2, 3, 4))
        indices = range(first, last + (1 if step > 0 else -1), step)[: MAX_FRAMES + 1]
        return [series[1] % index for index in indices]
    return [match[1]]
