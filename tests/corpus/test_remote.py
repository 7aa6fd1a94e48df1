import functools
import http.server
import random
import threading
from operator import attrgetter

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from s3server import bucket, s3_server  # noqa: F401

from prep.corpus import fetch
from prep.corpus.fetch import LARGE_BYTES
from prep.errors import PrepError

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


def stored(corpus):
    clips = [(c.id, c.source.name, c.source.size, c.split, c.text, c.speaker, c.extra) for c in corpus.clips]
    return clips, corpus.rejected, corpus.skipped_files, corpus.unlisted_files


@pytest.fixture
def s3(request):
    return request.getfixturevalue("bucket")


CORPUS = {
    "plain/dev/a #1?.wav": "A",
    "plain/dev/a #1?.txt": "ay",
    "plain/b é+.flac": "B",
    "plain/out/spec.json": "",
    "plain/out/.work/plan": "",
    "plain/out/x.wav": "",
    "lj/metadata.csv": "a|one|one\ngone|two|two\n",
    "lj/wavs/a.wav": "A",
    "lj/wavs/b.wav": "B",
    "data/x/wav.scp": "u lj/wavs/a.wav\n",
    "data/x/text": "u hi\n",
    "data/m.jsonl.gz": [{"id": "b", "audio_filepath": "../lj/wavs/b.wav"}],
    "tars/0.tar": {"k.wav": "K", "k.txt": "kay"},
    "tars/1.tar.gz": {"k.wav": "L"},
}


def test_s3_gives_what_a_disk_gives(make, read, audio_of, s3):
    root = make(CORPUS)
    url = s3.upload(root, "c")
    for name in (
        "plain",
        "plain/",
        "plain/**/*.wav",
        "lj",
        "lj/wavs/a.wav",
        "lj/w*",
        "data/x",
        "data/m.jsonl.gz",
        "tars",
    ):
        local, remote = read(root / name), read(f"{url}/{name}")
        assert local.clips and stored(remote) == stored(local), name
        assert audio_of(remote) == audio_of(local), name
    with pytest.raises(PrepError, match="no such file"):
        read(f"{url}/gone")
    with pytest.raises(PrepError, match="takes no password") as caught:
        read(url.replace("://", "://me:SECRET@"))
    assert "SECRET" not in str(caught.value)


def test_any_fsspec_url(make, read, audio_of):
    import fsspec

    fsspec.filesystem("memory").pipe({"/in/dev/a.wav": b"A", "/in/dev/a.txt": b"ay"})
    corpus = read("memory://in")
    fetched = audio_of(corpus)
    fsspec.filesystem("memory").rm("/in", recursive=True)
    assert ([(clip.id, clip.text) for clip in corpus.clips], fetched) == ([("dev/a", "ay")], ["A"])


def test_sizes_and_stamps_come_from_listings(make, read, s3):
    url = s3.upload(make(*(f"{n}/a.wav" for n in range(70))), "c")
    listing = make({"l.csv": "path,text\n" + "".join(f"{url}/{n}/a.wav,x\n" for n in range(71))}) / "l.csv"
    folder, listed = read(url), read(listing)
    assert len(s3.requests) < 10
    assert [clip.source.size for clip in listed.clips[-2:]] == [len("69/a.wav"), -1]
    state = attrgetter("source.size", "source.version", "source.offset")
    assert set(map(state, folder.clips)) == set(map(state, listed.clips[:-1]))
    s3.fs.pipe(f"{url}/0/a.wav", b"changed")
    assert read(url).clips[0].source.version != folder.clips[0].source.version


def test_planning_downloads_little_of_a_shard(make, read, s3):
    sounds = [random.Random(n).randbytes(200_000) for n in range(20)]
    root = make(
        {"s.tar": {f"{n}.{kind}": data for n in range(20) for kind, data in (("wav", sounds[n]), ("txt", "x"))}}
    )
    rows = [{"audio": {"bytes": sound, "path": None}, "text": "x"} for sound in sounds]
    pq.write_table(pa.Table.from_pylist(rows), root / "s.parquet", row_group_size=5)
    url = s3.upload(root, "c")
    for name in "s.tar", "s.parquet":
        s3.requests.clear()
        clips = read(f"{url}/{name}").clips
        assert sum(request[3] for request in s3.requests) < 400_000, name
        s3.requests.clear()
        assert list(fetch(clip.source for clip in clips)) == sounds
        assert sum(request[3] for request in s3.requests) < 4_500_000, name


def test_a_large_object_and_a_removed_one(make, read, s3):
    url = s3.upload(make({"a.wav": bytes(LARGE_BYTES) + b"end"}, "b.wav"), "c")
    sources = [clip.source for clip in read(url).clips]
    s3.fs.rm(f"{url}/b.wav")
    items = fetch(sources)
    large = next(items)
    assert (large.seek(-3, 2), large.read(), next(items).reason) == (LARGE_BYTES, b"end", "missing")


@pytest.fixture
def web(make):
    """Serves the corpus on loopback. A file under together/ is sent only while three others are asked for."""
    pytest.importorskip("aiohttp")
    together = threading.Barrier(4, timeout=20)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if "together/" in self.path:
                together.wait()
            if "sig=SECRET/1" not in self.path:
                return self.send_error(403)
            return super().do_GET()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=make())) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://user:SECRET@127.0.0.1:{server.server_port}"
        server.shutdown()


def test_reads_overlap_and_come_in_order(make, read, audio_of, web):
    names = [f"together/{n}.wav" for n in range(8)]
    root = make(*names, {"l.txt": "".join(f"{web}/{name}?sig=SECRET/1\n" for name in names)})
    assert audio_of(read(root / "l.txt")) == names


def test_a_range_of_urls(make, read, audio_of, web):
    make("1.wav", "2.wav")
    assert audio_of(read(web + "/{1..2}.wav?sig=SECRET/1")) == ["1.wav", "2.wav"]


def test_no_secret_is_stored_or_shown(make, read, web, caplog):
    good, video = f"{web}/a.wav?sig=SECRET/1", "https://video.invalid/watch?v=1"
    rows = [f"1,{good},{good},{video}", f"2,{good}&v=2,,", f"3,{web}/b.wav?sig=SECRET/2,,", f"{good},,,"]
    root = make("a.wav", {"l.csv": "id,path,origin,page\n" + "\n".join(rows)})
    listed, single, served = read(root / "l.csv"), read(good), read(f"{web}/l.csv?sig=SECRET/1")
    fetched = list(fetch(clip.source for clip in listed.clips + single.clips))
    assert (fetched[0], fetched[2].reason, fetched[3]) == (b"a.wav", "io_error", b"a.wav")
    assert len({clip.source.name for clip in listed.clips}) == len(served.clips) == 3
    assert (listed.clips[0].extra["page"], single.clips[0].id) == (video, "a")
    with pytest.raises(PrepError) as caught:
        read(f"{web}/l.csv?sig=SECRET/2")
    shown = [stored(listed), stored(single), stored(served), str(fetched[2]), str(caught.value), caplog.text]
    assert b"SECRET" not in msgspec.json.encode(shown)
