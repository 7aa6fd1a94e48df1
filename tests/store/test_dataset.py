"""`prep.Dataset`: look-ups, splits, CMVN, processes, limits and URLs."""

import multiprocessing
import operator
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import stores
from s3server import bucket, s3_server  # noqa: F401

import prep
from prep.store import dataset, shard_cache
from prep.store.reader import DamagedShardError

each_format = pytest.mark.parametrize("file_format", ["parquet", "arrow"])


def corpus(out, **storage):
    layout = stores.layout(**storage)
    records = [
        *stores.records(layout, 12, "dev-clean"),
        *stores.records(layout, 25, "train-clean-100", first=100),
        *stores.records(layout, 6, "train-other", first=200),
    ]
    stores.write(out, layout, records)
    return {record.row.id: record for record in records}


@each_format
def test_every_clip_by_position_by_id_and_in_order(tmp_path, file_format):
    written, data = corpus(tmp_path, format=file_format, keep_audio=True), prep.Dataset(tmp_path)
    ids = [clip.id for clip in data]
    assert len(data) == len(written) and sorted(ids) == sorted(written) and data.column("id") == ids
    assert data.lengths.tolist() == [len(written[clip_id].features) for clip_id in ids]
    for position, clip_id in enumerate(ids):
        assert clip_id in data and data.index(clip_id) == position
        row, features, waveform, _ = written[clip_id]
        for key in position, np.int64(position), position - len(data), clip_id:
            for clip in data[key], pickle.loads(pickle.dumps(data[key])):
                assert (clip.id, clip.text, clip.speaker, clip.split) == (row.id, row.text, row.speaker, row.split)
                assert (clip.age, clip["votes.up"], clip.pad_value) == (row.extra["age"], row.extra["votes.up"], None)
                assert np.array_equal(clip.features, features) and np.array_equal(clip.waveform, waveform)
    assert dict(data[0]).keys() >= {"id", "features", "waveform", "snr_db", "accent"}


def test_what_is_not_there(tmp_path):
    corpus(tmp_path)
    data = prep.Dataset(tmp_path)
    for key, error in [
        (43, IndexError),
        (-44, IndexError),
        ("clip/0", KeyError),
        ("\udc80", KeyError),
        (0.0, TypeError),
    ]:
        with pytest.raises(error):
            data[key]
    assert "clip/0" not in data and data[0].waveform is None and not hasattr(data[0], "txet")
    with pytest.raises(prep.UsageError, match=r"no column 'txet'.*'text'"):
        data.column("txet")
    with pytest.raises(prep.PrepError, match="no melprep dataset"):
        prep.Dataset(tmp_path / "data")


def test_ids_whose_hashes_collide_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "_id_hash", len)
    written, data = corpus(tmp_path), prep.Dataset(tmp_path)
    assert [data[clip_id].id for clip_id in written] == list(written)
    assert "clip/x-é" not in data


def test_a_dataset_without_clips(tmp_path):
    data = prep.Dataset(stores.write(tmp_path, stores.layout(), []))
    assert (len(data), list(data), "a" in data, list(prep.BatchSampler(data, max_frames=9))) == (0, [], False, [])


def test_splits(tmp_path):
    corpus(tmp_path)
    for split, count in [("dev-clean", 12), ("train_clean_100", 25), (["train-other", "train-clean-100"], 31)]:
        data = prep.Dataset(tmp_path, split=split)
        assert len(data) == count and {clip.split for clip in data} == set(data.splits)
    assert "clip/0-é" not in data
    for split in "train", [], ["dev-clean", "test"]:
        with pytest.raises(prep.UsageError, match=r"has no split .*'dev-clean', 'train-clean-100', 'train-other'"):
            prep.Dataset(tmp_path, split=split)


def test_a_corpus_without_splits_is_train_as_in_its_card(tmp_path):
    layout = stores.layout()
    assert len(prep.Dataset(stores.write(tmp_path, layout, stores.records(layout, 3)), split="train")) == 3


def test_another_spec_is_refused(tmp_path):
    corpus(tmp_path)
    spec = prep.Spec.load("kaldi-fbank-80")
    assert prep.Dataset(tmp_path, spec="kaldi-fbank-80").spec == prep.Dataset(tmp_path, spec=spec).spec == spec
    with pytest.raises(prep.UsageError, match=r"another spec \(fmin is 20.0, not 40.0\)"):
        prep.Dataset(tmp_path, spec=spec.replace(fmin=40))


@pytest.mark.parametrize("spec", ["kaldi-fbank-80", "whisper-80-30s"])
def test_features_are_float32_unless_asked_otherwise(tmp_path, spec):
    layout = stores.layout(spec, dtype="float16")
    stores.write(tmp_path, layout, stores.records(layout, 2))
    wide, stored = prep.Dataset(tmp_path)[1].features, prep.Dataset(tmp_path, dtype=None)[1].features
    assert (wide.dtype, stored.dtype) == (np.float32, np.float16) and np.array_equal(wide, stored)
    with pytest.raises(prep.UsageError, match="float type"):
        prep.Dataset(tmp_path, dtype="int16")


@each_format
def test_cmvn_comes_from_the_training_splits(tmp_path, file_format):
    written = corpus(tmp_path, format=file_format)
    train = np.concatenate([r.features for r in written.values() if r.row.split != "dev-clean"]).astype(np.float64)
    for clip in [*prep.Dataset(tmp_path, split="dev-clean", cmvn=True), *prep.Dataset(tmp_path, cmvn=True)]:
        assert clip.features.dtype == np.float32
        expected = (written[clip.id].features - train.mean(axis=0)) / train.std(axis=0)
        np.testing.assert_allclose(clip.features, expected, atol=1e-6)


def test_cmvn_only_centres_a_constant_band(tmp_path):
    layout, features = stores.layout(), np.random.default_rng(0).normal(size=(50, 80))
    features[:, 79] = -15.9
    records = [stores.record(layout, 0, 50, "train", features), stores.record(layout, 1, 50, "test", features + 2)]
    train, test = prep.Dataset(stores.write(tmp_path, layout, records), cmvn=True)
    assert not train.features[:, 79].any()
    np.testing.assert_allclose(test.features[:, 79], 2, atol=1e-5)


def test_a_test_set_borrows_the_cmvn_of_its_training_set(tmp_path):
    corpus(tmp_path / "train")
    layout, train = stores.layout(), prep.Dataset(tmp_path / "train", cmvn=True)
    stores.write(tmp_path / "test", layout, stores.records(layout, 1, "test"))
    with pytest.raises(prep.UsageError, match=r"has only \['test'\].*cmvn=train.cmvn"):
        prep.Dataset(tmp_path / "test", cmvn=True)
    assert np.array_equal(prep.Dataset(tmp_path / "test", cmvn=train.cmvn)[0].features, train["clip/0-é"].features)


@each_format
def test_changing_a_clip_changes_no_later_read(tmp_path, file_format):
    written = corpus(tmp_path, format=file_format, precision=0.016, keep_audio=True)
    data = prep.Dataset(tmp_path)
    clip = data[3]
    for array in clip.features, clip.waveform:
        assert array.flags.writeable == (file_format == "parquet")
        if array.flags.writeable:
            array[:] = 0
    assert np.array_equal(data[3].features, written[clip.id].features)
    assert np.array_equal(data[3].waveform, written[clip.id].waveform)


@each_format
def test_a_missing_swapped_or_foreign_shard_is_named(tmp_path, file_format):
    corpus(tmp_path / "out", format=file_format)
    foreign = stores.layout("whisper-80", format=file_format)
    stores.write(tmp_path / "other", foreign, stores.records(foreign, 10))
    first, second, *_ = (tmp_path / "out/data" / shard.name for shard in prep.Dataset(tmp_path / "out").shards)
    for source, cause in [
        (second, "another size"),
        (*(tmp_path / "other/data").iterdir(), "another spec"),
        (0, "missing"),
    ]:
        first.unlink()
        if source:
            shutil.copy(source, first)
        with pytest.raises(DamagedShardError, match=f"{first.name} is damaged .*{cause}"):
            prep.Dataset(tmp_path / "out")[0]


@each_format
def test_many_shards_hold_no_files_and_few_mappings(tmp_path, monkeypatch, file_format):
    monkeypatch.setattr(shard_cache, "OPEN_CLIPS", 5 * (shard_cache.CLIPS_A_SHARD + 1))
    layout = stores.layout(format=file_format)
    records = stores.records(layout, 60, longest=3)
    data, process = prep.Dataset(stores.write(tmp_path, layout, records, clips_a_shard=1)), psutil.Process()
    order = np.random.default_rng(0).integers(60, size=300)
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda position: data[position].features.copy(), order))
    assert all(
        np.array_equal(features, records[position].features) for features, position in zip(found, order, strict=True)
    )
    assert not [file for file in process.open_files() if str(tmp_path) in file.path]
    assert len(data._cache._open) == 5
    if sys.platform == "linux":
        assert sum(str(tmp_path) in mapping.path for mapping in process.memory_maps()) == 5 * (file_format == "arrow")


def in_a_child(method, data, key):
    context = multiprocessing.get_context(method)
    receiver, sender = context.Pipe()
    if method == "fork":  # the child inherits the open shards
        child = context.Process(target=lambda: sender.send(data[key]))
        child.start()
        assert receiver.poll(60)
        clip = receiver.recv()
        child.join()
        return clip
    with context.Pool(1) as pool:
        return pool.apply(operator.getitem, (data, key))


@each_format
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_used_dataset_works_in_a_child(tmp_path, monkeypatch, file_format, method):
    written = corpus(tmp_path / "out", format=file_format)
    monkeypatch.chdir(tmp_path)
    data = prep.Dataset("out")
    monkeypatch.chdir("/")
    assert data["clip/101-é"].text
    clip = in_a_child(method, data, "clip/101-é")
    assert clip.row == written[clip.id].row and np.array_equal(clip.features, written[clip.id].features)


@each_format
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_url(tmp_path, bucket, file_format):  # noqa: F811
    layout = stores.layout(format=file_format, keep_audio=True)
    records = stores.records(layout, 6, longest=900)
    data = prep.Dataset(bucket.upload(stores.write(tmp_path, layout, records, clips_a_shard=3), "out"))
    clips = [*data.__getitems__([4, 0]), data["clip/2-é"], in_a_child("fork", data, 5)]
    for clip, number in zip(clips, [4, 0, 2, 5], strict=True):
        assert clip.row == records[number].row and np.array_equal(clip.features, records[number].features)
        assert np.array_equal(clip.waveform, records[number].waveform)
    if file_format == "parquet":
        bucket.requests.clear()
        assert data[1].features.nbytes == sum(sent for *_, sent in bucket.requests)


@each_format
def test_reading_imports_nothing_heavy(tmp_path, file_format):
    corpus(tmp_path, format=file_format)
    script = f"""
import sys, prep
data = prep.Dataset({str(tmp_path)!r}, split="dev-clean", spec="kaldi-fbank-80", cmvn=True)
prep.Stream, [prep.collate([data[i] for i in batch]) for batch in prep.BatchSampler(data, max_frames=99)]
print(sorted({{"torch", "numba", "llvmlite", "av", "dask", "distributed", "pandas"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
