"""Specs from the files in which other programs keep their front ends."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml

from prep.errors import UsageError
from prep.locations import absolute, locate, redact
from prep.spec.files import read_limited
from prep.spec.importers import hugging_face, kaldi, lhotse, vocoder
from prep.spec.importers.options import Options
from prep.spec.model import Spec

_KALDI_OPTION = re.compile(r"^[ \t]*--\w", re.MULTILINE)
_FORMATS = "a Hugging Face preprocessor config, a Kaldi .conf, a lhotse extractor's YAML or a HiFi-GAN config.json"


class Imported(NamedTuple):
    spec: Spec
    format: str  # hugging-face, kaldi-fbank, kaldi-mfcc, lhotse or hifi-gan
    notes: list[str]  # what the reader should know about the result


def import_spec(location: str, kind: str | None = None, sample_rate: int | None = None) -> Imported:
    """The spec of a config file or a model folder. A setting that it cannot follow is a UsageError.

    `kind` says whether a Kaldi file is for "fbank" or "mfcc"; `sample_rate` is for files that have none.
    """
    path = locate(absolute(location))
    try:
        path = _config_in(path) if path.is_dir() else path
        imported = _read(path, kind, sample_rate)
        if kind and not imported.format.startswith("kaldi"):
            raise UsageError("--kind is for Kaldi's files only: leave it out")
        if sample_rate not in (None, imported.spec.sample_rate):
            raise UsageError(f"this file is for {imported.spec.sample_rate} Hz: leave out --sample-rate, or edit it")
    except OSError as error:
        raise UsageError(redact(f"cannot read {path}: {error.strerror or error}")) from None
    except UsageError as error:
        raise UsageError(redact(f"{path}: {error}")) from None
    return imported


def _config_in(folder: Path) -> Path:
    """As in transformers, an extractor nested in the processor's config comes before one in a file of its own."""
    processor = folder / "processor_config.json"
    if processor.exists() and _nested_extractor(_table(_text(processor))):
        return processor
    for name in ("preprocessor_config.json", "config.json"):
        if (folder / name).exists():
            return folder / name
    raise UsageError("this folder has no preprocessor_config.json, processor_config.json or config.json: name the file")


def _read(path: Path, kind: str | None, sample_rate: int | None) -> Imported:
    text = _text(path)
    if _KALDI_OPTION.search(text) or path.suffix.lower() == ".conf":
        options = kaldi.parse(text)
        if kind is None:
            kind, reason = kaldi.find_kind(options, path.name)
            options.notes.append(f"Read as compute-{kind}-feats does, because {reason}.")
        spec, file_format = kaldi.read(options, kind), f"kaldi-{kind}"
    else:
        table = _table(text)
        options = Options(_nested_extractor(table) or table)
        if "feature_extractor_type" in options:
            spec, file_format = hugging_face.read(options), "hugging-face"
        elif "feature_type" in options:
            (spec, options), file_format = lhotse.read(table, sample_rate), "lhotse"
        elif "num_mels" in options or "hop_size" in options:
            spec, file_format = vocoder.read(options), "hifi-gan"
        else:
            raise UsageError(f"this file has no feature_extractor_type, feature_type or num_mels: give {_FORMATS}")
    options.finish()
    if spec.dither:
        options.notes.append(
            f"dither = {spec.dither:g} adds noise of the same level as that program's, but not the same noise. "
            "To compare values, set it to 0 in both."
        )
    return Imported(spec, file_format, options.notes)


def _text(path: Path) -> str:
    try:
        return read_limited(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"this is not UTF-8 text: give {_FORMATS}, saved as UTF-8") from None


def _table(text: str) -> dict[str, Any]:
    try:
        table = msgspec.json.decode(text) if text.lstrip().startswith("{") else yaml.safe_load(text)
    except (msgspec.DecodeError, yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"{' '.join(str(error).split())[:200]}: mend the file's syntax") from None
    if not isinstance(table, dict):
        raise UsageError(f"this file holds no settings: give {_FORMATS}")
    return table


def _nested_extractor(table: dict[str, Any]) -> dict[str, Any] | None:
    nested = table.get("feature_extractor", table.get("audio_processor"))
    return nested if isinstance(nested, dict) else None
