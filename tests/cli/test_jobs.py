"""The files in jobs/, on small corpora of the same shape."""

import runpy
import shutil
from pathlib import Path

import pytest
import sounds
import yaml
from builds import reported, rows

JOBS = Path(__file__).parents[2] / "jobs"


def write(path, rate):
    path.parent.mkdir(parents=True, exist_ok=True)
    sounds.write(path, sounds.speech(1, rate, 0), rate)


def run(name, tmp_path):
    reported("build", "--job", shutil.copy(JOBS / f"{name}.toml", tmp_path))
    (manifest,) = tmp_path.glob("*/manifest.json")
    return {name: (row["split"], row["speaker"], row["text"]) for name, row in rows(manifest.parent).items()}


def test_librispeech(tmp_path):
    for subset, speaker in [("train-clean-100", 19), ("dev-other", 116)]:
        chapter = tmp_path / f"LibriSpeech/{subset}/{speaker}/7"
        write(chapter / f"{speaker}-7-0000.flac", 16000)
        (chapter / f"{speaker}-7.trans.txt").write_text(f"{speaker}-7-0000 GOOD DAY\n")
    assert run("librispeech", tmp_path) == {
        "train-clean-100/19/7/19-7-0000": ("train-clean-100", "19", "GOOD DAY"),
        "dev-other/116/7/116-7-0000": ("dev-other", "116", "GOOD DAY"),
    }


def test_common_voice(tmp_path):
    root, header = tmp_path / "cv-corpus/en", "client_id\tpath\tsentence\tup_votes\n"
    lines = {split: f'anon\t{split}_1.mp3\t"Good day\t2\n' for split in ("train", "dev", "test")}
    for split, line in lines.items():
        write(root / f"clips/{split}_1.mp3", 48000)
        (root / f"{split}.tsv").write_text(header + line)
    (root / "validated.tsv").write_text(header + "".join(lines.values()))
    assert run("common-voice", tmp_path) == {f"{split}_1": (split, "anon", '"Good day') for split in lines}


def test_ljspeech(tmp_path):
    write(tmp_path / "LJSpeech-1.1/wavs/LJ001-0001.wav", 22050)
    (tmp_path / "LJSpeech-1.1/metadata.csv").write_text("LJ001-0001|In 1450|In fourteen fifty\n")
    assert run("ljspeech", tmp_path) == {"LJ001-0001": (None, None, "In 1450")}


def test_the_slurm_example_writes_a_batch_script():
    pytest.importorskip("dask_jobqueue")
    with runpy.run_path(JOBS / "slurm.py")["start_cluster"](host="127.0.0.1") as cluster:
        script = cluster.job_script()
    assert "--cpus-per-task=32" in script and "--nthreads 32" in script


def test_the_kubernetes_example_parses():
    kinds = [document["kind"] for document in yaml.safe_load_all((JOBS / "kubernetes.yaml").read_text())]
    assert kinds == ["Service", "NetworkPolicy", "Deployment", "Deployment", "Job"]
