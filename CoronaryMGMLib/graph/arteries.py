"""The arterial graph: a rooted forest whose nodes are stretches of vessel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from ..anatomy import LABEL_COUNT, OTHER
from ..errors import CoronaryMGMError, NoTreeError
from .linking import find_pixels
from .polylines import Polylines
from .rooting import DirectedEdge, ProbabilitySampler, orient_skeleton
from .skeleton import Skeleton

MAX_EDGES = 600
_MIN_NODE_POINTS = 6
_LABEL_RADIUS = 3  # pixels
_OVERLAP_SIMILARITY_RATIO = 1.35  # by which another node must be more similar to take a pixel
_MIN_SIMILARITY = 0.005
_CENTRELINE_STRIDE = 3  # subsampling of the centreline points that a pixel is compared with
_NEIGHBOUR_COUNT = 10
_SMOOTHING_SIGMA, _SMOOTHING_RADIUS = 1.5, 6  # centreline points
_MIN_CUT_GAIN = 4.0  # increase in summed probability along the centreline


@dataclass(frozen=True)
class Node:
    """A stretch of vessel, in the direction of flow. `parent` is an earlier node, or -1."""

    points: np.ndarray  # (n, 2) rows and columns
    radii: np.ndarray
    parent: int

    @cached_property
    def length(self) -> float:
        return float(np.hypot(*np.diff(self.points, axis=0).T).sum())

    @cached_property
    def is_thin_branch(self) -> bool:
        return bool(self.parent >= 0 and np.median(self.radii) < 0.7 * self.radii[0])


@dataclass(frozen=True)
class ArteryGraph:
    """Node 0 starts at the ostium. Each component that no bridge reaches has a root too."""

    nodes: tuple[Node, ...]
    mask: np.ndarray
    skeleton: Skeleton  # undirected, and independent of the segment probabilities

    @cached_property
    def parents(self) -> np.ndarray:
        return np.array([node.parent for node in self.nodes])

    @cached_property
    def child_counts(self) -> np.ndarray:
        return np.bincount(self.parents + 1, minlength=len(self.nodes) + 1)[1:]

    @cached_property
    def pixels(self) -> np.ndarray:
        """The (n, 2) rows and columns of `mask`."""
        return find_pixels(self.mask)

    @cached_property
    def node_map(self) -> np.ndarray:
        """Each vessel pixel's node, counted from 1; 0 elsewhere."""
        node_indices = np.zeros(self.mask.shape, np.int32)
        node_indices[self.mask] = self.find_nearest_nodes(self.pixels) + 1
        return node_indices

    def compute_node_index_map(self, sample_probabilities: ProbabilitySampler) -> np.ndarray:
        """Return `node_map`, corrected where the nearest centreline is the wrong one.

        A skeleton branches in the middle of a confluence, but the parent segment extends to the
        carina. Where vessels overlap, a pixel goes to the node with the most similar probabilities.
        """
        pixels, node_indices = self.pixels, self.node_map[self.mask] - 1
        starts = np.array([[*node.points[0], node.radii[0]] for node in self.nodes])[node_indices]
        has_confluence = np.array(
            [node.parent >= 0 and not node.is_thin_branch for node in self.nodes]
        )
        has_confluence &= self.child_counts[self.parents] > 1
        in_confluence = has_confluence[node_indices] & (
            np.hypot(*(pixels - starts[:, :2]).T) < starts[:, 2] + 1
        )
        node_indices = np.where(in_confluence, self.parents[node_indices], node_indices)
        index_map = np.zeros_like(self.node_map)
        index_map[self.mask] = (
            self._reassign_overlap_pixels(pixels, node_indices, sample_probabilities) + 1
        )
        return index_map

    def _reassign_overlap_pixels(
        self, pixels: np.ndarray, node_indices: np.ndarray, sample_probabilities: ProbabilitySampler
    ) -> np.ndarray:
        """Return `node_indices`, with pixels moved to a more similar node that covers them."""
        lines = Polylines([node.points for node in self.nodes])
        pixel_probabilities = sample_probabilities(pixels.astype(float))
        node_probabilities = lines.compute_means(sample_probabilities(lines.points))
        node_probabilities = node_probabilities.astype(pixel_probabilities.dtype)
        min_similarity = _OVERLAP_SIMILARITY_RATIO * (
            np.einsum("ps,ps->p", pixel_probabilities, node_probabilities[node_indices])
            + _MIN_SIMILARITY
        )
        candidates = np.flatnonzero(pixel_probabilities.max(1) > min_similarity)
        samples = Polylines([node.points[::_CENTRELINE_STRIDE] for node in self.nodes])
        radii = np.concatenate([node.radii[::_CENTRELINE_STRIDE] for node in self.nodes])
        ranks = np.arange(min(_NEIGHBOUR_COUNT, len(radii))) + 1
        point_index, point_nodes = KDTree(samples.points, balanced_tree=False), samples.line_indices
        distances, neighbours = point_index.query(pixels[candidates], ranks)
        similarity = np.einsum(
            "ps,pks->pk",
            pixel_probabilities[candidates],
            node_probabilities[point_nodes[neighbours]],
        )
        similarity *= distances < radii[neighbours] + _LABEL_RADIUS
        best_nodes = point_nodes[neighbours[np.arange(len(candidates)), similarity.argmax(1)]]
        reassigned = node_indices.copy()
        reassigned[candidates] = np.where(
            similarity.max(1) > min_similarity[candidates], best_nodes, node_indices[candidates]
        )
        return reassigned

    def find_nearest_nodes(self, points: np.ndarray) -> np.ndarray:
        """Return the node index of (n, 2) `points`.

        A thin branch starts at its parent's wall. One that closes a loop ends at the wall of the
        wider vessel that it meets.
        """
        centrelines = []
        for node, child_count in zip(self.nodes, self.child_counts, strict=True):
            size = len(node.points)
            start = min(int(1.6 * node.radii[0]), size // 2) if node.is_thin_branch else 0
            closes_loop = not child_count and np.median(node.radii) < 0.7 * node.radii[-1]
            end = size - min(int(1.6 * node.radii[-1]), (size - 1) // 2) if closes_loop else size
            centrelines.append(node.points[start:end])
        lines = Polylines(centrelines)
        return lines.line_indices[KDTree(lines.points, balanced_tree=False).query(points)[1]]

    def compute_majority_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return the most frequent label among each node's pixels; 0 if most are unlabelled."""
        label_count = int(labels.max()) + 1
        pairs = (self.node_map[self.mask] - 1) * label_count + labels[self.mask]
        return (
            np.bincount(pairs, minlength=len(self.nodes) * label_count)
            .reshape(-1, label_count)
            .argmax(1)
        )


def _trace_skeleton(mask: np.ndarray) -> Skeleton:
    if not mask.any():
        raise NoTreeError
    skeleton = Skeleton.from_mask(mask)
    if len(skeleton.edges) > MAX_EDGES:
        raise CoronaryMGMError(
            f"the vessel mask has {len(skeleton.edges)} branches; "
            f"a coronary tree has at most {MAX_EDGES}"
        )
    skeleton.prune_spurs()
    skeleton.bridge_gaps()
    skeleton.prune_spurs()
    skeleton.merge_junctions()
    return skeleton


def build_graph(
    mask: np.ndarray,
    sample_probabilities: ProbabilitySampler,
    ostium: np.ndarray | None = None,
    previous_graph: ArteryGraph | None = None,
) -> ArteryGraph:
    """Trace `mask`, and cut it at bifurcations and where the most probable segment changes.

    The skeleton of `previous_graph` is reused if its mask is equal. `ostium` overrides the root.
    """
    skeleton = (
        previous_graph.skeleton
        if previous_graph and np.array_equal(previous_graph.mask, mask)
        else _trace_skeleton(mask)
    )
    edges: list[tuple[DirectedEdge, int]] = []  # depth first, each with its parent's index
    roots = orient_skeleton(skeleton, sample_probabilities, ostium)
    pending = [(root, -1) for root in reversed(roots)]
    while pending:
        edges.append(pending.pop())
        pending += [(child, len(edges) - 1) for child in edges[-1][0].children]

    lines = Polylines([edge.path for edge, _ in edges])
    smooth = partial(gaussian_filter1d, sigma=_SMOOTHING_SIGMA, axis=0, radius=_SMOOTHING_RADIUS)
    paths = lines.apply_filter(smooth, lines.points, _SMOOTHING_RADIUS, "nearest")
    ends = np.r_[lines.starts, lines.starts + lines.sizes - 1]
    paths[ends] = lines.points[ends]
    probabilities = lines.split(sample_probabilities(paths[:, :2]))

    nodes: list[Node] = []
    last_nodes = {-1: -1}  # of each edge
    for index, path in enumerate(lines.split(paths)):
        parent = last_nodes[edges[index][1]]
        for start, end in pairwise([0, *_find_cut_indices(probabilities[index]), len(path) - 1]):
            nodes.append(Node(path[start : end + 1, :2], path[start : end + 1, 2], parent))
            parent = len(nodes) - 1
        last_nodes[index] = parent
    return ArteryGraph(tuple(nodes), mask, skeleton)


def _find_cut_indices(probabilities: np.ndarray) -> list[int]:
    """Return where the most probable segment changes on a centreline, by binary segmentation."""
    if len(probabilities) <= 2 * _MIN_NODE_POINTS:
        return []
    totals = probabilities.cumsum(0)
    prefix_totals = totals[_MIN_NODE_POINTS - 1 : -_MIN_NODE_POINTS - 1]
    gains = prefix_totals.max(1) + (totals[-1] - prefix_totals).max(1) - totals[-1].max()
    if gains.max() < _MIN_CUT_GAIN:
        return []
    cut = int(gains.argmax()) + _MIN_NODE_POINTS
    return [
        *_find_cut_indices(probabilities[:cut]),
        cut,
        *(cut + offset for offset in _find_cut_indices(probabilities[cut:])),
    ]


def create_label_sampler(
    labels: np.ndarray, fallback: ProbabilitySampler | None = None
) -> ProbabilitySampler:
    """Return a sampler of one-hot `labels`; beyond `_LABEL_RADIUS`, of `fallback` or `OTHER`."""
    label_index = KDTree(find_pixels(labels > 0))
    one_hot = np.eye(LABEL_COUNT)[:, 1:]
    values = np.r_[labels[labels > 0], OTHER.label]
    low, high = label_index.mins - _LABEL_RADIUS, label_index.maxes + _LABEL_RADIUS

    def sample_probabilities(points: np.ndarray) -> np.ndarray:
        if fallback and not ((points > low) & (points < high)).all(1).any():
            return fallback(points)
        nearest = label_index.query(points, distance_upper_bound=_LABEL_RADIUS)[1]
        probabilities = one_hot[values[nearest]]
        return (
            np.where((nearest < label_index.n)[:, None], probabilities, fallback(points))
            if fallback
            else probabilities
        )

    return sample_probabilities
