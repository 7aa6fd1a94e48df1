"""Read a finished dataset: by position, by id or from first to last."""

import operator
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, SupportsIndex

import numpy as np
import pyarrow as pa
import xxhash

from prep.errors import UsageError
from prep.spec import Spec
from prep.store.batch import teach_torch_to_collate
from prep.store.card import card_names
from prep.store.clip import Clip, restored
from prep.store.cmvn import Cmvn
from prep.store.folder import Folder
from prep.store.manifest import Manifest, load_manifest
from prep.store.reader import ShardReader
from prep.store.shard_cache import ShardCache


def _check_spec(manifest: Manifest, expected: Spec, folder: Folder) -> None:
    if expected.fingerprint != manifest.spec_fingerprint:
        differences = manifest.spec.diff(expected).items()
        settings = "; ".join(f"{key} is {found!r:.60}, not {wanted!r:.60}" for key, (found, wanted) in differences)
        raise UsageError(f"{folder} was made under another spec ({settings}): build it again with the one you need")


def _chosen_splits(manifest: Manifest, split: str | Iterable[str], folder: Folder) -> list[str]:
    """Each split goes by its own name, and by the one that the card gives it."""
    names = card_names(manifest) | {name: name for name in manifest.splits}
    asked = [split] if isinstance(split, str) else list(split)
    for name in asked or [None]:  # type: ignore[list-item]
        if name not in names:
            raise UsageError(f"{folder} has no split {name!r}: choose from {list(manifest.splits)}")
    return sorted({names[name] for name in asked})


def _id_hash(clip_id: str) -> int:
    return xxhash.xxh3_64_intdigest(clip_id.encode(errors="surrogatepass"))


class Dataset:
    """The clips of a dataset, on a disk or behind a URL. It pickles, and is a map-style dataset for PyTorch.

    split: a name or several; None reads every clip.
    spec:  refuse features that were made under another one.
    cmvn:  normalise with the mean and variance of the training splits, or with the `cmvn` of another Dataset.
    dtype: of `clip.features`; None keeps the stored one.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str | Iterable[str] | None = None,
        spec: Spec | str | os.PathLike[str] | None = None,
        cmvn: bool | Cmvn = False,
        dtype: Any = "float32",
    ) -> None:
        folder = Folder(path)
        self.manifest = manifest = load_manifest(folder)
        if spec is not None:
            _check_spec(manifest, Spec.load(spec), folder)
        self.spec, self.dtype = manifest.spec, np.dtype(manifest.storage.dtype if dtype is None else dtype)
        if self.dtype.kind != "f":
            raise UsageError(f"features cannot be read as {self.dtype}: choose a float type")
        self.cmvn = cmvn if isinstance(cmvn, Cmvn) else Cmvn.of(manifest) if cmvn else None
        if self.cmvn and len(self.cmvn.mean) != self.spec.dims:
            raise UsageError(f"this CMVN has {len(self.cmvn.mean)} dimensions, and the features have {self.spec.dims}")
        self.chose_split = split is not None
        self.splits = list(manifest.splits) if split is None else _chosen_splits(manifest, split, folder)
        chosen = set(self.splits)
        self.shards = [shard for shard in manifest.shards if (shard.split or "") in chosen]
        self.shard_starts = [0, *accumulate(shard.clips for shard in self.shards)]
        self._padded_frames = self.spec.padded_frames if manifest.layout.is_compact else None
        self._location = folder.location
        self._process_cache: ShardCache | None = None

    def __len__(self) -> int:
        return self.shard_starts[-1]

    def __iter__(self) -> Iterator[Clip]:
        for reader in map(self._cache.open, self.shards):
            for index in range(len(reader)):
                yield self._clip(reader, index)

    def __getitem__(self, key: SupportsIndex | str) -> Clip:
        teach_torch_to_collate()  # here, because a loader's worker may import torch after it has the dataset
        return self._clip(*self._find(self.index(key) if isinstance(key, str) else operator.index(key)))

    def __getitems__(self, keys: Sequence[SupportsIndex | str]) -> list[Clip]:
        """The clips of one batch, as a DataLoader asks for them. Requests to object storage overlap."""
        return self.folder.map(self.__getitem__, keys)

    def __contains__(self, clip_id: object) -> bool:
        return isinstance(clip_id, str) and self._position(clip_id) is not None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_process_cache": None}

    def __repr__(self) -> str:
        return f"Dataset({str(self.folder)!r}, {len(self):,} clips, splits={self.splits})"

    @property
    def folder(self) -> Folder:
        return self._cache.folder

    def index(self, clip_id: str) -> int:
        """The position of a clip. The first call reads the ids of every shard."""
        position = self._position(clip_id)
        if position is None:
            raise KeyError(clip_id)
        return position

    def column(self, name: str) -> list[Any]:
        """One column of every clip, such as `id` or `text`, without reading a feature."""
        return [value for values in self._scan(name, pa.ChunkedArray.to_pylist) for value in values]

    @cached_property
    def lengths(self) -> np.ndarray:
        """The frames of each clip's `features`, int32 [clips]."""
        if self._padded_frames:
            return np.full(len(self), self._padded_frames, np.int32)
        lengths = self._scan("num_frames", lambda column: np.array(column.to_pylist(), np.int32))
        return np.concatenate([np.empty(0, np.int32), *lengths])

    @property
    def _cache(self) -> ShardCache:
        # After a fork, the parent's lock may be held and its connections to object storage are not ours.
        if self._process_cache is None or self._process_cache.process != os.getpid():
            self._process_cache = ShardCache(self._location, self.manifest)
        return self._process_cache

    def _find(self, position: int) -> tuple[ShardReader, int]:
        count = len(self)
        if not -count <= position < count:
            raise IndexError(f"there is no clip {position:,} in a dataset of {count:,}")
        position %= count
        number = bisect_right(self.shard_starts, position) - 1
        return self._cache.get(self.shards[number]), position - self.shard_starts[number]

    def _clip(self, reader: ShardReader, index: int) -> Clip:
        features = reader.features(index)
        if self._padded_frames:
            features = restored(features, reader.value("pad_value", index), self._padded_frames, self.dtype)
        if self.cmvn:
            features = self.cmvn(features)
        return Clip(reader, index, features.astype(self.dtype, copy=False))

    def _scan(self, name: str, convert: Callable[[pa.ChunkedArray], Any]) -> list[Any]:
        """What `convert` makes of one column of each shard."""
        cache = self._cache
        if name not in cache.scalar_names:
            raise UsageError(f"there is no column {name!r}: choose from {cache.scalar_names}")
        return cache.folder.map(lambda shard: convert(cache.open(shard).columns([name])[0]), self.shards)

    @cached_property
    def _id_index(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted hashes of the ids, and the position of each: 16 bytes a clip, which forked workers share."""
        by_shard = self._scan("id", lambda column: np.fromiter(map(_id_hash, column.to_pylist()), np.uint64))
        hashes = np.concatenate([np.empty(0, np.uint64), *by_shard])
        positions = hashes.argsort()
        return hashes[positions], positions

    def _position(self, clip_id: str) -> int | None:
        (hashes, positions), wanted = self._id_index, np.uint64(_id_hash(clip_id))
        for position in positions[hashes.searchsorted(wanted) : hashes.searchsorted(wanted, "right")].tolist():
            reader, index = self._find(position)
            if reader.value("id", index) == clip_id:
                return position
        return None
