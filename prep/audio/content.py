"""The bytes of a recording, in memory or in a file, read by position."""

import errno
import os
from typing import BinaryIO


class Content:
    """Bytes `start` to `start + size` of a source. Several readers can share it, since it keeps no position."""

    def __init__(self, source: bytes | BinaryIO, start: int = 0, size: int | None = None) -> None:
        if size is None:
            size = len(source) if isinstance(source, bytes) else source.seek(0, os.SEEK_END)
        self._source, self._start, self.size = source, start, size

    def read(self, at: int, count: int) -> bytes:
        """`count` bytes, or fewer at the end."""
        if count > self.size - at:
            count = self.size - at
        if count <= 0:
            return b""
        at += self._start
        if isinstance(self._source, bytes):
            return self._source[at : at + count]
        self._source.seek(at)
        return self._source.read(count)

    def part(self, start: int, end: int) -> "Content":
        return Content(self._source, self._start + start, end - start)


class Cursor:
    """Content as the file that FFmpeg reads. The name's suffix tells it the formats that have no header."""

    def __init__(self, content: Content, suffix: str) -> None:
        self._content, self._at = content, 0
        self.name = "audio" + suffix

    def read(self, count: int) -> bytes:
        data = self._content.read(self._at, count)
        self._at += len(data)
        return data

    def seek(self, offset: int, whence: int) -> int:
        at = offset + (0, self._at, self._content.size)[whence]
        if at < 0:
            return -errno.EINVAL
        self._at = at
        return at

    def tell(self) -> int:
        return self._at
