"""Which software makes a dataset."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from prep.audio import decoder_versions
from prep.store.hashes import ContentHash
from prep.version import __version__


@cache
def library_versions() -> dict[str, str]:
    return {"melprep": __version__} | {name: version(name) for name in ("numba", "numpy", "pyarrow")}


@cache
def identity() -> dict[str, str]:
    """What every worker must have in common with the driver for their shards to have the same bytes."""
    package, code = Path(__file__).parents[1], ContentHash()
    for path in sorted(package.rglob("*.py")):  # two installs from git share a version number
        code.update(path.read_bytes())
    melprep = f"{__version__} (code {code.hexdigest()[:8]})"
    return {"melprep": melprep, "pyarrow": library_versions()["pyarrow"], **decoder_versions()}
