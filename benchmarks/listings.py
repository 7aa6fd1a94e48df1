"""Time and memory to read large listings and folders, and the cost of fetching from a folder, a tar and Parquet.

    python benchmarks/listings.py [--lines 1000000] [--scratch DIR] [CASE...]

Every listed file exists, as a hard link, so that it is stat-ed as in a real corpus. Each case runs in a new process.
"""

import argparse
import gzip
import hashlib
import io
import json
import os
import random
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from prep.corpus import ListingOptions, fetch, read_corpus

WORDS = "the of and a to in he was that it his her with as had for you not be is at on but she by which".split()  # noqa: SIM905
FILES_IN_FOLDER = 1000
FETCHED_CLIPS, FETCHED_CLIP_BYTES = 4000, 150_000  # 8 s of FLAC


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


def folder(path, count):
    make_audio(path, count // 10)


def payloads():
    rng = random.Random(0)
    return ((i, rng.randbytes(FETCHED_CLIP_BYTES), t) for i, *_, t in rows(FETCHED_CLIPS))


def fetch_folder(path, _):
    path.mkdir()
    for key, audio, text in payloads():
        (path / f"{key}.flac").write_bytes(audio)
        (path / f"{key}.txt").write_text(text)


def fetch_tar(path, _):
    with tarfile.open(path, "w") as tar:
        for key, audio, text in payloads():
            for name, data in ((f"{key}.flac", audio), (f"{key}.txt", text.encode())):
                info = tarfile.TarInfo(name)
                info.size, info.mtime = len(data), 1.5  # a fraction adds a PAX header, as webdataset's writer does
                tar.addfile(info, io.BytesIO(data))


def fetch_parquet(path, _):
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.Table.from_pylist([{"audio": {"bytes": a, "path": f"{k}.flac"}, "text": t} for k, a, t in payloads()])
    pq.write_table(table, path, row_group_size=100)


CASES = {
    "nemo.jsonl": nemo,
    "absolute.csv": csv,
    "common-voice.tsv": common_voice,
    "kaldi": kaldi,
    "cuts.jsonl.gz": lhotse,
    "folder": folder,
    "fetch-folder": fetch_folder,
    "fetch.tar": fetch_tar,
    "fetch.parquet": fetch_parquet,
}


def measure(path):
    if path.endswith(".parquet"):
        import pyarrow.parquet  # noqa: F401 (a build has loaded it to write shards)
    started, cpu_started = time.perf_counter(), time.process_time()
    corpus = read_corpus([path], ListingOptions())
    read_s, cpu_s, count = time.perf_counter() - started, time.process_time() - cpu_started, len(corpus.clips)
    assert count and not corpus.rejected and all(clip.source.size > 0 for clip in corpus.clips)
    result = f"{Path(path).name:18} {count:>9,} clips  read {read_s:6.2f} s ({cpu_s:.2f} s of CPU)"
    if Path(path).name.startswith("fetch"):
        started = time.perf_counter()
        assert sum(map(len, fetch(clip.source for clip in corpus.clips))) == count * FETCHED_CLIP_BYTES
        fetch_s = time.perf_counter() - started
        result += f"  a clip: read {read_s / count * 1e6:.0f} us, fetch {fetch_s / count * 1e6:.0f} us"
    print(f"{result}  peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--scratch", type=Path, help="keep the inputs here, to use them again")
    parser.add_argument("--step", choices=["make", "measure"], help=argparse.SUPPRESS)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        root = (args.scratch or Path(temporary)).resolve()
        for case in args.cases:
            if args.step == "measure":
                measure(str(root / case))
            elif args.step == "make":
                root.mkdir(exist_ok=True)
                if not (root / "clips").exists() and not case.startswith("f"):
                    make_audio(root, args.lines)
                if not (root / case).exists():
                    CASES[case](root / case, args.lines)
            else:
                for step in ("make", "measure"):
                    options = ["--lines", str(args.lines), "--scratch", str(root), "--step", step]
                    subprocess.run([sys.executable, __file__, case, *options], check=True)


if __name__ == "__main__":
    main()
