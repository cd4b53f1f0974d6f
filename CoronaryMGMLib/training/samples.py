"""Training samples: frames on the working grid, with their annotations and pseudo-labels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from skimage.segmentation import expand_labels

from ..anatomy import OTHER
from ..angiogram import View
from ..errors import CoronaryMGMError
from ..graph.arteries import build_graph, create_label_sampler
from ..imaging.grid import WORKING_SIDE, Grid, resize_plane
from ..phantom import Phantom
from .datasets import AnnotatedFrame
from .narrowing import insert_random_narrowings
from .partial_labels import get_left_out_code

HELD_OUT = -1


class SampleKind(IntEnum):
    """What a sample's annotation gives. The kinds before `PHANTOM` are real frames."""

    FOCUS = 0  # the segments of the artery that the view shows best
    WHOLE_TREE = 1
    LESIONS = 2  # or nothing: only pseudo-labels give the vessels
    PHANTOM = 3
    TREELESS = 4


@dataclass(frozen=True)
class Sample:
    """A square working frame in 0 to 1.

    The masks are as in `AnnotatedFrame`, but pseudo-labelled ones are probabilities.
    """

    frame: np.ndarray
    annotation: np.ndarray
    whole: np.ndarray | None = None
    focus: np.ndarray | None = None
    lesions: np.ndarray | None = None
    view: View | None = None
    patient: str = ""
    kind: SampleKind = SampleKind.WHOLE_TREE
    fold: int = 0
    pseudo_codes: np.ndarray | None = None  # the annotation, and the teachers' codes elsewhere
    # (segment, rows / 4, columns / 4): 255 times the square root of the teachers' probabilities
    soft_labels: np.ndarray | None = None
    is_narrowed: bool = False  # a copy with inserted narrowings

    @staticmethod
    def from_annotated_frame(case: AnnotatedFrame) -> Sample:
        """The patient is the name up to the end of its first number, as in `nj_12_LCA`."""
        grid = Grid.from_angiogram(case.angiogram, case.marked)
        padding = [
            ((WORKING_SIDE - side) // 2, (WORKING_SIDE - side + 1) // 2)
            for side in grid.working_shape
        ]
        frame = np.pad(grid.compute_working_frame(case.angiogram.pixels), padding, "mean").astype(
            np.float16
        )
        whole, focus, lesions = (
            None if mask is None else np.pad(grid.resample_mask(mask), padding)
            for mask in (case.whole, case.focus, case.lesions)
        )
        labels = np.pad(grid.resample_labels(case.labels), padding)
        patient = re.sub(r"(\d+).*", r"\1", case.name, count=1)
        kind = SampleKind.LESIONS if whole is None else SampleKind.WHOLE_TREE
        kind = kind if focus is None else SampleKind.FOCUS
        return Sample(frame, labels, whole, focus, lesions, case.angiogram.view, patient, kind)

    @staticmethod
    def from_phantom(phantom: Phantom, lesions: np.ndarray | None = None) -> Sample:
        labels = phantom.labels
        case = AnnotatedFrame("phantom", phantom.angiogram, labels, labels > 0, None, lesions)
        return replace(Sample.from_annotated_frame(case), kind=SampleKind.PHANTOM)

    @staticmethod
    def from_treeless_image(pixels: np.ndarray, has_vessels: bool = False) -> Sample:
        """`pixels` are in 0 to 255. With `has_vessels`, the masks are unknown rather than empty."""
        frame = (pixels / 255).astype(np.float16)  # stretched, the catheter would always be black
        mask = None if has_vessels else np.zeros(pixels.shape, bool)
        annotation = np.zeros(pixels.shape, np.uint8)
        return Sample(frame, annotation, mask, mask, mask, kind=SampleKind.TREELESS)

    @property
    def origin(self) -> str:
        """As a `Template` stores it."""
        return "annotated" if self.kind < SampleKind.PHANTOM else "phantom"

    @property
    def known_codes(self) -> np.ndarray:
        return self.annotation if self.pseudo_codes is None else self.pseudo_codes

    def compute_codes(self) -> np.ndarray:
        """Return the annotation, dilated; away from it, the code for unannotated vessels."""
        codes = expand_labels(self.annotation, 3)
        if self.kind < SampleKind.PHANTOM:
            codes[~ndimage.maximum_filter(codes > 0, 9)] = get_left_out_code(self.annotation)
        return np.asarray(codes)


def narrow_sample(sample: Sample, rng: np.random.Generator) -> Sample:
    """Return a copy of a pseudo-labelled `sample`, with narrowings in some healthy vessels."""
    assert sample.whole is not None and sample.lesions is not None
    vessels = sample.whole > 0.5
    try:
        nodes = build_graph(vessels, create_label_sampler(OTHER.label * vessels)).nodes
    except CoronaryMGMError:  # an empty mask, or one with too many edges
        return replace(sample, is_narrowed=True)
    frame, removed, lesions = insert_random_narrowings(
        sample.frame.astype(np.float32),
        [(node.points, node.radii) for node in nodes],
        vessels,
        ndimage.maximum_filter(sample.lesions > 0.3, 15),
        rng,
    )
    return replace(
        sample,
        frame=frame.astype(np.float16),
        whole=sample.whole * ~removed,
        focus=None if sample.focus is None else sample.focus & ~removed,
        lesions=np.maximum(sample.lesions, lesions),
        is_narrowed=True,
    )


def _group_near_duplicates(frames: Sequence[np.ndarray]) -> np.ndarray:
    """Return a group index per frame, which near-duplicates, such as frames of one cine, share."""
    small = np.array([resize_plane(frame, (40, 40))[4:-4, 4:-4] for frame in frames])
    detail = (small - ndimage.gaussian_filter(small, (0, 3, 3))).reshape(len(small), -1)
    detail /= np.linalg.norm(detail, axis=1, keepdims=True) + 1e-9
    return np.asarray(connected_components(detail @ detail.T > 0.7)[1])


def assign_folds(
    datasets: Sequence[Sequence[Sample]], held_out_fraction: float, fold_count: int, seed: int
) -> np.ndarray:
    """Return each sample's fold, by patient. At most `held_out_fraction` of a set is `HELD_OUT`."""
    samples = [sample for dataset in datasets for sample in dataset]
    sources = np.repeat(np.arange(len(datasets)), [len(dataset) for dataset in datasets])
    patients = np.array([sample.patient for sample in samples])
    is_same_patient = (patients[:, None] == patients) & (sources[:, None] == sources)
    duplicates = _group_near_duplicates([sample.frame for sample in samples])
    count, groups = connected_components(is_same_patient | (duplicates[:, None] == duplicates))
    quotas = (held_out_fraction * np.bincount(sources)).astype(int)
    folds = np.zeros(len(samples), int)
    for index, group in enumerate(np.random.default_rng(seed).permutation(count)):
        sizes = np.bincount(sources[groups == group], minlength=len(datasets))
        is_held_out = (sizes <= quotas).all()
        quotas -= sizes * is_held_out
        folds[groups == group] = HELD_OUT if is_held_out else index % fold_count
    return folds
