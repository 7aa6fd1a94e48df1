"""A shortcut to one row's features in Parquet: read its page, and not its whole row group.

pyarrow reads nothing smaller than a row group, which takes 4,100 us for a 12 s clip of a shuffled epoch; lhotse's
lilcom store takes 510 and this 60. It knows only the pages that `ShardWriter` has pyarrow make for features. The
reader asks pyarrow for any others, and checks every row against its hash either way.
"""

import re
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyarrow as pa

Fetch = Callable[[int, int], np.ndarray]  # the bytes of a file from one offset up to another, as uint8

_INTEGER = rb"\x15([\x80-\xff]{0,4}[\x00-\x7f])"  # the next field of a struct, in Thrift's compact protocol
# Type 0 (a version 1 data page), two sizes, a CRC; a count, three encodings and no statistics.
_HEADER = re.compile(rb"\x15\x00%s\x1c%s(?:\x1c\x00)?\x00\x00" % (_INTEGER * 3, _INTEGER * 4))
_HEADER_BYTES = 64
_PLAIN, _BYTE_STREAM_SPLIT = 0, 9


def _natural(varint: bytes) -> int:
    """A zigzag integer that is not negative."""
    value = 0
    for byte in reversed(varint):
        value = value << 7 | byte & 0x7F
    return value >> 1


@lru_cache(1)  # short clips share a page
def _unpacked(fetch: Fetch, start: int, stop: int, size: int, compression: str) -> np.ndarray:
    return np.frombuffer(pa.decompress(fetch(start, stop), size, compression), np.uint8)


class Pages:
    """The pages of one column chunk of floats without nulls. Each ends with its values."""

    def __init__(self, table: list[tuple[int, ...]], compression: str) -> None:
        self._table, self._compression = np.array(table, np.int64), compression

    @classmethod
    def find(cls, fetch: Fetch, start: int, end: int, compression: str) -> "Pages | None":
        """The pages between two offsets, or None if any is of another kind."""
        table: list[tuple[int, ...]] = []
        seen = 0
        while start < end:
            header = _HEADER.match(fetch(start, min(start + _HEADER_BYTES, end)).tobytes())
            if header is None:
                return None
            size, packed_size, count, encoding = map(_natural, header.group(1, 2, 4, 5))
            if encoding != _PLAIN and (encoding != _BYTE_STREAM_SPLIT or compression == "UNCOMPRESSED"):
                return None
            start += header.end() + packed_size
            table.append((seen, seen + count, start - packed_size, start, size, encoding))
            seen += count
        return cls(table, compression) if table and start == end else None

    def read(self, fetch: Fetch, first: int, count: int, width: int) -> np.ndarray | None:
        """The bytes of `count` values from number `first` on, or None if they are not all in one page."""
        begin, end, start, stop, size, encoding = self._table[self._table[:, 0].searchsorted(first + 1) - 1].tolist()
        if first + count > end or (end - begin) * width > size:
            return None
        from_end = (end - first) * width
        if self._compression == "UNCOMPRESSED":
            return fetch(stop - from_end, stop - from_end + count * width)
        page = _unpacked(fetch, start, stop, size, self._compression)
        if encoding == _PLAIN:
            return page[-from_end:][: count * width].copy()
        values = np.empty((count, width), np.uint8)
        for byte, stream in enumerate(page[(begin - end) * width :].reshape(width, -1)):
            values[:, byte] = stream[first - begin :][:count]  # NumPy's own transposition is several times as slow
        return values.reshape(-1)
