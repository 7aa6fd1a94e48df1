"""A kernel's signature in Numba's notation, read without Numba."""

import re
from typing import NamedTuple

import numpy as np


class Parameter(NamedTuple):
    dtype: np.dtype
    ndim: int  # 0 for a number; arrays are C-contiguous


class Signature(NamedTuple):
    result: np.dtype | None
    parameters: list[Parameter]


def parse_signature(text: str, records: dict[str, np.dtype]) -> Signature:
    """Read "float64(int16[::1], float32[:, ::1], int64)". `records` names the structured dtypes in it."""

    def dtype(name: str) -> np.dtype:
        return records[name] if name in records else np.dtype(name.replace("boolean", "bool"))

    result, _, rest = text.partition("(")
    parameters = [
        Parameter(dtype(name), axes.count(",") + 1 if axes else 0) for name, axes in re.findall(r"(\w+)(\[.*?])?", rest)
    ]
    return Signature(None if result == "void" else dtype(result), parameters)
