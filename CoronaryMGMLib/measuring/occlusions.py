"""Proposes a total occlusion where a wide vessel ends abruptly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from .candidates import Candidate, create_point_candidate
from .vessels import Vessel

_MIN_DIAMETER, _MIN_RELATIVE_DIAMETER = 9, 0.5  # pixels, and a fraction of the tree's widest
_MIN_OSTIUM_DISTANCE = 50  # pixels; nearer ends are the catheter or reflux into the sinus
_BORDER = 30  # pixels
_STUMP = slice(-26, -6)  # the cross-sections that must be measurable, straight and even
_MAX_TURN, _MIN_EVENNESS = 0.9, 0.7  # radians, and its smallest diameter over its largest
_MAX_ONWARD_CONTRAST, _MAX_END_CONTRAST = 0.25, 1.25  # of the stump's
_MIN_STUMP_LENGTH = 3  # diameters past the last bifurcation, where a fold leaves a spur
_ONWARD_ANGLES = np.radians(np.arange(-110, 111, 10))


def _is_abrupt_end(vessel: Vessel, diameter: float, ridges: np.ndarray) -> bool:
    """Whether no ray from the end of `vessel` runs along a lumen in the image `ridges`.

    An end that is denser than the stump is a bend along the beam, where the vessel folds back.
    """
    angles = np.arctan2(*(vessel.points[-1] - vessel.points[-8])) + _ONWARD_ANGLES
    distances = diameter * np.linspace(1, 2.5, 8)
    rays = vessel.points[-1] + np.c_[np.sin(angles), np.cos(angles)][:, None] * distances[:, None]
    onward = ndimage.map_coordinates(ridges, np.moveaxis(rays, 2, 0), order=1, mode="nearest")
    stump = np.median(ndimage.map_coordinates(ridges, vessel.points[_STUMP].T, order=1))
    if ndimage.map_coordinates(ridges, vessel.points[-10:].T).max() > _MAX_END_CONTRAST * stump:
        return False
    contrasts = np.quantile(onward, 0.25, 1)  # a vessel that a ray only crosses does not count
    noise_floor = np.median(contrasts)
    return bool(contrasts.max() - noise_floor < _MAX_ONWARD_CONTRAST * (stump - noise_floor))


def find_occlusions(vessels: Sequence[Vessel], attenuation: np.ndarray) -> list[Candidate]:
    """Return a candidate at the end of each of `vessels` that is a wide, blunt stump."""
    widest = max(np.nan_to_num(np.median(vessel.references[:40])) for vessel in vessels)
    stumps = []
    for vessel in vessels:
        end, diameter = vessel.points[-1], float(np.median(vessel.diameters[_STUMP].tolist() or 0))
        if (
            vessel.is_measurable[_STUMP].sum() >= _STUMP.stop - _STUMP.start - 2
            and vessel.compute_turn(_STUMP) <= _MAX_TURN
            and vessel.diameters[_STUMP].min() >= _MIN_EVENNESS * vessel.diameters[_STUMP].max()
            and diameter >= max(_MIN_DIAMETER, _MIN_RELATIVE_DIAMETER * widest)
            and vessel.distances[-1] - vessel.bifurcations.max(initial=0)
            > _MIN_STUMP_LENGTH * diameter
            and np.hypot(*(end - vessels[0].points[0])) > _MIN_OSTIUM_DISTANCE
            and min(*end, *(attenuation.shape - end)) > _BORDER
        ):
            stumps.append((vessel, diameter))
    if not stumps or len(vessels) == 1:  # an unbranched tube is a catheter or a phantom
        return []
    smoothed = ndimage.gaussian_filter(attenuation, 1.5)
    ridges = smoothed - ndimage.grey_opening(smoothed, 31)
    return [
        replace(create_point_candidate(vessel.points[-1]), is_occlusion=True)
        for vessel, diameter in stumps
        if _is_abrupt_end(vessel, diameter, ridges)
    ]
