"""Sources -> bytes, in order, with remote reads overlapped."""

import gzip
import io
import os
import shutil
import signal
import subprocess
import tempfile
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import cache
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from prep.corpus.model import MISSING_SIZE, Kind, Source
from prep.corpus.names import is_gzipped
from prep.corpus.storage import REMOTE_REQUESTS, RemoteFolder, folder_at
from prep.corpus.window import Window
from prep.errors import ClipError, Reason
from prep.locations import is_url, redact

if TYPE_CHECKING:
    from prep.corpus.parquet_audio import AudioColumn

LARGE_BYTES = 32 << 20  # a larger recording is handed over as a file
_READ_AHEAD_BYTES = 64 << 20
_READ_AHEAD_SOURCES = 4 * REMOTE_REQUESTS
_UNKNOWN_SIZE_BYTES = 4 << 20  # what a source of unknown size counts for in the read-ahead


def fetch(sources: Iterable[Source]) -> Iterator[bytes | BinaryIO | ClipError]:
    """One item a source: its bytes, a seekable file that is valid until the next item, or why it cannot be read."""
    with closing(_Fetcher()) as fetcher:
        for source, download in fetcher.read_ahead(sources):
            try:
                item: bytes | BinaryIO | ClipError = download.result() if download else fetcher.get(source)
            except ClipError as error:
                item = error
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                item = ClipError(Reason.MISSING, "no such file")
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                fetcher.close_archive()
                item = ClipError(Reason.CORRUPT, f"its archive is damaged: {error}")
            except OSError as error:
                fetcher.close_archive()
                item = ClipError(Reason.IO_ERROR, redact(error.strerror or str(error) or type(error).__name__))
            try:
                yield item
            finally:
                if not isinstance(item, bytes | ClipError):
                    item.close()


class _Archive:
    """An open tar, Kaldi archive or Parquet file."""

    def __init__(self, source: Source, file: BinaryIO) -> None:
        self.key, self.file = self.key_of(source), file
        self.reader: Any = file
        if source.kind is Kind.PARQUET_ROW:
            from prep.corpus.parquet_audio import AudioColumn

            self.reader = AudioColumn(file, source.column)
        elif is_gzipped(source.path):
            self.reader = gzip.GzipFile(fileobj=file)
        self.is_worth_keeping = self.reader is not file and bool(source.version)

    @staticmethod
    def key_of(source: Source) -> tuple[str, str, str, int]:
        return source.folder, source.path, source.column, source.version


# A row group or a gzipped tar can only be read from its start. A worker's next task mostly begins further on in the
# same one, so it goes on from here: a Parquet file with a single row group otherwise cost 45% more than a folder.
_left_open: list[_Archive] = []


class _Fetcher:
    """Keeps the archive open that the last source lay in, and the threads that download ahead."""

    def __init__(self) -> None:
        self._folder_at = cache(folder_at)
        self._pool = ThreadPoolExecutor(REMOTE_REQUESTS)
        self._archive: _Archive | None = None

    def read_ahead(self, sources: Iterable[Source]) -> Iterator[tuple[Source, Future[bytes | BinaryIO] | None]]:
        queue: deque[tuple[Source, Future[bytes | BinaryIO] | None, int]] = deque()
        queued_bytes = 0
        for source in sources:
            ahead = _is_one_request(source)
            cost = (source.size or _UNKNOWN_SIZE_BYTES) if ahead else 0
            queue.append((source, self._pool.submit(self._download, source) if ahead else None, cost))
            queued_bytes += cost
            while queue and (not queued_bytes or queued_bytes > _READ_AHEAD_BYTES or len(queue) > _READ_AHEAD_SOURCES):
                first, download, cost = queue.popleft()
                queued_bytes -= cost
                yield first, download
        while queue:
            yield queue.popleft()[:2]

    def get(self, source: Source) -> bytes | BinaryIO:
        folder, path = source.folder, source.path
        if source.size == MISSING_SIZE:  # it may be a pipe or a device, which opening would wait for
            raise FileNotFoundError
        if source.kind is Kind.COMMAND:
            return _run(path, folder)
        if source.kind is Kind.FILE:
            if is_url(folder):
                return self._folder_at(folder).open(path)
            return _read_file(folder + path, source.size)
        archive = self._open_archive(source)
        if source.kind is Kind.PARQUET_ROW:
            return cast("AudioColumn", archive).read(source.offset)
        size = source.size if source.kind is Kind.TAR_MEMBER else _wav_bytes_at(archive, source.offset)
        if size > LARGE_BYTES:
            return cast(BinaryIO, Window(archive, source.offset, size))
        archive.seek(source.offset)
        return _whole(archive.read(size), size)

    def close_archive(self) -> None:
        archive, self._archive = self._archive, None
        if archive:
            archive.file.close()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        if self._archive and self._archive.is_worth_keeping and not _left_open:
            _left_open.append(self._archive)
        else:
            self.close_archive()

    def _download(self, source: Source) -> bytes | BinaryIO:
        location, path = source.folder, source.path
        folder = cast(RemoteFolder, self._folder_at(location))
        if source.kind is Kind.TAR_MEMBER:
            end = source.offset + source.size
            return _whole(folder.read(path, source.offset, end), source.size) if source.size else b""
        return folder.read(path) if source.size else _bytes_if_small(folder.download(path))

    def _open_archive(self, source: Source) -> Any:
        if self._archive is None and _left_open:
            with suppress(IndexError):  # another thread was first
                self._archive = _left_open.pop()
        if self._archive is None or self._archive.key != _Archive.key_of(source):
            self.close_archive()
            self._archive = _Archive(source, self._folder_at(source.folder).open(source.path))
        return self._archive.reader


def _is_one_request(source: Source) -> bool:
    direct = source.kind is Kind.FILE or (source.kind is Kind.TAR_MEMBER and not is_gzipped(source.path))
    return direct and 0 <= source.size <= LARGE_BYTES and not source.folder.startswith("/")


def _whole(data: bytes, size: int) -> bytes:
    if len(data) > size:
        raise OSError("the server does not send ranges of a file")
    if len(data) < size:
        raise ClipError(Reason.TRUNCATED, f"its archive ends after {len(data)} of its {size} bytes")
    return data


def _read_file(path: str, planned_size: int) -> bytes | BinaryIO:
    if 0 < planned_size <= LARGE_BYTES:  # three system calls where open().read() makes seven
        descriptor = os.open(path, os.O_RDONLY)
        try:
            data = os.read(descriptor, planned_size + 1)
        finally:
            os.close(descriptor)
        if len(data) == planned_size:
            return data
    return _bytes_if_small(open(path, "rb", buffering=0))


def _bytes_if_small(file: Any) -> bytes | BinaryIO:
    if os.fstat(file.fileno()).st_size > LARGE_BYTES:
        return cast(BinaryIO, io.BufferedReader(file, 1 << 16))
    with file:
        return file.read()


def _wav_bytes_at(archive: BinaryIO, offset: int) -> int:
    archive.seek(offset)
    header = archive.read(8)
    if header[:4] != b"RIFF":
        raise ClipError(Reason.NOT_AUDIO, f"the archive holds no WAV file at byte {offset}")
    return 8 + int.from_bytes(header[4:], "little")


def _run(command: str, folder: str) -> bytes | BinaryIO:
    # Without pipefail, `missing-program | sox ...` has only the status of sox.
    shell = [bash, "-o", "pipefail"] if (bash := shutil.which("bash")) else ["/bin/sh"]
    with ExitStack() as on_failure, tempfile.TemporaryFile() as messages:
        output = on_failure.enter_context(tempfile.TemporaryFile(buffering=0))
        status = subprocess.call(
            [*shell, "-c", command], cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=messages
        )
        if status not in (0, 128 + signal.SIGPIPE):  # SIGPIPE: a later step had read all that it wanted
            messages.seek(max(0, messages.seek(0, os.SEEK_END) - 4096))
            last_line = messages.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise ClipError(Reason.COMMAND_FAILED, f"exit status {status}: {redact(last_line)[:300]}".rstrip(": "))
        on_failure.pop_all()
    output.seek(0)
    return _bytes_if_small(output)
