import json

import builds
import labelled
import numpy as np
import pyarrow.parquet as pq
import pytest
import sounds

import prep
from prep.analysis.report import write_report


def voice(speaker, number):
    """Speech through a filter that is the speaker's own."""
    samples = sounds.speech(1, seed=100 * speaker + number)
    gains = np.interp(np.arange(8001), np.linspace(0, 8000, 12), np.random.default_rng(speaker).uniform(-3, 0, 12))
    return np.fft.irfft(np.fft.rfft(samples) * np.exp(gains)).astype(np.int16)


@pytest.mark.parametrize(("speakers", "options"), [(5, {}), (5, {"speed": [0.9, 1.0], "dtype": "float16"}), (1, {})])
def test_a_wrong_label_is_the_first_outlier(tmp_path, speakers, options):
    clips = [{"speaker": f"s{s}", "samples": voice(s, n)} for s in range(speakers) for n in range(12)]
    clips += [{"id": "wrong", "speaker": "s0", "samples": voice(3, 50)}, {"id": "nameless"}]
    found = write_report(labelled.build(tmp_path, clips, **options), tmp_path / "r.html")
    assert [(clip.id, clip.speaker, clip.nearest_speaker) for clip in found.speaker_outliers] == [
        ("wrong", "s0", "s3" if speakers > 1 else None)
    ]
    assert not found.mixed_speakers and "wrong" in (tmp_path / "r.html").read_text("utf-8")


def test_a_label_that_covers_many_people_is_named(tmp_path):
    clips = [{"speaker": f"s{s}", "samples": voice(s, n)} for s in range(6) for n in range(5)]
    clips += [{"speaker": "unknown", "samples": voice(s, 0)} for s in range(10, 30)]
    found = write_report(labelled.build(tmp_path, clips), tmp_path / "r.html")
    assert (found.mixed_speakers, found.speaker_outliers) == (["unknown"], [])


@pytest.mark.parametrize("preset", ["whisper-80", "kaldi-fbank-80", "nemo-80"])
def test_wrong_labels_are_found_in_librispeech(shared_data, tmp_path, preset):
    paths = sorted((shared_data / "speech/librispeech").glob("t*/*/*/*.flac"))
    wrong = {"1688-142285-0003": "3005", "367-130732-0005": "1998"}  # a man as a man, a woman as a woman
    lines = [{"id": p.stem, "audio": str(p), "speaker": wrong.get(p.stem, p.parts[-3])} for p in paths]
    (tmp_path / "list.jsonl").write_text("\n".join(map(json.dumps, lines)))
    builds.build(tmp_path / "list.jsonl", tmp_path / "out", preset)
    found = write_report(tmp_path / "out", tmp_path / "r.html")
    assert {clip.id: clip.nearest_speaker for clip in found.speaker_outliers} == {id: id.split("-")[0] for id in wrong}


@pytest.mark.parametrize("preset", ["kaldi-fbank-80", "ast"])
def test_timbre_is_the_mean_of_the_louder_frames(tmp_path, preset):
    clips = [{"speaker": "a"}, {}, {"speaker": "b"}, {"speaker": "b", "samples": sounds.speech(0.03)}]
    out = labelled.build(tmp_path, clips, preset)
    timbres = dict(zip(*pq.read_table(out / "data", columns=["id", "timbre"]).to_pydict().values(), strict=True))
    assert timbres.pop("clip-001") is None
    for clip in map(prep.Dataset(out).__getitem__, timbres):
        frames, dims = clip.features[: -(-clip.num_samples // 160) : 4], clip.features.shape[1]
        levels = frames[:, :: dims // 20][:, :20].sum(axis=1)
        loud, groups = frames[levels >= levels.mean()].mean(axis=0), np.arange(dims) * 20 // dims
        np.testing.assert_allclose(timbres[clip.id], np.bincount(groups, loud) / np.bincount(groups), atol=1e-4)
