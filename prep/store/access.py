"""Reach the bytes of a shard, on a disk or behind a URL, and keep no file open afterwards."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from prep.locations import is_url


def open_input(path: Path) -> pa.NativeFile:
    if is_url(path):  # fsspec would read 50 MB ahead of each small column
        return pa.PythonFile(path.open("rb", cache_type="none"), mode="r")  # type: ignore[call-overload]
    return pa.OSFile(bytes(path))


def read_range(path: Path, start: int, end: int) -> np.ndarray:
    """uint8 and writable. Shorter than asked for if the file ends first."""
    if is_url(path):
        content = path.fs.cat_file(path.path, start=start, end=end)  # type: ignore[attr-defined]
        return np.frombuffer(content, np.uint8).copy()
    with open(path, "rb", buffering=0) as file:
        file.seek(start)
        buffer = np.empty(end - start, np.uint8)
        return buffer[: file.readinto(buffer.data)]
