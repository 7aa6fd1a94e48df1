"""Decoded samples that can be sliced in any order, in bounded memory."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

BLOCK_SAMPLES = 1 << 23  # 8.7 min at 16 kHz: anything longer goes to a temporary file and is read in blocks


class Spool:
    """All of a stream of int16 blocks.

    A recording's length and damage are known only at its end, and no row may be written before that.
    """

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._file: IO[bytes] | None = None
        self.length = 0
        held = []
        for block in blocks:
            self.length += len(block)
            held.append(block)
            if self.length > BLOCK_SAMPLES:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
                self._file.writelines(block.data for block in held)
                held = []
        self._samples = held[0] if len(held) == 1 else np.concatenate([np.empty(0, np.int16), *held])

    def __del__(self) -> None:
        if self._file:
            self._file.close()

    def read(self, start: int, end: int) -> np.ndarray:
        if self._file is None:
            return self._samples[start:end]
        samples = np.empty(end - start, np.int16)
        self._file.seek(2 * start)
        self._file.readinto(samples.data)  # type: ignore[attr-defined]
        return samples

    def blocks(self, start: int, end: int) -> Iterator[np.ndarray]:
        return (self.read(first, min(first + BLOCK_SAMPLES, end)) for first in range(start, end, BLOCK_SAMPLES))
