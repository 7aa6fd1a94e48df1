import json

import pytest

from prep.errors import UsageError


def test_r24_each_segment_of_a_file_has_its_own_id(make, read):
    lines = [{"audio_filepath": "a.wav", "offset": offset, "duration": 1.5, "text": "x"} for offset in (0, 1.5, 20)]
    clips = read(make("a.wav", {"m.json": lines}) / "m.json").clips
    assert [(clip.id, clip.start_s, clip.end_s) for clip in clips] == [
        ("a_00000000-00001500", 0, 1.5),
        ("a_00001500-00003000", 1.5, 3),
        ("a_00020000-00021500", 20, 21.5),
    ]
    assert len({clip.source for clip in clips}) == 1
    assert read(make({"m.json": lines[1:2]}) / "m.json").clips[0].id == clips[1].id


def test_r24_in_a_tarred_set(make, read, audio_of):
    names = "_d_a.wav", "_d_a-sub1.wav"
    lines = [{"audio_filepath": name, "offset": n, "duration": 1, "shard_id": 0} for n, name in enumerate(names)]
    corpus = read(make({"tarred_audio_manifest.json": lines, "audio_0.tar": {"_d_a.wav": "sound"}}))
    assert [clip.id for clip in corpus.clips] == ["_d_a_00000000-00001000", "_d_a-sub1_00001000-00002000"]
    assert audio_of(corpus) == ["sound", "sound"]


def test_a_duration_cuts_only_beside_an_offset(make, read):
    lines = [
        {"audio_filepath": "whole.wav", "duration": 1.23},
        {"audio_filepath": "cut.wav", "duration": 2},
        {"audio_filepath": "cut.wav", "duration": 1, "offset": 2},
        {"audio_filepath": "rest.wav", "duration": None, "offset": 2},
    ]
    clips = read(make("whole.wav", {"m.jsonl": lines}) / "m.jsonl").clips
    assert [(clip.start_s, clip.end_s) for clip in clips] == [(0, None), (0, 2), (2, 3), (2, None)]
    assert (clips[0].id, clips[0].duration_hint_s) == ("whole", 1.23)


def test_other_values_keep_their_types(make, read):
    first = {"n": 1, "x": 1, "ok": True, "code": "007", "mixed": 1, "big": 2**63, "words": [{"w": "é"}]}
    second = {"n": None, "x": 0.5, "ok": False, "code": "None", "mixed": True, "big": 1, "words": None}
    lines = [{"wav": f"{n}.wav", "speaker": 12, "txt": " a\tb "} | extra for n, extra in enumerate([first, second])]
    corpus = read(make("0.wav", {"data.list": lines}))
    assert list(corpus.extra_columns.values()) == ["int64", "float64", "bool", "string", "string", "string", "string"]
    assert corpus.clips[0].extra == first | {"mixed": "1", "big": str(2**63), "words": '[{"w":"é"}]'}
    assert corpus.clips[1].extra == second | {"mixed": "true", "big": "1"}
    assert type(corpus.clips[0].extra["x"]) is float
    assert (corpus.clips[0].speaker, corpus.clips[0].text) == ("12", " a\tb ")


def test_bad_lines(make, read):
    lines = ['{"path": "a.wav", "text": NaN}', "", '{"path": "b.wav"', "[1]", '{"text": "x"}', "[" * 100_000]
    lines += ['{"path": "c.wav", "text": "\\ud800"}', '{"file_names": ["a.wav", "b.wav"]}']
    lines += ['{"path": "d.wav", "offset": Infinity}']
    corpus = read(make("a.wav", {"m.jsonl": "\n".join(lines)}) / "m.jsonl")
    assert [(clip.id, clip.text) for clip in corpus.clips] == [("a", None)]
    assert [line.detail.partition(":")[0] for line in corpus.rejected] == [f"m.jsonl line {n}" for n in range(3, 10)]


def test_an_array_and_a_text_file(make, read):
    entries = [{"audio": {"path": "a.wav"}, "text_filepath": "t/a.txt"}, {"audio": "b.wav", "text_filepath": "m.json"}]
    corpus = read(make("a.wav", {"t/a.txt": "hi\n", "m.json": json.dumps(entries, indent=2)}) / "m.json")
    assert [(clip.id, clip.text) for clip in corpus.clips] == [("a", "hi")]
    assert corpus.rejected[0].detail.startswith("m.json entry 2: cannot read")


def test_json_that_is_no_listing(make, read):
    with pytest.raises(UsageError, match="--column audio="):
        read(make({"config.json": '{\n"rate": 1\n}'}) / "config.json")
