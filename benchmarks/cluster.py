"""A real cluster against the local default, and what the driver and the scheduler cost for each shard.

    python benchmarks/cluster.py CORPORA SCRATCH [--shards 1000 50000]

CORPORA comes from corpora.py. The cluster runs on this machine, so it needs two free cores.
"""

import argparse
import os
import shutil
import sys
import time
from pathlib import Path

import psutil
from distributed import Client
from timing import print_header, print_row

import prep

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import sounds
from clusters import Cluster


def build_s(corpus, out, **options):
    shutil.rmtree(out, ignore_errors=True)
    os.sync()
    start = time.perf_counter()
    prep.build(corpus, out, spec="whisper-80", progress=False, **options)
    return time.perf_counter() - start


def scaling(corpus, scratch):
    print_header("Where", "Seconds", "Against one worker", "Against local")
    seconds = {"local": min(build_s(corpus, scratch / "out") for _ in range(3))}
    with Cluster(scratch / "cluster") as cluster, Client(cluster.address) as client:
        for name in ("one worker", "two workers"):
            cluster.add_worker(name.split()[0], nanny=True)
            seconds[name] = min(build_s(corpus, scratch / "out", client=client) for _ in range(3))
    for name, taken in seconds.items():
        print_row(name, f"{taken:.2f}", f"{seconds['one worker'] / taken:.2f}x", f"{seconds['local'] / taken:.2f}x")


def cpu_s(process):
    return sum(process.cpu_times()[:2])


def overhead(shards, scratch):
    """One tiny clip a shard, so that nothing but the cost of a shard is left."""
    corpus = scratch / "tiny"
    shutil.rmtree(corpus, ignore_errors=True)
    for number in range(shards):
        path = corpus / f"{number // 1000}/{number}.wav"
        if number % 1000:
            os.link(path.with_stem(str(number - 1)), path)
        else:
            path.parent.mkdir(parents=True)
            sounds.write(path, sounds.speech(0.1, 16000, 0))
    with Cluster(scratch / "cluster") as cluster, Client(cluster.address) as client:
        cluster.add_worker("only", threads=2, nanny=True)
        processes = psutil.Process(), psutil.Process(cluster.scheduler.pid)
        before = list(map(cpu_s, processes))
        wall_s = build_s(corpus, scratch / "out", client=client, shard_size=1000)
        costs = [
            f"{(cpu_s(process) - start) / shards * 1000:.2f}" for process, start in zip(processes, before, strict=True)
        ]
        print_row(shards, *costs, *(f"{process.memory_info().rss / 1e6:.0f}" for process in processes), f"{wall_s:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--shards", type=int, nargs="*", default=[1000, 50000])
    options = parser.parse_args()
    options.scratch.mkdir(exist_ok=True)
    scaling(options.corpora / "flac16", options.scratch)
    print_header("Shards", "Driver, ms a shard", "Scheduler, ms a shard", "Driver, MB", "Scheduler, MB", "Seconds")
    for shards in options.shards:
        overhead(shards, options.scratch)


if __name__ == "__main__":
    main()
