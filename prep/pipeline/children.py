"""Run parts in child processes, and find the clip that crashes or hangs one."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from multiprocessing.connection import Pipe
from typing import TYPE_CHECKING

from prep.errors import ClipError, PrepError, Reason
from prep.pipeline.pulse import Pulse

if TYPE_CHECKING:
    from prep.pipeline.task import Tally, Task

_POLL_S = 0.25
# A fault in the decoder repeats at once. Any other signal came from outside, often for want of memory.
_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE}
_TRIES_AFTER_FAULT, _TRIES_AFTER_KILL = 2, 4
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # Keep freed memory for the next clip. Dask's nanny sets a trim threshold of 64 KiB, under which page faults
    # cost more than the kernel.
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


class _Lost(Exception):
    def __init__(self, clip: int | None, verdict: ClipError, tries: int) -> None:
        self.clip, self.verdict, self.tries = clip, verdict, tries


class _Child:
    """A plain subprocess: it needs no `__main__` guard in the user's script, and Dask's daemon workers may start it."""

    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        self._lifeline, their_lifeline = Pipe()
        with theirs, their_lifeline, tempfile.TemporaryFile() as shared:
            self._pulse = Pulse(shared.fileno())
            descriptors = [theirs.fileno(), their_lifeline.fileno(), shared.fileno()]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "prep.pipeline.child", *map(str, descriptors)],
                env=os.environ | ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=descriptors,
                start_new_session=True,  # Ctrl-C is for the driver
            )

    def run(self, task: "Task") -> "Tally | Exception":
        try:
            self._connection.send(task)
            beats, still_s = -1, 0.0
            while not self._connection.poll(_POLL_S):
                # Polls are counted rather than timed, so that a suspended laptop blames no clip.
                clip = self._pulse.clip
                still_s = still_s + _POLL_S if clip is not None and self._pulse.beats == beats else 0.0
                beats = self._pulse.beats
                if still_s >= task.recipe.timeout_s:
                    detail = f"reading or decoding made no progress for {task.recipe.timeout_s:g} s (--timeout)"
                    raise _Lost(clip, ClipError(Reason.TIMEOUT, detail), tries=1)
            return self._connection.recv()
        except (EOFError, OSError):
            status = self._process.wait()
        ending = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exit status {status}"
        tries = _TRIES_AFTER_FAULT if -status in _FAULTS else _TRIES_AFTER_KILL
        raise _Lost(
            self._pulse.clip, ClipError(Reason.CRASHED, f"its process ended {tries} times with {ending}"), tries
        )

    def kill(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):  # it has just ended
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._connection.close()
        self._lifeline.close()


class Children:
    """One child for each thread that calls `run` at a time, kept between parts."""

    def __init__(self) -> None:
        self._idle: list[_Child] = []
        self._busy: set[_Child] = set()
        self._lock = threading.Lock()
        self._closed = False

    def warm_up(self, count: int) -> None:
        """Let children load their libraries while the caller reads the corpus."""
        self._idle += [_Child() for _ in range(count)]

    def run(self, task: "Task") -> "Tally":
        losses: Counter[int | None] = Counter()
        while True:
            try:
                result = self._run_once(task)
            except _Lost as lost:
                losses[lost.clip] += 1
                if losses[lost.clip] < lost.tries:
                    continue
                if lost.clip is None or lost.clip in task.verdicts:
                    raise PrepError(
                        f"part {task.part} failed, and no clip is the cause: {lost.verdict.detail}"
                    ) from None
                task.verdicts[lost.clip] = lost.verdict
                continue
            if isinstance(result, Exception):
                raise result
            return result

    def _run_once(self, task: "Task") -> "Tally | Exception":
        with self._lock:
            if self._closed:
                raise PrepError("the build was stopped")
            child = self._idle.pop() if self._idle else _Child()
            self._busy.add(child)
        result = None
        try:
            result = child.run(task)
            return result
        finally:
            with self._lock:
                self._busy.remove(child)
                if result is None or self._closed:
                    child.close()
                else:
                    self._idle.append(child)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for child in [*self._busy, *self._idle]:
                child.kill()
            for child in self._idle:
                child.close()
            self._idle.clear()
