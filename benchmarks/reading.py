"""Reading on one core, against lhotse's stores and np.load, all holding the same Kaldi fbank features.

    python benchmarks/reading.py CORPUS [--clips 1500] [--rounds 5]

CORPUS is a folder of audio. Files are in the page cache, and epochs are shuffled unless they say otherwise. Every byte
is touched, so that a memory map is really read. Opening is reading lhotse's cuts, or our manifest and shard footers.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from lhotse import (
    AudioSource,
    CutSet,
    Features,
    LilcomChunkyWriter,
    MonoCut,
    NumpyFilesWriter,
    Recording,
    SupervisionSegment,
)

import prep
from prep.corpus import AUDIO_SUFFIXES

STORAGES = {
    "arrow": {"format": "arrow"},
    "parquet": {},
    "parquet, precision 0.016": {"precision": 0.016},
    "parquet, float16": {"dtype": "float16"},
}
Epoch = Callable[[], Iterable[np.ndarray]]


def write_lhotse(data: prep.Dataset, writer_type: type, folder: Path) -> Path:
    """The features in one of lhotse's stores, and the cuts that it would have written for them."""
    cuts = []
    with writer_type(folder) as writer:
        for clip in data:
            (frames, dims), duration_s = clip.features.shape, clip.num_samples / 16000
            key = writer.write(clip.id.replace("/", "-"), clip.features.copy())
            stored = Features("fbank", frames, dims, 0.01, 16000, 0, duration_s, writer.name, writer.storage_path, key)
            audio = Recording(clip.id, [AudioSource("file", [0], clip.source)], 16000, clip.num_samples, duration_s)
            said = SupervisionSegment(clip.id, clip.id, 0, duration_s, text=clip.text, speaker=clip.speaker)
            cuts.append(MonoCut(clip.id, 0, duration_s, 0, [said], stored, audio))
    CutSet.from_cuts(cuts).to_file(folder.with_name(f"{folder.name}.jsonl.gz"))
    return folder.with_name(f"{folder.name}.jsonl.gz")


def open_cuts(path: Path) -> list[MonoCut]:
    return list(CutSet.from_file(path))


def shuffled(open_store: Callable[[], Any], order: list[int]) -> Iterable[np.ndarray]:
    store = open_store()
    if isinstance(store, prep.Dataset):
        return (store[index].features for index in order)
    return (store[index].load_features() for index in order)


def in_order(out: Path) -> Iterable[np.ndarray]:
    return (clip.features for clip in prep.Dataset(out))


def batched(out: Path) -> Iterable[np.ndarray]:
    return (batch.features for batch in prep.Stream(prep.BatchSampler(prep.Dataset(out), max_frames=20_000)))


def best_seconds(epochs: dict[str, Epoch], rounds: int) -> dict[str, float]:
    """The least processor time of each epoch. They take turns, so that a busy machine slows all alike."""
    best = dict.fromkeys(epochs, np.inf)
    for _ in range(rounds):
        for name, epoch in epochs.items():
            start = time.process_time()
            for features in epoch():
                np.bitwise_xor.reduce(features.reshape(-1).view(np.uint64))  # the cheapest pass over every byte
            best[name] = min(best[name], time.process_time() - start)
    return best


def measure(files: list[Path], scratch: Path, rounds: int) -> None:
    listing = scratch / "paths.txt"
    listing.write_text("".join(f"{path.resolve()}\n" for path in files))
    outs = {name: scratch / f"out-{number}" for number, name in enumerate(STORAGES)}
    for name, options in STORAGES.items():
        prep.build(listing, outs[name], spec="kaldi-fbank-80", shard_size="256MB", progress=False, **options)
    data = prep.Dataset(outs["arrow"])
    order = np.random.default_rng(0).permutation(len(data)).tolist()
    npy, lilcom = (write_lhotse(data, kind, scratch / kind.name) for kind in (NumpyFilesWriter, LilcomChunkyWriter))
    paths = [f"{cut.features.storage_path}/{cut.features.storage_key}" for cut in open_cuts(npy)]
    stores = {"lhotse .npy": partial(open_cuts, npy), "lhotse lilcom": partial(open_cuts, lilcom)}
    stores |= {name: partial(prep.Dataset, out) for name, out in outs.items()}
    audio_s = data.manifest.totals.duration_s
    print(f"{len(data):,} clips of {audio_s / len(data):.1f} s. Ratios are speeds: above 1 is faster than that peer.")

    for title, prepare in ("Opened anew for each epoch", lambda open_store: open_store), ("Kept open", cache):
        epochs: dict[str, Epoch] = {"np.load": lambda: (np.load(paths[index]) for index in order)}
        epochs |= {name: partial(shuffled, prepare(open_store), order) for name, open_store in stores.items()}
        if prepare is not cache:
            for name in "arrow", "parquet":
                epochs[f"{name}, in order"] = partial(in_order, outs[name])
                epochs[f"{name}, padded batches"] = partial(batched, outs[name])
        best = best_seconds(epochs, rounds)
        print(f"\n| {title} | x real time | us a clip | np.load | lhotse .npy | lhotse lilcom |\n{'|---' * 6}|")
        for name, seconds in best.items():
            ratios = " | ".join(f"{best[peer] / seconds:.2f}" for peer in list(best)[:3])
            print(f"| {name} | {audio_s / seconds:,.0f} | {seconds / len(data) * 1e6:.0f} | {ratios} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--clips", type=int, default=1500)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    files = sorted(path for path in options.corpus.rglob("*") if path.suffix in AUDIO_SUFFIXES)[: options.clips]
    with tempfile.TemporaryDirectory() as scratch:
        measure(files, Path(scratch), options.rounds)


if __name__ == "__main__":
    main()
