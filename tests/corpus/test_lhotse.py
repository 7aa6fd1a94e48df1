import pytest

from prep.errors import UsageError


def recording(name="r", sources=(("file", [0, 1], "a.wav"),), **more):
    sources = [dict(zip(("type", "channels", "source"), source, strict=True)) for source in sources]
    return {"id": name, "sources": sources, "sampling_rate": 8000, "num_samples": 80000, "duration": 10.0, **more}


def supervision(name, start, duration, **more):
    return {"id": name, "recording_id": "r", "start": start, "duration": duration, "channel": 0, **more}


def cut(name, **more):
    shape = {"id": name, "start": 2, "duration": 3, "channel": 1, "supervisions": [], "recording": recording()}
    return shape | {"type": "MonoCut"} | more


def test_supervisions_find_their_recordings(make, read, audio_of):
    split = recording(sources=[("file", [0], "left.wav"), ("file", [1, 2], "rest.wav")])
    supervisions = [
        supervision("a", 1, 2, text="hi", speaker="007", custom={"age": 30}),
        supervision("b", 0, 10.0, channel=2),
        supervision("c", 0, 1, recording_id="other"),
        supervision("d", 0, 1, channel=[0, 1]),
        supervision("e", 0, 1, channel=7),
        {"id": "f"},
    ]
    files = {"x_recordings_dev.jsonl.gz": [split], "x_supervisions_dev.jsonl.gz": supervisions}
    root = make("left.wav", "rest.wav", files)
    for corpus in read(root), read(root / "x_supervisions_dev.jsonl.gz"), read(*(root / name for name in files)):
        assert [(c.id, c.start_s, c.end_s, c.channel, c.split, c.text, c.speaker, c.extra) for c in corpus.clips] == [
            ("a", 1, 3, 0, "dev", "hi", "007", {"age": 30}),
            ("b", 0, None, 1, "dev", None, None, None),
        ]
        assert audio_of(corpus) == ["left.wav", "rest.wav"]
        assert [line.reason for line in corpus.rejected] == ["missing", "unsupported", "bad_segment", "bad_line"]
    (root / "x_recordings_dev.jsonl.gz").unlink()
    with pytest.raises(UsageError, match="recordings manifest"):
        read(root)


def test_cuts(make, read):
    talk = [supervision("2", 1, 2, text="world", speaker="b", language="en"), supervision("1", 0, 1, text="hello")]
    talk[1] |= {"speaker": "a", "language": "en"}
    resampled = recording(transforms=[{"name": "Resample", "kwargs": {}}])
    cuts = [cut("a", supervisions=talk), cut("b", type="MultiCut", channel=[0, 1], recording=resampled)]
    clips = read(make("a.wav", {"cuts.jsonl": cuts})).clips
    assert [(c.start_s, c.end_s, c.channel, c.text, c.speaker, c.extra) for c in clips] == [
        (2, 5, 1, "hello world", None, {"language": "en"}),
        (2, 5, None, None, None, None),
    ]


@pytest.mark.parametrize(
    ("entry", "named"),
    [
        ({"id": "x", "tracks": [], "type": "MixedCut"}, "MixedCut"),
        ({"id": "x", "duration": 1, "sampling_rate": 8000, "type": "PaddingCut"}, "PaddingCut"),
        (cut("x", recording=recording(transforms=[{"name": "Speed", "kwargs": {"factor": 1.1}}])), "transform Speed"),
        (cut("x", recording=recording(sources=[("shar", [0, 1], "")])), "shar"),
        (cut("x", recording=None), "no recording"),
        (cut("x", supervisions=[supervision("s", -1, 3, text="partly")]), "runs past"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(make, read, entry, named):
    corpus = read(make("a.wav", {"m.jsonl": [entry, cut("ok")]}) / "m.jsonl")
    assert [clip.id for clip in corpus.clips] == ["ok"]
    assert [(line.id, named in line.detail) for line in corpus.rejected] == [("x", True)]


def test_commands(make, read, audio_of):
    root = make("a.wav", {"m/recordings.jsonl": [recording(sources=[("command", [0], "cat a.wav")])]})
    with pytest.raises(UsageError, match="--allow-commands"):
        read(root / "m")
    assert audio_of(read(root / "m", allow_commands=True)) == ["a.wav"]


def test_real_manifests(shared_data, read):
    fixtures = shared_data / "listings/lhotse/test/fixtures"
    (clip,) = read(fixtures / "libri/cuts.json").clips
    assert (clip.end_s, clip.text, clip.speaker, clip.source.size) == (10, "EXAMPLE OF TEXT", "libri-spk1", 513324)
    assert [clip.source.size for clip in read(fixtures / "supervision.json").clips] == [8044, 8044, 32044, 32044]
    assert "MixedCut" in read(fixtures / "mix_cut_test/overlayed_audio_cut_manifest.json").rejected[0].detail
