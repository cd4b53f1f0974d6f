"""Corrections that a reader makes with one click on a vessel.

Each returns the frame's corrections with more pins or erasures. None changes a name that the
user has set, outside the branch that was clicked.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ..anatomy import BY_LABEL, BY_SYNTAX, OTHER, TRUNKS, Segment
from ..errors import CoronaryMGMError
from .corrections import Corrections
from .courses import find_continuations
from .labelling import Labelling

# As fractions of the frame's longer side:
_MAX_CLICK_DISTANCE, _MAX_TWIG_LENGTH = 0.02, 0.1
_NEXT_SEGMENT = {"5": "6", "6": "7", "7": "8", "11": "13", "1": "2", "2": "3", "3": "16"}
_COUNTERPART = {
    "6": "11", "7": "13", "8": "13", "9": "12a", "9a": "12b", "10": "14", "10a": "14a",
    "11": "6", "13": "7", "15": "8", "12a": "9", "12b": "9a", "14": "10", "14a": "10a",
    "14b": "10a",
}  # fmt: skip


@dataclass(frozen=True)
class Branch:
    """The nodes of one segment between two bifurcations, and the point that was clicked."""

    segment: Segment
    nodes: tuple[int, ...]
    centreline: np.ndarray
    clicked: int  # the node's index
    step: int  # the index of the point on that node


class Branches:
    """The branches of one labelling. A short unnamed side vessel does not end a branch."""

    def __init__(self, labelling: Labelling) -> None:
        self._labels, self._nodes = labelling.labels, labelling.nodes
        self._continuations = find_continuations(self._nodes)
        self._children: list[list[int]] = [[] for _ in self._nodes]
        for index, node in enumerate(self._nodes):
            if node.parent >= 0:
                self._children[node.parent].append(index)

    @cached_property
    def _node_index_map(self) -> np.ndarray:
        """For each vessel pixel, the index of the nearest node with its label; -1 elsewhere."""
        index_map = np.full(self._labels.shape, -1, np.int16)
        for label in {node.label for node in self._nodes}:
            node_indices = [index for index, node in enumerate(self._nodes) if node.label == label]
            lines = [self._nodes[index].points for index in node_indices]
            pixels = np.argwhere(self._labels == label)
            nearest = KDTree(np.concatenate(lines)).query(pixels)[1]
            index_map[tuple(pixels.T)] = np.repeat(node_indices, [*map(len, lines)])[nearest]
        return index_map

    def get_region(self, nodes: Sequence[int]) -> np.ndarray:
        return np.isin(self._node_index_map, nodes)

    def _iterate_descendants(self, index: int, past_pins: bool = True) -> Iterator[int]:
        for child in self._children[index]:
            if past_pins or not self._nodes[child].pinned:
                yield child
                yield from self._iterate_descendants(child, past_pins)

    def _is_unnamed(self, index: int) -> bool:
        """Return whether the node and all its descendants are unnamed and unpinned."""
        tree = (self._nodes[member] for member in (index, *self._iterate_descendants(index)))
        return all(node.label == OTHER.label and not node.pinned for node in tree)

    def _is_twig(self, index: int) -> bool:
        length = sum(
            self._nodes[member].compute_length()
            for member in (index, *self._iterate_descendants(index))
        )
        return self._is_unnamed(index) and length < _MAX_TWIG_LENGTH * max(self._labels.shape)

    def _continues_branch(self, index: int) -> bool:
        """Return whether the node's continuation belongs to the same branch."""
        continuation = self._continuations.get(index)
        return (
            continuation is not None
            and self._nodes[continuation].label == self._nodes[index].label
            and all(
                self._is_twig(child) for child in self._children[index] if child != continuation
            )
        )

    def _iterate_course(self, index: int) -> Iterator[int]:
        """Yield the node's successive continuations, up to the first pinned one."""
        while index in self._continuations and not self._nodes[self._continuations[index]].pinned:
            yield (index := self._continuations[index])

    def find_branch(self, row: float, column: float) -> Branch:
        pixels = np.argwhere(self._node_index_map >= 0)
        distances = np.hypot(*(pixels - (row, column)).T)
        if not distances.min(initial=np.inf) <= _MAX_CLICK_DISTANCE * max(self._labels.shape):
            raise CoronaryMGMError(f"there is no vessel at row {row:.0f}, column {column:.0f}")
        chain = [clicked := int(self._node_index_map[tuple(pixels[distances.argmin()])])]
        while self._continuations.get(parent := self._nodes[chain[0]].parent) == chain[
            0
        ] and self._continues_branch(parent):
            chain.insert(0, parent)
        while self._continues_branch(chain[-1]):
            chain.append(self._continuations[chain[-1]])
        node, line = self._nodes[clicked], np.concatenate([self._nodes[i].points for i in chain])
        step = int(np.hypot(*(node.points - (row, column)).T).argmin())
        return Branch(BY_LABEL[node.label], tuple(chain), line, clicked, step)

    def _add_pins(self, corrections: Corrections, names: dict[int, int]) -> Corrections:
        """Pin the nodes in `names` to their labels, except for pixels that are already pinned."""
        labels = np.zeros(len(self._nodes) + 1, np.uint8)
        labels[list(names)] = list(names.values())
        return replace(
            corrections,
            pins=np.where(corrections.pins > 0, corrections.pins, labels[self._node_index_map]),
        )

    def name_branch(
        self, corrections: Corrections, branch: Branch, segment: Segment, downstream: bool = False
    ) -> Corrections:
        """Pin `branch`. For a trunk, `downstream` follows its course and keeps later segments."""
        names, last = {}, branch.nodes[-1]
        if downstream and segment.artery not in TRUNKS:
            descendants = (
                descendant
                for index in branch.nodes
                for descendant in self._iterate_descendants(index, past_pins=False)
            )
            names = dict.fromkeys(descendants, segment.label)
        elif downstream and segment.artery != "LMA":
            current = segment
            for index in self._iterate_course(last):
                previous = BY_LABEL[self._nodes[index].label]
                current = (
                    previous
                    if previous.artery == current.artery and previous.label > current.label
                    else current
                )
                names[index] = current.label
        pins = self._add_pins(corrections, names).pins
        return replace(
            corrections, pins=np.where(self.get_region(branch.nodes), np.uint8(segment.label), pins)
        )

    def delete_branch(self, corrections: Corrections, branch: Branch) -> Corrections:
        """Erase `branch` and its unnamed subtrees."""
        children = (child for index in branch.nodes for child in self._children[index])
        unnamed = [
            member
            for child in children
            if self._is_unnamed(child)
            for member in (child, *self._iterate_descendants(child))
        ]
        is_deleted = self.get_region(branch.nodes) | (
            self.get_region(unnamed) & (corrections.pins == 0)
        )
        if not (self._labels > 0)[~is_deleted].any():
            raise CoronaryMGMError("that is the only vessel; discard or exclude the case instead")
        return replace(
            corrections,
            pins=corrections.pins * ~is_deleted,
            mask_edits=np.where(is_deleted, np.int8(-1), corrections.mask_edits),
        )

    def end_segment(
        self, corrections: Corrections, branch: Branch, segment: Segment
    ) -> Corrections:
        """End `segment` at the clicked point, which lies on it or downstream of it."""
        between, index = [], branch.clicked
        while index >= 0 and self._nodes[index].label != segment.label:
            between.append(index := self._nodes[index].parent)
        if index < 0:
            raise CoronaryMGMError(f"click on {segment.title}, or downstream of it")
        next_segment = branch.segment
        if next_segment is segment:
            next_segment = BY_SYNTAX.get(_NEXT_SEGMENT.get(segment.syntax, ""), OTHER)
        position = branch.nodes.index(branch.clicked)
        later = [
            member
            for member in self._iterate_course(branch.nodes[-1])
            if self._nodes[member].label == segment.label
        ]
        names = dict.fromkeys(between, segment.label) | dict.fromkeys(later, next_segment.label)
        pins = self._add_pins(corrections, names).pins
        pins[self.get_region(branch.nodes[:position])] = segment.label
        pins[self.get_region(branch.nodes[position:])] = next_segment.label
        pixels = np.argwhere(self._node_index_map == branch.clicked)
        is_upstream = KDTree(self._nodes[branch.clicked].points).query(pixels)[1] <= branch.step
        pins[tuple(pixels[is_upstream].T)] = segment.label
        return replace(corrections, pins=pins)

    def exchange_sides(self, corrections: Corrections) -> Corrections:
        """The LAD and its diagonals become the circumflex and its marginals, and the reverse."""
        names = {
            index: BY_SYNTAX[_COUNTERPART[syntax]].label
            for index, node in enumerate(self._nodes)
            if not node.pinned and (syntax := BY_LABEL[node.label].syntax) in _COUNTERPART
        }
        if not names:
            raise CoronaryMGMError("there is no LAD or circumflex here that you have not named")
        return self._add_pins(corrections, names)
