"""What every decoding route needs from PyAV: its log, its decoders, and its frames as arrays."""

import os
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple, cast

import av
import av.logging
import numpy as np

RUN_VALUES = 1 << 18  # samples times channels in a run: enough to hide Python's overhead, few enough for the L2 cache

_PADDING = bytes(64)
_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


class Run(NamedTuple):
    """Consecutive samples as the codec gave them."""

    samples: np.ndarray  # [samples, channels]; C order if interleaved, Fortran order if planar
    rate: int
    layout: str  # FFmpeg's name, such as "5.1" or "2 channels"

    def continues(self, other: "Run") -> bool:
        return (self.rate, self.layout, self.samples.dtype) == (other.rate, other.layout, other.samples.dtype)


class Irregular(Exception):
    """A direct route met something that it leaves to the general one."""


def decoder_versions() -> dict[str, str]:
    libraries = {name: ".".join(map(str, av.library_versions[name])) for name in ("libavcodec", "libavformat")}
    return {"av": av.__version__, "ffmpeg": av.ffmpeg_version_info, **libraries}


def configure(decoder: av.AudioCodecContext) -> av.AudioCodecContext:
    """Make a decoder check what its format lets it check, and log on the calling thread."""
    decoder.thread_count = 1
    # With `explode`, FLAC drops a frame whose checksum is wrong, which shows in the count of samples.
    decoder.options = {"err_detect": "crccheck+explode" if decoder.name == "flac" else "crccheck"}
    return decoder


def new_decoder(name: str, **settings: object) -> av.AudioCodecContext:
    """A fresh decoder takes 8 us, so none is reused, and no file can affect the next."""
    decoder = cast(av.AudioCodecContext, av.CodecContext.create(name, "r"))
    for setting, value in settings.items():
        setattr(decoder, setting, value)
    return configure(decoder)


def as_packet(data: bytes) -> av.Packet:
    """Decoders read past a packet's end, and PyAV does not pad the memory that it is handed."""
    return av.Packet(memoryview(data + _PADDING)[: len(data)])


def decode_runs(decoder: av.AudioCodecContext, packets: Iterator[av.Packet | None]) -> Iterator[Run]:
    """Decode for a direct route, whose packets hold many frames each. Any complaint from FFmpeg is Irregular."""
    queue, full = av.AudioFifo(), True
    write = queue.write
    while full:
        with Log() as log:
            try:
                for packet in packets:
                    for frame in decoder.decode(packet):
                        write(frame)
                    if queue.samples * decoder.channels >= RUN_VALUES:
                        break
                else:
                    full = False
            except (av.FFmpegError, ValueError):
                raise Irregular from None
        if log.take_error(decoder.name):
            raise Irregular
        if joined := queue.read():
            yield _as_run(joined)


def join_frames(frames: Iterable[av.AudioFrame]) -> list[Run]:
    """One run for each stretch of frames with the same rate, layout and sample type."""
    queues = [queue := av.AudioFifo()]
    for frame in frames:
        frame.pts = None  # or the queue refuses gaps, which clean files have too
        try:
            queue.write(frame)
        except ValueError:
            queues.append(queue := av.AudioFifo())
            queue.write(frame)
    return [_as_run(joined) for queue in queues if (joined := queue.read())]


def _as_run(frame: av.AudioFrame) -> Run:
    dtype, channels = _DTYPES[frame.format.name.removesuffix("p")], frame.layout.nb_channels
    planes = cast(tuple[bytes, ...], frame.planes)  # PyAV's type stubs omit that they are buffers
    if len(planes) > 1:
        samples = np.stack([np.frombuffer(plane, dtype, frame.samples) for plane in planes]).T
    else:
        samples = np.frombuffer(planes[0], dtype, frame.samples * channels).reshape(-1, channels)
    return Run(samples, frame.sample_rate, frame.layout.name)


class Log:
    """Collects what FFmpeg logs on this thread inside `with`: much damage shows nowhere else.

    PyAV's log settings belong to the process. The first thread to enter changes them and the last to leave puts
    them back, so no `with` may span a `yield`.
    """

    _lock = threading.Lock()
    _users = 0
    _saved: tuple[int | None, bool] = (None, True)

    def __init__(self) -> None:
        self.lines: list[tuple[int, str, str]] = []  # level, who, message

    def __enter__(self) -> "Log":
        with Log._lock:
            if not Log._users:
                Log._saved = av.logging.get_level(), av.logging.get_skip_repeated()
                av.logging.set_level(av.logging.WARNING)
                av.logging.set_skip_repeated(False)  # or the second file with the same fault would pass
            Log._users += 1
        self._capture = av.logging.Capture()
        self.lines = self._capture.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._capture.__exit__(None, None, None)
        with Log._lock:
            Log._users -= 1
            if not Log._users:
                av.logging.set_level(Log._saved[0])
                av.logging.set_skip_repeated(Log._saved[1])

    def take_error(self, *names: str) -> str | None:
        """The first error that the named demuxers and decoders have logged. Empties the log."""
        errors = [text.strip() for level, name, text in self.lines if level <= av.logging.ERROR and name in names]
        self.lines.clear()
        return errors[0] if errors else None


if hasattr(os, "register_at_fork"):  # a loader's worker must not inherit the lock from a thread that it lacks
    os.register_at_fork(before=Log._lock.acquire, after_in_parent=Log._lock.release, after_in_child=Log._lock.release)
