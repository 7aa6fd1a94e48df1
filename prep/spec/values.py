"""Single settings as people write them: their names, their values, and what to say when one is wrong."""

import json
from typing import Any, Literal, get_args, get_origin

import msgspec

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
        raise UsageError(f"{name} = {brief_value(value)} is not valid: give {_describe(kind)}") from None
    if isinstance(result, tuple):
        return tuple(each + 0.0 for each in result)
    return result + 0.0 if isinstance(result, float) else result  # -0.0 becomes 0.0


def choices(name: str) -> tuple[Any, ...]:
    """The values of a setting that is a choice from a list; empty for any other."""
    return get_args(TYPES[name]) if get_origin(TYPES[name]) is Literal else ()


def toml_value(value: Any) -> str:
    return '"none"' if value is None else json.dumps(value, default=str)


def brief_value(value: Any) -> str:
    """A value for a message: CMVN's hundreds of numbers are cut short."""
    text = toml_value(value)
    return text if len(text) <= 50 else f"{text[:47]}..."


def _describe(annotation: Any) -> str:
    from msgspec import inspect

    match kind := annotation if isinstance(annotation, inspect.Type) else inspect.type_info(annotation):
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
