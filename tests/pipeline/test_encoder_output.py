import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from builds import build, command, reported

import prep

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

MODEL = "openai/whisper-tiny"
DEMO = Path(__file__).parents[2] / "jobs/demo"


@pytest.fixture(scope="module")
def expected():
    """The encoder's output for one clip, by transformers alone."""
    samples = prep.load_audio(DEMO / "kettle.wav", prep.Spec.load("whisper-80"))
    inputs = transformers.WhisperFeatureExtractor.from_pretrained(MODEL)(
        samples, sampling_rate=16000, return_tensors="pt"
    )
    with torch.no_grad():
        return (
            transformers.WhisperModel.from_pretrained(MODEL).encoder(inputs.input_features).last_hidden_state[0].numpy()
        )


def test_the_real_positions_are_stored_outside_the_id_and_kept_by_an_update(expected, tmp_path):
    corpus, out = shutil.copytree(DEMO, tmp_path / "corpus"), tmp_path / "out"
    summary = build(corpus, out, "whisper-80-30s", encoder=MODEL, keep_audio=True)
    assert summary.dataset_id == build(corpus, tmp_path / "plain", "whisper-80-30s").dataset_id
    clip = prep.Dataset(out)["kettle"]
    assert clip.encoder_output.shape == (-(-clip.num_frames // 2), 384)
    np.testing.assert_allclose(clip.encoder_output, expected[: len(clip.encoder_output)], atol=2e-3)
    assert len(json.loads((out / "manifest.json").read_text())["storage"]["encoder"]["revision"]) == 40
    assert reported("verify", out, "--recompute", 1)["ok"]

    before = clip.encoder_output
    (corpus / "kettle.txt").write_text("other words")
    assert build(corpus, out, "whisper-80-30s", encoder=MODEL, keep_audio=True).computed == 0
    np.testing.assert_array_equal(prep.Dataset(out)["kettle"].encoder_output, before)
    with pytest.raises(prep.UsageError, match="encoder is openai/whisper-tiny@"):
        build(corpus, out, "whisper-80-30s", keep_audio=True)


def test_a_whole_window_is_stored_with_the_padding_and_rebuilt_from_the_manifest(expected, tmp_path):
    options = ["--spec", "whisper-80-30s", "--encoder", MODEL, "--store-padding", "--format", "arrow"]
    reported("build", DEMO / "kettle.wav", "-o", tmp_path / "out", *options)
    assert reported("build", "--from-manifest", tmp_path / "out", "-o", tmp_path / "again")["comparison"]["same"]
    np.testing.assert_allclose(prep.Dataset(tmp_path / "again")[0].encoder_output, expected, atol=2e-3)


def test_another_spec_than_the_models_is_refused(tmp_path):
    result = command("build", DEMO, "-o", tmp_path / "out", "--spec", "whisper-128-30s", "--encoder", MODEL)
    assert result.returncode == 2 and "--spec whisper-80-30s" in result.stderr
    assert not (tmp_path / "out").exists()
