"""NumPy arrays to and from Arrow's list columns, without a copy."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa


class Ragged(NamedTuple):
    """Rows of different lengths that lie one after another."""

    values: np.ndarray  # [frames, dims] or [samples]
    offsets: np.ndarray  # one more than there are rows

    @classmethod
    def of(cls, column: pa.ListArray) -> "Ragged":
        """Read-only views of the column's buffers."""
        column.validate()  # a damaged file may claim more values than it has
        values = column.values
        if pa.types.is_fixed_size_list(values.type):
            return cls(values.values.to_numpy().reshape(-1, values.type.list_size), column.offsets.to_numpy())
        return cls(values.to_numpy(), column.offsets.to_numpy())

    def row(self, index: int) -> np.ndarray:
        return self.values[self.offsets[index] : self.offsets[index + 1]]
