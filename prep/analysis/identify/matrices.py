"""A file of one clip's features -> a 2-D float32 matrix, in whichever orientation it has."""

import io
import re
import tokenize
from typing import BinaryIO

import numpy as np

from prep.errors import UsageError
from prep.locations import absolute, locate, redact

_MAX_BYTES = 4 << 30
_FORMATS = "give a .npy file or a Kaldi text matrix"
_KALDI_BINARY = re.compile(rb"(?:\S+ )?\0B")


def read_matrix(location: str) -> np.ndarray:
    path = locate(absolute(location))
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise UsageError(f"this file is over {_MAX_BYTES >> 30} GB: give the features of one clip")
        with path.open("rb") as file:
            return _checked(_read(file))
    except OSError as error:
        raise UsageError(redact(f"cannot read {location}: {error.strerror or error}")) from None
    except UsageError as error:
        raise UsageError(redact(f"{location}: {error}")) from None


def _read(file: BinaryIO) -> np.ndarray:
    start = file.read(256)
    file.seek(0)
    if start.startswith(b"\x93NUMPY"):
        try:
            return np.load(file, allow_pickle=False)
        except (ValueError, MemoryError, tokenize.TokenError):
            raise UsageError("this .npy file is cut short or holds objects: np.save one array of floats") from None
    if start.startswith((b"PK", b"\x80")):
        raise UsageError(f"this is an archive or a pickle (.npz, .pt, .pkl): {_FORMATS}")
    if _KALDI_BINARY.match(start):
        raise UsageError("this is a binary Kaldi archive: convert one clip with `copy-feats ark:IN ark,t:OUT`")
    try:
        return _from_text(file.read().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"this is not UTF-8 text: {_FORMATS}") from None


def _from_text(text: str) -> np.ndarray:
    """`key [ rows ]`, or bare rows."""
    if (count := text.count("[")) > 1:
        raise UsageError(f"this file holds {count} matrices or brackets: keep only the matrix of this audio")
    if count and "]" not in text:
        raise UsageError("the matrix has no closing ]: the file is cut short")
    rows = text.rpartition("[")[2].partition("]")[0]
    if not rows.strip():
        raise UsageError(f"this file holds no values: {_FORMATS}")
    try:
        return np.loadtxt(io.StringIO(rows, newline=None), np.float32, ndmin=2)
    except ValueError as error:
        raise UsageError(f"{str(error).partition(';')[0][:120]}: {_FORMATS}, numbers apart by spaces") from None


def _checked(array: np.ndarray) -> np.ndarray:
    matrix = array.squeeze()
    if matrix.dtype.kind != "f":
        raise UsageError(f"features are floats, not {array.dtype}: save them before any quantizing")
    if matrix.ndim != 2 or not matrix.size:
        raise UsageError(f"the features have the shape {array.shape}: save one clip's, as [frames, dims] or transposed")
    with np.errstate(over="ignore"):
        matrix = matrix.astype(np.float32, copy=False)
    if not np.isfinite(matrix).all():
        raise UsageError("the features hold NaN or infinity, which no spec gives: try a clip without digital silence")
    return matrix
