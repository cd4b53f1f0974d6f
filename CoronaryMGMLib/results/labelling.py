"""The result of labelling one frame, in the input's pixel grid."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from ..anatomy import BY_LABEL, OTHER, Segment
from ..angiogram import Spacing, View
from ..errors import CoronaryMGMError
from .codec import Stored
from .frame_counts import FrameCount
from .lesions import (
    HEALTHY_DIAMETER_RATIO,
    SIGNIFICANT_PERCENT,
    Lesion,
    convert_to_both_units,
    round_optional,
)
from .rows import SegmentRow
from .stored_fields import IntegerArray, Label, Labels, PixelArray, Probability

UNCERTAIN_BELOW = 0.75
_MIN_DIAMETER_COUNT = 8  # measurable cross-sections that a segment needs for a minimal diameter


@dataclass(frozen=True)
class NamedNode:
    """A node of the arterial graph. `parent` is the index of an earlier node, or -1."""

    points: Annotated[np.ndarray, Stored("centreline", 2)]  # (n, 2), in the direction of flow
    radii: PixelArray
    parent: int
    label: Label
    confidence: Probability  # that the artery is correct
    syntax_confidence: Probability  # that the SYNTAX number is correct
    pinned: Annotated[bool, Stored("set_by_user")] = False
    # Per point, in pixels: the lumen's diameter, NaN where not measurable, and its reference.
    diameters: PixelArray = field(default_factory=lambda: np.empty(0))
    references: Annotated[np.ndarray, Stored("reference_diameters", 2)] = field(
        default_factory=lambda: np.empty(0)
    )

    def compute_length(self, scale: tuple[float, float] = (1, 1)) -> float:
        return float(np.hypot(*(np.diff(self.points, axis=0) * scale).T).sum())


def find_bifurcations(nodes: Sequence[NamedNode]) -> np.ndarray:
    """Return the (n, 2) end points of the nodes with more than one child."""
    parents = [node.parent for node in nodes]
    points = [node.points[-1] for index, node in enumerate(nodes) if parents.count(index) > 1]
    return np.reshape(points, (-1, 2))


@dataclass(frozen=True)
class Vote:
    """A template that voted, reduced to its nodes' end points and labels."""

    template: Annotated[str, Stored("id")]
    origin: str
    weight: Probability
    ends: IntegerArray  # (nodes, 2, 2): each node's first and last point, relative to the ostium
    labels: Labels
    partners: IntegerArray  # the template's node for each of the case's nodes, or -1


@dataclass(frozen=True)
class Provenance:
    model_id: str
    library_id: str
    extent: str
    m: int
    device: str


@dataclass(frozen=True)
class SegmentSummary:
    """All pixels with one label. `centreline` and the lengths are those of its longest path."""

    segment: Segment
    centreline: np.ndarray
    confidence: float
    syntax_confidence: float
    pinned: bool
    length_px: float
    length_mm: float | None
    area_px: int
    diameter_px: float | None  # the mean of the measurable cross-sections
    spacing: Spacing | None
    narrowest_px: float | None = None  # outside its lesions
    lesions: tuple[Lesion, ...] = ()
    has_unlisted_narrowing: bool = False  # a significant one, in its diameter profile

    @property
    def worst_stenosis(self) -> float | None:
        """The percentage of its tightest lesion, 0 if it has none, or None if that is unknown."""
        percents = [lesion.percent for lesion in self.lesions if lesion.is_stenosis]
        if percents:
            return None if None in percents else max(filter(None, percents), default=0)
        return None if self.narrowest_px is None or self.has_unlisted_narrowing else 0

    @property
    def minimal_px(self) -> float | None:
        sizes = [self.narrowest_px, *(lesion.minimal for lesion in self.lesions)]
        if self.worst_stenosis is None:
            return None
        return min(size for size in sizes if size is not None)

    @property
    def measurement(self) -> str:
        if self.worst_stenosis is None:
            return "not measurable"
        return "set by user" if any(lesion.set_by_user for lesion in self.lesions) else "automatic"

    @property
    def uncertain(self) -> bool:
        return self.confidence < UNCERTAIN_BELOW and self.segment is not OTHER

    @property
    def middle(self) -> np.ndarray:
        return np.asarray(self.centreline[len(self.centreline) // 2])

    @property
    def caption(self) -> str:
        return self.segment.short_name + "?" * self.uncertain

    def to_row(self) -> SegmentRow:
        diameters = {"mean_diameter": self.diameter_px, "minimal_diameter": self.minimal_px}
        return SegmentRow(
            name=self.segment.name,
            syntax=self.segment.syntax or None,
            artery=self.segment.artery,
            confidence=round(self.confidence, 3),
            syntax_confidence=round(self.syntax_confidence, 3),
            uncertain=self.uncertain,
            set_by_user=self.pinned,
            length_px=round(self.length_px, 1),
            length_mm=round_optional(self.length_mm, 1),
            area_px=self.area_px,
            **convert_to_both_units(diameters, self.spacing),
            worst_stenosis=round_optional(self.worst_stenosis, 1),
            measurement=self.measurement,
        )

    def row(self) -> dict[str, Any]:
        """Return `to_row()` as a dict."""
        return vars(self.to_row())


@dataclass(frozen=True)
class Labelling:
    labels: np.ndarray
    nodes: tuple[NamedNode, ...]
    votes: tuple[Vote, ...]
    frame: int
    view: View | None
    spacing: Spacing | None
    provenance: Provenance
    lesions: tuple[Lesion, ...] = ()
    trunk_confidence: float | None = None  # that all trunks are correct; unknown before 0.3.0
    doubts: tuple[str, ...] = ()
    rejected_lesions: tuple[Lesion, ...] = ()
    frame_counts: tuple[FrameCount, ...] = ()  # set in a case's key frame

    @property
    def ostium(self) -> np.ndarray:
        return np.asarray(self.nodes[0].points[0])

    @property
    def bifurcations(self) -> np.ndarray:
        return find_bifurcations(self.nodes)

    @cached_property
    def segments(self) -> tuple[SegmentSummary, ...]:
        areas = np.bincount(self.labels[self.labels > 0])
        labels = np.flatnonzero(areas).tolist()
        return tuple(self._summarize_segment(label, int(areas[label])) for label in labels)

    def get_lesion(self, number: int) -> Lesion:
        """Return the listed or rejected lesion with this `number`."""
        for lesion in (*self.lesions, *self.rejected_lesions):
            if lesion.number == number:
                return lesion
        raise CoronaryMGMError(f"frame {self.frame} has no lesion {number}")

    def with_lesions(self, lesions: Iterable[Lesion]) -> Labelling:
        """Return a copy with `lesions`, sorted by number and divided into listed and rejected."""
        lesions = sorted(lesions, key=lambda lesion: lesion.number)
        return replace(
            self,
            lesions=tuple(lesion for lesion in lesions if lesion.verdict != "rejected"),
            rejected_lesions=tuple(lesion for lesion in lesions if lesion.verdict == "rejected"),
        )

    def find_longest_path(self, labels: set[int]) -> list[NamedNode]:
        """Return the longest unbranched chain of nodes that have one of `labels`."""
        paths: dict[int, tuple[float, list[NamedNode]]] = {}
        for index, node in enumerate(self.nodes):
            if node.label in labels:
                length, path = paths.get(node.parent, (0, []))
                paths[index] = length + node.compute_length(), [*path, node]
        return max(paths.values(), key=lambda entry: entry[0], default=(0, []))[1]

    def _has_unlisted_narrowing(self, path: list[NamedNode]) -> bool:
        """Whether the lumen of `path` halves and widens again, outside every lesion's contour."""
        ratios = np.concatenate([node.diameters / node.references for node in path])
        is_healthy = ratios >= HEALTHY_DIAMETER_RATIO
        is_narrow = (ratios <= 1 - SIGNIFICANT_PERCENT / 100) & (is_healthy[::-1].cumsum() > 0)[
            ::-1
        ]
        if path[0] is self.nodes[0]:  # a narrow start is the catheter's tip
            is_narrow &= is_healthy.cumsum() > 0
        if not is_narrow.any():
            return False
        points = np.concatenate([node.points for node in path])[is_narrow]
        for lesion in self.lesions + self.rejected_lesions:
            if lesion.contour:
                distances = np.linalg.norm(points[:, None] - lesion.contour.centres, axis=2)
                points = points[~(distances < lesion.contour.references).any(1)]
        return len(points) > 0

    def _summarize_segment(self, label: int, area: int) -> SegmentSummary:
        nodes, spacing = [node for node in self.nodes if node.label == label], self.spacing
        if not nodes:  # a patch that the user painted, too small to be a node
            centre = np.argwhere(self.labels == label).mean(0, keepdims=True)
            length_mm = 0 if spacing else None
            return SegmentSummary(
                BY_LABEL[label], centre, 1, 1, True, 0, length_mm, area, None, spacing
            )
        path = self.find_longest_path({label})
        diameters = np.concatenate([node.diameters for node in path])
        diameters = diameters[np.isfinite(diameters)]
        if len(diameters) and path[0] is self.nodes[0]:  # a narrow start is the catheter's tip
            start = np.argmax(diameters >= HEALTHY_DIAMETER_RATIO * np.median(diameters))
            diameters = diameters[start:]
        lengths = np.array([node.compute_length() for node in nodes])
        probabilities = [(node.confidence, node.syntax_confidence) for node in nodes]
        confidence, syntax_confidence = np.average(probabilities, 0, lengths + 1e-6)
        scale = (spacing.row_mm, spacing.column_mm) if spacing else None
        return SegmentSummary(
            BY_LABEL[label],
            np.concatenate([path[0].points, *(node.points[1:] for node in path[1:])]),
            float(confidence),
            float(syntax_confidence),
            any(node.pinned for node in nodes),
            sum(node.compute_length() for node in path),
            sum(node.compute_length(scale) for node in path) if scale else None,
            area,
            float(diameters.mean()) if len(diameters) else None,
            spacing,
            float(np.percentile(diameters, 5)) if len(diameters) >= _MIN_DIAMETER_COUNT else None,
            tuple(lesion for lesion in self.lesions if lesion.label == label),
            self._has_unlisted_narrowing(path),
        )
