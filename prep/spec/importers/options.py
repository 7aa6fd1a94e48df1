"""Another program's settings, read so that none can be dropped unseen."""

import fnmatch
import json
from collections.abc import Mapping
from typing import Any, NoReturn, TypeVar

import msgspec

from prep.errors import UsageError

T = TypeVar("T")

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a word"}


class Options:
    """Each setting must be taken, required to have one value, or ignored by name. `finish` refuses the rest."""

    def __init__(self, given: Mapping[Any, Any]) -> None:
        self._unread = {str(key).strip("- ").lower().replace("-", "_"): (key, value) for key, value in given.items()}
        self._given = dict(self._unread)
        self.notes: list[str] = []

    def __contains__(self, name: str) -> bool:
        return name in self._given

    def take(self, name: str, default: T, kind: Any = None) -> T:
        """The setting, in the type of `default` unless `kind` gives another."""
        if name not in self._given:
            return default
        self._unread.pop(name, None)
        value, kind = self._given[name][1], kind or type(default)
        if isinstance(value, str):
            value = _plain(value, kind)
        try:
            result = msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError:
            result = float("nan")
        if isinstance(result, float | int) and not abs(result) < 1e12:
            raise UsageError(f"{self._shown(name)} is not valid: give {_KINDS.get(kind, 'what the program takes')}")
        return result

    def need(self, name: str, kind: Any) -> Any:
        if name not in self._given:
            raise UsageError(f"{name} is missing: add it")
        return self.take(name, None, kind)

    def choose(self, name: str, default: str, meanings: Mapping[str, T]) -> T:
        word = self.take(name, default)
        by_word = {known.lower(): meaning for known, meaning in meanings.items()}
        if word not in by_word:
            self.refuse(name, f"melprep knows {', '.join(meanings)}")
        return by_word[word]

    def only(self, name: str, value: Any, reason: str) -> None:
        """A setting that a spec can follow at one value only."""
        if self.take(name, value) != value:
            self.refuse(name, reason)

    def ignore(self, patterns: str) -> None:
        """Settings that cannot change the features of a clip."""
        for pattern in patterns.split():
            for name in fnmatch.filter(self._unread, pattern):
                del self._unread[name]

    def refuse(self, name: str, reason: str) -> NoReturn:
        raise UsageError(f"cannot honour {self._shown(name)}: {reason}")

    def finish(self) -> None:
        if self._unread:
            unknown = ", ".join(map(self._shown, list(self._unread)[:20]))
            raise UsageError(f"cannot honour {unknown}: if that does not change the features, delete it from a copy")

    def _shown(self, name: str) -> str:
        if name not in self._given:
            return name
        key, value = self._given[name]
        if isinstance(value, list | dict):
            return str(key)
        return f"{key} = {(value if isinstance(value, str) else json.dumps(value, default=str))[:40]}"


def _plain(text: str, kind: Any) -> Any:
    """Kaldi's values are all text, and YAML takes 1e-10 for text."""
    text = text.strip().lower()
    if kind is bool:
        return {"": True, "t": True, "f": False}.get(text, text)
    try:
        return text if kind is str else float(text)
    except ValueError:
        return text


def power_of_two(samples: int) -> int:
    """The least FFT size of that kind that holds a frame."""
    return 1 << max(samples - 1, 1).bit_length()
