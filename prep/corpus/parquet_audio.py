"""The embedded audio of a Parquet file, row by row."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from prep.errors import ClipError, Reason
from prep.locations import as_os_error

_BATCH_BYTES = 4 << 20


class AudioColumn:
    """Reads forward in small batches, so a row group is read once and is never in memory whole."""

    def __init__(self, file: BinaryIO, column: str) -> None:
        with as_os_error():
            self._file = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
        self._column = column
        groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        self._group_starts = list(accumulate((group.num_rows for group in groups), initial=0))
        self._group = -1
        self._batches: Iterator[pa.RecordBatch] = iter(())
        self._batch: pa.Array | tuple[()] = ()
        self._batch_start = 0

    def read(self, row: int) -> bytes:
        group = bisect_right(self._group_starts, row) - 1
        if group >= self._file.num_row_groups:
            raise ClipError(Reason.MISSING, f"the Parquet file has no row {row} any more")
        with as_os_error():
            if group != self._group or row < self._batch_start:
                self._start(group)
            while row >= self._batch_start + len(self._batch):
                self._batch_start += len(self._batch)
                values = next(self._batches).column(0)
                self._batch = values.flatten()[0] if pa.types.is_struct(values.type) else values
        return self._batch[row - self._batch_start].as_py() or b""

    def _start(self, group: int) -> None:
        metadata = self._file.metadata.row_group(group)
        rows = max(1, _BATCH_BYTES * metadata.num_rows // max(1, metadata.total_byte_size))
        self._batches = self._file.iter_batches(min(rows, 256), [group], [self._column], use_threads=False)
        self._group, self._batch, self._batch_start = group, (), self._group_starts[group]
