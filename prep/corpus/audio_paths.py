"""From the audio paths in a listing to the files that they mean."""

import logging
import os
import posixpath
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from prep.corpus.model import MISSING_SIZE, Source
from prep.corpus.names import stem_of, without_audio_suffix
from prep.corpus.storage import Folder, Stat, folder_at, split_location, split_url
from prep.errors import UsageError
from prep.locations import absolute, is_url, redact, storable

_SUB_FOLDERS = ("clips/", "wavs/", "wav/", "audio/", "audios/", "audio_files/", "recordings/", "flac/", "mp3/")
_GUESSED_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".sph", ".WAV")
_UNTIDY = ("./", "//", "\\", "\n~")
_BATCH_PATHS = 4096
_SAMPLE_SIZES = (32, 2048)  # the second is for a corpus of which little was downloaded


class _Start(NamedTuple):
    """Where relative paths may start."""

    folder: str
    sub: str = ""
    dropped: int = 0  # leading folders of each path that `folder` stands in for
    is_far: bool = False  # a bare name such as 1.wav that is found there is another corpus's

    def apply(self, path: str) -> str:
        return self.sub + (path.split("/", self.dropped)[-1] if self.dropped else path)


class AudioPaths:
    """All relative paths of a listing start from one place, which a sample of them shows."""

    def __init__(self, folder: Folder, listing_name: str, audio_root: str | None) -> None:
        self._listing_name = listing_name
        self._folder_at = cache(lambda location: folder if location == folder.location else folder_at(location))
        self._has_root = audio_root is not None
        self._home = folder_at(absolute(audio_root)).location if audio_root is not None else folder.location
        home_path = "/" + split_url(self._home)[1] if is_url(self._home) else self._home
        self._from_home = cache(lambda sub: posixpath.relpath(sub, home_path) + "/")
        self._queries: dict[str, dict[str, int]] = {}
        if self._has_root and not self._folder_at(self._home).is_folder(""):
            raise UsageError(f"--audio-root {redact(self._home)} is not a folder")

    @property
    def local_folder(self) -> str:
        return os.getcwd() + "/" if is_url(self._home) else self._home

    def folder_of_command(self, command: str) -> str:
        """The folder in which the relative paths of a command exist; "" if it names none that does."""
        words = [word.strip("'\"") for word in command.split()]
        paths = [word for word in words if _is_relative(word) and ("/" in word or without_audio_suffix(word) != word)]
        starts = [[start for start in tier if not start.sub and not start.dropped] for tier in self._tiers(0)]
        start = self._choose(paths, starts) if paths and not is_url(self._home) else None
        return start.folder if start else ""

    def exist(self, paths: list[str]) -> bool:
        """Whether any of these relative paths names a file."""
        sample = [self._tidy(path) for path in paths if path]
        return self._choose(sample, self._tiers(0)) is not None

    def nearby(self, name: str) -> Source | None:
        """A file beside the listing or in the folder above it."""
        start = self._choose([name], self._tiers(0))
        if start is None:
            return None
        return Source(name, start.folder, start.apply(name), *self._found(start, [name])[name])

    def sources(self, paths: Sequence[str]) -> Iterator[Source | None]:
        """A source for each path, and None for each empty one. No file is opened."""
        start = self._find_start(list(filter(None, paths)))
        for first in range(0, len(paths), _BATCH_PATHS):
            batch = paths[first : first + _BATCH_PATHS]
            distinct = list(filter(None, dict.fromkeys(batch)))
            found = self._resolve(distinct, start)
            yield from found if len(distinct) == len(batch) else map(dict(zip(distinct, found, strict=True)).get, batch)

    def _resolve(self, paths: list[str], start: _Start) -> list[Source]:
        # One search of the joined paths costs far less than a test of each.
        joined = "\n" + "\n".join(paths)
        if any(sign in joined for sign in _UNTIDY):
            paths = list(map(self._tidy, paths))
        if not any(sign in joined for sign in ("\n/", "\n~", "\n\\", "../", "://")) and not start.dropped:
            paths = [start.sub + path for path in paths]
            folders, names = [start.folder] * len(paths), paths
        else:
            folders, paths, names = self._place(paths, start)
        stats = self._stats(folders, paths)
        sources = []
        for name, folder, path in zip(names, folders, paths, strict=True):
            size, version = next(stats[folder])
            if size == MISSING_SIZE:
                suffix, (size, version) = self._with_guessed_suffix(folder, path)
                name, path = (name + suffix,) * 2 if name is path else (name + suffix, path + suffix)
            sources.append(Source(name if name.isascii() else storable(name), folder, path, size, version))
        return sources

    def _tidy(self, path: str) -> str:
        if is_url(path):
            return path.removeprefix("file://")
        if "\\" in path and not os.path.lexists(os.path.join(self._home, path)):  # written on Windows
            path = path.replace("\\", "/")
        path = posixpath.normpath(os.path.expanduser(path))
        if path.startswith("../") and is_url(self._home):  # an object store has no ".."
            root, home = split_url(self._home)
            return root + posixpath.normpath(home + path)
        return path

    def _place(self, paths: list[str], start: _Start) -> tuple[list[str], list[str], list[str]]:
        """The folder, the path in it and the stored name of each path."""
        folders, inner_paths, names = [], [], []
        roots: dict[str, str] = {}
        for path in paths:
            if _is_relative(path) or (start.dropped and not is_url(path)):
                folder, name = start.folder, start.apply(path)
                path = name
            elif path.startswith(self._home):
                folder, name = self._home, path[len(self._home) :]
                path = name
            elif is_url(path):
                name, (folder, path) = redact(path), split_url(path)
                folder, cut = roots.setdefault(folder, folder), path.partition("?")[0].rfind("/") + 1
                if self._home.startswith(folder):
                    name = self._from_home("/" + path[:cut]) + path[cut:]
            else:
                cut = path.rfind("/") + 1
                name = path if is_url(self._home) else self._from_home(path[:cut]) + path[cut:]
                folder, path = roots.setdefault(path[:cut], path[:cut]), path[cut:]
            if "?" in path and is_url(folder):  # without their queries, two URLs may read the same
                name = name.partition("?")[0] if folder.startswith("http") else name
                queries = self._queries.setdefault(name, {})
                number = queries.setdefault(path, len(queries) + 1)
                name += f"#{number}" if number > 1 else ""
            folders.append(folder)
            inner_paths.append(path)
            names.append(name)
        return folders, inner_paths, names

    def _stats(self, folders: list[str], paths: list[str]) -> dict[str, Iterator[Stat]]:
        by_folder: dict[str, list[str]] = {folder: [] for folder in set(folders)}
        for folder, path in zip(folders, paths, strict=True):
            by_folder[folder].append(path)
        return {folder: self._folder_at(folder).stats(paths) for folder, paths in by_folder.items()}

    def _with_guessed_suffix(self, folder: str, path: str) -> tuple[str, Stat]:
        """LJSpeech and its like name audio without its extension."""
        if without_audio_suffix(path) == path:
            stats = self._folder_at(folder).stats([path + suffix for suffix in _GUESSED_SUFFIXES])
            for suffix, stat in zip(_GUESSED_SUFFIXES, stats, strict=True):
                if stat[0] != MISSING_SIZE:
                    return suffix, stat
        return "", (MISSING_SIZE, 0)

    def _find_start(self, paths: list[str]) -> _Start:
        own = _Start(self._home)
        for size in _SAMPLE_SIZES:
            sample = list(map(self._tidy, paths[:: len(paths) // size + 1]))
            relative = [path for path in sample if _is_relative(path)]
            if not relative and self._has_root:  # absolute paths of another machine
                relative = [path for path in sample if not is_url(path) and not path.startswith(self._home)]
            if not relative:
                return own
            tiers = self._tiers(max(path.count("/") for path in relative))
            if start := self._choose(relative, tiers if _is_relative(relative[0]) else tiers[2:]):
                return start
            if len(paths) <= size or not _is_relative(relative[0]):
                break
        usual = [start for start in self._tiers(0)[1] if start.sub and self._folder_at(self._home).is_folder(start.sub)]
        if _is_relative(relative[0]):
            logging.getLogger("prep").warning(
                "%s names audio such as %s that is not near it; --audio-root says where it is",
                self._listing_name,
                relative[0],
            )
        return usual[0] if usual and "/" not in relative[0] else own

    def _tiers(self, depth: int) -> list[list[_Start]]:
        """The places to try. One of a later tier is taken only if it has more of the files."""
        subs = [_Start(self._home, sub) for sub in (*_SUB_FOLDERS, stem_of(self._listing_name) + "/")]
        if self._has_root:
            return [[_Start(self._home)], subs, *([_Start(self._home, "", n)] for n in range(1, depth + 1))]
        ancestors, folder = list[_Start](), self._home
        while (parent := split_location(folder)[0]) != folder and not folder.startswith("http"):
            ancestors.append(_Start(folder := parent, is_far=bool(ancestors)))
        return [[_Start(self._home)], subs + ancestors, [] if is_url(self._home) else [_Start(os.getcwd() + "/")]]

    def _choose(self, sample: list[str], tiers: list[list[_Start]]) -> _Start | None:
        best, best_found = None, dict[str, Stat]()
        for tier in tiers:
            for start in tier:
                found = self._found(start, sample)
                if best and (best in tier or len(found) > len(best_found)):
                    self._refuse_two_files(best, start, [path for path in found if path in best_found])
                if len(found) > len(best_found):
                    best, best_found = start, found
            if len(best_found) == len(sample):
                break
        return best

    def _refuse_two_files(self, one: _Start, other: _Start, in_both: list[str]) -> None:
        for path in in_both:
            if len({os.path.realpath(start.folder + start.apply(path)) for start in (one, other)}) > 1:
                places = " and ".join(redact(start.folder + start.sub) for start in (one, other))
                raise UsageError(
                    f"{self._listing_name} names {path}, which is in both {places}: choose with --audio-root"
                )

    def _found(self, start: _Start, sample: list[str]) -> dict[str, Stat]:
        sample = [path for path in sample if "/" in path] if start.is_far else sample
        paths = [start.apply(path) for path in sample]
        stats = self._folder_at(start.folder).stats(paths)
        found = {}
        for written, path, stat in zip(sample, paths, stats, strict=True):
            if stat[0] == MISSING_SIZE:
                stat = self._with_guessed_suffix(start.folder, path)[1]
            # A place that cannot be listed counts only where it is the listing's own.
            if stat[0] != MISSING_SIZE and (any(stat) or start == _Start(self._home)):
                found[written] = stat
        return found


def _is_relative(path: str) -> bool:
    return path[:1] != "/" and "://" not in path
