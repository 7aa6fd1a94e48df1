"""`verify` names each kind of fault, and the hashes are as docs/format.md says."""

import hashlib
import json
import shutil
import struct

import builds
import numpy as np
import pyarrow.dataset
import pytest
import xxhash

from prep.store.verify import verify


@pytest.fixture(scope="module")
def built(tmp_path_factory, listing):
    folder = tmp_path_factory.mktemp("built")
    (listing.parent / "gone.jsonl").write_text(listing.read_text() + '\n{"id": "gone", "audio": "gone.wav"}')
    builds.build(listing.parent / "gone.jsonl", folder, shard_size="40kB", max_rejected=1)
    return folder


@pytest.fixture
def out(built, tmp_path):
    return shutil.copytree(built, tmp_path / "out")


def faults(out):
    return {fault.file: fault.problem for fault in verify(out)[1]}


def test_a_fresh_dataset_has_no_fault(out):
    assert faults(out) == {} and len(list(out.glob("data/*"))) > 4 and builds.rejected(out)


@pytest.mark.parametrize("harm", ["remove", "flip", "cut"])
def test_each_file_is_named(out, harm):
    for name, content in builds.files(out).items():
        if name == "README.md" and harm != "remove":  # its owner may edit it
            continue
        if harm == "flip":
            builds.flip_bit(out / name)
        else:
            (out / name).unlink() if harm == "remove" else (out / name).write_bytes(content[: len(content) // 2])
        assert list(faults(out)) == [name]
        (out / name).write_bytes(content)


def edit_manifest(out, path, change):
    manifest = holder = json.loads((out / "manifest.json").read_text())
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = change(holder[path[-1]])
    (out / "manifest.json").write_text(json.dumps(manifest))
    return manifest


def another(value):
    return value[::-1] if isinstance(value, str) else value + 1


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        ("dataset_id", "its dataset id is not that of the shards"),
        ("spec_fingerprint", "does not have its spec fingerprint"),
        ("spec/fmin", "does not have its spec fingerprint"),
        ("melprep_format_version", "upgrade melprep"),
        ("rejected_sha256", "does not match its checksum"),
        ("totals/stored", "its total 'stored' is 8, and the shards give 7"),
        ("totals/frames", "its total 'frames'"),
        ("totals/duration_s", "its total 'duration_s'"),
        ("totals/bytes", "its total 'bytes'"),
        ("totals/rejected", "counts of rejected clips"),
        ("totals/rejected_by_reason/missing", "counts of rejected clips"),
        ("training_splits/0", "its splits"),
        ("splits/all/clips", "its splits"),
        ("splits/all/mean/79", "its splits"),
        ("shards/1/clips", "disagrees with the manifest"),
        ("shards/1/bytes", "bytes, and the manifest says"),
        ("shards/1/sha256", "SHA-256"),
        ("shards/1/stats_sha256", "does not match its checksum"),
        ("shards/1/split", "outside its split"),
        ("shards/1/name", "not the name of a shard"),
    ],
)
def test_each_figure_of_the_manifest_is_checked(out, path, problem):
    edit_manifest(out, [int(key) if key.isdigit() else key for key in path.split("/")], another)
    assert any(problem in fault.problem for fault in verify(out)[1])


@pytest.mark.parametrize(("path", "value"), [(["storage", "precision"], 0.5), (["extra_columns", "age"], "string")])
def test_storage_and_columns_are_those_of_the_shards(out, path, value):
    edit_manifest(out, path, lambda _: value)
    assert set(faults(out).values()) == {"has other columns or storage options than the manifest says"}


def test_a_shard_left_out_of_the_manifest_or_listed_twice(out):
    edit_manifest(out, ["shards"], lambda shards: [*shards, shards[0]])
    assert "two rows have the id" in faults(out)["data"]
    manifest = edit_manifest(out, ["shards"], lambda shards: shards[1:-1])
    (left_out,) = {path.name for path in out.glob("data/*")} - {shard["name"] for shard in manifest["shards"]}
    assert faults(out).keys() == {f"data/{left_out}", "manifest.json"}


def test_a_stray_file_among_the_shards(out):
    shutil.copy(next(out.glob("data/*")), out / "data/copy.parquet")
    assert faults(out) == {"data/copy.parquet": "is not in the manifest, and other programs would read it"}


@pytest.mark.parametrize("folder", ["data", "stats"])
def test_swapped_files(out, folder):
    first, second, *_ = sorted((out / folder).iterdir())
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0])
    first.write_bytes(contents[1])
    assert faults(out).keys() == {f"{folder}/{first.name}", f"{folder}/{second.name}"}


def compact_json(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


@pytest.mark.parametrize("options", [{}, {"spec": "whisper-80-30s", "dtype": "float16", "format": "arrow"}], ids=str)
def test_the_dataset_id_follows_from_the_format_page(tmp_path, listing, options):
    builds.build(listing, tmp_path, **options)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    shards = pyarrow.dataset.dataset(tmp_path / "data", format=manifest["storage"]["format"])
    fingerprint = hashlib.sha256(shards.schema.metadata[b"melprep.spec"]).hexdigest()
    assert (
        fingerprint == manifest["spec_fingerprint"] == json.loads((tmp_path / "spec.json").read_text())["fingerprint"]
    )

    total = hashlib.sha256(fingerprint.encode())
    for row in sorted(shards.to_table().to_pylist(), key=lambda row: row["id"].encode()):
        stored = np.array(row.get("features") or row["unpadded_features"], manifest["storage"]["dtype"]).tobytes()
        stored += struct.pack("<f", row["pad_value"]) if "pad_value" in row else b""
        assert row["features_hash"] == xxhash.xxh3_128_hexdigest(stored)
        own = [(name, row[name]) for name in sorted(manifest["extra_columns"]) if row[name] is not None]
        own = [(name, int(value) if isinstance(value, float) and value % 1 == 0 else value) for name, value in own]
        labelled = [row["id"], row["features_hash"], row["split"], row["text"], row["speaker"], own]
        total.update(hashlib.sha256(compact_json(labelled)).digest())
    assert total.hexdigest() == manifest["dataset_id"]
