import os
import random
import shutil

import pytest
import sounds
from builds import build, files, flip_bit, leftovers, rejected, rows, shards, write_corpus

import prep
from prep.store.verify import verify

SMALL = {"shard_size": "60kB"}


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "corpus", 21)


@pytest.fixture
def out(corpus, tmp_path):
    build(corpus, tmp_path / "out", **SMALL)
    return tmp_path / "out"


def update(corpus, out, **options):
    """Build again, and check the result against a fresh build."""
    summary = build(corpus, out, **SMALL | options)
    fresh = out.with_name("fresh")
    shutil.rmtree(fresh, ignore_errors=True)
    assert summary.dataset_id == build(corpus, fresh, **SMALL | options).dataset_id
    assert (rows(out), rejected(out)) == (rows(fresh), rejected(fresh))
    assert verify(out)[1] == []
    assert leftovers(out) == []
    assert len(os.listdir(out / "stats")) == summary.shards
    return summary


def identities(out):
    return {name: ((out / name).stat().st_ino, (out / name).stat().st_mtime_ns) for name in files(out)}


def test_nothing_changed_writes_nothing(corpus, out):
    before = identities(out)
    assert build(corpus, out, **SMALL).computed == 0
    assert identities(out) == before


def test_only_new_and_changed_audio_is_decoded(corpus, out):
    before = identities(out)
    write_corpus(corpus, 2, first=50)
    sounds.write(corpus / "speaker-0/clip-000.wav", sounds.speech(0.5, 16000, 99))  # as long as before
    (corpus / "speaker-0/clip-003.wav").unlink()
    (corpus / "speaker-2/clip-020.txt").write_text("a transcript")
    (corpus / "speaker-1/clip-001.wav").touch()
    assert update(corpus, out).computed == 3
    untouched = {name for name, _ in before.items() & identities(out).items() if name.startswith("data/")}
    assert len(untouched) == 5


@pytest.mark.parametrize("options", [{}, {"chunk": 0.3, "speed": "0.9,1", "min_duration": 0.22}], ids=["whole", "cut"])
def test_random_edits_reach_the_fresh_dataset(tmp_path, options):
    corpus, out, chance = write_corpus(tmp_path / "corpus", 8), tmp_path / "out", random.Random(1)
    for round_number in range(4):
        for path in chance.sample(sorted(corpus.rglob("*.wav")), 4):
            edit = chance.choice(["remove", "replace", "empty", "label", "unlabel"])
            if edit == "remove":
                path.unlink()
            elif edit == "replace":
                sounds.write(path, sounds.speech(chance.choice([0.25, 0.7]), 16000, chance.randrange(999)))
            elif edit == "empty":
                path.write_bytes(b"")
            elif edit == "label":
                path.with_suffix(".txt").write_text(f"round {round_number}")
            else:
                path.with_suffix(".txt").unlink(missing_ok=True)
        write_corpus(corpus, 1, first=10 + round_number)
        update(corpus, out, prune=True, **options)


def test_gaining_or_losing_a_transcript_decides_the_windows_again(tmp_path):
    corpus, out = write_corpus(tmp_path / "corpus", 2), tmp_path / "out"
    build(corpus, out, chunk=0.3, **SMALL)
    (corpus / "speaker-0/clip-000.txt").write_text("words")
    assert update(corpus, out, chunk=0.3, prune=True).rejected_by_reason == {"too_long": 1}
    (corpus / "speaker-0/clip-000.txt").unlink()
    assert update(corpus, out, chunk=0.3).stored == 4


def test_a_new_column_and_another_split_need_no_decoding(corpus, tmp_path):
    paths = [str(path.relative_to(corpus)) for path in sorted(corpus.rglob("*.wav"))]
    (corpus / "list.csv").write_text("path,split\n" + "".join(f"{path},train\n" for path in paths))
    build(corpus / "list.csv", tmp_path / "out", **SMALL)
    lines = (f"{path},{'train' if number % 5 else 'dev'},{number}\n" for number, path in enumerate(paths))
    (corpus / "list.csv").write_text("path,split,take\n" + "".join(lines))
    summary = update(corpus / "list.csv", tmp_path / "out")
    assert (summary.computed, summary.splits["dev"].clips) == (0, 5)


def test_a_moved_corpus_changes_no_shard(corpus, out, tmp_path):
    before = shards(out)
    assert build(corpus.rename(tmp_path / "elsewhere"), out, **SMALL).computed == 0
    assert shards(out) == before


def test_a_dataset_copied_without_its_work_folder_is_updated(corpus, out):
    shutil.rmtree(out / ".work")
    write_corpus(corpus, 1, first=50)
    assert update(corpus, out).computed == 1


@pytest.mark.parametrize("accident", ["unmounted", "a seventh gone", "emptied files", "other names", "other audio"])
def test_an_update_that_looks_like_an_accident_needs_prune(corpus, out, tmp_path, accident):
    paths = sorted(corpus.rglob("*.wav"))
    if accident == "other names":
        corpus = write_corpus(tmp_path / "other", 21, first=100)
    elif accident == "other audio":
        corpus = write_corpus(tmp_path / "other", 21, seconds=0.6)
    else:
        for path in paths if accident == "unmounted" else paths[:3]:
            path.write_bytes(b"") if accident == "emptied files" else path.unlink()
    before = shards(out)
    with pytest.raises(prep.PrepError, match="--prune"):
        build(corpus, out, **SMALL)
    assert shards(out) == before
    assert len(prep.Dataset(out)) == 21
    assert verify(out)[1] == []
    stored = {"unmounted": 0, "a seventh gone": 18, "emptied files": 18}.get(accident, 21)
    assert build(corpus, out, prune=True, **SMALL).stored == stored
    assert verify(out)[1] == []


def test_dropping_even_a_small_input_needs_prune(corpus, tmp_path):
    inputs = [corpus, write_corpus(tmp_path / "second", 2), write_corpus(tmp_path / "third", 1)]
    build(inputs, tmp_path / "out")
    with pytest.raises(prep.PrepError, match=r"third.*--prune"):
        build(inputs[:2], tmp_path / "out")
    shutil.rmtree(inputs[2])
    with pytest.raises(prep.PrepError, match=r"third.*--prune"):
        build(inputs, tmp_path / "out")
    assert build(inputs[:2], tmp_path / "out", prune=True).stored == 23


def make_unreadable(path):
    """Reading this file from its start fails with EIO, also for root."""
    path.rename(path.with_suffix(".saved"))
    path.symlink_to("/proc/self/mem")


def make_readable(path):
    path.with_suffix(".saved").replace(path)


needs_proc = pytest.mark.skipif(not os.path.exists("/proc/self/mem"), reason="needs Linux's /proc")


@needs_proc
def test_an_io_error_removes_no_row_and_is_tried_again(corpus, out, caplog):
    path, before = corpus / "speaker-0/clip-000.wav", rows(out)
    sounds.write(path, sounds.speech(0.7, 16000, 99))
    make_unreadable(path)
    summary = build(corpus, out, **SMALL)
    assert (summary.rejected, rows(out)) == (0, before)
    assert "speaker-0/clip-000" in caplog.text
    with pytest.raises(prep.PrepError, match="cannot be read"):
        build(corpus, out, speed="1,1.1", **SMALL)
    make_readable(path)
    assert update(corpus, out).computed == 1


def test_only_clips_that_failed_for_a_passing_cause_are_tried_again(corpus, tmp_path):
    """A shard of failures must not count as done."""
    paths, flag = sorted(corpus.rglob("*.wav")), tmp_path / "service-is-up"
    lines = [f"{path.stem} {path}\n" for path in paths[1:]] + [f"fetched test -e {flag} && cat {paths[0]} |\n"]
    (corpus / "wav.scp").write_text("".join(lines))
    assert build(corpus, tmp_path / "out", allow_commands=True, **SMALL).rejected_by_reason == {"command_failed": 1}
    flag.touch()
    summary = update(corpus, tmp_path / "out", allow_commands=True)
    assert (summary.computed, summary.rejected) == (1, 0)
    sounds.write(paths[0], sounds.speech(0.7, 16000, 99))
    assert update(corpus, tmp_path / "out", allow_commands=True).computed == 1


@pytest.mark.parametrize("damage", ["flipped", "cut", "deleted", "statistics"])
def test_a_damaged_shard_is_rebuilt(corpus, out, damage):
    before, path = files(out), sorted((out / "data").iterdir())[2]
    if damage == "flipped":
        flip_bit(path)
    elif damage == "cut":
        os.truncate(path, 1000)
    elif damage == "deleted":
        path.unlink()
    else:
        flip_bit(out / "stats" / f"{path.stem}.json")
    (fault,) = verify(out)[1]
    assert path.stem in fault.file
    assert build(corpus, out, **SMALL).computed == 3
    assert files(out) == before
    assert leftovers(out) == []


@pytest.mark.parametrize("file_format", ["parquet", "arrow"])
def test_unnoticed_damage_is_never_copied_into_a_new_shard(corpus, tmp_path, file_format):
    build(corpus, tmp_path / "out", format=file_format, **SMALL)
    flip_bit(sorted((tmp_path / "out/data").iterdir())[0])
    (corpus / "speaker-0/clip-000.txt").write_text("words")
    assert update(corpus, tmp_path / "out", format=file_format).computed == 3


def test_an_owners_text_in_the_card_survives(corpus, out):
    with (out / "README.md").open("a") as card:
        card.write("Recorded in the autumn.\n")
    write_corpus(corpus, 1, first=50)
    build(corpus, out, **SMALL)
    text = (out / "README.md").read_text()
    assert "22 clips" in text and text.endswith("Recorded in the autumn.\n")
