"""Bytes a value and the largest error of each storage option, beside lilcom.

    python benchmarks/size.py CORPUS [--spec kaldi-fbank-80]

CORPUS is real speech that does not repeat. Sizes are of whole shards, every column included.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import prep

STORAGES = [
    {},
    {"dtype": "float16"},
    {"precision": 0.004},
    {"precision": 0.016},
    {"precision": 0.016, "dtype": "float16"},
    {"precision": 0.063},
    {"format": "arrow"},
    {"format": "arrow", "dtype": "float16"},
]


def flags(options: dict) -> list[str]:
    return [word for name, value in options.items() for word in (f"--{name}", str(value))]


def sizes(corpus: Path, spec: str, scratch: Path) -> None:
    import lilcom

    print("| Storage | Bytes a value | Largest error |\n|---|---|---|")
    for number, options in enumerate(STORAGES):
        prep.build(corpus, scratch / str(number), spec=spec, progress=False, **options)
        data, lossless = prep.Dataset(scratch / str(number)), prep.Dataset(scratch / "0")
        values = data.manifest.totals.frames * data.spec.dims
        error = max(np.abs(clip.features - lossless[clip.id].features).max() for clip in data)
        print(f"| {' '.join(flags(options)) or 'default'} | {data.manifest.totals.bytes / values:.3f} | {error:.4f} |")
    real = [clip.features[: clip.num_frames] for clip in lossless]
    packed = [lilcom.compress(features.copy(), tick_power=-5) for features in real]
    error = max(np.abs(lilcom.decompress(blob) - features).max() for blob, features in zip(packed, real, strict=True))
    print(f"| lilcom, features alone | {sum(map(len, packed)) / values:.3f} | {error:.4f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--spec", default="kaldi-fbank-80")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sizes(options.corpus, options.spec, Path(scratch))


if __name__ == "__main__":
    main()
