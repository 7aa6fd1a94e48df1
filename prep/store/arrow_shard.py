"""Read the columns and the arrays of an Arrow IPC shard, and the checksums that the format lacks."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from prep.locations import is_url
from prep.store.access import open_input
from prep.store.lists import Ragged

_CHECKSUMS = b"melprep.checksums"
_DIGITS = 16
_FEATURES = 1  # the column after `id`


def _checksum(column: pa.Array) -> str:
    digest = xxhash.xxh3_64()
    for buffer in filter(None, column.buffers()):
        digest.update(buffer)
    return digest.hexdigest()


def batch_metadata(batch: pa.RecordBatch) -> dict[bytes, str]:
    """A checksum for each column of a record batch. The features have a hash in each row instead."""
    has_waveform = batch.schema.field(-1).name == "waveform"
    small = batch.select([0, *range(_FEATURES + 1, batch.num_columns - has_waveform)])
    as_stored = pa.ipc.read_record_batch(small.serialize(), small.schema)  # writing may trim or drop a buffer
    checksums = list(map(_checksum, as_stored.columns))
    checksums.insert(_FEATURES, "-" * _DIGITS)
    if has_waveform:  # its two buffers are written as they are
        checksums.append(_checksum(batch["waveform"]))
    return {_CHECKSUMS: "".join(checksums)}


class ArrowShard:
    """A local file is mapped into memory, and its arrays are views of the mapping."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._mapped: pa.Buffer | None = None
        if not is_url(path):
            with pa.memory_map(str(path)) as file:  # the mapping outlives the file descriptor
                self._mapped = file.read_buffer()
        with self._open() as source:
            self.schema, self.size = pa.ipc.open_file(source).schema, source.size()
        self.group_lengths = list(map(len, self.columns(["id"])[0].chunks))
        self._views: dict[tuple[int, int], Ragged] = {}

    def columns(self, names: list[str], group: int | None = None) -> pa.Table:
        positions = sorted(map(self.schema.names.index, names))
        with self._open() as source:
            options = pa.ipc.IpcReadOptions(included_fields=positions, use_threads=False)
            file, batches = pa.ipc.open_file(source, options=options), []
            for number in range(file.num_record_batches) if group is None else [group]:
                batch, metadata = file.get_batch_with_custom_metadata(number)
                batch.validate()
                checksums = (metadata or {}).get(_CHECKSUMS) or b""
                for position, column in zip(positions, batch.columns, strict=True):
                    stored = checksums[position * _DIGITS : (position + 1) * _DIGITS]
                    if position != _FEATURES and _checksum(column).encode() != stored:
                        raise ValueError(f"column {self.schema.names[position]!r} does not match its checksum")
                batches.append(batch)
        return pa.Table.from_batches(batches).select(names)

    def features(self, group: int, row: int, first_frame: int, frames: int) -> np.ndarray:
        return self._row(_FEATURES, group, row)

    def waveform(self, group: int, row: int) -> np.ndarray:
        return self._row(len(self.schema) - 1, group, row)

    def _row(self, position: int, group: int, row: int) -> np.ndarray:
        if self._mapped is None:
            return _downloaded(self, position, group).row(row).copy()  # a view would keep the whole batch in memory
        if (position, group) not in self._views:
            self._views[position, group] = self._ragged(position, group)
        return self._views[position, group].row(row)

    def _ragged(self, position: int, group: int) -> Ragged:
        return Ragged.of(self.columns([self.schema.field(position).name], group)[0].chunk(0))

    def _open(self) -> pa.NativeFile:
        return open_input(self._path) if self._mapped is None else pa.BufferReader(self._mapped)


_downloaded = lru_cache(2)(ArrowShard._ragged)  # for the process, not for each shard
