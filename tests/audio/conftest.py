import io
from typing import NamedTuple

import av
import numpy as np
import pytest

from prep.audio import Recording
from prep.errors import ClipError, Reason


class Decoded(NamedTuple):
    samples: np.ndarray
    reason: Reason | None
    detail: str


@pytest.fixture(scope="session")
def decode():
    """All the samples of a source, with the damage noted or the error raised."""

    def decode(source, suffix="", rate=16000, channel=None):
        recording = Recording(source, rate, channel, suffix)
        try:
            samples, problem = np.concatenate(list(recording.blocks())), recording.damage
        except ClipError as error:
            samples, problem = np.empty(0, np.int16), error
        return Decoded(samples, problem and problem.reason, problem.detail if problem else "")

    return decode


@pytest.fixture(scope="session")
def pyav_decode():
    """The oracle: PyAV's frame loop into one flushed s16 resampler, which is what the ffmpeg command does."""

    def pyav_decode(data, rate=16000):
        resampler = av.AudioResampler("s16", "mono", rate)
        with av.open(io.BytesIO(data)) as container:
            frames = [out for frame in [*container.decode(audio=0), None] for out in resampler.resample(frame)]
        return np.concatenate([np.empty(0, np.int16), *(frame.to_ndarray()[0] for frame in frames if frame)])

    return pyav_decode
