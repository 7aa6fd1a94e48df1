"""Part of a file as a file of its own, whose every fault is an OSError without a secret in it."""

import io
import os
from typing import Any, BinaryIO

from prep.locations import as_os_error


class Window(io.RawIOBase):
    def __init__(self, file: BinaryIO, start: int, size: int, owns_file: bool = False) -> None:
        self._file, self._start, self._size, self._owns_file = file, start, size, owns_file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._size - self._position)
        with as_os_error():
            self._file.seek(self._start + self._position)
            data = self._file.read(left if size < 0 else min(size, left))
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if self._owns_file:
            self._file.close()
        super().close()
