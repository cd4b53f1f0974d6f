"""The accuracy figures of results against a data set. docs/accuracy.md defines them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from ..anatomy import ARTERIES, LABEL_COUNT, OTHER, TRUNKS
from ..results.lesions import Lesion
from .coco import LESION
from .datasets import AnnotatedFrame
from .evaluation import COLUMNS, get_majority_artery
from .partial_labels import ARTERY_LIKELIHOOD, ARTERY_OF_CODE

NEAR = 5  # pixels from an annotated lesion, within which a listed one is a hit
_FIVE = ARTERIES[:5]
_IS_ALLOWED = np.pad(ARTERY_LIKELIHOOD > 0, ((0, 0), (1, 0)))  # (code, label)


def _divide(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else 0.0


def compute_dice(truth: np.ndarray, mask: np.ndarray) -> float:
    return _divide(2 * (truth & mask).sum(), truth.sum() + mask.sum())


def compute_cl_dice(truth: np.ndarray, mask: np.ndarray, centreline: np.ndarray) -> float:
    """Shit et al., 2021. `centreline` is the truth's."""
    mask_centreline = skeletonize(mask)
    precision, recall = (
        _divide(truth[mask_centreline].sum(), mask_centreline.sum()),
        _divide(mask[centreline].sum(), centreline.sum()),
    )
    return _divide(2 * precision * recall, precision + recall)


def render_lesion_mask(lesions: Sequence[Lesion], vessels: np.ndarray) -> np.ndarray:
    """The vessel between each lesion's references."""
    area, pixels = np.zeros_like(vessels), np.argwhere(vessels)
    for contour in filter(None, (lesion.contour for lesion in lesions)):
        gaps, indices = KDTree(contour.centres).query(pixels)
        inside = (contour.marks[0] < indices) & (indices < contour.marks[1])
        area[
            tuple(
                pixels[
                    inside & (gaps < np.nan_to_num(contour.references, nan=10)[indices] / 2 + 2)
                ].T
            )
        ] = True
    return area


class Scores:
    """Each figure is a ratio of sums over the cases that are added."""

    def __init__(self) -> None:
        self._sums = defaultdict[str, np.ndarray](lambda: np.zeros(2))
        self.confusion = np.zeros((len(ARTERIES), len(COLUMNS)), int)

    def _count(self, figure: str, numerator: float, denominator: float = 1) -> None:
        self._sums[figure] += (numerator, denominator)

    @property
    def metrics(self) -> dict[str, float]:
        return {name: _divide(*sums) for name, sums in self._sums.items()}

    def add(self, case: AnnotatedFrame, labels: np.ndarray, lesions: Sequence[Lesion] = ()) -> None:
        regions = [region for region in case.regions if region[0] != LESION]
        if not case.is_named_by_artery:  # a segment counts once, in however many pieces
            regions = [
                (
                    code,
                    np.any(
                        [x for region_code, x in regions if region_code == code]
                        or [case.labels == code],
                        0,
                    ),
                )
                for code in {*np.unique(case.labels).tolist(), *dict(regions)} - {0}
            ]
        named = np.any([np.zeros(labels.shape, bool), *(region for _, region in regions)], 0)
        if (vessels := named if case.whole is None else case.whole).any():
            self._count("dice", compute_dice(vessels, labels > 0))
            self._count("cl_dice", compute_cl_dice(vessels, labels > 0, skeletonize(vessels)))
        if regions := [region for region in regions if region[0] != OTHER.label]:
            self._add_names(regions, skeletonize(named), labels)
        if case.lesions is not None:
            self._add_lesions([x for code, x in case.regions if code == LESION], lesions)
            self._count(
                "lesion_area_f1",
                compute_dice(case.lesions, render_lesion_mask(lesions, labels > 0)),
            )

    def _add_names(
        self, regions: list[tuple[int, np.ndarray]], centreline: np.ndarray, labels: np.ndarray
    ) -> None:
        trunks = defaultdict[str, list[bool]](list)
        for code, region in regions:
            predicted = labels[region & centreline if (region & centreline).any() else region]
            artery, predicted_arteries = str(ARTERY_OF_CODE[code]), ARTERY_OF_CODE[predicted]
            self.confusion[ARTERIES.index(artery), get_majority_artery(predicted)] += 1
            if artery in _FIVE:
                self._count("five_accuracy", (predicted_arteries == artery).mean() > 0.5)
            if code < LABEL_COUNT:
                has_name = (predicted > 0) & (predicted != OTHER.label)
                self._count("syntax_accuracy", (predicted == code).mean() > 0.5)
                self._count(
                    "misnamed", (has_name & (predicted_arteries != artery)).sum(), has_name.sum()
                )
            else:
                self._count("fair_accuracy", _IS_ALLOWED[code, predicted].mean() > 0.5)
                trunks[artery] += [*_IS_ALLOWED[code, predicted]]
        if trunks:
            self._count(
                "trees_right", all(np.mean(x) > 0.5 for name, x in trunks.items() if name in TRUNKS)
            )
        else:
            present = {*dict(regions), *np.unique(labels).tolist()} - {0, OTHER.label}
            self._count(
                "syntax_f1",
                sum(compute_dice(x, labels == code) for code, x in regions) / len(present),
            )

    def _add_lesions(self, annotated: list[np.ndarray], lesions: Sequence[Lesion]) -> None:
        unmatched = [(int(lesion.row), int(lesion.column)) for lesion in lesions]
        for region in annotated:
            distances = ndimage.distance_transform_edt(~region)
            if near := [point for point in unmatched if distances[point] <= NEAR]:
                unmatched.remove(near[0])
        hits = len(lesions) - len(unmatched)
        self._count("lesion_f1", 2 * hits, len(lesions) + len(annotated))
        self._count("lesion_precision", hits, len(lesions))
        self._count("lesion_recall", hits, len(annotated))
