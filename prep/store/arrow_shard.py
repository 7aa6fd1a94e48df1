"""Read the columns and the arrays of an Arrow IPC shard, and the checksums that the format lacks."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from prep.locations import is_url
from prep.store.access import open_input
from prep.store.lists import Ragged
from prep.store.rows import FEATURES_POSITION, LOOKUP_COLUMNS, OPTIONAL_ARRAYS

_CHECKSUMS = b"melprep.checksums"
_DIGITS = 16


def _checksum(column: pa.Array) -> str:
    digest = xxhash.xxh3_64()
    for buffer in filter(None, column.buffers()):
        digest.update(buffer)
    return digest.hexdigest()


def batch_metadata(batch: pa.RecordBatch) -> dict[bytes, str]:
    """A checksum for each column of a record batch. The features have a hash in each row instead."""
    large = [name for name in OPTIONAL_ARRAYS if name in batch.schema.names]
    small = batch.select([0, *range(FEATURES_POSITION + 1, batch.num_columns - len(large))])
    as_stored = pa.ipc.read_record_batch(small.serialize(), small.schema)  # writing may trim or drop a buffer
    checksums = list(map(_checksum, as_stored.columns))
    checksums.insert(FEATURES_POSITION, "-" * _DIGITS)
    checksums += [_checksum(batch[name]) for name in large]  # their two buffers are written as they are
    return {_CHECKSUMS: "".join(checksums)}


class ArrowShard:
    """A local file is mapped into memory, and its arrays are views of the mapping."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._mapped: pa.ipc.RecordBatchFileReader | None = None
        with open_input(path) if is_url(path) else pa.memory_map(str(path)) as source:
            self.size = source.size()
            if is_url(path):
                self.schema = pa.ipc.open_file(source).schema
            else:  # the mapping outlives the file descriptor
                self._mapped = pa.ipc.open_file(source.read_buffer(), options=pa.ipc.IpcReadOptions(use_threads=False))
                self.schema = self._mapped.schema
        self._positions = {name: position for position, name in enumerate(self.schema.names)}
        self._lock = threading.Lock()  # pyarrow's reader keeps counts as it reads
        self._views: dict[tuple[str, int], Ragged] = {}
        self._features_name = self.schema.field(FEATURES_POSITION).name
        # Fetching a batch costs as much as reading two clips, so one pass takes all that every clip needs.
        self._first = self._read([*LOOKUP_COLUMNS, self._features_name] if self._mapped else list(LOOKUP_COLUMNS))
        self.group_lengths = list(map(len, self._first[0].chunks))

    def columns(self, names: list[str]) -> pa.Table:
        return self._first.select(names) if set(names) <= set(self._first.column_names) else self._read(names)

    def features(self, group: int, row: int, first_frame: int, frames: int) -> np.ndarray:
        return self.array(self._features_name, group, row)

    def array(self, name: str, group: int, row: int) -> np.ndarray:
        if self._mapped is None:
            return _downloaded(self, name, group).row(row).copy()  # a view would keep the whole batch in memory
        if (name, group) not in self._views:
            self._views[name, group] = self._ragged(name, group)
        return self._views[name, group].row(row)

    def _ragged(self, name: str, group: int) -> Ragged:
        if self._mapped and name == self._features_name:
            return Ragged.of(self._first[name].chunk(group))
        return Ragged.of(self._read([name], group)[0].chunk(0))

    def _read(self, names: list[str], group: int | None = None) -> pa.Table:
        batches = []
        with self._reader(names) as file:
            for number in range(file.num_record_batches) if group is None else [group]:
                batch, metadata = file.get_batch_with_custom_metadata(number)
                batch, checksums = batch.select(names), (metadata or {}).get(_CHECKSUMS) or b""
                batch.validate()
                for name, column in zip(names, batch.columns, strict=True):
                    stored = checksums[self._positions[name] * _DIGITS :][:_DIGITS]
                    if name != self._features_name and _checksum(column).encode() != stored:
                        raise ValueError(f"column {name!r} does not match its checksum")
                batches.append(batch)
        return pa.Table.from_batches(batches)

    @contextmanager
    def _reader(self, names: list[str]) -> Iterator[pa.ipc.RecordBatchFileReader]:
        if self._mapped is not None:
            with self._lock:
                yield self._mapped
            return
        # Only for a URL: naming the fields saves the download of the others, and would copy out of a mapping.
        options = pa.ipc.IpcReadOptions(
            included_fields=sorted(map(self._positions.__getitem__, names)), use_threads=False
        )
        with open_input(self._path) as source:
            yield pa.ipc.open_file(source, options=options)


_downloaded = lru_cache(2)(ArrowShard._ragged)  # for the process, not for each shard
