"""The general route: any file that FFmpeg reads, packet by packet, with every sign of damage noted."""

import functools
from collections.abc import Iterator

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from prep.audio import mp3, ogg, wav
from prep.audio.content import Content, Cursor
from prep.audio.ffmpeg import RUN_VALUES, Log, Run, configure, join_frames
from prep.audio.limits import check_length
from prep.errors import ClipError, Reason

# Demuxers that open other files or addresses. With no protocol allowed they could not, but they are not run either.
_PLAYLISTS = {"concat", "dash", "hls", "image2", "imf", "lavfi", "mlv", "rtp", "rtsp", "sap", "sdp", "vobsub"}
_MP4, _MATROSKA = "mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm"
# Demuxers whose logged errors mean lost audio. The others also log errors about tags.
_REPORTING = ("ogg", _MATROSKA)
# Demuxers whose header counts the samples, and how many may be lacking: MP3 encoders disagree about their padding.
_COUNTING = {"flac": 0, "aiff": 0, "nistsphere": 0, "au": 0, "caf": 4096, "wv": 0, "tta": 0, "ape": 0, "mp3": 2304}
_UNCHECKED_S = 3600  # decoding goes this far past the declared length before the packets are counted


class Demuxer:
    """The audio of one file. `stream_index` is known after the first run, `damage` after the last."""

    def __init__(self, content: Content, suffix: str) -> None:
        self._content, self._suffix = content, suffix
        self._options = {"format_whitelist": _allowed_formats(), "protocol_whitelist": "none"}
        self._decoded_s = 0.0
        self.stream_index = 0
        self.damage: ClipError | None = None

    def runs(self) -> Iterator[Run]:
        links = [self._content]
        if header := wav.read_header(self._content):
            self.damage = wav.find_damage(self._content, header)
            self._options["ignore_length"] = str(int(header.size is None))
        elif self._content.read(0, 4) == b"OggS":
            links, self.damage = ogg.split_chain(self._content)
        for link in links:
            try:
                yield from self._decode(link)
            except ClipError as error:
                if not self._decoded_s or error.reason is Reason.TOO_LONG:
                    raise self.damage or error from None
                self._note(Reason.CORRUPT, error.detail)
        if not self._decoded_s:
            raise self.damage or ClipError(Reason.EMPTY, "the file holds no samples")

    def _note(self, reason: Reason, detail: str) -> None:
        """Keep the first sign of damage, but let a cut explain the errors that it causes."""
        if self.damage is None or (reason is Reason.TRUNCATED and self.damage.reason is not reason):
            self.damage = ClipError(reason, detail)

    def _open(self, content: Content) -> InputContainer:
        try:
            file = Cursor(content, self._suffix)
            return av.open(file, "r", container_options=self._options, metadata_errors="replace")
        except av.FFmpegError as error:
            raise _explain_unreadable(content, error.strerror) from None

    def _decode(self, content: Content) -> Iterator[Run]:
        with Log() as log:
            container = self._open(content)
        with container:
            stream, demuxer = _choose_stream(container, content), container.format.name
            self.stream_index = stream.index
            estimated = any("Estimating duration" in text for _, _, text in log.lines)
            declared_s = 0.0 if estimated or demuxer == "wav" else _declared_s(container, stream)
            check_length(declared_s)
            reporters = (stream.codec_context.name, demuxer if demuxer in _REPORTING else "")
            errors = list(log.errors(reporters[1]))[:1]

            packets = container.demux(stream)
            if demuxer == "mp3":
                packets = mp3.without_tags(packets, content, self._note)
            frames = _decode_packets(packets, configure(stream.codec_context), errors)
            start_s, trusted_s, count = self._decoded_s, declared_s, 0
            while True:
                with log:
                    runs = join_frames(_take(frames, RUN_VALUES))
                errors[:] = [*errors, *log.errors(*reporters)][:1]
                if not runs:
                    break
                for run in runs:
                    count += len(run.samples)
                    self._decoded_s += len(run.samples) / max(run.rate, 1)
                    yield run
                if self._decoded_s - start_s > trusted_s + _UNCHECKED_S:
                    self._check_packets(content)
                    trusted_s = float("inf")

            declared = round(declared_s * stream.rate) if demuxer in _COUNTING else 0
            if demuxer == "flac" and count == declared > 0:
                return  # every frame has passed its checksum, so an error can only be about a tag after the last
            if errors:
                self._note(Reason.TRUNCATED if "prematurely" in errors[0] else Reason.CORRUPT, f"FFmpeg: {errors[0]}")
            if count < declared - _COUNTING.get(demuxer, 0):
                shortfall = f"{self._decoded_s - start_s:.3f} s decoded of the {declared_s:.3f} s declared"
                self._note(Reason.TRUNCATED, shortfall)
            if demuxer == _MP4 and len(index := stream.index_entries) and index[-1].pos + index[-1].size > content.size:
                self._note(Reason.TRUNCATED, "the index lists audio past the end of the file")

    def _check_packets(self, content: Content) -> None:
        """Refuse days of audio under a header that is silent or wrong about it, without decoding them."""
        with Log(), self._open(content) as container:
            stream = _choose_stream(container, content)
            tick_s, ticks = float(stream.time_base or 0), 0
            try:
                for packet in container.demux(stream):
                    ticks += packet.duration or 0
                    check_length(ticks * tick_s)
            except av.FFmpegError:
                pass  # decoding reports it when it gets there


@functools.cache
def _allowed_formats() -> str:
    return ",".join(sorted(av.formats_available - _PLAYLISTS))


def _explain_unreadable(content: Content, cause: str | None) -> ClipError:
    head = content.read(0, 512)
    if head[4:8] == b"ftyp":
        return ClipError(Reason.TRUNCATED, "the MP4 index is missing or incomplete, as after a cut")
    if head.startswith((b"RIFF", b"fLaC", b"OggS", b"ID3", b"\x1aE\xdf\xa3")):
        return ClipError(Reason.CORRUPT, f"the header is cut or damaged: {cause}")
    return ClipError(Reason.NOT_AUDIO, f"not an audio format; the file starts with {head[:24]!r}")


def _choose_stream(container: InputContainer, content: Content) -> av.AudioStream:
    """The stream that the ffmpeg command takes: the default one, then the one with most channels, then the first."""
    if not container.streams.audio:
        raise ClipError(Reason.NO_AUDIO_STREAM, f"a file of type {container.format.name} without audio")
    usable = [stream for stream in container.streams.audio if stream.codec_context]
    if not usable:
        raise ClipError(Reason.UNSUPPORTED, "FFmpeg has no decoder for this codec; convert the file")
    chosen = max(usable, key=lambda stream: (Disposition.default in stream.disposition, stream.channels))
    if not chosen.rate:  # only the file's suffix spoke for this format
        raise _explain_unreadable(content, "no sample rate")
    for stream in container.streams:
        if stream is not chosen:
            stream.discard = Discard.all
    return chosen


def _declared_s(container: InputContainer, stream: av.AudioStream) -> float:
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base


def _decode_packets(
    packets: Iterator[av.Packet], decoder: av.AudioCodecContext, errors: list[str]
) -> Iterator[av.AudioFrame]:
    """Like the ffmpeg command, go on after a packet that fails. The first failure goes into `errors`."""
    try:
        for packet in packets:
            try:
                yield from decoder.decode(packet)
            except av.FFmpegError as error:
                if not errors:
                    errors.append(str(error.strerror))
    except av.FFmpegError as error:
        errors.append(str(error.strerror))


def _take(frames: Iterator[av.AudioFrame], values: int) -> Iterator[av.AudioFrame]:
    for frame in frames:
        values -= frame.samples * frame.layout.nb_channels
        yield frame
        if values <= 0:
            return
