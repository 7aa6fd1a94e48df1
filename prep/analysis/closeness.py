"""Whether two matrices of features are the same, up to the rounding that any two programs differ by."""

from typing import NamedTuple

import numpy as np

# Real programs lie up to 1e-4 apart in float32. A symmetric for a periodic Hann window, a very small slip, gives 2e-3.
TOLERANCE = 2e-4
_OUTLIER = 250  # nearly empty bands round so much worse than the mean
_SAMPLE_ROWS = 4096


class Gap(NamedTuple):
    max_error: float
    mean_error: float
    relative: float  # what TOLERANCE limits


def feature_gap(ours: np.ndarray, theirs: np.ndarray, linear: bool = False) -> Gap:
    """Of two [frames, dims] matrices. `relative` is the mean error as a share of the values' spread.

    It also counts 1/250 of the largest error, and not the rounding of values that were stored as float16.
    `linear` says that no log has been taken: such values are compared by their ratios.
    """
    error = np.abs(ours - theirs)
    max_error, mean_error = float(error.max()), float(error.mean(dtype=np.float64))
    error = np.maximum(error - storage_error(theirs), 0, out=error)
    if linear:
        level = np.maximum(theirs, 1e-12 * theirs.max() + 1e-30)
        error, theirs = error / level, np.log(level)
    varied = theirs[:, 0] != theirs[:, -1]  # rows of padding must not water the mean down
    sample = (theirs[varied] if varied.any() else theirs)[:: 1 + len(theirs) // _SAMPLE_ROWS]
    overall = 1.5 * np.median(np.abs(sample - np.median(sample)))
    error /= np.maximum(sample.std(axis=0), overall or float(sample.std()) or 1.0)
    mean = error.sum(dtype=np.float64) / (max(varied.sum(), 1) if varied.any() else len(error)) / error.shape[1]
    return Gap(max_error, mean_error, max(float(mean), float(error.max()) / _OUTLIER))


def storage_error(values: np.ndarray) -> np.ndarray | float:
    """How far each value may have moved if it was stored as float16, even if it is a wider type again."""
    sample = values.ravel()[:: 1 + values.size // 100_000]
    with np.errstate(over="ignore"):
        if (sample.astype(np.float16) != sample).any():
            return 0.0
    return np.maximum(np.ldexp(np.float32(1), np.frexp(values)[1] - 12) * (values != 0), np.float32(2.0**-25))
