"""Turn an audio corpus into exact, reproducible, training-ready log-mel features."""

from importlib import import_module
from typing import Any

from prep.version import __version__ as __version__

# Loaded on first use, so that `prep --help` and a training loader pay for no Numba, FFmpeg or Dask.
# __init__.pyi gives type checkers the same names.
_HOMES = {
    "Batch": "prep.store.batch",
    "BatchSampler": "prep.store.sampler",
    "Clip": "prep.store.clip",
    "ClipError": "prep.errors",
    "Dataset": "prep.store.dataset",
    "FrontEnd": "prep.frontend",
    "PrepError": "prep.errors",
    "Spec": "prep.spec",
    "Stream": "prep.store.stream",
    "UsageError": "prep.errors",
    "build": "prep.pipeline.api",
    "collate": "prep.store.batch",
    "load_audio": "prep.audio",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'prep' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
