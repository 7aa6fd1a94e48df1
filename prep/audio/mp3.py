"""MP3: what lies between its frames, and its frames decoded without a demuxer."""

import re
from collections.abc import Callable, Iterator

import av

from prep.audio.content import Content
from prep.errors import Reason

_LOW_KBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_HIGH_KBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
# Layer III: the second and third byte of a header -> the frame's size in bytes.
_FRAME_BYTES = {
    (0xE2 | version << 3 | unprotected) << 8 | (speed + 1) << 4 | clock << 2 | padded << 1 | private: (
        (144_000 if version == 3 else 72_000) * kbits // (rate // divisor) + padded
    )
    for version, divisor in ((3, 1), (2, 2), (0, 4))
    for speed, kbits in enumerate(_HIGH_KBITS if version == 3 else _LOW_KBITS)
    for clock, rate in enumerate((44100, 48000, 32000))
    for unprotected in (0, 1)
    for padded in (0, 1)
    for private in (0, 1)
}
_TAG = re.compile(rb"ID3[\2-\4]|APETAGEX|LYRICSBEGIN|TAG")


def tag_size(head: bytes) -> int:
    """The size of the ID3 or APE tag that starts with these 32 bytes; 0 if there is none."""
    if head.startswith(b"ID3") and len(head) >= 10:
        return (
            10
            + (head[5] & 16 and 10)
            + sum((byte & 127) << shift for byte, shift in zip(head[6:], (21, 14, 7, 0), strict=False))
        )
    if head.startswith(b"APETAGEX") and len(head) >= 24:
        return 32 + (head[23] & 32 and int.from_bytes(head[12:16], "little"))
    return 128 if head.startswith(b"TAG") else 0


def without_tags(
    packets: Iterator[av.Packet], content: Content, note: Callable[[Reason, str], None]
) -> Iterator[av.Packet]:
    """Drop the tags between joined files and after the last frame, which FFmpeg takes for broken frames."""
    tags_end, junk_at = 0, None
    for packet in packets:
        at, data = packet.pos or 0, bytes(packet)
        if data and at < tags_end:
            continue
        if data[:1] == b"\xff" and data[1:2] >= b"\xe0":
            if junk_at is not None:
                note(Reason.CORRUPT, f"no MP3 frame at byte {junk_at:,}")
            if len(data) < _FRAME_BYTES.get(int.from_bytes(data[1:3]), 4):
                note(Reason.TRUNCATED, "the file ends inside an MP3 frame")
        elif _TAG.match(data.lstrip(b"\0")):
            tags_end = at + len(data) - len(data.lstrip(b"\0"))
            while size := tag_size(content.read(tags_end, 32)):
                tags_end += size
            continue
        elif data:
            junk_at = at  # harmless unless frames follow
            if data[0] or not any(data):
                continue
        yield packet
