"""Time and memory of `prep report` on 1,000 h, and of the exports on real features.

    python benchmarks/report.py [--hours 1000] [--clip-seconds 12] [--format parquet] [--scratch DIR]
    python benchmarks/report.py --speakers CORPUS     how many wrong speaker labels the report finds

The large dataset has the rows, row groups, shards, labels and statistics of one with 80 bands at 100 frames a second.
Only its features, of which a report reads nine rows, are a hundredth as long: 1.2 GB stand in for 115.
"""

import argparse
import hashlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import prep
from prep.analysis.report.speakers import compare_timbres
from prep.spec import Spec
from prep.store import writer
from prep.store.folder import Folder, shard_name
from prep.store.hashes import features_hash
from prep.store.manifest import Manifest, Shard, Totals, pretty_json, split_stats
from prep.store.rows import DEFAULT_SHARD_BYTES, FORMAT_VERSION, Layout, Record, Row, Storage

SPEC = Spec.load("kaldi-fbank-80")
CLIPS_OF_A_SPEAKER = 120  # as in LibriSpeech
EXPORTED_HOURS = 5
# From a small process, since a child's peak memory starts at its parent's.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)"""


def records(hours, clip_seconds, shrink):
    random = np.random.default_rng(0)
    noise = random.standard_normal((1 << 16, SPEC.dims), np.float32)
    for number in range(round(hours * 3600 / clip_seconds)):
        speaker = number // CLIPS_OF_A_SPEAKER
        if number % CLIPS_OF_A_SPEAKER == 0:
            voice = 14 + 2 * random.standard_normal(SPEC.dims, np.float32)
        samples = int(clip_seconds * SPEC.sample_rate * random.uniform(0.6, 1.4))
        features = noise[number % 50_000 :][: max(1, round(SPEC.num_frames(samples) / shrink))] + voice
        name, digest = f"{speaker}/{speaker}-{number:07d}", random.bytes(16).hex()
        origin = {"source": f"{name}.flac", "source_rate": 16000, "source_channels": 1, "source_stream": 0}
        cut = {"channel": None, "offset_s": 0.0, "speed": 1.0, "window": None, "origin_id": name, "split": "train"}
        hashes = dict.fromkeys(["request_hash", "source_hash", "samples_hash"], digest)
        health = {"peak": 0.5, "rms": 0.05, "clipped_share": 0.0, "silent_share": 0.1, "snr_db": random.normal(30, 8)}
        labels = {"damage": None, "text": "SOME WORDS " * int(1.5 * clip_seconds), "speaker": str(speaker), "extra": {}}
        sizes = {"num_frames": len(features), "num_samples": samples, "features_hash": features_hash(features, None)}
        yield Record(Row(id=name, **sizes, **origin, **cut, **hashes, **health, **labels), features)


def write_dataset(path, hours, clip_seconds, file_format, shrink):
    folder, layout = Folder(path), Layout(SPEC, Storage(format=file_format))
    folder.make(folder.data, folder.stats)
    shards, stats, rows = [], [], records(hours, clip_seconds, shrink)
    whole_group, writer.ROW_GROUP_BYTES = writer.ROW_GROUP_BYTES, writer.ROW_GROUP_BYTES // shrink
    for record in rows:
        with (folder.root / "shard").open("wb") as file:
            shard, size = writer.ShardWriter(file, layout), 0
            while record:
                shard.add(record)
                size += record.features.nbytes * shrink
                record = next(rows, None) if size < DEFAULT_SHARD_BYTES else None
            shard_stats, sha256 = shard.close()
        name, content = shard_name("train", len(shards), 0, sha256, file_format), pretty_json(shard_stats)
        (folder.root / "shard").rename(folder.data / name)
        folder.stats_of(name).write_bytes(content)
        sums = {"sha256": sha256, "stats_sha256": hashlib.sha256(content).hexdigest()}
        shards.append(Shard(name=name, split="train", part=0, clips=shard_stats.clips, bytes=shard.size, **sums))
        stats.append(shard_stats)
    writer.ROW_GROUP_BYTES = whole_group

    splits = split_stats(shards, stats)
    train, nothing = splits["train"], {"rejected": 0, "rejected_by_reason": {}, "skipped_files": 0, "unlisted_files": 0}
    size = sum(shard.bytes for shard in shards)
    manifest = Manifest(
        melprep_format_version=FORMAT_VERSION,
        dataset_id="0" * 64,
        spec_fingerprint=SPEC.fingerprint,
        spec=SPEC,
        storage=layout.storage,
        extra_columns={},
        inputs=[],
        options={"speed": [1.0], "keep_damaged": False},
        decoder={},
        versions={},
        totals=Totals(stored=train.clips, frames=train.frames, duration_s=train.duration_s, bytes=size, **nothing),
        rejected_sha256=hashlib.sha256().hexdigest(),
        training_splits=["train"],
        splits=splits,
        shards=shards,
    )
    folder.rejected.write_bytes(b"")
    folder.manifest.write_bytes(pretty_json(manifest))
    print(f"{path.name}: {train.duration_s / 3600:,.0f} h, {train.clips:,} clips, {len(shards)} {file_format} shards")


def wrong_labels(corpus, scratch):
    """Give each clip, in turn, each other speaker that has ten clips or more."""
    for preset in ("whisper-80", "kaldi-fbank-80", "kaldi-mfcc", "nemo-80"):
        prep.build(corpus, f"{scratch}/{preset}", spec=preset, progress=False)
        table = pq.read_table(f"{scratch}/{preset}/data", columns=["speaker", "timbre"])
        names, true = np.unique(table["speaker"].to_pylist(), return_inverse=True)
        timbres, clips = np.array(table["timbre"].to_pylist(), np.float32), np.arange(len(true))
        listed, lowest = [], []
        for speaker in np.flatnonzero(np.bincount(true) >= 10):
            for clip in clips[true != speaker]:
                voices = compare_timbres(list(names), clips, np.where(clips == clip, speaker, true), timbres)
                listed.append(clip in voices.positions[voices.outliers()])
                lowest.append(clip in voices.positions[voices.similarity.argsort()[:5]])
        false = len(compare_timbres(list(names), clips, true, timbres).outliers())
        found = f"{np.mean(listed):.0%} are outliers, {np.mean(lowest):.0%} in the lowest five"
        print(f"{preset:<15} of {len(listed)} wrong labels {found}; {false} outliers under the true labels")


def timed(label, *arguments):
    start = time.perf_counter()
    command = [sys.executable, "-c", MEASURE, Path(sys.executable).with_name("prep"), *arguments]
    cpu_s, peak_kb = map(float, subprocess.check_output(command).splitlines()[-1].split())
    print(f"  {label:<14} {time.perf_counter() - start:6.2f} s, {cpu_s:6.2f} s of CPU, {peak_kb / 1e3:5,.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hours", type=float, default=1000)
    parser.add_argument("--clip-seconds", type=float, default=12)
    parser.add_argument("--format", choices=["parquet", "arrow"], default="parquet")
    parser.add_argument("--scratch")
    parser.add_argument("--speakers", metavar="CORPUS")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        if options.speakers:
            wrong_labels(options.speakers, scratch)
            return
        large, small = Path(scratch, "shortened"), Path(scratch, "whole")
        write_dataset(large, options.hours, options.clip_seconds, options.format, shrink=100)
        timed("report", "report", large, "-o", f"{scratch}/report.html")
        timed("export cmvn", "export", "cmvn", large, "-o", f"{scratch}/cmvn.ark")
        write_dataset(small, EXPORTED_HOURS, options.clip_seconds, options.format, shrink=1)
        for toolkit in ("kaldi", "lhotse"):
            timed(f"export {toolkit}", "export", toolkit, small, "-o", f"{scratch}/{toolkit}")


if __name__ == "__main__":
    main()
