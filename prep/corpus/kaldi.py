"""A Kaldi data directory: wav.scp, with segments, text and utt2spk where they exist. Files are joined by id."""

import re
from collections.abc import Iterator

import msgspec

from prep.corpus.listing import UNRESOLVED, Listing
from prep.corpus.model import MISSING_SIZE, Clip, Corpus, Kind, Source
from prep.corpus.rows import checked_channel, checked_segment, parse_seconds
from prep.errors import ClipError, Reason, UsageError

_ARK_OFFSET = re.compile(r"(.+\.ark):(\d{1,18})")
_WENET_SEGMENT = re.compile(r"(.+),([\d.]+),([\d.]+)")
_FIRST_FIELD = re.compile(r"[ \t]*([^ \t]+)[ \t]*(.*)", re.DOTALL)  # not str.split: U+3000 is part of a transcript
_LABELS = {"utt2lang": "language", "utt2emo": "emotion", "utt2category": "category"}


def read_kaldi(listing: Listing) -> Corpus:
    present = set(listing.folder.names())
    if listing.path not in present:
        raise UsageError(f"cannot list the folder of {listing.name} to find its text and segments: copy it to a disk")
    has_segments = "segments" in present
    if has_segments:
        _read_segments(listing)
    else:
        for number, recording, audio in _recordings(listing):
            _add(listing, Clip(recording, UNRESOLVED), audio, number, listing.name)
    clips = {clip.id: clip for clip in listing.corpus.clips}
    if "text" in present:
        _attach_texts(listing, clips, "segments" if has_segments else listing.name)
    _attach_labels(listing, clips, present, "utt2dur" if has_segments or "utt2dur" in present else "reco2dur")
    del clips
    offsets = _take_ark_offsets(listing)
    corpus = listing.finish()
    for index, offset in offsets.items():
        corpus.clips[index].source = _ark_entry(corpus.clips[index].source, offset)
    return corpus


def _entries(listing: Listing, file: str | None = None) -> Iterator[tuple[int, str, str]]:
    """Each line's number, id and rest."""
    for number, line in listing.lines(file):
        key, _, rest = line.partition(" ")
        if key and "\t" not in key:
            yield number, key, rest.lstrip(" \t")
        elif fields := _FIRST_FIELD.fullmatch(line):
            yield number, fields[1], fields[2]


def _recordings(listing: Listing) -> Iterator[tuple[int, str, str | Source]]:
    for number, recording, rest in _entries(listing):
        if rest := rest.rstrip():
            yield number, recording, listing.command(recording, rest[:-1], number) if rest[-1] == "|" else rest
        else:
            listing.reject(number, "it has an id and no audio", recording)


def _read_segments(listing: Listing) -> None:
    audio: dict[str, str | Source] = {}
    for number, recording, found in _recordings(listing):
        if audio.setdefault(recording, found) != found:
            raise UsageError(f"{listing.name} line {number} has the duplicate id {recording}: rename or remove one")
    used = set()
    for number, utterance, rest in _entries(listing, "segments"):
        fields = rest.split()
        try:
            if len(fields) not in (3, 4):
                raise ClipError(Reason.BAD_LINE, "expected: utterance recording start end [channel]")
            if fields[0] not in audio:
                raise ClipError(Reason.MISSING, f"{listing.name} has no recording {fields[0]}")
            start_s, end_s = checked_segment(parse_seconds(fields[1], "the start"), parse_seconds(fields[2], "the end"))
            channel = checked_channel(fields[3]) if len(fields) == 4 else None
        except ClipError as error:
            listing.reject(number, error.detail, utterance, error.reason, "segments")
        else:
            used.add(fields[0])
            _add(listing, Clip(utterance, UNRESOLVED, start_s, end_s, channel), audio[fields[0]], number, "segments")
    listing.count_unused(len(audio) - len(used))


def _add(listing: Listing, clip: Clip, audio: str | Source, number: int, file: str) -> None:
    if isinstance(audio, Source):
        clip.source, audio = audio, ""
    elif "," in audio and file != "segments" and (segment := _WENET_SEGMENT.fullmatch(audio)):
        audio = segment[1]
        try:
            times = parse_seconds(segment[2], "the start"), parse_seconds(segment[3], "the end")
            clip.start_s, clip.end_s = checked_segment(*times)
        except ClipError as error:
            listing.reject(number, error.detail, clip.id, error.reason)
            return
    listing.add(audio, clip)


def _attach_texts(listing: Listing, clips: dict[str, Clip], utterance_file: str) -> None:
    rejected = {skipped.id for skipped in listing.corpus.rejected}
    for number, utterance, text in _entries(listing, "text"):
        clip = clips.get(utterance)
        if clip is None:
            if utterance not in rejected:
                listing.reject(number, f"{utterance_file} has no such utterance", utterance, Reason.MISSING, "text")
        elif clip.text not in (None, text):
            raise UsageError(f"text line {number} gives the duplicate id {utterance} a second transcript: remove one")
        else:
            clip.text = text


def _attach_labels(listing: Listing, clips: dict[str, Clip], present: set[str], durations: str) -> None:
    def pairs(file: str) -> Iterator[tuple[Clip, str]]:
        for _, utterance, value in _entries(listing, file) if file in present else ():
            if utterance in clips:
                yield clips[utterance], value.rstrip()

    speakers: dict[str, str] = {}
    for clip, speaker in pairs("utt2spk"):
        clip.speaker = speakers.setdefault(speaker, speaker) or None
    for clip, duration in pairs(durations):
        if duration.isascii() and duration.replace(".", "", 1).isdecimal():
            clip.duration_hint_s = float(duration[:12])
    for file, column in _LABELS.items():
        for clip, value in pairs(file):
            clip.extra = (clip.extra or {}) | {column: value}


def _take_ark_offsets(listing: Listing) -> dict[int, int]:
    """Leaves `x.ark` of each `x.ark:123`, so that it resolves like any path."""
    offsets = {}
    for index, path in enumerate(listing.paths):
        if ".ark:" in path and (entry := _ARK_OFFSET.fullmatch(path)):
            listing.paths[index], offsets[index] = entry[1], int(entry[2])
    return offsets


def _ark_entry(ark: Source, offset: int) -> Source:
    size = MISSING_SIZE if ark.size == MISSING_SIZE else 0
    return msgspec.structs.replace(ark, name=f"{ark.name}:{offset}", size=size, kind=Kind.ARK_ENTRY, offset=offset)
