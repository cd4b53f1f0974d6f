"""Thins a mask, and links the pixels of its skeleton into ordered chains with radii."""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

MAX_PINHOLE_PIXELS = 24
_STEPS = np.array([(-1, 0), (0, -1), (0, 1), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)])
_OPPOSITE_STEP = np.array([3, 2, 1, 0, 7, 6, 5, 4])


def find_pixels(mask: np.ndarray) -> np.ndarray:
    """Return `np.argwhere(mask)` for a 2D `mask`; searching it flat is several times as fast."""
    return np.column_stack(np.divmod(np.flatnonzero(mask), mask.shape[1]))


def label_components(vertex_count: int, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each vertex's connected component, given undirected edges."""
    adjacency = coo_matrix((np.ones(len(sources)), (sources, targets)), (vertex_count,) * 2)
    return np.asarray(connected_components(adjacency, directed=False)[1])


def trace_centrelines(mask: np.ndarray) -> list[np.ndarray]:
    """Return the (n, 3) rows, columns and radii of each chain of the skeleton of `mask`."""
    filled = _fill_pinholes(np.pad(mask, 1))
    skeleton = skeletonize(filled)
    if not skeleton.any():
        skeleton.flat[filled.argmax()] = True
    dilated = np.any([np.roll(filled, shift, axis) for shift in (1, -1) for axis in (0, 1)], 0)
    wall = KDTree(find_pixels(dilated & ~filled), balanced_tree=False, compact_nodes=False)
    points, starts = link_pixels(skeleton)
    return np.split(np.c_[points - 1, wall.query(points)[0] - 0.5], starts[1:])


def _fill_pinholes(mask: np.ndarray) -> np.ndarray:
    holes, _ = ndimage.label(~mask)
    is_small = np.bincount(holes.ravel()) <= MAX_PINHOLE_PIXELS
    is_small[holes[0, 0]] = False
    return np.asarray(mask | is_small.take(holes))


def link_pixels(skeleton: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, 2) points of all chains between tips and junctions, and each chain's start.

    Each link between neighbouring pixels is in one chain. An isolated pixel is a chain of two.
    """
    pixels, padded = find_pixels(skeleton), np.pad(skeleton, 1)
    strides = padded.shape[1], 1
    flat_pixels, flat_steps = (pixels + 1) @ strides, _STEPS @ strides
    is_linked = padded.take(flat_pixels[:, None] + flat_steps)
    # A diagonal neighbour that is also reached through a side would close a triangle.
    is_linked[:, 4:] &= ~is_linked[:, [0, 0, 3, 3]] & ~is_linked[:, [1, 2, 1, 2]]
    degrees = is_linked.sum(1)

    # Directed links, sorted by source pixel.
    sources, steps = is_linked.nonzero()
    targets = flat_pixels.searchsorted(flat_pixels[sources] + flat_steps[steps])
    links = np.arange(len(sources))
    reverse_links = (is_linked.cumsum() - 1).reshape(-1, 8)[targets, _OPPOSITE_STEP[steps]]
    is_vertex = degrees != 2
    components = label_components(len(pixels), sources, targets)
    is_ring = np.bincount(components, is_vertex) == 0
    is_vertex[np.unique(components, return_index=True)[1][is_ring]] = True

    # Pointer jumping finds the last link of each link's chain, and the distance to it.
    first_links = (degrees.cumsum() - degrees)[targets]
    last_links = np.where(is_vertex[targets], links, first_links + (first_links == reverse_links))
    distances = (last_links != links).astype(int)
    for _ in range(len(links).bit_length()):
        distances, last_links = distances + distances[last_links], last_links[last_links]
    order = np.lexsort((-distances, last_links[reverse_links]))
    order = order[(last_links > last_links[reverse_links])[order]]  # one direction of each chain

    isolated = np.flatnonzero(degrees == 0)
    sources, targets = np.r_[isolated, sources[order]], np.r_[isolated, targets[order]]
    starts = np.flatnonzero(is_vertex[sources])
    return pixels[np.insert(targets, starts, sources[starts])], starts + np.arange(len(starts))
