"""The kernel against asrfront, the fastest peer: one thread, through prep.FrontEnd, on float32 samples.

    python benchmarks/kernel.py [--cpu haswell] [--seconds 1 8 30 600] [--presets]

--cpu compiles our kernel for another CPU (haswell has AVX2 only). --presets times every preset by itself.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import prep
from prep.spec import preset_names

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import sounds

FIRST_CALL = """
import time, numpy
start = time.perf_counter()
import prep
prep.FrontEnd("whisper-80")(numpy.zeros(16000, "int16"))
print(time.perf_counter() - start)
"""


def best_seconds(*calls: Callable[[], object], budget_s: float = 0.5) -> list[float]:
    """The least processor time of each call. They take turns, so that a busy machine slows all alike."""
    repeats = []
    for call in calls:
        call()
        start = time.thread_time()
        call()
        repeats.append(max(1, int(0.002 / (time.thread_time() - start))))
    best, rounds, end = [np.inf] * len(calls), 0, time.thread_time() + budget_s
    while rounds < 7 or time.thread_time() < end:
        rounds += 1
        for index, (call, count) in enumerate(zip(calls, repeats, strict=True)):
            start = time.thread_time()
            for _ in range(count):
                call()
            best[index] = min(best[index], (time.thread_time() - start) / count)
    return best


def speech(seconds: float, rate: int = 16000) -> np.ndarray:
    """Speech-like float32 samples that grow louder, so that the peak comes last and the clamp has most to do."""
    samples = np.resize(sounds.speech(min(seconds, 30), rate), int(seconds * rate)) / np.float32(32768)
    return samples * np.linspace(0.5, 1, len(samples), dtype=np.float32)


def against_asrfront(durations_s: list[float]) -> None:
    import asrfront

    peers = {
        "whisper-80": partial(asrfront.whisper.log_mel, pad_or_trim=False),
        "kaldi-fbank-80": partial(asrfront.sensevoice.fbank, lfr_m=1, lfr_n=1),  # Kaldi's steps, with Hamming's window
        "sensevoice": asrfront.sensevoice.fbank,
        "gemma4": partial(asrfront.gemma4.log_mel, truncation=False),
    }
    print("| Preset | Audio, s | melprep, ms | asrfront, ms | Ratio |\n|---|--:|--:|--:|--:|")
    for preset, peer in peers.items():
        for seconds in durations_s:
            samples = speech(seconds)
            ours, theirs = best_seconds(partial(prep.FrontEnd(preset), samples), partial(peer, samples))
            print(f"| {preset} | {seconds:g} | {ours * 1e3:.3f} | {theirs * 1e3:.3f} | {theirs / ours:.2f} |")


def every_preset(durations_s: list[float]) -> None:
    print("Multiples of real time\n\n| Preset | " + " | ".join(f"{seconds:g} s" for seconds in durations_s) + " |")
    print("|---|" + "--:|" * len(durations_s))
    for preset in preset_names():
        front_end, cells = prep.FrontEnd(preset), []
        for seconds in durations_s:
            samples = speech(seconds, front_end.spec.sample_rate)
            fits = len(samples) <= (front_end.spec.max_samples or len(samples))
            cells.append(f"{seconds / best_seconds(partial(front_end, samples), budget_s=0.1)[0]:,.0f}" if fits else "")
        print(f"| {preset} | {' | '.join(cells)} |")


def start_up() -> None:
    with tempfile.TemporaryDirectory() as cache:
        command, env = [sys.executable, "-c", FIRST_CALL], os.environ | {"NUMBA_CACHE_DIR": cache}
        cold, *warm = (float(subprocess.check_output(command, env=env, stderr=subprocess.DEVNULL)) for _ in range(6))
    print(f"\nImport and first call, after NumPy: {cold:.1f} s with a cold cache, {min(warm):.3f} s with a warm one")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cpu")
    parser.add_argument("--seconds", type=float, nargs="+", default=[1, 8, 30, 600])
    parser.add_argument("--presets", action="store_true")
    arguments = parser.parse_args()
    if arguments.cpu:
        os.environ["NUMBA_CPU_NAME"] = arguments.cpu
    if arguments.presets:
        every_preset(arguments.seconds)
    else:
        against_asrfront(arguments.seconds)
        start_up()


if __name__ == "__main__":
    main()
