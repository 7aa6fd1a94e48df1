"""Which rows a clip becomes: its segment, at each speed, whole or in windows."""

import math
import re
from collections.abc import Iterator

import msgspec

from prep.corpus import Clip
from prep.errors import ClipError, Reason, UsageError
from prep.spec import Spec
from prep.store.hashes import content_hash
from prep.store.rows import MAX_ROW_BYTES, Layout

_OVERSHOOT_S = 0.5  # listings round their times; Kaldi allows as much
_DERIVED_ID = re.compile(r"(.*)@(sp[\d.]+|w\d+|sp[\d.]+-w\d+)", re.DOTALL)


class Cutting(msgspec.Struct, frozen=True, kw_only=True):
    """The options that decide which rows there are. Times are seconds."""

    chunk: float | None = None
    overlap: float = 0.0
    min_duration: float | None = None
    max_duration: float | None = None
    speed: tuple[float, ...] = (1.0,)
    keep_damaged: bool = False

    def window_samples(self, spec: Spec) -> int | None:
        return spec.max_samples if self.chunk is None else to_samples(self.chunk, spec.sample_rate)

    def check(self, spec: Spec) -> None:
        for name in ("chunk", "overlap", "min_duration", "max_duration"):
            if not 0 <= (getattr(self, name) or 0) < 1e9:
                raise UsageError(f"{name} is {getattr(self, name)}: give a number of seconds, 0 or more")
        if self.max_duration is not None and (self.min_duration or 0) > self.max_duration:
            raise UsageError("min_duration is above max_duration, so no clip would be stored")
        if not self.speed or not all(0.5 <= speed <= 2 for speed in self.speed):
            raise UsageError("speed takes factors from 0.5 to 2, such as 0.9,1.0,1.1")
        window = self.window_samples(spec)
        if window is None:
            if self.overlap:
                raise UsageError("overlap needs windows: give --chunk too")
            return
        if spec.max_samples is not None and window > spec.max_samples:
            limit_s = spec.max_samples / spec.sample_rate
            raise UsageError(f"this spec takes at most {limit_s:g} s of audio: give --chunk {limit_s:g} or less")
        if spec.num_frames(window) == 0:
            raise UsageError(f"a chunk of {self.chunk:g} s is too short for one frame: give a longer one")
        if window - to_samples(self.overlap, spec.sample_rate) < spec.hop_samples:
            raise UsageError("overlap must be shorter than chunk, by at least one hop")


def to_samples(time_s: float, sample_rate: int) -> int:
    return math.floor(time_s * sample_rate + 0.5)


def request_hash(clip: Clip, cutting: Cutting) -> str:
    """Names what is asked of a source. With the same bytes and spec, the same request gives the same rows."""
    return content_hash(
        msgspec.json.encode((clip.id, clip.source.name, clip.start_s, clip.end_s, clip.channel, cutting))
    )


def row_id(clip_id: str, speed: float, window: int | None) -> str:
    if speed == 1:
        return clip_id if window is None else f"{clip_id}@w{window:04d}"
    return f"{clip_id}@sp{speed}" if window is None else f"{clip_id}@sp{speed}-w{window:04d}"


def origin_of(derived_id: str) -> str | None:
    """The id of the clip from which `row_id` could have derived this one."""
    match = _DERIVED_ID.fullmatch(derived_id)
    return match[1] if match else None


def segment_bounds(clip: Clip, recording_samples: int, sample_rate: int) -> tuple[int, int]:
    if not clip.start_s and clip.end_s is None:
        return 0, recording_samples
    recording_s = recording_samples / sample_rate
    end_s = recording_s if clip.end_s is None else clip.end_s
    if not (0 <= clip.start_s < min(end_s, recording_s) and end_s < recording_s + _OVERSHOOT_S):
        detail = f"{clip.start_s:g} s to {end_s:g} s is not within the recording, which lasts {recording_s:.3f} s"
        raise ClipError(Reason.BAD_SEGMENT, detail)
    return to_samples(clip.start_s, sample_rate), min(to_samples(end_s, sample_rate), recording_samples)


class Cutter:
    """The rules of `Cutting` in samples, for one layout."""

    def __init__(self, cutting: Cutting, layout: Layout) -> None:
        self._cutting, self._spec = cutting, layout.spec
        rate = layout.spec.sample_rate
        self._window = cutting.window_samples(layout.spec)
        self._overlap = to_samples(cutting.overlap, rate)
        self._shortest = to_samples(cutting.min_duration or 0, rate)
        self._longest = math.inf if cutting.max_duration is None else to_samples(cutting.max_duration, rate)
        self._frame_bytes = layout.spec.dims * 4 + layout.storage.keep_audio * layout.spec.row_hop_samples * 2

    def windows(self, num_samples: int, transcribed: bool) -> Iterator[tuple[int | None, int, int]]:
        """The number, start and end of each window, or of the whole clip (number None) if it is not split."""
        # Windows that only the spec asks for must not slip a clip past --max-duration.
        filtered = self._cutting.chunk is None and num_samples > self._longest
        if self._window is None or num_samples <= self._window or transcribed or filtered:
            yield None, 0, num_samples
            return
        for number, start in enumerate(range(0, num_samples - self._overlap, self._window - self._overlap)):
            yield number, start, min(start + self._window, num_samples)

    def check_length(self, num_samples: int, is_window: bool) -> None:
        """Raise ClipError if a row of this length is not to be stored."""
        duration_s = num_samples / self._spec.sample_rate
        if num_samples < self._shortest:
            raise ClipError(Reason.FILTERED, f"{duration_s:g} s is under --min-duration {self._cutting.min_duration:g}")
        if num_samples > self._longest:
            raise ClipError(Reason.FILTERED, f"{duration_s:g} s is over --max-duration {self._cutting.max_duration:g}")
        if self._window is not None and num_samples > self._window:
            raise ClipError(
                Reason.TOO_LONG,
                f"{duration_s:g} s is over the {self._window / self._spec.sample_rate:g} s of one window, and its "
                "transcript cannot be split: list it as timed segments, filter it with --max-duration, or store it "
                "whole (a spec without a fixed length, and no --chunk)",
            )
        frames = self._spec.num_frames(num_samples) if num_samples else 0
        if frames == 0 and is_window:
            raise ClipError(Reason.FILTERED, f"the last {num_samples} samples of the clip are too few for one frame")
        if frames == 0:
            raise ClipError(Reason.TOO_SHORT, f"{num_samples} samples are too few for one frame")
        if frames * self._frame_bytes > MAX_ROW_BYTES:
            raise ClipError(Reason.TOO_LONG, f"{duration_s / 3600:.1f} h would be a row of over 1 GiB: use --chunk")
