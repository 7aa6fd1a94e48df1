"""A row of a table, a JSON object or a Parquet file -> a clip."""

import json
import math
import re
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from prep.corpus.columns import PLACE_ROLES, plain_name
from prep.corpus.listing import UNRESOLVED, Listing
from prep.corpus.model import Clip, Source
from prep.errors import ClipError, Reason

_CLOCK_TIME = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:\.\d*)?)")
_MAX_SECONDS = 1e9
_SHARED_VALUES = 10_000


class Rows:
    """Turns rows with one set of columns into the listing's clips."""

    def __init__(self, listing: Listing, header: Sequence[str], roles: dict[str, int], all_text: bool = False) -> None:
        self._listing, self._header = listing, header
        self._audio, self._id, self._text, self._speaker, self._split = map(
            roles.get, ("audio", "id", "text", "speaker", "split")
        )
        self._start, self._end, self._duration, self._channel = map(roles.get, PLACE_ROLES[1:])
        self._is_segment = any(role in roles for role in ("start", "end", "channel"))
        self._in_ms = {index for index in roles.values() if plain_name(header[index]).endswith("_ms")}
        others = [index for index in range(len(header)) if index not in roles.values()]
        self._others = itemgetter(*others) if len(others) > 1 else (lambda row: (row[others[0]],)) if others else None
        self._shared = SharedValues([header[index] for index in others], all_text)

    def add(self, number: int, row: Sequence[Any], source: Source = UNRESOLVED, default_id: str = "") -> None:
        """`source` is given where the audio is embedded, and not named by the row."""
        listing = self._listing
        clip = Clip(default_id, source, 0.0, None, None, None, listing.split)
        if self._id is not None:
            clip.id = (as_text(row[self._id]) or "").strip() or default_id
        path = ""
        try:
            if source is UNRESOLVED:
                written = row[self._audio] if self._audio is not None else None
                path = written.strip() if type(written) is str else _one_path(written)
                if not path:
                    raise ClipError(Reason.BAD_LINE, "it names no audio file")
            if self._duration is not None:
                clip.duration_hint_s = self._hint(row[self._duration])
            if self._is_segment:
                self._cut(clip, row)
        except ClipError as error:
            listing.reject(number, error.detail, clip.id, error.reason)
            return
        if self._text is not None:
            text = row[self._text]
            clip.text = text if type(text) is str else as_text(text)
        if self._speaker is not None:
            clip.speaker = self._shared.text(as_text(row[self._speaker]) or None)
        if self._split is not None and (split := (as_text(row[self._split]) or "").strip()):
            clip.split = self._shared.text(split)
        if self._others:
            clip.extra = self._shared.extra(self._others(row))
        listing.add(path, clip)

    def _hint(self, value: Any) -> float | None:
        if type(value) is float and not self._in_ms:
            return value if 0 < value < _MAX_SECONDS else None
        try:
            hint = self._seconds(self._duration, value)
        except ClipError:
            return None
        return hint if hint and hint > 0 else None

    def _cut(self, clip: Clip, row: Sequence[Any]) -> None:
        """A duration cuts only beside a start. Alone it is the rounded, and often wrong, length of the whole file."""
        start, end = (None if index is None else self._seconds(index, row[index]) for index in (self._start, self._end))
        if end is None and start is not None and self._duration is not None:
            duration = self._seconds(self._duration, row[self._duration])
            end = start + duration if duration and duration != -1 else None
        clip.start_s, clip.end_s = checked_segment(start or 0.0, end)
        channel = "" if self._channel is None else (as_text(row[self._channel]) or "").strip()
        clip.channel = checked_channel(channel) if channel else None
        if not clip.id or clip.id.startswith("/_"):
            clip.id = segment_suffix(clip, timed=start is not None or end is not None)

    def _seconds(self, index: int | None, value: Any) -> float | None:
        if value is None or value != value or (isinstance(value, str) and not value.strip()):
            return None
        seconds = parse_seconds(value, self._header[index or 0])
        return seconds / 1000 if index in self._in_ms else seconds


class SharedValues:
    """Speakers, accents and the like repeat: a million rows share their strings, and whole dicts where they can."""

    def __init__(self, names: Sequence[str], all_text: bool = False) -> None:
        self._names, self._all_text = names, all_text
        self._seen: dict[Any, Any] = {}
        # Copies of an instance's __dict__ share its keys (PEP 412), which saves 130 bytes on each of a million rows.
        # CPython trims their spare room over a class's first 30 instances.
        holder = type("Row", (), {})
        self._blank: dict[str, Any] = vars(holder())
        self._blank.update(zip(names, names, strict=True))
        for _ in range(30):
            holder()

    def text(self, text: str | None) -> str | None:
        return self._seen.setdefault(text, text)

    def extra(self, values: tuple[Any, ...]) -> dict[str, Any]:
        seen = self._seen
        if len(seen) > _SHARED_VALUES:
            seen.clear()
        key = values if self._all_text else (*values, *map(type, values))  # 1 == 1.0 == True
        try:
            extra = seen.get(key)
        except TypeError:  # a list or an object
            return dict(zip(self._names, values, strict=True))
        if extra is None:
            same = values if not self._all_text else map(seen.setdefault, values, values)
            extra = seen[key] = self._blank.copy()
            extra.update(zip(self._names, same, strict=True))
        return extra


def segment_suffix(clip: Clip, timed: bool) -> str:
    """What tells segments of one file apart: their milliseconds and channel. It does not depend on other rows."""
    end = "end" if clip.end_s is None else f"{round(clip.end_s * 1000):08d}"
    suffix = f"_{round(clip.start_s * 1000):08d}-{end}" if timed else ""
    suffix += "" if clip.channel is None else f"_ch{clip.channel}"
    return "/" + suffix if suffix else ""


def as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return None if value != value else json.dumps(value, ensure_ascii=False, default=str)  # pandas writes NaN for none


def parse_seconds(value: Any, what: str) -> float:
    """A number, with a decimal point or comma, or h:mm:ss.f."""
    try:
        if isinstance(value, str):
            value = value.strip() if "." in value else value.strip().replace(",", ".")
            if ":" in value and (clock := _CLOCK_TIME.fullmatch(value)):
                value = int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3])
        seconds = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if not abs(seconds) < _MAX_SECONDS:
        raise ClipError(Reason.BAD_LINE, f"{what} is {str(value)[:40]!r}, not a number of seconds")
    return seconds


def checked_segment(start_s: float, end_s: float | None) -> tuple[float, float | None]:
    """Kaldi's end of -1 means the end of the file."""
    end_s = None if end_s == -1 else end_s
    if start_s < 0:
        raise ClipError(Reason.BAD_SEGMENT, f"it starts at {start_s:g} s, before the recording")
    if end_s is not None and end_s <= start_s:
        raise ClipError(Reason.BAD_SEGMENT, f"it starts at {start_s:g} s and ends at {end_s:g} s")
    return start_s, end_s


def checked_channel(value: str) -> int:
    if not value.isdecimal() or len(value) > 3:
        raise ClipError(Reason.BAD_LINE, f"the channel is {value[:40]!r}, not a number from 0")
    return int(value)


def _one_path(value: Any) -> str:
    """Hugging Face writes {"path": ...} or a list; an id that stands for a file may be a number."""
    if isinstance(value, dict):
        value = value.get("path")
    elif isinstance(value, list) and len(value) > 1:
        raise ClipError(Reason.UNSUPPORTED, "it names several audio files: give each a line of its own")
    elif isinstance(value, list) and value:
        value = value[0]
    return str(value).strip() if type(value) in (str, int) else ""
