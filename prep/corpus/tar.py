"""WebDataset tars, read in place: members with one key form a sample, wherever they lie in the tar."""

import gzip
import math
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec

from prep.corpus.columns import PLACE_ROLES, assign_roles
from prep.corpus.folder import CHAPTER_SUFFIX, chapter_transcripts
from prep.corpus.listing import Listing
from prep.corpus.model import Corpus, Kind, Skipped, Source
from prep.corpus.names import AUDIO_SUFFIXES, is_audio, is_gzipped, stem_of
from prep.corpus.rows import Rows
from prep.corpus.storage import folder_at
from prep.corpus.tar_headers import REGULAR_TYPES, DamagedTar, scan
from prep.corpus.text import EXPANSION_ALLOWANCE_BYTES, MAX_EXPANSION, MAX_LINE_CHARS, decode_text
from prep.errors import Reason, UsageError
from prep.locations import storable

_LABEL_SUFFIXES = ("txt", "text", "lab", "transcript", "json", "cls", "spk")
_COLUMN_OF = {"text": "txt", "lab": "txt", "transcript": "txt"}
_HEADER_READ_BYTES = 4 << 10  # a sample's labels and the next header, in one request and without the audio


class _Member(msgspec.Struct, gc=False):
    name: str
    stem: str
    suffix: str  # in lower case, without the dot
    offset: int
    size: int
    label: bytes | None  # the content, if it is a transcript or other label

    @property
    def key(self) -> str:
        """WebDataset's key ends at the first dot of the base name."""
        return self.name[: self.name.index(".", self.name.rfind("/") + 1)]


class _Damaged(Exception):
    pass


def read_tar(listing: Listing, tar: Source) -> Corpus:
    corpus = listing.corpus
    audio: list[_Member] = []
    labels: dict[str, list[_Member]] = {}
    try:
        for member in _members(tar):
            if "." + member.suffix in AUDIO_SUFFIXES:
                audio.append(member)
            elif member.label is not None and member.name.endswith(CHAPTER_SUFFIX):
                labels.update(_labels_of_chapter(member))
            elif member.label is not None:
                labels.setdefault(member.stem, []).append(member)
            else:
                corpus.skipped_files += 1
    except _Damaged as error:
        corpus.rejected.append(Skipped(tar.name, tar.name, Reason.TRUNCATED, str(error)))
    # Times in a sample's JSON say where it was cut from: its audio is cut already.
    chosen = dict.fromkeys(PLACE_ROLES, "") | {"id": ""} | listing.options.chosen_columns
    readers: dict[tuple[str, ...], Rows] = {}
    shard, keep_suffix = stem_of(tar.name), listing.options.ids_keep_suffix
    for member in audio:
        source, clip_id = _source_of(tar, member), f"{shard}/{member.name if keep_suffix else member.stem}"
        try:
            columns = _columns(labels.get(member.stem) or labels.get(member.key, [])) if labels else {}
        except ValueError as error:
            corpus.rejected.append(Skipped(clip_id, source.name, Reason.BAD_LINE, f"{tar.name}: {error}"))
            continue
        keys, row = tuple(columns), list(columns.values())
        if keys not in readers:
            readers[keys] = Rows(listing, keys, assign_roles(keys, row, chosen, tar.name))
        readers[keys].add(len(listing.paths) + 1, row, source, clip_id)
    _reject_orphans(corpus, tar, labels, audio)
    return listing.finish()


def audio_members(tar: Source) -> dict[str, Source]:
    try:
        return {member.name: _source_of(tar, member) for member in _members(tar) if is_audio(member.name)}
    except _Damaged as error:
        raise UsageError(f"{error}: copy it again") from None


def _source_of(tar: Source, member: _Member) -> Source:
    name = f"{tar.name}/{member.name}"
    return Source(name, tar.folder, tar.path, member.size, tar.version, Kind.TAR_MEMBER, member.offset)


def _labels_of_chapter(chapter: _Member) -> Iterator[tuple[str, list[_Member]]]:
    """LibriSpeech's own tars: each line as if it were a text file beside its audio."""
    sub = chapter.name[: chapter.name.rfind("/") + 1]
    for stem, text in chapter_transcripts((chapter.label or b"").decode(errors="surrogateescape")).items():
        yield storable(sub + stem), [msgspec.structs.replace(chapter, label=text.encode(errors="surrogateescape"))]


def _columns(labels: list[_Member]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for member in labels:
        suffix = member.suffix
        try:
            text = decode_text(member.label or b"")
            value = msgspec.json.decode(text) if suffix == "json" else text.rstrip("\r\n")
        except (UnicodeError, msgspec.MsgspecError, RecursionError):
            raise ValueError(f"{member.name} is not {'JSON' if suffix == 'json' else 'text'} in UTF-8") from None
        columns |= value if isinstance(value, dict) else {_COLUMN_OF.get(suffix, suffix): value}
    return columns


def _reject_orphans(corpus: Corpus, tar: Source, labels: dict[str, list[_Member]], audio: list[_Member]) -> None:
    """Where the samples have labels, labels without audio are a lost sample. Otherwise they are a README."""
    unmatched = labels.keys() - {member.stem for member in audio}
    orphans = sorted(unmatched and unmatched - {member.key for member in audio})
    for stem in orphans:
        if len(orphans) < len(labels) and not stem.upper().endswith(("README", "LICENSE")):
            detail = f"{tar.name} has {labels[stem][0].name} and no audio for it"
            corpus.rejected.append(Skipped(f"{stem_of(tar.name)}/{stem}", tar.name, Reason.MISSING, detail))
        else:
            corpus.skipped_files += len(labels[stem])


def _members(tar: Source) -> Iterator[_Member]:
    """The regular files, from their headers alone. Raises _Damaged where the tar stops before its end mark."""
    folder, gzipped = folder_at(tar.folder), is_gzipped(tar.path)
    max_offset = EXPANSION_ALLOWANCE_BYTES + MAX_EXPANSION * tar.size if gzipped and tar.size else math.inf
    offset = 0
    with folder.open(tar.path) if gzipped else folder.open(tar.path, _HEADER_READ_BYTES) as file:
        data: Any = gzip.GzipFile(fileobj=file) if gzipped else file
        try:
            for raw_name, kind, offset, size in scan(data):
                if offset + size > max_offset:
                    raise UsageError(f"{tar.name} expands over {MAX_EXPANSION} times; if it is sound, gunzip it")
                name = raw_name.decode(errors="backslashreplace").removeprefix("./")
                stem, _, suffix = name.rpartition(".")
                suffix = "" if not stem or "/._" in name or name.startswith("._") else suffix.lower()
                if kind not in REGULAR_TYPES:
                    if "." + suffix in AUDIO_SUFFIXES:
                        raise UsageError(f"{tar.name} holds {name} as a link or sparse file: pack it with tar -h")
                    continue
                label = data.read(size) if suffix in _LABEL_SUFFIXES and size <= MAX_LINE_CHARS else None
                if label is None or len(label) == size:
                    yield _Member(name, stem, suffix, offset, size, label)
        except (DamagedTar, EOFError, zlib.error, gzip.BadGzipFile):
            raise _Damaged(f"{tar.name} is cut or damaged after byte {offset:,}; any later samples are lost") from None
