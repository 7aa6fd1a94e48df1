"""The general route: any file that FFmpeg reads, packet by packet, with every sign of damage noted."""

from collections.abc import Iterator
from typing import BinaryIO

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from prep.audio import mp3, ogg, wav
from prep.audio.content import Content, Cursor
from prep.audio.ffmpeg import RUN_VALUES, Log, Run, configure, join_frames
from prep.audio.limits import check_length, is_placeholder
from prep.errors import ClipError, Reason

# Demuxers that open other files or addresses. With no protocol allowed they could not, but they are not run either.
_PLAYLISTS = {"concat", "dash", "hls", "image2", "imf", "lavfi", "mlv", "rtp", "rtsp", "sap", "sdp", "vobsub"}
_NO_OTHER_FILES = {
    "format_whitelist": ",".join(sorted(av.formats_available - _PLAYLISTS)),
    "protocol_whitelist": "none",
}
_MAGIC = (b"RIF", b"RF64", b"riff", b"FORM", b"NIST", b"fLaC", b"OggS", b"ID3", b"\x1aE\xdf\xa3")
_MP4_BOXES = {b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide", b"skip", b"sidx", b"styp", b"uuid", b"meta"}

# Demuxers whose logged errors mean lost audio. The others also log errors about tags.
_REPORTING = ("ogg", "matroska,webm")
# Demuxers whose header counts the samples, and how many may be lacking where encoders disagree about padding.
_COUNTING = {"flac": 0, "aiff": 0, "nistsphere": 0, "au": 0, "wv": 0, "tta": 0, "mp3": 2304}
_UNCHECKED_S = 1800  # decoding goes this far past the declared length before the packets are counted


class Demuxer:
    """The audio of one file. `stream_index` is known after the first run, `damage` after the last."""

    def __init__(self, content: Content, suffix: str) -> None:
        self._content, self._suffix = content, suffix
        self._options: dict[str, str] = {}
        self._links = [content]  # the files that were joined to make this one; decoding may find more
        self._decoded_s = 0.0
        self._log = Log()
        self._error: str | None = None  # FFmpeg's first, which means a cut if no packet follows it
        self.stream_index = 0
        self.damage: ClipError | None = None

    def runs(self) -> Iterator[Run]:
        """At least one run, or a ClipError."""
        if header := wav.read_header(self._content):
            self.damage = wav.find_damage(self._content, header)
            self._options["ignore_length"] = str(int(header.size is None))
        elif self._content.read(0, 4) == b"OggS":
            self._links, self.damage = ogg.split_chain(self._content)
        elif (size := _declared_bytes(self._content)) > self._content.size:
            self._note(Reason.TRUNCATED, f"the file declares {size:,} bytes; {self._content.size:,} are there")
        for link in self._links:
            try:
                yield from self._decode(link)
            except ClipError as error:
                if error.reason is Reason.TOO_LONG:
                    raise
                self._note(error.reason, error.detail)
        if not self._decoded_s:
            raise self.damage or ClipError(Reason.EMPTY, "the file holds no samples")

    def _note(self, reason: Reason, detail: str) -> None:
        self.damage = self.damage or ClipError(reason, detail)

    def _decode(self, content: Content) -> Iterator[Run]:
        with self._log as log:
            container = _open(content, self._suffix, self._options)
        with container:
            stream, demuxer = _choose_stream(container, content), container.format.name
            self.stream_index = stream.index
            guessed = demuxer == "wav" or any("Estimating duration" in text for _, _, text in log.lines)
            declared = 0 if guessed else _declared_samples(container, stream)
            check_length(declared / stream.cctx.rate)
            # Small files are demuxed whole while they are opened. What a decoder logs then, it logs again later.
            if demuxer in _REPORTING and (error := log.take_error(demuxer)):
                self._note(_reason_for(error), f"FFmpeg: {error}")

            frames, count = self._frames(container, stream, content), 0
            trusted_s = self._decoded_s + declared / stream.cctx.rate + _UNCHECKED_S
            while True:
                with self._log:
                    runs = join_frames(_take(frames, RUN_VALUES))
                if not runs:
                    break
                for run in runs:
                    count += len(run.samples)
                    self._decoded_s += len(run.samples) / max(run.rate, 1)
                    yield run
                if self._decoded_s > trusted_s:
                    self._count_packets(content)
                    trusted_s = float("inf")
            self._check_end(demuxer, count, declared)

    def _frames(self, container: InputContainer, stream: av.AudioStream, content: Content) -> Iterator[av.AudioFrame]:
        """Like the ffmpeg command, go on after a packet that fails."""
        decoder, demuxer, log = configure(stream.codec_context), container.format.name, self._log
        reporters = (decoder.name, demuxer) if demuxer in _REPORTING else (decoder.name,)
        packets = container.demux(stream)
        if demuxer == "mp3":
            packets = mp3.without_tags(packets, content, self._note, self._links)
        try:
            for packet in packets:
                if self._error and packet.size:
                    self._note(_reason_for(self._error), f"FFmpeg: {self._error}")
                try:
                    frames = decoder.decode(packet)
                except av.FFmpegError as error:
                    frames, problem = [], log.take_error(*reporters) or error.strerror
                else:
                    problem = log.take_error(*reporters) if log.lines else None
                self._error = self._error or problem
                yield from frames
        except av.FFmpegError as error:
            self._error = self._error or error.strerror

    def _check_end(self, demuxer: str, count: int, declared: int) -> None:
        error, self._error = self._error, None
        if demuxer in _COUNTING and count < declared - _COUNTING[demuxer]:
            self._note(Reason.TRUNCATED, f"{count:,} samples decoded of the {declared:,} that the header declares")
        # Once all of a FLAC's frames have passed their checksums, an error is about a tag after them.
        if error and not (demuxer == "flac" and count == declared > 0):
            self._note(Reason.TRUNCATED, f"the last packet does not decode (FFmpeg: {error})")

    def _count_packets(self, content: Content) -> None:
        """Refuse days of audio under a header that is silent or wrong about them, without decoding them."""
        with Log(), _open(content, self._suffix, self._options) as container:
            stream = _choose_stream(container, content)
            tick_s, ticks = float(stream.time_base or 0), 0
            try:
                for packet in container.demux(stream):
                    ticks += packet.duration or 0
                    check_length(ticks * tick_s)
            except av.FFmpegError:
                pass  # decoding reports it when it gets there


def declared_duration_s(source: bytes | BinaryIO, suffix: str = "") -> float | None:
    """What the header says or FFmpeg estimates, without decoding. None if neither is known, or for what is no audio."""
    content = Content(source)
    try:
        with _open(content, suffix, {"max_probe_packets": "1"}) as container:  # or a WAV takes 5 ms
            stream = _choose_stream(container, content)
            return _declared_samples(container, stream) / stream.cctx.rate or None
    except ClipError:
        return None


def _open(content: Content, suffix: str, options: dict[str, str]) -> InputContainer:
    try:
        return av.open(
            Cursor(content, suffix),
            "r",
            options={"skip_frame": "all"},  # probing then decodes no picture of a video
            container_options=_NO_OTHER_FILES | options,
        )
    except av.FFmpegError as error:
        raise _explain_unreadable(content, error.strerror) from None


def _reason_for(error: str) -> Reason:
    return Reason.TRUNCATED if "prematurely" in error else Reason.CORRUPT


def _explain_unreadable(content: Content, cause: str | None) -> ClipError:
    head = content.read(0, 24)
    if head[4:8] == b"ftyp":
        return ClipError(Reason.TRUNCATED, "the MP4 index is missing or incomplete, as after a cut")
    if head.startswith(_MAGIC):
        return ClipError(Reason.CORRUPT, f"FFmpeg cannot read the header: {cause}")
    return ClipError(Reason.NOT_AUDIO, f"not an audio format; the file starts with {head!r}")


def _choose_stream(container: InputContainer, content: Content) -> av.AudioStream:
    """The stream that the ffmpeg command takes: the default one, then the one with most channels, then the first."""
    if not container.streams.audio:
        raise ClipError(Reason.NO_AUDIO_STREAM, f"a file of the type '{container.format.name}' without audio")
    usable = [stream for stream in container.streams.audio if stream.codec_context]
    if not usable:
        raise ClipError(Reason.UNSUPPORTED, "FFmpeg has no decoder for this codec; convert the file")
    chosen = max(usable, key=lambda stream: (Disposition.default in stream.disposition, stream.cctx.channels))
    if chosen.cctx.rate <= 0:  # nothing but the file's suffix spoke for this format
        raise _explain_unreadable(content, "no sample rate")
    for stream in container.streams:
        if stream is not chosen:
            stream.discard = Discard.all
    return chosen


def _declared_samples(container: InputContainer, stream: av.AudioStream) -> int:
    """0 if the file does not say."""
    if stream.duration and stream.time_base:
        samples = round(stream.duration * stream.time_base * stream.cctx.rate)
    else:
        samples = (container.duration or 0) * stream.cctx.rate // av.time_base
    return 0 if is_placeholder(samples, stream.cctx.rate) else samples


def _declared_bytes(content: Content) -> int:
    """How long an MP4 or Wave64 file says it is. FFmpeg reads a cut one without a word."""
    head, at = content.read(0, 24), 0
    if head.startswith(b"riff"):
        return int.from_bytes(head[16:], "little")
    while head[4:8] in _MP4_BOXES:
        size = int.from_bytes(head[8:16] if head[:4] == b"\0\0\0\1" else head[:4])
        if size < 8:  # to the end of the file
            break
        at += size
        head = content.read(at, 16)
    return at


def _take(frames: Iterator[av.AudioFrame], values: int) -> Iterator[av.AudioFrame]:
    for frame in frames:
        values -= frame.samples * frame.layout.nb_channels
        yield frame
        if values <= 0:
            return
