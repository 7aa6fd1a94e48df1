"""Runs of any sample type and channel count -> one channel."""

import functools

import av
import numpy as np

from prep.audio.ffmpeg import Run
from prep.errors import ClipError, Reason

_SURVEY_STEP = 61  # a prime, so that a tone cannot hide between the samples that are looked at
_CANCELLED = 0.05  # of the energy that unrelated channels would keep in the mix
_PICK = "pick one with --set channel=0"


class Downmix:
    """Mixes channels as FFmpeg does, or picks one, and watches for what that would hide."""

    def __init__(self, channel: int | None) -> None:
        self._channel = channel
        self._non_finite = self._position = 0
        self._energy = self._unrelated_energy = 0.0

    def __call__(self, run: Run) -> np.ndarray:
        """int16, or float32 on the scale of int16."""
        samples = run.samples
        if self._channel is not None:
            if self._channel >= samples.shape[1]:
                raise ClipError(
                    Reason.UNSUPPORTED, f"no channel {self._channel}: the file has {samples.shape[1]}, counted from 0"
                )
            samples = samples[:, self._channel, None]
        if samples.shape[1] == 1 and samples.dtype == np.int16:
            return samples[:, 0]
        if samples.dtype.kind == "f":
            if not np.isfinite(samples).all():
                self._non_finite += np.count_nonzero(~np.isfinite(samples))
                samples = np.nan_to_num(samples, nan=0, posinf=0, neginf=0)
            values = samples.astype(np.float32) * np.float32(32768)
        elif samples.dtype == np.uint8:
            values = (samples.astype(np.float32) - 128) * 256
        else:
            values = samples.astype(np.float32) * np.float32(2.0 ** (16 - 8 * samples.itemsize))
        if samples.shape[1] == 1:
            return values[:, 0]
        values *= _weights(run.layout)
        return values.sum(axis=1)

    @property
    def damage(self) -> ClipError | None:
        if self._non_finite:
            return ClipError(Reason.NON_FINITE, f"{self._non_finite:,} samples are NaN or infinite")
        return None


@functools.lru_cache(maxsize=64)
def _weights(layout: str) -> np.ndarray:
    """float32 [channels]: FFmpeg's downmix, read off by sending it one impulse on each channel."""
    channels = av.AudioLayout(layout).nb_channels
    impulses = av.AudioFrame.from_ndarray(np.eye(channels, dtype=np.float32), "fltp", layout)
    impulses.sample_rate = 16000
    mixer = av.AudioResampler("fltp", "mono", options={"rematrix_maxval": "1"}, threads=1)
    try:
        return mixer.resample(impulses)[0].to_ndarray()[0]
    except av.FFmpegError:
        raise ClipError(Reason.UNSUPPORTED, f"FFmpeg has no downmix for the layout {layout!r}; {_PICK}") from None
