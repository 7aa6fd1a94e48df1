"""What a kernel can do with `Lanes`: 16 float32 values, in one AVX-512, two AVX2 or four NEON registers.

`+ - * /` work lane by lane. Every operation is exact IEEE arithmetic, so every CPU computes the same bits.
Nothing checks bounds. These are declarations, so that importing a kernel costs no Numba: lowering.py compiles them.
"""

# mypy: disable-error-code="empty-body"
from typing import Any, TypeAlias

WIDTH = 16

Lanes: TypeAlias = Any
Memory: TypeAlias = Any  # a contiguous array of any shape, or a pointer into one; offsets count elements


def pointer(memory: Memory, offset: int) -> Memory:
    """The address of an element. Unlike an array's, its `[index]` spends nothing on negative indices."""


def aligned(memory: Memory) -> Memory:
    """The first address in `memory` on a 64-byte boundary, where a load touches one cache line."""


def load(memory: Memory, offset: int) -> Lanes:
    """16 consecutive float32 values, or int16 values converted exactly."""


def store(memory: Memory, offset: int, value: Lanes) -> None:
    """Write 16 consecutive float32 values."""


def splat(value: Any) -> Lanes:
    """A number, rounded to float32, in every lane."""


def lane(value: Lanes, index: int) -> float:
    """The float32 in one lane."""


def fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """a * b + c, rounded once."""


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """a where a > b, else b."""


def sqrt(value: Lanes) -> Lanes:
    """The correctly rounded square root."""


def replace_zero(value: Lanes, replacement: Lanes) -> Lanes:
    """`replacement` where `value` is zero, else `value`."""


def split_exponent(value: Lanes) -> tuple[Lanes, Lanes]:
    """(m, e) with value = m * 2**e and m in [sqrt(1/2), sqrt(2)), for positive normal values."""


def scramble(a: Lanes, b: Lanes) -> Lanes:
    """A hash of the bits of a and b. The result is 32 random bits, not a number."""


def byte_sum(bits: Lanes) -> Lanes:
    """The sum of each lane's four bytes, as a number."""


def load_transposed(memory: Memory, offset: int, step: int, factor: Lanes) -> tuple[Lanes, ...]:
    """The 16 columns of a 16 x 16 tile whose rows start `step` apart, each row multiplied by `factor` first."""


def store_rows(memory: Memory, offset: int, step: int, rows: tuple[Lanes, ...]) -> None:
    """Write the rows `step` apart, in order."""
