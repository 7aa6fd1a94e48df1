"""Time and memory from the start of a build to its first task, for large listings.

    python benchmarks/listings.py SCRATCH [CASE...] [--lines 1000000]

Every listed file exists, as a hard link, so that it is stat-ed as in a real corpus.
"""

import argparse
import gzip
import hashlib
import json
import os
import random
import sys
from pathlib import Path

from timing import print_header, print_row, timed

WORDS = "the of and a to in he was that it his her with as had for you not be is at on but she by which".split()  # noqa: SIM905
FILES_IN_FOLDER = 1000


def rows(count):
    """(id, path, seconds, speaker, text of about 60 characters)."""
    rng = random.Random(0)
    for n in range(count):
        path = f"{n // FILES_IN_FOLDER:04d}/utt{n:08d}.wav"
        yield f"utt{n:08d}", path, round(rng.uniform(1, 15), 2), f"s{n // 200}", " ".join(rng.choices(WORDS, k=16))


def make_audio(root, count):
    for n, (_, path, *_) in enumerate(rows(count)):
        path = root / "clips" / path
        if n % FILES_IN_FOLDER == 0:
            path.parent.mkdir(parents=True)
            (first := path).write_bytes(bytes(1000))
        else:
            os.link(first, path)


def write(path, lines):
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt") as file:
        file.writelines(line + "\n" for line in lines)


def nemo(path, count):
    entries = ({"audio_filepath": f"clips/{p}", "duration": d, "text": t} for _, p, d, _, t in rows(count))
    write(path, map(json.dumps, entries))


def csv(path, count):
    write(path, ["path,speaker,text", *(f"{path.parent}/clips/{p},{s},{t}" for _, p, _, s, t in rows(count))])


def common_voice(path, count):
    def lines():
        yield "client_id\tpath\tsentence_id\tsentence\tup_votes\tdown_votes\tage\tgender\taccents\tlocale\tsegment"
        for n, (_, p, _, s, t) in enumerate(rows(count)):
            speaker, sentence = hashlib.sha512(s.encode()).hexdigest(), hashlib.sha256(t.encode()).hexdigest()
            yield f"{speaker}\t{p}\t{sentence}\t{t}\t{2 + n % 3}\t{n % 2}\ttwenties\tfemale\t\ten\t"

    write(path, lines())


def kaldi(path, count):
    path.mkdir()
    write(path / "wav.scp", (f"{i} clips/{p}" for i, p, *_ in rows(count)))
    write(path / "text", (f"{i} {t}" for i, *_, t in rows(count)))
    write(path / "utt2spk", (f"{i} {s}" for i, _, _, s, _ in rows(count)))


def lhotse(path, count):
    def cut(i, p, d, s, t):
        recording = {"id": i, "sources": [{"type": "file", "channels": [0], "source": f"clips/{p}"}], "duration": d}
        span = {"id": i, "start": 0, "duration": d, "channel": 0}
        supervision = span | {"recording_id": i, "text": t, "speaker": s, "language": "English"}
        return json.dumps(span | {"supervisions": [supervision], "recording": recording, "type": "MonoCut"})

    write(path, (cut(*row) for row in rows(count)))


def folder(path, _):
    path.symlink_to("clips")


CASES = {
    "nemo.jsonl": nemo,
    "absolute.csv": csv,
    "common-voice.tsv": common_voice,
    "kaldi": kaldi,
    "cuts.jsonl.gz": lhotse,
    "folder": folder,
}
# The first status comes when the plan is on disk.
PLAN = "import os, sys, prep; prep.build(*sys.argv[1:], spec='whisper-80', progress=lambda _: os._exit(0))"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--lines", type=int, default=1_000_000)
    options = parser.parse_args()
    root, out = options.scratch.resolve() / f"listings-{options.lines}", options.scratch / "out"
    if not root.exists():
        make_audio(root, options.lines)
    print_header(f"Listing of {options.lines:,} clips", "Seconds", "MB")
    for case in options.cases:
        if not (root / case).exists():
            CASES[case](root / case, options.lines)
        run = timed(sys.executable, "-c", PLAN, root / case, out, fresh=out)
        print_row(case, f"{run.wall_s:.1f}", f"{run.peak_mb:.0f}")


if __name__ == "__main__":
    main()
