"""The Arrow schema of a shard."""

import msgspec
import pyarrow as pa

from prep.store.rows import FORMAT_VERSION, Layout

_SCALARS = {
    "num_frames": pa.int32(),
    "num_samples": pa.int64(),
    "pad_value": pa.float32(),
    "source": pa.string(),
    "source_rate": pa.int32(),
    "source_channels": pa.int32(),
    "source_stream": pa.int32(),
    "channel": pa.int32(),
    "offset_s": pa.float64(),
    "speed": pa.float64(),
    "window": pa.int32(),
    "origin_id": pa.string(),
    "split": pa.string(),
    "request_hash": pa.string(),
    "source_hash": pa.string(),
    "samples_hash": pa.string(),
    "features_hash": pa.string(),
    "peak": pa.float32(),
    "rms": pa.float32(),
    "clipped_share": pa.float32(),
    "silent_share": pa.float32(),
    "snr_db": pa.float32(),
    "damage": pa.string(),
    "text": pa.string(),
    "speaker": pa.string(),
}


def _element(value_type: pa.DataType) -> pa.Field:
    # Parquet's own name for it, so that both formats read back as one type. Without nulls it writes a sixth faster.
    return pa.field("element", value_type, nullable=False)


def _matrix(name: str, dtype: str, dims: int) -> pa.Field:
    return pa.field(name, pa.list_(_element(pa.list_(_element(pa.type_for_alias(dtype)), dims))), nullable=False)


def arrow_schema(layout: Layout) -> pa.Schema:
    fields = [pa.field("id", pa.string()), _matrix(layout.features_column, layout.storage.dtype, layout.spec.dims)]
    fields += [pa.field(name, kind) for name, kind in _SCALARS.items() if name != "pad_value" or layout.is_compact]
    fields.append(pa.field("timbre", pa.list_(_element(pa.float32()))))
    fields += [pa.field(name, pa.type_for_alias(kind)) for name, kind in layout.extra_columns.items()]
    if layout.storage.keep_audio:
        fields.append(pa.field("waveform", pa.list_(_element(pa.int16())), nullable=False))
    if layout.storage.encoder:
        fields.append(_matrix("encoder_output", layout.storage.dtype, layout.storage.encoder.dims))
    metadata = {
        "melprep.format_version": str(FORMAT_VERSION),
        "melprep.spec": layout.spec.canonical_json(),
        "melprep.spec_fingerprint": layout.spec.fingerprint,
        "melprep.storage": msgspec.json.encode(layout.storage),
    }
    return pa.schema(fields, metadata)
