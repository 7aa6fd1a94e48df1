"""MP3: its frames decoded without a demuxer, and what may lie between them."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

import av
import numpy as np

from prep.audio.content import Content
from prep.audio.ffmpeg import Irregular, Run, as_packet, decode_runs, new_decoder
from prep.audio.limits import check_length
from prep.errors import Reason
from prep.simd.jit import inline, kernel

# By the fields of a Layer III header; 0 stands for a value that is not allowed.
_KBITS = np.array(
    [
        [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0],
        [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0],
    ]
)
_RATES = np.array([[11025, 12000, 8000, 0], [0, 0, 0, 0], [22050, 24000, 16000, 0], [44100, 48000, 32000, 0]])
_MIN_FRAME_BYTES, _MAX_FRAME_BYTES = 24, 1441
_READ_BYTES = 1 << 16
_STEADY_BITS = 0xFFFE0CCF  # of a header: all but the bit rate, padding and joint stereo, which change by the frame
_DECODER_DELAY = 529
_PACKET_FRAMES = 24  # more frames at once, and their buffers fall out of the cache
_TAG = re.compile(rb"\0*(ID3[\2-\4]|APETAGEX|TAG)")


def decode(content: Content) -> Iterator[Run]:
    """The samples of a file that is one unbroken row of Layer III frames, with tags before and after it at most."""
    at = 0
    while (head := content.read(at, 192)).startswith(b"ID3"):
        at += _tag_size(head)
    header = int.from_bytes(head[:4])
    if len(head) < 192 or not _frame_bytes(header) or head[36:40] == b"VBRI":
        raise Irregular
    mpeg1, mono = header >> 19 & 1, header >> 6 & 3 == 3
    frame_samples = 576 << mpeg1

    # A first frame may be a Xing header in place of audio. It counts the frames, and the encoder's delay and padding.
    xing = head[((21, 13), (36, 21))[mpeg1][mono] :]
    declared = skipped = padding = 0
    if xing.startswith((b"Xing", b"Info")):
        flags, declared, size = (int.from_bytes(xing[i : i + 4]) for i in (4, 8, 12))
        if flags != 15 or not declared or content.size - at > size + size // 16:  # FFmpeg's test for joined files
            raise Irregular
        if xing[120:124] in (b"LAME", b"Lavf", b"Lavc"):
            delay, padding = divmod(int.from_bytes(xing[141:144]), 4096)
            skipped, padding = delay + _DECODER_DELAY, max(0, padding - _DECODER_DELAY)
        check_length(declared * frame_samples / _RATES[header >> 19 & 3, header >> 10 & 3])
        at += _frame_bytes(header)
    stop = declared * frame_samples - padding if declared else 2**62

    frame_counts: list[int] = []  # one for each read
    done = 0
    for run in decode_runs(new_decoder("mp3float"), _cut_packets(content, at, frame_counts)):
        if len(kept := run.samples[max(0, skipped - done) : max(0, stop - done)]):
            yield Run(kept, run.rate, run.layout)
        done += len(run.samples)
    frames = sum(frame_counts)
    if done != frames * frame_samples or declared not in (0, frames) or min(done, stop) <= skipped:
        raise Irregular


def _cut_packets(content: Content, at: int, frame_counts: list[int]) -> Iterator[av.Packet]:
    header, ends = int.from_bytes(content.read(at, 4)), np.zeros(_READ_BYTES // _MIN_FRAME_BYTES + 1, np.int64)
    while frames := _find_frames(np.frombuffer(data := content.read(at, _READ_BYTES), np.uint8), header, ends):
        frame_counts.append(frames)
        cuts = [*ends[:frames:_PACKET_FRAMES].tolist(), int(ends[frames])]
        for start, end in pairwise(cuts):
            yield as_packet(data[start:end])
        at += cuts[-1]
    if sum(frame_counts) < 4 or (data and not (len(data) == 128 and data.startswith(b"TAG"))):
        raise Irregular  # FFmpeg needs a few frames to know the format


def without_tags(
    packets: Iterator[av.Packet], content: Content, note: Callable[[Reason, str], None], links: list[Content]
) -> Iterator[av.Packet]:
    """Drop the tags between joined files and after the last frame, which FFmpeg takes for broken frames.

    Where FFmpeg finds a false frame inside a tag, the packets end, and the rest of the file is added to `links`.
    """
    junk_at = None
    for packet in packets:
        at, data = packet.pos or 0, bytes(packet)
        if data[:1] == b"\xff" and data[1:2] >= b"\xe0":
            if junk_at is not None:
                note(Reason.CORRUPT, f"no MP3 frame at byte {junk_at:,}")
            if len(data) < max(4, _frame_bytes(int.from_bytes(data[:4]))):
                note(Reason.TRUNCATED, "the file ends inside an MP3 frame")
        elif tag := _TAG.match(data):
            end = at + tag.start(1)
            while size := _tag_size(content.read(end, 32)):
                end += size
            if at + len(data) == end + _frame_bytes(int.from_bytes(content.read(end, 4))):
                continue  # the tags and one frame, which the ffmpeg command skips too
            if content.size - end > _MAX_FRAME_BYTES:
                links.append(content.part(end, content.size))
            return
        elif data:
            junk_at = at  # harmless unless frames follow
            if data[0] or not any(data):
                continue
        yield packet


def _tag_size(head: bytes) -> int:
    """The bytes in the ID3 or APE tag that `head` starts with; 0 if it starts with none."""
    head = head.ljust(32, b"\0")
    if head.startswith(b"ID3"):
        return (20 if head[5] & 16 else 10) + (head[6] << 21 | head[7] << 14 | head[8] << 7 | head[9])
    if head.startswith(b"APETAGEX"):
        return 32 + (int.from_bytes(head[12:16], "little") if head[23] & 32 else 0)
    return 128 if head.startswith(b"TAG") else 0


@inline
def _frame_bytes(header: int) -> int:
    """The size of the frame that starts with these 32 bits; 0 unless it is Layer III."""
    mpeg1 = header >> 19 & 1
    rate, kbits = _RATES[header >> 19 & 3, header >> 10 & 3], _KBITS[mpeg1, header >> 12 & 15]
    if header & 0xFFE60000 != 0xFFE20000 or not rate or not kbits:
        return 0
    return int((72_000 << mpeg1) * kbits // rate + (header >> 9 & 1))


@kernel("int64(uint8[::1], int64, int64[::1])")
def _find_frames(data: np.ndarray, first_header: int, ends: np.ndarray) -> int:
    """Count the whole frames like the first at the start of `data`, and put where each ends in ends[1:]."""
    count = at = 0
    while count + 1 < len(ends) and at + 4 <= len(data):
        header = 0
        for i in range(4):
            header = header << 8 | int(data[at + i])
        size = _frame_bytes(header)
        if not size or at + size > len(data) or (header ^ first_header) & _STEADY_BITS:
            break
        at, count = at + size, count + 1
        ends[count] = at
    return count
