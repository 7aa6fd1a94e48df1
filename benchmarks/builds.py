"""Whole builds against lhotse, datasets and DALI: whole-process seconds, the best of some interleaved runs.

    python benchmarks/builds.py CORPORA SCRATCH [--peers PYTHON] [--repeats 2] [--only flac16,mp3-48]

CORPORA comes from corpora.py. PYTHON is an interpreter that has the peers, if this one has not.
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

from corpora import SHAPES
from timing import build, print_header, print_row, timed

PEERS = ["lhotse", "datasets", "dali"]
RUNNER = Path(__file__).with_name("peers.py")


def measure(corpus, out, peers_python, repeats):
    """Seconds by contender. One that refuses the corpus is left out."""
    contenders = {
        "parquet": partial(build, corpus, out),
        "arrow": partial(build, corpus, out, "--format", "arrow"),
        "decode": partial(timed, sys.executable, RUNNER, "decode", corpus, out, fresh=out),
    }
    peers = {name: partial(timed, peers_python, RUNNER, name, corpus, out, fresh=out) for name in [*PEERS, "asrfront"]}
    seconds = defaultdict(list)
    for _ in range(repeats):
        for name, run in (contenders | peers).items():
            try:
                seconds[name].append(run().wall_s)
            except subprocess.CalledProcessError:
                del peers[name]
    return {name: min(runs) for name, runs in seconds.items() if runs}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--only", default=",".join(SHAPES))
    options = parser.parse_args()
    columns = [*PEERS, "parquet", "arrow", "decode", "asrfront"]
    print_header("Corpus", *columns, "fastest peer / parquet", "arrow / decode")
    for name in options.only.split(","):
        seconds = measure(options.corpora / name, options.scratch / "out", options.peers, options.repeats)
        fastest = min((seconds[peer] for peer in PEERS if peer in seconds), default=None)
        print_row(
            name,
            *(f"{seconds[column]:.2f}" if column in seconds else "refuses" for column in columns),
            f"{fastest / seconds['parquet']:.2f}x" if fastest else "",
            f"{seconds['arrow'] / seconds['decode']:.2f}x",
        )


if __name__ == "__main__":
    main()
