"""WAV: the sizes in its header, which FFmpeg does not check, and its PCM read without a demuxer."""

import re
import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import av
import numpy as np

from prep.audio.content import Content
from prep.audio.ffmpeg import RUN_VALUES, Irregular, Run, as_packet, decode_runs, new_decoder
from prep.audio.limits import check_format, check_length, is_placeholder
from prep.errors import ClipError, Reason

_CHUNK = struct.Struct("<4sI")
_FORMAT = struct.Struct("<HHIIHH")
_MAX_CHUNKS = 1000
_EXTENSIBLE = 0xFFFE
_GUID_TAIL = bytes.fromhex("000000001000800000aa00389b71")
# (format tag, bits): a NumPy type, or FFmpeg's decoder where NumPy has none
_ARRAYS = {(1, 8): "u1", (1, 16): "<i2", (1, 32): "<i4", (3, 32): "<f4", (3, 64): "<f8"}
_CODECS = {(1, 24): "pcm_s24le", (6, 8): "pcm_alaw", (7, 8): "pcm_mulaw"}
_PLAIN_LAYOUTS = {1: "mono", 2: "stereo"}
_HIDDEN_CODECS = (b"\x72\xf8\x1f\x4e", b"\xff\x1f\x00\xe8", b"\xfe\x7f\x01\x80")  # AC-3 and DTS that pose as PCM
_TAG_BYTES = 512  # taggers leave this much after the audio without a chunk around it


class Header(NamedTuple):
    format: bytes  # the fmt chunk
    start: int  # of the samples
    size: int | None  # in bytes; None if the writer could not go back to fill it in


class _Format(NamedTuple):
    rate: int
    channels: int
    layout: str
    frame_bytes: int
    dtype: np.dtype
    codec: str | None  # if set, it decodes the bytes


def read_header(content: Content) -> Header | None:
    head = content.read(0, 12)
    if head[:4] not in (b"RIFF", b"RF64", b"BW64") or head[8:] != b"WAVE":
        return None
    at, format_chunk, long_size = 12, b"", None
    for _ in range(_MAX_CHUNKS):
        chunk = content.read(at, 48)
        if len(chunk) < 8:
            break
        name, size = _CHUNK.unpack_from(chunk)
        if name == b"data":
            unknown = _is_unknown(size, content.size - at - 8, format_chunk)
            return Header(format_chunk, at + 8, long_size or (None if unknown else size))
        if name == b"fmt " and not format_chunk:
            format_chunk = chunk[8 : 8 + size]
        elif name == b"ds64":
            long_size = int.from_bytes(chunk[16:24], "little") % (2**64 - 1)
        at += 8 + size + size % 2
    return None


def _is_unknown(size: int, held: int, format_chunk: bytes) -> bool:
    """Programs that write to a pipe declare 0 bytes, about 2 or 4 GiB, or what they made of such a size."""
    if size == 0 or 0x7FFE0000 <= size <= 0x80000000 or size >= 0xFFFE0000:
        return True
    if size <= held or len(format_chunk) < _FORMAT.size:
        return False
    _, _, rate, _, frame_bytes, _ = _FORMAT.unpack_from(format_chunk)
    return is_placeholder(size // max(frame_bytes, 1), rate)


def find_damage(content: Content, header: Header) -> ClipError | None:
    if header.size is None:
        return None
    held = content.size - header.start
    if held < header.size:
        return ClipError(Reason.TRUNCATED, f"the header declares {header.size:,} bytes of audio; {held:,} are there")
    if held - header.size > _TAG_BYTES and not _is_metadata(content, header.start + header.size):
        return ClipError(Reason.CORRUPT, f"the header declares {header.size:,} bytes of audio, but {held:,} follow it")
    return None


def _is_metadata(content: Content, at: int) -> bool:
    """Whether the bytes from `at` on are a chunk, a tag or a sector's padding, rather than more audio."""
    tail = content.read(at, 8192)
    if tail.lstrip(b"\0").startswith((b"ID3", b"APETAGEX", b"TAG")) or (len(tail) < 8192 and not any(tail)):
        return True
    chunk = re.match(rb"\W?(?!RIFF)[\w ]{4}(.{4})", tail, re.DOTALL)  # a byte of padding may come first
    return chunk is not None and int.from_bytes(chunk[1], "little") <= content.size - at


@lru_cache(64)  # a corpus has few formats
def _read_format(chunk: bytes) -> _Format:
    if len(chunk) < _FORMAT.size:
        raise Irregular
    tag, channels, rate, _, frame_bytes, bits = _FORMAT.unpack_from(chunk)
    layout = _PLAIN_LAYOUTS.get(channels) or f"{channels} channels"
    if tag == _EXTENSIBLE and chunk[26:] == _GUID_TAIL:
        extra_bytes, valid_bits, speakers, tag = struct.unpack_from("<HHIH", chunk, 16)
        if extra_bytes < 22 or valid_bits != bits or speakers >> 18:
            raise Irregular
        if speakers.bit_count() == channels > 0:
            layout = av.AudioLayout(hex(speakers)).name
    dtype, codec = _ARRAYS.get((tag, bits)), _CODECS.get((tag, bits))
    if not (dtype or codec) or not 0 < rate < 2**31 or not 0 < frame_bytes == channels * bits // 8:
        raise Irregular
    return _Format(rate, channels, layout, frame_bytes, np.dtype(dtype or "u1"), codec)


def decode(content: Content) -> Iterator[Run]:
    """The samples of an undamaged PCM file."""
    header = read_header(content)
    if header is None or find_damage(content, header):
        raise Irregular
    rate, channels, layout, frame_bytes, dtype, codec = _read_format(header.format)
    size = content.size - header.start if header.size is None else header.size
    if size < frame_bytes or size % frame_bytes:
        raise Irregular
    check_format(rate, channels)
    check_length(size / frame_bytes / rate)
    if (channels, frame_bytes) == (2, 4) and any(map(content.read(header.start, 8192).count, _HIDDEN_CODECS)):
        raise Irregular

    step = RUN_VALUES // channels * frame_bytes
    pieces = (content.read(header.start + at, min(step, size - at)) for at in range(0, size, step))
    if codec:
        yield from decode_runs(new_decoder(codec, sample_rate=rate, layout=layout), map(as_packet, pieces))
    else:
        for piece in pieces:
            yield Run(np.frombuffer(piece, dtype).reshape(-1, channels), rate, layout)
