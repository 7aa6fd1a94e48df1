"""lhotse manifests: recordings, supervisions with their recordings, and cuts."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Literal, TypeVar, get_args

import msgspec

from prep.corpus.jsonl import read_objects
from prep.corpus.listing import UNRESOLVED, Listing
from prep.corpus.model import Clip, Corpus
from prep.corpus.recognise import lhotse_kind
from prep.corpus.rows import SharedValues, as_text, checked_segment
from prep.errors import ClipError, Reason, UsageError

_SLACK_S = 0.011  # lhotse's own times are rounded, in older manifests to 10 ms
_PlainCut = Literal["MonoCut", "MultiCut", "Cut"]
T = TypeVar("T")


class _Source(msgspec.Struct, gc=False):
    type: str
    channels: list[int]
    source: Any


class _Recording(msgspec.Struct, gc=False):
    id: str
    sources: list[_Source]
    duration: float
    transforms: list[dict[str, Any]] | None = None


class _Supervision(msgspec.Struct, gc=False):
    id: str
    start: float
    duration: float
    recording_id: str = ""
    channel: int | list[int] = 0
    text: str | None = None
    speaker: str | int | None = None
    language: Any = None
    gender: Any = None
    custom: dict[str, Any] | None = None
    alignment: Any = None

    def other_columns(self) -> dict[str, Any]:
        named = ("language", self.language), ("gender", self.gender), ("alignment", self.alignment)
        columns = {name: value for name, value in named if value is not None}
        return columns | self.custom if self.custom else columns


class _Cut(msgspec.Struct, gc=False):
    id: str
    start: float
    duration: float
    channel: int | list[int] = 0
    supervisions: list[_Supervision] = []
    recording: _Recording | None = None
    type: _PlainCut = "Cut"
    custom: dict[str, Any] | None = None


def read_recordings(listing: Listing) -> Corpus:
    for number, recording in _read(listing, _Recording):
        channels = [channel for source in recording.sources for channel in source.channels]
        _add(listing, number, recording, Clip(recording.id, UNRESOLVED, 0.0, recording.duration), channels)
    return listing.finish()


def read_supervisions(listing: Listing, manifests: list[Listing]) -> Corpus:
    """`manifests` are the recordings that were given too; without any, they are looked for beside the listing."""
    manifests = manifests or [_recordings_beside(listing)]
    recordings: dict[str, _Recording] = {}
    for manifest in manifests:
        for number, found in _read(manifest, _Recording):
            if recordings.setdefault(found.id, found) != found:
                raise UsageError(f"{manifest.name} line {number} repeats the id {found.id}: remove the duplicate")
        listing.corpus.rejected += manifest.corpus.rejected
        manifest.corpus.rejected = []
    listing.audio = manifests[0].audio
    used, pools = set(), cache(SharedValues)
    for number, supervision in _read(listing, _Supervision):
        if recording := recordings.get(supervision.recording_id):
            used.add(recording.id)
            clip = Clip(supervision.id, UNRESOLVED, supervision.start, supervision.start + supervision.duration)
            _label(clip, [supervision], None, pools)
            _add(listing, number, recording, clip, supervision.channel)
        else:
            why = f"{manifests[0].name} has no recording {supervision.recording_id}"
            listing.reject(number, why, supervision.id, Reason.MISSING)
    if len(manifests) == 1:
        listing.count_unused(len(recordings) - len(used))
    return listing.finish()


def read_cuts(listing: Listing) -> Corpus:
    pools = cache(SharedValues)
    for number, cut in _read(listing, _Cut):
        outside = [s.id for s in cut.supervisions if s.text and not _lies_in(s, cut)]
        if cut.recording is None:
            listing.reject(number, "the cut has features and no recording", cut.id, Reason.UNSUPPORTED)
        elif outside:
            why = f"supervision {outside[0]} runs past the cut, so its text is not what the cut says"
            listing.reject(number, why, cut.id, Reason.BAD_SEGMENT)
        else:
            clip = Clip(cut.id, UNRESOLVED, cut.start, cut.start + cut.duration)
            _label(clip, cut.supervisions, cut.custom, pools)
            _add(listing, number, cut.recording, clip, cut.channel)
    return listing.finish()


def _lies_in(supervision: _Supervision, cut: _Cut) -> bool:
    return supervision.start > -_SLACK_S and supervision.start + supervision.duration < cut.duration + _SLACK_S


def _read(listing: Listing, shape: type[T]) -> Iterator[tuple[int, T]]:
    for number, entry in read_objects(listing, shape):
        if not isinstance(entry, dict):
            yield number, entry
            continue
        kind = entry.get("type") or ("MixedCut" if "tracks" in entry else "Cut")
        if shape is _Cut and kind not in get_args(_PlainCut):
            why = f"a {kind} is not a slice of one file: write its audio with lhotse's save_audios() first"
            listing.reject(number, why, as_text(entry.get("id")) or "", Reason.UNSUPPORTED)
            continue
        try:
            yield number, msgspec.convert(entry, shape)
        except msgspec.ValidationError as error:
            listing.reject(number, str(error), as_text(entry.get("id")) or "")


def _together(supervisions: list[_Supervision]) -> tuple[str | None, str | int | None, dict[str, Any]]:
    """Text, speaker and other columns. Several supervisions give their texts in time order, and what they agree on."""
    if len(supervisions) == 1:
        return supervisions[0].text, supervisions[0].speaker, supervisions[0].other_columns()
    texts = [each.text for each in sorted(supervisions, key=lambda each: each.start) if each.text is not None]
    speakers = {each.speaker for each in supervisions}
    extra, *others = [each.other_columns() for each in supervisions] or [{}]
    extra = {name: value for name, value in extra.items() if all(other.get(name) == value for other in others)}
    return " ".join(texts) if texts else None, speakers.pop() if len(speakers) == 1 else None, extra


def _label(clip: Clip, supervisions: list[_Supervision], custom: dict[str, Any] | None, pools: Callable) -> None:
    clip.text, speaker, extra = _together(supervisions)
    extra = extra | custom if custom else extra
    shared = pools(tuple(extra))
    clip.speaker = shared.text(as_text(speaker))
    clip.extra = shared.extra(tuple(extra.values())) if extra else None


def _add(listing: Listing, number: int, recording: _Recording, clip: Clip, channels: int | list[int]) -> None:
    try:
        # Resampling moves no time, and the spec sets the rate. Every other transform changes the sound.
        steps = recording.transforms
        if steps and (names := [str(step.get("name")) for step in steps if step.get("name") != "Resample"]):
            fix = "--speed perturbs speed" if "Speed" in names else "write its audio with lhotse's save_audios() first"
            raise ClipError(Reason.UNSUPPORTED, f"its recording has the transform {names[0]}; {fix}")
        source, clip.channel = _source_of(recording, [channels] if isinstance(channels, int) else channels)
        start_s, end_s = checked_segment(clip.start_s, clip.end_s)
    except ClipError as error:
        listing.reject(number, error.detail, clip.id, error.reason)
        return
    clip.split, clip.duration_hint_s = listing.split, (end_s or start_s) - start_s or None
    if end_s is not None and abs(end_s - recording.duration) < 1e-6:
        clip.end_s = None  # the declared length of an MP3 is not the decoded one
    if source.type == "command":
        name = recording.id if len(recording.sources) == 1 else f"{recording.id}:{source.channels[0]}"
        clip.source = listing.command(name, source.source, number)
    listing.add(source.source if clip.source is UNRESOLVED else "", clip)


def _source_of(recording: _Recording, channels: list[int]) -> tuple[_Source, int | None]:
    """The file that holds the channels, and the channel's place in it; None for all of them."""
    for source in recording.sources:
        if channels and (channels == source.channels or set(channels) <= set(source.channels)):
            if source.type not in ("file", "url", "command") or not isinstance(source.source, str) or not source.source:
                raise ClipError(Reason.UNSUPPORTED, f"its audio is a source of type {source.type}, not a file or URL")
            if len(channels) == 1:
                return source, source.channels.index(channels[0])
            if set(channels) == set(source.channels):
                return source, None
    if not channels or not set(channels) <= {channel for source in recording.sources for channel in source.channels}:
        raise ClipError(Reason.BAD_SEGMENT, f"recording {recording.id} has no channel {channels}")
    why = f"channels {channels} of {recording.id} are not one whole file: list a MonoCut or supervision for each"
    raise ClipError(Reason.UNSUPPORTED, why)


def _recordings_beside(listing: Listing) -> Listing:
    names = listing.folder.names()
    twin = listing.name.replace("supervisions", "recordings")
    names = [twin] if twin != listing.name and twin in names else [name for name in names if ".json" in name]
    found = [Listing(listing.folder, name, listing.options) for name in names]
    found = [manifest for manifest in found if lhotse_kind(next(manifest.blocks(), "")) == "recordings"]
    if len(found) != 1:
        raise UsageError(f"{listing.name} holds lhotse supervisions: give their recordings manifest as an input too")
    return found[0]
