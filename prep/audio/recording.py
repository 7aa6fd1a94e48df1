"""A recording's bytes -> blocks of mono int16 at one rate: decode, downmix, resample."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from prep.audio import flac, mp3, opus, wav
from prep.audio.content import Content
from prep.audio.ffmpeg import Irregular, Run
from prep.audio.general import Demuxer
from prep.audio.limits import check_format, check_length
from prep.audio.mono import Converter
from prep.errors import ClipError, Reason
from prep.locations import absolute, locate, redact

if TYPE_CHECKING:
    from prep.spec import Spec

_BLOCK_SAMPLES = 1 << 20  # 65 s at 16 kHz
# By a file's first byte. Each gives the general route's samples, or raises Irregular before it would differ.
_DIRECT_ROUTES = {b"R": wav.decode, b"f": flac.decode, b"O": opus.decode, b"I": mp3.decode, b"\xff": mp3.decode}


class Recording:
    """The samples of one file, from its bytes or from a seekable binary file.

    `source_rate`, `source_channels` and `stream_index` are known once the first block is out, `damage` after the last.
    """

    def __init__(self, source: bytes | BinaryIO, sample_rate: int, channel: int | None, suffix: str = "") -> None:
        self._source, self._sample_rate, self._channel, self._suffix = source, sample_rate, channel, suffix
        self.source_rate = self.source_channels = self.stream_index = 0
        self.damage: ClipError | None = None

    def blocks(self) -> Iterator[np.ndarray]:
        """At least one int16 block, each the caller's to keep. Raises ClipError if nothing decodes or past a limit."""
        convert, runs = Converter(self._sample_rate, self._channel), self._runs()
        run = next(runs, None)
        pieces, held, duration_s = [], 0, 0.0
        while run:
            count, channels = run.samples.shape
            check_format(run.rate, channels)
            if not duration_s:
                self.source_rate, self.source_channels = run.rate, channels
            check_length(duration_s := duration_s + count / run.rate)
            following = next(runs, None)
            pieces.append(convert(run, following is None or not following.continues(run)))
            held += len(pieces[-1])
            if held >= _BLOCK_SAMPLES or following is None:
                yield pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
                pieces, held = [], 0
            run = following
        self.damage = self.damage or convert.find_damage()

    def _runs(self) -> Iterator[Run]:
        """A direct route as far as it goes, and the general one from there."""
        content = Content(self._source)
        if not content.size:
            raise ClipError(Reason.EMPTY, "the file has no bytes")
        done = 0
        if decode := _DIRECT_ROUTES.get(content.read(0, 1)):
            try:
                for run in decode(content):
                    done += len(run.samples)
                    yield run
                return
            except Irregular:
                pass
        demuxer = Demuxer(content, self._suffix)
        for run in demuxer.runs():
            self.stream_index = demuxer.stream_index
            if done < len(run.samples):
                yield run._replace(samples=run.samples[done:]) if done else run
            done = max(0, done - len(run.samples))
        self.damage = demuxer.damage


def load_audio(source: str | os.PathLike[str] | bytes, spec: "Spec") -> np.ndarray:
    """Decode a path, a URL or a file's bytes to 1-D float32 in [-1, 1] at the spec's rate.

    Raises ClipError, which names the file, where a build would reject it as unreadable or damaged.
    """
    if isinstance(source, bytes):
        return _load(Recording(source, spec.sample_rate, spec.channel))
    name = redact(str(source))
    try:
        path = locate(absolute(source))
        with path.open("rb") as file:
            return _load(Recording(file, spec.sample_rate, spec.channel, path.suffix))
    except ClipError as error:
        raise ClipError(error.reason, f"{name}: {error.detail}") from None
    except FileNotFoundError:
        raise ClipError(Reason.MISSING, f"{name}: no such file") from None
    except OSError as error:
        raise ClipError(Reason.IO_ERROR, f"{name}: {redact(error.strerror or str(error))}") from None


def _load(recording: Recording) -> np.ndarray:
    blocks = list(recording.blocks())
    if recording.damage:
        raise recording.damage
    samples = np.concatenate(blocks, dtype=np.float32)
    samples *= np.float32(1 / 32768)
    return samples
