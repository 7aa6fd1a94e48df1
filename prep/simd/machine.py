"""The CPU that kernels are compiled for, and the loading of their object code."""

import functools
import os
from typing import Any

ENTRY = "melprep_kernel"  # the one function that an object file exports

_engines: list[Any] = []  # each owns the memory of a loaded kernel


@functools.cache
def _llvm() -> Any:
    from llvmlite import binding  # 30 ms, which a process that calls no kernel need not pay

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@functools.cache
def _cpu() -> tuple[str, str]:
    """Name and features: this machine's, or those that NUMBA_CPU_NAME and NUMBA_CPU_FEATURES ask for."""
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if name:
        return name, features or ""
    return _llvm().get_host_cpu_name(), _llvm().get_host_cpu_features().flatten() if features is None else features


def describe_target() -> str:
    """Everything about this process that object code depends on."""
    return f"{_llvm().get_process_triple()} {_cpu()} LLVM {_llvm().llvm_version_info} {object.__basicsize__}"


def target_machine() -> Any:
    name, features = _cpu()
    target = _llvm().Target.from_triple(_llvm().get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"  # as Numba sets up the same JIT linker
    return target.create_target_machine(cpu=name, features=features, opt=3, reloc=relocation, jit=True)


def link(object_code: bytes) -> int:
    """Load an object file for the life of the process, and return the address of its entry."""
    llvm = _llvm()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    _engines.append(engine)
    return engine.get_function_address(ENTRY)
