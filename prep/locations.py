"""Local paths and fsspec URLs behind one pathlib interface."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from prep.errors import PrepError, UsageError

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+(://|::[A-Za-z])")
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*")


def is_url(location: str | os.PathLike[str]) -> bool:
    return _URL.match(str(location)) is not None


def absolute(location: str | os.PathLike[str], base: str | os.PathLike[str] = "") -> str:
    """A location that means the same in any working directory. A relative one starts from the folder `base`."""
    text = str(location).removeprefix("file://")
    if is_url(text):
        return text
    text = os.path.expanduser(text)
    if is_url(base) and not os.path.isabs(text):
        return str(locate(base) / text)
    return os.path.abspath(os.path.join(base, text))


def locate(location: str | os.PathLike[str]) -> Path:
    """The pathlib object for a path or a URL."""
    if not is_url(location):
        return Path(location)
    from upath import UPath  # fsspec's import would cost every local command 60 ms

    try:
        path = UPath(str(location), use_listings_cache=False)  # other processes write to the same folders
        _ = path.fs
    except (ImportError, ValueError) as error:
        raise UsageError(f"cannot open {redact(str(location))}: {redact(str(error))}") from None
    if re.match(r"/?[^/]*:[^/]*@", path.path):  # taken for a bucket's name, it would be quoted in the client's errors
        raise UsageError(f"{redact(str(location))} takes no password in its URL: set it in the environment")
    return cast(Path, path)


@contextmanager
def as_os_error() -> Iterator[None]:
    """Each client library has its own errors for a dead connection or missing credentials."""
    try:
        yield
    except (OSError, PrepError):
        raise
    except Exception as error:
        raise OSError(f"{type(error).__name__}: {redact(str(error))}") from None


def storable(text: str) -> str:
    """`text` with the bytes of file names that are not UTF-8 written as \\xNN."""
    return text if text.isascii() else text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def redact(text: str) -> str:
    """`text`, fit to store or show: without the passwords and signed query strings of the URLs in it."""
    return storable(_QUERY.sub(r"\1", _USER_INFO.sub("", text)) if "://" in text else text)
