import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import sounds
from builds import BIN, command, flip_bit, reported, rows, shards, write_corpus

import prep

JOBS = Path(__file__).parents[2] / "jobs"


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "corpus", 6)


@pytest.fixture
def out(corpus, tmp_path):
    reported("build", corpus, "-o", tmp_path / "out", "--spec", "whisper-80")
    return tmp_path / "out"


def test_results_go_to_stdout_and_progress_to_stderr(corpus, tmp_path):
    result = command("build", corpus, "-o", tmp_path / "out", "--spec", "whisper-80", "--set", "n_mels=40", "--json")
    built, info = json.loads(result.stdout), reported("info", tmp_path / "out")
    assert (built["stored"], built["computed"], built["rejected"], built["dims"]) == (6, 6, 0, 40)
    assert built["duration_s"] == pytest.approx(3.15)
    assert info == built | {"computed": 0}
    assert "real time" in result.stderr and "\r" not in result.stderr
    assert built["dataset_id"] in command("info", tmp_path / "out").stdout


def test_a_terminal_gets_a_bar(corpus, tmp_path):
    ours, theirs = pty.openpty()
    subprocess.run(["stty", "cols", "120", "rows", "24"], stdin=theirs, check=True)
    subprocess.run([BIN / "prep", "build", corpus, "-o", tmp_path / "out", "--spec", "whisper-80"], stderr=theirs)
    shown = os.read(ours, 1 << 16).decode()
    assert "100%|" in shown and "0 rejected" in shown and "left" in shown


def test_too_many_rejects_give_status_3(corpus, tmp_path):
    (corpus / "empty.wav").touch()
    arguments = ["build", corpus, "-o", tmp_path / "out", "--spec", "whisper-80"]
    assert reported(*arguments, status=3)["stored"] == 6
    assert reported(*arguments, "--max-rejected", "0.2")["rejected"] == 1
    assert reported("verify", tmp_path / "out")["ok"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("corpus -o out", "--spec"),
        ("corpus --spec whisper-80", "-o"),
        ("nowhere -o out --spec whisper-80", "nowhere"),
        ("corpus -o out --spec wisper-80", "whisper-80"),
        ("corpus -o corpus --spec whisper-80", "also an input"),
        ("corpus -o out --spec whisper-80 --set n_mel=3", "n_mels"),
        ("corpus -o out --spec whisper-80 --format csv", "parquet or arrow"),
        ("corpus -o out --spec whisper-80 --shard-size big", "256MB"),
        ("corpus -o out --spec whisper-80 --shard-size 256", "unit"),
        ("corpus -o out --spec whisper-80 --workers 0", "workers"),
        ("corpus -o out --spec whisper-80 --chunk ten", "chunk"),
        ("corpus -o out --spec whisper-80 --chunk nan", "chunk"),
        ("corpus -o out --spec whisper-80 --chunk 5 --overlap 5", "overlap"),
        ("corpus -o out --spec whisper-80-30s --chunk 31", "--chunk 30"),
        ("corpus -o out --spec whisper-80 --max-rejected 5", "0.05"),
        ("corpus -o out --spec whisper-80 --speed 9", "0.9"),
        ("corpus -o out --spec whisper-80 --wokers 2", "--workers"),
        ("--job nothing.toml", "nothing.toml"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(corpus, tmp_path, arguments, words):
    result = command("build", *arguments.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
    assert words in result.stderr
    assert not (tmp_path / "out").exists()


def test_help_loads_no_heavy_library():
    code = "import sys; from prep.cli.main import prep; prep(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "prep.cli.build" in loaded
    assert not {"numpy", "numba", "pyarrow", "av", "dask", "distributed"} & set(loaded)


def test_a_job_file_works_from_any_folder_as_people_save_it(corpus, tmp_path):
    (tmp_path / "small.toml").write_text('extends = "whisper-80"\nn_mels = 40\n')
    job = 'Inputs = "corpus"\n\nOUT = "out"\nspec = "small.toml"\nshard-size = "30 kb"\nformat = "Arrow"\n'
    (tmp_path / "job.toml").write_text(job + "[set]\nhop_samples = 320\n", "utf-8-sig", newline="\r\n")
    summary = reported("build", "--job", tmp_path / "job.toml", "--set", "n_mels=20", cwd="/")
    assert (summary["format"], summary["dims"], summary["stored"]) == ("arrow", 20, 6)
    assert rows(tmp_path / "out")["speaker-0/clip-000"]["num_frames"] == 25


def test_a_mistyped_key_in_a_job_file_is_named(tmp_path):
    (tmp_path / "job.toml").write_text('inputs = ["a"]\nout = "b"\nspec = "whisper-80"\nchunks = 30\n')
    result = command("build", "--job", tmp_path / "job.toml")
    assert result.returncode == 2 and "did you mean 'chunk'" in result.stderr


def test_the_demo(tmp_path):
    assert reported("build", "--job", JOBS / "demo.toml", "-o", tmp_path)["stored"] == 4
    assert rows(tmp_path)["kettle"]["text"] == "Put the kettle on, please."


def test_verify_names_the_damaged_shard(out):
    (path,) = (out / "data").iterdir()
    flip_bit(path)
    result = command("verify", out)
    assert result.returncode == 1 and path.name in result.stdout


def test_recompute_finds_a_changed_source_wherever_the_corpus_is(corpus, out, tmp_path):
    assert reported("verify", out, "--recompute", 4)["recomputed"] == 4
    moved = corpus.rename(tmp_path / "moved")
    assert "--input" in command("verify", out, "--recompute", 4).stderr
    sounds.write(moved / "speaker-0/clip-000.wav", sounds.speech(0.5, 16000, 99))
    (moved / "speaker-1/clip-001.wav").unlink()
    changed, gone = reported("verify", out, "--recompute", 99, "--input", moved, status=1)["faults"]
    assert changed["file"] == "speaker-0/clip-000.wav" and "cause: source" in changed["problem"]
    assert gone["file"] == "speaker-1/clip-001.wav"


def test_a_manifest_rebuilds_its_dataset(corpus, tmp_path):
    options = [
        "--spec",
        "kaldi-fbank-80",
        "--set",
        "n_mels=30",
        "--chunk",
        "0.3",
        "--dtype",
        "float16",
        "--speed",
        "0.9,1",
    ]
    reported("build", corpus, "-o", tmp_path / "out", *options)
    manifest = shutil.copy(tmp_path / "out/manifest.json", tmp_path / "kept.json")
    moved = corpus.rename(tmp_path / "moved")
    assert reported("build", moved, "--from-manifest", manifest, "-o", tmp_path / "new")["comparison"]["same"]
    assert shards(tmp_path / "new") == shards(tmp_path / "out")


def test_a_rebuild_says_which_clips_differ_and_why(corpus, out, tmp_path):
    sounds.write(corpus / "speaker-0/clip-000.wav", sounds.speech(0.5, 16000, 99))
    (corpus / "speaker-1/clip-001.txt").write_text("words")
    (corpus / "speaker-2/clip-002.wav").rename(corpus / "renamed.wav")
    rebuilt = reported("build", "--from-manifest", out / "manifest.json", "-o", tmp_path / "new", status=1)
    assert {clip["id"]: clip["cause"] for clip in rebuilt["comparison"]["clips"]} == {
        "speaker-0/clip-000": "source",
        "speaker-1/clip-001": "labels",
        "speaker-2/clip-002": "removed",
        "renamed": "added",
    }
    assert reported("diff", out, tmp_path / "new", status=1) == rebuilt["comparison"]
    assert "source: 1 clips: speaker-0/clip-000" in command("diff", out, tmp_path / "new").stdout


@pytest.mark.parametrize(
    ("options", "cause", "setting"),
    [
        (["--set", "n_mels=40"], "spec", "spec.n_mels"),
        (["--set", "sample_rate=8000"], "spec", "spec.sample_rate"),
        (["--dtype", "float16"], "storage", "storage.dtype"),
    ],
)
def test_diff_blames_the_setting(corpus, out, tmp_path, options, cause, setting):
    reported("build", corpus, "-o", tmp_path / "other", "--spec", "whisper-80", *options)
    comparison = reported("diff", out, tmp_path / "other", status=1)
    assert (comparison["causes"], list(comparison["settings"])) == ({cause: 6}, [setting])


def test_folders_whose_names_are_not_utf_8(tmp_path):
    home = tmp_path / os.fsdecode(b"caf\xe9")
    corpus, out = write_corpus(home / "audio", 3), home / home.name
    (home / "list.txt").write_text("speaker-0/clip-000.wav\n")
    assert reported("build", home / "list.txt", "--audio-root", corpus, "-o", home / "one", "--spec", "whisper-80")
    assert reported("build", corpus, "-o", out, "--spec", "whisper-80", "--dry-run")
    assert [reported("build", corpus, "-o", out, "--spec", "whisper-80")["computed"] for _ in range(2)] == [3, 0]
    assert prep.Dataset(out).manifest.inputs[0].location.endswith("caf\\xe9/audio")
    reported("verify", out, "--recompute", 1, "--input", corpus)
    reported("diff", out, home / "one", status=1)
    reported("report", out, "-o", home / "report.html")
    reported("export", "cmvn", out, "-o", home / "cmvn.ark")
