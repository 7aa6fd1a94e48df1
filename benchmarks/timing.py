"""Time whole processes, and watch their memory."""

import os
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
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    stdout = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in statuses:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Run(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000, stdout)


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
