"""Runs of any sample type, rate and channel count -> mono int16 at one rate, as the ffmpeg command converts them."""

import functools

import av
import numpy as np

from prep.audio.ffmpeg import Run
from prep.audio.resample import Resampler
from prep.errors import ClipError, Reason
from prep.simd.jit import kernel
from prep.simd.lanes import pointer

_PICK = "pick one with --set channel=0"
_SURVEY_STEP = 31  # the energies come from every 31st sample: a prime, so that no usual tone hides between them
_CANCELLED = 0.05  # of the energy that unrelated channels would keep in the mix
_AUDIBLE = (4 / 32768) ** 2  # below this mean square, channels that cancel are only dither


class Converter:
    """Mixes the channels or picks one, resamples, and watches for the damage that these steps would hide."""

    def __init__(self, sample_rate: int, channel: int | None) -> None:
        self._sample_rate, self._channel = sample_rate, channel
        self._resampler: Resampler | None = None
        self._non_finite = self._mixed = 0
        self._energies: np.ndarray | None = None  # of the mix, and of its parts

    def __call__(self, run: Run, last: bool) -> np.ndarray:
        """`last` says that the next run, if there is one, has another rate, layout or sample type."""
        samples, same_rate = run.samples, run.rate == self._sample_rate
        if self._channel is not None:
            if self._channel >= samples.shape[1]:
                detail = f"there is no channel {self._channel}: the file has {samples.shape[1]}, counted from 0"
                raise ClipError(Reason.UNSUPPORTED, detail)
            samples = np.ascontiguousarray(samples[:, self._channel, None])
        if samples.dtype.kind == "u":
            samples = (samples.astype(np.int16) - 128) << 8
        if samples.dtype.kind == "f":
            samples, gain = self._make_finite(samples), 32768.0
        elif samples.shape[1] == 1 and same_rate:
            extra_bits = 8 * samples.itemsize - 16
            return (samples[:, 0] >> extra_bits).astype(np.int16) if extra_bits else samples[:, 0]
        else:
            gain = 2.0 ** (16 - 8 * samples.itemsize)

        if samples.shape[1] == 1:
            mono = samples[:, 0]
        else:
            # FFmpeg mixes 16-bit samples that keep their rate as integers, where a tie rounds up.
            nudge = 2.0**-22 if same_rate and samples.itemsize == 2 else 0.0
            mono, gain = self._mix(samples, _weights(run.layout) * np.float32(gain / 32768), nudge), 32768.0
        resampler = self._resampler or Resampler(run.rate, self._sample_rate, gain)
        self._resampler = None if last else resampler
        return resampler(mono, last)

    def find_damage(self) -> ClipError | None:
        if self._non_finite:
            return ClipError(Reason.NON_FINITE, f"{self._non_finite:,} samples are NaN or infinite")
        if self._energies is not None:
            mix, parts = self._energies
            if mix < _CANCELLED * parts and parts > _AUDIBLE * self._mixed / _SURVEY_STEP:
                return ClipError(Reason.CHANNELS_CANCEL, f"the channels cancel each other in the downmix; {_PICK}")
        return None

    def _make_finite(self, samples: np.ndarray) -> np.ndarray:
        if samples.itemsize == 8:
            with np.errstate(over="ignore", invalid="ignore"):
                samples = samples.astype(np.float32)
        finite = np.isfinite(samples)
        if finite.all():
            return samples
        self._non_finite += finite.size - int(np.count_nonzero(finite))
        return np.where(finite, samples, np.float32(0))

    def _mix(self, samples: np.ndarray, weights: np.ndarray, nudge: float) -> np.ndarray:
        if self._energies is None:
            self._energies = np.zeros(2)
        values, mix = samples.astype(np.float32, copy=False), np.empty(len(samples), np.float32)
        planar = not values.flags.c_contiguous
        flat = values.ravel("F" if planar else "C")
        _mix_channels(flat, planar, weights, nudge, mix, -self._mixed % _SURVEY_STEP, self._energies)
        self._mixed += len(mix)
        return mix


@functools.lru_cache(maxsize=64)
def _weights(layout: str) -> np.ndarray:
    """float32 [channels]: FFmpeg's downmix, read off by sending it one impulse on each channel."""
    try:
        channels = av.AudioLayout(layout).nb_channels
        impulses = av.AudioFrame.from_ndarray(np.eye(channels, dtype=np.float32).reshape(1, -1), "flt", layout)
        impulses.sample_rate = 16000
        mixer = av.AudioResampler("flt", "mono", options={"rematrix_maxval": "1"}, threads=1)
        return mixer.resample(impulses)[0].to_ndarray()[0]
    except (av.FFmpegError, ValueError):
        raise ClipError(Reason.UNSUPPORTED, f"FFmpeg has no downmix for the layout '{layout}'; {_PICK}") from None


@kernel("void(float32[::1], boolean, float32[::1], float32, float32[::1], int64, float64[::1])")
def _mix_channels(
    values: np.ndarray,
    planar: bool,
    weights: np.ndarray,
    nudge: float,
    mix: np.ndarray,
    first_surveyed: int,
    energies: np.ndarray,
) -> None:
    count, channels = len(mix), len(weights)
    sample_step, channel_step = (1, count) if planar else (channels, 1)
    target = pointer(mix, 0)
    for i in range(count):
        target[i] = nudge
    for channel in range(channels):
        source, weight = pointer(values, channel * channel_step), weights[channel]
        if sample_step == 2:  # with a constant step the compiler vectorises the loop, as it does for a step of 1
            for i in range(count):
                target[i] += weight * source[2 * i]
        else:
            for i in range(count):
                target[i] += weight * source[sample_step * i]

    whole, parts = energies[0], energies[1]
    for i in range(first_surveyed, count, _SURVEY_STEP):
        whole += np.float64(target[i]) * target[i]
        for channel in range(channels):
            part = np.float64(weights[channel]) * values[i * sample_step + channel * channel_step]
            parts += part * part
    energies[0], energies[1] = whole, parts
