"""The level and noise of a clip."""

from typing import NamedTuple

import numpy as np


class Health(NamedTuple):
    peak: float
    rms: float
    clipped_share: float
    silent_share: float
    snr_db: float


class Meter:
    def __init__(self, sample_rate: int) -> None:
        self._frame, self._blocks = sample_rate // 50, [np.empty(0, np.int16)]

    def add(self, block: np.ndarray) -> None:
        self._blocks.append(block)

    def result(self) -> Health:
        samples = np.concatenate(self._blocks) / 32768
        if len(samples) < self._frame or not samples.any():
            return Health(0.0, 0.0, 0.0, 1.0, 0.0)
        power = (samples[: len(samples) // self._frame * self._frame].reshape(-1, self._frame) ** 2).mean(axis=1)
        noise = max(np.quantile(power, 0.05), 1e-10)
        snr_db = 10 * np.log10(max(power.mean() / noise - 1, 0.01))
        clipped = np.mean(np.abs(samples) >= 32767 / 32768)
        return Health(*map(float, (np.abs(samples).max(), power.mean() ** 0.5, clipped, np.mean(power < 1e-6), snr_db)))
