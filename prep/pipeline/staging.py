"""Write a part's rows into shards that wait in .work/ for the commit."""

import hashlib
import shutil
import tempfile
from contextlib import suppress
from typing import BinaryIO

from prep.locations import as_os_error
from prep.store.folder import Folder, shard_name
from prep.store.manifest import Shard, pretty_json
from prep.store.rows import Layout, Record
from prep.store.writer import ShardWriter, record_bytes


class _OpenShard:
    def __init__(self, folder: Folder, layout: Layout) -> None:
        # Its name has its checksum, so it is written elsewhere first: on this machine, if the dataset is remote.
        self.scratch = None if folder.is_remote else folder.scratch_path()
        self.file: BinaryIO = self.scratch.open("xb") if self.scratch else tempfile.TemporaryFile()  # noqa: SIM115
        self.writer = ShardWriter(self.file, layout)


class StagedShards:
    """Starts a new shard for each split, and when one is full."""

    def __init__(self, folder: Folder, layout: Layout, part: int) -> None:
        self._folder, self._layout, self._part = folder, layout, part
        self._open: dict[str | None, _OpenShard] = {}
        self.shards: list[Shard] = []
        self.stats_files: dict[str, bytes] = {}  # by shard name
        self._encoding = None
        if layout.storage.encoder:
            from prep.pipeline.encoding import Encoding

            self._encoding = Encoding(layout, layout.storage.encoder, self._write)

    def __enter__(self) -> "StagedShards":
        return self

    def __exit__(self, *_: object) -> None:
        for shard in self._open.values():  # after a failure: give the space back
            shard.writer.abandon()
            with suppress(OSError):
                shard.file.close()
            if shard.scratch:
                shard.scratch.unlink(missing_ok=True)

    def add(self, record: Record) -> None:
        (self._encoding.add if self._encoding else self._write)(record)

    def _write(self, record: Record) -> None:
        split = record.row.split
        shard = self._open.get(split)
        if shard and shard.writer.size + record_bytes(record) > self._layout.storage.max_shard_bytes:
            self._close(split)
            shard = None
        if shard is None:
            shard = self._open[split] = _OpenShard(self._folder, self._layout)
        shard.writer.add(record)

    def finish(self) -> None:
        if self._encoding:
            self._encoding.flush()
        for split in list(self._open):
            self._close(split)

    def _close(self, split: str | None) -> None:
        shard = self._open[split]
        stats, sha256 = shard.writer.close()
        name = shard_name(split, self._part, len(self.shards), sha256, self._layout.storage.format)
        if shard.scratch:
            shard.file.close()
            shard.scratch.replace(self._folder.staging / name)
        else:
            shard.file.seek(0)
            with as_os_error(), shard.file, (self._folder.staging / name).open("wb") as upload:
                shutil.copyfileobj(shard.file, upload, 1 << 23)
        del self._open[split]
        content = self.stats_files[name] = pretty_json(stats)
        self.shards.append(
            Shard(
                name=name,
                split=split,
                part=self._part,
                clips=stats.clips,
                bytes=shard.writer.size,
                sha256=sha256,
                stats_sha256=hashlib.sha256(content).hexdigest(),
            )
        )
