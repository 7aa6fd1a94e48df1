"""Kaldi's binary matrices, and the words and lines of its tables."""

import re
import struct
from urllib.parse import quote

import numpy as np

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def matrix_header(matrix: np.ndarray) -> bytes:
    """What precedes the values of a little-endian float32 or float64 matrix."""
    return (
        b"\0B" + (b"FM " if matrix.itemsize == 4 else b"DM ") + struct.pack("<bibi", 4, len(matrix), 4, matrix.shape[1])
    )


def token(name: str) -> str:
    """One word that no other name gives: spaces, invisible characters and % are escaped as in a URL."""
    if name.isprintable() and " " not in name and "%" not in name:
        return name
    return "".join(quote(letter) if letter in " %" or not letter.isprintable() else letter for letter in name)


def one_line(text: str) -> str:
    """The words of a transcript, with one plain space between them."""
    return " ".join(_CONTROL.sub(" ", text).split())
