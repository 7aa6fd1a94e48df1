import json

import builds
import labelled
import numpy as np
import pytest
import sounds
from hypothesis import given
from hypothesis import strategies as st

import prep
from prep.store.export.kaldi import _assign_keys, _Utterance, export_kaldi


@pytest.fixture
def kaldiio():
    return pytest.importorskip("kaldiio")


def table(path):
    content = path.read_bytes().decode()
    assert content.endswith("\n")
    return [line.split(" ") for line in content[:-1].split("\n")]


def validated(folder):
    """The rules of Kaldi's validate_data_dir.sh --no-wav. Returns each key's id."""
    utt2spk = table(folder / "utt2spk")
    keys = [key for key, _ in utt2spk]
    assert keys == sorted(set(keys), key=str.encode)
    assert utt2spk == sorted(utt2spk, key=lambda pair: (pair[1].encode(), pair[0].encode()))
    assert all(word and word.isprintable() for pair in utt2spk for word in pair)
    spk2utt = table(folder / "spk2utt")
    assert len({speaker for speaker, *_ in spk2utt}) == len(spk2utt)
    assert [[key, speaker] for speaker, *own in spk2utt for key in own] == utt2spk
    for name in ("feats.scp", "utt2dur", "utt2num_frames", "text", "utt2uniq"):
        if name in ("text", "utt2uniq") and not (folder / name).exists():
            continue
        assert [line[0] for line in table(folder / name)] == keys
        assert all(word.split() == [word] for line in table(folder / name) for word in line)
    assert all(float(value) > 0 for name in ("utt2dur", "utt2num_frames") for _, value in table(folder / name))
    if not (folder / "utt2id").exists():
        return dict(zip(keys, keys, strict=True))
    return {key: json.loads(" ".join(words)) for key, *words in table(folder / "utt2id")}


def test_each_split_has_a_valid_directory(split_dataset, tmp_path, kaldiio, monkeypatch):
    result = builds.reported("export", "kaldi", split_dataset, "-o", "k", cwd=tmp_path)
    assert (result["clips"], result["path"]) == (12, str(tmp_path / "k"))
    assert not (tmp_path / "k/utt2spk").exists()
    monkeypatch.chdir("/")
    for split in ("train-a", "train-b", "dev", "test"):
        folder, data = tmp_path / "k" / split.replace("-", "_"), prep.Dataset(split_dataset, split)
        assert list(validated(folder)) == sorted(data.column("id"))
        features = kaldiio.load_scp(str(folder / "feats.scp"))
        for clip in data:
            assert features[clip.id].dtype == np.float32
            np.testing.assert_array_equal(features[clip.id], clip.features)
            assert [clip.id, *clip.text.split()] in table(folder / "text")
            assert [clip.id, clip.speaker] in table(folder / "utt2spk")
            assert [clip.id, str(clip.num_frames)] in table(folder / "utt2num_frames")
            assert [clip.id, str(clip.num_samples / 16000)] in table(folder / "utt2dur")
    in_order = [key for key, _ in kaldiio.load_ark(str(tmp_path / "k/feats.ark"))]
    assert sorted(in_order) == list(kaldiio.load_scp(str(tmp_path / "k/feats.scp")))
    assert in_order == prep.Dataset(split_dataset).column("id")


def test_named_splits_share_one_directory(split_dataset, tmp_path):
    export_kaldi(split_dataset, tmp_path, ["train-b", "train-a"])
    assert list(validated(tmp_path)) == sorted(prep.Dataset(split_dataset, ["train-a", "train-b"]).column("id"))


def test_odd_ids_and_transcripts_stay_apart(odd_dataset, tmp_path, kaldiio):
    result = export_kaldi(odd_dataset, tmp_path)
    data, ids, features = prep.Dataset(odd_dataset), validated(tmp_path), kaldiio.load_scp(str(tmp_path / "feats.scp"))
    assert sorted(ids.values()) == sorted(data.column("id")) and "utt2id" in result.notes[0]
    assert {key for key, _ in kaldiio.load_ark(str(tmp_path / "feats.ark"))} == ids.keys()
    for key, clip_id in ids.items():
        np.testing.assert_array_equal(features[key], data[clip_id].features)
    assert {" ".join(words) for _, *words in table(tmp_path / "text")} == {"one two", "tab and line", "", "می\u200cروم"}
    assert all(place.startswith(f"{tmp_path}/feats.ark:") for _, place in table(tmp_path / "feats.scp"))


names = st.text("ab-! %21\n", min_size=1, max_size=4)


@given(st.dictionaries(names, st.none() | names, min_size=1, max_size=30))
def test_keys_always_sort_as_their_speakers_do(speaker_of):
    utterances = [_Utterance(id, speaker, None, id, 1.0, 1) for id, speaker in speaker_of.items()]
    _assign_keys([utterances])
    keys, speakers = [each.key for each in utterances], [each.speaker_key for each in utterances]
    assert keys == sorted(set(keys)) and speakers == sorted(speakers)
    assert len(set(speakers)) == len({speaker or (id,) for id, speaker in speaker_of.items()})


def test_compact_rows_get_their_3000_frames(compact_dataset, tmp_path, kaldiio):
    export_kaldi(compact_dataset, tmp_path)
    expected = prep.FrontEnd(prep.Spec.load("whisper-80-30s"))(sounds.speech(0.5, seed=0))
    np.testing.assert_array_equal(kaldiio.load_scp(str(tmp_path / "feats.scp"))["clip-000"], expected)
    assert table(tmp_path / "utt2num_frames")[0] == ["clip-000", "3000"]
    assert table(tmp_path / "utt2dur")[0] == ["clip-000", "0.5"]


def test_float16_speeds_and_gaps_in_the_transcripts(tmp_path, kaldiio):
    out = labelled.build(tmp_path, [{"text": "<s> a </s>"}, {}], dtype="float16", speed=[0.9, 1.0])
    notes = " ".join(export_kaldi(out, tmp_path / "k").notes)
    features = kaldiio.load_scp(str(tmp_path / "k/feats.scp"))
    for key in validated(tmp_path / "k"):
        np.testing.assert_array_equal(features[key], prep.Dataset(out)[key].features)
    assert [origin for _, origin in table(tmp_path / "k/utt2uniq")] == ["clip-000"] * 2 + ["clip-001"] * 2
    assert "without a transcript" in notes and "Kaldi refuses <s>" in notes


def test_splits_with_like_or_odd_names_get_their_own_folders(tmp_path):
    out = labelled.build(tmp_path, [{"split": split} for split in ("a-b", "a_b", "../up", "feats.scp", None)])
    export_kaldi(out, tmp_path / "k")
    folders = [path for path in (tmp_path / "k").iterdir() if path.is_dir()]
    assert [len(validated(folder)) for folder in folders] == [1] * 5
    assert not any((folder / "text").exists() for folder in folders)


@pytest.mark.parametrize("name", ["true |", "a\nb"])
def test_a_path_that_a_script_file_cannot_hold_is_refused(split_dataset, tmp_path, name):
    with pytest.raises(prep.UsageError, match="cannot name"):
        export_kaldi(split_dataset, tmp_path / name)
    assert not list(tmp_path.iterdir())
