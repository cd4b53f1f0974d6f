"""Samples an attenuation image across a centreline, as input for the diameter network."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

STEP = 1.5  # pixels between cross-sections
# Sample positions along the normal, in pixels. Only wide lumens reach the sparse outer ones.
_POSITIVE_OFFSETS = np.r_[1:10, 10.25, 11.5, 13, 14.75, 17, 19.5, 22.5]
SAMPLE_OFFSETS = np.r_[-_POSITIVE_OFFSETS[::-1], 0, _POSITIVE_OFFSETS]
_BASELINE_SIGMA, _CONTRAST_SIGMA = 6, 16  # cross-sections


def compute_attenuation(intensity: np.ndarray) -> np.ndarray:
    """Return the negative log of `intensity`, which grows with the contrast agent along a ray."""
    intensity = intensity - min(intensity.min(), 0)
    return np.asarray(-np.log(intensity + np.float32(0.01 * intensity.max() + 1e-30)))


def smooth_path(points: np.ndarray, sigma: float) -> np.ndarray:
    """Return (n, 2) `points` after a Gaussian filter that keeps both end points in position."""
    margin = int(4 * sigma) + 1
    if len(points) > margin:  # the same as np.pad, in a tenth of the time
        before, after = points[margin:0:-1], points[-2 : -margin - 2 : -1]
        padded = np.concatenate([2 * points[0] - before, points, 2 * points[-1] - after])
    else:
        padded = np.pad(points, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    return np.asarray(ndimage.gaussian_filter1d(padded, sigma, 0)[margin:-margin])


def compute_normals(points: np.ndarray, sigma: float) -> np.ndarray:
    """Return (n, 2) unit normals of the path through `points`, smoothed by `sigma` points."""
    tangents = np.gradient(smooth_path(points, sigma), axis=0)
    return np.asarray(tangents[:, ::-1] * (1, -1) / (np.hypot(*tangents.T)[:, None] + 1e-9))


def sample_cross_sections(
    attenuation: np.ndarray, points: np.ndarray, normals: np.ndarray
) -> np.ndarray:
    """Return (n, len(SAMPLE_OFFSETS)) samples, normalized for local brightness and contrast."""
    coordinates = points.T[:, :, None] + normals.T[:, :, None] * SAMPLE_OFFSETS
    samples = ndimage.map_coordinates(attenuation, coordinates, order=1, mode="nearest")
    samples = samples - ndimage.gaussian_filter1d(samples.mean(1), _BASELINE_SIGMA)[:, None]
    # The outer samples are left out: a dark neighbour must not change the lumen's contrast.
    variance = ndimage.gaussian_filter1d(samples[:, 4:-4].var(1), _CONTRAST_SIGMA)
    return np.asarray(3 * np.tanh(samples / np.sqrt(9 * variance + 1e-10)[:, None]), np.float32)
