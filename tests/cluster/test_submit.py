import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
from builds import Gate, build, command, files, have_ended, leftovers, rejected, reported, start, wait_for, write_corpus
from clusters import Cluster, kill, write_job
from distributed import Client

import prep

OPTIONS = {"spec": "whisper-80", "shard_size": "60kB", "allow_commands": True}


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """One worker as `dask worker` starts it: under a nanny, with several threads."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_worker("stock", threads=2, nanny=True)
        yield cluster


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path / "cluster") as cluster:
        yield cluster


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path / "corpus")


@pytest.fixture
def job(gate, tmp_path):
    return write_job(tmp_path / "job.toml", inputs=["corpus/kaldi"], out="out", **OPTIONS)


def local_result(gate, tmp_path):
    gate.open()
    build(gate.listing, tmp_path / "local", **OPTIONS)
    return files(tmp_path / "local")


def submit(*arguments, **options):
    return command(*arguments, program="dask-submit", **options)


def await_state(out, state):
    return wait_for(lambda: (info := reported("info", out))["state"] == state and info)


@pytest.mark.parametrize("way", ["dask-submit", "dask submit", "scheduler file", "prep build", "client"])
def test_a_cluster_makes_the_local_bytes(stock, gate, job, tmp_path, way):
    expected = local_result(gate, tmp_path)
    if way == "client":
        with Client(stock.address) as client:
            assert prep.build(gate.listing, tmp_path / "out", client=client, **OPTIONS).computed == 12
    else:
        program, *arguments = {
            "dask-submit": ["dask-submit", stock.address, job],
            "dask submit": ["dask", "submit", stock.address, job],
            "scheduler file": ["dask-submit", "--scheduler-file", stock.scheduler_file, job],
            "prep build": ["prep", "build", "--job", job, "--scheduler", stock.address],
        }[way]
        assert reported(*arguments, program=program, cwd="/")["computed"] == 12
    assert files(tmp_path / "out") == expected
    assert leftovers(tmp_path / "out") == []


def test_poison_ends_no_worker(stock, tmp_path):
    paths = sorted(write_corpus(tmp_path / "corpus", 4).rglob("*.wav"))
    lines = [f"{path.stem} {path}\n" for path in paths]
    (tmp_path / "corpus/wav.scp").write_text(
        "".join([*lines[:2], "crash kill -SEGV $PPID |\n", "hang sleep 60 |\n", *lines[2:]])
    )
    job = write_job(tmp_path / "job.toml", inputs=["corpus"], out="out", timeout=2, **OPTIONS)
    assert reported(stock.address, job, program="dask-submit", status=3)["stored"] == 4
    assert {name: line["reason"] for name, line in rejected(tmp_path / "out").items()} == {
        "crash": "crashed",
        "hang": "timeout",
    }
    assert "Restarting" not in (stock.folder / "stock.log").read_text()


def test_a_detached_job_is_refused_twice_cancelled_and_resumed(stock, gate, job, tmp_path):
    assert submit(stock.address, job, "--detach").returncode == 0
    gate.await_arrival()
    assert reported("info", tmp_path / "out")["state"] == "running"
    assert "another build" in submit(stock.address, job, "--detach").stderr
    assert submit(stock.address, job, "--cancel").returncode == 0
    assert reported("info", tmp_path / "out")["state"] == "cancelled"
    assert "no detached job" in submit(stock.address, job, "--cancel").stderr
    expected = local_result(gate, tmp_path)
    assert submit(stock.address, job, "--detach").returncode == 0
    await_state(tmp_path / "out", "finished")
    assert files(tmp_path / "out") == expected


def test_a_detached_jobs_error_shows_in_info(stock, tmp_path):
    (tmp_path / "empty").mkdir()
    job = write_job(tmp_path / "job.toml", inputs=["empty"], out="out", **OPTIONS)
    assert submit(stock.address, job, "--detach").returncode == 0
    assert "no audio" in await_state(tmp_path / "out", "failed")["error"]


def test_a_job_waits_for_workers_and_survives_their_loss(cluster, gate, job, tmp_path):
    client = start(cluster.address, job, program="dask-submit")
    assert "waiting" in client.stderr.readline()
    for number in range(5):  # Dask itself gives a task up after four
        cluster.add_worker(f"spot-{number}")
        gate.await_arrival()
        children = psutil.Process(cluster.workers[f"spot-{number}"].pid).children(recursive=True)
        cluster.kill_worker(f"spot-{number}")
        wait_for(lambda children=children: have_ended(children), 10)
    expected = local_result(gate, tmp_path)
    cluster.add_worker("last")
    client.communicate(timeout=60)
    assert client.returncode == 0
    assert files(tmp_path / "out") == expected


def test_a_detached_job_outlives_every_worker_that_drives_it(cluster, gate, job, tmp_path):
    assert submit(cluster.address, job, "--detach").returncode == 0
    assert reported("info", tmp_path / "out")["state"] == "queued"
    for number in range(5):
        cluster.add_worker(f"spot-{number}")
        gate.await_arrival()
        cluster.kill_worker(f"spot-{number}")
    assert reported("info", tmp_path / "out")["state"] == "restarting"
    expected = local_result(gate, tmp_path)
    cluster.add_worker("last")
    await_state(tmp_path / "out", "finished")
    assert files(tmp_path / "out") == expected
    with Client(cluster.address) as client:
        wait_for(lambda: not client.list_datasets())


def test_a_lost_scheduler_ends_the_client_with_a_message(cluster, gate, job):
    cluster.add_worker("only")
    client = start(cluster.address, job, program="dask-submit")
    gate.await_arrival()
    kill(cluster.scheduler)
    _, messages = client.communicate(timeout=60)
    assert client.returncode == 1 and "scheduler is gone" in messages and "Traceback" not in messages, messages


def other_melprep(tmp_path):
    copy = shutil.copytree(Path(prep.__file__).parent, tmp_path / "site/prep")
    (copy / "version.py").write_text('__version__ = "0.0.1"\n')
    return {"PYTHONPATH": str(tmp_path / "site")}


@pytest.mark.parametrize("late", [False, True], ids=["at the start", "joining late"])
def test_a_worker_with_another_version_is_named(cluster, gate, job, tmp_path, late):
    if not late:
        cluster.add_worker("odd-one", env=other_melprep(tmp_path))
    client = start(cluster.address, job, program="dask-submit")
    if late:
        assert "waiting" in client.stderr.readline()
        cluster.add_worker("odd-one", env=other_melprep(tmp_path))
    _, messages = client.communicate(timeout=60)
    assert client.returncode == 1 and "odd-one" in messages and "melprep 0.0.1" in messages
    assert os.listdir(tmp_path / "out/stats") == []


@pytest.mark.parametrize(("hidden", "words"), [("corpus", "cannot find the input"), ("out", "does not see the output")])
def test_a_worker_that_lacks_a_mount_is_named(cluster, tmp_path, hidden, words):
    write_corpus(tmp_path / "corpus")
    (tmp_path / "out").mkdir()
    hiding = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        f'mount -t tmpfs none {tmp_path / hidden} && exec "$@"',
        "sh",
    ]
    if not shutil.which("unshare") or subprocess.run([*hiding, "true"], capture_output=True).returncode:
        pytest.skip("needs mount namespaces")
    cluster.add_worker("unmounted", prefix=hiding)
    result = submit(cluster.address, write_job(tmp_path / "job.toml", inputs=["corpus"], out="out", **OPTIONS))
    assert result.returncode == 1 and "unmounted" in result.stderr and words in result.stderr


def test_tls(gate, job, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-keyout",
        key,
        "-out",
        certificate,
    ]
    subprocess.run(["openssl", *request], check=True, capture_output=True)
    tls = ["--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key]
    gate.open()
    with Cluster(tmp_path / "cluster", *tls) as cluster:
        cluster.add_worker("secure")
        assert cluster.address.startswith("tls://")
        assert "TLS" in submit(cluster.address, job).stderr
        assert submit(cluster.address, job, "--detach", *tls).returncode == 0
        assert await_state(tmp_path / "out", "finished")["stored"] == 12


def test_an_address_without_a_scheduler_gets_one_line(cluster, job):
    kill(cluster.scheduler)
    result = submit(cluster.address, job, env=os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"})
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cluster.address in result.stderr
