"""Which model a name means, and which features it takes."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from prep.errors import UsageError
from prep.spec import Spec, preset_name
from prep.whisper import files

# These set what a row, a column and a value mean. Any other setting gives the same picture, a little changed.
_MEANING = (
    *("sample_rate", "hop_samples", "stack", "stride", "pad_frames"),
    *("n_mels", "n_mfcc", "energy", "deltas"),
    *("scale", "spectrum", "log", "offset", "divisor", "normalize", "cmvn_shift", "cmvn_scale"),
)


class ModelInfo(msgspec.Struct, frozen=True):
    name: str  # on the hub, or a folder's absolute path
    revision: str  # the hub's commit, or the hash of a folder's weights
    d_model: int
    spec: Spec  # the model's own front end

    @property
    def is_local(self) -> bool:
        return os.path.isabs(self.name)

    @property
    def window_frames(self) -> int:
        """The frames that the encoder takes at once: 3000, or 30 s."""
        return self.spec.num_frames(self.spec.pad_samples)

    def require_spec(self, spec: Spec) -> None:
        """Refuse all but the model's own front end. Which channel it listens to is the user's choice."""
        if differing := [name for name in spec.diff(self.spec) if name != "channel"]:
            raise self._refusal(spec, differing, "needs its own front end")

    def require_readable(self, spec: Spec) -> None:
        """Refuse features whose frame rate, columns or units are not the model's."""
        if differing := [name for name in spec.diff(self.spec) if name in _MEANING]:
            raise self._refusal(spec, differing, "cannot take these features")

    def _refusal(self, spec: Spec, names: Iterable[str], problem: str) -> UsageError:
        values = spec.diff(self.spec)
        settings = "; ".join(f"{name} is {values[name][0]!s:.40}, not {values[name][1]}" for name in names)
        right = preset_name(self.spec)
        fix = f"--spec {right}" if right else "the spec that `prep spec import` makes of its preprocessor_config.json"
        return UsageError(f"{self.name} {problem} ({settings}): build with {fix}")


class _Config(msgspec.Struct):
    """What matters here of config.json, with the defaults of transformers."""

    model_type: str = "unknown"
    d_model: int = 384
    num_mel_bins: int = 80
    max_source_positions: int = 1500


def describe(name: str, revision: str | None = None) -> ModelInfo:
    """A Whisper model in a folder or on the hub. Downloads no weights and imports no torch."""
    from prep.spec.importers import import_spec

    files.require_extra()
    local = files.local_folder(name)
    folder = Path(local) if local else files.fetch_configs(name, revision)
    name = local or name
    config = _read_config(folder, name)
    if not any(folder.glob("*processor_config.json")):
        raise UsageError(f"{name} has no preprocessor_config.json: save its processor beside it")
    spec = import_spec(str(folder)).spec
    if (spec.dims, spec.padded_frames) != (config.num_mel_bins, 2 * config.max_source_positions):
        raise UsageError(f"the features of {name}'s processor do not fit its config.json: save the right one beside it")
    found = files.weights_hash(local) if local else folder.name
    if local and revision not in (None, found):
        raise UsageError(f"the weights in {name} are not those of revision {revision}: give the folder that has them")
    return ModelInfo(name, found, config.d_model, spec)


def _read_config(folder: Path, name: str) -> _Config:
    fix = "give a Whisper model in the format of transformers, such as openai/whisper-tiny"
    try:
        config = msgspec.json.decode((folder / "config.json").read_text("utf-8-sig"), type=_Config)
    except FileNotFoundError:
        raise UsageError(f"{name} has no config.json: {fix}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"cannot read the config.json of {name} ({error}): {fix}") from None
    if config.model_type != "whisper":
        raise UsageError(f"{name} is a model of type {config.model_type}: {fix}")
    return config
