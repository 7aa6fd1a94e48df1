"""How often `prep identify` names the features of real libraries with one or two options changed, and how fast.

    python benchmarks/identify.py SPEECH_FOLDER [--seed 0] [--trials 100] [--only N ...]

A trial passes if the command says that a spec fits, within 10 s from start to exit, and that spec then reproduces the
library on a second clip, which the command has not seen. One in five trials stores the features as float16.
"""

import argparse
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import prep

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import sounds
import unknown_features

LIMIT_S = 10


def run_trial(number: int, seed: int, clips: list[Path], folder: Path) -> tuple[bool, bool, float, float]:
    """(a spec fits, it holds on another clip, wall seconds, CPU seconds)"""
    chance = random.Random(f"{seed}/{number}")
    name, options = unknown_features.draw(chance)
    rate = unknown_features.LIBRARIES[name].rate
    at_rate = prep.Spec.load("whisper-80").replace(sample_rate=rate)
    seen, unseen = (prep.load_audio(clip, at_rate) for clip in chance.sample(clips, 2))
    features = unknown_features.features(name, options, seen)
    halved = chance.random() < 0.2 and options.get("log") != "none"
    np.save(folder / "features.npy", features.astype(np.float16) if halved else features)
    audio = sounds.write(folder / "audio.wav", (seen * 32768).astype(np.int16), rate)

    command = [Path(sys.executable).with_name("prep"), "identify", audio, folder / "features.npy", "--json"]
    started, cpu_before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    answer = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    wall_s, cpu_s = time.perf_counter() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before

    holds = answer["fits"] and unknown_features.reproduces(prep.Spec.from_dict(answer["spec"]), name, options, unseen)
    verdict = "ok" if holds else "NOT ON ANOTHER CLIP" if answer["fits"] else "NO FIT"
    match = answer if answer["fits"] else answer["nearest"] or {"preset": "", "changes": {}}
    asked = f"{name} { ({key: getattr(value, '__name__', value) for key, value in options.items()}) }"
    found = f"{match['preset']} {str(match['changes'])[:250]}"
    print(f"{number:3} {verdict} {wall_s:.1f} s  {asked}{' float16' * halved} -> {found}", flush=True)
    return answer["fits"], holds, wall_s, cpu_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech", type=Path, help="a folder of WAV and FLAC clips, each of a few seconds")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--only", type=int, nargs="+", help="the numbers of the trials to run")
    arguments = parser.parse_args()
    paths = sorted(arguments.speech.rglob("*"))
    clips = [path for path in paths if path.suffix in (".wav", ".flac") and path.stat().st_size > 30_000]
    with tempfile.TemporaryDirectory() as folder:
        numbers = arguments.only or range(arguments.trials)
        fits, holds, wall_s, cpu_s = zip(
            *(run_trial(n, arguments.seed, clips, Path(folder)) for n in numbers), strict=True
        )
    passed = sum(held and seconds < LIMIT_S for held, seconds in zip(holds, wall_s, strict=True))
    print(f"seed {arguments.seed}: {passed} of {len(fits)} pass; {sum(fits)} fit, {sum(holds)} hold on another clip")
    for label, seconds in (("wall", wall_s), ("CPU", cpu_s)):
        print(f"{label} time: median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s")


if __name__ == "__main__":
    main()
