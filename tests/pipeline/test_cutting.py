import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import sounds
from builds import build, rejected, rows, write_corpus

import prep
from prep.corpus import Clip, Source
from prep.pipeline import featurize, spool
from prep.pipeline.cutting import Cutting
from prep.store.rows import Layout, Storage

SPEC = prep.Spec.load("whisper-80")
FRONT_END = prep.FrontEnd(SPEC)


def write_kaldi(folder, recording, segments):
    (folder / "wav.scp").write_text(f"rec {recording}\n")
    (folder / "segments").write_text("".join(f"{name} rec {times}\n" for name, times in segments.items()))


@pytest.mark.parametrize("suffix", [".mp3", ".m4a", ".opus"])
def test_a_segment_is_a_slice_of_the_full_decode(tmp_path, suffix):
    """Seeking in an MP3 starts 1,105 samples early."""
    recording = tmp_path / f"talk{suffix}"
    sounds.write(recording, sounds.speech(6, 48000, 1), 48000)
    write_kaldi(tmp_path, recording, {"late": "4.5 -1", "early": "0.25 2", "overlapping": "1.5 3.00003"})
    build(tmp_path, tmp_path / "out")
    whole, data = prep.load_audio(recording, SPEC), prep.Dataset(tmp_path / "out")
    for name, (start, end) in {"late": (72000, None), "early": (4000, 32000), "overlapping": (24000, 48000)}.items():
        np.testing.assert_array_equal(data[name].features, FRONT_END(whole[start:end]))
    assert rows(tmp_path / "out")["late"]["offset_s"] == 4.5


def test_a_segment_may_overshoot_only_a_little(tmp_path):
    sounds.write(tmp_path / "talk.wav", sounds.speech(2, 16000, 1))
    write_kaldi(tmp_path, tmp_path / "talk.wav", {"rounded": "1 2.2", "beyond": "1 2.6", "after": "2.1 2.3"})
    build(tmp_path, tmp_path / "out")
    assert rows(tmp_path / "out")["rounded"]["num_samples"] == 16000
    assert {name: line["reason"] for name, line in rejected(tmp_path / "out").items()} == {
        "beyond": "bad_segment",
        "after": "bad_segment",
    }


def test_a_listings_channel_overrides_the_downmix(tmp_path):
    left, right = sounds.speech(1, 16000, 1), sounds.speech(1, 16000, 2)
    sounds.write(tmp_path / "call.wav", np.stack([left, right], 1))
    write_kaldi(tmp_path, tmp_path / "call.wav", {"a": "0 1 0", "b": "0 1 1", "c": "0 0.5 0"})
    build(tmp_path, tmp_path / "out")
    data = prep.Dataset(tmp_path / "out")
    for name, samples in {"a": left, "b": right, "c": left[:8000]}.items():
        np.testing.assert_array_equal(data[name].features, FRONT_END(samples))


def featurized(content, clips, cutting=None):
    featurizer = featurize.Featurizer(Layout(SPEC, Storage()), cutting or Cutting())
    fetched = featurize.with_hash(content)
    return [record for clip in clips for record in featurizer.rows(clip, featurizer.decode(clip, fetched))]


def test_a_recording_is_decoded_once_for_all_segments_and_speeds(monkeypatch):
    opened, real = [], featurize.Recording
    monkeypatch.setattr(featurize, "Recording", lambda *arguments: opened.append(1) or real(*arguments))
    source = Source("talk.flac", "/", "talk.flac", 1)
    clips = [Clip(str(number), source, number / 10, number / 10 + 0.5) for number in range(20)]
    records = featurized(sounds.encode(sounds.speech(3, 16000, 0), 16000, ".flac"), clips, Cutting(speed=(0.9, 1.0)))
    assert (len(records), len(opened)) == (40, 1)


def test_a_recording_that_is_spooled_to_disk_gives_the_same_rows(monkeypatch):
    content = sounds.encode(sounds.speech(3, 16000, 0), 16000, ".flac")
    source = Source("talk.flac", "/", "talk.flac", 1)
    clips, cutting = [Clip("whole", source), Clip("segment", source, 1.0, 1.2)], Cutting(speed=(1.0, 1.1))
    in_memory = featurized(content, clips, cutting)
    for module in (spool, featurize):
        monkeypatch.setattr(module, "BLOCK_SAMPLES", 7001)
    assert [record.row for record in featurized(content, clips, cutting)] == [record.row for record in in_memory]


def test_windows_cover_the_recording(tmp_path):
    samples = sounds.speech(5.2, 16000, 3)
    (tmp_path / "corpus").mkdir()
    for name, length in {"long": len(samples), "short": 32000, "transcribed": 32001}.items():
        sounds.write(tmp_path / f"corpus/{name}.wav", samples[:length])
    (tmp_path / "corpus/transcribed.txt").write_text("words that belong to all of it")
    build(tmp_path / "corpus", tmp_path / "out", chunk=2, overlap=0.5)
    found, data = rows(tmp_path / "out"), prep.Dataset(tmp_path / "out")
    assert sorted(found) == [*(f"long@w{number:04d}" for number in range(4)), "short"]
    for number, start in enumerate(range(0, 80000, 24000)):
        row = found[f"long@w{number:04d}"]
        assert (row["offset_s"], row["source"], row["origin_id"], row["text"]) == (
            start / 16000,
            "long.wav",
            "long",
            None,
        )
        np.testing.assert_array_equal(data[row["id"]].features, FRONT_END(samples[start : start + 32000]))
    assert rejected(tmp_path / "out")["transcribed"]["reason"] == "too_long"


def test_a_tail_without_a_frame_is_listed_but_no_failure(tmp_path):
    sounds.write(tmp_path / "a.wav", sounds.speech(3, 16000, 3)[:32050])
    summary = build(tmp_path / "a.wav", tmp_path / "out", chunk=1)
    assert (summary.stored, summary.too_many_rejected) == (2, False)
    assert rejected(tmp_path / "out")["a@w0002"]["reason"] == "filtered"


@pytest.mark.parametrize("preset", ["whisper-80-30s", "ast"])
def test_a_fixed_length_spec_never_cuts_audio(tmp_path, preset):
    """Extractors that cut at 30 s leave transcripts running past the audio."""
    samples = sounds.speech(38, 16000, 3)
    (tmp_path / "corpus").mkdir()
    for name in ("plain", "transcribed"):
        sounds.write(tmp_path / f"corpus/{name}.wav", samples)
    (tmp_path / "corpus/transcribed.txt").write_text("words")
    build(tmp_path / "corpus", tmp_path / "out", preset)
    found = rows(tmp_path / "out").values()
    assert {row["origin_id"] for row in found} == {"plain"}
    assert sum(row["num_samples"] for row in found) == len(samples)
    line = rejected(tmp_path / "out")["transcribed"]
    assert line["reason"] == "too_long" and "segments" in line["detail"]


def test_filtered_clips_are_listed_and_do_not_count_as_failures(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", 7)  # 0.50 s to 0.56 s
    summary = build(corpus, tmp_path / "out", min_duration=0.52, max_duration=0.54)
    assert (summary.stored, summary.rejected_by_reason, summary.too_many_rejected) == (3, {"filtered": 4}, False)


def test_speeds_change_length_and_pitch(tmp_path):
    tone = (8000 * np.sin(2 * np.pi * 1000 * np.arange(16000) / 16000)).astype(np.int16)
    sounds.write(tmp_path / "tone.wav", tone)
    (tmp_path / "list.jsonl").write_text(json.dumps({"audio_filepath": "tone.wav", "text": "la"}))
    build(tmp_path / "list.jsonl", tmp_path / "out", speed="0.9,1.0,1.1", keep_audio=True)
    found = {row["id"]: row for row in pq.read_table(tmp_path / "out/data").to_pylist()}
    for name, speed in {"tone": 1.0, "tone@sp0.9": 0.9, "tone@sp1.1": 1.1}.items():
        row, waveform = found[name], found[name]["waveform"]
        assert (row["speed"], row["text"]) == (speed, "la")
        assert abs(row["num_samples"] - 16000 / speed) <= 1
        assert np.abs(np.fft.rfft(waveform, 16000)).argmax() == round(1000 * speed)


def test_an_id_that_a_window_could_take_stops_the_build(tmp_path):
    for name in ("a", "a@w0000"):
        sounds.write(tmp_path / f"{name}.wav", sounds.speech(2, 16000, 0))
    with pytest.raises(prep.UsageError, match="a@w0000"):
        build(tmp_path, tmp_path / "out", chunk=1)


def test_the_waveform_has_one_hop_for_each_frame(tmp_path):
    samples = sounds.speech(1, 22050, 0)
    sounds.write(tmp_path / "a.wav", samples, 22050)
    build(tmp_path / "a.wav", tmp_path / "out", "hifigan", keep_audio=True)
    (row,) = pq.read_table(tmp_path / "out/data").to_pylist()
    assert row["num_frames"] == 86
    np.testing.assert_array_equal(row["waveform"], samples[: 86 * 256])


def test_damaged_audio_is_stored_only_on_request_and_marked(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", 2, seconds=2)
    cut = corpus / "speaker-0/clip-000.wav"
    cut.write_bytes(cut.read_bytes()[:32044])
    assert build(corpus, tmp_path / "strict").rejected_by_reason == {"truncated": 1}
    build(corpus, tmp_path / "kept", keep_damaged=True)
    found = {name: (row["damage"], row["num_samples"]) for name, row in rows(tmp_path / "kept").items()}
    assert found == {"speaker-0/clip-000": ("truncated", 16000), "speaker-1/clip-001": (None, 32160)}


def test_a_dry_run_forecasts_and_writes_nothing(tmp_path):
    for number in range(3):
        sounds.write(tmp_path / f"{number}.wav", np.tile(sounds.speech(4, 44100, number)[:, None], 2), 44100)
    (tmp_path / "list.csv").write_text("id,path\na,0.wav\nb,1.wav\nc,2.wav\nd,gone.wav\n")
    forecast = build(tmp_path / "list.csv", tmp_path / "out", dry_run=True)
    assert not (tmp_path / "out").exists()
    assert (forecast.clips, forecast.missing, forecast.duplicate_ids) == (4, ["gone.wav"], [])
    summary = build(tmp_path / "list.csv", tmp_path / "out")
    assert forecast.estimated_duration_s == pytest.approx(summary.duration_s, rel=0.01)
    assert forecast.estimated_bytes == pytest.approx(summary.bytes, rel=0.1)
    (tmp_path / "twice.csv").write_text("id,path\na,0.wav\na,1.wav\n")
    assert build(tmp_path / "twice.csv", tmp_path / "other", dry_run=True).duplicate_ids == ["a"]
