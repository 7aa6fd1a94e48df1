"""Count word errors, and say how sure a rate or a difference of rates is."""

from collections.abc import Sequence

import numpy as np

_RESAMPLES = 10_000


def count_errors(reference: Sequence[str], transcript: Sequence[str]) -> tuple[int, int, int]:
    """Substitutions, deletions and insertions: the fewest errors, and of those the most substitutions."""
    numbers: dict[str, int] = {}
    heard = np.array([numbers.setdefault(word, len(numbers)) for word in transcript], np.int64)
    # A cost is errors * `error` + gaps, so one row of the table holds both and no path need be kept.
    error = len(reference) + len(transcript) + 1
    gap = error + 1
    inserting = np.arange(len(heard) + 1, dtype=np.int64) * gap
    costs = inserting
    for word in reference:
        step = costs + gap
        np.minimum(step[1:], costs[:-1] + error * (heard != numbers.get(word, -1)), out=step[1:])
        costs = np.minimum.accumulate(step - inserting) + inserting
    errors, gaps = divmod(int(costs[-1]), error)
    deletions = (gaps + len(reference) - len(transcript)) // 2
    return errors - gaps, deletions, gaps - deletions


def resampled_rates(errors: np.ndarray, words: np.ndarray, groups: Sequence[str]) -> np.ndarray:
    """[datasets, rows] -> [resamples, datasets]: a seeded bootstrap that draws the same groups for each dataset."""
    names, group_of_row = np.unique(np.array(groups, object), return_inverse=True)
    totals = np.array([np.bincount(group_of_row, counts) for counts in (*errors, *words)]).T
    random, count = np.random.default_rng(0), len(names)
    sums = np.empty((_RESAMPLES, totals.shape[1]))
    for resample in sums:
        resample[:] = np.bincount(random.integers(count, size=count), minlength=count) @ totals
    return sums[:, : len(errors)] / np.maximum(sums[:, len(errors) :], 1)


def interval(resampled: np.ndarray) -> tuple[float, float]:
    """The central 95%."""
    low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
    return low, high
