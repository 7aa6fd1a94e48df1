"""The stages that follow the kernel's frames, in order. Each may overwrite its input.

NumPy does only elementwise arithmetic and stable sorting here: those give the same bits on every CPU.
"""

import functools
from collections.abc import Callable

import numpy as np

from prep.frontend import rows, tables
from prep.frontend.plan import Plan, whole_lanes
from prep.simd.lanes import WIDTH
from prep.spec import Spec, framing

Stage = Callable[[np.ndarray], np.ndarray]

_CHUNK_ROWS = 4096  # bounds the temporary arrays of a long recording


def subtract_noise(spec: Spec, plan: Plan, frames: np.ndarray, whole_frames: int) -> float:
    """Mel energies -> log-mel, less the noise: the mean of the quietest of the first `whole_frames` frames.

    Returns the largest value.
    """
    mels = mel_columns(spec, frames)
    ones = np.zeros((frames.shape[1], WIDTH), np.float32)
    mel_columns(spec, ones.T)[0] = 1
    loudness = _multiply(ones, 1, frames[:whole_frames])[:, 0]
    quietest = np.argsort(loudness, kind="stable")[: max(1, round(spec.noise_share * whole_frames))]
    noise = (_moments(mels[np.sort(quietest)])[0] * spec.noise_subtraction).astype(np.float32)
    peak = -np.inf
    for first in range(0, len(mels), _CHUNK_ROWS):
        chunk = mels[first : first + _CHUNK_ROWS]
        flat = np.zeros(whole_lanes(chunk.size), np.float32)
        cleaned = flat[: chunk.size].reshape(chunk.shape)
        np.maximum(chunk - noise, chunk * np.float32(spec.noise_keep), out=cleaned)
        rows.take_log(plan.record, flat)
        chunk[:] = cleaned
        peak = max(peak, float(cleaned.max()))
    return peak


def mel_columns(spec: Spec, frames: np.ndarray) -> np.ndarray:
    """A view of the kernel's frames without their energy."""
    return frames[:, 1:] if spec.energy == "first" else frames[:, : spec.n_mels]


def later_stages(spec: Spec) -> list[Stage]:
    """What `spec` does after limiting the dynamic range."""
    stages: list[Stage] = []
    if spec.n_mfcc:
        stages.append(functools.partial(_multiply, _cepstrum_matrix(spec), spec.n_mfcc))
    for wanted, stage in [
        (spec.normalize != "none", _normalize),
        (spec.deltas, _append_deltas),
        (spec.stack > 1 or spec.stride > 1, _stack),
        (spec.pad_frames, _pad_frames),
    ]:
        if wanted:
            stages.append(functools.partial(stage, spec))
    if spec.cmvn_shift:
        stages.append(functools.partial(_shift_and_scale, np.array(spec.cmvn_shift), np.array(spec.cmvn_scale)))
    return stages


def _cepstrum_matrix(spec: Spec) -> np.ndarray:
    """The DCT, which also carries the energy to the place of c0, or drops c0 and puts the energy last."""
    dct = tables.dct_matrix(spec)
    matrix = np.zeros((spec.n_mels + (spec.energy != "none"), whole_lanes(spec.n_mfcc)), np.float32)
    if spec.energy == "none":
        matrix[:, : spec.n_mfcc] = dct
    elif spec.energy == "first":
        matrix[0, 0], matrix[1:, 1 : spec.n_mfcc] = 1, dct[:, 1:]
    else:
        matrix[-1, spec.n_mfcc - 1], matrix[:-1, : spec.n_mfcc - 1] = 1, dct[:, 1:]
    return matrix


def _multiply(matrix: np.ndarray, columns: int, frames: np.ndarray) -> np.ndarray:
    out = np.empty((len(frames) + rows.PRODUCT_ROWS + WIDTH, columns), np.float32)
    rows.multiply(frames, matrix, out)
    return out[: len(frames)]


def _moments(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, squares = np.zeros((2, frames.shape[1]))
    rows.column_moments(np.ascontiguousarray(frames), mean, squares)
    return mean, squares


def _shift_and_scale(shift: np.ndarray, scale: np.ndarray, frames: np.ndarray) -> np.ndarray:
    rows.shift_and_scale(frames, shift, scale)
    return frames


def _normalize(spec: Spec, frames: np.ndarray) -> np.ndarray:
    mean, squares = _moments(frames)
    variance = squares / max(len(frames) - spec.normalize_ddof, 1)
    if spec.normalize == "mean":
        spread = np.ones_like(mean)
    elif spec.normalize == "mean-std":
        spread = np.sqrt(variance) + spec.normalize_epsilon
    else:
        spread = np.sqrt(variance + spec.normalize_epsilon)
    return _shift_and_scale(-mean, 1 / np.where(spread > 0, spread, 1), frames)


def _append_deltas(spec: Spec, frames: np.ndarray) -> np.ndarray:
    """Regression slopes over `delta_window` frames on each side, ends repeated; then the slopes of those."""
    count, reach = len(frames), spec.delta_window
    out = np.zeros((count, 1 + spec.deltas, frames.shape[1]), np.float32)
    out[:, 0] = frames
    norm = 2 * sum(n * n for n in range(1, reach + 1))
    for order in range(spec.deltas):
        for first in range(0, count, _CHUNK_ROWS):
            size = min(_CHUNK_ROWS, count - first)
            around = out[np.arange(first - reach, first + size + reach).clip(0, count - 1), order]
            for n in range(1, reach + 1):
                step = around[reach + n :][:size] - around[reach - n :][:size]
                out[first : first + size, order + 1] += np.float32(n / norm) * step
    return out.reshape(count, -1)


def _stack(spec: Spec, frames: np.ndarray) -> np.ndarray:
    count = framing.stacked_rows(spec, len(frames))
    if spec.stack == spec.stride and spec.stack_edge == "drop":
        return frames[: count * spec.stack].reshape(count, -1)
    out = np.empty((count, spec.stack * frames.shape[1]), np.float32)
    rows.stack(frames, -((spec.stack - 1) // 2) if spec.stack_edge == "repeat" else 0, spec.stride, out)
    return out


def _pad_frames(spec: Spec, frames: np.ndarray) -> np.ndarray:
    out = np.empty((spec.pad_frames, frames.shape[1]), np.float32)
    out[: len(frames)], out[len(frames) :] = frames, spec.offset / spec.divisor
    return out
