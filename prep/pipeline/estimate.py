"""Guess a clip's duration and stored size without opening its audio."""

from collections.abc import Mapping

from prep.corpus import Clip
from prep.store.rows import Layout

# Low but usual rates for speech. Richer audio makes shards smaller than planned; leaner audio fills a second one.
TYPICAL_BYTES_PER_S = {".wav": 32_000, ".flac": 17_000, ".mp3": 6_000, ".opus": 4_000, ".ogg": 4_000, ".m4a": 8_000}
_OTHER_BYTES_PER_S = 16_000
_UNKNOWN_SIZE_S = 10.0
_SCALARS_BYTES = 300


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


class SizeModel:
    """Stored bytes = a cost for each row + a cost for each second."""

    def __init__(self, layout: Layout) -> None:
        spec, storage = layout.spec, layout.storage
        packed = storage.format == "parquet" and storage.precision is not None
        frame_bytes = (
            spec.dims * (1.25 if packed else storage.value_bytes) + storage.keep_audio * spec.row_hop_samples * 2
        )
        self._bytes_per_s = frame_bytes * spec.sample_rate / spec.row_hop_samples
        self._window_s = 0.0
        if spec.max_samples is not None and not layout.is_compact:  # every row is padded to one window
            self._window_s = spec.max_samples / spec.sample_rate

    def bytes(self, duration_s: float) -> int:
        """A whole number: sums of floats, and with them a plan, would depend on the version of Python."""
        return _SCALARS_BYTES + int(self._bytes_per_s * max(duration_s, self._window_s))
