"""Ogg: its pages, which show a cut that FFmpeg does not report."""

import struct
import zlib
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from prep.audio.content import Content
from prep.errors import ClipError, Reason

CONTINUED, FIRST, LAST = 1, 2, 4  # a page's flags
_HEADER = struct.Struct("<5xBqIIIB")
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Page(NamedTuple):
    start: int
    end: int
    flags: int
    position: int  # in samples, where the last packet that ends on this page ends
    stream: int
    number: int
    lacing: bytes  # the size of each piece of the body; a piece under 255 bytes ends a packet

    def read_body(self, content: Content) -> bytes | None:
        """None if the checksum is wrong. Ogg's CRC is zlib's with the bits in reverse order and none inverted."""
        page = content.read(self.start, self.end - self.start)
        mirrored = page.translate(_MIRRORED)
        checksum = zlib.crc32(mirrored[26:], zlib.crc32(mirrored[:22] + bytes(4), 0xFFFFFFFF)) ^ 0xFFFFFFFF
        return page[_HEADER.size + len(self.lacing) :] if checksum == int.from_bytes(mirrored[22:26]) else None


def read_pages(content: Content) -> Iterator[Page]:
    """The pages up to the first thing that is not a whole page."""
    at = 0
    while len(head := content.read(at, _HEADER.size + 255)) >= _HEADER.size and head.startswith(b"OggS\0"):
        flags, position, stream, number, _, pieces = _HEADER.unpack_from(head)
        lacing = head[_HEADER.size : _HEADER.size + pieces]
        start, at = at, at + _HEADER.size + pieces + sum(lacing)
        if at > content.size:
            return
        yield Page(start, at, flags, position, stream, number, lacing)


def split_chain(content: Content) -> tuple[list[Content], ClipError | None]:
    """The files that were joined to make this one (FFmpeg stops where they differ in rate), and any damage."""
    end, starts, damage, in_headers = 0, [], None, False
    next_number: dict[int, int] = {}  # of each stream that has not ended
    for page in read_pages(content):
        if page.flags & FIRST and not in_headers:
            starts.append(page.start)
        if page.number != next_number.get(page.stream, page.number):
            damage = damage or ClipError(Reason.CORRUPT, f"Ogg pages are missing before byte {page.start:,}")
        next_number[page.stream] = page.number + 1
        if page.flags & LAST:
            del next_number[page.stream]
        end, in_headers = page.end, bool(page.flags & FIRST)
    rest = content.read(end, 4)
    if next_number and not b"OggS".startswith(rest):
        damage = damage or ClipError(Reason.CORRUPT, f"no Ogg page at byte {end:,}")
    if next_number or rest == b"OggS":
        damage = damage or ClipError(Reason.TRUNCATED, "the Ogg stream stops before the page that marks its end")
    return [content.part(*span) for span in pairwise([0, *starts[1:], content.size])], damage
