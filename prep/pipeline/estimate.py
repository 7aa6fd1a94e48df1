"""Guess a clip's duration and stored size without opening its audio."""

import math
from collections.abc import Mapping

from prep.corpus import Clip
from prep.store.rows import Layout

# Low but usual rates for speech. Richer audio makes shards smaller than planned; leaner audio fills a second one.
TYPICAL_BYTES_PER_S = {".wav": 32_000, ".flac": 17_000, ".mp3": 6_000, ".opus": 4_000, ".ogg": 4_000, ".m4a": 8_000}
_OTHER_BYTES_PER_S = 16_000
_UNKNOWN_SIZE_S = 10.0
_SCALARS_BYTES = 300
_NEPERS = {"log10": 2.303, "db": 0.2303}  # one unit of each logarithm, as a natural one


def duration_s(clip: Clip, bytes_per_s: Mapping[str, float] = TYPICAL_BYTES_PER_S) -> float:
    if clip.end_s is not None:
        guess = clip.end_s - clip.start_s
    elif clip.duration_hint_s is not None:
        guess = clip.duration_hint_s
    elif clip.source.size > 0:
        guess = clip.source.size / bytes_per_s.get(clip.source.suffix, _OTHER_BYTES_PER_S) - clip.start_s
    else:
        guess = _UNKNOWN_SIZE_S
    return guess if 0 < guess < 1e7 else 0.0  # a listing may claim anything


def _value_bytes(layout: Layout) -> float:
    """As benchmarks/size.py measures on speech."""
    storage = layout.storage
    if storage.format == "arrow":
        return storage.value_bytes
    unrounded = 1.6 if storage.dtype == "float16" else 4
    if storage.rounding_step is None:
        return unrounded
    # Natural logarithms take 10 bits in steps of 1/32, and one more for each halving of the step.
    step = storage.rounding_step * layout.spec.divisor * _NEPERS.get(layout.spec.log, 1)
    return min(unrounded, max(0.25, (6 - math.frexp(step)[1]) / 8))


class SizeModel:
    """Stored bytes = a cost for each row + a cost for each second."""

    def __init__(self, layout: Layout) -> None:
        spec, storage = layout.spec, layout.storage
        frame_bytes = spec.dims * _value_bytes(layout) + storage.keep_audio * spec.row_hop_samples * 2
        if storage.encoder:  # a position for every two frames
            frame_bytes += storage.encoder.dims * storage.value_bytes / 2
        self._bytes_per_s = frame_bytes * spec.sample_rate / spec.row_hop_samples
        self._window_s = 0.0
        if spec.max_samples is not None and not layout.is_compact:  # every row is padded to one window
            self._window_s = spec.max_samples / spec.sample_rate

    def bytes(self, duration_s: float) -> int:
        """A whole number: sums of floats, and with them a plan, would depend on the version of Python."""
        return _SCALARS_BYTES + int(self._bytes_per_s * (duration_s if duration_s > self._window_s else self._window_s))
