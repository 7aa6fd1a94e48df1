"""Statistics of a shard, which merge into those of a split or a dataset without reading a feature."""

from collections.abc import Iterable
from functools import reduce

import msgspec
import numpy as np


class Stats(msgspec.Struct, frozen=True, kw_only=True):
    """Counts, and float64 moments of each dimension over the stored frames."""

    clips: int
    frames: int
    samples: int
    duration_s: float
    shortest_s: float
    longest_s: float
    mean: list[float]
    m2: list[float]  # sum of squared distances from the mean: unlike a sum of squares, exact for a small variance
    min: list[float]
    max: list[float]

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(np.array(self.m2) / self.frames)

    def merged_with(self, other: "Stats") -> "Stats":
        frames = self.frames + other.frames
        share = other.frames / frames
        shift = np.subtract(other.mean, self.mean)
        return Stats(
            clips=self.clips + other.clips,
            frames=frames,
            samples=self.samples + other.samples,
            duration_s=self.duration_s + other.duration_s,
            shortest_s=min(self.shortest_s, other.shortest_s),
            longest_s=max(self.longest_s, other.longest_s),
            mean=(self.mean + shift * share).tolist(),
            m2=(np.add(self.m2, other.m2) + shift * shift * (self.frames * share)).tolist(),
            min=np.minimum(self.min, other.min).tolist(),
            max=np.maximum(self.max, other.max).tolist(),
        )


def merge(stats: Iterable[Stats]) -> Stats:
    return reduce(Stats.merged_with, stats)
