import pytest

from prep.corpus import fetch
from prep.errors import UsageError


def test_files_are_joined_by_id(make, read, audio_of):
    data = {
        "wav.scp": "r2\taudio/two words.wav \nr1 audio/1.wav\nunused audio/3.wav\n",
        "segments": "a r1 0 1.5\nb r2 2 -1 1\nc r9 0 1\nd r1 3 2\ne r1\nf r1 4 5\n",
        "text": "b \u3000two  spaces \na\nc lost\nz orphan\n",
        "utt2spk": "b 007\na s1\n",
    }
    root = make("audio/1.wav", "audio/two words.wav", {f"data/x/{name}": text for name, text in data.items()})
    corpus = read(root / "data/x")
    assert [(c.id, c.start_s, c.end_s, c.channel, c.text, c.speaker) for c in corpus.clips] == [
        ("a", 0, 1.5, None, "", "s1"),
        ("b", 2, None, 1, "\u3000two  spaces ", "007"),
        ("f", 4, 5, None, None, None),
    ]
    assert audio_of(corpus) == ["audio/1.wav", "audio/two words.wav", "audio/1.wav"]
    assert [(line.id, line.reason, line.detail.partition(":")[0]) for line in corpus.rejected] == [
        ("c", "missing", "segments line 3"),
        ("d", "bad_segment", "segments line 4"),
        ("e", "bad_line", "segments line 5"),
        ("z", "missing", "text line 4"),
    ]
    assert corpus.unlisted_files == 1


def test_a_data_folder_with_splits(make, read):
    root = make("1.wav", "2.wav", {"data/train/wav.scp": "u 1.wav\n", "data/test/wav.scp": "u 2.wav,0.5,1\n"})
    assert [(clip.id, clip.split, clip.end_s) for clip in read(root / "data").clips] == [
        ("test/u", "test", 1),
        ("train/u", "train", None),
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"wav.scp": "u a.wav\nu b.wav\n"},
        {"wav.scp": "r a.wav\nr b.wav\n", "segments": "u r 0 1\n"},
        {"wav.scp": "r a.wav\n", "segments": "u r 0 1\nu r 1 2\n"},
        {"wav.scp": "u a.wav\n", "text": "u one\nu two\n"},
    ],
)
def test_duplicate_ids_never_overwrite(make, read, files):
    with pytest.raises(UsageError, match="duplicate id"):
        read(make(files))


def test_commands_run_only_when_allowed_and_in_the_recipe_folder(make, read):
    commands = [
        "touch ran; cat audio/1.wav |",
        "echo oops >&2; exit 3 |",
        "false | cat audio/1.wav |",
        "yes | head -c2 |",
    ]
    root = make("audio/1.wav", {"data/x/wav.scp": "".join(f"u{n} {line}\n" for n, line in enumerate(commands))})
    with pytest.raises(UsageError, match=r"wav\.scp line 1 .*--allow-commands"):
        read(root / "data/x")
    sources = [clip.source for clip in read(root / "data/x", allow_commands=True).clips]
    assert not list(root.rglob("ran"))
    assert [(source.name, source.version) for source in sources] == [(f"u{n}", 0) for n in range(4)]
    assert [item if isinstance(item, bytes) else str(item) for item in fetch(sources)] == [
        b"audio/1.wav",
        "command_failed: exit status 3: oops",
        "command_failed: exit status 1",
        b"y\n",
    ]


def test_offsets_into_an_archive(make, read, audio_of):
    root = make({"x.ark": "a RIFF\3\0\0\0oneb RIFF\11\0\0\0cut", "wav.scp": "a x.ark:2\nb x.ark:15\nc x.ark:0\n"})
    assert audio_of(read(root)) == ["RIFF\3\0\0\0one", "truncated", "not_audio"]


def test_real_directories(shared_data, read):
    wenet = shared_data / "listings/wenet/test/resources/dataset"
    forms = [read(wenet / name).clips for name in ("", "wav.scp", "data.list", "data.shards.list", "shards")]
    assert {tuple((clip.text[:6], clip.source.size) for clip in clips) for clips in forms} == {
        (("广州市房地产", 137036), ("IT WAS", 279404))
    }
    assert {clip.split for clips in forms for clip in clips} == {None}
    mini = shared_data / "listings/without-audio/mini_librispeech"
    kaldi, lhotse = (read(folder, allow_commands=True).clips for folder in (mini, mini / "lhotse"))
    assert len(kaldi) == 38
    assert {(c.id, c.text, c.speaker) for c in kaldi} == {(c.id, c.text, c.speaker) for c in lhotse}
