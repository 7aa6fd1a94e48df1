"""Kill the driver, its children, workers and the scheduler at random moments; the bytes must not show it.

MELPREP_FAULT_ROUNDS sets the number of rounds. With `pytest -s` it prints what each round did.
"""

import itertools
import os
import random
import shutil
import time
from contextlib import suppress

import psutil
import pytest
from builds import build, files, leftovers, reported, start, wait_for, write_corpus
from clusters import Cluster, kill, write_job

ROUNDS = int(os.environ.get("MELPREP_FAULT_ROUNDS", "6"))
OPTIONS = {"spec": "kaldi-fbank-80", "shard_size": "70kB", "speed": [0.9, 1.0]}
FAULTS = ["local driver", "local child", "client", "worker", "scheduler", "detached worker"]
PARTS = 150
_worker_numbers = itertools.count()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("faults")
    corpus = write_corpus(home / "corpus", PARTS, seconds=1, suffix=".flac")
    (corpus / "empty.wav").touch()
    build(corpus, home / "unbroken", **OPTIONS)
    write_job(home / "job.toml", inputs=["corpus"], out="out", **OPTIONS)
    return home


@pytest.fixture(scope="module")
def cluster(home):
    with Cluster(home / "cluster") as cluster:
        yield cluster


def staff(cluster):
    while len(cluster.workers) < 2:
        cluster.add_worker(f"worker-{next(_worker_numbers)}", wait=False)


def finished_shards(out):
    with suppress(FileNotFoundError):
        return len(os.listdir(out / "stats"))
    return 0


def await_moment(out, shards, chance):
    wait_for(lambda: (out / ".work/lock").exists() and finished_shards(out) >= shards)
    time.sleep(chance.uniform(0, 0.01))


def strike(fault, driver, cluster, chance):
    if fault in ("local driver", "client"):
        driver.kill()
    elif fault == "local child":
        with suppress(psutil.NoSuchProcess, IndexError):  # the build has just ended
            chance.choice(psutil.Process(driver.pid).children()).kill()
    elif fault == "scheduler":
        kill(cluster.scheduler)
    else:
        for name in chance.sample(sorted(cluster.workers), chance.choice([1, 2])):
            cluster.kill_worker(name)
        staff(cluster)


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_a_struck_build_ends_with_the_same_bytes(home, cluster, seed):
    chance, fault, out, job = random.Random(seed), FAULTS[seed % len(FAULTS)], home / "out", home / "job.toml"
    expected = files(home / "unbroken")
    total = finished_shards(home / "unbroken")
    shutil.rmtree(out, ignore_errors=True)

    def run(*options):
        if fault.startswith("local"):
            return start("build", "--job", job, "--workers", chance.choice([1, 2, 3]))
        staff(cluster)
        return start(cluster.address, job, *options, program="dask-submit")

    driver = run(*["--detach"] * (fault == "detached worker"))
    await_moment(out, chance.choice([0, total, *chance.sample(range(total), 6)]), chance)  # `total` hits the commit
    strike(fault, driver, cluster, chance)
    print(f"\nround {seed}: struck the {fault} at {finished_shards(out)} of {total} shards")
    _, messages = driver.communicate(timeout=120)
    if fault == "scheduler":
        cluster.stop()
        cluster.start_scheduler()
    if fault in ("local driver", "client", "scheduler"):
        driver = run()
        _, messages = driver.communicate(timeout=120)
    assert driver.returncode == 0, messages
    wait_for(lambda: reported("info", out)["state"] == "finished")
    assert files(out) == expected
    wait_for(lambda: leftovers(out) == [], 10)
