"""Shards whose statistics lie far from those of the others."""

from typing import NamedTuple

import msgspec
import numpy as np

from prep.analysis.report.clips import Clips
from prep.store.stats import Stats

MIN_SHARDS = 5
_DEVIATIONS = 5  # robust ones: shards follow the corpus's order, so they differ by speaker as a matter of course
_MAD_TO_STD = 1.4826


class OddShard(msgspec.Struct, frozen=True):
    name: str
    clips: int
    first_id: str
    reasons: list[str]


class _Measure(NamedTuple):
    values: np.ndarray  # one a shard
    matters_from: float  # a smaller difference is never listed, however alike the other shards are
    wording: str
    only_high: bool = False


def band_shifts(stats: list[Stats]) -> np.ndarray:
    """[shards, dims]: how far each shard's mean lies from the median shard's, in that one's standard deviations."""
    means = np.array([shard.mean for shard in stats])
    spread = np.median([shard.std for shard in stats], axis=0)
    return (means - np.median(means, axis=0)) / np.maximum(spread, 0.01 * spread.max() or 1)


def odd_shards(clips: Clips) -> list[OddShard]:
    """The furthest first. Too few shards have no norm to stand out from."""
    shards, sizes = clips.manifest.shards, np.diff(clips.starts)
    if len(shards) < MIN_SHARDS:
        return []
    noise = np.sqrt(np.maximum(np.median(sizes) / sizes, 1))  # the mean of a few clips strays further
    reasons: dict[int, list[tuple[float, str]]] = {}
    for values, matters_from, wording, only_high in _measures(clips):
        usual = np.median(values)
        limit = max(_DEVIATIONS * _MAD_TO_STD * np.median(np.abs(values - usual)), matters_from) * noise
        excess = (values - usual if only_high else np.abs(values - usual)) / limit
        for number in np.flatnonzero(excess > 1).tolist():
            reasons.setdefault(number, []).append((excess[number], wording.format(values[number], usual)))
    numbers = sorted(reasons, key=lambda number: -max(reasons[number])[0])
    return [
        OddShard(shards[number].name, shards[number].clips, first_id, [text for _, text in reasons[number]])
        for number, first_id in zip(numbers, clips.texts("id", clips.starts[numbers]), strict=True)
    ]


def _measures(clips: Clips) -> list[_Measure]:
    def shard_means(name: str) -> np.ndarray:
        return np.add.reduceat(clips[name].astype(np.float64), clips.starts[:-1]) / np.diff(clips.starts)

    shifts = band_shifts(clips.shard_stats)
    level = shifts.mean(axis=1)
    shape = np.abs(shifts - level[:, None]).max(axis=1)
    spread = np.array([shard.std.mean() for shard in clips.shard_stats])
    return [
        _Measure(level, 0.7, "its features lie {:+.1f} standard deviations from the usual level"),
        _Measure(shape, 0.5, "its spectrum has another shape, by {:.1f} standard deviations in one band", True),
        _Measure(spread, 0.4 * np.median(spread) or 1, "its features spread by {:.3g}, where {:.3g} is usual"),
        _Measure(shard_means("snr_db"), 10, "its mean SNR is {:.0f} dB, where {:.0f} dB is usual"),
        _Measure(shard_means("clipped_share"), 0.005, "{:.1%} of its samples clip, where {:.1%} is usual", True),
        _Measure(shard_means("silent_share"), 0.3, "{:.0%} of it is silent, where {:.0%} is usual", True),
    ]
