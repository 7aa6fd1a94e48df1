"""Specs in files: the presets, TOML that people write, and the spec.json of a dataset."""

import functools
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from prep.errors import UsageError
from prep.locations import absolute, is_url, locate, redact
from prep.spec import values
from prep.spec.model import Spec

_PRESETS = Path(__file__).with_name("presets")
_MAX_BYTES = 16 << 20
_MAX_EXTENDS = 16


@functools.cache
def _preset_files() -> dict[str, Path]:
    return dict(sorted((path.stem, path) for path in _PRESETS.glob("*.toml")))


def preset_names() -> list[str]:
    return list(_preset_files())


def preset_name(spec: Spec) -> str | None:
    """The preset that equals `spec`, if there is one."""
    return next((name for name in _preset_files() if _preset(name) == spec), None)


def preset_models(name: str) -> str:
    """The models that a preset serves."""
    return _read_table(_preset_files()[name])["models"]


@functools.cache
def _preset(name: str) -> Spec:
    return _load_file(str(_preset_files()[name]), 0)


def load_spec(source: str, base: str = "", depth: int = 0) -> Spec:
    """A preset, or else a file, whose path starts from the folder `base`."""
    name = source.strip().lower().replace("_", "-")
    if name in _preset_files():
        return _preset(name)
    location = absolute(source, base)
    try:
        return _load_file(location, depth)
    except FileNotFoundError:
        import difflib

        near = difflib.get_close_matches(name, preset_names(), n=1)
        hint = f"did you mean {near[0]}? " if near else ""
        raise UsageError(
            f"{redact(source)!r} is neither a preset nor a spec file: {hint}see `prep spec list`"
        ) from None
    except OSError as error:
        raise UsageError(redact(f"cannot read the spec {location}: {error.strerror or error}")) from None
    except UsageError as error:
        raise UsageError(redact(f"{location}: {error}") if not depth else str(error)) from None


def read_limited(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise UsageError(f"this file is over {_MAX_BYTES >> 20} MB, far more than settings take: check the path")
    return content


def _load_file(location: str, depth: int) -> Spec:
    path = locate(location)
    if path.is_dir():
        path /= "spec.json"
    table = _read_table(path)
    folder = location.rpartition("/")[0] if is_url(location) else str(path.parent)
    parent, fingerprint = table.pop("extends", None), table.pop("fingerprint", None)
    table.pop("models", None)
    if "cmvn" in table and str(table["cmvn"]).lower() != "none":
        table["cmvn"] = absolute(str(table["cmvn"]), folder)
    if parent is None:
        spec = Spec.from_dict(table)
    elif depth < _MAX_EXTENDS:
        spec = load_spec(str(parent), folder, depth + 1).replace(**table)
    else:
        raise UsageError("`extends` goes round in a circle: let one of the files extend a preset")
    if fingerprint is not None and fingerprint != spec.fingerprint:
        raise UsageError("the settings do not match the fingerprint: if you changed them on purpose, delete that line")
    return spec


def _read_table(path: Path) -> dict[str, Any]:
    try:
        text = read_limited(path).decode("utf-8-sig").replace("\xa0", " ")  # as pasted from a web page
        table = msgspec.json.decode(text, type=dict) if text.lstrip().startswith("{") else tomllib.loads(text)
    except UnicodeDecodeError:
        raise UsageError("this is not UTF-8 text: save the spec as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f'{error}: write one key = value a line, words in straight quotes ("hann")') from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{error}: give a TOML spec or the spec.json of a dataset") from None
    named: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            raise UsageError(f"a spec has no sections such as [{key}]: write its settings at the top level")
        name = key.lower() if key.lower() in ("extends", "models", "fingerprint") else values.setting_name(key)
        if name in named:
            raise UsageError(f"{name} is set twice: keep one")
        named[name] = value
    return named
