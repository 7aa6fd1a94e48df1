"""The spec: one frozen, validated, fingerprinted front end."""

import bisect
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import msgspec

from prep.errors import UsageError
from prep.spec import framing, rules, values
from prep.spec.settings import LAST_ORIGINAL_SETTING, Settings

_fields = cache(msgspec.structs.fields)  # it evaluates every annotation


class Spec(Settings, frozen=True, kw_only=True):
    """Get one from `Spec.load`, and change it with `replace`."""

    def __post_init__(self) -> None:
        for name in values.TYPES:  # msgspec's constructors check nothing, and the kernel trusts these numbers
            msgspec.structs.force_setattr(self, name, values.checked(name, getattr(self, name)))
        for problem in rules.contradictions(self):
            raise UsageError(problem)
        for name in rules.idle_settings(self):
            msgspec.structs.force_setattr(self, name, rules.IDLE_VALUES[name])

    @classmethod
    def load(cls, source: "str | os.PathLike[str] | Spec") -> "Spec":
        """A preset by name, a TOML file, or a dataset (its folder or its spec.json)."""
        from prep.spec.files import load_spec

        return source if isinstance(source, Spec) else load_spec(os.fspath(source))

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> "Spec":
        """A spec from settings as people or `to_dict` write them. `cmvn` names statistics to freeze into it."""
        given = {values.setting_name(key): value for key, value in settings.items()}
        statistics = given.pop("cmvn", None)
        if missing := [name for name in values.REQUIRED if name not in given]:
            raise UsageError(f'the spec lacks {", ".join(missing)}: set them, or start it with extends = "PRESET"')
        if statistics is None:
            return cls(**given)
        given["cmvn_shift"] = given["cmvn_scale"] = ()
        spec = cls(**given)
        if str(statistics).lower() == "none":
            return spec
        from prep.spec.cmvn import read_cmvn

        shift, scale = read_cmvn(str(statistics), spec)
        return spec.replace(cmvn_shift=shift, cmvn_scale=scale)

    def replace(self, **settings: Any) -> "Spec":
        if "cmvn" in settings and settings["cmvn"] is None:
            settings["cmvn"] = "none"
        return self.from_dict(msgspec.structs.asdict(self) | settings)

    def override(self, assignments: Iterable[str]) -> "Spec":
        """`replace`, from KEY=VALUE texts."""
        settings = {}
        for assignment in assignments:
            key, equals, value = assignment.partition("=")
            if not equals:
                raise UsageError(f"--set takes KEY=VALUE, such as n_mels=40, not {assignment!r}")
            settings[values.setting_name(key)] = value.strip().strip("\"'")
        return self.replace(**settings)

    def to_dict(self) -> dict[str, Any]:
        """Every setting, in JSON's types."""
        settings = msgspec.structs.asdict(self)
        return {name: list(value) if isinstance(value, tuple) else value for name, value in settings.items()}

    def to_toml(self) -> str:
        return "".join(f"{name} = {values.toml_value(value)}\n" for name, value in self.to_dict().items())

    def canonical_json(self) -> bytes:
        """The settings with sorted keys, no spaces and the shortest digits that give each number back."""
        settings = msgspec.structs.asdict(self)
        for field in _fields(type(self))[self.__struct_fields__.index(LAST_ORIGINAL_SETTING) + 1 :]:
            if settings[field.name] == field.default:
                del settings[field.name]
        return json.dumps(settings, sort_keys=True, separators=(",", ":")).encode()

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.canonical_json()).hexdigest()

    def diff(self, other: "Spec") -> dict[str, tuple[Any, Any]]:
        """{setting: (this spec's value, the other's)} for those that differ."""
        theirs = other.to_dict()
        return {name: (mine, theirs[name]) for name, mine in self.to_dict().items() if mine != theirs[name]}

    @property
    def fmax_hz(self) -> float:
        return self.sample_rate / 2 if self.fmax == "nyquist" else self.fmax

    @property
    def dims(self) -> int:
        """Columns of the features."""
        static = self.n_mfcc or self.n_mels + (self.energy != "none")
        return static * (1 + self.deltas) * self.stack

    @property
    def row_hop_samples(self) -> int:
        """Samples from one row of the features to the next."""
        return self.hop_samples * self.stride

    def num_frames(self, num_samples: int) -> int:
        """Rows of the features of a clip; 0 if it is too short."""
        rows = self._audio_rows(num_samples)
        return max(rows, self.pad_frames) if rows else 0

    @property
    def max_samples(self) -> int | None:
        """The longest clip that a fixed-length spec takes."""
        limit = self.pad_samples if self.pad == "to-length" else None
        if not self.pad_frames:
            return limit
        lengths = range(2**48 if limit is None else limit + 1)
        return bisect.bisect_right(lengths, self.pad_frames, key=self._audio_rows) - 1

    @property
    def padded_frames(self) -> int | None:
        """The fixed number of rows, where the audio is padded and all rows past it hold one value."""
        varies = self.dither or self.n_mfcc or self.energy != "none" or self.normalize != "none" or self.cmvn_shift
        varies = varies or self.magnitude_epsilon or self.deltas or self.stack * self.stride > 1 or self.pad_frames
        return self.num_frames(self.pad_samples) if self.pad == "to-length" and not varies else None

    def _audio_rows(self, num_samples: int) -> int:
        return framing.stacked_rows(self, framing.kept_frames(self, num_samples))
