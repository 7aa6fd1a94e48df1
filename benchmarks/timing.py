"""Time whole processes, and watch their memory."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

PREP = Path(sys.executable).with_name("prep")


class Run(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float  # of the largest process
    stdout: str


def timed(*command, fresh=None, statuses=(0,)):
    """Run a command, after removing the folder `fresh`. Raises CalledProcessError for another status."""
    if fresh:
        shutil.rmtree(fresh, ignore_errors=True)
        os.sync()  # or this run pays for writing the last one's output
    # From a new, small process: Linux counts the memory of whoever starts a command into that command's peak.
    launcher = [sys.executable, __file__, *map(str, command)]
    status, *run = json.loads(subprocess.run(launcher, stdout=subprocess.PIPE, check=True).stdout)
    if status not in statuses:
        raise subprocess.CalledProcessError(status, command)
    return Run(*run)


def launch(command):
    start = time.perf_counter()
    process = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    wall_s, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return process.returncode, wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000, process.stdout


def build(inputs, out, *options, spec="whisper-80", fresh=True):
    return timed(PREP, "build", inputs, "-o", out, "--spec", spec, "--json", *options, fresh=fresh and out)


def best(repeats, run):
    return min(run() for _ in range(repeats))


def worker_peak_mb(inputs, out, *options, spec="whisper-80"):
    """The peak resident memory of a build's largest child process. Linux only."""
    shutil.rmtree(out, ignore_errors=True)
    command = [PREP, "build", inputs, "-o", out, "--spec", spec, *options]
    driver, peak_kb = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while driver.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):  # it has just ended
            for child in driver.children():
                status = Path(f"/proc/{child.pid}/status").read_text()
                peak_kb = max(peak_kb, int(status.split("VmHWM:")[1].split()[0]))
        time.sleep(0.02)
    if driver.returncode:
        raise subprocess.CalledProcessError(driver.returncode, command)
    return peak_kb / 1000


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


if __name__ == "__main__":
    print(json.dumps(launch(sys.argv[1:])))
