"""Teaches Numba the type and the operations that lanes.py declares, as LLVM vector instructions."""

import functools
import operator
from collections.abc import Callable
from inspect import signature as python_signature
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from prep.simd import lanes
from prep.simd.lanes import WIDTH

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(_I32, WIDTH)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


LANES = LanesType()
_TILE = types.UniTuple(LANES, WIDTH)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _lowers(declaration: Callable, result: Any, *parameters: Any) -> Callable:
    """Compile `declaration` with `emit(builder, *values)`.

    A parameter is a Numba type that the argument is cast to, or a set of the element types that a `Memory` may hold
    (empty: any), which reaches `emit` as a pointer. With no `result`, a pointer like the first argument comes back.
    """

    def accepts(wanted: Any, given: Any) -> bool:
        if isinstance(wanted, set):
            is_memory = isinstance(given, types.CPointer) or (isinstance(given, types.Array) and given.layout == "C")
            return is_memory and (not wanted or given.dtype in wanted)
        if wanted == _TILE:
            return isinstance(given, types.UniTuple) and given.dtype == LANES
        return isinstance(given, types.Number) if isinstance(wanted, types.Number) else given == wanted

    def typer(*given: Any) -> Any:
        return (result or types.CPointer(given[0].dtype)) if all(map(accepts, parameters, given)) else None

    typer.pysig = python_signature(declaration)  # type: ignore[attr-defined]

    def register(emit: Callable) -> Callable:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = []
            for wanted, given, value in zip(parameters, signature.args, arguments, strict=True):
                if isinstance(given, types.Array):
                    value = context.make_array(given)(context, builder, value).data
                values.append(
                    context.cast(builder, value, given, wanted) if isinstance(wanted, types.Number) else value
                )
            emitted = emit(builder, *values)
            if isinstance(emitted, list):
                return context.make_tuple(builder, result, emitted)
            return context.get_dummy_value() if emitted is None else emitted

        type_callable(declaration)(lambda context: typer)
        lower_builtin(declaration, *(LanesType if each == LANES else types.Any for each in parameters))(lower)
        return emit

    return register


def _each(number: int) -> Any:
    return ir.Constant(_INTS, [number] * WIDTH)


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(arguments))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32"), arguments)


def _vector_at(builder: Any, memory: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(memory, [offset]), ir.VectorType(memory.type.pointee, WIDTH).as_pointer())


@_lowers(lanes.pointer, None, set(), types.int64)
def _pointer(builder: Any, memory: Any, offset: Any) -> Any:
    return builder.gep(memory, [offset])


@_lowers(lanes.aligned, None, {types.float32})
def _aligned(builder: Any, memory: Any) -> Any:
    gap_bytes = builder.and_(builder.neg(builder.ptrtoint(memory, _I64)), _I64(63))
    return builder.gep(memory, [builder.lshr(gap_bytes, _I64(2))])


@_lowers(lanes.load, LANES, {types.float32, types.int16}, types.int64)
def _load(builder: Any, memory: Any, offset: Any) -> Any:
    value = builder.load(_vector_at(builder, memory, offset), align=1)
    return value if value.type == _FLOATS else builder.sitofp(value, _FLOATS)


@_lowers(lanes.store, types.none, {types.float32}, types.int64, LANES)
def _store(builder: Any, memory: Any, offset: Any, value: Any) -> None:
    builder.store(value, _vector_at(builder, memory, offset), align=1)


@_lowers(lanes.splat, LANES, types.float32)
def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_FLOATS, ir.Undefined), value, _I32(0))
    return builder.shuffle_vector(first, first, _each(0))


@_lowers(lanes.lane, types.float32, LANES, types.int64)
def _lane(builder: Any, value: Any, index: Any) -> Any:
    return builder.extract_element(value, index)


@_lowers(lanes.fma, LANES, LANES, LANES, LANES)
def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, "fma", a, b, c)


@_lowers(lanes.maximum, LANES, LANES, LANES)
def _maximum(builder: Any, a: Any, b: Any) -> Any:
    # Without the fence, LLVM makes a masked store of one that is done in place, which is very slow on AMD's CPUs.
    return _call(builder, "arithmetic.fence", builder.select(builder.fcmp_ordered(">", a, b), a, b))


@_lowers(lanes.sqrt, LANES, LANES)
def _sqrt(builder: Any, value: Any) -> Any:
    return _call(builder, "sqrt", value)


@_lowers(lanes.replace_zero, LANES, LANES, LANES)
def _replace_zero(builder: Any, value: Any, replacement: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", value, ir.Constant(_FLOATS, None)), replacement, value)


@_lowers(lanes.split_exponent, types.UniTuple(LANES, 2), LANES)
def _split_exponent(builder: Any, value: Any) -> list:
    bits = builder.bitcast(value, _INTS)
    exponent = builder.ashr(builder.sub(bits, _each(0x3F3504F3)), _each(23))  # the bits of sqrt(1/2)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, _each(23))), _FLOATS)
    return [mantissa, builder.sitofp(exponent, _FLOATS)]


@_lowers(lanes.scramble, LANES, LANES, LANES)
def _scramble(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.xor(builder.bitcast(a, _INTS), builder.bitcast(b, _INTS))
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):  # MurmurHash3's constants
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, _each(shift))), _each(factor))
    return builder.bitcast(bits, _FLOATS)


@_lowers(lanes.byte_sum, LANES, LANES)
def _byte_sum(builder: Any, value: Any) -> Any:
    bits = builder.bitcast(value, _INTS)
    parts = [builder.and_(builder.lshr(bits, _each(shift)), _each(255)) for shift in (0, 8, 16, 24)]
    return builder.sitofp(functools.reduce(builder.add, parts), _FLOATS)


def _picks(pattern: list[int]) -> Any:
    """A shuffle that repeats `pattern` across the lanes. Indices from 16 on pick from the second vector."""
    return ir.Constant(_INTS, [start + pick for start in range(0, WIDTH, len(pattern)) for pick in pattern])


# Two rounds within each 128 bits, then two that move whole 128 and 256 bits: on AVX2 each shuffle is one
# instruction or none. The first two leave the middle columns of every four swapped.
_TRANSPOSE_ROUNDS = [
    (1, _picks([0, 16, 1, 17]), _picks([2, 18, 3, 19])),
    (2, _picks([0, 1, 16, 17]), _picks([2, 3, 18, 19])),
    (4, _picks([*range(4), *range(16, 20)]), _picks([*range(4, 8), *range(20, 24)])),
    (8, _picks([*range(8), *range(16, 24)]), _picks([*range(8, 16), *range(24, 32)])),
]


@_lowers(lanes.load_transposed, _TILE, {types.float32}, types.int64, types.int64, LANES)
def _load_transposed(builder: Any, memory: Any, offset: Any, step: Any, factor: Any) -> list:
    rows = [_load(builder, memory, builder.add(offset, builder.mul(step, _I64(i)))) for i in range(WIDTH)]
    rows = [builder.fmul(row, factor) for row in rows]
    for distance, low, high in _TRANSPOSE_ROUNDS:
        for i in range(WIDTH):
            if not i & distance:
                pair = rows[i], rows[i + distance]
                rows[i], rows[i + distance] = (builder.shuffle_vector(*pair, picks) for picks in (low, high))
    return [rows[i & 12 | (0, 2, 1, 3)[i & 3]] for i in range(WIDTH)]


@_lowers(lanes.store_rows, types.none, {types.float32}, types.int64, types.int64, _TILE)
def _store_rows(builder: Any, memory: Any, offset: Any, step: Any, rows: Any) -> None:
    for i in range(len(rows.type)):
        _store(builder, memory, builder.add(offset, builder.mul(step, _I64(i))), builder.extract_value(rows, i))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in getattr(operator, _name), getattr(operator, f"i{_name}"):
        _lowers(_operator, LANES, LANES, LANES)(getattr(ir.IRBuilder, _instruction))
