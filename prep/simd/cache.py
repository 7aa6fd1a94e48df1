"""Compiled kernels on disk: one checksummed file for each kernel, source, compiler and CPU."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

_CHECKSUM_BYTES = 32
_COMPILE_WAIT_S = 120  # then the lock's holder is taken for stuck


@functools.cache
def source_digest(folder: Path) -> str:
    """A hash of all that decides a kernel's code: the files of its folder, those of prep.simd, and Numba's version."""
    digest = hashlib.sha256()
    for path in [*sorted(folder.glob("*.py")), *sorted(Path(__file__).parent.glob("*.py"))]:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    numba = find_spec("numba")
    if numba and numba.origin:  # importlib.metadata reads the same folder name, after 30 ms of imports
        digest.update(repr(sorted(path.name for path in Path(numba.origin).parents[1].glob("numba-*"))).encode())
    return digest.hexdigest()


def cached(name: str, key: str, compile_: Callable[[], bytes]) -> bytes:
    """The stored code for `key`. Without one, a single process compiles it while the others wait."""
    file_name = f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.o"
    for folder in _folders():
        path = folder / file_name
        if code := _read(path):
            return code
        if os.access(folder, os.W_OK):
            return _compile_into(path, compile_)
    _announce("no cache folder is writable, so every process does: set NUMBA_CACHE_DIR to one")
    return compile_()


def _folders() -> Iterator[Path]:
    """The folders that exist or can be made, best first."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for parent in chosen and os.path.abspath(chosen), user_cache:
        if parent and os.path.isabs(parent):  # with no home, ~ stays as it is
            with contextlib.suppress(OSError):
                Path(parent, "melprep").mkdir(parents=True, exist_ok=True)
                yield Path(parent, "melprep")
    if hasattr(os, "getuid"):
        import tempfile

        with contextlib.suppress(OSError):
            folder = Path(tempfile.gettempdir(), f"melprep-kernels-{os.getuid()}")
            folder.mkdir(mode=0o700, exist_ok=True)
            status = folder.lstat()
            if status.st_uid == os.getuid() and not status.st_mode & 0o022:  # others must not plant code in it
                yield folder


def _read(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return code if hashlib.sha256(code).digest() == checksum else None


def _compile_into(path: Path, compile_: Callable[[], bytes]) -> bytes:
    from filelock import FileLock

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):  # the lock only saves work: writing is atomic
            stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=_COMPILE_WAIT_S))
        if code := _read(path):
            return code
        _announce(f"this happens once, and takes a few seconds (kept in {path.parent})")
        code = compile_()
        partial = path.with_suffix(f".{os.urandom(8).hex()}")
        with contextlib.suppress(OSError):  # a full disk costs the next process a compile, no more
            try:
                partial.write_bytes(hashlib.sha256(code).digest() + code)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        return code


@functools.cache
def _announce(note: str) -> None:
    import logging

    logging.getLogger("prep").warning("Compiling kernels for this CPU; %s.", note)
