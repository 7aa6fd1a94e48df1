import shutil

import builds
import pytest

import prep
from prep.locations import locate
from prep.store.export.cmvn import export_cmvn
from prep.store.export.kaldi import export_kaldi
from prep.store.export.lhotse import export_lhotse
from prep.store.export.target import staged_folder

folder_exports = pytest.mark.parametrize("export", [export_kaldi, export_lhotse])
all_exports = pytest.mark.parametrize("export", [export_cmvn, export_kaldi, export_lhotse])


@folder_exports
def test_an_untouched_export_is_replaced_whole(split_dataset, tmp_path, export):
    export(split_dataset, tmp_path / "x", ["dev"])
    alone = builds.files(tmp_path / "x")
    export(split_dataset, tmp_path / "x")
    assert builds.files(tmp_path / "x").keys() > {name for name in alone if "." in name}
    export(split_dataset, tmp_path / "x", ["dev"])
    assert builds.files(tmp_path / "x") | {"melprep-export.json": b""} == alone | {"melprep-export.json": b""}


@pytest.mark.parametrize("name", ["dev/cmvn.scp", "dev/text", "notes"])
def test_an_export_that_its_owner_has_worked_in_is_kept(split_dataset, tmp_path, name):
    export_kaldi(split_dataset, tmp_path)
    (tmp_path / name).write_text("mine\n")
    before = builds.files(tmp_path)
    with pytest.raises(prep.UsageError, match="added or changed"):
        export_kaldi(split_dataset, tmp_path)
    assert builds.files(tmp_path) == before


@all_exports
def test_nothing_else_is_written_over(split_dataset, tmp_path, export):
    (tmp_path / "text").write_text("mine\n")
    before = builds.files(split_dataset)
    inside = [split_dataset / name for name in ("", "manifest.json", "data/new", "stats/new")]
    for target in (tmp_path, tmp_path / "text", *inside, "memory://x", ""):
        with pytest.raises(prep.UsageError):
            export(split_dataset, target)
    assert builds.files(tmp_path) == {"text": b"mine\n"} and builds.files(split_dataset) == before


@folder_exports
def test_a_failure_leaves_nothing_new_and_the_old_export_whole(split_dataset, tmp_path, export):
    damaged = shutil.copytree(split_dataset, tmp_path / "damaged")
    builds.flip_bit(max((damaged / "data").iterdir()), 0.3)
    export(split_dataset, tmp_path / "old")
    before = builds.files(tmp_path / "old")
    for name in ("old", "new"):
        with pytest.raises(prep.PrepError, match="damaged"):
            export(damaged, tmp_path / name)
    assert builds.files(tmp_path / "old") == before and not (tmp_path / "new").exists()


def test_an_unfinished_export_shows_nothing_and_admits_no_second(split_dataset, tmp_path):
    with staged_folder(tmp_path / "x", prep.Dataset(split_dataset).manifest, "feats.scp") as staging:
        (staging / "feats.scp").write_text("half")
        assert not list((tmp_path / "x").glob("[!.]*"))
        result = builds.command("export", "kaldi", split_dataset, "-o", tmp_path / "x")
        assert result.returncode == 1 and "another export is writing" in result.stderr
        shutil.copytree(tmp_path / "x", tmp_path / "killed")
    export_lhotse(split_dataset, tmp_path / "killed")
    assert (tmp_path / "killed/cuts.jsonl.gz").exists() and not list((tmp_path / "killed").rglob("feats.scp"))


@all_exports
def test_a_dataset_without_clips_is_refused(tmp_path, export):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/empty.wav").touch()
    builds.build(tmp_path / "in", tmp_path / "out", max_rejected=1)
    with pytest.raises(prep.PrepError, match="no clips"):
        export(tmp_path / "out", tmp_path / "x")
    assert not (tmp_path / "x").exists()


@all_exports
def test_a_dataset_in_object_storage_gives_the_same_files(split_dataset, tmp_path, export):
    remote = locate(f"memory://{tmp_path.name}")
    for name, content in builds.files(split_dataset).items():
        (remote / name).write_bytes(content)
    results = []
    for source in (split_dataset, str(remote)):
        export(source, tmp_path / "x")
        results.append({name: content for name, content in builds.files(tmp_path).items() if "melprep-" not in name})
    assert results[0] == results[1] != {}
