"""Where the processor time of a build goes, as a table and as the chart of docs/performance.md.

    python benchmarks/shares.py CORPORA SCRATCH [--chart docs/time.svg]

The parts of a build run in this process under a sampling timer, so start-up and planning are not counted.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from corpora import HEADLINE
from timing import print_header, print_row

from prep.pipeline.children import ENVIRONMENT
from prep.pipeline.driver import drive
from prep.pipeline.job import make_job
from prep.pipeline.part import run_part
from prep.pipeline.pulse import Pulse

# A sample counts for the innermost call whose file or function is named here.
STEPS = {
    "Read and decode": ("prep/audio/", "prep/corpus/"),
    "Resample": ("audio/resample.py",),
    "Front end": ("prep/frontend/",),
    "Health": ("audio/health.py",),
    "Statistics": ("store/moments.py", "store/stats.py"),
    "Parquet": ("pyarrow/", "ShardWriter"),
    "SHA-256 and write": ("_HashingSink",),
    "Rows and hashes": ("prep/pipeline/", "store/hashes.py"),
}
_LONGEST_FIRST = sorted(((mark, step) for step, marks in STEPS.items() for mark in marks), key=lambda x: -len(x[0]))


def step_of(frame):
    if frame.f_lineno == frame.f_code.co_firstlineno:  # just called: the time was its caller's
        frame = frame.f_back
    while frame:
        for mark, step in _LONGEST_FIRST:
            if mark in frame.f_code.co_filename or mark in frame.f_code.co_qualname:
                return step
        frame = frame.f_back
    return "Rows and hashes"


class SamplingRunner:
    def __init__(self):
        self.seconds = Counter()

    def sample(self, _, frame):
        # Python sees a signal only when a native call has returned, so a sample stands for all time since the last.
        self.seconds[step_of(frame)] += time.process_time() - self._since
        self._since = time.process_time()

    def run(self, tasks, done):
        with tempfile.TemporaryFile() as shared:
            pulse = Pulse(shared.fileno())
            run_part(tasks[-1], pulse)  # loads the kernels
            signal.signal(signal.SIGALRM, self.sample)
            self._since = time.process_time()
            signal.setitimer(signal.ITIMER_REAL, 0.0003, 0.0003)
            tallies = [run_part(task, pulse) for task in tasks]
            signal.setitimer(signal.ITIMER_REAL, 0)
        for task, tally in zip(tasks, tallies, strict=True):
            done(task, tally)


def seconds_an_hour(corpus, out):
    shutil.rmtree(out, ignore_errors=True)
    runner = SamplingRunner()
    summary = drive(make_job({"inputs": corpus, "out": out, "spec": "whisper-80"}), runner)
    return {step: runner.seconds[step] * 3600 / summary.duration_s for step in STEPS}


def draw(results, path):
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "melprep"})
    figure, axes = plt.subplots(figsize=(9, 2.8), layout="constrained")
    left = dict.fromkeys(results, 0.0)
    for step in STEPS:
        axes.barh(list(results), [each[step] for each in results.values()], left=list(left.values()), label=step)
        left = {name: start + results[name][step] for name, start in left.items()}
    axes.invert_yaxis()
    axes.set_xlabel("Processor seconds for an hour of audio")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--chart", type=Path)
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(seconds_an_hour(options.corpora / options.one, options.scratch / "out")))
        return
    print_header("Corpus", *STEPS, "Seconds an hour")
    results = {}
    for name in HEADLINE:
        command = [sys.executable, *sys.argv, "--one", name]
        seconds = results[name] = json.loads(subprocess.check_output(command, env=os.environ | ENVIRONMENT))
        total = sum(seconds.values())
        print_row(name, *(f"{each / total:.1%}" for each in seconds.values()), f"{total:.2f}")
    if options.chart:
        draw(results, options.chart)


if __name__ == "__main__":
    main()
