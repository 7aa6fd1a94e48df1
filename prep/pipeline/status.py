"""How far a build has come. It is kept on disk, where `prep info` finds it whoever drives the build."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import msgspec

from prep.errors import PrepError
from prep.locations import redact
from prep.pipeline.lock import is_held
from prep.pipeline.task import Tally
from prep.store.folder import Folder, read_if_present

_SAVE_EVERY_S = 1.0


class Cancelled(PrepError):
    """Someone asked a detached job to stop."""


class Status(msgspec.Struct, kw_only=True):
    state: Literal["queued", "running", "restarting", "interrupted", "cancelled", "failed"]
    spec_fingerprint: str
    detached: bool = False
    error: str | None = None
    parts: int = 0
    parts_done: int = 0
    share_done: float = 0.0  # by estimated size
    stored: int = 0
    rejected: int = 0
    duration_s: float = 0.0
    speed: float = 0.0  # seconds of audio a second, in this run
    left_s: float | None = None


def save_status(folder: Folder, status: Status) -> None:
    with suppress(OSError):  # on a full disk the failure that matters is the shard's
        folder.write(folder.status, msgspec.json.encode(status))


def read_status(folder: Folder) -> Status | None:
    """The status of the last build, unless it finished."""
    held = is_held(folder)  # first: a build that ends removes its status and then frees the lock
    try:
        status = msgspec.json.decode(read_if_present(folder.status) or b"", type=Status)
    except msgspec.DecodeError:
        return None
    if status.state == "running" and not held and not is_held(folder):
        status.state = "restarting" if status.detached else "interrupted"
    return status


def ended_by(status: Status, error: BaseException) -> Status:
    if isinstance(error, Cancelled | KeyboardInterrupt):
        return msgspec.structs.replace(status, state="cancelled" if isinstance(error, Cancelled) else "interrupted")
    return msgspec.structs.replace(status, state="failed", error=redact(str(error) or repr(error)))


class Tracker:
    """Keeps the status up to date on disk and for an observer, such as a progress bar."""

    def __init__(self, folder: Folder, status: Status, observe: Callable[[Status], object]) -> None:
        self._folder, self._observe = folder, observe
        self.status = status
        self.this_run = Tally()
        self._started = self._saved = time.monotonic()
        self._share_this_run = 0.0

    def start(self, parts: int, parts_done: int, share_done: float, done: Tally) -> None:
        self.status.parts, self.status.parts_done, self.status.share_done = parts, parts_done, share_done
        self._count(done)
        self._started = time.monotonic()
        save_status(self._folder, self.status)
        self._observe(self.status)

    def part_done(self, share: float, tally: Tally) -> None:
        status, now = self.status, time.monotonic()
        self.this_run += tally
        self._share_this_run += share
        self._count(tally)
        status.parts_done += 1
        status.share_done = min(status.share_done + share, 1.0)
        status.speed = self.this_run.duration_s / (now - self._started)
        status.left_s = (now - self._started) * (1 - status.share_done) / self._share_this_run
        if now - self._saved >= _SAVE_EVERY_S:
            self._saved = now
            save_status(self._folder, status)
        self._observe(status)

    def _count(self, tally: Tally) -> None:
        self.status.stored += tally.stored
        self.status.rejected += tally.rejected
        self.status.duration_s += tally.duration_s
