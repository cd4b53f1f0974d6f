"""Cycle consistency through time: a cine's frames join the multi-graph problem.

For frames t and s and a template T, consistency asks that M^tT = M^ts M^sT. Each neighbour thus
offers a second route from a frame to the templates, and the votes of all routes are pooled.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist

from ..graph.arteries import Node

_SAMPLE_PIXELS = 7
_MATCH_RADII = (30, 20, 13, 9, 6)  # pixels, per iteration
_MOTION_SCALE = 55  # pixels; the width of the kernel that smooths the motion field
_VOTE_DECAY = 0.98  # per frame
_MIN_NODE_OVERLAP = 0.55  # fraction of a node's length
_MAX_FRAME_GAP = 4
_PIN_VOTES = 100.0
POOLED_CUT_COST = 0.3  # a cine's pooled votes outweigh an edge in one frame's graph


@dataclass(frozen=True)
class CentrelineSamples:
    """Evenly spaced points of a graph's centrelines."""

    points: np.ndarray  # (p, 2)
    features: np.ndarray  # (p, 3): direction and log radius, each divided by its typical change
    node_membership: np.ndarray  # (p, nodes), one-hot

    @staticmethod
    def from_nodes(nodes: Sequence[Node]) -> CentrelineSamples:
        rows = []
        for index, node in enumerate(nodes):
            count = max(1, round(node.length / _SAMPLE_PIXELS))
            indices = ((np.arange(count) + 0.5) * len(node.points) / count).astype(int)
            direction = (
                node.points[(indices + 4).clip(max=len(node.points) - 1)]
                - node.points[(indices - 4).clip(0)]
            )
            direction /= np.hypot(*direction.T)[:, None] + 1e-9
            log_radius = np.log(node.radii[indices] + 1)
            rows.append(
                np.c_[
                    node.points[indices], direction / 0.55, log_radius / 0.45, np.full(count, index)
                ]
            )
        table = np.concatenate(rows)
        return CentrelineSamples(table[:, :2], table[:, 2:5], table[:, 5:] == np.arange(len(nodes)))


def _compute_gaussian_kernel(first: np.ndarray, second: np.ndarray, width: float) -> np.ndarray:
    return np.asarray(
        np.exp(cdist(first, second, "sqeuclidean").astype(np.float32) / (-2 * width**2))
    )


@dataclass(frozen=True)
class FrameLink:
    """From frame t to frame s."""

    forward: np.ndarray  # M^ts (n_t, n_s): the fraction of each node of t on each node of s
    backward: np.ndarray  # M^st
    points: np.ndarray  # (p, 2) in frame t
    motion: np.ndarray  # (p, 2)

    def transform_point(self, point: np.ndarray) -> np.ndarray:
        return np.asarray(point + self.motion[np.hypot(*(self.points - point).T).argmin()])


def link_frames(first: CentrelineSamples, second: CentrelineSamples) -> FrameLink:
    """Match two frames' graphs.

    Frames are cut into nodes differently, so their points are matched, by Sinkhorn with slack,
    while a smooth field follows the heart's motion.
    """
    similarity = _compute_gaussian_kernel(first.features, second.features, 1)
    smoothing_kernel = _compute_gaussian_kernel(first.points, first.points, _MOTION_SCALE)
    warped_points = first.points
    for radius in _MATCH_RADII:
        match = similarity * _compute_gaussian_kernel(warped_points, second.points, radius)
        column_scale = np.ones(match.shape[1], np.float32)
        for _ in range(4):
            row_scale = 1 / (match @ column_scale + 0.15)
            column_scale = 1 / (row_scale @ match + 0.15)
        match *= row_scale[:, None] * column_scale
        mass = match.sum(1, keepdims=True)
        displacements = match @ second.points - mass * warped_points
        warped_points = warped_points + 1.5 * (smoothing_kernel @ displacements) / (
            smoothing_kernel @ mass + 0.1
        )
    node_overlap = first.node_membership.T @ match @ second.node_membership

    def normalize_overlap(overlap: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        # Squaring keeps a trunk's votes from diffusing into its side branches.
        total, squared_overlap = overlap.sum(1), overlap**2
        matched_fraction = total / np.maximum(total, 0.6 * sizes)
        return np.asarray(
            squared_overlap * (matched_fraction / (squared_overlap.sum(1) + 1e-12))[:, None]
        )

    forward, backward = (
        normalize_overlap(node_overlap, first.node_membership.sum(0)),
        normalize_overlap(node_overlap.T, second.node_membership.sum(0)),
    )
    return FrameLink(forward, backward, first.points, warped_points - first.points)


def link_consecutive_frames(graphs: Sequence[Sequence[Node]]) -> list[FrameLink]:
    return [link_frames(*pair) for pair in pairwise(map(CentrelineSamples.from_nodes, graphs))]


def pool_votes(
    links: Sequence[FrameLink],
    vote_probabilities: Sequence[np.ndarray],
    pinned: Sequence[np.ndarray],
    frame_weight: float = 1,
) -> list[np.ndarray]:
    """Return each frame's (n, labels) `vote_probabilities`, pooled over all linked frames.

    `frame_weight` is the number of frames that each frame with votes represents.
    """
    totals = _propagate_votes(links, [frame_weight * votes for votes in vote_probabilities])
    for start in (t for t, pins in enumerate(pinned) if pins.any()):
        # Label 0 counts the unpinned nodes, so a pin reaches only nodes that mostly overlap it.
        pin_votes = [0 * votes for votes in vote_probabilities]
        pin_votes[start] = vote_probabilities[start] * pinned[start][:, None]
        pin_votes[start][:, 0] = ~pinned[start]
        for total, propagated in zip(totals, _propagate_votes(links, pin_votes), strict=True):
            total[:, 1:] += _PIN_VOTES * propagated[:, 1:] * (propagated[:, 1:] > propagated[:, :1])
    return [total / np.maximum(total.sum(1, keepdims=True), 1) for total in totals]


def _propagate_votes(links: Sequence[FrameLink], votes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return each frame's `votes`, plus those propagated from earlier and later frames."""
    from_earlier, from_later = [0 * votes[0]], [0 * votes[-1]]
    for t, link in enumerate(links):
        from_earlier.append(_VOTE_DECAY * link.backward @ (from_earlier[-1] + votes[t]))
    for t, link in reversed(list(enumerate(links))):
        from_later.append(_VOTE_DECAY * link.forward @ (from_later[-1] + votes[t + 1]))
    return [
        np.sum(parts, 0) for parts in zip(votes, from_earlier, reversed(from_later), strict=True)
    ]


def track_nodes(
    graphs: Sequence[Sequence[Node]], start: int, selected: np.ndarray
) -> dict[int, np.ndarray]:
    """Return, per other frame, which nodes overlap those `selected` in frame `start`."""
    tracked = {}
    for frames in (range(start + 1, len(graphs)), range(start - 1, -1, -1)):
        last_frame, flags = start, selected
        for frame in frames:
            if abs(frame - last_frame) > _MAX_FRAME_GAP:
                break
            overlap = link_frames(
                CentrelineSamples.from_nodes(graphs[frame]),
                CentrelineSamples.from_nodes(graphs[last_frame]),
            ).forward
            if (frame_flags := overlap @ flags > _MIN_NODE_OVERLAP).any():
                last_frame, flags, tracked[frame] = frame, frame_flags, frame_flags
    return tracked
