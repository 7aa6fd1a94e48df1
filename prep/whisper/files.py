"""Where a model's files are: in a local folder, or in the Hugging Face cache."""

import hashlib
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import msgspec

from prep.errors import PrepError, UsageError
from prep.locations import redact

_CONFIGS = ["config.json", "preprocessor_config.json", "processor_config.json"]
_SPELLINGS_HOME = "openai/whisper-tiny"


def require_extra() -> None:
    if not all(map(find_spec, ("torch", "transformers"))):
        raise UsageError("Whisper needs the whisper extra: pip install torch transformers")


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back the libraries' advice and download bars, and leave their settings as they were."""
    from huggingface_hub import utils

    bars_were_on, level = not utils.are_progress_bars_disabled(), logging.root.manager.disable
    with warnings.catch_warnings(action="ignore"):
        logging.disable(logging.WARNING)
        utils.disable_progress_bars()
        try:
            yield
        finally:
            logging.disable(level)
            if bars_were_on:
                utils.enable_progress_bars()


def first_line(error: Exception) -> str:
    return redact(str(error).strip().partition("\n")[0][:300]) or type(error).__name__


def fetch_configs(name: str, revision: str | None) -> Path:
    """The cache's folder for one commit of a model on the hub. It is named after the commit."""
    from huggingface_hub import errors, snapshot_download

    try:
        with quiet():
            return Path(snapshot_download(name, revision=revision, allow_patterns=_CONFIGS))
    except errors.RevisionNotFoundError:
        raise UsageError(f"{name} has no revision {revision!r}: give one of its branches, tags or commits") from None
    except Exception as error:  # the HTTP client's errors have no common base with the hub's
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        if isinstance(error, errors.HFValidationError) or getattr(response, "status_code", 0) in (401, 403, 404):
            raise UsageError(
                f"{name!r} is neither a folder nor a model that you may read on the Hugging Face hub: "
                "give a name such as openai/whisper-tiny, or run `hf auth login` for a private model"
            ) from None
        advice = "check the name and the connection, or give a local folder"
        raise PrepError(f"cannot fetch {name} from the Hugging Face hub ({first_line(error)}): {advice}") from None


def fetch_spellings(name: str) -> dict[str, str]:
    """Whisper's table of British and American spellings, which `save_pretrained` leaves out of a tuned model."""
    from huggingface_hub import hf_hub_download

    try:
        with quiet():
            return msgspec.json.decode(Path(hf_hub_download(_SPELLINGS_HOME, "normalizer.json")).read_bytes())
    except Exception as error:
        raise PrepError(
            f"{name} has no normalizer.json, and that of {_SPELLINGS_HOME} cannot be fetched ({first_line(error)}): "
            "copy it there, or give --language if the speech is not English"
        ) from None


def weights_hash(folder: str) -> str:
    """The SHA-256 of the checksums of the weights that transformers would load from a folder."""
    paths = sorted(Path(folder).glob("model*.safetensors")) or sorted(Path(folder).glob("pytorch_model*.bin"))
    if not paths:
        raise UsageError(f"{folder} has no model.safetensors: give a folder that `save_pretrained` wrote")
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def local_folder(name: str) -> str | None:
    """As in transformers, a folder comes before a model of the same name on the hub."""
    path = os.path.abspath(os.path.expanduser(name))
    if os.path.isfile(path):
        raise UsageError(f"{name} is a file: give the folder of a model in the format of transformers")
    return path if name and os.path.isdir(path) else None
