"""A few numbers for each clip that has a speaker, so that a report can compare voices without reading features."""

import numpy as np
import pyarrow as pa

from prep.simd.jit import inline, kernel
from prep.simd.lanes import Memory, pointer
from prep.spec import Spec
from prep.store.rows import Row

# On LibriSpeech, 20 groups of every fourth frame tell speakers apart as well as 80 bands of every frame.
_GROUPS = 20
_FRAME_STEP = 4
_MAX_FRAMES = 512


@inline
def _loud_total(frames: Memory, count: int, step: int, bands: int, groups: int, levels: Memory, total: Memory) -> int:
    """Add up those of `count` frames, `step` values apart, that reach their mean level. Returns how many do."""
    level_sum, loudest, width = np.float64(0), np.float32(-np.inf), bands // groups
    for t in range(count):
        frame, level = pointer(frames, t * step), np.float32(0)
        for group in range(groups):
            level += frame[group * width]
        levels[t], loudest = level, max(loudest, level)
        level_sum += level
    threshold, loud = min(np.float32(level_sum / count), loudest), 0
    for band in range(bands):
        total[band] = 0
    for t in range(count):
        if levels[t] >= threshold:
            frame = pointer(frames, t * step)
            for band in range(bands):
                total[band] += frame[band]
            loud += 1
    return loud


@kernel("void(float32[:, ::1], int64[:, ::1], int64, float32[::1], int32[::1], float32[:, ::1])")
def _loud_means(
    frames: np.ndarray, lengths: np.ndarray, stride: int, scratch: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """The mean of each clip's louder frames, in groups of neighbouring bands, as Arrow's lists.

    `lengths` is [2, clips]: the frames of each clip, and how many of them to look at. `stride` skips some of those.
    """
    dims, groups, bands, first, done = frames.shape[1], out.shape[1], len(scratch) - _MAX_FRAMES, 0, 0
    levels, total = pointer(scratch, 0), pointer(scratch, _MAX_FRAMES)
    for clip in range(lengths.shape[1]):
        stored = lengths[0, clip]
        heard = min(stored, lengths[1, clip])
        if heard > 0:
            step = stride * ((heard - 1) // (stride * _MAX_FRAMES) + 1)
            count = (heard - 1) // step + 1
            loud = _loud_total(pointer(frames, first * dims), count, step * dims, bands, groups, levels, total)
            band = 0
            for group in range(groups):
                pooled, low = np.float32(0), band
                while band * groups < (group + 1) * bands:
                    pooled += total[band]
                    band += 1
                out[done, group] = pooled / np.float32(loud * (band - low))
            done += 1
        first += stored
        offsets[clip + 1] = done * groups


def timbre_column(rows: list[Row], frames: np.ndarray, spec: Spec, list_type: pa.DataType) -> pa.Array:
    """The `timbre` of `rows`, whose features lie one after another in `frames`. Null where there is no speaker."""
    hop, stride = spec.row_hop_samples, _FRAME_STEP
    heard = [0 if row.speaker is None else -(-row.num_samples // hop) for row in rows]  # not the padding
    if not any(heard):
        return pa.nulls(len(rows), list_type)
    lengths = np.array([[row.num_frames for row in rows], heard], np.int64)
    if frames.dtype != np.float32:  # widen only the frames that are looked at
        clips = np.split(frames, np.cumsum(lengths[0, :-1]))
        frames = np.concatenate([clip[::stride] for clip in clips], dtype=np.float32)
        lengths, stride = -(-lengths // stride), 1

    bands = spec.dims // spec.stack // (1 + spec.deltas)
    offsets, means = np.zeros(len(rows) + 1, np.int32), np.empty((len(rows), min(bands, _GROUPS)), np.float32)
    _loud_means(frames, lengths, stride, np.empty(_MAX_FRAMES + bands, np.float32), offsets, means)
    values, nulls = pa.array(means.reshape(-1)[: offsets[-1]]), None if all(heard) else pa.array(lengths[1] == 0)
    return pa.ListArray.from_arrays(pa.array(offsets), values, list_type, mask=nulls)
