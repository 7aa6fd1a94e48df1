"""Sample rate conversion."""

from collections.abc import Iterable, Iterator

import av
import numpy as np


class Resampler:
    def __init__(self, source_rate: int, target_rate: int) -> None:
        self.source_rate = source_rate
        self._resampler = av.AudioResampler("s16", "mono", target_rate, threads=1)

    def __call__(self, samples: np.ndarray, last: bool) -> np.ndarray:
        frame = av.AudioFrame.from_ndarray((samples.astype(np.float32) / 32768)[None], "flt", "mono")
        frame.sample_rate = self.source_rate
        frames = self._resampler.resample(frame) + (self._resampler.resample(None) if last else [])
        return np.concatenate([np.empty(0, np.int16), *(frame.to_ndarray()[0] for frame in frames)])


def change_speed(blocks: Iterable[np.ndarray], sample_rate: int, factor: float) -> Iterator[np.ndarray]:
    """Play int16 blocks `factor` times as fast, pitch and all, as `sox speed` does."""
    resampler, held = Resampler(round(sample_rate * factor), sample_rate), None
    for block in blocks:
        if held is not None:
            yield resampler(held, False)
        held = block
    if held is not None:
        yield resampler(held, True)
