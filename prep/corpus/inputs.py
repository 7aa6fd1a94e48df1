"""The inputs of a build -> one corpus."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from prep.corpus.combine import add_prefix, merge, refuse_duplicate_ids, refuse_overlap, settle_columns
from prep.corpus.layout import read_files, read_folder
from prep.corpus.model import INPUT_FORMATS, MISSING_SIZE, ROLES, Corpus, ListingOptions
from prep.corpus.names import is_audio, is_shard, split_of_folder, stem_of
from prep.corpus.patterns import expand_braces, is_glob, matches
from prep.corpus.storage import Tree, folder_at, split_location, split_url
from prep.errors import PrepError, UsageError
from prep.locations import absolute, is_url, redact


@dataclass
class _Part:
    """What gets one prefix: a folder, a listing, the files of a glob, or all the files that were named one by one."""

    location: str  # a folder's ends in a slash
    input_index: int
    files: dict[str, int] = field(default_factory=dict)  # path below `location` -> the input that named it
    has_prefix: bool = True
    corpus: Corpus | None = None


def read_corpus(inputs: Sequence[str], options: ListingOptions, exclude: str | None = None) -> Corpus:
    """The clips of folders, globs, listings, shards and audio files. `exclude` is the output folder."""
    if options.input_format not in (None, *INPUT_FORMATS):
        raise UsageError(f"unknown --input-format {options.input_format}: choose from {', '.join(INPUT_FORMATS)}")
    if unknown := options.columns.keys() - set(ROLES):
        raise UsageError(f"--column {min(unknown)}=...: no such role; choose from {', '.join(ROLES)}")
    try:
        finder = _Finder(options, exclude)
        for index, location in enumerate(inputs):
            finder.add(absolute(location), index)
        corpus = _join(finder.read(), len(inputs))
    except OSError as error:
        what = error.filename or ", ".join(inputs[:3])
        raise PrepError(redact(f"cannot read {what}: {error.strerror or error}")) from None
    corpus.skipped_files += finder.skipped_files
    settle_columns(corpus)
    refuse_duplicate_ids(corpus)
    return corpus


class _Finder:
    def __init__(self, options: ListingOptions, exclude: str | None) -> None:
        self._options, self._exclude = options, exclude
        self._folder_at = cache(folder_at)
        self._folders: list[_Part] = []
        self._listings: list[_Part] = []
        self._globs: dict[str, _Part] = {}
        self._named_files: dict[str, int] = {}
        self.skipped_files = 0

    def add(self, location: str, index: int) -> None:
        if self._add_existing(location, index):
            return
        if (expanded := expand_braces(location)) != [location]:
            for each in expanded:
                self.add(each, index)
        elif not is_glob(location):
            raise UsageError(f"no such file or folder: {redact(location)}")
        elif not self._add_glob(location, index):
            raise UsageError(f"nothing matches {redact(location)}")

    def _add_existing(self, location: str, index: int) -> bool:
        parent, name = split_location(location)
        folder = self._folder_at(parent)
        size, version = next(folder.stats([name])) if name else (MISSING_SIZE, 0)
        if not version and folder.is_folder(name):
            self._folders.append(_Part(parent + name + "/" if name else parent, index))
        elif not version and size != MISSING_SIZE and expand_braces(location) != [location]:
            return False  # where nothing can be listed, any name seems to exist
        elif size == MISSING_SIZE and not (is_audio(name) and os.path.islink(location)):
            return False
        elif name.startswith("._"):
            self.skipped_files += 1
        elif self._holds_audio(folder.stored_name(name)):
            self._named_files[parent + name] = index
        else:
            self._listings.append(_Part(parent + name, index))
        return True

    def _holds_audio(self, name: str) -> bool:
        return is_audio(name) or is_shard(name) or self._options.input_format in ("tar", "parquet")

    def _add_glob(self, location: str, index: int) -> bool:
        root = split_location(location)[0]
        while is_glob(root) and not self._folder_at(root).is_folder("") and split_location(root)[1]:
            root = split_location(root)[0]
        pattern = location[len(root) :].rstrip("/")
        if not self._folder_at(root).is_folder(""):
            return False
        tree = self._folder_at(root).walk(self._exclude, None if "**" in pattern else pattern.count("/") + 1)
        files = [(sub, name) for sub, names in tree.items() for name in names if matches(pattern, sub, name)]
        audio = {sub + name: index for sub, name in files if self._holds_audio(name)}
        if audio:
            self._globs.setdefault(root, _Part(root, index)).files.update(audio)
            self.skipped_files += len(files) - len(audio)
        else:
            self._listings += [_Part(root + sub + name, index) for sub, name in files if not name.startswith("._")]
        subs = {"/".join(sub.split("/")[: pattern.count("/") + 1]).rstrip("/") for sub in tree if "**" not in pattern}
        subs = {sub for sub in subs if sub and matches(pattern, sub[: sub.rfind("/") + 1], sub.rpartition("/")[2])}
        self._folders += [_Part(f"{root}{sub}/", index) for sub in sorted(subs)]
        return bool(files or subs)

    def read(self) -> list[_Part]:
        parts = self._read_listings() if self._listings else []
        for part in self._folders:
            part.corpus = read_folder(self._folder_at(part.location), self._options, self._exclude)
        for part in (loose := [*self._globs.values(), *self._group_named_files()]):
            folder = self._folder_at(part.location)
            subs = {path[: folder.stored_name(path).rfind("/") + 1] for path in part.files}
            tree: Tree = {sub: folder.names(sub) for sub in subs}
            part.corpus = read_files(folder, tree, sorted(part.files), self._options)
        return sorted(parts + self._folders + loose, key=lambda part: part.input_index)

    def _group_named_files(self) -> list[_Part]:
        """As a shell expands a glob into them, they are named from the folder that they share."""
        by_store: dict[str, list[str]] = {}
        for location in self._named_files:
            by_store.setdefault(split_url(location)[0] if is_url(location) else "/", []).append(location)
        parts = []
        for locations in by_store.values():
            root = split_location(locations[0])[0]
            while not all(location.startswith(root) for location in locations) and split_location(root)[1]:
                root = split_location(root)[0]
            files = {location[len(root) :]: self._named_files[location] for location in locations}
            parts.append(_Part(root, min(files.values()), files, has_prefix=False))
        return parts

    def _read_listings(self) -> list[_Part]:
        from prep.corpus.listing import Listing, NotAListing
        from prep.corpus.recognise import format_of, read_listing

        found = []
        for part in self._listings:
            parent, name = split_location(part.location)
            listing = Listing(self._folder_at(parent), name, self._options)
            found.append((part, listing, format_of(listing)))
        has_supervisions = any(kind == "supervisions" for *_, kind in found)
        recordings = [listing for _, listing, kind in found if kind == "recordings" and has_supervisions]
        beside_audio = bool(self._named_files or self._folders)  # `corpus/*` also names transcripts and licences
        for part, listing, kind in found:
            if kind == "binary" and beside_audio:
                self.skipped_files += 1
            elif kind == "binary":  # whether it is audio is for the decoder to say
                self._named_files[part.location] = part.input_index
            elif listing not in recordings:
                try:
                    part.corpus = read_listing(listing, kind, recordings)
                except NotAListing:
                    if not beside_audio or listing.name.lower().endswith((".csv", ".tsv", ".jsonl", ".gz")):
                        raise
                    self.skipped_files += 1
        return [part for part in self._listings if part.corpus is not None]


def _join(parts: list[_Part], input_count: int) -> Corpus:
    read = [(part, part.corpus) for part in parts if part.corpus is not None]
    counts = [0] * input_count
    for part, found in read:
        for path, count in Counter(c.source.path for c in found.clips).items() if part.files else ():
            counts[part.files.get(path, part.input_index)] += count
        counts[part.input_index] += 0 if part.files else len(found.clips)
    refuse_overlap([(redact(part.location), found) for part, found in read])
    if len(read) > 1:
        prefixed = [(part, found) for part, found in read if part.has_prefix]
        for (_, found), prefix in zip(prefixed, _prefixes([part.location for part, _ in prefixed]), strict=True):
            add_prefix(found, prefix + "/", split_of_folder(prefix))
    corpus = merge([found for _, found in read])
    corpus.counts = counts
    return corpus


def _prefixes(locations: list[str]) -> list[str]:
    """Each input's own name, with as many of the folders above it as tell it from the others."""
    paths = [redact(location).rpartition("://")[2] for location in locations]
    stems = [path.rstrip("/") if path.endswith("/") else stem_of(path) for path in paths]
    repeated = Counter(stems)
    names = [
        (stem if repeated[stem] == 1 else path).strip("/").split("/") for stem, path in zip(stems, paths, strict=True)
    ]
    uses = Counter(tuple(name[-depth:]) for name in names for depth in range(1, len(name) + 1))
    tails = ([name[-depth:] for depth in range(1, len(name) + 1)] for name in names)
    return ["/".join(next((tail for tail in each if uses[tuple(tail)] == 1), each[-1])) for each in tails]
