import json
import shutil

import builds
import labelled
import numpy as np
import pytest

import prep
from prep.store.export.cmvn import export_cmvn


def frames_of(out, split=None):
    return np.concatenate([clip.features for clip in prep.Dataset(out, split)]).astype(np.float64)


def read_kaldi(path):
    matrix = pytest.importorskip("kaldiio").load_mat(str(path))
    assert matrix.dtype == np.float64 and matrix[1, -1] == 0
    return matrix[0, -1], matrix[0, :-1], matrix[1, :-1]


def read_wenet(path):
    stats = json.loads(path.read_text())
    return stats["frame_num"], stats["mean_stat"], stats["var_stat"]


def read_espnet(path):
    with np.load(path) as stats:
        return stats["count"], stats["sum"], stats["sum_square"]


@pytest.mark.parametrize(("name", "read"), [("cmvn", read_kaldi), ("c.JSON", read_wenet), ("c.npz", read_espnet)])
def test_the_sums_are_those_of_the_training_frames(split_dataset, tmp_path, name, read):
    result = export_cmvn(split_dataset, tmp_path / name)
    frames = frames_of(split_dataset, ["train-a", "train-b"])
    count, sums, squares = read(tmp_path / name)
    assert (result.splits, result.clips, result.frames, count) == (["train-a", "train-b"], 7, len(frames), len(frames))
    np.testing.assert_allclose(sums, frames.sum(axis=0), rtol=1e-12)
    np.testing.assert_allclose(squares, np.square(frames).sum(axis=0), rtol=1e-12)


@pytest.mark.parametrize("format", ["kaldi", "wenet", "espnet"])
def test_a_spec_takes_the_file(split_dataset, tmp_path, format):
    result = builds.reported(
        "export", "cmvn", split_dataset, "-o", tmp_path / "c", "--format", format, "--split", "dev"
    )
    spec, frames = (
        prep.Spec.load("kaldi-fbank-80").override([f"cmvn={tmp_path / 'c'}"]),
        frames_of(split_dataset, "dev"),
    )
    assert (result["format"], result["splits"]) == (f"{format} cmvn", ["dev"])
    np.testing.assert_allclose(spec.cmvn_shift, -frames.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(spec.cmvn_scale, 1 / frames.std(axis=0), rtol=1e-6)


def test_a_build_with_the_file_has_zero_mean_and_unit_variance(split_dataset, tmp_path):
    export_cmvn(split_dataset, tmp_path / "cmvn.ark")
    builds.build(
        split_dataset.parent / "list.jsonl", tmp_path / "out", "kaldi-fbank-80", set=[f"cmvn={tmp_path}/cmvn.ark"]
    )
    frames = frames_of(tmp_path / "out", ["train-a", "train-b"])
    np.testing.assert_allclose(frames.mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(frames.std(axis=0), 1, atol=1e-5)


def test_no_shard_is_read(split_dataset, tmp_path):
    shutil.copytree(split_dataset, tmp_path / "out", ignore=shutil.ignore_patterns("data"))
    export_cmvn(split_dataset, tmp_path / "a")
    export_cmvn(tmp_path / "out", tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_the_padding_of_compact_rows_is_not_counted(compact_dataset, tmp_path):
    result = export_cmvn(compact_dataset, tmp_path / "c.json")
    real = np.concatenate([clip.features[: clip.num_frames] for clip in prep.Dataset(compact_dataset)])
    count, sums, _ = read_wenet(tmp_path / "c.json")
    assert count == len(real) < 200 and "not the padding" in result.notes[0]
    np.testing.assert_allclose(sums, real.sum(axis=0, dtype=np.float64), atol=1e-9)


def test_without_a_training_split_one_must_be_named(tmp_path):
    out = labelled.build(tmp_path, [{"split": "dev"}, {"split": "test"}])
    for options, message in [((), "give --split one of 'dev', 'test'"), (("--split", "Dev"), "has no split 'Dev'")]:
        result = builds.command("export", "cmvn", out, "-o", tmp_path / "c", *options)
        assert result.returncode == 2 and message in result.stderr and not (tmp_path / "c").exists()


def test_other_statistics_are_not_overwritten(split_dataset, tmp_path):
    export_cmvn(split_dataset, tmp_path / "c")
    export_cmvn(split_dataset, tmp_path / "c")
    before = (tmp_path / "c").read_bytes()
    with pytest.raises(prep.UsageError, match="already holds something else"):
        export_cmvn(split_dataset, tmp_path / "c", ["dev"])
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
