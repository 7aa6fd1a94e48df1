"""Sample rate conversion with the filter, edges and length of FFmpeg's default resampler.

It exists because FFmpeg's takes longer to set up than this one to run, and rounds differently on each CPU family.
"""

import functools
import math
from collections.abc import Iterable, Iterator
from fractions import Fraction

import numpy as np

from prep.simd.jit import kernel
from prep.simd.lanes import WIDTH, aligned, fma, load, pointer, splat, store

# libswresample's defaults
_ZERO_CROSSINGS = 32
_CUTOFF = 0.97
_KAISER_BETA = 9
_MAX_PHASES = 1024

_TO_INTEGER = np.float32(1.5 * 2**23)  # adding it rounds a small float32 to a whole number, ties to even


class Resampler:
    """One stream of mono samples -> int16 at another rate. The result does not depend on how the stream is cut."""

    def __init__(self, source_rate: int, target_rate: int, gain: float = 1.0) -> None:
        common = math.gcd(source_rate, target_rate)
        self._up, self._down, self._gain = target_rate // common, source_rate // common, gain
        self._bank = _filter_bank(self._up, self._down)
        self._held = np.empty(0, np.float32)  # from the first sample under the next output's filter
        self._phase = 0  # how far the next output lies past a sample, in steps of 1 / up
        self._started = False

    def __call__(self, samples: np.ndarray, last: bool) -> np.ndarray:
        """The outputs that `samples` complete. A stream no longer than the filter (2 to 4 ms) gives none."""
        taps = self._bank.shape[1]
        span = taps + WIDTH * self._down // self._up + 1  # the samples under 16 consecutive outputs
        lead = 0 if self._started else (taps - 1) // 2
        start = lead + len(self._held)
        end = start + len(samples)
        signal = np.empty(end + taps + span, np.float32)
        signal[lead:start], signal[start:end], signal[end:] = self._held, samples, 0
        if not self._started:
            if end - lead <= taps and taps > 1:
                self._held = signal[lead:end]
                return np.empty(0, np.int16)
            signal[:lead] = signal[2 * lead : lead : -1]
            self._started = True
        if last:
            mirrored = (end - self._advance(end)[1] + 1) // 2
            signal[end : end + mirrored] = signal[end - mirrored : end][::-1]
            end += mirrored
        count, consumed, next_phase = self._advance(end)
        out = np.empty(count, np.int16)
        scratch = np.empty(WIDTH * (span + 2) + count, np.float32)
        period = math.lcm(self._up, WIDTH)
        _filter(signal, self._bank, self._up, self._down, self._phase, period, span, self._gain, scratch, out)
        self._held, self._phase = signal[consumed:end].copy(), next_phase
        return out

    def _advance(self, available: int) -> tuple[int, int, int]:
        """How many outputs `available` samples give, and the sample and phase of the output after them."""
        count = max(0, -(((self._bank.shape[1] - 1 - available) * self._up + self._phase) // self._down))
        return count, *divmod(self._phase + count * self._down, self._up)


def change_speed(blocks: Iterable[np.ndarray], sample_rate: int, factor: float) -> Iterator[np.ndarray]:
    """Play int16 blocks `factor` times as fast, pitch and all, as `sox speed` does. The rate does not matter."""
    if factor == 1:
        yield from blocks
        return
    resampler = Resampler(*Fraction(factor).limit_denominator(10_000).as_integer_ratio())
    blocks = iter(blocks)
    block = next(blocks, None)
    while block is not None:
        following = next(blocks, None)
        yield resampler(block, last=following is None)
        block = following


@functools.lru_cache(maxsize=16)
def _filter_bank(up: int, down: int) -> np.ndarray:
    """float32 [phases + 1, taps]: a Kaiser-windowed sinc, delayed in equal steps from zero to one sample."""
    if up == down:
        return np.ones((2, 1), np.float32)
    bandwidth = min(up * _CUTOFF / down, 1.0)
    taps, phases = 2 * math.ceil(_ZERO_CROSSINGS / bandwidth / 2), min(up, _MAX_PHASES)
    distance = np.arange(taps) - (taps - 1) // 2 - np.arange(phases + 1)[:, None] / phases
    edge = 2 * distance / taps
    bank = _sinc(distance * bandwidth) * _bessel_i0(_KAISER_BETA * np.sqrt(np.maximum(1 - edge * edge, 0)))
    return (bank / math.fsum(bank[0])).astype(np.float32)


# Series in plain arithmetic, since the last bits of NumPy's sin and i0 change with the CPU.
def _sinc(x: np.ndarray) -> np.ndarray:
    whole = np.rint(x)
    angle, series = np.pi * (x - whole), np.ones_like(x)
    for k in range(20, 0, -2):
        series = 1 - series * (angle * angle) / (k * (k + 1))
    return np.divide((1 - 2 * (whole % 2)) * angle * series, np.pi * x, out=np.ones_like(x), where=x != 0)


def _bessel_i0(x: np.ndarray) -> np.ndarray:
    quarter_square, series = x * x / 4, np.ones_like(x)
    for k in range(24, 0, -1):
        series = 1 + series * quarter_square / (k * k)
    return series


@kernel("void(float32[::1], float32[:, ::1], int64, int64, int64, int64, int64, float32, float32[::1], int16[::1])")
def _filter(
    signal: np.ndarray,
    bank: np.ndarray,
    up: int,
    down: int,
    phase: int,
    period: int,
    span: int,
    gain: float,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Compute 16 consecutive outputs at once, as the product of `span` samples and a banded [span, 16] matrix.

    The same matrix serves again every `period` outputs. Each output is summed in the order of its taps, and the
    zeros around the band add nothing, so its bits do not depend on the lane that it falls in.
    """
    phases, taps = bank.shape[0] - 1, bank.shape[1]
    band = aligned(scratch)
    sums = pointer(band, span * WIDTH)
    stride = period * down // up
    for group in range((min(period, len(out)) + WIDTH - 1) // WIDTH):
        first = group * WIDTH
        origin = (phase + first * down) // up
        for row in range(span):
            store(band, row * WIDTH, splat(0))
        for column in range(WIDTH):
            position = phase + (first + column) * down
            step = position % up * phases
            between = np.float32(step % up) / np.float32(up)  # zero unless the rates need more phases than there are
            before, after = pointer(bank, step // up * taps), pointer(bank, (step // up + 1) * taps)
            target = pointer(band, (position // up - origin) * WIDTH + column)
            for tap in range(taps):
                target[tap * WIDTH] = before[tap] + between * (after[tap] - before[tap])

        final = (len(out) - 1 - first) // period
        for batch in range(final // 6 + 1):  # six sums at a time fill the registers of AVX2
            p0, p1, p2 = 6 * batch, min(6 * batch + 1, final), min(6 * batch + 2, final)
            p3, p4, p5 = min(6 * batch + 3, final), min(6 * batch + 4, final), min(6 * batch + 5, final)
            x0, x1 = pointer(signal, origin + p0 * stride), pointer(signal, origin + p1 * stride)
            x2, x3 = pointer(signal, origin + p2 * stride), pointer(signal, origin + p3 * stride)
            x4, x5 = pointer(signal, origin + p4 * stride), pointer(signal, origin + p5 * stride)
            s0 = s1 = s2 = s3 = s4 = s5 = splat(0)
            for row in range(span):
                weights = load(band, row * WIDTH)
                s0, s1 = fma(weights, splat(x0[row]), s0), fma(weights, splat(x1[row]), s1)
                s2, s3 = fma(weights, splat(x2[row]), s2), fma(weights, splat(x3[row]), s3)
                s4, s5 = fma(weights, splat(x4[row]), s4), fma(weights, splat(x5[row]), s5)
            store(sums, first + p0 * period, s0)
            store(sums, first + p1 * period, s1)
            store(sums, first + p2 * period, s2)
            store(sums, first + p3 * period, s3)
            store(sums, first + p4 * period, s4)
            store(sums, first + p5 * period, s5)

    rounded = pointer(out, 0)
    for i in range(len(out)):
        value = sums[i] * gain
        value = value if value > -32768 else np.float32(-32768)
        value = value if value < 32767 else np.float32(32767)
        rounded[i] = np.int32(value + _TO_INTEGER - _TO_INTEGER)
