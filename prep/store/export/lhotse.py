"""A lhotse CutSet whose features are plain .npy files."""

import gzip
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from prep.errors import UsageError
from prep.spec import Spec
from prep.store.dataset import Dataset
from prep.store.export.splits import Exported, chosen_splits, exported, file_names
from prep.store.export.target import local_target, staged_folder
from prep.store.folder import Folder
from prep.store.manifest import load_manifest
from prep.store.rows import Row

_INDEX = "cuts.jsonl.gz"
_FILES_IN_A_FOLDER = 1000


def export_lhotse(out: str | os.PathLike[str], path: str | os.PathLike[str], splits: Sequence[str] = ()) -> Exported:
    """Write the cuts of `splits`, or of all, to cuts.jsonl.gz. Where there are several, each gets its own file too."""
    folder = Folder(out)
    manifest, target = load_manifest(folder), local_target(path, folder)
    if not str(target).isprintable():
        raise UsageError(f"the cuts cannot name {target}: give -o a path without invisible characters")
    chosen, spec, frames = chosen_splits(manifest, splits), manifest.spec, 0
    names = {split: f"cuts_{name}.jsonl.gz" for split, name in file_names(chosen).items() if len(chosen) > 1}
    shared = {
        "type": _feature_type(spec),
        "num_features": spec.dims,
        "frame_shift": spec.row_hop_samples / spec.sample_rate,
        "sampling_rate": spec.sample_rate,
        "storage_type": "numpy_files",
        "storage_path": str(target / "features"),  # lhotse takes a relative path from the working directory
    }
    with staged_folder(target, manifest, _INDEX) as staging, ExitStack() as stack:
        files = {
            name: stack.enter_context(gzip.GzipFile(staging / name, "wb", compresslevel=6, mtime=0))
            for name in (_INDEX, *names.values())
        }
        for number, clip in enumerate(Dataset(out, split=chosen)):
            row, features = clip.row, clip.features
            stored = shared | {
                "num_frames": len(features),
                "storage_key": _save(staging / "features", number, features),
            }
            line = msgspec.json.encode(_cut(row, stored, spec)) + b"\n"
            files[_INDEX].write(line)
            if names:
                files[names[row.split or ""]].write(line)
            frames += len(features)
    notes = [f"{_INDEX} holds every split. Each has its own file too: {', '.join(names.values())}."] if names else []
    return exported(manifest, chosen, frames, notes, format="lhotse", path=str(target))


def _save(folder: Path, number: int, features: np.ndarray) -> str:
    """Returns the file's path in `folder`. It is a number, since an id can be any text."""
    key = f"{number // _FILES_IN_A_FOLDER:04d}/{number:07d}.npy"
    if number % _FILES_IN_A_FOLDER == 0:
        (folder / key).parent.mkdir(parents=True)
    np.save(folder / key, features)
    return key


def _feature_type(spec: Spec) -> str:
    """lhotse mixes "kaldi-fbank" as log(exp(a) + exp(b)), and refuses to mix a type that it does not know."""
    scaled = spec.offset or spec.divisor != 1 or spec.normalize != "none" or spec.cmvn_shift
    is_log_power = spec.log == "ln" and spec.spectrum != "magnitude" and not (scaled or spec.n_mfcc or spec.deltas)
    return "kaldi-fbank" if is_log_power else "melprep"


def _cut(row: Row, features: dict[str, Any], spec: Spec) -> dict[str, Any]:
    hop, frames = spec.row_hop_samples, features["num_frames"]
    # lhotse derives a cut's frames from its duration, and would drop or repeat one if that were the audio's own.
    duration_s = frames * hop / spec.sample_rate
    unpadded_s = min(frames, row.num_samples // hop + 1) * hop / spec.sample_rate
    supervision = {"id": row.id, "recording_id": row.id, "start": 0.0, "duration": unpadded_s, "channel": 0}
    supervision |= _present({"text": row.text, "speaker": row.speaker, "custom": _present(row.extra) or None})
    origin = {"subset": row.split, "source": row.source, "offset_s": row.offset_s}  # cut.split is a method
    return {
        "id": row.id,
        "start": 0.0,
        "duration": duration_s,
        "channel": 0,
        "supervisions": [supervision],
        "features": features | {"start": 0.0, "duration": duration_s, "recording_id": row.id, "channels": 0},
        "custom": _present(origin | {"audio_duration_s": row.num_samples / spec.sample_rate}),
        "type": "MonoCut",
    }


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
