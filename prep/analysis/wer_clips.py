"""Which rows are scored, and what the model is given of each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from prep.errors import UsageError
from prep.spec import Spec
from prep.store.dataset import Dataset


class Reference(NamedTuple):
    position: int  # in its dataset
    text: str
    origin_id: str
    speed: float
    num_samples: int


def references(data: Dataset) -> dict[str, Reference]:
    """The rows that have text, by id."""
    columns = map(data.column, ("id", "text", "origin_id", "speed", "num_samples"))
    rows = enumerate(zip(*columns, strict=True))
    found = {id_: Reference(position, text, *rest) for position, (id_, text, *rest) in rows if text and text.strip()}
    if not found:
        raise UsageError(
            f"none of the {len(data):,} clips read from {data.folder} has text to score against: "
            "build it from a corpus with transcripts (--column text=NAME names their column)"
        )
    return found


def common_ids(datasets: Sequence[dict[str, Reference]], limit: int | None) -> list[str]:
    """In id order. A sample depends on the ids alone, so it is the same whatever the spec or the shards."""
    ids = set(datasets[0]).intersection(*datasets[1:])
    if not ids:
        firsts = " and ".join(repr(min(rows)) for rows in datasets)
        raise UsageError(
            f"these datasets share no clip with text (ids begin {firsts}): build them from the same corpus"
        )
    return sorted(sorted(ids, key=lambda id_: xxhash.xxh3_64_intdigest(id_.encode()))[:limit])


def model_input(features: np.ndarray, spec: Spec, num_samples: int, window_frames: int) -> np.ndarray:
    """One window, filled up with the features of silence as in training; or all the frames of a longer clip."""
    if len(features) >= window_frames:
        return features[: max(window_frames, num_samples // spec.hop_samples)]  # drops only what the spec appended
    silence = (math.log10(spec.log_epsilon) + spec.offset) / spec.divisor
    if spec.dynamic_range is not None:
        silence = max(silence, float(features.max()) - spec.dynamic_range / spec.divisor)
    return np.pad(features, ((0, window_frames - len(features)), (0, 0)), constant_values=silence)
