"""Round features to what the storage options keep of them."""

import numpy as np

from prep.errors import UsageError
from prep.store.rows import Storage

_BLOCK_FRAMES = 1 << 14


def _narrowed(features: np.ndarray) -> np.ndarray:
    """As float16. A long row goes into the first half of its own memory."""
    if len(features) <= _BLOCK_FRAMES:
        return features.astype(np.float16)
    narrow = features.reshape(-1).view(np.float16)[: features.size].reshape(features.shape)
    for first in range(0, len(features), _BLOCK_FRAMES):
        narrow[first : first + _BLOCK_FRAMES] = features[first : first + _BLOCK_FRAMES].astype(np.float16)
    return narrow


def quantize(features: np.ndarray, storage: Storage) -> np.ndarray:
    """The values as they are stored. Overwrites `features` (float32), so that a long row is not held twice."""
    if step := storage.rounding_step:
        features *= np.float32(1 / step)
        np.rint(features, out=features)
        features *= np.float32(step)
        features += np.float32(0)  # -0.0 becomes 0.0
    if storage.dtype == "float32":
        return features
    try:
        with np.errstate(over="raise", under="ignore"):
            return _narrowed(features)
    except FloatingPointError:
        raise UsageError("this spec gives values past 65504, which float16 cannot hold: use --dtype float32") from None
