"""Print every table of docs/performance.md, in about an hour. Nothing else may run meanwhile.

    python benchmarks/all.py SPEECH SCRATCH [BENCHMARK...]

SPEECH is a folder of FLAC files, such as a part of LibriSpeech. SCRATCH needs 20 GB, and keeps the corpora and the
chart. This Python needs melprep, installed from a wheel, and the peers.
"""

import argparse
import subprocess
import sys
from pathlib import Path


def run(name, *arguments):
    print(f"\n## {name}", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("benchmarks", nargs="*")
    options = parser.parse_args()
    corpora, work = options.scratch / "corpora", options.scratch / "work"
    benchmarks = {
        "kernel": [],
        "decode": [min(options.speech.rglob("*.flac"))],
        "builds": [corpora, work],
        "shares": [corpora, work, "--chart", options.scratch / "time.svg"],
        "features": [corpora, work],
        "listings": [work],
        "reading": [corpora / "flac16"],
        "report": [],
        "cluster": [corpora, work],
    }
    work.mkdir(parents=True, exist_ok=True)
    if not corpora.exists():
        run("corpora", options.speech, corpora)
    for name in options.benchmarks or benchmarks:
        run(name, *benchmarks[name])


if __name__ == "__main__":
    main()
