"""The level and noise of a clip, from one pass over its samples. docs/audio.md defines each figure."""

import math
from typing import NamedTuple

import numpy as np

from prep.simd.jit import inline, kernel
from prep.simd.lanes import Memory, pointer

_FRAMES_PER_S = 50
_SILENT_POWER = 1074  # a mean square 60 dB below full scale
_NOISE_PERCENTILE = 3  # read speech has few pauses: by the 10th percentile a frame often holds some voice
_MIN_SNR = 0.01
_ROUNDING_POWER = 1 / 12  # no noise floor lies below that of 16-bit samples

# The tally holds integers only, so that no order of summation can change it.
_SAMPLES, _PEAK, _CLIPPED, _FRAMES, _SILENT, _FLAT, _FLOOR, _OPEN_SUM, _OPEN_ENERGY = range(9)
_ENERGY, _VARYING = 9, 11  # two words each, since a day of loud audio overflows 64 bits
_HISTOGRAM = 13  # where the counts of frames by energy start: eight bins to a doubling, up to 2**45
_TALLY_SIZE = _HISTOGRAM + 8 * 45


class Health(NamedTuple):
    peak: float  # full scale is 1
    rms: float
    clipped_share: float
    silent_share: float
    snr_db: float


class Meter:
    """Measures int16 blocks in constant memory. The result has the same bits on any CPU, however they were cut."""

    def __init__(self, sample_rate: int) -> None:
        self._frame_samples = max(1, sample_rate // _FRAMES_PER_S)
        self._tally = np.zeros(_TALLY_SIZE, np.int64)

    def add(self, block: np.ndarray) -> None:
        _measure(block, self._frame_samples, self._tally)

    def result(self) -> Health:
        samples, peak, clipped, frames, silent, flat, floor, _, open_energy, *words = self._tally[:_HISTOGRAM].tolist()
        if not peak:
            return Health(0.0, 0.0, 0.0, 1.0, 0.0)
        energy, varying = (words[0] << 20) + words[1] + open_energy, (words[2] << 20) + words[3]
        snr_db = 0.0
        if frames > flat:  # padding with zeros is neither signal nor noise
            power = varying / ((frames - flat) * self._frame_samples)
            snr = power / max(floor / self._frame_samples, _ROUNDING_POWER) - 1
            snr_db = round(1000 * math.log10(max(snr, _MIN_SNR))) / 100  # rounding hides the C library's last bit
        return Health(
            peak / 32768, math.sqrt(energy / samples) / 32768, clipped / samples, silent / (frames or 1), snr_db
        )


@inline
def _add_wide(tally: Memory, at: int, value: int) -> None:
    tally[at] += value >> 20
    tally[at + 1] += value & 0xFFFFF


@inline
def _count_frame(total: int, energy: int, frame_samples: int, tally: Memory) -> None:
    varying = energy - total * total // frame_samples  # a constant offset is neither sound nor noise
    tally[_FRAMES] += 1
    _add_wide(tally, _ENERGY, energy)
    _add_wide(tally, _VARYING, varying)
    tally[_SILENT] += varying < _SILENT_POWER * frame_samples
    if varying:
        tally[_HISTOGRAM + (np.float64(varying).view(np.int64) >> 49) - 8 * 1023] += 1  # exponent and three more bits
    else:
        tally[_FLAT] += 1


@kernel("void(int16[::1], int64, int64[::1])")
def _measure(block: np.ndarray, frame_samples: int, counts: np.ndarray) -> None:
    samples, tally = pointer(block, 0), pointer(counts, 0)
    lowest = highest = np.int16(0)
    for i in range(len(block)):
        lowest, highest = min(lowest, samples[i]), max(highest, samples[i])
    peak = np.maximum(np.int64(highest), -np.int64(lowest))
    tally[_PEAK] = max(tally[_PEAK], peak)
    if peak >= 32767:
        clipped = 0
        for i in range(len(block)):
            clipped += (samples[i] >= 32767) | (samples[i] <= -32767)
        tally[_CLIPPED] += clipped

    at, lacking = 0, frame_samples - tally[_SAMPLES] % frame_samples
    total, energy = tally[_OPEN_SUM], tally[_OPEN_ENERGY]
    while at < len(block):
        frame, count = pointer(block, at), min(lacking, len(block) - at)
        for i in range(count):
            total += frame[i]
            energy += np.int64(frame[i]) * frame[i]
        if count == lacking:
            _count_frame(total, energy, frame_samples, tally)
            total, energy, lacking = 0, 0, frame_samples
        at += count
    tally[_SAMPLES] += len(block)
    tally[_OPEN_SUM], tally[_OPEN_ENERGY] = total, energy

    rank = (tally[_FRAMES] - tally[_FLAT]) * _NOISE_PERCENTILE // 100
    for level in range(_TALLY_SIZE - _HISTOGRAM):
        rank -= tally[_HISTOGRAM + level]
        if rank < 0:
            tally[_FLOOR] = ((17 + 2 * (level % 8)) << (level // 8)) >> 4  # the middle of the bin
            break
