"""Statistics against NumPy in float64."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prep.store.moments import measure
from prep.store.stats import merge


def stats_of(frames):
    return measure([SimpleNamespace(num_samples=160 * len(frames))], frames, 16000)


def assert_describes(stats, frames, rtol):
    exact = frames.astype(np.float64)
    assert (stats.frames, stats.samples) == (len(frames), 160 * len(frames))
    assert (stats.min, stats.max) == (exact.min(axis=0).tolist(), exact.max(axis=0).tolist())
    np.testing.assert_allclose(stats.mean, exact.mean(axis=0), rtol=1e-13, atol=1e-13)
    np.testing.assert_allclose(stats.std, exact.std(axis=0), rtol=rtol)


@given(st.lists(st.integers(1, 300), min_size=1, max_size=8), st.integers(1, 130), st.sampled_from(["f4", "f2"]))
def test_merged_parts_describe_the_whole(lengths, dims, dtype):
    random = np.random.default_rng(sum(lengths))
    parts = [random.normal(random.uniform(-20, 20), 3, (length, dims)).astype(dtype) for length in lengths]
    for ordered in parts, parts[::-1]:
        merged = merge(map(stats_of, ordered))
        assert_describes(merged, np.concatenate(parts), rtol=1e-12)
        assert (merged.clips, merged.shortest_s, merged.longest_s) == (
            len(parts),
            min(lengths) / 100,
            max(lengths) / 100,
        )


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_a_row_longer_than_one_slice(dtype):
    frames = (np.random.default_rng(0).normal(size=(150_000, 3)) + np.linspace(0, 9, 150_000)[:, None]).astype(dtype)
    assert_describes(stats_of(frames), frames, rtol=1e-12)


def test_a_tiny_variance_keeps_its_digits():
    """R22: as a difference of sums of squares, this variance is rounding noise, and can be negative."""
    floor = np.float32(-15.942385)
    frames = np.full((200_000, 2), floor)
    frames[::40_000, 1] = np.nextafter(floor, 0)
    merged = merge(map(stats_of, np.array_split(frames, 37)))
    assert merged.m2[0] == 0
    assert_describes(merged, frames, rtol=1e-6)
    exact = frames[:, 1].astype(np.float64)
    assert not np.isclose(np.mean(exact**2) - exact.mean() ** 2, exact.var(), rtol=0.5, atol=0)
