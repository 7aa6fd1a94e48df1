import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sounds import encode, speech

from prep.audio import change_speed
from prep.audio.resample import Resampler

SOURCE_RATES = [1234, 8000, 11025, 16000, 16001, 22050, 32000, 35467, 44100, 48000, 96000]
rates = st.tuples(st.sampled_from(SOURCE_RATES), st.sampled_from([8000, 16000, 22050, 24000]))


def full_scale_noise(count):
    return np.random.default_rng(count).integers(-32768, 32768, count).astype(np.int16)


@given(rates, st.integers(400, 20_000))
def test_length_and_samples_are_ffmpegs(pyav_decode, rates, count):
    noise = full_scale_noise(count)
    ours, theirs = Resampler(*rates)(noise, last=True), pyav_decode(encode(noise, rates[0]), rates[1])
    assert len(ours) == len(theirs)
    assert np.abs(ours.astype(int) - theirs).max() <= 1


@given(rates, st.lists(st.integers(0, 3000) | st.integers(0, 20), min_size=1, max_size=8))
def test_blocking_changes_no_bit(rates, sizes):
    noise, resampler = full_scale_noise(sum(sizes)), Resampler(*rates)
    blocks = np.split(noise, np.cumsum(sizes)[:-1])
    pieces = [resampler(block, last=i == len(blocks) - 1) for i, block in enumerate(blocks)]
    assert np.array_equal(np.concatenate(pieces), Resampler(*rates)(noise, last=True))


def test_huge_floats_clip():
    loud = np.full(1000, 3e38, np.float32)
    assert set(Resampler(16000, 16000, 32768)(np.concatenate([loud, -loud]), last=True)) == {32767, -32768}


@pytest.mark.parametrize("factor", [0.9, 0.95, 1.1, 1.037, 2])
def test_speed_scales_length_and_pitch(factor):
    tone = (10_000 * np.sin(np.arange(48000) * 2 * np.pi * 1000 / 16000)).astype(np.int16)
    faster = np.concatenate(list(change_speed(np.split(tone, [100, 20_000]), 16000, factor)))
    assert abs(len(faster) - 48000 / factor) <= 1
    expected = 10_000 * np.sin(np.arange(len(faster)) * 2 * np.pi * 1000 * factor / 16000)
    assert np.abs(faster - expected)[100:-100].max() < 3


def test_speed_1_changes_nothing():
    assert np.array_equal(next(change_speed([speech()], 16000, 1.0)), speech())


FINGERPRINT = """
import hashlib, numpy as np, sounds
from prep.audio import Recording, health, resample
digest = hashlib.sha256()
noise = np.random.default_rng(0).integers(-9000, 9000, (20000, 6)).astype(np.int16)
for rate, channels in [(44100, 2), (35467, 1), (8000, 6)]:
    samples = next(Recording(sounds.encode(noise[:, :channels], rate), 16000, None).blocks())
    meter = health.Meter(16000)
    meter.add(samples)
    digest.update(samples.tobytes() + repr(meter.result()).encode())
digest.update(resample._filter_bank(160, 441).tobytes())
print(digest.hexdigest())
"""


def test_a_cpu_without_vector_units_gives_the_same_bits():
    def fingerprint(**variables):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | variables
        return subprocess.run(
            [sys.executable, "-c", FINGERPRINT], env=environment, check=True, stdout=subprocess.PIPE
        ).stdout

    assert fingerprint() == fingerprint(NUMBA_CPU_NAME="generic", NPY_DISABLE_CPU_FEATURES="X86_V4 X86_V3")
