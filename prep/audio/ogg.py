"""Ogg: its pages, which show a cut that FFmpeg does not report."""

import struct
from itertools import pairwise

from prep.audio.content import Content
from prep.errors import ClipError, Reason

_PAGE = struct.Struct("<4sxBqIIIB")  # magic, flags, position in samples, stream, page number, checksum, segments
_FIRST, _LAST = 2, 4


def split_chain(content: Content) -> tuple[list[Content], ClipError | None]:
    """The files that were joined to make this one (FFmpeg stops where they differ in rate), and any damage."""
    at, starts, damage = 0, [], None
    next_page: dict[int, int] = {}  # of each stream that has not ended
    in_headers = False
    while len(head := content.read(at, _PAGE.size + 255)) >= _PAGE.size:
        magic, flags, _, stream, number, _, segments = _PAGE.unpack_from(head)
        end = at + _PAGE.size + segments + sum(head[_PAGE.size : _PAGE.size + segments])
        if magic != b"OggS" and next_page:
            damage = damage or ClipError(Reason.CORRUPT, f"no Ogg page at byte {at:,}")
        if magic != b"OggS" or end > content.size:
            break
        if flags & _FIRST and not in_headers:
            starts.append(at)
        in_headers = bool(flags & _FIRST)
        if number != next_page.get(stream, number):
            damage = damage or ClipError(Reason.CORRUPT, f"Ogg pages are missing before byte {at:,}")
        next_page[stream] = number + 1
        if flags & _LAST:
            del next_page[stream]
        at = end
    if next_page or head.startswith(b"OggS"):
        damage = damage or ClipError(Reason.TRUNCATED, "the Ogg stream stops before its last page")
    return [content.part(start, end) for start, end in pairwise([0, *starts[1:], content.size])], damage
