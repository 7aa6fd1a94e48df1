"""A corpus folder: loose audio, shards, or listings under the names that their makers give them."""

import logging
import os
import re

from prep.corpus.combine import add_prefix, merge, refuse_overlap
from prep.corpus.folder import read_audio_files
from prep.corpus.model import Corpus, ListingOptions, Source
from prep.corpus.names import is_audio, is_shard, split_of_file, split_of_folder
from prep.corpus.storage import Folder, Tree, folder_at, is_dataset
from prep.errors import UsageError
from prep.locations import redact, storable

_TABLE = r"\.(csv|tsv|jsonl?)(\.gz)?"
# The first line that any file of a folder fits wins. Later lines hold the same clips again, or a superset of them.
_LISTING_NAMES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"wav\.scp",
        r"(.*[-_])?cuts([-_.].*)?\.jsonl?(\.gz)?",
        r"(.*[-_])?supervisions([-_.].*)?\.jsonl?(\.gz)?",
        r"(.*[-_])?recordings([-_.].*)?\.jsonl?(\.gz)?",
        rf"(metadata[-_]|manifest[-_])?(train|dev|val|valid|validation|test|eval)([-_]manifest)?{_TABLE}",
        rf"metadata({_TABLE}|\.parquet)",
        r"validated\.tsv",
        rf"(tarred_audio_)?manifest{_TABLE}|data\.list",
    )
]
_log = logging.getLogger("prep")


def read_folder(folder: Folder, options: ListingOptions, exclude: str | None) -> Corpus:
    tree = folder.walk(exclude)
    shown = redact(folder.location)
    if is_dataset(tree.get("", ())):
        raise UsageError(f"{shown} is a dataset of features: give the audio that it was built from")
    audio = {sub: found for sub, names in tree.items() if (found := list(filter(is_audio, names)))}
    shards = [sub + name for sub, names in tree.items() if len(names) > len(audio.get(sub, ())) for name in names]
    shards = [path for path in shards if is_shard(path.rpartition("/")[2])]
    listed = {} if options.input_format in ("folder", "tar") else _read_listings(folder, tree, options)
    shards = [path for path in shards if path not in listed]
    if listed:
        corpus = merge(list(listed.values()))
        rest = _read_unlisted(folder, tree, audio, listed, corpus)
        rest.unlisted_files = max(0, rest.unlisted_files - corpus.unlisted_files)  # a listing may have counted them
        corpus = merge([corpus, rest])
        shards = []
    elif options.input_format not in (None, "folder", "tar", "parquet"):
        raise UsageError(f"{shown} holds no {options.input_format} listing under a usual name: give the file itself")
    elif shards and (options.input_format in ("tar", "parquet") or not (audio or options.input_format)):
        corpus, audio = read_files(folder, tree, shards, options), {}
    else:
        corpus = read_audio_files(folder, audio, tree, keep_suffix=options.ids_keep_suffix)
        if shards and not options.input_format:
            _log.warning("%s: read its loose audio, not %s; give shards as inputs to read them", shown, shards[0])
        shards = []
    corpus.skipped_files += sum(map(len, tree.values())) - sum(map(len, audio.values())) - len(listed) - len(shards)
    return corpus


def read_files(folder: Folder, tree: Tree, paths: list[str], options: ListingOptions) -> Corpus:
    """Some audio files and shards of a folder."""
    audio: Tree = {}
    shards = []
    for path in paths:
        cut = path.rfind("/") + 1
        if is_shard(redact(folder.location + path)) or options.input_format in ("tar", "parquet"):
            shards.append(path)
        else:
            audio.setdefault(path[:cut], []).append(path[cut:])
    corpus = read_audio_files(folder, audio, tree, keep_suffix=options.ids_keep_suffix)
    if not shards:
        return corpus
    from prep.corpus.shards import read_shards

    stats = zip(shards, folder.stats(shards), strict=True)
    sources = [Source(storable(folder.stored_name(path)), folder.location, path, *stat) for path, stat in stats]
    return merge([corpus, read_shards(sources, options)])


def _listing_names(names: list[str]) -> list[str]:
    candidates = [name for name in names if not is_audio(name) and not name.startswith("._")]
    candidates = [name for name in candidates if not name.endswith((".txt", ".lab"))]
    groups = [found for pattern in _LISTING_NAMES if (found := list(filter(pattern.fullmatch, candidates)))]
    # A test.csv with no training listing is a sample of the metadata.csv beside it, not the corpus.
    whole = [found for found in groups if any((split_of_file(name) or "train").startswith("train") for name in found)]
    return (whole or groups or [[]])[0]


def _read_listings(folder: Folder, tree: Tree, options: ListingOptions) -> dict[str, Corpus]:
    """The folder's own listings, or else those of its splits' folders, by path."""
    found = {sub: names for sub, files in tree.items() if (names := _listing_names(files))}
    used = [""] if "" in found else [sub for sub in found if split_of_folder(os.path.basename(sub[:-1]))]
    used = [sub for sub in used if not any(sub != other and sub.startswith(other) for other in used)]
    if unused := [sub + names[0] for sub, names in found.items() if not used]:
        _log.warning("%s is not read, as it lies in a sub-folder; give that folder as an input", storable(unused[0]))
    listed = {}
    for sub in used:
        for name, corpus in _read_in(folder_at(folder.location + sub) if sub else folder, found[sub], options).items():
            listed[sub + name] = add_prefix(corpus, storable(sub), split_of_folder(sub)) if sub else corpus
        if "validated.tsv" in tree[sub] and sub + "validated.tsv" not in listed:
            _log.warning("read %s, not validated.tsv, which overlaps them", ", ".join(found[sub]))
    refuse_overlap(list(listed.items()))
    return listed


def _read_in(folder: Folder, names: list[str], options: ListingOptions) -> dict[str, Corpus]:
    from prep.corpus.listing import Listing, NotAListing
    from prep.corpus.recognise import format_of, read_listing

    if len(names) > 1 and not any(map(split_of_file, names)) and names[0].lower().startswith(("metadata", "manifest")):
        raise UsageError(f"{redact(folder.location)} holds both {names[0]} and {names[1]}: give the one to read")
    listed = {}
    for name in names:
        try:
            if is_shard(name):
                listed[name] = read_files(folder, {}, [name], options)
            else:
                listing = Listing(folder, name, options)
                listed[name] = read_listing(listing, format_of(listing), [])
        except NotAListing as error:
            if options.input_format or options.columns.keys() - {"id"}:
                raise
            _log.warning("skipped a file: %s", error)
    return listed


def _read_unlisted(folder: Folder, tree: Tree, audio: Tree, listed: dict[str, Corpus], corpus: Corpus) -> Corpus:
    """A listing says what its folder's corpus is, so other audio is only counted. A split without one is read."""
    named = {clip.source.location for clip in corpus.clips if clip.source.folder != folder.location}
    named = {os.path.normpath(path) if "/../" in path else path for path in named}
    named = {path.removeprefix(folder.location) for path in named}
    named.update(clip.source.path for clip in corpus.clips if clip.source.folder == folder.location)
    covered = tuple(path[: path.rfind("/") + 1] for path in listed)
    loose: Tree = {}
    unlisted = []
    for sub, names in audio.items():
        others = [name for name in names if sub + name not in named]
        if len(others) == len(names) and split_of_folder(sub) and not sub.startswith(covered):
            loose[sub] = others
        else:
            unlisted += [sub + name for name in others]
    if unlisted:
        _log.warning(
            "%s audio files, such as %s, are not in %s and are left out; --input-format folder reads every file",
            f"{len(unlisted):,}",
            storable(unlisted[0]),
            ", ".join(map(storable, listed)),
        )
    rest = read_audio_files(folder, loose, tree)
    rest.unlisted_files = len(unlisted)
    return rest
