"""Datasets whose clips have chosen ids and labels."""

import json

import builds
import sounds


def build(folder, clips, spec="kaldi-fbank-80", **options):
    """`clips` are lines of a JSONL listing. `samples` and `rate` give the audio; by default each clip has its own."""
    lines = []
    for number, clip in enumerate(map(dict, clips)):
        samples = clip.pop("samples") if "samples" in clip else sounds.speech(0.5 + number * 0.0137 % 0.4, seed=number)
        path = sounds.write(folder / "audio" / f"{number:04d}.wav", samples, clip.pop("rate", 16000))
        lines.append(json.dumps({"id": f"clip-{number:03d}", "audio": str(path)} | clip) + "\n")
    (folder / "list.jsonl").write_text("".join(lines))
    builds.build(folder / "list.jsonl", folder / "out", spec, **options)
    return folder / "out"
