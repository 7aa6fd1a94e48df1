"""Read one shard, in either format, a row group at a time."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prep.errors import PrepError
from prep.locations import is_url
from prep.store.hashes import features_hash
from prep.store.rows import ARRAY_COLUMNS, Record, Row

_OWN_COLUMNS = frozenset(Row.__struct_fields__) - {"extra"}


class DamagedShardError(PrepError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"shard {name} is damaged ({cause}): run `prep verify`, then the same build again")
        self.name, self.cause = name, cause

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return DamagedShardError, (self.name, self.cause)


def _rows(table: pa.Table | pa.RecordBatch) -> list[Row]:
    own = [name for name in table.schema.names if name in _OWN_COLUMNS]
    extra = [name for name in table.schema.names if name not in _OWN_COLUMNS and name not in ARRAY_COLUMNS]
    extras = table.select(extra).to_pylist() if extra else [{} for _ in range(table.num_rows)]
    pairs = zip(table.select(own).to_pylist(), extras, strict=True)
    return [Row(**values, extra=labels) for values, labels in pairs]


def _arrays(column: pa.ListArray) -> list[np.ndarray]:
    """A read-only view of each row of a list column."""
    values, offsets = column.values, column.offsets.to_numpy()
    if pa.types.is_fixed_size_list(values.type):
        flat = values.flatten().to_numpy().reshape(-1, values.type.list_size)
    else:
        flat = values.to_numpy()
    return [flat[start:end] for start, end in pairwise(offsets)]


class ShardReader:
    """An open shard. Damage raises DamagedShardError; trouble with the disk stays an OSError."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        self._parquet = self._arrow = None
        self._cached: tuple[int, list[Record]] = (-1, [])
        with self._reading():
            if path.suffix == ".parquet":
                file = path.open("rb") if is_url(path) else pa.OSFile(str(path))
                self._parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
                self.schema, groups = self._parquet.schema_arrow, self._parquet.metadata
                lengths = [groups.row_group(i).num_rows for i in range(groups.num_row_groups)]
            else:
                self._arrow = pa.ipc.open_file(path.open("rb") if is_url(path) else pa.memory_map(str(path)))
                self.schema = self._arrow.schema
                lengths = [self._arrow.get_batch(i).num_rows for i in range(self._arrow.num_record_batches)]
        self._starts = [0, *accumulate(lengths)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Record]:
        return map(self.record, range(len(self)))

    def columns(self, names: list[str]) -> pa.Table:
        with self._reading():
            if self._parquet is not None:
                return self._parquet.read(names, use_threads=False)
            assert self._arrow is not None
            return self._arrow.read_all().select(names)

    def rows(self) -> list[Row]:
        """Every row without its arrays."""
        table = self.columns([name for name in self.schema.names if name not in ARRAY_COLUMNS])
        with self._reading():
            return _rows(table)

    def record(self, index: int) -> Record:
        group = bisect_right(self._starts, index) - 1
        cached_group, records = self._cached
        if cached_group != group:
            records = self._read_group(group)
            self._cached = group, records
        record = records[index - self._starts[group]]
        # Arrow files have no checksums of their own.
        if features_hash(record.features, record.row.pad_value) != record.row.features_hash:
            raise DamagedShardError(self.name, f"the features of {record.row.id!r} do not match their hash")
        return record

    def _read_group(self, group: int) -> list[Record]:
        with self._reading():
            if self._parquet is not None:
                (batch,) = self._parquet.read_row_group(group, use_threads=False).to_batches()
            else:
                assert self._arrow is not None
                batch = self._arrow.get_batch(group)
                batch.validate()
            arrays = [_arrays(batch[name]) for name in ARRAY_COLUMNS if name in self.schema.names]
            return list(map(Record, _rows(batch), *arrays))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise DamagedShardError(self.name, "the file is missing") from None
        except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            raise DamagedShardError(self.name, " ".join(str(error).split())) from None
