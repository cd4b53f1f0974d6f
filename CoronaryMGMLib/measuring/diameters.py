"""Measures the diameters along vessels, in one frame or over neighbouring frames of a cine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from .cross_sections import compute_attenuation, compute_normals, sample_cross_sections, smooth_path
from .diameter_network import predict_lumen
from .reference import fit_reference_diameters
from .registration import build_pyramid, register_points
from .vessels import Vessel, find_hidden_sections, stack_field

_MAX_ERROR, _MAX_RELATIVE_ERROR = 1.0, 0.12  # pixels, plus a fraction of the local diameter
# A wider lumen is sampled more sparsely, so that it has the size that the network reads best.
_MAX_SAMPLED_DIAMETER, _SCALE_SIGMA = 16, 30  # pixels, and cross-sections
_MIN_CORRELATION = 0.5  # of a point that was followed into another frame
_MAX_LOG_RATIO = 0.25  # by which that frame's diameters may differ, over `_COMPARED_SECTIONS`
_COMPARED_SECTIONS = 31
_MAX_LAG, _ALIGNMENT_SIGMA = 8, 10  # cross-sections
_LAG_PENALTY = 0.03  # pixels of mean error, for each cross-section of lag
# A vessel with fewer cross-sections over this many pixels is measured once, in one frame.
_MIN_WIDE_DIAMETER, _MIN_WIDE_SECTIONS = 5, 16


def _is_wide(diameters: np.ndarray) -> bool:
    return bool((diameters > _MIN_WIDE_DIAMETER).sum() >= _MIN_WIDE_SECTIONS)


def _measure_in_frame(attenuation: np.ndarray, vessel: Vessel, is_hidden: np.ndarray) -> Vessel:
    """Centre `vessel` on its lumen in `attenuation`, and return it with its diameters."""
    points, normals = vessel.points, vessel.normals
    samples = sample_cross_sections(attenuation, points, normals)
    offsets, diameters, errors = predict_lumen(samples, symmetrize=False)
    if _is_wide(diameters):  # measure again, from the corrected centreline
        points = smooth_path(points + offsets[:, None] * normals, 1.5)
        normals = compute_normals(points, 3)
        local_diameters = ndimage.gaussian_filter1d(diameters, _SCALE_SIGMA)
        scales = (local_diameters / _MAX_SAMPLED_DIAMETER).clip(1)
        samples = sample_cross_sections(attenuation, points, scales[:, None] * normals)
        offsets, diameters, errors = scales * predict_lumen(samples, symmetrize=True)
    max_errors = _MAX_ERROR + _MAX_RELATIVE_ERROR * ndimage.maximum_filter1d(diameters, 21)
    return replace(
        vessel,
        points=points + offsets[:, None] * normals,
        normals=normals,
        diameters=diameters,
        errors=errors,
        is_measurable=~is_hidden & (errors < max_errors),
    )


def _align_profile(diameters: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return, for each of `diameters`, the index of the same position in the profile `other`.

    Registration is least exact along a vessel, where a shifted stenosis would read as healthy.
    """
    lags = np.arange(-_MAX_LAG, _MAX_LAG + 1)[:, None]
    indices = (np.arange(len(other)) + lags).clip(0, len(other) - 1)
    errors = ndimage.gaussian_filter1d(np.abs(other[indices] - diameters), _ALIGNMENT_SIGMA)
    best = (errors + _LAG_PENALTY * np.abs(lags)).argmin(0)
    return np.asarray(indices[ndimage.median_filter(best, 9), np.arange(len(other))])


def _combine_frames(vessel: Vessel, followed: Sequence[Vessel]) -> Vessel:
    """Return `vessel` with the median diameters of it and of its copies in `followed` frames."""
    if not followed:
        return vessel
    rows = [vessel.measured_diameters]
    for other in followed:
        log_ratios = np.log((other.diameters + 0.5) / (vessel.diameters + 0.5))
        is_same = np.abs(ndimage.median_filter(log_ratios, _COMPARED_SECTIONS)) < _MAX_LOG_RATIO
        indices = _align_profile(vessel.diameters, other.diameters)
        rows.append(np.where(is_same, other.measured_diameters[indices], np.nan))
    frame_diameters = np.array(rows)
    is_measurable = vessel.is_measurable | (np.isfinite(frame_diameters).sum(0) > 1)
    diameters = vessel.diameters.copy()
    diameters[is_measurable] = np.nanmedian(frame_diameters[:, is_measurable], 0)
    return replace(
        vessel, diameters=diameters, is_measurable=is_measurable, frame_diameters=frame_diameters
    )


def add_references(vessel: Vessel) -> Vessel:
    """Return `vessel` with the reference diameters that fit its measurable cross-sections."""
    references = fit_reference_diameters(
        vessel.distances,
        vessel.measured_diameters,
        vessel.bifurcations,
        allow_widening=not len(vessel.bifurcations),
    )
    return replace(vessel, references=references)


class DiameterEstimator:
    """Measures vessels in the working frame `intensity`, and in its `neighbours` of a cine."""

    def __init__(self, intensity: np.ndarray, neighbours: Sequence[np.ndarray] = ()) -> None:
        self.attenuation = compute_attenuation(intensity)
        self._neighbours = [compute_attenuation(neighbour) for neighbour in neighbours]

    def measure_vessels(self, vessels: Sequence[Vessel]) -> list[Vessel]:
        """Return `vessels` with their diameters and reference diameters."""
        hidden_sections = find_hidden_sections(vessels)
        measured = [
            _measure_in_frame(self.attenuation, vessel, is_hidden)
            for vessel, is_hidden in zip(vessels, hidden_sections, strict=True)
        ]
        followed = self._follow_vessels(measured, hidden_sections)
        return [
            add_references(_combine_frames(vessel, followed.get(index, ())))
            for index, vessel in enumerate(measured)
        ]

    def _follow_vessels(
        self, vessels: Sequence[Vessel], hidden_sections: Sequence[np.ndarray]
    ) -> dict[int, list[Vessel]]:
        """Return the wide `vessels` as measured in each neighbouring frame, by their index."""
        followed: dict[int, list[Vessel]] = {
            index: [] for index, vessel in enumerate(vessels) if _is_wide(vessel.measured_diameters)
        }
        if not (followed and self._neighbours):
            return {}
        source = build_pyramid(self.attenuation)
        points = stack_field([vessels[index] for index in followed], "points")
        boundaries = np.cumsum([len(vessels[index].points) for index in followed])[:-1]
        for attenuation in self._neighbours:
            registered = register_points(source, build_pyramid(attenuation), points)
            parts = (np.split(values, boundaries) for values in registered)
            for index, path, correlations in zip(followed, *parts, strict=True):
                moved = replace(
                    vessels[index], points=smooth_path(path, 1), normals=compute_normals(path, 3)
                )
                is_hidden = hidden_sections[index] | (correlations < _MIN_CORRELATION)
                followed[index].append(_measure_in_frame(attenuation, moved, is_hidden))
        return followed
