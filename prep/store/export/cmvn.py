"""Global mean and variance statistics, from the manifest alone."""

import io
import os
from collections.abc import Sequence

import msgspec
import numpy as np

from prep.errors import UsageError
from prep.locations import storable
from prep.store.export.ark import matrix_header
from prep.store.export.splits import Exported, chosen_splits, exported, listed
from prep.store.export.target import local_target, write_file
from prep.store.folder import Folder
from prep.store.manifest import Manifest, load_manifest
from prep.store.stats import Stats, merge

_FORMAT_OF_SUFFIX = {".json": "wenet", ".npz": "espnet"}


def export_cmvn(
    out: str | os.PathLike[str], path: str | os.PathLike[str], splits: Sequence[str] = (), format: str | None = None
) -> Exported:
    """Write the statistics of `splits`, or of the training splits, for "kaldi", "wenet" or "espnet"."""
    folder = Folder(out)
    manifest, target = load_manifest(folder), local_target(path, folder)
    chosen = chosen_splits(manifest, splits or manifest.training_splits)
    if not splits and not manifest.training_splits:
        raise UsageError(
            f"CMVN comes from the training splits, and the dataset has none: give --split one of {listed(chosen)}"
        )
    stats = merge(manifest.splits[split] for split in chosen)
    format = format or _FORMAT_OF_SUFFIX.get(target.suffix.lower(), "kaldi")
    content = _encode(stats, format)
    write_file(target, content, content.__eq__)  # other statistics may be those that a model was trained with
    return exported(
        manifest, chosen, stats.frames, _notes(manifest), format=f"{format} cmvn", path=storable(str(target))
    )


def _encode(stats: Stats, format: str) -> bytes:
    mean = np.array(stats.mean)
    sums, squares = mean * stats.frames, stats.m2 + mean * mean * stats.frames
    match format:
        case "kaldi":
            matrix = np.array([[*sums, stats.frames], [*squares, 0]], "<f8")
            return matrix_header(matrix) + matrix.tobytes()
        case "wenet":
            fields = {"mean_stat": sums.tolist(), "var_stat": squares.tolist(), "frame_num": stats.frames}
            return msgspec.json.encode(fields) + b"\n"
        case "espnet":
            file = io.BytesIO()
            np.savez(file, count=stats.frames, sum=sums, sum_square=squares)
            return file.getvalue()
    raise UsageError(f"there is no CMVN format {format!r}: give kaldi, wenet or espnet")


def _notes(manifest: Manifest) -> list[str]:
    spec = manifest.spec
    if manifest.layout.is_compact:
        return [f"The statistics cover the frames that the audio reaches, not the padding up to {spec.padded_frames}."]
    if spec.max_samples is not None:
        return ["The statistics include the padding that this dataset stores behind each clip."]
    if spec.cmvn_shift:
        return ["The spec applies CMVN already: these are statistics of the normalised features."]
    return []
