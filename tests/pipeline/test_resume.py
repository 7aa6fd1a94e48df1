import os
import resource
import shutil
import signal

import psutil
import pytest
from builds import Gate, build, command, files, have_ended, leftovers, rejected, reported, start, wait_for, write_corpus

import prep
from prep.store.folder import Folder
from prep.store.verify import verify

OPTIONS = ["--spec", "whisper-80", "--shard-size", "60kB", "--allow-commands"]


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path / "corpus")


def unbroken(gate, tmp_path):
    gate.open()
    reported("build", gate.listing, "-o", tmp_path / "unbroken", *OPTIONS)
    return files(tmp_path / "unbroken")


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)])
def test_a_stopped_build_resumes_to_the_same_bytes(gate, tmp_path, stop, status):
    out = tmp_path / "out"
    driver = start("build", gate.listing, "-o", out, *OPTIONS, "--workers", 2)
    gate.await_arrival()
    wait_for(lambda: len(os.listdir(out / "stats")) == 4)  # all but the shard that is held back
    assert reported("info", out)["state"] == "running"
    descendants = psutil.Process(driver.pid).children(recursive=True)
    driver.send_signal(stop)
    _, messages = driver.communicate(timeout=30)
    assert driver.returncode == status and "Traceback" not in messages
    wait_for(lambda: have_ended(descendants), 10)

    assert reported("info", out)["state"] == "interrupted"
    assert command("verify", out).returncode == 1
    assert not (out / "data").exists()
    with pytest.raises(prep.PrepError, match="unfinished"):
        prep.Dataset(out)
    assert "n_mels" in command("build", gate.listing, "-o", out, *OPTIONS, "--set", "n_mels=40").stderr

    expected = unbroken(gate, tmp_path)
    assert reported("build", gate.listing, "-o", out, *OPTIONS)["computed"] == 1
    assert files(out) == expected
    assert leftovers(out) == []


def test_a_second_build_is_refused(gate, tmp_path):
    first = start("build", gate.listing, "-o", tmp_path / "out", *OPTIONS)
    gate.await_arrival()
    second = command("build", gate.listing, "-o", tmp_path / "out", *OPTIONS)
    assert second.returncode == 1 and "another build" in second.stderr
    expected = unbroken(gate, tmp_path)
    first.communicate(timeout=60)
    assert files(tmp_path / "out") == expected


def test_the_old_dataset_stays_readable_during_an_update(gate, tmp_path):
    expected, out = unbroken(gate, tmp_path), tmp_path / "unbroken"
    gate.close()
    (gate.listing / "text").write_text("clip-000 new words\n")
    driver = start("build", gate.listing, "-o", out, *OPTIONS, "--workers", 2)
    gate.await_arrival()
    wait_for(lambda: len(os.listdir(out / "stats")) == 6)
    driver.kill()
    driver.communicate()
    assert {name: files(out)[name] for name in expected} == expected
    assert verify(out)[1] == []


def test_a_full_disk_loses_nothing(tmp_path):
    corpus, out = write_corpus(tmp_path / "corpus"), tmp_path / "out"
    arguments = ["build", corpus, *OPTIONS, "-o"]
    reported(*arguments, tmp_path / "unbroken")
    full = command(*arguments, out, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)))
    assert full.returncode == 1 and "cannot write" in full.stderr
    assert reported("info", out)["state"] == "failed"
    assert reported(*arguments, out)["rejected"] == 0
    assert files(out) == files(tmp_path / "unbroken")
    assert leftovers(out) == []


def test_an_update_survives_dying_at_each_step_of_its_commit(tmp_path, monkeypatch):
    corpus, options = write_corpus(tmp_path / "corpus", 6), {"shard_size": "60kB"}
    build(corpus, tmp_path / "old", **options)
    (corpus / "speaker-0/clip-000.txt").write_text("words")
    write_corpus(corpus, 1, first=50)
    steps, fatal_step = [], None

    def counted(real):
        def step(*arguments):
            steps.append(real)
            if len(steps) == fatal_step:
                raise KeyboardInterrupt
            return real(*arguments)

        return step

    for name in ("move", "update", "remove"):
        monkeypatch.setattr(Folder, name, counted(getattr(Folder, name)))
    build(corpus, shutil.copytree(tmp_path / "old", tmp_path / "unbroken"), **options)
    assert len(steps) > 8
    for step in range(1, len(steps) + 1):
        out = shutil.copytree(tmp_path / "old", tmp_path / f"broken-{step}")
        steps, fatal_step = [], step
        with pytest.raises(KeyboardInterrupt):
            build(corpus, out, **options)
        assert len(list(prep.Dataset(out))) in (6, 7)
        fatal_step = None
        build(corpus, out, **options)
        assert files(out) == files(tmp_path / "unbroken")
        assert leftovers(out) == []


def poisoned(tmp_path, poison):
    """Four clips in one part. The third runs `poison` as a child of the process that decodes."""
    paths = sorted(write_corpus(tmp_path / "corpus", 4).rglob("*.wav"))
    lines = [f"{path.stem} {path}\n" for path in paths]
    lines[2] = f"poison {poison}; cat {paths[2]} |\n"
    (tmp_path / "corpus/wav.scp").write_text("".join(lines))
    return tmp_path / "corpus"


@pytest.mark.parametrize(("poison", "reason"), [("kill -SEGV $PPID", "crashed"), ("sleep 60", "timeout")])
def test_poison_is_isolated(tmp_path, poison, reason):
    summary = build(poisoned(tmp_path, poison), tmp_path / "out", allow_commands=True, timeout=2)
    assert summary.stored == 3
    assert {name: line["reason"] for name, line in rejected(tmp_path / "out").items()} == {"poison": reason}
    assert leftovers(tmp_path / "out") == []


def test_a_process_killed_from_outside_is_no_verdict_on_its_clip(tmp_path):
    """The system kills the decoder when memory is short."""
    kill_twice = f"mkdir {tmp_path}/once || mkdir {tmp_path}/twice && kill -KILL $PPID"
    summary = build(poisoned(tmp_path, kill_twice), tmp_path / "out", allow_commands=True)
    assert (summary.stored, summary.rejected) == (4, 0)
    assert (tmp_path / "twice").exists()


def test_compiling_the_kernels_is_not_taken_for_a_hang(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cold"))
    summary = build(write_corpus(tmp_path / "corpus", 4), tmp_path / "out", timeout=1, workers=2, shard_size="30kB")
    assert (summary.stored, summary.rejected) == (4, 0)
    assert list((tmp_path / "cold").rglob("*"))
