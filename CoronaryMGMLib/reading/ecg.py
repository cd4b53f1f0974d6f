"""The frames at the R waves of the ECG that a DICOM cine may carry."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from pydicom import Dataset
from scipy import ndimage

from .dicom_header import get_frame_count, get_frame_time_ms, get_numbers, get_text

# The retired Curve module (PS3.3-2004 C.10.2): its repeating groups, and its elements.
_CURVE_GROUPS = range(0x5000, 0x5020, 2)
_DIMENSIONS, _POINT_COUNT, _TYPE, _UNITS, _VALUE_TYPE = 0x0005, 0x0010, 0x0020, 0x0030, 0x0103
_DESCRIPTOR, _STEP, _DATA = 0x0110, 0x0114, 0x3000
_CURVE_DTYPES = ("u2", "i2", "f4", "f8", "i4")
_SECONDS_PER_UNIT = {"SEC": 1.0, "MS": 0.001, "MSEC": 0.001}

_BEAT_RANGE_S = (0.27, 2.0)  # 30 to 220 beats a minute
_MIN_BEAT_FRAMES = 3
_MIN_SAMPLING_HZ = 50
_QRS_WINDOW_S = 0.15  # longer than a QRS complex, and shorter than a T wave
_DEFAULT_FRAME_TIME_S = 0.05  # only sizes the filters where the header has none


class _Trace(NamedTuple):
    """`start_s` is the first sample's time after the first frame. `sampling_hz` may be wrong."""

    samples: np.ndarray
    sampling_hz: float | None = None
    start_s: float = 0.0


def _read_curve(header: Dataset, group: int) -> _Trace | None:
    def get_value(element: int) -> object:
        tag = group << 16 | element
        return header[tag].value if tag in header else None

    def get_values(element: int) -> list[float]:
        return get_numbers(header, group << 16 | element)

    data = get_value(_DATA)
    if not isinstance(data, bytes) or str(get_value(_TYPE)).strip().upper() != "ECG":
        return None
    byte_order = ">" if header.original_encoding[1] is False else "<"
    dtype = np.dtype(byte_order + _CURVE_DTYPES[int([*get_values(_VALUE_TYPE), 0][0])])
    values = np.frombuffer(data, dtype, len(data) // dtype.itemsize).astype(float)
    unit = str(np.atleast_1d(np.array(get_value(_UNITS) or ""))[0]).strip().upper()
    point_count = int([*get_values(_POINT_COUNT), 0][0])
    has_x_values = get_values(_DIMENSIONS) == [2] and (
        len(values) >= 2 * point_count if point_count else get_values(_DESCRIPTOR)[:1] != [0]
    )
    if has_x_values:
        x, y = values[: 2 * point_count or None].reshape(-1, 2).T
        if (np.diff(x) < 0).any():
            return None
        samples = np.interp(np.linspace(x[0], x[-1], len(x)), x, y)
        step = (x[-1] - x[0]) / (len(x) - 1)
    else:
        samples, step = values[: point_count or None], [*_read_step(get_value(_STEP), dtype), 0][0]
        if unit == "DPPS":  # data points per second
            return _Trace(samples, step)
    is_timed = step > 0 and unit in _SECONDS_PER_UNIT
    return _Trace(samples, 1 / (step * _SECONDS_PER_UNIT[unit]) if is_timed else None)


def _read_step(value: object, dtype: np.dtype) -> list[float]:
    """CoordinateStepValue has the VR of the curve's data, which an implicit VR leaves as bytes."""
    values = (
        np.frombuffer(value, dtype) if isinstance(value, bytes) else np.array(value or 0, float)
    )
    return list(np.atleast_1d(values).tolist())


def _list_traces(header: Dataset) -> Iterator[_Trace]:
    """Yield each ECG curve, then each lead of the waveforms. A malformed one is skipped."""
    malformed = ValueError, TypeError, AttributeError, LookupError, ZeroDivisionError
    for group in _CURVE_GROUPS:
        with suppress(*malformed):
            if trace := _read_curve(header, group):
                yield trace
    for index, item in enumerate(header.get("WaveformSequence") or []):
        with suppress(*malformed):
            sampling_hz = [*get_numbers(item, "SamplingFrequency"), None][0]
            start_s = [*get_numbers(item, "MultiplexGroupTimeOffset"), 0][0] / 1000
            if "PRESS" not in get_text(item, "MultiplexGroupLabel").upper():
                for lead in header.waveform_array(index).T:
                    yield _Trace(lead.astype(float), sampling_hz, start_s)


def _detect_r_peaks(samples: np.ndarray, sampling_hz: float) -> np.ndarray:
    """Return the indices of the narrow spikes that stand well above the noise."""
    from scipy.signal import find_peaks  # slow to import

    window = min(int(_QRS_WINDOW_S * sampling_hz), len(samples)) | 1
    spikes = np.abs(samples - ndimage.median_filter(samples, window))
    min_height = max(0.55 * spikes.max(), 8 * float(np.median(spikes)))
    peaks = find_peaks(spikes, min_height)[0]
    # Spikes within one QRS complex are one beat. A longer burst is noise, or a wrong time base.
    complexes = np.split(peaks, 1 + np.flatnonzero(np.diff(peaks) > window)) if len(peaks) else []
    if any(np.ptp(indices) > window for indices in complexes):
        return np.empty(0)
    return np.array([indices[spikes[indices].argmax()] for indices in complexes])


def _are_plausible(beats: np.ndarray, frame_time_s: float | None) -> bool:
    """Return whether `beats`, in frames, have the rate and the regularity of a heart."""
    if len(beats) < 2:
        return len(beats) == 1
    intervals = np.diff(beats)
    median = float(np.median(intervals))
    if frame_time_s:
        is_heart_rate = _BEAT_RANGE_S[0] <= median * frame_time_s <= _BEAT_RANGE_S[1]
    else:
        is_heart_rate = median >= _MIN_BEAT_FRAMES
    return is_heart_rate and bool(intervals.min() >= 0.5 * median)


def _locate_beats(trace: _Trace, frame_count: int, frame_time_s: float | None) -> np.ndarray:
    """Return the R waves in frames, by the trace's sampling rate or else as spanning the cine."""
    samples, stated_hz = trace.samples, trace.sampling_hz
    if len(samples) < 2 * frame_count or not np.isfinite(samples).all():
        return np.empty(0)
    interval_s = frame_time_s or _DEFAULT_FRAME_TIME_S
    # Some equipment states the samples per frame in place of the samples per second.
    is_per_frame = stated_hz == len(samples) / frame_count
    max_hz = 2 * len(samples) / (frame_count * interval_s)  # a faster trace misses half the cine
    if stated_hz and _MIN_SAMPLING_HZ <= stated_hz <= max_hz and not is_per_frame:
        if not frame_time_s:
            return np.empty(0)
        sampling_hz, start_s = stated_hz, trace.start_s
    else:
        sampling_hz, start_s = len(samples) / frame_count / interval_s, 0.0
    beats = (_detect_r_peaks(samples, sampling_hz) / sampling_hz + start_s) / interval_s
    return beats if _are_plausible(beats, frame_time_s) else np.empty(0)


def find_r_waves(header: Dataset) -> tuple[int, ...]:
    """Return the indices of the frames at R waves; none if no source gives a plausible rhythm."""
    frame_count, frame_time_ms = get_frame_count(header), get_frame_time_ms(header)
    frame_time_s = frame_time_ms and frame_time_ms / 1000
    beats = np.array(get_numbers(header, "RWavePointer")) - 1  # it counts frames from 1
    if not _are_plausible(beats, frame_time_s) or beats.max() >= frame_count:
        candidates = (_locate_beats(x, frame_count, frame_time_s) for x in _list_traces(header))
        beats = next((candidate for candidate in candidates if len(candidate)), np.empty(0))
    return tuple(int(beat) for beat in beats if 0 <= beat < frame_count)
