"""The two decorators that make kernels.

Numba's own cache costs each process half a second (its import, then all its registries and SciPy), goes stale when a
helper in another file changes, and can mix up CPUs. So Numba only compiles: a kernel is kept as a self-contained
object file, which later processes load with llvmlite and call through ctypes. In return a kernel takes numbers and
C-contiguous arrays, returns one number or nothing, and neither allocates nor raises.
"""

import ctypes
import inspect
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from prep.simd import cache, machine
from prep.simd.signature import parse_signature

Function = TypeVar("Function", bound=Callable[..., Any])

_helpers: list[Callable] = []
_loading = threading.Lock()


def is_loading() -> bool:
    """Whether a thread is compiling a kernel, or waiting for another process to."""
    return _loading.locked()


def inline(function: Function) -> Function:
    """Mark a helper that is compiled into the kernels that call it."""
    _helpers.append(function)
    return function


def kernel(signature: str, **records: np.dtype) -> Callable[[Callable], "Kernel"]:
    """Compile a function for one signature, without fastmath, at its first call. It runs without the GIL.

    It may use helpers and constants from its own folder and from prep.simd: the cache watches those files.
    """
    return lambda function: Kernel(function, signature, records)


class Kernel:
    def __init__(self, function: Callable, signature: str, records: dict[str, np.dtype]) -> None:
        self._function = function
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._signature = parse_signature(signature, records)
        self._arrays = [(i, *parameter) for i, parameter in enumerate(self._signature.parameters) if parameter.ndim]
        # Read now: by the first call, an upgrade may have replaced the files that this process imported.
        self._sources = cache.source_digest(Path(inspect.getfile(function)).parent)
        self._native: Callable | None = None

    def __call__(self, *arguments: Any) -> Any:
        for position, dtype, ndim in self._arrays:
            array = arguments[position]
            if not (
                isinstance(array, np.ndarray)
                and array.dtype == dtype
                and array.ndim == ndim
                and array.flags.c_contiguous
            ):
                raise TypeError(f"argument {position} of {self._name} must be a C-contiguous {ndim}-D {dtype} array")
        return (self._native or self._load())(*arguments)

    def _load(self) -> Callable:
        with _loading:
            if self._native is None:
                key = f"{self._sources} {machine.describe_target()}"
                address = machine.link(cache.cached(self._name, key, self._compile))
                result, parameters = self._signature
                as_ctype = np.ctypeslib.as_ctypes_type
                prototype = ctypes.CFUNCTYPE(
                    None if result is None else as_ctype(result),
                    *(ctypes.py_object if ndim else as_ctype(dtype) for dtype, ndim in parameters),
                )
                self._native = prototype(address)
            return self._native

    def _compile(self) -> bytes:
        from prep.simd.compiler import compile_kernel, register_helper

        while _helpers:
            register_helper(_helpers.pop())
        return compile_kernel(self._function, self._signature)
