"""Real audio through whole builds: the way that it is listed must not change what is stored."""

import builds
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sounds

import prep

TEXTS = {"a": '"None', "b": "007"}


def test_every_format_stores_the_same_features_and_text(make, tmp_path):
    audio = {name: sounds.encode(sounds.speech(0.5, seed=seed), suffix=".flac") for seed, name in enumerate(TEXTS)}
    files = {f"{name}.flac": audio[name] for name in TEXTS} | {f"{name}.txt": text for name, text in TEXTS.items()}

    def lines(form):
        return "".join(form.format(name, text) + "\n" for name, text in TEXTS.items())

    def cut(name):
        span = {"id": name, "start": 0, "duration": 0.5}
        recording = span | {"sources": [{"type": "file", "channels": [0], "source": f"lhotse/{name}.flac"}]}
        return span | {"supervisions": [span | {"text": TEXTS[name]}], "recording": recording}

    homes = "folder", "voice/clips", "lj/wavs", "nemo", "kaldi", "lhotse"
    root = make(
        {f"{home}/{name}": content for home in homes for name, content in files.items()},
        {
            "voice/validated.tsv": "client_id\tpath\tsentence\n" + lines("c\t{}.flac\t{}"),
            "lj/metadata.csv": lines("{0}|{1}|{1}"),
            "nemo/manifest.json": [
                {"audio_filepath": f"{n}.flac", "duration": 0.4, "text": t} for n, t in TEXTS.items()
            ],
            "kaldi/wav.scp": "a kaldi/a.flac\nb cat kaldi/b.flac |\n",
            "kaldi/text": lines("{} {}"),
            "lhotse/cuts.jsonl.gz": [cut(name) for name in TEXTS],
            "tar/0.tar": files,
            "parquet/README.md": "",
        },
    )
    rows = [{"audio": {"bytes": audio[name], "path": None}, "text": text} for name, text in TEXTS.items()]
    pq.write_table(pa.Table.from_pylist(rows), root / "parquet/0.parquet")
    builds.build(sorted(root.iterdir()), tmp_path / "out", allow_commands=True)
    stored = builds.rows(tmp_path / "out")
    assert len(stored) == 16
    assert {(row["text"], row["features_hash"]) for row in stored.values()} == {
        (text, stored[f"folder/{name}"]["features_hash"]) for name, text in TEXTS.items()
    }


def test_cuts_that_lhotse_wrote_give_the_samples_that_it_loads(tmp_path):
    lhotse = pytest.importorskip("lhotse")
    sounds.write(tmp_path / "a.wav", np.stack([sounds.speech(2, seed=seed) for seed in (1, 2)], axis=1))
    right = lhotse.Recording.from_file(tmp_path / "a.wav").to_cut().to_mono()[1]
    cut = right.truncate(offset=0.30004, duration=1.2345).with_id("kept")
    lhotse.CutSet.from_cuts([cut.pad(duration=3), cut.perturb_volume(2), cut]).to_file(tmp_path / "cuts.jsonl.gz")
    builds.build(tmp_path / "cuts.jsonl.gz", tmp_path / "out", max_rejected=1)
    expected = prep.FrontEnd(prep.Spec.load("whisper-80"))(cut.load_audio()[0])
    assert np.array_equal(prep.Dataset(tmp_path / "out")["kept"].features, expected)
    assert [line["reason"] for line in builds.rejected(tmp_path / "out").values()] == ["unsupported"] * 2
