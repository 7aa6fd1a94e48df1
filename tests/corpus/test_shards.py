import contextlib
import datetime
import io
import os
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prep.corpus import fetch
from prep.corpus.fetch import LARGE_BYTES
from prep.corpus.tar_headers import scan
from prep.errors import UsageError

UNSORTED = {
    "./v1.0/a.flac": "A",
    "v1.0/._a.flac": "junk",
    "b.json": '{"text": "bee", "speaker": 7, "start": 30, "end": 31, "id": "007"}',
    "c.txt": "no audio",
    "b.WAV": "B",
    "v1.0/a.txt": "ay\n",
    "d.wav": "D",
    "d.json": "{",
    "e.mic1.wav": "E",
    "e.cls": "3",
    "picture.jpg": "",
}


@pytest.mark.parametrize("name", ["train-000.tar", "train-000.tar.gz"])
def test_an_unsorted_tar(make, read, audio_of, name):
    corpus = read(make({name: UNSORTED}))
    assert [(c.id, c.source.name, c.text, c.speaker, c.split, c.end_s, c.extra) for c in corpus.clips] == [
        ("train-000/v1.0/a", f"{name}/v1.0/a.flac", "ay", None, "train", None, None),
        ("train-000/b", f"{name}/b.WAV", "bee", "7", "train", None, {"start": 30, "end": 31, "id": "007"}),
        ("train-000/e.mic1", f"{name}/e.mic1.wav", None, None, "train", None, {"cls": "3"}),
    ]
    assert audio_of(corpus) == ["A", "B", "E"]
    assert [(line.id, line.reason) for line in corpus.rejected] == [
        ("train-000/d", "bad_line"),
        ("train-000/c", "missing"),
    ]
    assert corpus.skipped_files == 2


@pytest.mark.parametrize(("size", "found"), [(100, []), (1024, ["A"]), (1100, ["A"]), (1600, ["A", "truncated"])])
def test_a_cut_tar_is_never_taken_for_whole(make, read, audio_of, size, found):
    root = make({"s.tar": {"a.wav": "A", "b.wav": "B" * 999, "c.wav": "C"}})
    os.truncate(root / "s.tar", size)
    corpus = read(root / "s.tar")
    assert audio_of(corpus) == found
    assert [(line.id, line.reason) for line in corpus.rejected] == [("s.tar", "truncated")]


@given(
    st.dictionaries(st.from_regex(r"([aé =]{1,70}/){0,3}[a-zé]{1,60}", fullmatch=True), st.binary(max_size=1100)),
    st.sampled_from([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT]),
)
def test_headers_are_read_as_tarfile_reads_them(members, form):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=form, pax_headers={"comment": "x"}) as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(content), 1.5
            with contextlib.suppress(ValueError):  # too long for ustar
                tar.addfile(info, io.BytesIO(content))
    with tarfile.open(fileobj=io.BytesIO(packed.getvalue())) if members else contextlib.nullcontext([]) as tar:
        expected = [(info.name.encode(), b"0", info.offset_data, info.size) for info in tar]
    assert list(scan(packed)) == expected


def test_joined_tars_are_read_to_the_end_and_a_flipped_header_is_noticed(make, read, audio_of):
    root = make({"a.tar": {"a.wav": "A"}, "b.tar": {"b.wav": "B"}})
    joined = (root / "a.tar").read_bytes() + (root / "b.tar").read_bytes()
    make({"joined.tar": joined, "flipped.tar": joined.replace(b"b.wav", b"c.wav")})
    assert audio_of(read(root / "joined.tar")) == ["A", "B"]
    flipped = read(root / "flipped.tar")
    assert (audio_of(flipped), [line.reason for line in flipped.rejected]) == (["A"], ["truncated"])


def test_keys_repeat_across_shards_in_every_way_of_naming_them(make, read, audio_of):
    root = make({f"s-0{n}.tar": {"k.wav": str(n)} for n in (8, 9)}, {"list": "s-{08..09}.tar\n"})
    for name in "", "s-{08..09}.tar", "s-_OP_08..09_CL_.tar", "*.tar", "list":
        corpus = read(root / name)
        assert ([clip.id for clip in corpus.clips], audio_of(corpus)) == (["s-08/k", "s-09/k"], ["8", "9"])
    make({"list": "s-{08..10}.tar\n"})
    for name in "s-{08..10}.tar", "list":
        with pytest.raises(UsageError, match=r"s-10\.tar"):
            read(root / name)


def test_a_large_member_comes_as_a_file_of_its_own(make, read):
    root = make({"s.tar": {"a.wav": b"a" * LARGE_BYTES + b"end", "b.wav": "B"}})
    items = fetch(clip.source for clip in read(root).clips)
    member = next(items)
    assert (member.read(1), member.seek(-3, os.SEEK_END), member.read()) == (b"a", LARGE_BYTES, b"end")
    assert next(items) == b"B"


def test_librispeech_as_it_is_downloaded(make, read):
    members = {"L/1/2/1-2-0.flac": "A", "L/1/2/1-2.trans.txt": "1-2-0 HI THERE\n", "L/README.TXT": ""}
    corpus = read(make({"train-clean-100.tar.gz": members}))
    assert ([(clip.text, clip.split) for clip in corpus.clips], corpus.rejected) == (
        [("HI THERE", "train-clean-100")],
        [],
    )


def test_a_rewritten_shard_is_not_read_from_the_one_left_open(make, read, audio_of):
    for version, content in enumerate([b"old", b"new"], 1):
        shard = write_parquet(make() / "a.parquet", [{"audio": content}])
        os.utime(shard, (version, version))
        assert audio_of(read(shard)) == [content.decode()]


def test_a_tar_bomb(make, read):
    with pytest.raises(UsageError, match="expands"):
        read(make({"s.tar.gz": {"a.wav": bytes(40 << 20)}}))


def write_parquet(path, rows, **options):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path, **options)
    return path


@pytest.mark.parametrize("statistics", [True, False])
def test_parquet_with_embedded_audio(make, read, audio_of, statistics):
    labels = {"code": "007", "begin_time": 9.5, "day": datetime.date(2020, 1, 2), "tags": ["a"]}
    rows = [{"audio": {"bytes": b"%d" % n, "path": "same.wav"}, "sentence": f"s{n}", **labels} for n in range(600)]
    rows[301]["audio"] = {"bytes": None, "path": "loose.wav"}
    rows[302]["audio"] = None
    root = make()
    shard = write_parquet(
        root / "data/test-00000-of-00001.parquet", rows, row_group_size=290, write_statistics=statistics
    )
    corpus = read(make("loose.wav") / shard)
    assert audio_of(corpus) == [*map(str, range(301)), "loose.wav", *map(str, range(303, 600))]
    clip = corpus.clips[5]
    assert (clip.id, clip.text, clip.split, clip.start_s) == ("test-00000-of-00001/5", "s5", "test", 0)
    assert clip.extra == labels | {"day": "2020-01-02", "tags": '["a"]'}
    assert "row 302: it names no audio" in corpus.rejected[0].detail
    backwards = [corpus.clips[n].source for n in (598, 280, 3, 3)]
    assert list(fetch(backwards)) == [b"599", b"280", b"3", b"3"]


def test_parquet_of_paths_as_a_folders_metadata(make, read, audio_of):
    root = make("a.wav")
    write_parquet(root / "metadata.parquet", [{"file_name": "a.wav", "text": "hi"}])
    corpus = read(root)
    assert ([(clip.id, clip.text) for clip in corpus.clips], audio_of(corpus)) == ([("a", "hi")], ["a.wav"])


def test_a_folder_of_parquet_whose_ids_restart(make, read, audio_of):
    root = make("README.md")
    for name in "train", "test":
        write_parquet(root / f"{name}/0000.parquet", [{"wav": name.encode(), "id": 0}])
    with pytest.raises(UsageError, match="--column id="):
        read(root)
    corpus = read(root, columns={"id": ""})
    assert [(clip.id, clip.split) for clip in corpus.clips] == [("test/0000/0", "test"), ("train/0000/0", "train")]
    assert audio_of(corpus) == ["test", "train"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"audio": {"array": [0.0], "sampling_rate": 8000}}, "decoded arrays"),
        ({"clean": b"a", "noisy": b"b"}, "--column audio=clean"),
        ({"text": "only"}, "no audio column"),
    ],
)
def test_parquet_that_cannot_be_read_says_why(make, read, row, message):
    with pytest.raises(UsageError, match=message):
        read(write_parquet(make() / "a.parquet", [row]))


def test_parquet_that_is_cut_before_or_after_planning(make, read, audio_of):
    shard = write_parquet(make() / "a.parquet", [{"audio": b"x"}])
    corpus = read(shard)
    os.truncate(shard, 50)
    assert audio_of(corpus) == ["io_error"]
    with pytest.raises(UsageError, match="is cut"):
        read(shard)
