"""Which clips differ between two datasets, and why."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from prep.locations import absolute, locate, redact
from prep.store.folder import Folder
from prep.store.hashes import clip_digest
from prep.store.manifest import Manifest, load_manifest, parse_manifest
from prep.store.reader import ShardReader
from prep.store.rows import Row

_DECODING_SETTINGS = ("sample_rate", "channel", "resampler", "downmix")


class Described(NamedTuple):
    manifest: Manifest
    folder: Folder  # where its shards are, unless it was copied alone

    def rows(self, skipped_shards: set[str]) -> Iterator[Row]:
        for shard in self.manifest.shards:
            if shard.sha256 not in skipped_shards:
                yield from ShardReader(self.folder.data / shard.name).rows()

    def has_shards(self) -> bool:
        return {shard.name for shard in self.manifest.shards} <= self.folder.sizes(self.folder.data).keys()


def read_manifest(location: str) -> Described:
    """A manifest, given as a file or as its dataset's folder."""
    path = locate(absolute(location))
    if path.is_file():
        return Described(parse_manifest(path.read_bytes(), redact(location)), Folder(str(path.parent)))
    return Described(load_manifest(Folder(location)), Folder(location))


class Difference(msgspec.Struct, frozen=True):
    id: str
    cause: str  # docs/provenance.md explains each


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    same: bool
    dataset_ids: tuple[str, str]
    settings: dict[str, tuple[Any, Any]]  # such as "spec.n_mels" -> (80, 128)
    clips: list[Difference] | None  # None where the shards are not at hand
    causes: dict[str, int]


def _value_storage(manifest: Manifest) -> tuple[Any, ...]:
    return manifest.storage.dtype, manifest.storage.rounding_step, manifest.layout.is_compact


def cause_of_difference(a: Row, b: Row, of_a: Manifest, of_b: Manifest) -> str:
    """The first step at which two rows with one id part ways."""
    if of_a.spec_fingerprint == of_b.spec_fingerprint and a.features_hash == b.features_hash:
        return "labels"
    if a.samples_hash != b.samples_hash:
        if a.source_hash != b.source_hash:
            return "source"
        if not of_a.spec.diff(of_b.spec).keys().isdisjoint(_DECODING_SETTINGS):
            return "spec"
        return "decoder" if a.request_hash == b.request_hash else "segment"
    if of_a.spec_fingerprint != of_b.spec_fingerprint:
        return "spec"
    return "storage" if _value_storage(of_a) != _value_storage(of_b) else "front_end"


def _settings(manifest: Manifest) -> dict[str, Any]:
    groups = {
        "spec": manifest.spec.to_dict(),
        "storage": msgspec.to_builtins(manifest.storage),
        "options": manifest.options,
        "decoder": manifest.decoder,
        "versions": manifest.versions,
    }
    return {f"{group}.{name}": value for group, values in groups.items() for name, value in values.items()}


def _differences(first: Described, second: Described) -> Iterator[Difference]:
    a, b = first.manifest, second.manifest
    shared = {shard.sha256 for shard in a.shards} & {shard.sha256 for shard in b.shards}
    rows_a = {row.id: row for row in first.rows(shared)}
    for row in second.rows(shared):
        other = rows_a.pop(row.id, None)
        if other is None:
            yield Difference(row.id, "added")
        elif a.spec_fingerprint != b.spec_fingerprint or clip_digest(other) != clip_digest(row):
            yield Difference(row.id, cause_of_difference(other, row, a, b))
    yield from (Difference(clip_id, "removed") for clip_id in rows_a)


def compare(first: Described, second: Described) -> Comparison:
    """A manifest that was copied without its shards still tells whether the ids match and which settings differ."""
    a, b = first.manifest, second.manifest
    clips: list[Difference] | None = []
    if a.dataset_id != b.dataset_id:
        at_hand = first.has_shards() and second.has_shards()
        clips = sorted(_differences(first, second), key=lambda clip: clip.id) if at_hand else None
    of_a, of_b = _settings(a), _settings(b)
    return Comparison(
        same=a.dataset_id == b.dataset_id,
        dataset_ids=(a.dataset_id, b.dataset_id),
        settings={name: (of_a.get(name), of_b.get(name)) for name in of_a | of_b if of_a.get(name) != of_b.get(name)},
        clips=clips,
        causes=dict(Counter(clip.cause for clip in clips or []).most_common()),
    )
