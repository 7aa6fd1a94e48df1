"""The hashes that tie a dataset id to every stored value."""

import hashlib
import struct
from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec
import xxhash

from prep.errors import PrepError
from prep.store.rows import Row

if TYPE_CHECKING:
    import numpy as np

# A clip's source, samples and features are hashed with XXH3, which is 14 times as fast as SHA-256.
ContentHash = xxhash.xxh3_128
content_hash = xxhash.xxh3_128_hexdigest


def features_hash(features: "np.ndarray", pad_value: float | None) -> str:
    if pad_value is None:
        return content_hash(features.data)
    digest = ContentHash(features.data)
    digest.update(struct.pack("<f", pad_value))
    return digest.hexdigest()


def clip_digest(row: Row) -> bytes:
    """One clip's share of the dataset id: its id, stored features and labels."""
    # 3 comes back from a float column as 3.0, and a column that a clip lacks as null: neither is another label.
    extra = [
        (name, int(value) if isinstance(value, float) and value.is_integer() else value)
        for name, value in sorted(row.extra.items())
        if value is not None
    ]
    labelled = (row.id, row.features_hash, row.split, row.text, row.speaker, extra)
    return hashlib.sha256(msgspec.json.encode(labelled)).digest()


def shards_hash(checksums: Iterable[str]) -> str:
    """Unlike the dataset id, this changes with the order of the clips and with every column."""
    return content_hash("".join(checksums).encode())


def dataset_id(spec_fingerprint: str, digests: Iterable[tuple[str, bytes]]) -> str:
    """SHA-256 of the fingerprint and then of each clip's digest, in the order of their ids."""
    total, previous = hashlib.sha256(spec_fingerprint.encode()), None
    for clip_id, digest in sorted(digests):
        if clip_id == previous:
            raise PrepError(f"two rows have the id {clip_id!r}")
        total.update(digest)
        previous = clip_id
    return total.hexdigest()
