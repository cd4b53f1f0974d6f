"""Agreement between two readings of the same cases."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..anatomy import BY_LABEL
from ..results.labelling import Labelling
from ..results.worklist import CaseSummary
from .dominance import UNKNOWN
from .lesions import LesionObservation, list_observations
from .statistics import Estimate, compute_icc, compute_kappa, compute_limits_of_agreement
from .study import Study
from .syntax import SIGNIFICANT_PERCENT

_ABSENT = "absent"
_LESION_COLUMNS = {
    "Diameter stenosis, %": "percent_diameter",
    "Minimal diameter, mm": "minimal_diameter_mm",
    "Reference diameter, mm": "reference_diameter_mm",
    "Lesion length, mm": "length_mm",
}


@dataclass(frozen=True)
class Reading:
    """What `reader` has read: the `cases`, and those `studies` whose cases are all among them."""

    reader: str
    cases: Sequence[CaseSummary]
    studies: Sequence[Study]
    read_labelling: Callable[[CaseSummary, int], Labelling]  # takes a case and a frame


@dataclass(frozen=True)
class CategoricalAgreement:
    title: str
    unit: str  # what one pair describes
    pairs: Sequence[tuple[Hashable, Hashable]]

    @cached_property
    def kappa(self) -> Estimate | None:
        return compute_kappa(self.pairs)

    @property
    def observed(self) -> float | None:
        """The fraction of pairs that agree."""
        return float(np.mean([a == b for a, b in self.pairs])) if self.pairs else None


@dataclass(frozen=True)
class NumericAgreement:
    title: str
    unit: str
    pairs: Sequence[tuple[float, float]]

    @cached_property
    def icc(self) -> Estimate | None:
        return compute_icc(self.pairs)

    @cached_property
    def limits(self) -> Estimate | None:
        return compute_limits_of_agreement(self.pairs)


@dataclass(frozen=True)
class Agreement:
    """`unmatched_counts` are the lesions that only the first, and only the second, reader lists."""

    readers: tuple[str, str]
    case_count: int
    study_count: int
    unmatched_counts: tuple[int, int]
    categorical: Sequence[CategoricalAgreement]
    numeric: Sequence[NumericAgreement]


def _sample_labels(labelling: Labelling, other: Labelling) -> Iterator[tuple[int, int]]:
    """Yield each branch's label in `labelling`, and the commonest label along it in `other`."""
    for node in labelling.nodes:
        points = tuple(
            node.points.round().astype(int).clip(0, np.subtract(other.labels.shape, 1)).T
        )
        label, other_label = (np.bincount(x.labels[points]).argmax() for x in (labelling, other))
        yield int(label), int(other_label)


def pair_labels(first: Labelling, second: Labelling) -> list[tuple[int, int]]:
    """Pair the labels of the branches of `first`, and of those that only `second` has.

    The label 0 means that a reader has no vessel there.
    """
    only_second = ((a, b) for b, a in _sample_labels(second, first) if not a)
    return [pair for pair in (*_sample_labels(first, second), *only_second) if any(pair)]


def _pair_observations(
    first: Sequence[LesionObservation], second: Sequence[LesionObservation]
) -> list[tuple[LesionObservation, LesionObservation]]:
    """Match the lesions of one case, the closest first."""
    pairs: list[tuple[LesionObservation, LesionObservation]] = []
    mismatches = {(a, b): a.compute_mismatch(b.key) for a in first for b in second}
    for a, b in sorted(mismatches, key=mismatches.__getitem__):
        if mismatches[a, b] <= 1 and not any(a is x or b is y for x, y in pairs):
            pairs.append((a, b))
    return pairs


def _pair_significance(first: Study, second: Study) -> Iterator[tuple[bool, bool]]:
    """Yield a pair for each segment that has a percentage for both readers."""
    for number, segment in first.segments.items():
        a, b = segment.percent, second.segments[number].percent
        if a is not None and b is not None:
            yield a >= SIGNIFICANT_PERCENT, b >= SIGNIFICANT_PERCENT


def _create_numeric(
    title: str, unit: str, pairs: Sequence[tuple[float | None, float | None]]
) -> NumericAgreement:
    return NumericAgreement(
        title, unit, [(a, b) for a, b in pairs if a is not None and b is not None]
    )


def compare_readings(first: Reading, second: Reading) -> Agreement:
    """Compare the cases and the studies that both have read. Names need a frame in common."""
    second_cases = {case.name: case for case in second.cases}
    second_studies = {study.key: study for study in second.studies}
    cases = [(case, second_cases[case.name]) for case in first.cases if case.name in second_cases]
    studies = [(x, second_studies[x.key]) for x in first.studies if x.key in second_studies]
    labels, lesions, listed_counts = [], [], np.zeros(2, int)
    for a, b in cases:
        frames = [x for x in (a.key_frame, b.key_frame) if x in a.frames and x in b.frames]
        if frames:
            labels += pair_labels(
                first.read_labelling(a, frames[0]), second.read_labelling(b, frames[0])
            )
        observations = list_observations([a]), list_observations([b])
        lesions += _pair_observations(*observations)
        listed_counts += [*map(len, observations)]

    def pair_names(attribute: str) -> list[tuple[Hashable, Hashable]]:
        names = {0: _ABSENT} | {label: getattr(x, attribute) for label, x in BY_LABEL.items()}
        return [(names[a], names[b]) for a, b in labels]

    dominances = [(a.dominance.value, b.dominance.value) for a, b in studies]
    frame_counts = [
        (x.corrected_count, y.corrected_count)
        for a, b in cases
        for x in a.key.frame_counts
        for y in b.key.frame_counts
        if x.artery == y.artery
    ]
    categorical = [
        CategoricalAgreement("Artery name", "branches", pair_names("artery")),
        CategoricalAgreement("SYNTAX segment", "branches", pair_names("name")),
        CategoricalAgreement("Dominance", "studies", [x for x in dominances if UNKNOWN not in x]),
        CategoricalAgreement(
            f"Stenosis of {SIGNIFICANT_PERCENT} % or more",
            "segments",
            [pair for a, b in studies for pair in _pair_significance(a, b)],
        ),
    ]
    numeric = [
        *(
            _create_numeric(
                title, "lesions", [(getattr(a.row, x), getattr(b.row, x)) for a, b in lesions]
            )
            for title, x in _LESION_COLUMNS.items()
        ),
        _create_numeric(
            "SYNTAX score",
            "studies",
            [(a.syntax.score.total, b.syntax.score.total) for a, b in studies],
        ),
        _create_numeric(
            "Gensini score", "studies", [(a.gensini.total, b.gensini.total) for a, b in studies]
        ),
        _create_numeric("Corrected TIMI frame count", "arteries", frame_counts),
    ]
    only_first, only_second = (listed_counts - len(lesions)).tolist()
    readers = first.reader, second.reader
    return Agreement(
        readers, len(cases), len(studies), (only_first, only_second), categorical, numeric
    )
