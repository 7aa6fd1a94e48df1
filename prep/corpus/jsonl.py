"""JSON Lines and JSON arrays: NeMo, WeNet and audiofolder listings."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from prep.corpus.columns import assign_roles, check_choices
from prep.corpus.listing import UNRESOLVED, Listing, NotAListing
from prep.corpus.model import Clip, Corpus, Source
from prep.corpus.rows import Rows, segment_suffix
from prep.corpus.storage import folder_at, split_location
from prep.corpus.text import MAX_LINE_CHARS, decode_text, is_valid
from prep.errors import Reason, UsageError
from prep.locations import absolute

_MAX_ARRAY_CHARS = 1 << 30


def read_objects(listing: Listing, shape: Any = dict) -> Iterator[tuple[int, Any]]:
    """Each object with its line, or its place in an array: a `shape` if it fits, else a dict. The rest is rejected."""
    decode = msgspec.json.Decoder(shape).decode
    entries: Any = listing.lines()
    if next(listing.blocks(), "").lstrip().startswith("["):
        listing.position_word, entries = "entry", enumerate(_array_entries(listing), 1)
    for number, entry in entries:
        try:
            yield number, decode(entry)
        except (msgspec.MsgspecError, RecursionError) as error:
            text = entry.strip() if isinstance(entry, str) else bytes(entry).decode()
            if text and (found := _with_nan(text)) is not None:
                yield number, found
            elif text:
                listing.reject(number, f"not a JSON object: {str(error).removeprefix('JSON is malformed: ')}")


def _array_entries(listing: Listing) -> list[msgspec.Raw]:
    data = bytearray()
    for block in listing.blocks():
        if not is_valid(block):
            raise UsageError(f"{listing.name} is not UTF-8 text: save it as UTF-8")
        data += block.encode()
        if len(data) > _MAX_ARRAY_CHARS:
            raise UsageError(f"{listing.name} is a JSON array of over 1 GB: write it as JSON Lines, one object a line")
    try:
        return msgspec.json.decode(data, type=list[msgspec.Raw])
    except (msgspec.MsgspecError, RecursionError) as error:
        raise NotAListing(f"{listing.name} is neither a JSON array nor JSON Lines: {error}") from None


def _with_nan(text: str) -> dict[str, Any] | None:
    """Python's json module writes NaN for a missing value, though JSON has no such word."""
    try:
        entry = json.loads(text, parse_constant=lambda word: None if word == "NaN" else word)
        return msgspec.json.decode(json.dumps(entry), type=dict)  # which refuses half a surrogate pair
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return None


def read_jsonl(listing: Listing) -> Corpus:
    chosen = listing.options.chosen_columns
    readers: dict[tuple[str, ...], Rows] = {}
    tarred = _TarredSet(listing)
    names_audio = False
    for number, entry in read_objects(listing):
        if "text_filepath" in entry and not _load_text(listing, number, entry):
            continue
        keys, row = tuple(entry), list(entry.values())
        if keys not in readers:
            roles = assign_roles(keys, row, chosen, listing.name)
            names_audio |= "audio" in roles
            readers[keys] = Rows(listing, keys, roles)
        readers[keys].add(number, row)
        if "shard_id" in entry:
            tarred.claim_last_clip(entry["shard_id"])
    if not names_audio:
        fix = "write one object a line, and name its audio with --column audio=KEY"
        raise NotAListing(f"{listing.name} has no JSON object that names an audio file: {fix}")
    check_choices(list(dict.fromkeys(key for keys in readers for key in keys)), chosen, listing.name)
    if len(readers) > 1:
        _cut_first_segments(listing)
    return listing.finish()


def _cut_first_segments(listing: Listing) -> None:
    """NeMo manifests may leave out an offset of 0. Where a file has other segments, that line's duration cuts too."""
    pairs = listing.paths, listing.corpus.clips
    segmented = {path for path, clip in zip(*pairs, strict=True) if clip.start_s}
    for path, clip in zip(*pairs, strict=True):
        if path in segmented and path and not clip.start_s and clip.end_s is None and clip.duration_hint_s:
            clip.end_s = clip.duration_hint_s
            clip.id = clip.id or segment_suffix(clip, timed=True)


def _load_text(listing: Listing, number: int, entry: dict[str, Any]) -> bool:
    """NeMo's `text_filepath`. False if the line had to be rejected."""
    if "text" not in entry and entry["text_filepath"]:
        folder, name = split_location(absolute(str(entry["text_filepath"]), listing.folder.location))
        try:
            if not name.lower().endswith((".txt", ".lab")):  # a listing must not copy any file it likes into a dataset
                raise ValueError
            with folder_at(folder).open(name) as file:
                entry["text"] = decode_text(file.read(MAX_LINE_CHARS)).rstrip("\r\n")
        except (OSError, ValueError) as error:
            passing = isinstance(error, OSError) and not isinstance(error, FileNotFoundError)
            why = f"cannot read {entry['text_filepath']} as a .txt or .lab file in UTF-8"
            listing.reject(number, why, reason=Reason.IO_ERROR if passing else Reason.BAD_LINE)
            return False
    return True


class _TarredSet:
    """A NeMo manifest whose audio lies in audio_<shard_id>.tar, beside it or one folder up."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._members = cache(self._read_members)

    def claim_last_clip(self, shard_id: object) -> None:
        listing = self._listing
        if not listing.paths or not listing.paths[-1] or not re.fullmatch(r"\d+", str(shard_id)):
            return
        members, path = self._members(f"audio_{shard_id}.tar"), listing.paths[-1]
        # Further segments of a file are listed as name-sub1.wav, but the tar holds the file once.
        source = members.get(path) or members.get(re.sub(r"-sub\d+(?=\.\w+$|$)", "", path))
        clip: Clip = listing.corpus.clips[-1]
        if source and clip.source is UNRESOLVED:
            clip.source, listing.paths[-1] = source, ""
            if not clip.id or clip.id.startswith("/_"):
                clip.id = path.rpartition(".")[0] + clip.id[1:]

    def _read_members(self, name: str) -> dict[str, Source]:
        from prep.corpus.tar import audio_members

        tar = self._listing.audio.nearby(name)
        return audio_members(tar) if tar else {}
