import io
import json
import struct

import numpy as np
import pytest
import sounds

import prep
from prep.errors import UsageError
from prep.frontend import FrontEnd
from prep.spec import Spec

SPEC = Spec.load("numpy-fbank")  # its band 2 is constant
SPEECH = sounds.speech(3)


@pytest.fixture(scope="module")
def matrix():
    """Kaldi's statistics of SPEECH."""
    frames = FrontEnd(SPEC)(SPEECH).astype(np.float64)
    return np.array([[*frames.sum(axis=0), len(frames)], [*(frames**2).sum(axis=0), 0]])


def words(row):
    return " ".join(f"{value:.7g}" for value in row)


def kaldi_text(matrix):
    return f" [\n  {words(matrix[0])} \n  {words(matrix[1])} ]\n".encode()


def kaldi_binary(matrix):
    return b"\0BDM " + struct.pack("<bibi", 4, 2, 4, matrix.shape[1]) + matrix.astype("<f8").tobytes()


def kaldi_archive(matrix):
    return b"global \0BFM " + struct.pack("<bibi", 4, 2, 4, matrix.shape[1]) + matrix.astype("<f4").tobytes()


def wenet(matrix):
    stats = {"mean_stat": matrix[0, :-1].tolist(), "var_stat": matrix[1, :-1].tolist(), "frame_num": int(matrix[0, -1])}
    return json.dumps(stats, indent=1).replace("\n", "\r\n").encode("utf-8-sig")


def espnet(matrix):
    np.savez(file := io.BytesIO(), count=int(matrix[0, -1]), sum=matrix[0, :-1], sum_square=matrix[1, :-1])
    return file.getvalue()


def funasr(matrix):
    mean, square = matrix[:, :-1] / matrix[0, -1]
    scale = np.maximum(square - mean**2, 1e-3) ** -0.5
    return (
        "<Nnet>\n<Splice> 80 80\n[ 0 ]\n"
        f"<AddShift> 80 80\n<LearnRateCoef> 0 [ {words(-mean)} ]\n"
        f"<Rescale> 80 80\n<LearnRateCoef> 0 [ {words(scale)} ]\n"
        "</Nnet>\n"
    ).encode()


def assert_standardised(features):
    np.testing.assert_allclose(features.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(features.std(axis=0), np.arange(80) != 2, atol=1e-3)


@pytest.mark.parametrize("form", [kaldi_text, kaldi_binary, kaldi_archive, wenet, espnet, funasr])
def test_statistics_are_frozen_into_the_spec(form, matrix, tmp_path):
    (tmp_path / "stats").write_bytes(form(matrix))
    (tmp_path / "mine.toml").write_text('extends = "numpy-fbank"\ncmvn = "stats"')
    spec = Spec.load(tmp_path / "mine.toml")
    assert spec == SPEC.override([f"cmvn={tmp_path / 'stats'}"])
    (tmp_path / "stats").unlink()
    assert_standardised(FrontEnd(Spec.from_dict(spec.to_dict()))(SPEECH))
    assert spec.cmvn_scale[2] < 100
    assert spec.override(["cmvn=none"]) == spec.replace(cmvn=None) == SPEC


@pytest.mark.parametrize("text", [False, True])
def test_a_matrix_that_kaldiio_wrote(text, matrix, tmp_path):
    pytest.importorskip("kaldiio").save_ark(str(tmp_path / "cmvn.ark"), {"global": matrix}, text=text)
    assert_standardised(FrontEnd(SPEC.replace(cmvn=tmp_path / "cmvn.ark"))(SPEECH))


def test_a_dataset_gives_the_statistics_of_its_training_splits(tmp_path):
    clips = {"train-a": SPEECH, "train-b": sounds.speech(2, seed=1) // 9, "test": sounds.speech(2, seed=2) * 2}
    for split, samples in clips.items():
        (tmp_path / "audio" / split).mkdir(parents=True)
        sounds.write(tmp_path / "audio" / split / "clip.wav", samples)
    prep.build(tmp_path / "audio", tmp_path / "out", spec=SPEC)
    front_end = FrontEnd(SPEC.replace(cmvn=tmp_path / "out"))
    assert_standardised(np.concatenate([front_end(clips["train-a"]), front_end(clips["train-b"])]))
    with pytest.raises(UsageError, match="made with another window"):
        SPEC.replace(window="hann", cmvn=tmp_path / "out")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "Kaldi's 2-row matrix"),
        (b"\xff\xfe\0\1", "Kaldi's 2-row matrix"),
        (b'{"mean": [1]}', "WeNet's JSON"),
        (b"<AddShift> [ 1 ]", "am.mvn"),
        (b"[ 1 2 3\n 4 5 6 ]", "2-row matrix"),
        (kaldi_binary(np.ones((2, 81)))[:-3], "2-row matrix"),
        (espnet(np.ones((2, 81)))[:-30], "ESPnet's npz"),
        (b"[ 1 2 0\n 4 5 0 ]", "no frames"),
        (b"a [ 1 2\n 4 0 ]\nb [ 1 2\n 4 0 ]", "matrix-sum"),
        (b"[ 1 2 3\n 4 5 0 ]", "hold 2 and 2 values.* 80 dimensions"),
        (b"[ nan 2 3\n 4 5 0 ]", "finite"),
        (b"[ 1 2 3\n nan 5 0 ]", "finite"),
    ],
    ids=range(13),
)
def test_bad_statistics_name_the_cause(content, message, tmp_path):
    if content is not None:
        (tmp_path / "stats").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        SPEC.replace(cmvn=tmp_path / "stats")
