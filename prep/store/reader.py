"""Read one shard, in either format: any row at about the cost of its own bytes."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from prep.errors import PrepError
from prep.store.arrow_shard import ArrowShard
from prep.store.hashes import features_hash
from prep.store.rows import ARRAY_COLUMNS, LOOKUP_COLUMNS, OPTIONAL_ARRAYS, Record, Row

if TYPE_CHECKING:
    from prep.store.parquet_shard import ParquetShard

OWN_COLUMNS = dict.fromkeys(name for name in Row.__struct_fields__ if name != "extra").keys()  # an ordered set


class DamagedShardError(PrepError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"shard {name} is damaged ({cause}): run `prep verify`, then the same build again")
        self.name, self.cause = name, cause

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return DamagedShardError, (self.name, self.cause)


class _Reading:
    """Turns what a library says of a damaged file into a DamagedShardError."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, FileNotFoundError):
            raise DamagedShardError(self._name, "the file is missing") from None
        if isinstance(error, MemoryError | PermissionError | ConnectionError | TimeoutError):
            return
        if isinstance(error, OSError | pa.ArrowException | ValueError | LookupError) and not getattr(error, "errno", 0):
            raise DamagedShardError(self._name, " ".join(str(error).split())) from None


def _open(path: Path) -> "ArrowShard | ParquetShard":
    if path.suffix == ".arrow":
        return ArrowShard(path)
    from prep.store.parquet_shard import ParquetShard  # an Arrow dataset is spared the import

    return ParquetShard(path)


def _row(values: dict[str, Any]) -> Row:
    extra = {name: values.pop(name) for name in list(values) if name not in OWN_COLUMNS}
    return Row(**values, extra=extra)


class ShardReader:
    """A shard, read on demand. Damage raises DamagedShardError; trouble with the disk stays an OSError.

    It keeps the small columns that were asked for and no open file, so threads may share it.
    """

    def __init__(self, path: Path) -> None:
        self.name, self._reading = path.name, _Reading(path.name)
        with self._reading:
            self._file = _open(path)
            self.schema: pa.Schema = self._file.schema
            names, self.size = self.schema.names, self._file.size
        self.scalar_names = [name for name in names if name not in ARRAY_COLUMNS]
        self._is_compact, self._arrays = "pad_value" in names, set(names).intersection(OPTIONAL_ARRAYS)
        self._starts = [0, *accumulate(self._file.group_lengths)]
        self._kept: dict[str, pa.Array] = {}
        self._frame_starts: np.ndarray | None = None

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Record]:
        return map(self.record, range(len(self)))

    def columns(self, names: list[str]) -> pa.Table:
        with self._reading:
            table = self._file.columns(names)
            table.validate()
        if len(table) != len(self):
            raise DamagedShardError(self.name, f"it lists {len(self):,} rows and holds {len(table):,}")
        return table

    def rows(self) -> list[Row]:
        """Every row without its arrays."""
        return list(map(_row, self.columns(self.scalar_names).to_pylist()))

    def row(self, index: int) -> Row:
        self._keep(self.scalar_names)
        return _row({name: self._kept[name][index].as_py() for name in self.scalar_names})

    def value(self, name: str, index: int) -> Any:
        """One cell of a column in `scalar_names`."""
        if name not in self._kept:
            self._keep([name])
        return self._kept[name][index].as_py()

    def record(self, index: int) -> Record:
        return Record(self.row(index), self.features(index), *(self.array(name, index) for name in OPTIONAL_ARRAYS))

    def features(self, index: int) -> np.ndarray:
        """[frames, dims] as stored, checked against the row's hash."""
        if self._frame_starts is None:
            self._keep(LOOKUP_COLUMNS)
            self._frame_starts = np.cumsum([0, *self._kept["num_frames"].to_pylist()])
        group = bisect_right(self._starts, index) - 1
        first_row = self._starts[group]
        origin, start, end = map(self._frame_starts.item, (first_row, index, index + 1))
        with self._reading:
            features = self._file.features(group, index - first_row, start - origin, end - start)
        pad_value = self.value("pad_value", index) if self._is_compact else None
        if features_hash(features, pad_value) != self.value("features_hash", index):
            raise DamagedShardError(self.name, f"the features of {self.value('id', index)!r} do not match their hash")
        return features

    def array(self, name: str, index: int) -> np.ndarray | None:
        """One of OPTIONAL_ARRAYS, or None if the dataset was built without it."""
        if name not in self._arrays:
            return None
        group = bisect_right(self._starts, index) - 1
        with self._reading:
            return self._file.array(name, group, index - self._starts[group])

    def _keep(self, names: Sequence[str]) -> None:
        if missing := [name for name in names if name not in self._kept]:
            columns = (pa.concat_arrays(column.chunks) for column in self.columns(missing).columns)
            self._kept.update(zip(missing, columns, strict=True))
