"""Reach the bytes of a shard, on a disk or behind a URL, and keep no file open afterwards."""

from pathlib import Path

import pyarrow as pa

from prep.locations import is_url


def open_input(path: Path) -> pa.NativeFile:
    if is_url(path):  # fsspec would read 50 MB ahead of each small column
        return pa.PythonFile(path.open("rb", cache_type="none"), mode="r")  # type: ignore[call-overload]
    return pa.OSFile(bytes(path))


def read_range(path: Path, start: int, end: int) -> bytes:
    if is_url(path):
        return path.fs.cat_file(path.path, start=start, end=end)  # type: ignore[attr-defined]
    with open(path, "rb", buffering=0) as file:
        file.seek(start)
        return file.read(end - start)
