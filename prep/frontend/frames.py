"""Samples -> 16 windowed frames, one in each lane: sample n of all of them lies at work[16 n]."""

from typing import Any

import numpy as np

from prep.frontend.plan import MIRROR, RAW_ENERGY, ZERO
from prep.simd.jit import inline
from prep.simd.lanes import (
    WIDTH,
    Lanes,
    Memory,
    byte_sum,
    fma,
    load,
    load_transposed,
    pointer,
    scramble,
    splat,
    store,
    store_rows,
)

# (float32 samples, int16 samples, whether they are int16, clip position of the first, how many are in memory,
# length of the clip with its padding). Samples that are not in memory count as zero.
Audio = tuple[Memory, Memory, bool, int, int, int]

SUM_TERMS = 32  # energies are summed in groups: in one long float32 sum, equal terms all round the same way


@inline
def _sample(audio: Audio, position: int) -> Any:
    floats, ints, is_int, origin, held, _ = audio
    index = position - origin
    if index < 0 or index >= held:
        return np.float32(0)
    return np.float32(ints[index]) if is_int else floats[index]


@inline
def _convert(plan: Any, audio: Audio, gain: Any, position: int, count: int, signal: Memory) -> None:
    """Scale and pre-emphasise `count` samples, 16 at a time. They and the one before them must be in memory."""
    floats, ints, is_int, origin, _, _ = audio
    first, preemphasis = position - origin, plan.signal_preemphasis
    for block in range((count + WIDTH - 1) // WIDTH):
        n = min(block * WIDTH, count - WIDTH)  # the last block overlaps its neighbour
        value = (load(ints, first + n) if is_int else load(floats, first + n)) * splat(gain)
        if preemphasis:
            before = (load(ints, first + n - 1) if is_int else load(floats, first + n - 1)) * splat(gain)
            value -= splat(preemphasis) * before
        store(signal, n, value)


@inline
def _edge_sample(plan: Any, audio: Audio, gain: Any, position: int) -> Any:
    """One sample as `_convert` gives it, anywhere in the clip or outside."""
    length, twice = audio[5], plan.fill == MIRROR
    if plan.fill == ZERO and not 0 <= position < length:
        return np.float32(0)
    while not 0 <= position < length:  # a very short clip is reflected again and again
        position = -position - twice if position < 0 else 2 * length - 2 + twice - position
        if length == 1:
            position = 0
    value = _sample(audio, position) * gain
    if plan.signal_preemphasis:
        value -= plan.signal_preemphasis * (_sample(audio, position - 1) * gain)
    return value


@inline
def stage_signal(plan: Any, audio: Audio, first_frame: int, count: int, signal: Memory) -> None:
    """Fill `signal` with the samples under `count` frames, and with zeros under the other lanes."""
    _, _, is_int, origin, held, _ = audio
    gain = plan.scale * np.float32(1 / 32768 if is_int else 1)
    begin, needed = plan.start + first_frame * plan.hop, (count - 1) * plan.hop + plan.frame_samples
    low = min(max(origin + 1 - begin, 0), needed)
    high = min(origin + held - begin, needed)
    if high - low < WIDTH:
        high = low
    for block in range(needed // WIDTH, plan.work // WIDTH):
        store(signal, block * WIDTH, splat(0.0))
    _convert(plan, audio, gain, begin + low, high - low, pointer(signal, low))
    for rest in range(needed - (high - low)):
        n = rest if rest < low else rest + high - low
        signal[n] = _edge_sample(plan, audio, gain, begin + n)


@inline
def _total(values: Memory, count: int) -> Lanes:
    """The sum of `count` vectors. Those up to the next multiple of four must be zero."""
    a = b = c = d = splat(0.0)
    for n in range((count + 3) // 4):
        at = pointer(values, 4 * n * WIDTH)
        a, b, c, d = a + load(at, 0), b + load(at, WIDTH), c + load(at, 2 * WIDTH), d + load(at, 3 * WIDTH)
    return (a + b) + (c + d)


@inline
def energy_around(centre: Lanes, values: Memory, count: int) -> Lanes:
    """The sum of the squared distances of `count` vectors from `centre`."""
    energy = splat(0.0)
    for group in range((count + SUM_TERMS - 1) // SUM_TERMS):
        part = splat(0.0)
        for n in range(group * SUM_TERMS, min((group + 1) * SUM_TERMS, count)):
            distance = load(values, n * WIDTH) - centre
            part = fma(distance, distance, part)
        energy += part
    return energy


@inline
def _dither(plan: Any, first_frame: int, work: Memory, spare: Memory) -> None:
    """Add fresh noise to each frame, seeded from its samples and its number, so that no other frame bears on it."""
    length, content = plan.frame_samples, splat(0.0)
    for n in range(length):
        content = fma(content, splat(-0.9973), load(work, n * WIDTH))  # a checksum to which every sample matters
    for i in range(WIDTH):
        spare[i] = first_frame + i + 1
    seeds = scramble(scramble(content + splat(0.0), splat(1.0)), load(spare, 0))  # the sum turns -0 into 0
    gain = splat(plan.dither) / splat(147.80054)  # four random bytes add up to a bell of mean 510 and this deviation
    for n in range(length):
        noise = byte_sum(scramble(seeds, splat(n))) - splat(510.0)
        store(work, n * WIDTH, fma(noise, gain, load(work, n * WIDTH)))


@inline
def window_frames(plan: Any, floats: Memory, first_frame: int, signal: Memory, work: Memory, spare: Memory) -> Lanes:
    """Fill `work` with half the windowed frames, then zeros. Returns their raw energy, if the plan wants it."""
    length, hop, window = plan.frame_samples, plan.hop, pointer(floats, plan.first_window)
    tiles = (length + WIDTH - 1) // WIDTH
    for tile in range(tiles):
        n = tile * WIDTH
        store_rows(work, n * WIDTH, WIDTH, load_transposed(signal, n, hop, load(window, n)))
    for n in range(tiles * WIDTH, plan.n_fft):
        store(work, n * WIDTH, splat(0.0))
    energy = splat(0.0)
    if plan.two_passes:
        if plan.dither:
            _dither(plan, first_frame, work, spare)
        mean = _total(work, length) / splat(length) if plan.remove_dc else splat(0.0)
        window, preemphasis = pointer(floats, plan.second_window), splat(-plan.frame_preemphasis)
        if plan.energy == RAW_ENERGY:
            energy = energy_around(mean, work, length)
        before = load(work, 0) - mean
        for n in range(length):
            value = load(work, n * WIDTH) - mean
            store(work, n * WIDTH, fma(preemphasis, before, value) * splat(window[n]))
            before = value
    return energy
