"""Read a finished dataset."""

import os
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import accumulate

from prep.store.folder import Folder
from prep.store.manifest import load_manifest
from prep.store.reader import ShardReader
from prep.store.rows import Record


class Clip:
    def __init__(self, record: Record) -> None:
        self.id, self.features, self.row = record.row.id, record.features, record.row


class Dataset:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        folder = Folder(path)
        self.manifest = load_manifest(folder)
        shards = self.manifest.shards
        self._starts = [0, *accumulate(shard.clips for shard in shards)]
        self._open = lru_cache(64)(lambda number: ShardReader(folder.data / shards[number].name))

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Clip]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: int | str) -> Clip:
        index = self._index_of[key] if isinstance(key, str) else range(len(self))[key]
        shard = bisect_right(self._starts, index) - 1
        return Clip(self._open(shard).record(index - self._starts[shard]))

    @cached_property
    def _index_of(self) -> dict[str, int]:
        shards = map(self._open, range(len(self.manifest.shards)))
        return {id: i for i, id in enumerate(id for shard in shards for id in shard.columns(["id"])[0].to_pylist())}
