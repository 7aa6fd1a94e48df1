"""A folder on disk or behind a URL: list it, stat files in bulk, and open them."""

import errno
import os
import posixpath
import stat
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, BinaryIO, TypeVar, cast

import xxhash

from prep.corpus.model import MISSING_SIZE
from prep.corpus.window import Window
from prep.locations import as_os_error, is_url, locate

Tree = dict[str, list[str]]  # "" or "sub/folder/" -> its files, sorted
Stat = tuple[int, int]  # Source.size and Source.version
MISSING: Stat = (MISSING_SIZE, 0)
UNKNOWN: Stat = (0, 0)
REMOTE_REQUESTS = 16
_MAX_FOLDER_LISTINGS = 64  # past this, one recursive listing takes fewer requests

# These hold deleted files, or second copies of the corpus.
_SYSTEM_FOLDERS = (".git", ".cache", ".ipynb_checkpoints", ".snapshot", ".zfs", ".AppleDouble", "@eaDir", "lost+found")
_TRASH = (".Trash", "$RECYCLE.BIN")

A = TypeVar("A")
B = TypeVar("B")


def is_dataset(names: Iterable[str]) -> bool:
    """Whether a folder with these entries is the output of a build, finished or not."""
    found = {"spec.json", "manifest.json", ".work"}.intersection(names)
    return "spec.json" in found and len(found) > 1


def _is_system_folder(name: str) -> bool:
    return name in _SYSTEM_FOLDERS or name.startswith(_TRASH)


class LocalFolder:
    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/") + "/"

    def walk(self, exclude: str | None, max_depth: int | None = None) -> Tree:
        """Every file below this folder. Links are followed, but no folder is read twice."""
        tree: Tree = {}
        seen = {os.path.realpath(exclude)} if exclude and not is_url(exclude) else set()
        top = os.path.realpath(self.location)
        # Links go to the back of the queue, so a folder is known by its own name where it has one.
        queue = deque([("", top)])
        while queue:
            sub, real = queue.popleft()
            if sub and real in seen:
                continue
            seen.add(real)
            with os.scandir(self.location + sub) as scan:
                entries = {entry.name: entry for entry in scan}
            if sub and is_dataset(entries):
                continue
            files = tree[sub] = []
            for name in sorted(entries):
                if not _is_folder(entries[name]):
                    files.append(name)
                elif _is_system_folder(name) or sub.count("/") == max_depth:
                    continue
                elif not entries[name].is_symlink():
                    queue.appendleft((f"{sub}{name}/", os.path.join(real, name)))
                else:
                    target = os.path.realpath(entries[name].path)
                    if not any(os.path.commonpath([target, inner]) == target for inner in (real, top)):
                        queue.append((f"{sub}{name}/", target))
        return dict(sorted(tree.items()))

    def names(self, sub: str = "") -> list[str]:
        return sorted(os.listdir(self.location + sub))

    def stored_name(self, path: str) -> str:
        return path

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(self.location + path)

    def stats(self, paths: Sequence[str]) -> Iterator[Stat]:
        location = self.location
        for path in paths:
            try:
                found = os.stat(location + path)
            except (FileNotFoundError, NotADirectoryError, ValueError):
                yield MISSING
            except OSError as error:
                # Fetching will name the fault; a passing one must not look like a file that was removed.
                yield MISSING if error.errno in (errno.ENAMETOOLONG, errno.ELOOP) else UNKNOWN
            else:
                yield (found.st_size, found.st_mtime_ns or 1) if stat.S_ISREG(found.st_mode) else MISSING

    def open(self, path: str, block_bytes: int = 1 << 16) -> BinaryIO:
        return open(self.location + path, "rb", buffering=block_bytes)

    def read(self, path: str) -> bytes:
        with open(self.location + path, "rb", buffering=0) as file:
            return file.read()

    def map(self, read: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
        return map(read, items)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


class RemoteFolder:
    def __init__(self, location: str) -> None:
        self.location = location if location.endswith("/") else location + "/"
        self._listed: dict[str, dict[str, Stat] | None] = {}
        self._is_web = self.location.startswith(("http://", "https://"))

    @cached_property
    def _root(self) -> tuple[Any, str]:
        path: Any = locate(self.location)
        return path.fs, self.location if self._is_web else path.path.rstrip("/") + "/"

    def walk(self, exclude: str | None, max_depth: int | None = None) -> Tree:
        """One recursive listing is the cheapest, whatever `max_depth` is."""
        found = self._list_below("")
        outputs = [sub for sub, files in found.items() if sub and is_dataset([*files, *_work_folder(sub, found)])]
        if exclude and exclude.startswith(self.location):
            outputs.append(exclude.removeprefix(self.location).rstrip("/") + "/")
        return {
            sub: sorted(files)
            for sub, files in sorted(found.items())
            if not sub.startswith(tuple(outputs)) and not any(map(_is_system_folder, sub.split("/")))
        }

    def names(self, sub: str = "") -> list[str]:
        return sorted(self._list(sub) or ())

    def stored_name(self, path: str) -> str:
        """On the web, what follows a question mark may be a signature."""
        return path.partition("?")[0] if self._is_web else path

    def is_folder(self, path: str) -> bool:
        fs, root = self._root
        with as_os_error():
            return not path if self._is_web else fs.isdir(root + path)

    def stats(self, paths: Sequence[str]) -> Iterator[Stat]:
        """From one listing a folder, never one request a file."""
        wanted = {path[: path.rfind("/") + 1] for path in paths} - self._listed.keys()
        if len(wanted) > _MAX_FOLDER_LISTINGS and not self._is_web:
            common = posixpath.commonpath(list(wanted))
            try:
                found = self._list_below(common and common + "/")
                self._listed.update({sub: {} for sub in wanted - found.keys()})
            except PermissionError:
                self._listed.update(dict.fromkeys(wanted))
        list(self.map(self._list, wanted - self._listed.keys()))
        for path in paths:
            cut = path.rfind("/") + 1
            files = self._listed[path[:cut]]
            yield UNKNOWN if files is None else files.get(path[cut:], MISSING)

    def open(self, path: str, block_bytes: int = 1 << 22) -> BinaryIO:
        fs, root = self._root
        with as_os_error():
            file = fs.open(root + path, "rb", block_size=block_bytes)
        if getattr(file, "size", None) is None:  # a web server that streams its answer
            file.close()
            return self.download(path)
        return cast(BinaryIO, Window(file, 0, file.size, owns_file=True))

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        """A file, or a range of it, in one request."""
        fs, root = self._root
        with as_os_error():
            return fs.cat_file(root + path, start=start, end=end)

    def download(self, path: str) -> BinaryIO:
        """A file of unknown size, copied to an unnamed file on disk."""
        fs, root = self._root
        with as_os_error(), tempfile.TemporaryDirectory() as scratch:
            fs.get_file(root + path, scratch + "/file")
            return open(scratch + "/file", "rb", buffering=0)

    def map(self, read: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
        with ThreadPoolExecutor(REMOTE_REQUESTS) as pool:
            yield from pool.map(read, items)

    def _list(self, sub: str) -> dict[str, Stat] | None:
        """The files of one sub-folder; None where files may be read but not listed."""
        if sub not in self._listed:
            fs, root = self._root
            try:
                with as_os_error():
                    entries = None if self._is_web else fs.ls((root + sub).rstrip("/") or "/", detail=True)
            except (FileNotFoundError, NotADirectoryError):
                entries = []
            except PermissionError:
                entries = None
            self._listed[sub] = entries if entries is None else _files_in(entries)
        return self._listed[sub]

    def _list_below(self, sub: str) -> dict[str, dict[str, Stat]]:
        fs, root = self._root
        with as_os_error():
            entries = fs.find(root + sub, detail=True)
        by_folder: dict[str, list[dict[str, Any]]] = {sub: []}
        for name, entry in entries.items():
            path = name.lstrip("/").removeprefix(root.lstrip("/"))
            by_folder.setdefault(path[: path.rfind("/") + 1], []).append(entry)
        found = {folder: _files_in(entries) for folder, entries in by_folder.items()}
        self._listed.update(found)
        return found


def _work_folder(sub: str, found: dict[str, dict[str, Stat]]) -> list[str]:
    return [".work"] if sub + ".work/" in found else []


def _files_in(entries: Iterable[dict[str, Any]]) -> dict[str, Stat]:
    files = {}
    for entry in entries:
        name = posixpath.basename(entry["name"])
        if name and entry["type"] != "directory":
            # Each store has its own word for a file's version.
            keys = ("ETag", "etag", "md5Hash", "blob_id", "CRC", "mtime", "LastModified", "last_modified", "created")
            version = next((entry[key] for key in keys if entry.get(key)), None)
            files[name] = entry.get("size") or 0, xxhash.xxh3_64_intdigest(str(version).encode()) >> 1 if version else 0
    return files


Folder = LocalFolder | RemoteFolder


def folder_at(location: str) -> Folder:
    return RemoteFolder(location) if is_url(location) else LocalFolder(location)


def split_location(location: str) -> tuple[str, str]:
    """The folder, with its slash, and the name in it. A URL's query stays with the name, slashes and all."""
    if not is_url(location):
        cut = location.rstrip("/").rfind("/") + 1
        return location[:cut] or "/", location[cut:].rstrip("/")
    path = location.partition("?")[0] if location.startswith("http") else location
    cut = path.rstrip("/").rfind("/") + 1
    if cut < len(split_url(path)[0]):  # nothing lies above a bucket
        return split_url(path)[0], ""
    return location[:cut], location[cut:].removesuffix("/") if path == location else location[cut:]


def split_url(url: str) -> tuple[str, str]:
    """The bucket or host, with its slash, and the path in it."""
    scheme, _, rest = url.partition("://")
    host, _, path = rest.partition("/")
    return f"{scheme}://{host}/", path
