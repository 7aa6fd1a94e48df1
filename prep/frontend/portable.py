"""cos, log and exp in float64 from + - * / alone, good to a few last bits.

NumPy's and the C library's own choose their code by CPU and differ in the last bit. Through a table, that bit would
reach the features.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

LN_2 = 0.6931471805599453
LN_10 = 2.302585092994046

_SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(11)]
_ARTANH = [1 / (2 * n + 1) for n in range(11)]
_EXPONENTIAL = [1 / math.factorial(n) for n in range(14)]


def _series(coefficients: list[float], x: np.ndarray) -> np.ndarray:
    total = np.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def cos_turns(turns: ArrayLike) -> np.ndarray:
    """cos(2 pi turns), exact at the quarter turns."""
    turns = np.asarray(turns, np.float64)
    quarters = 1 - 4 * np.abs(turns - np.rint(turns))
    angle = quarters * (math.pi / 2)
    return np.where(np.abs(quarters) == 1, quarters, angle * _series(_SINE, angle * angle))


def sin_turns(turns: ArrayLike) -> np.ndarray:
    return cos_turns(np.asarray(turns) - 0.25)


def log(x: ArrayLike) -> np.ndarray:
    """The natural logarithm of positive numbers."""
    mantissa, exponent = np.frexp(np.asarray(x, np.float64))
    small = mantissa < math.sqrt(0.5)
    mantissa = np.where(small, 2 * mantissa, mantissa)
    ratio = (mantissa - 1) / (mantissa + 1)
    return (exponent - small) * LN_2 + 2 * ratio * _series(_ARTANH, ratio * ratio)


def exp(x: ArrayLike) -> np.ndarray:
    x = np.asarray(x, np.float64)
    exponent = np.rint(x / LN_2)
    return np.ldexp(_series(_EXPONENTIAL, x - exponent * LN_2), exponent.astype(np.int32))
