"""The shards that one process has open, up to a budget."""

import os
import threading
from collections import OrderedDict

from prep.store.folder import Folder
from prep.store.manifest import Manifest, Shard
from prep.store.reader import DamagedShardError, ShardReader
from prep.store.rows import ARRAY_COLUMNS
from prep.store.schema import arrow_schema

# An open shard holds its small columns, about 500 bytes a clip, and for Arrow a mapping, of which Linux allows 65,530.
OPEN_CLIPS = 400_000
CLIPS_A_SHARD = 200  # what opening one costs besides its clips


class ShardCache:
    """Opens each shard on demand, checks it against the manifest, and drops those used least recently."""

    def __init__(self, location: str, manifest: Manifest) -> None:
        self.process, self.folder = os.getpid(), Folder(location)
        self._schema = arrow_schema(manifest.layout)
        self.scalar_names = [name for name in self._schema.names if name not in ARRAY_COLUMNS]
        self._open: OrderedDict[str, ShardReader] = OrderedDict()
        self._cost, self._lock = 0, threading.Lock()

    def get(self, shard: Shard) -> ShardReader:
        with self._lock:
            if shard.name in self._open:
                self._open.move_to_end(shard.name)
                return self._open[shard.name]
        reader = self.open(shard)
        with self._lock:
            if self._open.setdefault(shard.name, reader) is reader:
                self._cost += len(reader) + CLIPS_A_SHARD
            while self._cost > OPEN_CLIPS and len(self._open) > 1:
                self._cost -= len(self._open.popitem(last=False)[1]) + CLIPS_A_SHARD
        return reader

    def open(self, shard: Shard) -> ShardReader:
        """A reader that is not kept, for one pass over every shard."""
        reader = ShardReader(self.folder.data / shard.name)
        found, expected = reader.schema.metadata or {}, self._schema.metadata
        same_settings = all(
            found.get(key) == expected[key] for key in (b"melprep.spec_fingerprint", b"melprep.storage")
        )
        if not same_settings or reader.schema != self._schema:
            raise DamagedShardError(shard.name, "it has another spec, storage or columns than the manifest says")
        if (len(reader), reader.size) != (shard.clips, shard.bytes):
            raise DamagedShardError(shard.name, "it has another size or number of clips than the manifest says")
        return reader
