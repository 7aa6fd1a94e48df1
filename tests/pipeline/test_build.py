import hashlib
import json
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
import sounds
from builds import build, files, leftovers, rejected, rows, shards, write_corpus

import prep
from prep.store.verify import verify


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.mark.parametrize("file_format", ["parquet", "arrow"])
def test_stored_features_are_the_front_ends(corpus, tmp_path, file_format):
    summary = build(corpus, tmp_path, "kaldi-fbank-80", format=file_format, shard_size="60kB")
    spec, data = prep.Spec.load("kaldi-fbank-80"), prep.Dataset(tmp_path)
    assert (summary.stored, summary.computed, summary.rejected, len(data)) == (12, 12, 0, 12)
    assert summary.shards == 4
    for path in corpus.rglob("*.wav"):
        clip = data[str(path.relative_to(corpus).with_suffix(""))]
        np.testing.assert_array_equal(clip.features, prep.FrontEnd(spec)(prep.load_audio(path, spec)))
    assert verify(tmp_path)[1] == []
    assert leftovers(tmp_path) == []


def test_the_folder_is_as_documented(corpus, tmp_path):
    summary = build(corpus, tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    (shard,) = manifest["shards"]
    stats = f"stats/{shard['name'].removesuffix('parquet')}json"
    assert files(tmp_path).keys() == {
        "manifest.json",
        "spec.json",
        "rejected.jsonl",
        "README.md",
        f"data/{shard['name']}",
        stats,
    }
    assert shard["sha256"] == hashlib.sha256((tmp_path / "data" / shard["name"]).read_bytes()).hexdigest()
    assert prep.Spec.load(tmp_path / "spec.json") == prep.Spec.load("whisper-80")
    schema = pq.read_schema(tmp_path / "data" / shard["name"])
    assert schema.field("features").type.value_type.list_size == 80
    assert hashlib.sha256(schema.metadata[b"melprep.spec"]).hexdigest() == summary.spec_fingerprint
    assert schema.metadata[b"melprep.spec_fingerprint"].decode() == summary.spec_fingerprint
    row = rows(tmp_path)["speaker-1/clip-001"]
    assert (row["source"], row["source_rate"], row["source_channels"]) == ("speaker-1/clip-001.wav", 16000, 1)
    assert (row["num_samples"], row["num_frames"], row["offset_s"]) == (8160, 51, 0)


def test_bytes_depend_on_neither_workers_nor_place(corpus, tmp_path):
    moved = shutil.copytree(corpus, tmp_path / "another name", copy_function=shutil.copy)
    build(corpus, tmp_path / "a", shard_size="40kB", workers=1)
    build(corpus, tmp_path / "b", shard_size="40kB", workers=3)
    build(moved, tmp_path / "c", shard_size="40kB", workers=2)
    assert len(shards(tmp_path / "a")) > 3
    assert files(tmp_path / "a") == files(tmp_path / "b")
    assert shards(tmp_path / "a") == shards(tmp_path / "c")


def test_the_id_follows_features_and_labels_but_not_layout(corpus, tmp_path):
    plain = build(corpus, tmp_path / "plain").dataset_id
    assert build(corpus, tmp_path / "arrow", format="arrow", shard_size="40kB").dataset_id == plain
    assert build(corpus, tmp_path / "half", dtype="float16").dataset_id != plain
    labelled = shutil.copytree(corpus, tmp_path / "labelled")
    (labelled / "speaker-0/clip-000.txt").write_text("words")
    assert build(labelled, tmp_path / "text").dataset_id != plain


def test_every_file_is_stored_rejected_or_counted(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", 3)
    sounds.write(corpus / "LOUD.WAV", sounds.speech(0.5, 16000, 9))
    sounds.write(corpus / "blip.wav", sounds.speech(0.5, 16000, 9)[:50])
    (corpus / "page.mp3").write_text("<!DOCTYPE html><html><body>Not found</body></html>")
    (corpus / "empty.flac").touch()
    (corpus / "gone.wav").symlink_to("nowhere.wav")
    (corpus / "LICENSE").write_text("CC0")
    (corpus / "._LOUD.WAV").write_bytes(b"\0\5\26\7")
    summary = build(corpus, tmp_path / "out", "kaldi-fbank-80")
    assert (summary.stored, summary.skipped_files, summary.too_many_rejected) == (4, 2, True)
    found = {name: (line["source"], line["reason"]) for name, line in rejected(tmp_path / "out").items()}
    assert found == {
        "blip": ("blip.wav", "too_short"),
        "page": ("page.mp3", "not_audio"),
        "empty": ("empty.flac", "empty"),
        "gone": ("gone.wav", "missing"),
    }
    assert verify(tmp_path / "out")[1] == []


def test_a_corpus_of_nothing_but_rejects_still_finishes(tmp_path):
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/empty.wav").touch()
    summary = build(tmp_path / "corpus", tmp_path / "out")
    assert (summary.stored, summary.rejected, len(prep.Dataset(tmp_path / "out"))) == (0, 1, 0)
    assert verify(tmp_path / "out")[1] == []


def test_a_shard_never_mixes_splits(tmp_path):
    sounds.write(tmp_path / "talk.wav", sounds.speech(4, 16000, 0))
    lines = [
        {"audio_filepath": "talk.wav", "offset": n, "duration": 1, "split": ["train-a", "dev"][n % 2]} for n in range(4)
    ]
    (tmp_path / "list.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    summary = build(tmp_path / "list.jsonl", tmp_path / "out")
    assert {name: split.clips for name, split in summary.splits.items()} == {"train-a": 2, "dev": 2}
    for path in (tmp_path / "out/data").iterdir():
        assert len(set(pq.read_table(path)["split"].to_pylist())) == 1
    assert json.loads((tmp_path / "out/manifest.json").read_text())["training_splits"] == ["train-a"]


def test_a_listings_columns_never_replace_the_datasets(tmp_path):
    sounds.write(tmp_path / "a.wav", sounds.speech(0.5, 16000, 0))
    (tmp_path / "list.csv").write_text("path,source,Features,room\na.wav,radio,None,007\n")
    build(tmp_path / "list.csv", tmp_path / "out")
    (row,) = rows(tmp_path / "out").values()
    assert (row["source"], row["listing_source"], row["listing_Features"], row["room"]) == (
        "a.wav",
        "radio",
        "None",
        "007",
    )
    assert verify(tmp_path / "out")[1] == []


def test_a_shard_that_outgrows_its_estimate_is_continued(tmp_path):
    (tmp_path / "corpus").mkdir()
    for number in range(6):  # silence packs so well that the plan expects almost nothing
        sounds.write(tmp_path / f"corpus/{number}.flac", np.zeros(16000, np.int16))
    summary = build(tmp_path / "corpus", tmp_path / "out", shard_size="70kB")
    assert (summary.stored, summary.shards) == (6, 3)


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "data/train.parquet", ".work/mine.txt"])
def test_a_foreign_folder_is_left_alone(corpus, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(prep.UsageError, match="new"):
        build(corpus, tmp_path)
    assert sorted(tmp_path.rglob("*")) == before


def test_other_settings_are_refused_by_name(corpus, tmp_path):
    build(corpus, tmp_path)
    before = files(tmp_path)
    with pytest.raises(prep.UsageError, match="n_mels is 80 there and 128 here"):
        build(corpus, tmp_path, "whisper-128")
    with pytest.raises(prep.UsageError, match="format is parquet there and arrow here"):
        build(corpus, tmp_path, format="arrow")
    assert files(tmp_path) == before
    manifest = json.loads(before["manifest.json"])
    manifest["decoder"]["ffmpeg"] = "4.4"
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(prep.UsageError, match=r"ffmpeg is 4\.4 there"):
        build(corpus, tmp_path)


def test_the_output_may_lie_inside_the_input(tmp_path):
    corpus = write_corpus(tmp_path, 3)
    first, second = build(corpus, corpus / "features"), build(corpus, corpus / "features")
    assert (second.dataset_id, second.computed, second.skipped_files) == (first.dataset_id, 0, 0)


def test_a_local_build_opens_no_port_and_leaves_no_process(corpus, tmp_path):
    me, seen = psutil.Process(), []
    sockets, children = set(me.net_connections()), set(me.children())

    def look(_):
        workers = set(me.children()) - children
        seen.append(
            (len(workers), {port for process in (me, *workers) for port in process.net_connections()} - sockets)
        )

    prep.build(corpus, tmp_path, spec="whisper-80", shard_size="40kB", workers=2, progress=look)
    assert max(count for count, _ in seen) == 2
    assert not any(ports for _, ports in seen)
    assert set(me.children()) == children


def test_a_script_needs_no_main_guard(corpus, tmp_path):
    (tmp_path / "script.py").write_text(
        f"import prep\nprint(prep.build({str(corpus)!r}, 'out', spec='whisper-80').stored)"
    )
    result = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.stdout == "12\n", result.stderr


def test_real_speech(shared_data, tmp_path):
    summary = build(shared_data / "speech/librispeech", tmp_path, workers=2)
    assert (summary.stored, summary.rejected) == (123, 0)
    assert {name: split.clips for name, split in summary.splits.items()} == {
        "test-clean": 5,
        "test-other": 70,
        "train-clean-100": 48,
    }
    assert sum(row["text"] is not None for row in rows(tmp_path).values()) == 75
