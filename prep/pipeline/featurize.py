"""One recording's bytes -> its rows: decode once, cut, run the front end."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

import msgspec
import numpy as np

from prep.audio import Recording, change_speed
from prep.audio.health import Meter
from prep.corpus import Clip
from prep.errors import ClipError, Reason
from prep.frontend import FrontEnd
from prep.locations import redact
from prep.pipeline.cutting import Cutter, Cutting, request_hash, row_id, segment_bounds
from prep.pipeline.spool import BLOCK_SAMPLES, Spool
from prep.store.hashes import ContentHash, content_hash, features_hash
from prep.store.quantize import quantize
from prep.store.rows import Layout, Record, Rejection, Row


class Decoded(msgspec.Struct):
    recording: Recording
    samples: Spool
    channel: int | None
    source_hash: str


class Fetched(msgspec.Struct):
    content: bytes | BinaryIO
    source_hash: str
    decodes: dict[int | None, Decoded | ClipError] = {}  # by channel


class _Span(msgspec.Struct):
    """The samples of one row."""

    samples: Spool
    start: int
    end: int
    offset_s: float
    speed: float
    window: int | None


def with_hash(
    content: bytes | BinaryIO | ClipError, progressed: Callable[[], object] = lambda: None
) -> Fetched | ClipError:
    """What `corpus.fetch` gave, with the hash of its bytes."""
    if isinstance(content, ClipError):
        return content
    if isinstance(content, bytes):
        return Fetched(content, content_hash(content))
    try:
        digest = ContentHash()
        while block := content.read(1 << 20):
            digest.update(block)
            progressed()
        return Fetched(content, digest.hexdigest())
    except OSError as error:
        return ClipError(Reason.IO_ERROR, str(error))


def rejection(clip: Clip, error: ClipError, rejected_id: str | None = None) -> Rejection:
    return Rejection(rejected_id or clip.id, clip.source.name, error.reason, redact(error.detail))


def labels(clip: Clip) -> dict[str, Any]:
    """The columns of a row that come from the listing alone."""
    return {"split": clip.split, "text": clip.text, "speaker": clip.speaker, "extra": clip.extra or {}}


class Featurizer:
    """`progressed` is called for each block of samples, so that a hang can be told from a long recording."""

    def __init__(self, layout: Layout, cutting: Cutting, progressed: Callable[[], object] = lambda: None) -> None:
        self._spec, self._storage, self._compact = layout.spec, layout.storage, layout.is_compact
        self._cutting, self._cutter, self._progressed = cutting, Cutter(cutting, layout), progressed
        self._front_end = FrontEnd(layout.spec)

    def decode(self, clip: Clip, fetched: Fetched) -> Decoded | ClipError:
        """The samples of the clip's source. Each channel is decoded once, however many clips lie in it."""
        channel = self._spec.channel if clip.channel is None else clip.channel
        if channel not in fetched.decodes:
            fetched.decodes[channel] = self._decode(fetched, clip.source.suffix, channel)
        return fetched.decodes[channel]

    def rows(self, clip: Clip, decoded: Decoded | ClipError) -> Iterable[Record | Rejection]:
        return [rejection(clip, decoded)] if isinstance(decoded, ClipError) else self._cut(clip, decoded)

    def _decode(self, fetched: Fetched, suffix: str, channel: int | None) -> Decoded | ClipError:
        recording = Recording(fetched.content, self._spec.sample_rate, channel, suffix)
        try:
            samples = Spool(self._blocks(recording, fetched.content))
        except ClipError as error:
            return error
        if recording.damage and not self._cutting.keep_damaged:
            return recording.damage
        return Decoded(recording, samples, channel, fetched.source_hash)

    def _blocks(self, recording: Recording, content: bytes | BinaryIO) -> Iterator[np.ndarray]:
        """Failures in here are the clip's. Those of the consumer, such as a full disk, are the build's."""
        try:
            if not isinstance(content, bytes):
                content.seek(0)
            for block in recording.blocks():
                self._progressed()
                yield block
        except ClipError:
            raise
        except OSError as error:
            raise ClipError(Reason.IO_ERROR, str(error)) from None
        except Exception as error:  # one odd file must not end a job of hours
            raise ClipError(Reason.CRASHED, f"the decoder failed with {error!r}") from None

    def _cut(self, clip: Clip, decoded: Decoded) -> Iterator[Record | Rejection]:
        rate = self._spec.sample_rate
        try:
            start, end = segment_bounds(clip, decoded.samples.length, rate)
        except ClipError as error:
            yield rejection(clip, error)
            return
        for speed in self._cutting.speed:
            samples, first, length = decoded.samples, start, end - start
            if speed != 1:
                samples = Spool(change_speed(self._watched(samples.blocks(start, end)), rate, speed))
                first, length = 0, samples.length
            for window, low, high in self._cutter.windows(length, bool(clip.text)):
                try:
                    self._cutter.check_length(high - low, window is not None)
                except ClipError as error:
                    yield rejection(clip, error, row_id(clip.id, speed, window))
                else:
                    span = _Span(samples, first + low, first + high, (start + low * speed) / rate, speed, window)
                    yield self._record(clip, decoded, span)

    def _watched(self, blocks: Iterable[np.ndarray], *observers: Callable[[Any], object]) -> Iterator[np.ndarray]:
        for block in blocks:
            self._progressed()
            for observe in observers:
                observe(block)
            yield block

    def _record(self, clip: Clip, decoded: Decoded, span: _Span) -> Record:
        meter, samples_hash, pad_value = Meter(self._spec.sample_rate), ContentHash(), None
        if span.end - span.start > BLOCK_SAMPLES and not self._compact:
            blocks = span.samples.blocks(span.start, span.end)
            features = self._front_end.from_blocks(self._watched(blocks, meter.add, samples_hash.update))
        else:
            samples = span.samples.read(span.start, span.end)
            meter.add(samples)
            samples_hash.update(samples.data)
            if self._compact:
                features, pad_value = self._front_end.compact(samples)
                pad_value = float(quantize(np.array([pad_value], np.float32), self._storage)[0])
            else:
                features = self._front_end(samples)
        features, health, recording = quantize(features, self._storage), meter.result(), decoded.recording
        row = Row(
            id=row_id(clip.id, span.speed, span.window),
            num_frames=len(features),
            num_samples=span.end - span.start,
            pad_value=pad_value,
            source=clip.source.name,
            source_rate=recording.source_rate,
            source_channels=recording.source_channels,
            source_stream=recording.stream_index,
            channel=decoded.channel,
            offset_s=span.offset_s,
            speed=span.speed,
            window=span.window,
            origin_id=clip.id,
            request_hash=request_hash(clip, self._cutting),
            source_hash=decoded.source_hash,
            samples_hash=samples_hash.hexdigest(),
            features_hash=features_hash(features, pad_value),
            peak=health.peak,
            rms=health.rms,
            clipped_share=health.clipped_share,
            silent_share=health.silent_share,
            snr_db=health.snr_db,
            damage=recording.damage.reason.value if recording.damage else None,
            **labels(clip),
        )
        return Record(row, features, self._waveform(span, len(features)) if self._storage.keep_audio else None)

    def _waveform(self, span: _Span, frames: int) -> np.ndarray:
        """One hop of samples for each frame, as a vocoder is trained: trimmed, or filled with zeros."""
        length = frames * self._spec.row_hop_samples
        samples = span.samples.read(span.start, min(span.end, span.start + length))
        return np.pad(samples, (0, length - len(samples)))
