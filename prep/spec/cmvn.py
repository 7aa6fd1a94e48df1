"""Global mean and variance statistics, read into the shift and scale that a spec freezes."""

import io
import math
import re
import struct
import zipfile
import zlib

import msgspec

from prep.errors import UsageError
from prep.locations import absolute, locate, redact
from prep.spec.files import read_limited
from prep.spec.model import Spec

ShiftAndScale = tuple[list[float], list[float]]

_KALDI_BINARY = re.compile(rb"(?:\S+ )?\0B([DF])M \x04\x02\0\0\0\x04.{4}", re.DOTALL)
_BRACKETS = re.compile(r"\[([^][]*)]")
_MAY_DIFFER = {"channel", "dither"}  # between a dataset and the spec that takes its statistics


class _WeNet(msgspec.Struct):
    mean_stat: list[float]
    var_stat: list[float]
    frame_num: float


class _Moments(msgspec.Struct):
    frames: int
    mean: list[float]
    m2: list[float]


class _Manifest(msgspec.Struct):
    spec: Spec
    training_splits: list[str]
    splits: dict[str, _Moments]


def read_cmvn(location: str, spec: Spec) -> ShiftAndScale:
    """For (features + shift) * scale: from a file of Kaldi, WeNet, FunASR or ESPnet, or from a melprep dataset."""
    path = locate(absolute(location))
    try:
        if path.is_dir() or path.name == "manifest.json":
            manifest = (path / "manifest.json" if path.is_dir() else path).read_bytes()
            return _from_dataset(msgspec.json.decode(manifest, type=_Manifest), spec)
        return _from_file(read_limited(path))
    except UsageError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.strerror or error}: give a statistics file or a finished dataset"
    except (ValueError, struct.error, msgspec.DecodeError):
        problem = "give Kaldi's 2-row matrix, WeNet's JSON, FunASR's am.mvn, ESPnet's npz or a finished dataset"
    raise UsageError(redact(f"cannot take cmvn from {location}: {problem}"))


def _from_moments(mean: list[float], variance: list[float]) -> ShiftAndScale:
    """A constant column, as under an all-zero mel filter, is only shifted: its variance is rounding error."""
    if not all(map(math.isfinite, [*mean, *variance])):
        raise UsageError("its values are not all finite: compute the statistics again")
    pairs = zip(mean, variance, strict=True)
    return [-m for m in mean], [1 / math.sqrt(v) if v > max(1e-20, 1e-6 * m * m) else 1.0 for m, v in pairs]


def _from_file(content: bytes) -> ShiftAndScale:
    if header := _KALDI_BINARY.match(content):
        code = header[1].decode().lower()
        return _from_kaldi([value for (value,) in struct.iter_unpack(f"<{code}", content[header.end() :])])
    if content.startswith(b"PK"):
        return _from_espnet(content)
    text = content.decode("utf-8-sig")
    if text.lstrip().startswith("{"):
        stats = msgspec.json.decode(text, type=_WeNet)
        return _from_sums(stats.mean_stat, stats.var_stat, stats.frame_num)
    if "<AddShift>" in text:
        shift, scale = (_bracketed(text.partition(tag)[2])[0] for tag in ("<AddShift>", "<Rescale>"))
        return shift, scale
    matrices = _bracketed(text)
    if len(matrices) > 1:
        raise UsageError("it holds a matrix for each speaker or clip: add them up with Kaldi's matrix-sum")
    return _from_kaldi(matrices[0])


def _from_espnet(content: bytes) -> ShiftAndScale:
    import numpy as np

    try:
        with np.load(io.BytesIO(content)) as arrays:
            sums, squares, frames = (arrays[name].astype(float).ravel() for name in ("sum", "sum_square", "count"))
    except (KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError("not ESPnet's statistics") from error
    return _from_sums(sums.tolist(), squares.tolist(), frames.item())


def _bracketed(text: str) -> list[list[float]]:
    if not (found := _BRACKETS.findall(text)):
        raise ValueError("no numbers in brackets")
    return [[float(word) for word in numbers.split()] for numbers in found]


def _from_kaldi(matrix: list[float]) -> ShiftAndScale:
    """Two rows: the sums and the frame count, then the sums of squares and a zero."""
    width = len(matrix) // 2
    if width < 2 or len(matrix) % 2 or matrix[-1]:
        raise ValueError("not a matrix of statistics")
    return _from_sums(matrix[: width - 1], matrix[width:-1], matrix[width - 1])


def _from_sums(sums: list[float], squares: list[float], frames: float) -> ShiftAndScale:
    if not (frames > 0 and sums):
        raise UsageError("it counts no frames: compute the statistics again")
    mean = [total / frames for total in sums]
    return _from_moments(mean, [total / frames - m * m for total, m in zip(squares, mean, strict=True)])


def _from_dataset(manifest: _Manifest, spec: Spec) -> ShiftAndScale:
    if names := [name for name in manifest.spec.diff(spec) if name not in _MAY_DIFFER]:
        raise UsageError(f"its features were made with another {', '.join(names)}: use a dataset of this front end")
    splits = [manifest.splits[name] for name in manifest.training_splits if name in manifest.splits]
    frames = sum(split.frames for split in splits)
    if not frames:
        raise UsageError("it has no training split: use a dataset that has one, or one without splits")
    mean, variance = [], []
    for column in zip(*(zip(split.mean, split.m2, strict=True) for split in splits), strict=True):
        parts = [(split.frames, *moments) for split, moments in zip(splits, column, strict=True)]
        centre = math.fsum(count * m for count, m, _ in parts) / frames
        mean.append(centre)
        variance.append(math.fsum(m2 + count * (m - centre) * (m - centre) for count, m, m2 in parts) / frames)
    return _from_moments(mean, variance)
