import json
import time

import pytest
import sounds
from builds import Gate, build, command, files, reported, start, wait_for, write_corpus
from clusters import Cluster, write_job
from s3server import SECRET_KEY, bucket, s3_server  # noqa: F401

import prep
from prep.pipeline import lock
from prep.store.folder import Folder
from prep.store.verify import verify

SMALL = {"shard_size": "60kB"}
pytestmark = pytest.mark.usefixtures("s3_server")


@pytest.fixture
def store(bucket):  # noqa: F811
    return bucket


def objects(store, prefix):
    root = f"{store.name}/{prefix}/"
    return {name.removeprefix(root): store.fs.cat_file(name) for name in store.fs.find(root)}


def kept(found):
    """Without .work/, and without the manifest, which says where the input was."""
    return {name: content for name, content in found.items() if not name.startswith((".work/", "manifest.json"))}


@pytest.mark.parametrize("file_format", ["parquet", "arrow"])
def test_from_a_bucket_into_a_bucket(store, tmp_path, file_format):
    corpus, out, options = write_corpus(tmp_path / "corpus"), f"{store.url}/out", SMALL | {"format": file_format}
    local = build(corpus, tmp_path / "local", **options)
    source = store.upload(corpus, "corpus")
    assert build(source, out, **options).dataset_id == local.dataset_id
    found = objects(store, "out")
    assert kept(found) == kept(files(tmp_path / "local"))
    assert all(name.startswith(".work/receipts/") for name in found if name.startswith(".work/"))
    assert not any(SECRET_KEY.encode() in content for content in found.values())
    assert reported("info", out)["stored"] == len(list(prep.Dataset(out))) == 12
    assert reported("verify", out, "--recompute", 2)["ok"]

    store.requests.clear()
    assert build(source, out, **options).computed == 0
    assert not [path for method, path, *_ in store.requests if method == "GET" and path.endswith((".wav", file_format))]

    sounds.write(corpus / "speaker-0/clip-000.wav", sounds.speech(0.5, 16000, 99))
    (corpus / "speaker-1/clip-001.txt").write_text("words")
    updated = build(store.upload(corpus, "corpus"), out, **options)
    assert (updated.computed, updated.dataset_id) == (1, build(corpus, tmp_path / "local", **options).dataset_id)
    assert verify(out)[1] == []


def test_a_foreign_prefix_is_left_alone(store, tmp_path):
    store.fs.pipe(f"{store.name}/out/notes.txt", b"mine")
    with pytest.raises(prep.UsageError, match="not empty"):
        build(write_corpus(tmp_path, 1), f"{store.url}/out")
    assert objects(store, "out") == {"notes.txt": b"mine"}


def test_a_missing_bucket_gets_one_line(tmp_path):
    result = command("build", write_corpus(tmp_path, 1), "-o", "s3://no-such-bucket/out", "--spec", "whisper-80")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "no-such-bucket" in result.stderr


def test_signed_urls_reach_neither_the_dataset_nor_the_log(store, tmp_path):
    store.upload(write_corpus(tmp_path / "corpus", 2), "corpus")
    urls = [store.fs.url(name) for name in [*store.fs.find(f"{store.name}/corpus"), f"{store.name}/gone.wav"]]
    assert all("Signature" in url for url in urls)
    store.fs.pipe(f"{store.name}/list.jsonl", "".join(json.dumps({"audio": url}) + "\n" for url in urls).encode())
    result = command("build", store.fs.url(f"{store.name}/list.jsonl"), "-o", tmp_path / "out", "--spec", "whisper-80")
    assert len(prep.Dataset(tmp_path / "out")) == 2, result.stderr
    written = [path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not any(b"Signature" in content for content in [*written, (result.stdout + result.stderr).encode()])


def test_a_live_lease_refuses_and_a_dead_one_expires(store, tmp_path, monkeypatch):
    gate, out = Gate(tmp_path / "corpus"), f"{store.url}/out"
    first = start("build", gate.listing, "-o", out, "--spec", "whisper-80", "--shard-size", "60kB", "--allow-commands")
    gate.await_arrival()
    with pytest.raises(prep.PrepError, match="another build"):
        build(gate.listing, out, allow_commands=True, **SMALL)
    assert reported("info", out)["state"] == "running"
    wait_for(lambda: len(objects(store, "out/stats")) == 4)
    first.kill()
    first.communicate()
    assert objects(store, "out/data") == {}

    gate.open()
    monkeypatch.setattr(lock, "LEASE_S", 1.0)
    assert build(gate.listing, out, allow_commands=True, **SMALL).computed == 1
    build(gate.listing, tmp_path / "local", allow_commands=True, **SMALL)
    assert kept(objects(store, "out")) == kept(files(tmp_path / "local"))


def test_a_holder_that_stalled_past_its_lease_cannot_commit(store, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_S", 0.2)
    folder = Folder(f"{store.url}/out")
    with lock.hold(folder) as confirm_first:
        time.sleep(0.3)
        with lock.hold(folder) as confirm_second:
            confirm_second()
            with pytest.raises(lock.BusyError):
                confirm_first()
        with pytest.raises(lock.BusyError):
            confirm_first()


def test_a_detached_job_on_a_bucket(store, tmp_path):
    corpus, out = write_corpus(tmp_path / "corpus"), f"{store.url}/out"
    job = write_job(tmp_path / "job.toml", inputs=[store.upload(corpus, "corpus")], out=out, spec="whisper-80", **SMALL)
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.add_worker("only")
        for _ in range(2):  # the second time, with a worker that has seen the folder before
            assert command(cluster.address, job, "--detach", program="dask-submit").returncode == 0
            info = wait_for(lambda: (info := reported("info", out))["state"] in ("finished", "failed") and info)
            assert info["dataset_id"] == build(corpus, tmp_path / "local").dataset_id, info
            wait_for(lambda: not lock.is_held(Folder(out)))
            store.upload(write_corpus(corpus, 1, first=50), "corpus")


def test_a_password_in_the_outputs_url_is_not_echoed(store, tmp_path):
    result = command(
        "build", write_corpus(tmp_path, 1), "-o", f"s3://me:hunter2@{store.name}/x", "--spec", "whisper-80"
    )
    assert result.returncode == 2 and "hunter2" not in result.stderr
