"""What earlier runs left in the output folder: the parts of the committed dataset, and parts that are finished."""

import hashlib
from collections import defaultdict
from typing import NamedTuple

import msgspec

from prep.pipeline.cutting import origin_of
from prep.pipeline.task import Receipt, Tally, read_receipt, write_receipt
from prep.store.folder import Folder, read_if_present
from prep.store.hashes import clip_digest, content_hash
from prep.store.manifest import Manifest, Shard
from prep.store.rows import Rejection
from prep.store.stats import Stats


class Finished(NamedTuple):
    """A part whose receipt, shards and statistics are all in place."""

    receipt: Receipt
    stats: list[Stats]

    @property
    def tally(self) -> Tally:
        duration_s = sum(stats.duration_s for stats in self.stats)
        return Tally(len(self.receipt.digests), 0, len(self.receipt.all_rejections), duration_s)


def index_name(manifest: Manifest) -> str:
    """The file that lists a manifest's receipts. It is named after the shards, so it cannot describe other ones."""
    return f"committed-{content_hash(msgspec.json.encode((manifest.shards, manifest.rejected_sha256)))}"


class Inventory:
    """The shards that are in the folder now."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._staged, self._committed = folder.sizes(folder.staging), folder.sizes(folder.data)
        self._damaged = set(msgspec.json.decode(read_if_present(folder.damaged) or b"[]", type=list[str]))

    def is_committed(self, shard: Shard) -> bool:
        return self._committed.get(shard.name) == shard.bytes and shard.name not in self._damaged

    def has_shards(self, receipt: Receipt) -> bool:
        return all(self._staged.get(shard.name) == shard.bytes or self.is_committed(shard) for shard in receipt.shards)

    def finished(self, receipt: Receipt | None) -> Finished | None:
        if receipt is None or not self.has_shards(receipt):
            return None
        stats = []
        for shard in receipt.shards:
            content = read_if_present(self._folder.stats_of(shard.name)) or b""
            if hashlib.sha256(content).hexdigest() != shard.stats_sha256:
                return None
            stats.append(msgspec.json.decode(content, type=Stats))
        return Finished(receipt, stats)


def committed_receipts(folder: Folder, manifest: Manifest | None) -> dict[str, Receipt]:
    """The receipts of the dataset that is in the folder, by name."""
    if manifest is None:
        return {}
    if index := read_if_present(folder.receipts / index_name(manifest)):
        names = index.decode().split()
        receipts = dict(zip(names, folder.map(lambda name: read_receipt(folder, name), names), strict=True))
        if all(receipts.values()):
            return receipts  # type: ignore[return-value]
    return _recover_receipts(folder, manifest)


def _recover_receipts(folder: Folder, manifest: Manifest) -> dict[str, Receipt]:
    """A dataset that was copied without .work/ still says all but the times of its sources."""
    from prep.store.reader import DamagedShardError, ShardReader

    by_origin = defaultdict(list)
    content = read_if_present(folder.rejected) or b""
    if hashlib.sha256(content).hexdigest() == manifest.rejected_sha256:
        for line in msgspec.json.Decoder(Rejection).decode_lines(content):
            by_origin[origin_of(line.id) or line.id].append(line)
    receipts: dict[str, Receipt] = {}
    for shard in manifest.shards:
        receipt = receipts.setdefault(f"{shard.part:05d}-recovered", Receipt(part=shard.part))
        receipt.shards.append(shard)
        try:
            rows = ShardReader(folder.data / shard.name).rows()
        except DamagedShardError:
            continue
        for row in rows:
            receipt.digests.append((row.id, clip_digest(row)))
            receipt.origins.add(row.origin_id)
            receipt.stamps[row.source] = 0
            if row.text:
                receipt.transcribed.add(row.origin_id)
            if row.origin_id in by_origin:
                receipt.rejections[row.request_hash] = [
                    line for line in by_origin[row.origin_id] if line.source == row.source
                ]
    for name, receipt in receipts.items():
        write_receipt(folder, name, receipt)
    return receipts
