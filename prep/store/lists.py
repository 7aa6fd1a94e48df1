"""Arrow's list columns as NumPy arrays, without a copy."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa


def _view(array: pa.Array) -> np.ndarray:
    """Of signed integers or floats. `to_numpy` would import pandas, which takes as long as reading 15 h of features."""
    dtype = np.dtype(f"{'f' if pa.types.is_floating(array.type) else 'i'}{array.type.byte_width}")
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


class Ragged(NamedTuple):
    """Rows of different lengths that lie one after another."""

    values: np.ndarray  # [frames, dims] or [samples]
    offsets: np.ndarray  # one more than there are rows

    @classmethod
    def of(cls, column: pa.ListArray) -> "Ragged":
        """Views of the column's buffers."""
        column.validate()  # a damaged file may claim more values than it has
        values = column.values
        if pa.types.is_fixed_size_list(values.type):
            return cls(_view(values.values).reshape(-1, values.type.list_size), _view(column.offsets))
        return cls(_view(values), _view(column.offsets))

    def row(self, index: int) -> np.ndarray:
        return self.values[self.offsets[index] : self.offsets[index + 1]]
