"""A phantom study: one heart with known lesions, filmed in several views of both trees."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .projection import LEFT_VIEWS, RIGHT_VIEWS, Camera, Phantom, render_frame
from .tree import STEP_MM, Tube, grow_tree

_MIN_REFERENCE_MM = 1.9  # of a vessel that gets a lesion
_MIN_SEPARATION_MM = 30  # between the centres of two lesions
_SHOULDER_MM = 5  # over which a lesion's lumen returns to the reference
_BIFURCATION_FRACTION = 0.25  # of the lesions: those that span a named branch's origin


@dataclass(frozen=True)
class TrueLesion:
    """A narrowing of tube `tube_index` of the `side` tree, centred on sample `sample_index`.

    It has its full `percent` over `plateau_mm`.
    """

    side: str
    tube_index: int
    sample_index: int
    percent: float
    plateau_mm: float

    def compute_narrowing(self, sample_count: int) -> np.ndarray:
        """Return the diameter stenosis at each sample of its tube, in percent."""
        offsets = np.abs(np.arange(sample_count) - self.sample_index) * STEP_MM
        shoulder = ((offsets - self.plateau_mm / 2) / _SHOULDER_MM).clip(0, 1)
        return np.asarray(self.percent * np.cos(np.pi / 2 * shoulder) ** 2)


@dataclass(frozen=True)
class PhantomStudy:
    """`trees` are the healthy tubes by side. Each of `runs` is a side and one frame of it."""

    dominance: str
    trees: dict[str, list[Tube]]
    lesions: tuple[TrueLesion, ...]
    runs: tuple[tuple[str, Phantom], ...]


def _list_sites(
    tubes: list[Tube], is_at_bifurcation: bool, reach_mm: float
) -> list[tuple[int, int]]:
    """Return (tube index, sample index) pairs at a named branch's origin, or clear of them all.

    The latter also keep `reach_mm` from the boundaries of segments, most of which have no landmark.
    """
    arteries = {index: tube for index, tube in enumerate(tubes) if tube.kind == "artery"}
    origins = np.array([tube.points[0] for tube in arteries.values()])
    sites = []
    for index, tube in arteries.items():
        distances = np.arange(len(tube.points)) * STEP_MM
        boundaries = np.r_[0, distances[1:][np.diff(tube.labels) != 0], distances[-1]]
        to_origin = np.linalg.norm(tube.points[:, None] - origins, axis=2).min(1)
        is_eligible = np.minimum(distances, distances[-1] - distances) > reach_mm
        if is_at_bifurcation:
            is_eligible &= to_origin < STEP_MM
        else:
            to_boundary = np.abs(distances[:, None] - boundaries).min(1)
            is_eligible &= np.minimum(to_origin, to_boundary) > reach_mm
        is_eligible &= tube.diameters >= _MIN_REFERENCE_MM
        sites += [(index, sample) for sample in np.flatnonzero(is_eligible).tolist()]
    return sites


def _draw_lesions(trees: dict[str, list[Tube]], rng: np.random.Generator) -> list[TrueLesion]:
    """Draw one to three. A fifth are mild, and a tenth are longer than 20 mm."""
    lesions: list[TrueLesion] = []
    lesion_count = rng.integers(1, 4)
    while len(lesions) < lesion_count:
        side = "left" if rng.random() < 0.65 else "right"
        percent = rng.uniform(30, 40) if rng.random() < 0.2 else rng.uniform(60, 80)
        plateau_mm = rng.uniform(22, 26) if rng.random() < 0.1 else rng.uniform(1, 7)
        is_at_bifurcation = rng.random() < _BIFURCATION_FRACTION
        if sites := _list_sites(trees[side], is_at_bifurcation, plateau_mm / 2 + _SHOULDER_MM + 1):
            tube_index, sample_index = sites[rng.integers(len(sites))]
            centres = [trees[x.side][x.tube_index].points[x.sample_index] for x in lesions]
            centre = trees[side][tube_index].points[sample_index]
            if all(np.linalg.norm(centre - other) >= _MIN_SEPARATION_MM for other in centres):
                lesions.append(TrueLesion(side, tube_index, sample_index, percent, plateau_mm))
    return lesions


def make_phantom_study(seed: int, size: int = 512) -> PhantomStudy:
    """Film three views of the left tree, cranial and caudal, and two of the right."""
    rng = np.random.default_rng(seed)
    dominance = str(rng.choice(["right", "left", "balanced"], p=[0.7, 0.15, 0.15]))
    trees = {side: grow_tree(side, rng, dominance) for side in ("left", "right")}
    lesions = _draw_lesions(trees, rng)
    caudal, cranial = rng.integers(3), 3 + rng.integers(3)
    third = rng.choice(sorted({*range(len(LEFT_VIEWS))} - {caudal, cranial}))
    views = {
        "left": [LEFT_VIEWS[index] for index in (caudal, cranial, third)],
        "right": [RIGHT_VIEWS[0], RIGHT_VIEWS[rng.integers(1, 3)]],
    }
    runs = []
    for side, healthy_tubes in trees.items():
        tubes = list(healthy_tubes)
        for lesion in (lesion for lesion in lesions if lesion.side == side):
            tube = tubes[lesion.tube_index]
            lumen_fraction = 1 - lesion.compute_narrowing(len(tube.points)) / 100
            tubes[lesion.tube_index] = replace(tube, diameters=tube.diameters * lumen_fraction)
        runs += [
            (side, render_frame(tubes, Camera.from_tubes(tubes, x, size, rng), rng))
            for x in views[side]
        ]
    return PhantomStudy(dominance, trees, tuple(lesions), tuple(runs))
