import os
import pickle
import subprocess
import sys
from operator import attrgetter

import pytest

from prep.corpus import MISSING_SIZE, DuplicateIds, fetch
from prep.corpus.fetch import LARGE_BYTES
from prep.corpus.names import split_of_file
from prep.errors import PrepError, UsageError


def ids(corpus):
    return [clip.id for clip in corpus.clips]


def test_ids_are_relative_paths_and_other_files_are_counted(make, read, audio_of):
    root = make("b/x.y.FLAC", "a: é.Wav", "film.mkv", "LICENSE", "._a.wav", "b/notes.pdf", ".git/objects/1.wav")
    corpus = read(root)
    assert ids(corpus) == ["a: é", "film", "b/x.y"]
    assert audio_of(corpus) == ["a: é.Wav", "film.mkv", "b/x.y.FLAC"]
    assert [clip.source.suffix for clip in corpus.clips] == [".wav", ".mkv", ".flac"]
    assert (corpus.skipped_files, corpus.counts) == (3, [3])


def test_renaming_the_corpus_changes_nothing(make, read):
    def stored(corpus):
        fields = attrgetter("id", "source.name", "source.size", "source.version", "source.offset", "split")
        return list(map(fields, corpus.clips))

    root = make("dev/a.wav", "b.wav")
    before = stored(read(root))
    assert stored(read(root.rename(root.with_name("train")))) == before


def test_the_version_follows_the_file(make, read):
    root = make("a.wav")
    before = read(root).clips[0].source.version
    os.utime(root / "a.wav", ns=(1, 0))
    assert read(root).clips[0].source.version not in (0, before)


def test_transcripts_beside_the_audio(make, read):
    texts = {
        "train-clean-100/19/198/19-198.trans.txt": "19-198-0000 TWO  WORDS\r\n19-198-0009 NOT HERE\n",
        "a.txt": '\ufeff "None" \nline two\r\n',
        "b.LAB": "héllo".encode("utf-16"),
        "c.txt": "caf\xe9".encode("latin-1"),
    }
    corpus = read(make("train-clean-100/19/198/19-198-0000.flac", "a.wav", "b.wav", "c.wav", "d.wav", texts))
    assert [(clip.text, clip.speaker, clip.split) for clip in corpus.clips] == [
        (' "None" \nline two', None, None),
        ("héllo", None, None),
        (None, None, None),
        ("TWO  WORDS", "19", "train-clean-100"),
    ]
    assert [(line.id, line.detail) for line in corpus.rejected] == [("c", "c.txt is not UTF-8 text: save it as UTF-8")]


def test_split_folders(make, read):
    root = make("a/TRAIN/1.wav", "a/test-other/2.wav", "a/testament/3.wav", "b/dog/1.wav", "b/train/2.wav")
    assert [clip.split for clip in read(root / "a").clips] == ["train", "test-other", None]
    assert [clip.split for clip in read(root / "b").clips] == [None, None]


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("train.tsv", "train"),
        ("validated.tsv", None),
        ("dev_manifest.json", "dev"),
        ("libri_cuts_train-clean-100.jsonl.gz", "train-clean-100"),
        ("validation-00001-of-00004-ab12.parquet", "validation"),
        ("en_train_0.tar", "train"),
        ("en_train_12.tar", "train"),
        ("train-000017.tar", "train"),
        ("train.clean.100-00000-of-00014.parquet", "train.clean.100"),
        ("ljs_audio_text_val_filelist.txt", "val"),
        ("contest.csv", None),
    ],
)
def test_splits_in_file_names(name, split):
    assert split_of_file(name) == split


def test_colliding_ids_stop_with_a_way_out_that_works(make, read):
    root = make("a.wav", "a.flac", "b.wav")
    with pytest.raises(DuplicateIds, match=r"a\.flac and a\.wav.*--column id=path") as caught:
        read(root)
    assert (caught.value.ids, len(caught.value.corpus.clips)) == (["a"], 3)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert ids(read(root, columns={"id": "path"})) == ["a.flac", "a.wav", "b.wav"]
    assert ids(read(root / "**/*.wav")) == ["a", "b"]
    make({"l.txt": "a.wav\na.flac\n", "l.csv": "wav\na.wav\na.flac\n"})
    for listing in "l.txt", "l.csv":
        assert ids(read(root / listing, columns={"id": "path"})) == ["a.wav", "a.flac"]


def test_several_inputs_get_the_shortest_prefix_that_differs(make, read):
    root = make("x/wavs/1.wav", "y/wavs/1.wav", "dev/1.wav", "dev/2.wav")
    corpus = read(root / "x/wavs", root / "y/wavs", root / "dev")
    assert ids(corpus) == ["x/wavs/1", "y/wavs/1", "dev/1", "dev/2"]
    assert [clip.source.name for clip in corpus.clips] == [f"{name}.wav" for name in ids(corpus)]
    assert ([clip.split for clip in corpus.clips], corpus.counts) == ([None, None, "dev", "dev"], [1, 1, 2])


@pytest.mark.parametrize("second", ["", "sub", "sub/a.wav"])
def test_overlapping_inputs_are_refused(make, read, second):
    root = make("sub/a.wav")
    with pytest.raises(UsageError, match="overlap"):
        read(root, root / second)


def test_files_and_globs(make, read):
    root = make("[x]/a/1.wav", "[x]/b/1.wav", "[x]/b/c/2.wav", "[x]/b/._1.wav", {"[x]/a/1.txt": "one"}) / "[x]"
    assert [(clip.id, clip.text) for clip in read(root / "a/1.wav").clips] == [("1", "one")]
    assert ids(read(root / "*/*.wav")) == ids(read(root / "a/1.wav", root / "b/1.wav")) == ["a/1", "b/1"]
    assert ids(read(root / "**/*.wav")) == ids(read(root / "*")) == ids(read(root / "{a,b}")) == ["a/1", "b/1", "b/c/2"]
    expanded = read(*sorted((root / "a").iterdir()))
    assert ([clip.text for clip in expanded.clips], expanded.skipped_files, expanded.counts) == (["one"], 1, [0, 1])


def test_a_file_of_any_extension_can_be_named(make, read):
    assert ids(read(make({"take.bin": b"RIFF\0\0\0\0"}) / "take.bin")) == ["take.bin"]


@pytest.mark.parametrize(("name", "message"), [("gone", "no such file"), ("*.mp3", "nothing matches")])
def test_a_missing_input(make, read, name, message):
    with pytest.raises(UsageError, match=message):
        read(make("a.wav") / name)


def test_links_are_followed_once_and_a_dangling_one_is_missing(make, read, audio_of):
    root = make("in/z/a.wav", "elsewhere/b.wav", "sibling/c.wav") / "in"
    links = {"again": "z", "z/loop": "..", "up": "..", "far": "../elsewhere", "gone.wav": "no", "self.wav": "self.wav"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe.wav")
    corpus = read(root)
    assert ids(corpus) == ["gone", "pipe", "self", "far/b", "z/a"]
    assert [clip.source.size for clip in corpus.clips[:3]] == [MISSING_SIZE] * 3
    assert audio_of(corpus) == ["missing"] * 3 + ["elsewhere/b.wav", "in/z/a.wav"]


def test_names_that_are_not_utf8(make, read, audio_of):
    corpus = read(make("d\udcff/caf\udce9.wav", {"d\udcff/caf\udce9.txt": "hi"}))
    assert [(clip.id, clip.source.name, clip.text) for clip in corpus.clips] == [
        ("d\\xff/caf\\xe9", "d\\xff/caf\\xe9.wav", "hi")
    ]
    assert audio_of(corpus) == ["d\udcff/caf\udce9.wav"]


def test_an_output_folder_is_never_an_input(make, read):
    root = make("a.wav", "old/spec.json", "old/manifest.json", "old/data/0.parquet", "new/x.wav")
    corpus = read(root, exclude=root / "new")
    assert (ids(corpus), corpus.skipped_files) == (["a"], 0)
    assert ids(read(root / "*", exclude=root / "new")) == ["a"]
    with pytest.raises(UsageError, match="dataset of features"):
        read(root / "old")


def test_an_unreadable_folder_is_an_error(make, read, monkeypatch):
    root, scandir = make("a.wav", "locked/b.wav"), os.scandir

    def refuse(path):  # chmod would not stop root
        if "locked" in path:
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    with pytest.raises(PrepError, match=r"cannot read .*locked/: Permission denied"):
        read(root)


def test_large_files_come_as_files_and_a_removed_one_as_an_error(make, read):
    root = make("a.wav", "b.wav", "c.wav")
    os.truncate(root / "a.wav", LARGE_BYTES + 1)
    items = fetch([clip.source for clip in read(root).clips])
    (root / "b.wav").unlink()
    large = next(items)
    assert (large.read(5), large.seek(0, os.SEEK_END)) == (b"a.wav", LARGE_BYTES + 1)
    assert (next(items).reason, large.closed, next(items)) == ("missing", True, b"c.wav")


@pytest.mark.parametrize("now", ["a", "a longer take"])
def test_a_file_that_changed_since_planning_is_read_whole(make, read, audio_of, now):
    corpus = read(make("a.wav"))
    make({"a.wav": now})
    assert audio_of(corpus) == [now]


def test_a_plain_folder_imports_nothing_heavy(make):
    code = (
        "import sys; from prep.corpus import *; read_corpus(sys.argv[1:], ListingOptions());"
        "print({'pyarrow', 'numpy', 'fsspec', 'tarfile', 'prep.corpus.listing'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, make("a.wav")], text=True) == "set()\n"


def test_real_librispeech(shared_data, read):
    clips = read(shared_data / "speech/librispeech").clips
    assert len(clips) == 123
    assert {clip.split for clip in clips} == {"test-clean", "test-other", "train-clean-100"}
    assert all(clip.speaker == clip.id.split("/")[1] for clip in clips)
    assert all(bool(clip.text) == clip.split.startswith("test") for clip in clips)
