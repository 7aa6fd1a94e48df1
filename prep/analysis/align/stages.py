"""The stages of a front end for one clip, from a spec or from an .npz file."""

import logging
import tokenize
import zipfile
import zlib
from typing import NamedTuple

import numpy as np

from prep.audio import load_audio
from prep.errors import UsageError
from prep.frontend import FrontEnd
from prep.locations import absolute, locate, redact
from prep.spec import Spec

Stages = dict[str, np.ndarray]

STAGES = ("samples", "windowed", "power", "mel", "log_mel", "features")
_MAX_BYTES = 4 << 30


class Summary(NamedTuple):
    shape: tuple[int, ...]
    min: float
    max: float
    mean: float


def compute_stages(audio: str, spec: Spec, frame: int) -> Stages:
    """The samples, one frame after each of the kernel's steps, and the features of the whole clip."""
    samples, front_end = load_audio(audio, spec), FrontEnd(spec)
    features = front_end(samples)
    if not len(features):
        raise UsageError(f"{redact(audio)} is too short for one row of this spec's features: use a longer clip")
    return {"samples": samples, **front_end.stages(samples, frame), "features": features}


def summarize(values: np.ndarray) -> Summary:
    return Summary(values.shape, float(values.min()), float(values.max()), float(values.mean(dtype=np.float64)))


def save_stages(location: str, stages: Stages, frame: int) -> None:
    with locate(absolute(location)).open("wb") as file:
        np.savez(file, allow_pickle=False, frame=frame, **stages)


def load_stages(location: str) -> tuple[Stages, int | None]:
    """(the stages that the file holds, the frame that it names)"""
    try:
        arrays = _read_arrays(location)
        frame = arrays.pop("frame", None)
        if frame is not None and (frame.size != 1 or frame.dtype.kind not in "iuf" or not frame.item() % 1 == 0):
            raise UsageError("frame must be one whole number, the index of the frame that the stages are of")
        if not arrays:
            raise UsageError(f"it holds no stage: name its arrays {', '.join(STAGES)}, as in np.savez(path, mel=mel)")
        for name, array in arrays.items():
            if array.dtype.kind not in "iuf" or not array.size:
                raise UsageError(f"{name} is {array.dtype} of shape {array.shape}: a stage is an array of real numbers")
    except OSError as error:
        raise UsageError(redact(f"cannot read {location}: {error.strerror or error}")) from None
    except UsageError as error:
        raise UsageError(redact(f"{location}: {error}")) from None
    return arrays, None if frame is None else int(frame.item())


def _read_arrays(location: str) -> Stages:
    arrays = {}
    try:
        with locate(absolute(location)).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > _MAX_BYTES:
                raise UsageError(f"it unpacks to over {_MAX_BYTES >> 30} GB: save the stages of a shorter clip")
            for key in archive.files:
                name = key.strip().lower().replace("-", "_").replace("logmel", "log_mel")
                if name in (*STAGES, "frame"):
                    arrays[name] = np.asarray(archive[key])
                else:
                    logging.getLogger("prep").warning("%a is not compared: the stages are %s", key, ", ".join(STAGES))
    except UsageError:
        raise
    except (zipfile.BadZipFile, zlib.error, tokenize.TokenError, ValueError, EOFError, MemoryError):
        raise UsageError("this is not a whole .npz of plain arrays: write it with np.savez, without objects") from None
    return arrays
