"""Check a dataset against its manifest: every checksum, count and fingerprint."""

import hashlib
import math
import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import msgspec

from prep.errors import PrepError
from prep.spec import Spec
from prep.store.folder import Folder, read_if_present
from prep.store.hashes import clip_digest, dataset_id
from prep.store.manifest import Manifest, Shard, load_manifest, split_stats, training_splits
from prep.store.reader import DamagedShardError, ShardReader
from prep.store.rows import Rejection, Storage
from prep.store.schema import arrow_schema
from prep.store.stats import Stats


class Fault(msgspec.Struct, frozen=True):
    file: str  # relative to the dataset
    problem: str


class _Contents(NamedTuple):
    digests: list[tuple[str, bytes]]
    stats: Stats


def _check_shard(folder: Folder, manifest: Manifest, shard: Shard) -> _Contents | Fault:
    path, name = folder.data / shard.name, f"data/{shard.name}"
    try:
        with path.open("rb") as file:
            sha256, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
    except FileNotFoundError:
        return Fault(name, "is missing")
    if size != shard.bytes:
        return Fault(name, f"has {size:,} bytes, and the manifest says {shard.bytes:,}")
    if sha256 != shard.sha256:
        return Fault(name, "does not match its SHA-256 checksum")

    stats_path = folder.stats_of(shard.name)
    content = read_if_present(stats_path)
    if content is None or hashlib.sha256(content).hexdigest() != shard.stats_sha256:
        return Fault(f"stats/{stats_path.name}", "is missing" if content is None else "does not match its checksum")
    stats = msgspec.json.decode(content, type=Stats)

    try:
        reader = ShardReader(path)
        rows = reader.rows()
    except DamagedShardError as error:
        return Fault(name, f"cannot be read: {error.cause}")
    if reader.schema.metadata.get(b"melprep.spec_fingerprint") != manifest.spec_fingerprint.encode():
        return Fault(name, "was made under another spec fingerprint than the manifest's")
    storage = msgspec.json.decode(reader.schema.metadata[b"melprep.storage"], type=Storage)
    if reader.schema != arrow_schema(manifest.layout) or storage != manifest.storage:
        return Fault(name, "has other columns or storage options than the manifest says")
    if not len(rows) == shard.clips == stats.clips or sum(row.num_frames for row in rows) != stats.frames:
        return Fault(name, f"has {len(rows):,} clips, which disagrees with the manifest or its statistics")
    if any(row.split != shard.split for row in rows):
        return Fault(name, f"has clips outside its split {shard.split!r}")
    return _Contents([(row.id, clip_digest(row)) for row in rows], stats)


def _check_spec(folder: Folder, manifest: Manifest) -> Iterator[Fault]:
    if manifest.spec.fingerprint != manifest.spec_fingerprint:
        yield Fault("manifest.json", "its spec does not have its spec fingerprint")
    content = read_if_present(folder.spec)
    with suppress(msgspec.DecodeError, UnicodeDecodeError, PrepError):  # by value: a later release has more settings
        settings = msgspec.json.decode(content or b"", type=dict)
        if settings.pop("fingerprint", None) == manifest.spec_fingerprint and Spec.from_dict(settings) == manifest.spec:
            return
    yield Fault("spec.json", "is missing" if content is None else "differs from the manifest's spec")


def _check_rejected(folder: Folder, manifest: Manifest) -> Iterator[Fault]:
    content = read_if_present(folder.rejected)
    if content is None or hashlib.sha256(content).hexdigest() != manifest.rejected_sha256:
        yield Fault("rejected.jsonl", "is missing" if content is None else "does not match its checksum")
        return
    reasons = Counter(line.reason for line in msgspec.json.Decoder(Rejection).decode_lines(content))
    if reasons != manifest.totals.rejected_by_reason or reasons.total() != manifest.totals.rejected:
        yield Fault("manifest.json", "its counts of rejected clips differ from rejected.jsonl")


def _check_totals(manifest: Manifest, contents: list[_Contents]) -> Iterator[Fault]:
    totals = manifest.totals
    for name, stated, found in [
        ("stored", totals.stored, sum(shard.stats.clips for shard in contents)),
        ("frames", totals.frames, sum(shard.stats.frames for shard in contents)),
        ("duration_s", totals.duration_s, sum(shard.stats.duration_s for shard in contents)),
        ("bytes", totals.bytes, sum(shard.bytes for shard in manifest.shards)),
    ]:
        if not math.isclose(stated, found, rel_tol=0, abs_tol=1e-3):
            yield Fault("manifest.json", f"its total {name!r} is {stated}, and the shards give {found}")
    splits = split_stats(manifest.shards, [shard.stats for shard in contents])
    if splits != manifest.splits or manifest.training_splits != training_splits(list(splits)):
        yield Fault("manifest.json", "its splits or their statistics differ from the shards'")
    try:
        found_id = dataset_id(manifest.spec_fingerprint, chain.from_iterable(shard.digests for shard in contents))
    except PrepError as error:
        yield Fault("data", str(error))
    else:
        if found_id != manifest.dataset_id:
            yield Fault("manifest.json", f"its dataset id is not that of the shards, {found_id}")


def verify(location: str | os.PathLike[str]) -> tuple[Manifest | None, list[Fault]]:
    """The manifest, if there is one, and every fault. Damaged shards are noted for the next build to replace."""
    folder = Folder(location)
    try:
        manifest = load_manifest(folder)
    except PrepError as error:
        return None, [Fault("manifest.json", str(error))]
    return manifest, _check_files(folder, manifest)


def _check_files(folder: Folder, manifest: Manifest) -> list[Fault]:
    faults = [*_check_spec(folder, manifest), *_check_rejected(folder, manifest)]
    if not folder.card.exists():
        faults.append(Fault("README.md", "is missing"))
    for stray in sorted(folder.sizes(folder.data).keys() - {shard.name for shard in manifest.shards}):
        faults.append(Fault(f"data/{stray}", "is not in the manifest, and other programs would read it"))

    contents, damaged = [], []
    with ThreadPoolExecutor() as pool:  # hashing releases the GIL
        results = pool.map(lambda shard: _check_shard(folder, manifest, shard), manifest.shards)
        for shard, result in zip(manifest.shards, results, strict=True):
            if isinstance(result, Fault):
                faults.append(result)
                damaged.append(shard.name)
            else:
                contents.append(result)
    if not damaged:
        return faults + list(_check_totals(manifest, contents))
    with suppress(OSError):  # a read-only dataset cannot be rebuilt in place anyway
        folder.make(folder.staging)
        folder.write(folder.damaged, msgspec.json.encode(damaged))
    return faults
