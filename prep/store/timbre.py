"""A few numbers for each clip that has a speaker, so that a report can compare voices without reading features."""

import numpy as np
import pyarrow as pa

from prep.simd.jit import kernel
from prep.simd.lanes import pointer
from prep.spec import Spec
from prep.store.rows import Row

# On LibriSpeech, 20 groups of every fourth frame tell speakers apart as well as 80 bands of every frame.
_GROUPS = 20
_FRAME_STEP = 4
_MAX_FRAMES = 512


@kernel("void(float32[:, ::1], int64[::1], int64, float32[::1], float32[:, ::1])")
def _loud_means(frames: np.ndarray, counts: np.ndarray, bands: int, scratch: np.ndarray, out: np.ndarray) -> None:
    """For each clip's run of `frames`, the mean of those above its mean level, in groups of neighbouring bands."""
    dims, groups, first = frames.shape[1], out.shape[1], 0
    levels, total, width = pointer(scratch, 0), pointer(scratch, _MAX_FRAMES), bands // groups
    for clip in range(len(counts)):
        count, level_sum, loudest = counts[clip], np.float64(0), np.float32(-np.inf)
        for t in range(count):
            frame, level = pointer(frames, (first + t) * dims), np.float32(0)
            for group in range(groups):
                level += frame[group * width]
            levels[t], loudest = level, max(loudest, level)
            level_sum += level
        threshold, loud = min(np.float32(level_sum / count), loudest), 0
        for band in range(bands):
            total[band] = 0
        for t in range(count):
            if levels[t] >= threshold:
                frame = pointer(frames, (first + t) * dims)
                for band in range(bands):
                    total[band] += frame[band]
                loud += 1
        means, band = pointer(out, clip * groups), 0
        for group in range(groups):
            pooled, low = np.float32(0), band
            while band * groups < (group + 1) * bands:
                pooled += total[band]
                band += 1
            means[group] = pooled / np.float32(loud * (band - low))
        first += count


def timbre_column(rows: list[Row], frames: np.ndarray, spec: Spec, list_type: pa.DataType) -> pa.Array:
    """The `timbre` of `rows`, whose features lie one after another in `frames`. Null where there is no speaker."""
    named = np.array([row.speaker is not None for row in rows])
    if not named.any():
        return pa.nulls(len(rows), list_type)
    stored, samples = np.array([row.num_frames for row in rows]), np.array([row.num_samples for row in rows])
    starts = (np.cumsum(stored) - stored)[named]
    heard = np.minimum(stored, -(-samples // spec.row_hop_samples))[named]  # not the padding
    steps = np.maximum(_FRAME_STEP, -(-heard // _MAX_FRAMES))
    counts = -(-heard // steps)
    picks = np.repeat(starts - (np.cumsum(counts) - counts) * steps, counts)
    picks += np.arange(len(picks)) * np.repeat(steps, counts)

    bands = spec.dims // spec.stack // (1 + spec.deltas)
    means = np.empty((len(counts), min(bands, _GROUPS)), np.float32)
    scratch = np.empty(_MAX_FRAMES + bands, np.float32)
    _loud_means(frames.take(picks, axis=0).astype(np.float32, copy=False), counts, bands, scratch, means)
    offsets = np.cumsum([0, *named * means.shape[1]], dtype=np.int32)
    return pa.ListArray.from_arrays(pa.array(offsets), pa.array(means.reshape(-1)), list_type, mask=pa.array(~named))
