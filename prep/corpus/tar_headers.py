"""Where a tar's members lie. With `tarfile`, planning took 78 us a sample, five times as long as for a folder."""

import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

_BLOCK = 512
_FIELDS = struct.Struct("100s24x12s12x8sc100x6s82x155s12x")  # name, size, checksum, type, magic, prefix
_END_MARK = bytes(_BLOCK)
_MAX_EXTENSION_BYTES = 1 << 20
_MAX_PADDING_BYTES = 2 << 20
REGULAR_TYPES = (b"0", b"\0", b"7")
_PAX, _GNU_LONG_NAME, _GNU_LONG_LINK, _PAX_GLOBAL, _DIRECTORY = b"x", b"L", b"K", b"g", b"5"


class DamagedTar(Exception):
    """The tar stops making sense at byte `args[0]`, before its end mark."""


def scan(file: BinaryIO) -> Iterator[tuple[bytes, bytes, int, int]]:
    """The name, type, offset and size of each member but folders, in ustar, PAX and GNU tars.

    At each yield, `file` stands at the member's first byte.
    """
    at = 0
    extended: dict[bytes, bytes] = {}
    while True:
        file.seek(at)
        header = file.read(_BLOCK)
        if header == _END_MARK:
            at = _next_tar(file, at)
            if not at:
                return
            continue
        try:
            name, kind, size = _parse(header)
            if kind in (_PAX, _GNU_LONG_NAME):
                extended |= _extension(kind, file, size)
            elif extended and kind not in (_GNU_LONG_LINK, _PAX_GLOBAL):
                name, size = extended.get(b"path", name), int(extended.get(b"size", size))
                kind = b"S" if b"GNU.sparse.name" in extended else kind
                name, extended = extended.get(b"GNU.sparse.name", name), {}
        except (ValueError, struct.error):
            raise DamagedTar(at) from None
        if size < 0:
            raise DamagedTar(at)
        if kind not in (_PAX, _GNU_LONG_NAME, _GNU_LONG_LINK, _PAX_GLOBAL, _DIRECTORY):
            yield name, kind, at + _BLOCK, size
        at += _BLOCK + (0 if kind in b"125" else -(-size // _BLOCK) * _BLOCK)  # links and folders have no content


def _parse(header: bytes) -> tuple[bytes, bytes, int]:
    name, size, checksum, kind, magic, prefix = _FIELDS.unpack(header)
    # The checksum is the sum of the bytes, with its own as spaces. Adler-32's low half is 1 + that sum, mod 65521.
    if (zlib.adler32(header) % 65536 - 1 - sum(checksum) + 8 * 32 - int(checksum.strip(b" \0"), 8)) % 65521:
        raise ValueError
    name = name.partition(b"\0")[0]
    if prefix[0] and magic == b"ustar\0":
        name = prefix.partition(b"\0")[0] + b"/" + name
    return name, kind, int.from_bytes(size[1:]) if size[0] == 0x80 else int(size.strip(b" \0") or b"0", 8)


def _extension(kind: bytes, file: BinaryIO, size: int) -> dict[bytes, bytes]:
    """What a header of this kind says about the next member. PAX has records of "length key=value\\n"."""
    if not 0 <= size <= _MAX_EXTENSION_BYTES:
        raise ValueError
    data, records, at = file.read(size), {}, 0
    if kind == _GNU_LONG_NAME:
        return {b"path": data.partition(b"\0")[0]}
    is_needed = b"path=" in data or b"size=" in data  # most hold only a time
    while at < len(data) and is_needed:
        space = data.index(b" ", at)
        at += max(int(data[at:space]), space - at + 1)
        key, _, records[key] = data[space + 1 : at - 1].partition(b"=")
    return records


def _next_tar(file: BinaryIO, end_mark_at: int) -> int:
    """Where more follows the zeros that end a tar, as in `cat a.tar b.tar`; 0 if nothing does."""
    at = end_mark_at + _BLOCK
    while data := file.read(32 * _BLOCK):
        if rest := data.lstrip(b"\0"):
            return at + (len(data) - len(rest)) // _BLOCK * _BLOCK
        at += len(data)
        if at > end_mark_at + _MAX_PADDING_BYTES:  # a download that never filled its file
            raise DamagedTar(end_mark_at)
    return 0
