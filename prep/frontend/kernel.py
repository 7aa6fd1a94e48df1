"""The one kernel behind every spec: 16 frames go from samples to log-mel without leaving the L1 cache."""

from typing import Any

import numpy as np

from prep.frontend.fft import spectrum
from prep.frontend.frames import SUM_TERMS, energy_around, stage_signal, window_frames
from prep.frontend.plan import BAND_GROUP, NO_ENERGY, PLAN, SPECTRUM_ENERGY, WINDOWED_ENERGY
from prep.frontend.portable import LN_2
from prep.simd.jit import inline, kernel
from prep.simd.lanes import (
    WIDTH,
    Lanes,
    Memory,
    aligned,
    fma,
    lane,
    load,
    load_transposed,
    maximum,
    pointer,
    replace_zero,
    splat,
    split_exponent,
    store,
    store_rows,
)

WINDOWED, SPECTRUM, MEL, LOG_MEL = range(4)  # how far the kernel goes; the first two stay in its scratch memory
SLACK_ROWS = 2 * WIDTH  # `out` needs this many rows more than it gets: whole tiles are written


@inline
def _ln(x: Lanes) -> Lanes:
    mantissa, exponent = split_exponent(x)
    ratio = (mantissa - splat(1.0)) / (mantissa + splat(1.0))
    z = ratio * ratio
    series = fma(z, fma(z, fma(z, splat(2 / 7), splat(2 / 5)), splat(2 / 3)), splat(2.0))
    return fma(exponent, splat(LN_2), ratio * series)


@inline
def compress(plan: Any, values: Memory, count: int) -> Lanes:
    """Guard, log, offset and divisor, in place on `count` vectors. Returns the largest result of each lane."""
    add, if_zero, floor = splat(plan.log_add), splat(plan.log_if_zero), splat(plan.log_floor)
    gain, offset, takes_log = splat(plan.log_gain), splat(plan.log_offset), plan.takes_log
    peak = splat(-np.inf)
    for n in range(count):
        value = load(values, n * WIDTH)
        if takes_log:
            value = _ln(maximum(replace_zero(value + add, if_zero), floor))
        value = fma(value, gain, offset)
        store(values, n * WIDTH, value)
        peak = maximum(value, peak)
    return peak


@inline
def _mel(plan: Any, floats: Memory, ints: Memory, work: Memory, bands: Memory) -> Lanes:
    """Sum the bins of each band. Returns the sum of all, which is finite only if each is."""
    sizes, offsets = pointer(ints, plan.group_sizes), pointer(ints, plan.weight_offsets)
    weights, everything = pointer(floats, plan.weights), splat(0.0)
    for group in range((plan.n_mels + BAND_GROUP - 1) // BAND_GROUP):
        a = b = c = d = splat(0.0)
        for _ in range(sizes[group]):
            a = fma(load(work, offsets[0]), splat(weights[0]), a)
            b = fma(load(work, offsets[1]), splat(weights[1]), b)
            c = fma(load(work, offsets[2]), splat(weights[2]), c)
            d = fma(load(work, offsets[3]), splat(weights[3]), d)
            offsets, weights = pointer(offsets, BAND_GROUP), pointer(weights, BAND_GROUP)
        store_rows(bands, group * BAND_GROUP * WIDTH, WIDTH, (a, b, c, d))
        everything += (a + b) + (c + d)
    return everything


@inline
def _spectrum_energy(plan: Any, ints: Memory, work: Memory) -> Lanes:
    energy, bins = splat(0.0), plan.n_fft // 2 + 1
    for group in range((bins + SUM_TERMS - 1) // SUM_TERMS):
        part = splat(0.0)
        for k in range(group * SUM_TERMS, min((group + 1) * SUM_TERMS, bins)):
            part += load(work, ints[plan.bin_offsets + k])
        energy += part
    return energy * splat(plan.spectrum_gain)


@kernel(
    "float32(Plan[::1], float32[::1], int32[::1], float32[::1], int16[::1], int64, int64, int64, int64, int64,"
    " float32[::1], float32[:, ::1])",
    Plan=PLAN,
)
def log_mel(
    record: np.ndarray,
    float_tables: np.ndarray,
    int_tables: np.ndarray,
    float_samples: np.ndarray,
    int_samples: np.ndarray,
    origin: int,
    length: int,
    first_frame: int,
    frames: int,
    last_stage: int,
    scratch: np.ndarray,
    out: np.ndarray,
) -> float:
    """Write `frames` frames of a clip of `length` samples, from `first_frame` on, to the top of `out`.

    One of the two arrays of samples is empty; the other starts at sample `origin` of the clip.
    Returns the largest log-mel value, or NaN if the audio is not finite.
    """
    plan, floats, ints = record[0], pointer(float_tables, 0), pointer(int_tables, 0)
    held = len(float_samples) + len(int_samples)
    audio = (pointer(float_samples, 0), pointer(int_samples, 0), len(int_samples) > 0, origin, held, length)
    signal = aligned(scratch)
    work, columns, spare = pointer(signal, plan.work), pointer(signal, plan.mels), pointer(signal, plan.spare)
    bands, width = pointer(columns, plan.mel_column * WIDTH), plan.columns
    peaks, check = splat(-np.inf), splat(0.0)
    peak = lane(peaks, 0)

    for block in range((frames + WIDTH - 1) // WIDTH):
        row = block * WIDTH
        count = min(WIDTH, frames - row)
        stage_signal(plan, audio, first_frame + row, count, signal)
        energy = window_frames(plan, floats, first_frame + row, signal, work, spare)
        if last_stage == WINDOWED:
            break
        if plan.energy == WINDOWED_ENERGY:
            energy = energy_around(splat(0.0), work, plan.frame_samples) * splat(4.0)
        spectrum(plan, floats, ints, work, spare)
        if last_stage == SPECTRUM:
            break
        if plan.energy == SPECTRUM_ENERGY:
            energy = _spectrum_energy(plan, ints, work)
        check = fma(_mel(plan, floats, ints, work, bands) + energy, splat(0.0), check)
        if last_stage == LOG_MEL:
            block_peaks = compress(plan, bands, plan.n_mels)
            if count == WIDTH:
                peaks = maximum(block_peaks, peaks)
            else:
                for i in range(count):
                    peak = max(peak, lane(block_peaks, i))
        if plan.energy != NO_ENERGY:
            store(columns, plan.energy_column * WIDTH, _ln(maximum(energy, splat(plan.energy_floor))))
        # The last tile may spill into the next row, so it goes first and the others overwrite the spill.
        for tile in range((width - 1) // WIDTH, -1, -1):
            rows = load_transposed(columns, tile * WIDTH * WIDTH, WIDTH, splat(1.0))
            store_rows(out, row * width + tile * WIDTH, width, rows)

    for i in range(WIDTH):
        peak = max(peak, lane(peaks, i))
    for i in range(WIDTH):
        peak += lane(check, i)
    return peak
