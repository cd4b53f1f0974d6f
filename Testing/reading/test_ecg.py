"""R waves from each encoding of an ECG."""

import numpy as np
import pytest
from pydicom import dcmread

from CoronaryMGMLib.reading.dicom_header import get_frame_time_ms
from CoronaryMGMLib.reading.ecg import find_r_waves
from Testing.helpers import create_item, write_dicom

FRAME_COUNT, FRAME_TIME_MS, SAMPLING_HZ = 60, 50, 400
EXPECTED = (6, 22, 38, 54)


def simulate_ecg(duration_s, beat_s=0.8):
    phase = np.arange(int(duration_s * SAMPLING_HZ)) / SAMPLING_HZ % beat_s
    r_wave, t_wave = (
        np.exp(-(((phase - 0.325) / 0.012) ** 2)),
        np.exp(-(((phase - 0.6) / 0.06) ** 2)),
    )
    return 1000 + 800 * r_wave + 250 * t_wave + np.random.default_rng(0).normal(0, 4, len(phase))


def create_header(**attributes):
    return create_item(NumberOfFrames=FRAME_COUNT, FrameTime=FRAME_TIME_MS, **attributes)


def add_curve(header, samples, group=0x5000, dtype="u2", step=SAMPLING_HZ, x_values=None):
    values = samples if x_values is None else np.c_[x_values, samples]
    for element, vr, value in (
        (0x0005, "US", 2),
        (0x0010, "US", len(samples)),
        (0x0020, "CS", "ECG"),
        (0x0030, "SH", ["DPPS" if x_values is None else "SEC", "NONE"]),
        (0x0103, "US", ("u2", "i2", "f4", "f8", "i4").index(dtype)),
        (0x0110, "US", [int(x_values is not None), 1]),
        (0x0114, "US", step),
        (0x3000, "OW", values.astype(f"<{dtype}").tobytes()),
    ):
        header.add_new((group, element), vr, value)
    return header


@pytest.mark.parametrize("duration_s", [3, 7])
@pytest.mark.parametrize(
    ("group", "dtype", "has_pairs"),
    [(0x5000, "u2", False), (0x5002, "i2", False), (0x501E, "f4", False), (0x5000, "f8", True)],
)
def test_curves(tmp_path, duration_s, group, dtype, has_pairs):
    samples = simulate_ecg(duration_s)
    x_values = np.arange(len(samples)) / SAMPLING_HZ if has_pairs else None
    dataset = dcmread(write_dicom(tmp_path / "a", np.zeros((64, 64), np.uint8)))
    dataset.update(add_curve(create_header(), samples, group, dtype, x_values=x_values))
    dataset.save_as(tmp_path / "a")
    assert find_r_waves(dcmread(tmp_path / "a")) == EXPECTED


@pytest.mark.parametrize("step", [0, 20, 4000])
def test_a_misstated_step_gives_a_curve_that_spans_the_cine(step):
    assert find_r_waves(add_curve(create_header(), simulate_ecg(3), step=step)) == EXPECTED


def test_a_waveform_that_starts_before_the_cine():
    samples = simulate_ecg(6).astype("<i2")
    waveform = create_item(
        SamplingFrequency=SAMPLING_HZ,
        MultiplexGroupTimeOffset=-1600,
        NumberOfWaveformChannels=1,
        NumberOfWaveformSamples=len(samples),
        WaveformBitsAllocated=16,
        WaveformSampleInterpretation="SS",
        ChannelDefinitionSequence=[create_item()],
        WaveformData=samples.tobytes(),
    )
    assert find_r_waves(create_header(WaveformSequence=[waveform])) == EXPECTED


def test_implausible_beats_are_unknown():
    noise = np.random.default_rng(0).normal(1000, 50, 1200)
    for samples in (noise, np.zeros(1200), simulate_ecg(24)):
        assert find_r_waves(add_curve(create_header(), samples, step=0)) == ()
    for pointers in ([1, 2, 3], [100, 420, 740]):
        assert find_r_waves(create_header(RWavePointer=pointers)) == ()
    assert find_r_waves(create_header(RWavePointer=[7, 23, 39, 55])) == EXPECTED


def test_a_real_curve_agrees_with_its_pointers(data):
    header = dcmread(data / "dicom/right-cine-jpeg.dcm", stop_before_pixels=True)
    assert find_r_waves(header) == (19, 52, 76)
    del header.RWavePointer
    assert find_r_waves(header)[-2:] == pytest.approx((52, 76), abs=1)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"FrameTime": 33.3}, 33.3),
        ({"FrameTimeVector": [0, 66, 67, 68]}, 67),
        ({"FrameTimeVector": [0, 66, 66, 500]}, None),
        ({"FrameTime": 0}, None),
    ],
)
def test_frame_time(attributes, expected):
    assert get_frame_time_ms(create_item(**attributes)) == pytest.approx(expected)
