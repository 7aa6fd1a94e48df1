import gzip
import json

import builds
import labelled
import numpy as np
import pytest
import sounds

import prep
from prep.store.export.lhotse import export_lhotse


@pytest.fixture(scope="module")
def lhotse():
    return pytest.importorskip("lhotse")


def checked_cuts(lhotse, folder, out):
    cuts, data = lhotse.CutSet.from_file(folder / "cuts.jsonl.gz").to_eager(), prep.Dataset(out)
    lhotse.validate(cuts, read_data=True)
    assert [cut.id for cut in cuts] == data.column("id")
    for cut, clip in zip(cuts, data, strict=True):
        assert cut.load_features().dtype == np.float32
        np.testing.assert_array_equal(cut.load_features(), clip.features)
        assert (cut.supervisions[0].text, cut.supervisions[0].speaker) == (clip.text, clip.speaker)
    return cuts


def test_the_files_need_only_numpy(odd_dataset, tmp_path):
    export_lhotse(odd_dataset, tmp_path / "deep/er/l")
    lines = gzip.decompress((tmp_path / "deep/er/l/cuts.jsonl.gz").read_bytes()).splitlines()
    for cut, clip in zip(map(json.loads, lines), prep.Dataset(odd_dataset), strict=True):
        stored = cut["features"]
        assert (cut["id"], stored["storage_type"]) == (clip.id, "numpy_files")
        np.testing.assert_array_equal(np.load(f"{stored['storage_path']}/{stored['storage_key']}"), clip.features)
    assert {path.parent for path in tmp_path.rglob("*.npy")} == {tmp_path / "deep/er/l/features/0000"}


def test_cuts_load_from_any_folder_and_each_split_has_a_file(lhotse, split_dataset, tmp_path, monkeypatch):
    result = builds.command("export", "lhotse", split_dataset, "-o", "l", cwd=tmp_path)
    assert "holds every split" in result.stderr
    monkeypatch.chdir("/")
    cuts = checked_cuts(lhotse, tmp_path / "l", split_dataset)
    assert (cuts["s1-03"].subset, cuts["s1-03"].supervisions[0].age) == ("train-a", 3)
    dev = lhotse.CutSet.from_file(tmp_path / "l/cuts_dev.jsonl.gz")
    assert [cut.id for cut in dev] == prep.Dataset(split_dataset, "dev").column("id")


def test_a_sampler_and_the_asr_dataset_give_every_clip(lhotse, split_dataset, tmp_path):
    from lhotse.dataset import DynamicBucketingSampler, K2SpeechRecognitionDataset

    export_lhotse(split_dataset, tmp_path, ["train-a", "train-b"])
    cuts, data, seen = lhotse.CutSet.from_file(tmp_path / "cuts.jsonl.gz"), prep.Dataset(split_dataset), []
    for chosen in DynamicBucketingSampler(cuts, max_duration=2.5, num_buckets=2, shuffle=True):
        batch = K2SpeechRecognitionDataset(return_cuts=True)[chosen]
        labels = batch["supervisions"]
        for inputs, cut, text, frames in zip(
            batch["inputs"], labels["cut"], labels["text"], labels["num_frames"], strict=True
        ):
            np.testing.assert_array_equal(inputs[:frames], data[cut.id].features)
            assert text == data[cut.id].text
            seen.append(cut.id)
    assert sorted(seen) == sorted(prep.Dataset(split_dataset, ["train-a", "train-b"]).column("id"))


def test_lhotse_mixes_kaldi_filterbanks(lhotse, split_dataset, tmp_path):
    export_lhotse(split_dataset, tmp_path)
    cut = next(iter(lhotse.CutSet.from_file(tmp_path / "cuts.jsonl.gz")))
    np.testing.assert_allclose(cut.mix(cut).load_features(), cut.load_features() + np.log(2), atol=1e-5)


def test_odd_ids_are_kept(lhotse, odd_dataset, tmp_path):
    export_lhotse(odd_dataset, tmp_path)
    checked_cuts(lhotse, tmp_path, odd_dataset)


def test_compact_rows_get_their_3000_frames(lhotse, compact_dataset, tmp_path):
    export_lhotse(compact_dataset, tmp_path)
    cut = checked_cuts(lhotse, tmp_path, compact_dataset)[0]
    expected = prep.FrontEnd(prep.Spec.load("whisper-80-30s"))(sounds.speech(0.5, seed=0))
    np.testing.assert_array_equal(cut.load_features(), expected)
    assert (cut.duration, cut.supervisions[0].duration, cut.audio_duration_s) == (30, 0.51, 0.5)


@pytest.mark.parametrize("preset", ["hifigan", "librosa-mel", "sensevoice"])
def test_no_frame_is_dropped_or_repeated_under_any_edge_rule(lhotse, tmp_path, preset):
    from lhotse.dataset import K2SpeechRecognitionDataset

    out = labelled.build(tmp_path, [{"text": "a"}] * 12, preset, dtype="float16")
    export_lhotse(out, tmp_path / "l")
    cuts = checked_cuts(lhotse, tmp_path / "l", out)
    batch = K2SpeechRecognitionDataset()[cuts]
    assert sorted(batch["supervisions"]["num_frames"].tolist()) == sorted(prep.Dataset(out).lengths)
