"""A build's options, checked in one place whether they come from the command line, a job file or Python."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from prep.corpus import ListingOptions
from prep.errors import UsageError
from prep.locations import absolute, is_url, locate, redact
from prep.pipeline.cutting import Cutting
from prep.spec import Spec, preset_names
from prep.store.rows import EncoderModel, Storage

_Group = TypeVar("_Group", bound=msgspec.Struct)
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([kmg]?)(i?)b?", re.IGNORECASE)
_REQUIRED = {
    "inputs": "no input: name a folder or a listing",
    "out": "no output folder: give -o OUT, or `out` in the job file",
    "spec": "no spec, and there is no default: give --spec, or `spec` in the job file (see `prep spec list`)",
}


class Running(msgspec.Struct, frozen=True, kw_only=True):
    """The options that leave no trace in the dataset."""

    workers: int | None = None
    scheduler: str | None = None
    scheduler_file: str | None = None
    tls_ca_file: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    timeout: float = 60.0
    max_rejected: float = 0.01
    prune: bool = False
    dry_run: bool = False

    @property
    def names_cluster(self) -> bool:
        return bool(self.scheduler or self.scheduler_file)


class Job(msgspec.Struct, frozen=True, kw_only=True):
    inputs: list[str]
    out: str
    spec: Spec
    storage: Storage
    listing: ListingOptions
    cutting: Cutting
    running: Running

    def recorded_options(self) -> dict[str, Any]:
        options = msgspec.to_builtins(self.listing) | msgspec.to_builtins(self.cutting)
        options["audio_root"] = self.listing.audio_root and redact(self.listing.audio_root)
        return {name: options[name] for name in RECORDED_OPTIONS}


# What a rebuild needs besides the inputs, spec and storage. A manifest can never give leave to run commands.
RECORDED_OPTIONS = ["input_format", "columns", "audio_root", *Cutting.__struct_fields__]
_PATH_OPTIONS = ("out", "audio_root", "scheduler_file", "tls_ca_file", "tls_cert", "tls_key")
_PLACE_OPTIONS = {"workers", "scheduler", "scheduler_file"}
OPTION_NAMES = [
    *_REQUIRED,
    "set",
    *(name for group in (Storage, ListingOptions, Cutting, Running) for name in group.__struct_fields__),
]


def make_job(options: Mapping[str, Any]) -> Job:
    """Check flat options, named as in a job file. None stands for an option's default."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - OPTION_NAMES:
        close = difflib.get_close_matches(name, OPTION_NAMES, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"the options are {', '.join(OPTION_NAMES)}"
        raise UsageError(f"unknown option {name!r}: {hint}")
    for name, problem in _REQUIRED.items():
        if not given.get(name):
            raise UsageError(problem)
    given = _normalized(_with_absolute_paths(given, ""))
    spec = Spec.load(given["spec"])
    for change in _listed(given.get("set", [])):
        spec = spec.replace(**change) if isinstance(change, dict) else spec.override([str(change)])
    if "encoder" in given:
        given["encoder"] = _encoder_model(given["encoder"], spec)
    job = Job(
        inputs=given["inputs"],
        out=given["out"],
        spec=spec,
        storage=_group(Storage, given),
        listing=_group(ListingOptions, given),
        cutting=_group(Cutting, given),
        running=_group(Running, given),
    )
    _check(job)
    return job


def read_job_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The options in a job file, its relative paths taken from its own folder."""
    file = locate(absolute(path))
    try:
        table = tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read the job file {redact(str(path))}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise UsageError(f"the job file {redact(str(path))} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"the job file {redact(str(path))} is not valid TOML: {error}") from None
    options = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(options) < len(table):
        raise UsageError(f"the job file {redact(str(path))} gives an option twice, spelled in two ways: keep one")
    return _with_absolute_paths(options, str(file.parent))


def overlaid(from_file: dict[str, Any], from_command: dict[str, Any]) -> dict[str, Any]:
    """The command line wins. Its settings and columns add to the file's, and its word on where to run replaces all."""
    if _PLACE_OPTIONS & from_command.keys():
        from_file = {name: value for name, value in from_file.items() if name not in _PLACE_OPTIONS}
    options = from_file | from_command
    if "set" in from_file and "set" in from_command:
        options["set"] = [*_listed(from_file["set"]), *from_command["set"]]
    if isinstance(from_file.get("columns"), dict) and "columns" in from_command:
        options["columns"] = from_file["columns"] | from_command["columns"]
    return options


def _with_absolute_paths(options: dict[str, Any], base: str) -> dict[str, Any]:
    def resolve(name: str, value: Any) -> str:
        if not isinstance(value, str | os.PathLike) and not is_url(value):
            raise UsageError(f"{name} takes a path, not {value!r}")
        return absolute(value, base)

    resolved: dict[str, Any] = {name: resolve(name, options[name]) for name in _PATH_OPTIONS if name in options}
    if "inputs" in options:
        resolved["inputs"] = [resolve("inputs", value) for value in _listed(options["inputs"])]
    if "set" in options:
        resolved["set"] = [_with_absolute_cmvn(change, base) for change in _listed(options["set"])]
    if isinstance(model := options.get("encoder"), str) and os.path.isdir(absolute(model, base)):
        resolved["encoder"] = absolute(model, base)
    spec = options.get("spec", "")
    if not isinstance(spec, str | os.PathLike | Spec):
        raise UsageError("spec takes a preset's name or a file; settings go under `set`")
    # A name that is no file stays as it is, so that a mistyped preset gets the message for presets.
    if base and isinstance(spec, str) and spec and spec not in preset_names():
        beside = absolute(spec, base)
        resolved["spec"] = beside if os.path.splitext(spec)[1] or locate(beside).exists() else spec
    return options | resolved


def _with_absolute_cmvn(change: Any, base: str) -> Any:
    """`cmvn` is the one setting that names a file. A change is a table or KEY=VALUE."""
    if isinstance(change, dict):
        return {key: _cmvn_path(value, base) if key.lower() == "cmvn" else value for key, value in change.items()}
    key, _, value = str(change).partition("=")
    return f"cmvn={_cmvn_path(value.strip(), base)}" if key.strip().lower() == "cmvn" else change


def _cmvn_path(value: Any, base: str) -> str:
    return "none" if str(value).lower() == "none" else absolute(str(value), base)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _normalized(options: dict[str, Any]) -> dict[str, Any]:
    """Accept each option in the forms in which people type it."""
    options = dict(options)
    for name in ("format", "dtype", "input_format"):
        if isinstance(options.get(name), str):
            options[name] = options[name].lower()
    if isinstance(size := options.get("shard_size"), str):
        options["shard_size"] = _parse_size(size)
    if "speed" in options:
        speeds = options["speed"].split(",") if isinstance(options["speed"], str) else _listed(options["speed"])
        try:
            options["speed"] = sorted(set(map(float, speeds)))
        except (TypeError, ValueError):
            raise UsageError(f"speed takes factors such as 0.9,1.0,1.1, not {options['speed']!r}") from None
    return options


def _encoder_model(choice: Any, spec: Spec) -> EncoderModel:
    """NAME or NAME@REVISION, as the model that it means today."""
    from prep.whisper import describe

    if isinstance(choice, EncoderModel):
        choice = f"{choice.name}@{choice.revision}"
    name, _, revision = (str(choice), "", "") if os.path.isdir(str(choice)) else str(choice).partition("@")
    model = describe(name, revision or None)
    model.require_spec(spec)
    return EncoderModel(model.name, model.revision, model.d_model)


def _parse_size(text: str) -> int:
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise UsageError(f"shard_size takes a size such as 256MB or 1GiB, not {text!r}")
    number, prefix, binary = match.groups()
    return round(float(number) * (1024 if binary else 1000) ** " kmg".index(prefix.lower() or " "))


def _group(kind: type[_Group], options: dict[str, Any]) -> _Group:
    try:
        return msgspec.convert(
            {name: options[name] for name in kind.__struct_fields__ if name in options}, kind, strict=False
        )
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        name = re.match(r"\w*", where)[0]  # type: ignore[index]
        choices = {"format": ": use parquet or arrow", "dtype": ": use float32 or float16"}.get(name, "")
        raise UsageError(f"{name} = {options.get(name)!r} is wrong ({problem}){choices}") from None


def _check(job: Job) -> None:
    storage, running = job.storage, job.running
    job.cutting.check(job.spec)
    for holds, problem in [
        (storage.shard_size is None or storage.shard_size >= 1000, "shard_size is under 1kB: give a unit, as in 256MB"),
        (storage.precision is None or 1e-6 <= storage.precision <= 1e3, "precision must lie between 1e-6 and 1000"),
        (running.workers is None or running.workers >= 1, "workers must be 1 or more"),
        (running.timeout > 0, "timeout must be above 0 seconds"),
        (0 <= running.max_rejected <= 1, "max_rejected is a share from 0 to 1: 0.05 allows 5%"),
        (
            sum(map(bool, (running.workers, running.scheduler, running.scheduler_file))) < 2,
            "give one of workers, scheduler and scheduler_file: a cluster has its own workers",
        ),
        (job.out not in job.inputs, "the output folder is also an input: give another one"),
    ]:
        if not holds:
            raise UsageError(problem)
