"""The rows that an earlier run made of a part, so that an update decodes only new and changed audio."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from prep.corpus import Clip
from prep.pipeline.cutting import Cutting, request_hash
from prep.pipeline.featurize import labels
from prep.pipeline.task import PASSING, Receipt, stamp
from prep.store.folder import Folder
from prep.store.reader import ShardReader
from prep.store.rows import Record, Rejection, Row


class _Stored(NamedTuple):
    row: Row
    shard: ShardReader
    position: int


class EarlierRows:
    def __init__(self, folder: Folder, receipt: Receipt, cutting: Cutting) -> None:
        self._receipt, self._cutting = receipt, cutting
        self._stored: dict[str, list[_Stored]] = defaultdict(list)
        for shard in receipt.shards:
            staged = folder.staging / shard.name
            reader = ShardReader(staged if staged.exists() else folder.data / shard.name)
            for position, row in enumerate(reader.rows()):
                self._stored[row.request_hash].append(_Stored(row, reader, position))

    def has_rows(self, clip: Clip) -> bool:
        """Whether there are rows that are right for this clip if its source is as it was."""
        stored, _ = self._outcome(clip)
        return bool(stored)

    def is_current(self, clip: Clip, source_hash: str | None = None) -> bool:
        """Whether the earlier outcome still holds, going by the source's hash or, without it, its size and time."""
        stored, rejections = self._outcome(clip)
        if stored and source_hash:
            return stored[0].row.source_hash == source_hash
        return bool(stored or rejections) and 0 != stamp(clip.source) == self._receipt.stamps.get(clip.source.name)

    def again(self, clip: Clip) -> Iterator[Record | Rejection]:
        """The earlier outcome, with today's labels."""
        stored, rejections = self._outcome(clip)
        for _, shard, position in stored:
            record = shard.record(position)
            yield record._replace(row=msgspec.structs.replace(record.row, **labels(clip)))
        yield from rejections

    def _outcome(self, clip: Clip) -> tuple[list[_Stored], list[Rejection]]:
        if not self._receipt.stamps:  # a first build: spare it the hashing
            return [], []
        request = request_hash(clip, self._cutting)
        stored, rejections = self._stored.get(request, []), self._receipt.rejections.get(request, [])
        if any(line.reason in PASSING for line in rejections):
            return [], []
        # Only a long clip's outcome depends on whether it has a transcript, and it has windows or rejections to show.
        was_long = rejections or any(row.window is not None for row, _, _ in stored)
        if was_long and bool(clip.text) != (clip.id in self._receipt.transcribed):
            return [], []
        return stored, rejections
