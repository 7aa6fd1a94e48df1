"""The manifest: what a finished dataset is made of, and how it was made."""

import os
import re
from typing import Any

import msgspec

from prep.errors import PrepError, UsageError
from prep.spec import Spec
from prep.store.folder import SHARD_NAME, Folder, read_if_present
from prep.store.rows import FORMAT_VERSION, Layout, Storage
from prep.store.stats import Stats, merge

_TRAINING = re.compile(r"(?<![a-z])train", re.IGNORECASE)


class Shard(msgspec.Struct, frozen=True, kw_only=True):
    name: str  # in data/
    split: str | None
    part: int  # the task that wrote it
    clips: int
    bytes: int
    sha256: str
    stats_sha256: str

    def __post_init__(self) -> None:
        if not SHARD_NAME.fullmatch(self.name):  # names are joined to paths
            raise ValueError(f"{self.name!r} is not the name of a shard")


class Input(msgspec.Struct, frozen=True):
    location: str  # without credentials
    clips: int


class Totals(msgspec.Struct, frozen=True, kw_only=True):
    stored: int
    rejected: int  # every line of rejected.jsonl, filtered clips too
    rejected_by_reason: dict[str, int]
    skipped_files: int  # not audio
    unlisted_files: int  # audio beside a listing that does not name it
    frames: int
    duration_s: float
    bytes: int


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    melprep_format_version: int
    dataset_id: str
    spec_fingerprint: str
    spec: Spec
    storage: Storage
    extra_columns: dict[str, str]
    inputs: list[Input]
    options: dict[str, Any]  # how the inputs were read and cut, as in a job file
    decoder: dict[str, str]
    versions: dict[str, str]
    totals: Totals
    rejected_sha256: str
    training_splits: list[str]
    splits: dict[str, Stats]  # "" holds the clips that have no split
    shards: list[Shard]

    @property
    def layout(self) -> Layout:
        return Layout(self.spec, self.storage, self.extra_columns)


class _Header(msgspec.Struct):
    melprep_format_version: int


def split_stats(shards: list[Shard], stats: list[Stats]) -> dict[str, Stats]:
    """The statistics of each split, from those of each shard."""
    by_split: dict[str, list[Stats]] = {}
    for shard, shard_stats in zip(shards, stats, strict=True):
        by_split.setdefault(shard.split or "", []).append(shard_stats)
    return {split: merge(by_split[split]) for split in sorted(by_split)}


def training_splits(splits: list[str]) -> list[str]:
    """Those named for training or else, if there is any, the one of the clips that have no split."""
    return [split for split in splits if _TRAINING.search(split)] or [split for split in splits if not split]


def pretty_json(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def spec_json(spec: Spec) -> bytes:
    return pretty_json({"fingerprint": spec.fingerprint, **spec.to_dict()})


def parse_manifest(content: bytes, origin: str | os.PathLike[str] | Folder) -> Manifest:
    try:
        version = msgspec.json.decode(content, type=_Header).melprep_format_version
        if version > FORMAT_VERSION:
            raise PrepError(f"{origin} has dataset format {version}, from a later melprep: upgrade melprep to open it")
        return msgspec.json.decode(content, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, UsageError) as error:
        raise PrepError(f"the manifest of {origin} is damaged, or not melprep's: {error}") from None


def find_manifest(folder: Folder) -> Manifest | None:
    content = read_if_present(folder.manifest)
    return None if content is None else parse_manifest(content, folder)


def load_manifest(folder: Folder) -> Manifest:
    """The manifest of a finished dataset."""
    if manifest := find_manifest(folder):
        return manifest
    if folder.work.exists():
        raise PrepError(f"the dataset in {folder} is unfinished: wait for its build, or run it again to resume")
    raise PrepError(f"there is no melprep dataset in {folder}: give the folder that `prep build -o` wrote")
