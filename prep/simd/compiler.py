"""Python function -> Numba -> LLVM -> an object file that needs no Numba to run."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding as llvm
from numba import types
from numba.extending import intrinsic, register_jitable

from prep.simd import lowering, machine  # noqa: F401 (importing `lowering` registers the lane operations)
from prep.simd.signature import Parameter, Signature

# Where NumPy's ABI keeps an array's data and shape: counted in pointers, after the Python object's header.
_DATA_SLOT = object.__basicsize__ // 8
_SHAPE_SLOT = _DATA_SLOT + 2


def register_helper(function: Callable) -> None:
    register_jitable(forceinline=True, error_model="numpy")(function)


def compile_kernel(function: Callable, signature: Signature) -> bytes:
    """Object code for a C function that takes numbers, and NumPy arrays as Python objects."""
    entry = _c_function(function, signature)
    module = llvm.parse_assembly(entry.inspect_llvm())
    for symbol in [*module.functions, *module.global_variables]:
        if symbol.name == entry.native_name:
            symbol.name = machine.ENTRY
        elif not symbol.is_declaration:
            symbol.linkage = "internal"
    target = machine.target_machine()
    passes = llvm.create_new_module_pass_manager()
    passes.add_ipsccp_pass()  # proves that the status is always "no exception", which leaves its handling dead
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
    runtime = [each.name for each in module.functions if each.name.startswith(("NRT_", "numba_", "Py"))]
    if runtime:
        raise TypeError(
            f"kernel {function.__qualname__} allocates or can raise, as a slice assignment or a range with a "
            f"variable step can: it needs {', '.join(runtime)}"
        )
    return target.emit_object(module)


def _c_function(function: Callable, signature: Signature) -> Any:
    register_helper(function)
    scope: dict[str, Any] = {"function": function, "carray": numba.carray, "shape_of": _slot(_SHAPE_SLOT, types.intp)}
    names, arguments = [], []
    for position, (dtype, ndim) in enumerate(signature.parameters):
        name = f"argument{position}"
        scope[f"data_of_{name}"] = _slot(_DATA_SLOT, numba.from_dtype(dtype))
        shape = "".join(f"shape_of({name})[{axis}]," for axis in range(ndim))
        names.append(name)
        arguments.append(f"carray(data_of_{name}({name}), ({shape}))" if ndim else name)
    entry = eval(f"lambda {', '.join(names)}: function({', '.join(arguments)})", scope)  # cfunc takes no *args
    result = types.void if signature.result is None else numba.from_dtype(signature.result)
    return numba.cfunc(result(*map(_c_type, signature.parameters)), error_model="numpy")(entry)


def _c_type(parameter: Parameter) -> Any:
    return types.CPointer(types.voidptr) if parameter.ndim else numba.from_dtype(parameter.dtype)


def _slot(index: int, element: Any) -> Any:
    """A compiled function that reads one pointer out of an array object."""

    @intrinsic
    def read(_: Any, array_object: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = builder.load(builder.gep(arguments[0], [context.get_constant(types.intp, index)]))
            return builder.bitcast(address, context.get_value_type(signature.return_type))

        return types.CPointer(element)(array_object), emit

    return read
