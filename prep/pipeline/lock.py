"""One build at a time in a folder, with no lock to remove by hand after a crash."""

import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from prep.errors import PrepError
from prep.locations import as_os_error
from prep.store.folder import Folder, read_if_present

RENEW_S, LEASE_S = 2.0, 20.0
_GLANCE_S = 0.3  # `prep info` holds the file lock for an instant


class BusyError(PrepError):
    """Another build holds the folder."""


def busy(folder: Folder) -> BusyError:
    return BusyError(f"another build is running in {folder}: wait for it to end (`prep info` shows its progress)")


def hold(folder: Folder) -> AbstractContextManager[Callable[[], None]]:
    """Hold the folder's lock. Gives a function that raises if the lock has been lost since."""
    folder.make(folder.staging, folder.receipts)
    return _lease(folder) if folder.is_remote else _file_lock(folder)


def is_held(folder: Folder) -> bool:
    if folder.is_remote:
        content = read_if_present(_lease_path(folder, max(_generations(folder), default=0)))
        return content is not None and time.time() - float(content.split()[1]) < LEASE_S
    try:
        with folder.lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except BlockingIOError:
        return True
    return False


@contextmanager
def _file_lock(folder: Folder) -> Iterator[Callable[[], None]]:
    """The system frees it when its holder ends."""
    with folder.lock.open("ab") as file:
        deadline = time.monotonic() + _GLANCE_S
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise busy(folder) from None
                time.sleep(0.02)

        def confirm() -> None:
            if not os.path.samestat(os.fstat(file.fileno()), folder.lock.stat()):
                raise busy(folder)

        yield confirm


def _lease_path(folder: Folder, generation: int) -> Path:
    return folder.work / f"lease-{generation}"


def _generations(folder: Folder) -> list[int]:
    return [int(name.removeprefix("lease-")) for name in folder.sizes(folder.work) if name.startswith("lease-")]


def _outlast(folder: Folder, lease: Path) -> None:
    """Return once the lease is given up or has stood still for its whole term. No two clocks are compared."""
    seen, deadline = read_if_present(lease), time.monotonic() + LEASE_S
    while seen is not None and time.monotonic() < deadline:
        time.sleep(RENEW_S / 4)
        now = read_if_present(lease)
        if now is None:
            return
        if now != seen:
            raise busy(folder)


@contextmanager
def _lease(folder: Folder) -> Iterator[Callable[[], None]]:
    """Object storage has no locks: the holder keeps rewriting a numbered object, and a successor creates the next."""
    token, stop = os.urandom(8).hex().encode(), threading.Event()
    last = max(_generations(folder), default=0)
    _outlast(folder, _lease_path(folder, last))
    lease = _lease_path(folder, last + 1)

    def write(mode: str) -> None:
        with as_os_error(), lease.open(mode) as file:
            file.write(b"%s %f" % (token, time.time()))

    def confirm() -> None:
        if max(_generations(folder), default=0) != last + 1 or token not in (read_if_present(lease) or b""):
            raise busy(folder)

    def renew() -> None:
        while not stop.wait(RENEW_S):
            with suppress(OSError, BusyError):  # the holder finds out before it commits
                confirm()
                write("wb")

    try:
        write("xb")  # of two that race, the store lets one create it
    except FileExistsError:
        raise busy(folder) from None
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield confirm
    finally:
        stop.set()
        renewer.join()
        with suppress(OSError, BusyError):
            confirm()
            folder.remove(folder.work, [_lease_path(folder, generation).name for generation in _generations(folder)])
