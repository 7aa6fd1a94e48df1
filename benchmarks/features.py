"""Every feature of a build, through the command line: seconds and memory on small and large inputs.

    python benchmarks/features.py CORPORA SCRATCH [CASE...]

CORPORA comes from corpora.py. Needs the ffmpeg command.
"""

import argparse
import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from timing import PREP, best, build, print_header, print_row, timed, worker_peak_mb

from prep.spec import preset_names


def files_of(corpus):
    return sorted(path for path in corpus.rglob("*") if path.is_file())


def linked(paths, folder, copies=1):
    shutil.rmtree(folder, ignore_errors=True)
    for number, path in enumerate(paths * copies):
        (folder / f"{number // 500:04d}").mkdir(parents=True, exist_ok=True)
        os.link(path, folder / f"{number // 500:04d}/{number:07d}{path.suffix}")
    return folder


def long_recording(corpora, path, hours, *encoding):
    if not path.exists():
        source = ["-stream_loop", "-1", "-i", files_of(corpora / "flac16")[0], "-t", str(hours * 3600)]
        subprocess.run(["ffmpeg", "-v", "error", *source, *encoding, path], check=True)
    return path


def report(name, run, note=""):
    print_row(name, f"{run.wall_s:.2f}", f"{run.peak_mb:.0f}", note)
    return run


def start_up(corpora, scratch):
    report("`prep --help`", best(5, lambda: timed(PREP, "--help")))
    report("one short file", best(5, lambda: build(files_of(corpora / "flac16")[0], scratch / "out")))


def growth(corpora, scratch):
    paths, runs = files_of(corpora / "flac16")[:1465], []
    for copies in (1, 10):
        corpus = linked(paths, scratch / "linked", copies)
        runs.append(best(2, lambda corpus=corpus: build(corpus, scratch / "out")))
        peak_mb, ratio = worker_peak_mb(corpus, scratch / "out"), runs[-1].wall_s / runs[0].wall_s
        note = f"a worker {peak_mb:.0f} MB; {ratio:.1f}x the time"
        report(f"FLAC, {5 * copies} h", runs[-1], note)


def imbalance(corpora, scratch):
    paths = [*files_of(corpora / "flac16")[:1465], *files_of(corpora / "opus-long")[:3]]
    corpus = linked(paths, scratch / "linked")
    run = best(3, lambda: build(corpus, scratch / "out", "--workers", 2))
    report("5 h of short files, then three of 20 min", run, f"cores idle {1 - run.cpu_s / run.wall_s / 2:.0%}")


def options(corpora, scratch):
    corpus = linked(files_of(corpora / "flac16")[:1465], scratch / "linked")
    for flags in [
        "",
        "--speed 0.9,1.0,1.1",
        "--keep-audio",
        "--dtype float16",
        "--precision 0.016",
        "--chunk 5",
        "--dry-run",
    ]:
        report(f"FLAC, 5 h `{flags}`", best(2, lambda flags=flags: build(corpus, scratch / "out", *flags.split())))


def presets(corpora, scratch):
    short = linked(files_of(corpora / "flac16")[:293], scratch / "linked")
    long = linked([long_recording(corpora, scratch / "10min.flac", 1 / 6)], scratch / "long", 6)
    for name in preset_names():
        run = best(2, lambda name=name: build(short, scratch / "out", spec=name))
        report(f"{name}, 1 h", run, f"in files of 10 min: {build(long, scratch / 'out', spec=name).wall_s:.2f} s")


def listings(corpora, scratch):
    corpus, folder = linked(files_of(corpora / "flac16")[:1465], scratch / "linked"), scratch / "listings"
    shutil.rmtree(folder, ignore_errors=True)
    paths = files_of(corpus)
    for kind in ("tar", "parquet", "kaldi"):
        (folder / kind).mkdir(parents=True)
    (folder / "kaldi/wav.scp").write_text("".join(f"{path.stem} {path}\n" for path in paths))
    (folder / "list.csv").write_text("path,text\n" + "".join(f"{path},some words\n" for path in paths))
    (folder / "list.jsonl").write_text("".join(json.dumps({"audio_filepath": str(path)}) + "\n" for path in paths))
    for first in range(0, len(paths), 500):
        audio = [{"bytes": path.read_bytes(), "path": path.name} for path in paths[first : first + 500]]
        # No dictionary: it would store each repeated clip once.
        pq.write_table(pa.table({"audio": audio}), folder / f"parquet/{first}.parquet", 100, use_dictionary=False)
        with tarfile.open(folder / f"tar/{first}.tar", "w") as tar:
            for clip in audio:
                member = tarfile.TarInfo(clip["path"])
                member.size = len(clip["bytes"])
                tar.addfile(member, io.BytesIO(clip["bytes"]))
    plain = report("FLAC, 5 h, a folder", best(3, lambda: build(corpus, scratch / "out")))
    for path in sorted(folder.iterdir()):
        run = best(3, lambda path=path: build(path, scratch / "out"))
        report(f"the same from {path.name}", run, f"{run.wall_s / plain.wall_s:.2f}x the folder")


def segments(corpora, scratch):
    recording, folder = long_recording(corpora, scratch / "1h.mp3", 1, "-ar", "44100"), scratch / "segments"
    folder.mkdir(exist_ok=True)
    (folder / "wav.scp").write_text(f"talk {recording}\n")
    (folder / "segments").write_text("".join(f"{n:04d} talk {n * 3.6:.1f} {n * 3.6 + 3.6:.1f}\n" for n in range(1000)))
    whole = report("1 h MP3, whole", best(3, lambda: build(recording, scratch / "out")))
    run = best(3, lambda: build(folder, scratch / "out"))
    report("the same as 1,000 segments", run, f"{run.wall_s / whole.wall_s:.2f}x")


def long_audio(corpora, scratch):
    recording = long_recording(corpora, scratch / "5h.flac", 5)
    report("5 h FLAC `--chunk 30`", build(recording, scratch / "out", "--chunk", 30))
    for file_format in ("parquet", "arrow"):
        run = build(recording, scratch / "out", "--format", file_format)
        report(f"5 h FLAC, whole, {file_format}", run, "its features are 576 MB")


def upkeep(corpora, scratch):
    paths, out = files_of(corpora / "wav16-1s")[:10000], scratch / "out"
    corpus = linked(paths, scratch / "linked", 10)
    report("100,000 clips of 1 s, 28 h", build(corpus, out))
    report("again, nothing changed", best(3, lambda: build(corpus, out, fresh=False)))
    os.link(paths[0], corpus / "new.wav")
    (corpus / "0000/0000000.txt").write_text("words")
    report("again, with a new clip and a new transcript", build(corpus, out, fresh=False))
    for shard in sorted((out / "stats").iterdir())[::2]:
        shard.unlink()
    report("again, with half of the parts unfinished", build(corpus, out, fresh=False))
    for command in ["info", "verify", "verify --recompute 100"]:
        report(f"`prep {command}`", timed(PREP, *command.split(), out))
    for command in ["report", "export cmvn", "export kaldi", "export lhotse"]:
        shutil.rmtree(scratch / "made", ignore_errors=True)
        (scratch / "made").mkdir()
        report(f"`prep {command}`", timed(PREP, *command.split(), out, "-o", scratch / "made/it"))


CASES = [start_up, growth, imbalance, options, listings, segments, long_audio, upkeep, presets]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("cases", nargs="*", help=", ".join(case.__name__ for case in CASES))
    arguments = parser.parse_args()
    arguments.scratch.mkdir(exist_ok=True)
    print_header("Case", "Seconds", "Largest process, MB", "")
    for case in CASES:
        if case.__name__ in arguments.cases or not arguments.cases:
            case(arguments.corpora.resolve(), arguments.scratch.resolve())


if __name__ == "__main__":
    main()
