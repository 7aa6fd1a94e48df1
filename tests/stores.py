"""Datasets of made-up rows, written by the real writer but without a build, so that a test can have many."""

import hashlib
from itertools import groupby

import msgspec
import numpy as np

import prep
from prep.pipeline.staging import StagedShards
from prep.store.folder import Folder
from prep.store.hashes import clip_digest, dataset_id, features_hash
from prep.store.manifest import Manifest, Totals, pretty_json, split_stats, training_splits
from prep.store.quantize import quantize
from prep.store.rows import FORMAT_VERSION, Layout, Record, Row, Storage
from prep.store.stats import Stats

EXTRA_COLUMNS = {"accent": "string", "age": "int64", "votes.up": "float64", "checked": "bool"}
SHAPES = [
    {},
    {"dtype": "float16"},
    {"precision": 0.016},
    {"precision": 0.016, "dtype": "float16"},
    {"keep_audio": True},
]
STORAGES = [{"format": name, **shape} for name in ("parquet", "arrow") for shape in SHAPES]


def name_of(options):
    return "-".join(f"{key}={value}" for key, value in options.items())


def layout(spec="kaldi-fbank-80", **storage):
    return Layout(prep.Spec.load(spec), Storage(**storage), EXTRA_COLUMNS)


def record(layout, number, frames, split=None, features=None):
    """A row whose every value follows from `number`."""
    random = np.random.default_rng(number)
    if features is None:
        features = random.normal(12, 4, (frames, layout.spec.dims))
    features = quantize(features.astype(np.float32), layout.storage)
    pad_value = -0.5 - number / 32 if layout.is_compact else None
    samples = frames * layout.spec.row_hop_samples
    labelled = number % 3 > 0
    row = Row(
        id=f"clip/{number}-é",
        num_frames=frames,
        num_samples=samples,
        pad_value=pad_value,
        source=f"{number}.wav",
        source_rate=44100,
        source_channels=2,
        source_stream=0,
        channel=None,
        offset_s=number / 7,
        speed=1.0,
        window=number if labelled else None,
        origin_id=f"clip/{number}",
        split=split,
        request_hash="0" * 32,
        source_hash="1" * 32,
        samples_hash="2" * 32,
        features_hash=features_hash(features, pad_value),
        peak=0.5,
        rms=0.125,
        clipped_share=0.0,
        silent_share=0.25,
        snr_db=20.0,
        damage=None,
        text=f"the words of clip {number}" if labelled else None,
        speaker=f"00{number % 5}" if labelled else None,
        extra=dict(zip(EXTRA_COLUMNS, ["None", number, number / 3, True] if labelled else [None] * 4, strict=True)),
    )
    waveform = random.integers(-32768, 32768, samples).astype(np.int16) if layout.storage.keep_audio else None
    return Record(row, features, waveform)


def records(layout, count, split=None, first=0, longest=40):
    lengths = np.random.default_rng(first).integers(1, longest + 1, count).tolist()
    return [record(layout, first + number, frames, split) for number, frames in enumerate(lengths)]


def write(out, layout, records, clips_a_shard=10):
    """The shards and the manifest: all that `Dataset` reads."""
    folder = Folder(out)
    folder.make(folder.staging)
    shards, stats = [], []
    for part, numbered in groupby(enumerate(records), lambda pair: pair[0] // clips_a_shard):
        with StagedShards(folder, layout, part) as staged:
            for _, one in numbered:
                staged.add(one)
            staged.finish()
        shards += staged.shards
        stats += [msgspec.json.decode(staged.stats_files[shard.name], type=Stats) for shard in staged.shards]
    folder.staging.rename(folder.data)
    splits = split_stats(shards, stats)
    nothing = dict.fromkeys(["rejected", "skipped_files", "unlisted_files", "frames", "duration_s", "bytes"], 0)
    manifest = Manifest(
        melprep_format_version=FORMAT_VERSION,
        dataset_id=dataset_id(layout.spec.fingerprint, [(one.row.id, clip_digest(one.row)) for one in records]),
        spec_fingerprint=layout.spec.fingerprint,
        spec=layout.spec,
        storage=layout.storage,
        extra_columns=layout.extra_columns,
        inputs=[],
        options={},
        decoder={},
        versions={},
        totals=Totals(stored=len(records), rejected_by_reason={}, **nothing),
        rejected_sha256=hashlib.sha256().hexdigest(),
        training_splits=training_splits(list(splits)),
        splits=splits,
        shards=shards,
    )
    folder.manifest.write_bytes(pretty_json(manifest))
    return out
