"""What a dataset holds for each clip, and the options that decide how it is stored."""

import math
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec

from prep.errors import Reason
from prep.spec import Spec

if TYPE_CHECKING:
    import numpy as np

FORMAT_VERSION = 1
DEFAULT_SHARD_BYTES = 256_000_000
MAX_ROW_BYTES = 1 << 30  # 9.3 h of 80 bands; Arrow's list offsets and Parquet's pages end at twice this
OPTIONAL_ARRAYS = ("waveform", "encoder_output")  # the last columns, and the last fields of a Record
ARRAY_COLUMNS = ("features", "unpadded_features", "timbre", *OPTIONAL_ARRAYS)
FEATURES_POSITION = 1  # the column after `id`
LOOKUP_COLUMNS = ("id", "num_frames", "features_hash")  # what it takes to find and check a row's features


class EncoderModel(msgspec.Struct, frozen=True):
    """The Whisper model whose encoder's output is stored."""

    name: str
    revision: str
    dims: int

    def __str__(self) -> str:
        return f"{self.name}@{self.revision[:12]}"


class Storage(msgspec.Struct, frozen=True, kw_only=True):
    """How features are stored. One dataset never mixes two of these."""

    format: Literal["parquet", "arrow"] = "parquet"
    shard_size: int | None = None  # bytes; None lets a small corpus have smaller shards
    dtype: Literal["float32", "float16"] = "float32"
    precision: float | None = None
    store_padding: bool = False
    keep_audio: bool = False
    encoder: EncoderModel | None = None

    @property
    def max_shard_bytes(self) -> int:
        return self.shard_size or DEFAULT_SHARD_BYTES

    @property
    def value_bytes(self) -> int:
        return 2 if self.dtype == "float16" else 4

    @property
    def rounding_step(self) -> float | None:
        """The largest power of two whose multiples lie within `precision` of any value. Such rounding is exact."""
        return None if self.precision is None else math.ldexp(1, math.frexp(self.precision)[1])


class Row(msgspec.Struct, kw_only=True, gc=False):
    """The scalar columns of one clip, in column order. docs/format.md explains each."""

    id: str
    num_frames: int
    num_samples: int
    pad_value: float | None = None  # a column only where rows leave out their padding
    source: str
    source_rate: int
    source_channels: int
    source_stream: int
    channel: int | None
    offset_s: float
    speed: float
    window: int | None
    origin_id: str
    split: str | None
    request_hash: str
    source_hash: str
    samples_hash: str
    features_hash: str
    peak: float
    rms: float
    clipped_share: float
    silent_share: float
    snr_db: float
    damage: str | None
    text: str | None
    speaker: str | None
    extra: dict[str, Any]  # one column a key


class Record(NamedTuple):
    """A row with its arrays."""

    row: Row
    features: "np.ndarray"  # [frames, dims] as stored: rounded, in the storage dtype, without constant padding
    waveform: "np.ndarray | None" = None  # int16
    encoder_output: "np.ndarray | None" = None  # [positions, the model's width], in the storage dtype


class Rejection(msgspec.Struct, frozen=True, gc=False):
    """One line of rejected.jsonl."""

    id: str
    source: str
    reason: Reason
    detail: str


class Layout(msgspec.Struct, frozen=True):
    """Everything that decides a shard's columns."""

    spec: Spec
    storage: Storage
    extra_columns: dict[str, str] = {}  # name -> "string", "int64", "float64" or "bool"

    @property
    def is_compact(self) -> bool:
        """Whether rows leave out the constant frames with which the spec pads them."""
        return self.spec.padded_frames is not None and not self.storage.store_padding

    @property
    def features_column(self) -> str:
        # Another name, so that nobody pads such rows with zeros by mistake.
        return "unpadded_features" if self.is_compact else "features"


def stored_names(listing_columns: list[str]) -> dict[str, str]:
    """A column name for each of a listing's own columns that clashes with no other, even where case is ignored."""
    taken = {*Row.__struct_fields__, *ARRAY_COLUMNS} - {"extra"}
    names = {}
    for column in listing_columns:
        name = column
        while name.lower() in taken:
            name = f"listing_{name}"
        taken.add(name.lower())
        names[column] = name
    return names
