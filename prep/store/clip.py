"""One clip of a dataset, as a training loop sees it."""

from typing import Any

import numpy as np

from prep.store.reader import OWN_COLUMNS, ShardReader
from prep.store.rows import OPTIONAL_ARRAYS, Row


def restored(features: np.ndarray, pad_value: float, padded_frames: int, dtype: Any = np.float32) -> np.ndarray:
    """A compact row with its padding, as the front end gives it."""
    whole = np.empty((padded_frames, features.shape[1]), dtype)
    whole[: len(features)], whole[len(features) :] = features, pad_value
    return whole


class Clip:
    """`id` and `features` ([frames, dims]); every other column as `clip.text` or `clip["text"]`.

    `waveform` (int16) and `encoder_output` are None unless the dataset was built with them.

    All but the id and the features are read when they are first asked for. A pickled clip carries them all.
    """

    __slots__ = ("_arrays", "_index", "_row", "_shard", "features", "id")

    def __init__(self, shard: ShardReader, index: int, features: np.ndarray) -> None:
        self.id: str = shard.value("id", index)
        self.features = features
        self._shard: ShardReader | None = shard
        self._index = index
        self._row: Row | None = None
        self._arrays: dict[str, np.ndarray | None] = {}

    @property
    def row(self) -> Row:
        """Every column but the arrays. The listing's own columns are in `row.extra`."""
        if self._row is None:
            assert self._shard is not None
            self._row = self._shard.row(self._index)
        return self._row

    def keys(self) -> list[str]:
        return ["features", *OPTIONAL_ARRAYS, *OWN_COLUMNS, *self.row.extra]

    def __getitem__(self, column: str) -> Any:
        if column == "features":
            return self.features
        if column in OPTIONAL_ARRAYS:
            if column not in self._arrays and self._shard is not None:
                self._arrays[column] = self._shard.array(column, self._index)
            return self._arrays[column]
        if self._shard is not None and column in self._shard.scalar_names:
            return self._shard.value(column, self._index)
        return getattr(self.row, column) if column in OWN_COLUMNS else self.row.extra[column]

    def __getattr__(self, column: str) -> Any:
        try:
            if not column.startswith("_"):  # what pickle, NumPy and notebooks probe for must not read a shard
                return self[column]
        except KeyError:
            pass
        raise AttributeError(f"a clip has no column {column!r}")

    def __getstate__(self) -> tuple[Any, ...]:
        return self.id, self.features, self.row, {name: self[name] for name in OPTIONAL_ARRAYS}

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.id, self.features, self._row, self._arrays = state
        self._shard = None

    def __repr__(self) -> str:
        return f"Clip({self.id!r}, features={self.features.dtype}{list(self.features.shape)})"
