"""WebDataset tars, read in place: members with one key form a sample, wherever they lie in the tar."""

import gzip
import tarfile
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from prep.corpus.columns import PLACE_ROLES, assign_roles
from prep.corpus.listing import Listing
from prep.corpus.model import Corpus, Kind, Skipped, Source
from prep.corpus.names import is_audio, is_gzipped, printable, stem_of
from prep.corpus.rows import Rows
from prep.corpus.storage import folder_at
from prep.corpus.text import EXPANSION_ALLOWANCE_BYTES, MAX_EXPANSION, MAX_LINE_CHARS, decode_text
from prep.errors import Reason, UsageError

_LABEL_SUFFIXES = ("txt", "text", "lab", "transcript", "json", "cls", "spk")
_COLUMN_OF = {"text": "txt", "lab": "txt", "transcript": "txt"}
_HEADER_READ_BYTES = 8 << 10  # a sample's labels and the next header, in one request and without the audio


class _Member(NamedTuple):
    name: str
    offset: int
    size: int
    label: bytes | None  # the content, if it is a transcript or other label


class _Damaged(Exception):
    pass


def read_tar(listing: Listing, tar: Source) -> Corpus:
    corpus = listing.corpus
    audio: list[tuple[str, _Member]] = []
    labels: dict[str, list[tuple[str, _Member]]] = {}
    try:
        for member in _members(tar):
            base = member.name[member.name.rfind("/") + 1 :]
            if is_audio(base):
                audio.append((base, member))
            elif member.label is not None:
                stem, _, suffix = member.name.rpartition(".")
                labels.setdefault(stem, []).append((suffix.lower(), member))
            else:
                corpus.skipped_files += 1
    except _Damaged as error:
        corpus.rejected.append(Skipped(tar.name, tar.name, Reason.TRUNCATED, str(error)))
    # Times in a sample's JSON say where it was cut from: its audio is cut already.
    chosen = dict.fromkeys(PLACE_ROLES, "") | {"id": ""} | listing.options.chosen_columns
    readers: dict[tuple[str, ...], Rows] = {}
    shard = stem_of(tar.name)
    for base, member in audio:
        stem = member.name.rpartition(".")[0]
        key = member.name[: len(member.name) - len(base)] + base.partition(".")[0]
        source, clip_id = _source_of(tar, member), f"{shard}/{member.name if listing.options.ids_keep_suffix else stem}"
        try:
            columns = _columns(labels.get(stem) or labels.get(key, []))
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


def _columns(labels: list[tuple[str, _Member]]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for suffix, member in labels:
        try:
            text = decode_text(member.label or b"")
            value = msgspec.json.decode(text) if suffix == "json" else text.rstrip("\r\n")
        except (UnicodeError, msgspec.MsgspecError, RecursionError):
            raise ValueError(f"{member.name} is not {'JSON' if suffix == 'json' else 'text'} in UTF-8") from None
        columns |= value if isinstance(value, dict) else {_COLUMN_OF.get(suffix, suffix): value}
    return columns


def _reject_orphans(
    corpus: Corpus, tar: Source, labels: dict[str, list[tuple[str, _Member]]], audio: list[tuple[str, _Member]]
) -> None:
    """Where the samples have labels, labels without audio are a lost sample. Otherwise they are a README."""
    stems = {member.name.rpartition(".")[0] for _, member in audio}
    stems |= {member.name[: -len(base)] + base.partition(".")[0] for base, member in audio}
    orphans = [stem for stem in labels if stem not in stems]
    for stem in orphans:
        if len(orphans) < len(labels) and not stem.upper().endswith(("README", "LICENSE")):
            detail = f"{tar.name} has {labels[stem][0][1].name} and no audio for it"
            corpus.rejected.append(Skipped(f"{stem_of(tar.name)}/{stem}", tar.name, Reason.MISSING, detail))
        else:
            corpus.skipped_files += len(labels[stem])


def _members(tar: Source) -> Iterator[_Member]:
    """The regular files, from their headers alone. Raises _Damaged where the tar stops before its end mark."""
    location, path = tar.folder, tar.path
    folder, gzipped = folder_at(location), is_gzipped(path)
    end = 0
    with folder.open(path) if gzipped else folder.open(path, _HEADER_READ_BYTES) as file:
        data: Any = gzip.GzipFile(fileobj=file) if gzipped else file
        try:
            with tarfile.TarFile(fileobj=data, encoding="utf-8") as archive:
                while info := archive.next():
                    archive.members.clear()  # type: ignore[attr-defined]
                    end = archive.offset
                    if gzipped and tar.size and end > EXPANSION_ALLOWANCE_BYTES + MAX_EXPANSION * tar.size:
                        raise UsageError(f"{tar.name} expands over {MAX_EXPANSION} times; if it is sound, gunzip it")
                    name = printable(info.name).removeprefix("./")
                    if info.isreg() and not info.issparse():
                        is_label = name.rpartition(".")[2].lower() in _LABEL_SUFFIXES and "/._" not in "/" + name
                        label = data.read(info.size) if is_label and info.size <= MAX_LINE_CHARS else None
                        if label is None or len(label) == info.size:
                            yield _Member(name, info.offset_data, info.size, label)
                    elif not info.isdir() and is_audio(name.rpartition("/")[2]):
                        raise UsageError(f"{tar.name} holds {name} as a link: pack it again with tar --dereference")
                data.seek(end)
                if data.read(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE):
                    return
        except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile):
            pass
    raise _Damaged(f"{tar.name} is cut or damaged by byte {end:,}, and the samples after that are lost")
