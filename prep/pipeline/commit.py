"""Turn finished parts into the dataset. Until the manifest is replaced, the old dataset stays whole."""

import hashlib
import os
from collections import Counter
from itertools import chain
from operator import attrgetter
from pathlib import Path

import msgspec

from prep.pipeline.environment import library_versions
from prep.pipeline.history import Finished, Inventory, index_name
from prep.pipeline.job import Job
from prep.pipeline.task import Recipe
from prep.store.card import card
from prep.store.folder import SHARD_NAME, Folder, read_if_present, stats_name
from prep.store.hashes import dataset_id
from prep.store.manifest import Input, Manifest, Totals, pretty_json, split_stats, training_splits
from prep.store.rows import FORMAT_VERSION, Rejection


class Listing(msgspec.Struct, frozen=True):
    """What the manifest records of reading the inputs."""

    inputs: list[Input]
    rejected: list[Rejection]
    skipped_files: int
    unlisted_files: int


def describe(job: Job, recipe: Recipe, listing: Listing, parts: list[Finished]) -> tuple[Manifest, bytes]:
    """The manifest, and the content of rejected.jsonl."""
    receipts = [part.receipt for part in parts]
    shards = [shard for receipt in receipts for shard in receipt.shards]
    splits = split_stats(shards, [stats for part in parts for stats in part.stats])
    rejections = sorted(
        chain(listing.rejected, *(receipt.all_rejections for receipt in receipts)), key=attrgetter("id")
    )
    rejected_lines = msgspec.json.Encoder().encode_lines(rejections)
    manifest = Manifest(
        melprep_format_version=FORMAT_VERSION,
        dataset_id=dataset_id(job.spec.fingerprint, chain.from_iterable(receipt.digests for receipt in receipts)),
        spec_fingerprint=job.spec.fingerprint,
        spec=job.spec,
        storage=job.storage,
        extra_columns=recipe.layout.extra_columns,
        inputs=listing.inputs,
        options=job.recorded_options(),
        decoder=recipe.decoder,
        versions=library_versions(),
        totals=Totals(
            stored=sum(shard.clips for shard in shards),
            rejected=len(rejections),
            rejected_by_reason=dict(sorted(Counter(line.reason.value for line in rejections).items())),
            skipped_files=listing.skipped_files,
            unlisted_files=listing.unlisted_files,
            frames=sum(stats.frames for stats in splits.values()),
            duration_s=sum(stats.samples for stats in splits.values()) / job.spec.sample_rate,
            bytes=sum(shard.bytes for shard in shards),
        ),
        rejected_sha256=hashlib.sha256(rejected_lines).hexdigest(),
        training_splits=training_splits(list(splits)),
        splits=splits,
        shards=shards,
    )
    return manifest, rejected_lines


def commit(
    folder: Folder, inventory: Inventory, manifest: Manifest, rejected_lines: bytes, receipts: list[str]
) -> None:
    """Every step can be repeated, so a build that dies in here is finished by the next."""
    names = {shard.name for shard in manifest.shards}
    replaced = [name for name in folder.sizes(folder.data) if SHARD_NAME.fullmatch(name) and name not in names]
    arriving = [shard.name for shard in manifest.shards if not inventory.is_committed(shard)]
    if replaced:  # a power failure must not lose both the old rows and the new
        _sync(folder, [folder.staging / name for name in arriving])

    folder.update(folder.receipts / index_name(manifest), "\n".join(receipts).encode())
    folder.make(folder.data)
    folder.map(lambda name: folder.move(folder.staging / name, folder.data / name), arriving)
    folder.update(folder.rejected, rejected_lines)
    previous_card = (read_if_present(folder.card) or b"").decode(errors="surrogateescape")
    folder.update(folder.card, card(manifest, previous_card).encode(errors="surrogateescape"))
    folder.update(folder.manifest, pretty_json(manifest))
    if replaced:
        _sync(folder, [folder.manifest, folder.data, folder.root])

    old_stats = folder.sizes(folder.stats).keys() - set(map(stats_name, names))
    folder.remove(folder.data, replaced)
    folder.remove(
        folder.stats, [name for name in old_stats if SHARD_NAME.fullmatch(name.removesuffix("json") + "arrow")]
    )
    folder.remove(folder.receipts, folder.sizes(folder.receipts).keys() - {*receipts, index_name(manifest)})
    folder.remove(folder.staging, folder.sizes(folder.staging))
    folder.remove(folder.work, [folder.damaged.name, folder.plan.name, folder.status.name])


def _sync(folder: Folder, paths: list[Path]) -> None:
    for path in [] if folder.is_remote else paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
