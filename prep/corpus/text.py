"""Text files, gzipped or not, read within limits."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import Any

from prep.errors import UsageError

MAX_LINE_CHARS = 16 << 20
MAX_EXPANSION = 300  # real listings expand 5 to 50 times and tars of audio 2 times; a bomb 1,000 times
EXPANSION_ALLOWANCE_BYTES = 16 << 20
_BLOCK_CHARS = 1 << 18


def decode_text(data: bytes) -> str:
    return data.decode(_encoding(data) if data[:1] >= b"\xef" else "utf-8")  # without a mark, the faster codec


def _encoding(start: bytes) -> str:
    # UTF-16 is what Excel and Notepad call Unicode text.
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def read_blocks(file: Any, name: str) -> Iterator[str]:
    """A file's text, with every line end as \\n. Bytes that are not UTF-8 become surrogates, for `is_valid` to find."""
    try:
        start = file.read(2)
        file.seek(0)
        data: Any = gzip.GzipFile(fileobj=file) if start == b"\x1f\x8b" else file
        encoding = _encoding(data.read(2))
        data.seek(0)
        text = io.TextIOWrapper(data, encoding, errors="surrogateescape")
        while block := text.read(_BLOCK_CHARS):
            if data.tell() > EXPANSION_ALLOWANCE_BYTES + MAX_EXPANSION * file.tell():
                raise UsageError(f"{name} expands over {MAX_EXPANSION} times; if it is really a listing, gunzip it")
            yield block
    except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError) as error:
        raise UsageError(f"{name} is cut short or damaged ({error}): copy it again") from None


def split_lines(blocks: Iterator[str], name: str) -> Iterator[tuple[list[str], bool]]:
    """Batches of lines, each with whether all of it is valid text."""
    pieces: list[str] = []
    count = 0
    for block in blocks:
        pieces.append(block)
        if "\n" in block:
            text = "".join(pieces)
            *lines, rest = text.split("\n")
            pieces, count = [rest], count + len(lines)
            yield lines, is_valid(text)
        elif sum(map(len, pieces)) > MAX_LINE_CHARS:
            raise UsageError(f"{name} line {count + 1} has over {MAX_LINE_CHARS:,} characters: write one clip a line")
    if rest := "".join(pieces):
        yield [rest], is_valid(rest)


def is_valid(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False
