"""Where each file of a dataset lies, and how a file is put there whole or not at all."""

import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from prep.locations import absolute, as_os_error, is_url, locate, redact

SHARD_NAME = re.compile(r"\w+-\d{5,}-\d{3,}-[0-9a-f]{8}\.(parquet|arrow)")
_REMOTE_REQUESTS = 32
_In = TypeVar("_In")
_Out = TypeVar("_Out")


class Folder:
    """The folder of one dataset, on a disk or in object storage."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = absolute(location)
        self.is_remote = is_url(self.location)
        self.root = root = locate(self.location)
        self.manifest = root / "manifest.json"
        self.spec = root / "spec.json"
        self.rejected = root / "rejected.jsonl"
        self.card = root / "README.md"
        self.data = root / "data"
        self.stats = root / "stats"
        self.work = root / ".work"
        self.lock = self.work / "lock"
        self.plan = self.work / "plan.json"
        self.status = self.work / "status.json"
        self.damaged = self.work / "damaged.json"
        self.receipts = self.work / "receipts"
        self.staging = self.work / "staging"

    def __str__(self) -> str:
        return redact(self.location)

    def stats_of(self, shard_name: str) -> Path:
        return self.stats / stats_name(shard_name)

    def scratch_path(self) -> Path:
        """A name that no other process picks, so that a task that runs twice does no harm."""
        return self.staging / f"{os.urandom(12).hex()}.tmp"

    def make(self, *directories: Path) -> None:
        for directory in () if self.is_remote else directories:  # object storage has no folders
            directory.mkdir(parents=True, exist_ok=True)

    @as_os_error()
    def move(self, source: Path, target: Path) -> None:
        if self.is_remote:
            source.rename(target)
        else:
            source.replace(target)

    @as_os_error()
    def write(self, path: Path, content: bytes) -> None:
        """Readers see the old content or all of the new."""
        if self.is_remote:  # an object appears only when its upload is complete
            path.write_bytes(content)
            return
        scratch = self.scratch_path()
        try:
            scratch.write_bytes(content)
            scratch.replace(path)
        except BaseException:
            scratch.unlink(missing_ok=True)
            raise

    def update(self, path: Path, content: bytes) -> None:
        """Write only what has changed, so that backups and uploads see no new file."""
        if read_if_present(path) != content:
            self.write(path, content)

    @as_os_error()
    def remove(self, directory: Path, names: Iterable[str]) -> None:
        self.map(lambda name: (directory / name).unlink(missing_ok=True), names)

    def map(self, action: Callable[[_In], _Out], items: Iterable[_In]) -> list[_Out]:
        """`action` on each item. Requests to object storage overlap."""
        if not self.is_remote:
            return list(map(action, items))
        with ThreadPoolExecutor(_REMOTE_REQUESTS) as pool:
            return list(pool.map(action, items))

    @as_os_error()
    def sizes(self, directory: Path) -> dict[str, int]:
        """The size in bytes of each entry of `directory`, from one listing. Empty if there is no such directory."""
        sizes = {}
        with suppress(FileNotFoundError):
            if self.is_remote:
                remote: Any = directory
                listing = {entry["name"].rstrip("/"): entry["size"] for entry in remote.fs.ls(remote.path, detail=True)}
                listing.pop(remote.path.rstrip("/"), None)  # the marker that some tools leave for a folder
                return {name.rpartition("/")[2]: size for name, size in listing.items()}
            for entry in os.scandir(directory):
                with suppress(FileNotFoundError):  # a worker may rename it under us
                    sizes[entry.name] = entry.stat().st_size
        return sizes


@as_os_error()
def read_if_present(path: Path) -> bytes | None:
    remote: Any = path
    try:  # one request, so that an object that is being replaced reads as the old or the new
        return remote.fs.cat_file(remote.path) if is_url(path) else path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


def split_slug(split: str | None) -> str:
    """The split's name in file names and in the card, where Hugging Face allows word characters only."""
    slug = "clips" if split is None else re.sub(r"\W", "_", split[:60])
    return slug if slug[:1].isalnum() else f"split{slug}"  # Parquet readers skip a file that starts with "_"


def shard_name(split: str | None, part: int, piece: int, sha256: str, file_format: str) -> str:
    """The checksum in the name lets an update write a shard beside the one that it replaces."""
    return f"{split_slug(split)}-{part:05d}-{piece:03d}-{sha256[:8]}.{file_format}"


def stats_name(shard_name: str) -> str:
    return shard_name.rpartition(".")[0] + ".json"
