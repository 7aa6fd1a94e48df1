"""Write one shard, with its statistics and checksum, in a single pass and bounded memory."""

import hashlib
from contextlib import suppress
from typing import BinaryIO

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prep.store.arrow_shard import batch_metadata
from prep.store.moments import measure
from prep.store.rows import OPTIONAL_ARRAYS, Layout, Record, Row
from prep.store.schema import arrow_schema
from prep.store.stats import Stats, merge
from prep.store.timbre import timbre_column

# What other programs read at once, and what the writer holds. Smaller groups make writing and opening a shard dearer.
ROW_GROUP_BYTES = 4 << 20


class _HashingSink:
    def __init__(self, file: BinaryIO) -> None:
        self.file, self.sha256, self.size, self.closed = file, hashlib.sha256(), 0, False

    def write(self, chunk: bytes) -> None:
        self.sha256.update(chunk)
        self.size += len(chunk)
        self.file.write(chunk)


def _open_parquet(sink: _HashingSink, schema: pa.Schema, layout: Layout) -> pq.ParquetWriter:
    leaf = f"{layout.features_column}.list.element.list.element"
    rounded = layout.storage.precision is not None
    split = rounded and layout.storage.dtype == "float32"  # DuckDB cannot read split float16
    return pq.ParquetWriter(
        pa.PythonFile(sink, mode="w"),
        schema,
        use_dictionary=False,
        # Lossless float32 barely packs, and trying triples the cost of writing it.
        compression="zstd" if rounded or layout.storage.dtype == "float16" else "none",
        compression_level=3 if rounded else None,  # level 7 saves 1.5% more, in three times the time
        column_encoding={
            leaf: "BYTE_STREAM_SPLIT" if split else "PLAIN",
            "waveform.list.element": "DELTA_BINARY_PACKED",
        },
        write_statistics=["id", "num_frames", "split"],
        write_page_checksum=True,
        write_batch_size=1 << 16,  # with the default, short clips take half as long again
        data_page_version="1.0",  # it compresses the list structure too, and is what pages.py knows
        data_page_size=256 << 10,  # stays in the L2 cache from encoding to hashing, unless one row is larger
    )


def _lists(lengths: list[int], joined: np.ndarray, list_type: pa.DataType) -> pa.Array:
    values = pa.array(joined.reshape(-1))
    if joined.ndim == 2:
        values = pa.FixedSizeListArray.from_arrays(values, type=list_type.value_type)
    offsets = np.cumsum([0, *lengths], dtype=np.int32)
    return pa.ListArray.from_arrays(pa.array(offsets), values, type=list_type)


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def record_bytes(record: Record) -> int:
    _, features, waveform, encoder_output = record
    size = features.nbytes if waveform is None else features.nbytes + waveform.nbytes
    return size if encoder_output is None else size + encoder_output.nbytes


class ShardWriter:
    """Takes records one by one and writes them to `file` in row groups."""

    def __init__(self, file: BinaryIO, layout: Layout) -> None:
        self._layout, self._schema, self._sink = layout, arrow_schema(layout), _HashingSink(file)
        if layout.storage.format == "parquet":
            self._writer = _open_parquet(self._sink, self._schema, layout)
        else:
            self._writer = pa.ipc.new_file(pa.PythonFile(self._sink, mode="w"), self._schema)
        self._pending: list[Record] = []
        self._pending_bytes = 0
        self._stats: list[Stats] = []

    @property
    def size(self) -> int:
        """Bytes written, and an estimate for the rows that wait for their group."""
        return self._sink.size + self._pending_bytes

    def add(self, record: Record) -> None:
        size = record_bytes(record)
        if self._pending_bytes + size > ROW_GROUP_BYTES:
            self._flush()
        self._pending.append(record)
        self._pending_bytes += size
        if size > ROW_GROUP_BYTES:  # do not hold a long row while the next one is computed
            self._flush()

    def close(self) -> tuple[Stats, str]:
        """Finish the shard, which must have a row. Returns its statistics and SHA-256."""
        self._flush()
        self._writer.close()
        return merge(self._stats), self._sink.sha256.hexdigest()

    def abandon(self) -> None:
        with suppress(OSError, ValueError):  # the disk may be full: the file is deleted anyway
            self._writer.close()

    def _flush(self) -> None:
        if not self._pending:
            return
        rows = [record.row for record in self._pending]
        frames = _joined([record.features for record in self._pending])
        self._stats.append(measure(rows, frames, self._layout.spec.sample_rate))
        batch = self._batch(rows, frames)
        if self._layout.storage.format == "parquet":
            self._writer.write_batch(batch)
        else:
            self._writer.write_batch(batch, batch_metadata(batch))
        self._pending, self._pending_bytes = [], 0

    def _batch(self, rows: list[Row], frames: np.ndarray) -> pa.RecordBatch:
        scalars = dict(zip(Row.__struct_fields__, zip(*map(msgspec.structs.astuple, rows), strict=True), strict=True))
        columns = []
        for name, kind in zip(self._schema.names, self._schema.types, strict=True):
            if name == self._layout.features_column:
                columns.append(_lists([row.num_frames for row in rows], frames, kind))
            elif name == "timbre":
                columns.append(timbre_column(rows, frames, self._layout.spec, kind))
            elif name in OPTIONAL_ARRAYS:
                arrays = [getattr(record, name) for record in self._pending]
                columns.append(_lists(list(map(len, arrays)), _joined(arrays), kind))
            elif name in self._layout.extra_columns:
                columns.append(pa.array([row.extra.get(name) for row in rows], kind))
            else:
                columns.append(pa.array(scalars[name], kind))
        return pa.RecordBatch.from_arrays(columns, schema=self._schema)
