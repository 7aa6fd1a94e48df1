"""Text files, gzipped or not, read within limits."""

import codecs

MAX_LINE_CHARS = 16 << 20


def decode_text(data: bytes) -> str:
    return data.decode(_encoding(data))


def _encoding(start: bytes) -> str:
    # UTF-16 is what Excel and Notepad call Unicode text.
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
