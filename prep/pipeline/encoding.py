"""Add the output of Whisper's encoder to records on their way into shards."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from prep.store.clip import restored
from prep.store.rows import EncoderModel, Layout, Record
from prep.whisper import Encoder, describe

_BATCH = 8


@lru_cache(1)  # once a process, however many parts it runs
def _load(model: EncoderModel) -> Encoder:
    return Encoder(describe(model.name, model.revision))


class Encoding:
    """Holds records back until a batch is full, and passes them on in order."""

    def __init__(self, layout: Layout, model: EncoderModel, store: Callable[[Record], None]) -> None:
        self._layout, self._model, self._store = layout, model, store
        self._waiting: list[Record] = []

    def add(self, record: Record) -> None:
        self._waiting.append(record)
        if len(self._waiting) == _BATCH:
            self.flush()

    def flush(self) -> None:
        # The encoder sees what a reader would: the stored values, rounded or not. An update's kept rows have theirs.
        lacking = [self._window(record) for record in self._waiting if record.encoder_output is None]
        outputs = iter(_load(self._model)(np.stack(lacking)) if lacking else [])
        for record in self._waiting:
            if record.encoder_output is None:
                positions = next(outputs)[: (len(record.features) + 1) // 2]  # its stem halves the frame rate
                record = record._replace(encoder_output=positions.astype(self._layout.storage.dtype))
            self._store(record)
        self._waiting = []

    def _window(self, record: Record) -> np.ndarray:
        pad_value, frames = record.row.pad_value, self._layout.spec.padded_frames
        return record.features if pad_value is None or frames is None else restored(record.features, pad_value, frames)
