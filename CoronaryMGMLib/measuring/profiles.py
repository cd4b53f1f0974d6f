"""The diameter along one artery, for plots."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..anatomy import BY_LABEL, SEGMENTS, TRUNKS, Segment
from ..angiogram import Spacing
from ..errors import CoronaryMGMError
from ..results.labelling import Labelling
from ..results.lesions import Lesion


@dataclass(frozen=True)
class Profile:
    """Along the artery's longest path, in `unit`. `diameters` is NaN where not measurable."""

    title: str
    segment: Segment
    unit: str
    distances: np.ndarray
    diameters: np.ndarray
    references: np.ndarray
    lesions: tuple[tuple[float, Lesion], ...]  # each with its distance


def get_artery_title(segment: Segment) -> str:
    """A trunk is one artery through all its segments. Each branch is a separate artery."""
    return segment.artery if segment.artery in TRUNKS else segment.title


def _compute_distances(points: np.ndarray, spacing: Spacing | None) -> np.ndarray:
    steps = np.diff(points, axis=0, prepend=points[:1])
    return np.hypot(*(steps * ((spacing.row_mm, spacing.column_mm) if spacing else 1)).T).cumsum()


def compute_lesion_profile(lesion: Lesion, spacing: Spacing | None) -> Profile:
    """Return the profile along the measured stretch of `lesion`."""
    if not (contour := lesion.contour):
        raise CoronaryMGMError(f"lesion {lesion.number} has no measured edges")
    distances, (unit, pixel_size) = (
        _compute_distances(contour.centres, spacing),
        ("mm", spacing.mm) if spacing else ("px", 1),
    )
    lesion_distance = distances[
        np.hypot(*(contour.centres - (lesion.row, lesion.column)).T).argmin()
    ]
    sizes = contour.diameters * pixel_size, contour.references * pixel_size
    return Profile(
        f"Lesion {lesion.caption}",
        BY_LABEL[lesion.label],
        unit,
        distances,
        *sizes,
        ((lesion_distance, lesion),),
    )


def compute_artery_profile(labelling: Labelling, segment: Segment) -> Profile:
    title, spacing = get_artery_title(segment), labelling.spacing
    labels = {other.label for other in SEGMENTS if get_artery_title(other) == title}
    nodes = labelling.find_longest_path(labels)
    points = np.concatenate([np.empty((0, 2)), *(node.points for node in nodes)])
    distances = _compute_distances(points, spacing)
    diameters, references = (
        np.concatenate([[], *(getattr(node, name) for node in nodes)])
        * (spacing.mm if spacing else 1)
        for name in ("diameters", "references")
    )
    gaps = [
        (lesion, np.hypot(*(points - (lesion.row, lesion.column)).T))
        for lesion in labelling.lesions
    ]
    lesions = tuple(
        (float(distances[gap.argmin()]), lesion)
        for lesion, gap in gaps
        if lesion.label in labels and gap.min(initial=np.inf) < (lesion.reference or 8)
    )
    return Profile(
        title, segment, "mm" if spacing else "px", distances, diameters, references, lesions
    )
