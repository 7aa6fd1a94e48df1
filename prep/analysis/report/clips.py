"""The scalar columns of every clip, as arrays. A clip is known by its position in them."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError
from prep.store.folder import Folder, read_if_present
from prep.store.manifest import Manifest, Shard
from prep.store.reader import ShardReader
from prep.store.rows import Record
from prep.store.schema import arrow_schema
from prep.store.stats import Stats

# Each column costs a read in every row group, so transcripts and sources are read only for the clips on show.
_HEALTH = ["rms", "clipped_share", "silent_share", "snr_db"]
_COLUMNS = ["id", "num_samples", "source_rate", "samples_hash", "speaker", "timbre", *_HEALTH]
_THREADS = 4


class Clips:
    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self.starts = np.cumsum([0, *(shard.clips for shard in manifest.shards)])  # of each shard, and the end
        self._names = _COLUMNS + ["speed"] * (len(manifest.options["speed"]) > 1)
        self._names += ["damage"] * manifest.options["keep_damaged"]
        with ThreadPoolExecutor(_THREADS) as pool:  # reading releases the GIL
            tables = list(pool.map(self._read_columns, manifest.shards))
        self.table = pa.concat_tables(tables or [arrow_schema(manifest.layout).empty_table().select(self._names)])
        self.duration_s = self["num_samples"] / manifest.spec.sample_rate

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.table[name].to_numpy()

    def texts(self, name: str, positions: np.ndarray) -> list[str]:
        return self.table[name].cast(pa.large_string()).take(positions).to_pylist()

    def coded(self, name: str) -> tuple[np.ndarray, pa.Array]:
        """A number for each clip's value, -1 for null, and the value of each number."""
        encoded = pc.dictionary_encode(self.table[name].cast(pa.large_string()).combine_chunks())
        return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary

    def shard_of(self, positions: np.ndarray | int) -> np.ndarray:
        return np.searchsorted(self.starts, positions, side="right") - 1

    def record(self, position: int) -> Record:
        number = int(self.shard_of(position))
        reader = ShardReader(self.folder.data / self.manifest.shards[number].name)
        return reader.record(position - int(self.starts[number]))

    @cached_property
    def shard_stats(self) -> list[Stats]:
        return self.folder.map(self._read_stats, self.manifest.shards)

    def _read_columns(self, shard: Shard) -> pa.Table:
        return ShardReader(self.folder.data / shard.name).columns(self._names).combine_chunks()

    def _read_stats(self, shard: Shard) -> Stats:
        path = self.folder.stats_of(shard.name)
        try:
            return msgspec.json.decode(read_if_present(path) or b"", type=Stats)
        except msgspec.DecodeError:
            raise PrepError(
                f"stats/{path.name} is missing or damaged: run `prep verify`, then the same build"
            ) from None
