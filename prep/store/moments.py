"""Measure the statistics of rows. Apart from `stats`, because reading a dataset imports no Numba."""

from typing import Any

import numpy as np

from prep.simd.jit import inline, kernel
from prep.simd.lanes import pointer
from prep.store.rows import Row
from prep.store.stats import Stats

_BLOCK_FRAMES = 64  # both passes over a block stay in the L1 cache


@inline
def _four_frames(frames: np.ndarray, t: int, last: int) -> tuple[Any, ...]:
    """Four at a time spare most loads and stores of the sums. Past `last` they repeat it, with a weight of zero."""
    dims = frames.shape[1]
    w, x = pointer(frames, t * dims), pointer(frames, min(t + 1, last) * dims)
    y, z = pointer(frames, min(t + 2, last) * dims), pointer(frames, min(t + 3, last) * dims)
    return w, x, y, z, np.float64(t + 1 <= last), np.float64(t + 2 <= last), np.float64(t + 3 <= last)


@inline
def _lower(a: float, b: float) -> float:
    return b if b < a else a  # unlike min, this chooses between 0 and -0 alike on every CPU


@inline
def _higher(a: float, b: float) -> float:
    return b if b > a else a


@kernel("void(float32[:, ::1], int64, float64[:, ::1], float32[:, ::1])")
def _accumulate(frames: np.ndarray, seen: int, sums: np.ndarray, extremes: np.ndarray) -> None:
    """Merge `frames` into the moments of `seen` earlier ones. Vectorised across dimensions, so sums stay in order."""
    dims = frames.shape[1]
    mean, m2 = pointer(sums, 0), pointer(sums, dims)
    block_mean, block_m2 = pointer(sums, 2 * dims), pointer(sums, 3 * dims)
    low, high = pointer(extremes, 0), pointer(extremes, dims)
    for first in range(0, len(frames), _BLOCK_FRAMES):
        count = min(_BLOCK_FRAMES, len(frames) - first)
        for d in range(dims):
            block_mean[d] = block_m2[d] = 0.0
        for group in range((count + 3) // 4):
            w, x, y, z, has_x, has_y, has_z = _four_frames(frames, first + 4 * group, first + count - 1)
            for d in range(dims):
                block_mean[d] = block_mean[d] + w[d] + has_x * x[d] + has_y * y[d] + has_z * z[d]
            for d in range(dims):
                low[d] = _lower(_lower(low[d], _lower(w[d], x[d])), _lower(y[d], z[d]))
            for d in range(dims):
                high[d] = _higher(_higher(high[d], _higher(w[d], x[d])), _higher(y[d], z[d]))
        for d in range(dims):
            block_mean[d] /= count
        for group in range((count + 3) // 4):
            w, x, y, z, has_x, has_y, has_z = _four_frames(frames, first + 4 * group, first + count - 1)
            for d in range(dims):
                a, b, c, e = w[d] - block_mean[d], x[d] - block_mean[d], y[d] - block_mean[d], z[d] - block_mean[d]
                block_m2[d] = block_m2[d] + a * a + has_x * (b * b) + has_y * (c * c) + has_z * (e * e)
        share = count / (seen + count)
        for d in range(dims):
            shift = block_mean[d] - mean[d]
            mean[d] += shift * share
            m2[d] += block_m2[d] + shift * shift * (seen * share)
        seen += count


def measure(rows: list[Row], frames: np.ndarray, sample_rate: int) -> Stats:
    """The statistics of `rows`, whose features lie one after another in `frames` ([frames, dims])."""
    dims = frames.shape[1]
    sums = np.zeros((4, dims))
    extremes = np.array([[np.inf], [-np.inf]], np.float32).repeat(dims, axis=1)
    step = _BLOCK_FRAMES * 1024  # float16 is widened a slice at a time
    for first in range(0, len(frames), step):
        _accumulate(frames[first : first + step].astype(np.float32, copy=False), first, sums, extremes)
    lengths = [row.num_samples for row in rows]
    return Stats(
        clips=len(rows),
        frames=len(frames),
        samples=sum(lengths),
        duration_s=sum(lengths) / sample_rate,
        shortest_s=min(lengths) / sample_rate,
        longest_s=max(lengths) / sample_rate,
        mean=sums[0].tolist(),
        m2=sums[1].tolist(),
        min=extremes[0].tolist(),
        max=extremes[1].tolist(),
    )
