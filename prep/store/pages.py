"""Find and unpack the pages that hold a few rows of a Parquet column, without decoding their whole row group.

pyarrow reads nothing smaller than a row group, and spends most of that time on the list structure, which `num_frames`
already gives. This knows only the pages that `ShardWriter` makes for features; the reader asks pyarrow for any others,
and checks every row against its hash either way.
"""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa

Fetch = Callable[[int, int], bytes]  # the bytes of a file from one offset up to another

_INTEGER = rb"\x15([\x80-\xff]{0,4}[\x00-\x7f])"  # the next field of a struct, in Thrift's compact protocol
# Type 0 (a version 1 data page), two sizes, a CRC; a count, three encodings and no statistics.
_HEADER = re.compile(rb"\x15\x00%s\x1c%s(?:\x1c\x00)?\x00\x00" % (_INTEGER * 3, _INTEGER * 4))
_HEADER_BYTES = 64
_PLAIN, _BYTE_STREAM_SPLIT = 0, 9
_PAGES_A_FETCH = 32  # one request for an ordinary clip, and no second copy of a long one


def _natural(varint: bytes) -> int:
    """A zigzag integer that is not negative."""
    value = 0
    for byte in reversed(varint):
        value = value << 7 | byte & 0x7F
    return value >> 1


class Pages:
    """The pages of one column chunk of floats without nulls. In each, the values follow the list structure."""

    def __init__(self, table: list[tuple[int, ...]], codec: str | None) -> None:
        self._table, self._codec = np.array(table, np.int64), codec

    @classmethod
    def find(cls, fetch: Fetch, start: int, end: int, compression: str) -> "Pages | None":
        """The pages between two offsets, or None if any is of another kind."""
        table: list[tuple[int, ...]] = []
        seen = 0
        while start < end:
            header = _HEADER.match(fetch(start, min(start + _HEADER_BYTES, end)))
            if header is None:
                return None
            size, packed_size, count, encoding = map(_natural, header.group(1, 2, 4, 5))
            if encoding not in (_PLAIN, _BYTE_STREAM_SPLIT):
                return None
            start += header.end() + packed_size
            table.append((seen, seen + count, start - packed_size, start, size, encoding))
            seen += count
        return cls(table, None if compression == "UNCOMPRESSED" else compression) if table and start == end else None

    def read(self, fetch: Fetch, first: int, out: np.ndarray) -> None:
        """Fill the flat array `out` with the values from number `first` on."""
        last, width = first + len(out), out.itemsize
        low, high = self._table[:, 0].searchsorted((first + 1, last))
        for number in range(low - 1, high, _PAGES_A_FETCH):
            pages = self._table[number : min(number + _PAGES_A_FETCH, high)].tolist()
            origin = pages[0][2]
            content = memoryview(fetch(origin, pages[-1][3]))
            for begin, end, start, stop, size, encoding in pages:
                page = content[start - origin : stop - origin]
                if self._codec:
                    page = pa.decompress(page, size, self._codec)
                values = np.frombuffer(page, np.uint8)[size - (end - begin) * width :]
                wanted = slice(max(first - begin, 0), min(last, end) - begin)
                target = out[max(begin - first, 0) : end - first].view(np.uint8).reshape(-1, width)
                if encoding == _PLAIN:
                    target[:] = values.reshape(-1, width)[wanted]
                else:  # a byte at a time: NumPy's own transposition is four times as slow
                    for byte, stream in enumerate(values.reshape(width, -1)):
                        target[:, byte] = stream[wanted]
