"""Single settings as people write them: their names, their values, and what to say when one is wrong."""

import json
from typing import Any

import msgspec
from msgspec import inspect

from prep.errors import UsageError
from prep.spec.settings import Settings

_FIELDS = msgspec.structs.fields(Settings)
TYPES = {field.name: field.type for field in _FIELDS}
REQUIRED = [field.name for field in _FIELDS if field.required]
DEFAULTS = {field.name: field.default for field in _FIELDS if not field.required}

# What other tools call a setting. A hint only, since their units and conventions differ.
_ELSEWHERE = {
    "sample_rate": "sr rate sampling_rate sample_frequency",
    "frame_samples": "win_length win_size frame_length window_size",
    "hop_samples": "hop hop_length hop_size frame_shift",
    "n_mels": "num_mel_bins num_mels feature_size num_filters nfilt",
    "fmin": "low_freq",
    "fmax": "high_freq",
    "edge": "center snip_edges",
    "fill": "pad_mode",
    "dynamic_range": "top top_db",
    "n_mfcc": "num_ceps",
}


def setting_name(key: Any) -> str:
    """The setting that `key` means in any letter case, with - or _."""
    if key in TYPES:
        return key
    name = str(key).strip().lower().replace("-", "_")
    if name in TYPES or name == "cmvn":
        return name
    import difflib

    near = [ours for ours, theirs in _ELSEWHERE.items() if name in theirs.split()]
    near = near or difflib.get_close_matches(name, [*TYPES, "cmvn"], n=1)
    hint = f"did you mean {near[0]}? " if near else ""
    raise UsageError(f"unknown setting {key!r}: {hint}`prep spec show whisper-80` lists all settings")


def checked(name: str, value: Any) -> Any:
    """`value` in the type of its setting. Text stands for any type, in any letter case."""
    kind = TYPES[name]
    plain = value.tolist() if hasattr(value, "tolist") else value  # NumPy's numbers and arrays
    try:
        if isinstance(plain, str):
            plain = plain.strip().lower().replace("_", "-").replace("center", "centre")
            if plain.startswith("["):
                plain = msgspec.json.decode(plain)
            elif plain == "none" and "none" not in choices(name):
                plain = None
            elif plain.removeprefix("-").startswith("."):
                plain = plain.replace(".", "0.", 1)
        result = msgspec.convert(plain, kind, strict=False)
    except msgspec.DecodeError:
        shown = toml_value(plain if isinstance(plain, list) else value)
        raise UsageError(f"{name} = {shown[:60]} is not valid: give {_describe(inspect.type_info(kind))}") from None
    if isinstance(result, tuple):
        return tuple(each + 0.0 for each in result)
    return result + 0.0 if isinstance(result, float) else result  # -0.0 becomes 0.0


def choices(name: str) -> tuple[Any, ...]:
    """The values of a setting that is a choice from a list; empty for any other."""
    kind = TYPES[name]
    return kind.__args__ if getattr(kind, "__name__", "") == "Literal" else ()


def toml_value(value: Any) -> str:
    return '"none"' if value is None else json.dumps(value, default=str)


def _describe(kind: inspect.Type) -> str:
    match kind:
        case inspect.UnionType():
            return " or ".join(map(_describe, kind.types))
        case inspect.LiteralType():
            return ("one of " if len(kind.values) > 1 else "") + ", ".join(map(str, kind.values))
        case inspect.IntType():
            return f"a whole number from {kind.ge} to {kind.le}"
        case inspect.FloatType():
            return f"a number from {kind.ge:g} to {kind.le:g}"
        case inspect.BoolType():
            return "true or false"
        case inspect.NoneType():
            return "none"
    return "a list of finite numbers"
