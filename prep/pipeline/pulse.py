"""A few shared bytes through which a child process shows its parent which clip it is on, and that it moves."""

import mmap
import os

_CLIP, _BEATS, _WATCHED = range(3)
_SIZE = 24


class Pulse:
    """Shared memory costs a clip a fraction of a microsecond, where a message would wake the parent each time."""

    def __init__(self, descriptor: int) -> None:
        os.ftruncate(descriptor, _SIZE)
        self._words = memoryview(mmap.mmap(descriptor, _SIZE)).cast("q")

    def watch(self, clip: int) -> None:
        self._words[_CLIP] = clip
        self.beat()

    def beat(self) -> None:
        self._words[_BEATS] += 1
        self._words[_WATCHED] = 1

    def excuse(self) -> None:
        """Count as moving, without being any further."""
        self._words[_BEATS] += 1

    def rest(self) -> None:
        """Until the next beat, a crash or a pause is not the clip's doing."""
        self._words[_WATCHED] = 0

    @property
    def clip(self) -> int | None:
        return self._words[_CLIP] if self._words[_WATCHED] else None

    @property
    def beats(self) -> int:
        return self._words[_BEATS]
