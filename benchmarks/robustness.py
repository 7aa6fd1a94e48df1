"""What noise reduction, pre-emphasis, a narrower range and compact storage do to Whisper's word error rate.

    python benchmarks/robustness.py LIBRISPEECH_FOLDER WORK_FOLDER [MODEL]

Prints the tables of docs/whisper.md. Each `prep wer` result is kept in WORK_FOLDER, so a stopped run goes on.
"""

import json
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np

import prep

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import sounds
from whisper_oracle import TINY, librispeech, own_transcripts

SPEC = "whisper-80-30s"
SNRS_DB = {"Clean": None, "10 dB": 10, "0 dB": 0}
VARIANTS = [
    "",
    "--set noise_subtraction=1.5",
    "--set preemphasis=0.97",
    "--set dynamic_range=6",
    "--dtype float16",
    "--precision 0.016",
]


def command(*arguments):
    return subprocess.check_output([Path(sys.executable).with_name("prep"), *map(str, arguments)], text=True)


def with_noise(samples, snr_db, seed):
    """White Gaussian noise, against the power of the whole clip. A mix that would clip is turned down."""
    noise = np.random.default_rng(seed).standard_normal(len(samples))
    mix = samples + noise * np.sqrt(np.mean(samples**2) / np.mean(noise**2) / 10 ** (snr_db / 10))
    return mix / max(1, np.abs(mix).max() * 32768 / 32767)


def write_corpus(folder, clips, snr_db):
    folder.mkdir(parents=True, exist_ok=True)
    for name, (samples, text) in clips.items():
        mix = samples if snr_db is None else with_noise(samples, snr_db, zlib.crc32(name.encode()))
        sounds.write(folder / f"{name}.wav", np.rint(mix * 32768).astype(np.int16))
        (folder / f"{name}.txt").write_text(text)
    return folder


def scores(corpus, builds, model, saved):
    """`prep wer` on one dataset for each of `builds`, which are options of `prep build`."""
    if not saved.exists():
        outs = [saved.with_name(f"{saved.stem}-{number}") for number in range(len(builds))]
        for out, options in zip(outs, builds, strict=True):
            command("build", corpus, "-o", out, "--workers", 1, *options.split())
        saved.write_text(command("wer", *outs, "--model", model, "--language", "en", "--json"))
    return json.loads(saved.read_text())["datasets"]


def cell(score):
    if not score["difference"]:
        return "{:.1f} ({:.1f} to {:.1f})".format(*100 * np.array([score["wer"], *score["interval"]]))
    change = 100 * np.array([score["difference"]["wer"], *score["difference"]["interval"]])
    return "{:.1f}: {:+.1f} ({:+.1f} to {:+.1f})".format(100 * score["wer"], *change)


def print_table(heads, rows):
    for row in [heads, ["---"] * len(heads), *rows]:
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def main(source, work, model=TINY):
    work = Path(work) / model.replace("/", "-")
    spec = prep.Spec.load(SPEC)
    clips = {name: (prep.load_audio(path, spec), text) for name, (path, text) in librispeech(Path(source)).items()}
    builds = [f"--spec {SPEC} {variant}" for variant in VARIANTS]
    columns = {
        name: scores(write_corpus(work / f"audio-{snr}", clips, snr), builds, model, work / f"snr-{snr}.json")
        for name, snr in SNRS_DB.items()
    }
    clean = columns["Clean"][0]
    print(f"{model}: {clean['scored']} clips, {clean['words']:,} words\n")
    labels = [f"`{variant}`" if variant else f"`{SPEC}`" for variant in VARIANTS]
    rows = list(zip(labels, *columns.values(), strict=True))
    print_table(["Features", *columns], [[label, *map(cell, row)] for label, *row in rows])
    counts = [
        [label, *(f"{(s['difference'] or {}).get('changed_transcripts', 0)} / {s['stopped']}" for s in row)]
        for label, *row in rows
    ]
    print_table(["Changed transcripts / stopped clips", *columns], counts)

    presets = ["whisper-80", "whisper-80-transcribe"]
    unpadded = scores(work / "audio-None", [f"--spec {name}" for name in presets], model, work / "presets.json")
    own = dict(zip(clips, own_transcripts((samples for samples, _ in clips.values()), model), strict=True))
    agreement = [
        [f"`{name}`", f"{sum(c['transcript'] == own[c['id']] for c in s['clips'])} of {len(own)}", f"{s['wer']:.2%}"]
        for name, s in zip([SPEC, *presets], [clean, *unpadded], strict=True)
    ]
    print_table(["Preset", "Same transcript as from the model's own extractor", "WER"], agreement)


if __name__ == "__main__":
    main(*sys.argv[1:])
