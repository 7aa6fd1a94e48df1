import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sounds import speech

from prep.audio.health import Health, Meter


def measure(*blocks, rate=16000):
    meter = Meter(rate)
    for block in blocks:
        meter.add(block)
    return meter.result()


def with_noise(voice, snr_db, colour):
    white = np.random.default_rng(len(voice)).standard_normal(len(voice))
    slope = np.maximum(np.fft.rfftfreq(len(voice), 1 / 16000), 50) ** (-0.5 if colour == "pink" else 0)
    noise = np.fft.irfft(np.fft.rfft(white) * slope, len(voice))
    noise *= np.sqrt(np.mean(voice.astype(float) ** 2) / np.mean(noise**2) / 10 ** (snr_db / 10))
    return np.rint((voice + noise) / 2).astype(np.int16)


def test_levels_and_shares():
    hum, square = np.tile([1000, -1000], 8000), np.tile([32767, -32768], 4000)
    samples = np.concatenate([np.tile([5, -5], 4000), speech(1) // 2 + hum, square, [32767]]).astype(np.int16)
    health = measure(samples)
    assert health.peak == 1
    assert health.rms == pytest.approx(np.sqrt(np.mean((samples / 32768) ** 2)), rel=1e-12)
    assert health.clipped_share == 8001 / len(samples)
    assert health.silent_share == 0.25
    assert measure(speech()).peak == np.abs(speech()).max() / 32768


@pytest.mark.parametrize("count", [0, 5, 16000])
def test_silence_is_finite(count):
    assert measure(np.zeros(count, np.int16)) == Health(0, 0, 0, 1, 0)


@given(st.lists(st.integers(0, 2000), min_size=1, max_size=9), st.sampled_from([8000, 22050]), st.integers(0, 15))
def test_blocking_changes_no_bit(sizes, rate, shift):
    samples = np.random.default_rng(sizes).integers(-32768, 32768, sum(sizes)).astype(np.int16) >> shift
    whole = measure(samples, rate=rate)
    assert measure(*np.split(samples, np.cumsum(sizes)[:-1]), rate=rate) == whole
    assert all(map(math.isfinite, whole))


@pytest.mark.parametrize("snr_db", [5, 10, 15, 20, 25])
@pytest.mark.parametrize("colour", ["white", "pink"])
def test_snr_of_made_up_speech(snr_db, colour):
    assert measure(with_noise(speech(5), snr_db, colour)).snr_db == pytest.approx(snr_db, abs=3)


def test_a_constant_offset_is_not_noise():
    noisy = with_noise(speech(2), 20, "white")
    assert measure(noisy - 4000)[3:] == measure(noisy)[3:]


def test_padding_with_zeros_does_not_hide_the_noise():
    noisy = with_noise(speech(2), 10, "white")
    assert measure(noisy, np.zeros(32000, np.int16)).snr_db == measure(noisy).snr_db


@pytest.mark.parametrize("colour", ["white", "pink"])
def test_snr_of_real_speech(decode, shared_data, colour):
    """A recording's own noise counts too, so the truth is known only for those that have little."""
    paths = [*shared_data.glob("speech/ljspeech/**/*.wav"), *shared_data.glob("speech/librispeech/**/*.flac")]
    voices = [voice for path in sorted(paths) if measure(voice := decode(path.read_bytes()).samples).snr_db > 28]
    assert len(voices) > 90
    for snr_db in (5, 15, 25):
        errors = [measure(with_noise(voice, snr_db, colour)).snr_db - snr_db for voice in voices]
        assert np.abs(errors).max() <= 3
