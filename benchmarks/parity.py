"""Write docs/presets.md: each preset's error and speed against its oracle.

    python benchmarks/parity.py TEST_DATA

TEST_DATA is the folder of public test data; tests/oracles.py names the packages that must be installed.
"""

import importlib.metadata
import os
import sys
import warnings
from functools import partial
from pathlib import Path

for threads in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":
    os.environ[threads] = "1"  # before NumPy and torch load

import numpy as np  # noqa: E402

import prep  # noqa: E402
from prep.spec import preset_models  # noqa: E402

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
import oracles  # noqa: E402
from kernel import best_seconds  # noqa: E402

PAGE = """\
# Presets

A preset is the front end that its models were trained on. `prep spec show NAME` prints its settings, and
[specs.md](specs.md) explains them. Output is always `[frames, dims]`, without the frames that the oracle masks out.

`python benchmarks/parity.py TEST_DATA` writes this page from the cases that the tests run. Errors are absolute, in
output units, over {clips} LibriSpeech clips (LJ Speech above 16 kHz; at most 10 s of each) and 10 s of noise. The
largest are float32 rounding in nearly empty bands, ours and the oracle's. Speed is the oracle's time over ours on 10 s,
on one thread; the hardware is in [performance.md](performance.md). Oracles run with their defaults: where a checkpoint
has settings of its own, use `prep spec import`.

| Preset | Models | Hz | Dims | Oracle | Max error | Mean error | Speed |
|---|---|--:|--:|---|--:|--:|--:|
{rows}

† The original is too heavy to install, so the oracle makes the same library calls.

Output recorded from the original code, on 2 s of speech, gives a second check:

| Preset | Recorded from | Max error | Mean error |
|---|---|--:|--:|
{recorded}
"""
CLIPS = 12


def speech(data: Path, spec: prep.Spec) -> list[np.ndarray]:
    pattern = "librispeech/**/*.flac" if spec.sample_rate == 16000 else "ljspeech/**/*.wav"
    paths = sorted((data / "speech").glob(pattern))
    return [prep.load_audio(path, spec)[: 10 * spec.sample_rate] for path in paths[:: len(paths) // CLIPS][:CLIPS]]


def row(case: oracles.Case, data: Path) -> str:
    front_end, oracle = prep.FrontEnd(case.preset), case.build()
    spec, package = front_end.spec, case.modules.split()[0].replace("whisper", "openai-whisper")
    clips = speech(data, spec)
    errors = np.array([oracles.errors(front_end(x), oracle(x)) for x in [*clips, oracles.noise(10 * spec.sample_rate)]])
    ten_seconds = np.concatenate(clips)[: 10 * spec.sample_rate]
    ours, theirs = best_seconds(partial(front_end, ten_seconds), partial(oracle, ten_seconds), budget_s=0.3)
    name = f"{package.replace('_', '-')} {importlib.metadata.version(package)}: {case.name}{' †' * case.stand_in}"
    return (
        f"| `{case.preset}` | {preset_models(case.preset)} | {spec.sample_rate} | {spec.dims} | {name} "
        f"| {errors[:, 0].max():.0e} | {errors[:, 1].mean():.0e} | {theirs / ours:.0f}x |"
    )


def recorded_row(preset: str, data: Path) -> str:
    front_end = prep.FrontEnd(preset)
    samples, expected = oracles.recorded(data, preset, front_end.spec.sample_rate)
    largest, mean = oracles.errors(front_end(samples), expected)
    return f"| `{preset}` | {oracles.RECORDED[preset]} | {largest:.0e} | {mean:.0e} |"


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    data = Path(sys.argv[1])
    warnings.simplefilter("ignore")  # the oracles warn of their own empty filters
    rows = [row(case, data) for case in sorted(oracles.CASES, key=lambda case: case.preset)]
    recorded = [recorded_row(preset, data) for preset in oracles.RECORDED]
    page = PAGE.format(clips=CLIPS, rows="\n".join(rows), recorded="\n".join(recorded))
    (ROOT / "docs/presets.md").write_text(page, encoding="utf-8")
    print(page)


if __name__ == "__main__":
    main()
