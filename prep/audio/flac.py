"""FLAC decoded without a demuxer: FFmpeg's decoder finds the frames in a packet, and checks each one's checksum."""

import re
from collections.abc import Iterator

import numpy as np

from prep.audio.content import Content
from prep.audio.ffmpeg import Irregular, Run, as_packet, decode_runs, new_decoder
from prep.audio.limits import check_length, is_placeholder
from prep.simd.jit import kernel
from prep.simd.lanes import pointer

_HARMLESS_BLOCKS = {1, 2, 3, 4, 6}  # padding, application, seek table, tags, picture
_PACKET_BYTES = 1 << 15  # more at once, and the frames' buffers fall out of the cache
_MAX_FRAME_BYTES = 1 << 16
_MAX_PACKET_VALUES = 1 << 22  # silence takes a few bytes a frame, so that a small packet can expand hugely


def decode(content: Content) -> Iterator[Run]:
    """The samples of an undamaged file."""
    head = content.read(0, 42)
    if len(head) < 42 or head[:8] not in (b"fLaC\0\0\0\x22", b"fLaC\x80\0\0\x22"):
        raise Irregular
    fields = int.from_bytes(head[18:26])
    rate, channels, declared = fields >> 44, (fields >> 41 & 7) + 1, fields & (2**36 - 1)
    if not rate or is_placeholder(declared, rate):
        raise Irregular
    check_length(declared / rate)

    frame_values = int.from_bytes(head[10:12]) * channels  # the decoder refuses larger frames
    packets = _cut_packets(content, _skip_metadata(content), frame_values)
    count = 0
    for run in decode_runs(new_decoder("flac", extradata=head[8:]), map(as_packet, packets)):
        count += len(run.samples)
        if run.rate != rate or count > declared > 0:
            raise Irregular
        yield run
    if count < max(declared, 1):
        raise Irregular


def _skip_metadata(content: Content) -> int:
    at, block = 42, content.read(4, 4)
    while block[0] < 128:  # the top bit marks the last block
        block = content.read(at, 4)
        if len(block) < 4 or block[0] & 127 not in _HARMLESS_BLOCKS:
            raise Irregular
        at += 4 + int.from_bytes(block[1:])
    return at


def _cut_packets(content: Content, at: int, frame_values: int) -> Iterator[bytes]:
    """Cut where four bytes look like the first frame's header. A wrong cut is rare, and fails a checksum."""
    head = content.read(at, 4)
    if len(head) < 4:
        raise Irregular
    modes = [mode << 4 | head[3] & 15 for mode in {head[3] >> 4, 1, 8, 9, 10}]  # stereo is coded in four ways
    header = re.compile(re.escape(head[:3]) + b"[" + re.escape(bytes(modes)) + b"]")
    while data := content.read(at, _PACKET_BYTES + _MAX_FRAME_BYTES):
        if cut := header.search(data, _PACKET_BYTES):
            data = data[: cut.start()]
        elif at + len(data) < content.size:
            raise Irregular
        if _count_syncs(np.frombuffer(data, np.uint8)) * frame_values > _MAX_PACKET_VALUES:
            raise Irregular
        at += len(data)
        yield data


@kernel("int64(uint8[::1])")
def _count_syncs(data: np.ndarray) -> int:
    """An upper bound on the frames in `data`."""
    count, byte = 0, pointer(data, 0)
    for i in range(len(data) - 1):
        count += (byte[i] == 0xFF) & (byte[i + 1] | 1 == 0xF9)
    return count
