"""Global mean and variance normalisation, from the statistics in the manifest."""

from typing import NamedTuple

import numpy as np

from prep.errors import UsageError
from prep.store.manifest import Manifest
from prep.store.stats import merge

# A band that varies less is constant but for rounding, as above the edge of upsampled audio. It is only centred:
# dividing would blow up any clip of another split that has energy there.
_LEAST_STD = 1e-5


class Cmvn(NamedTuple):
    """`(features - mean) * scale`, each float32 [dims]."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, manifest: Manifest) -> "Cmvn":
        """From the training splits, whichever split is read."""
        if not manifest.training_splits:
            raise UsageError(
                f"CMVN comes from the training splits, and this dataset has only {list(manifest.splits)}:"
                " pass the `cmvn` of the training dataset, as in Dataset(path, cmvn=train.cmvn)"
            )
        stats = merge(manifest.splits[split] for split in manifest.training_splits)
        std = np.where(stats.std < _LEAST_STD, 1.0, stats.std)
        return cls(np.array(stats.mean, np.float32), (1 / std).astype(np.float32))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        normalised = features - self.mean
        normalised *= self.scale
        return normalised
