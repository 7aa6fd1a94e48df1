"""Put an output in place whole or not at all, and never over anything but an earlier output of the same kind."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from prep.errors import PrepError, UsageError
from prep.locations import absolute, is_url, redact
from prep.store.folder import Folder, read_if_present
from prep.store.manifest import Manifest, pretty_json, spec_json

_RECEIPT = "melprep-export.json"
_WORK = ".melprep-unfinished"  # inside the target, which may be a mount point


def local_target(location: str | os.PathLike[str], dataset: Folder) -> Path:
    if not os.fspath(location) or is_url(absolute(location)):
        raise UsageError(f"cannot write to {redact(str(location))!r}: give -o a path on this machine")
    target = Path(absolute(location))
    for own in () if dataset.is_remote else (dataset.data, dataset.stats, dataset.work):
        if target.resolve().is_relative_to(own.resolve()):
            raise UsageError(f"{own} holds the dataset's own files and nothing else: give -o another place")
    return target


def write_file(target: Path, content: bytes, is_replaceable: Callable[[bytes], bool]) -> None:
    """`is_replaceable` sees as much of a file that is in the way as `content` is long, and one byte more."""
    if target.exists():
        if not target.is_file():
            raise UsageError(f"{target} is not a file: give -o the name of the file to write")
        with target.open("rb") as file:
            start = file.read(len(content) + 1)
        if start and not is_replaceable(start):
            raise UsageError(f"{target} already holds something else: remove it, or give -o another name")
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f"{_WORK}-{os.urandom(6).hex()}")
    try:
        scratch.write_bytes(content)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def staged_folder(target: Path, manifest: Manifest, index: str) -> Iterator[Path]:
    """An empty folder whose content replaces the target's on success. `index`, which readers open, arrives last."""
    from filelock import FileLock, Timeout

    if target.exists() and not target.is_dir():
        raise UsageError(f"{target} is a file: give -o a new or empty folder")
    _refuse_foreign(target)
    existed, work = target.exists(), target / _WORK
    new, old = work / "new", work / "old"
    work.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(work / "lock").acquire(timeout=0)
    except Timeout:
        raise PrepError(f"another export is writing to {target}: wait for it, or give -o another folder") from None
    with lock:
        try:
            for folder in (new, old):
                shutil.rmtree(folder, ignore_errors=True)  # what a killed export left
                folder.mkdir()
            yield new
            (new / "spec.json").write_bytes(spec_json(manifest.spec))
            (new / _RECEIPT).write_bytes(pretty_json({"dataset_id": manifest.dataset_id, "files": _inventory(new)}))
            _refuse_foreign(target)  # hours may have passed
            for name in sorted(_entries(target), key=lambda name: name != index):
                (target / name).rename(old / name)
            for name in sorted(_entries(new), key=lambda name: name == index):
                (new / name).rename(target / name)
        finally:
            shutil.rmtree(work, ignore_errors=True)
            if not existed:
                with suppress(OSError):  # only an empty folder goes
                    target.rmdir()


def _entries(folder: Path) -> list[str]:
    return [name for name in os.listdir(folder) if name not in (_WORK, ".DS_Store", "lost+found")]


def _inventory(folder: Path) -> str:
    """Changes when a file is added, removed or edited."""
    digest = hashlib.sha256()
    pending = sorted(set(_entries(folder)) - {_RECEIPT})
    while pending:
        name = pending.pop()
        path = folder / name
        if path.is_dir() and not path.is_symlink():
            pending += sorted(f"{name}/{inner}" for inner in os.listdir(path))
        else:
            status = path.lstat()
            digest.update(os.fsencode(f"{name}\0{status.st_size}\0{status.st_mtime_ns}\0"))
    return digest.hexdigest()


def _refuse_foreign(target: Path) -> None:
    if not target.exists() or not _entries(target):
        return
    receipt = read_if_present(target / _RECEIPT)
    if receipt is None:
        raise UsageError(f"{target} is not empty, and not an earlier export: give -o a new or empty folder")
    if _inventory(target).encode() not in receipt:
        raise UsageError(f"files were added or changed in {target} since its export: remove it, or give another -o")
