import pytest

from prep.errors import UsageError


@pytest.mark.parametrize("where", ["r/data/set/", "r/data/set/wavs/", "r/data/set/list/", "r/data/", "r/"])
def test_relative_paths_resolve_from_any_working_directory(make, read, audio_of, monkeypatch, where):
    root = make(where + "x/a.wav", "other/x/a.wav", {"r/data/set/list.txt": "x/a.wav\nx/gone.wav\n"})
    monkeypatch.chdir(root / "other")
    corpus = read(root / "r/data/set/list.txt")
    assert ([clip.id for clip in corpus.clips], audio_of(corpus)) == (["x/a", "x/gone"], [where + "x/a.wav", "missing"])


def test_a_bare_name_is_not_taken_from_far_above(make, read, audio_of):
    root = make("1.wav", {"r/data/list.txt": "1.wav\n"})
    assert audio_of(read(root / "r/data/list.txt")) == ["missing"]
    assert audio_of(read(make("r/data/wavs/1.wav") / "r/data/list.txt")) == ["r/data/wavs/1.wav"]


def test_the_working_directory_is_the_last_resort(make, read, audio_of, monkeypatch):
    root = make("other/a.wav", {"r/list.txt": "a.wav\n"})
    monkeypatch.chdir(root / "other")
    assert audio_of(read(root / "r/list.txt")) == ["other/a.wav"]


def test_two_places_are_an_error_until_one_is_chosen(make, read, audio_of):
    root = make("r/a.wav", "r/data/wavs/a.wav", {"r/data/list.txt": "a.wav\n"})
    with pytest.raises(UsageError, match=r"in both .*--audio-root"):
        read(root / "r/data/list.txt")
    assert audio_of(read(root / "r/data/list.txt", audio_root=str(root / "r"))) == ["r/a.wav"]
    assert audio_of(read(make("r/data/a.wav") / "r/data/list.txt")) == ["r/data/a.wav"]


def test_absolute_paths_are_stored_relative_to_the_listing(make, read, audio_of):
    root = make("lists/in/a.wav", "audio/b.wav", "audio/c.wav", {"audio/b.txt": "bee"})
    make({"lists/l.txt": f'{root}/lists/in/a.wav\n"{root}/audio/b.wav"\n# comment\nfile://{root}/audio/c.wav\n'})
    corpus = read(root / "lists/l.txt")
    assert [(clip.id, clip.source.name, clip.text) for clip in corpus.clips] == [
        ("in/a", "in/a.wav", None),
        ("audio/b", "../audio/b.wav", "bee"),
        ("audio/c", "../audio/c.wav", None),
    ]
    assert audio_of(corpus) == ["lists/in/a.wav", "audio/b.wav", "audio/c.wav"]


@pytest.mark.parametrize("written", ["/old/machine/s/a.wav", "DUMMY/s/a.wav", "D:\\data\\s\\a.wav"])
def test_audio_root_stands_in_for_another_machines_folders(make, read, audio_of, written):
    root = make("now/s/a.wav", {"l.csv": f"path,text\n{written},hi\n"})
    corpus = read(root / "l.csv", audio_root=str(root / "now"))
    assert (corpus.clips[0].id, corpus.clips[0].source.name, audio_of(corpus)) == ("s/a", "s/a.wav", ["now/s/a.wav"])


def test_a_corpus_of_which_little_was_downloaded(make, read):
    root = make("clips/777.mp3", {"l.tsv": "path\ttext\n" + "".join(f"{n}.mp3\tx\n" for n in range(10_000))})
    assert [clip.id for clip in read(root / "l.tsv").clips if clip.source.size > 0] == ["777"]


def test_splits_in_listed_paths(make, read):
    root = make({"both.txt": "train/a.wav\ntest/b.wav\n", "one.txt": "test/a.wav\ntest/b.wav\n"})
    assert [clip.split for clip in read(root / "both.txt").clips] == ["train", "test"]
    assert [clip.split for clip in read(root / "one.txt").clips] == [None, None]
