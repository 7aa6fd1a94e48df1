import json
import subprocess
import sys
from pathlib import Path

import pytest
from whisper_oracle import TINY

from prep.analysis.wer import word_error_rate
from prep.whisper import Transcriber, describe

RECIPE = Path(__file__).parents[2] / "examples/finetune_whisper.py"


@pytest.fixture(scope="module")
def tuned(tiny, demo, tmp_path_factory):
    """The model's folder, and the loss at each step. Every step sees the same four clips."""
    out = tmp_path_factory.mktemp("tuned")
    arguments = [sys.executable, RECIPE, demo, out, "--model", TINY, "--steps", "3", "--batch-size", "4"]
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    return out, [float(line.split()[-1]) for line in result.stdout.splitlines()]


def test_the_recipe_learns(tuned):
    losses = tuned[1]
    # Features or labels in a form that the model does not know would start far higher.
    assert len(losses) == 3 and 2 > losses[0] > losses[1] > losses[2]


def test_the_tuned_model_can_be_scored(tiny, demo, tuned):
    result = word_error_rate([demo], str(tuned[0]))
    assert result.revision != tiny.revision and result.datasets[0].wer < 0.25


def test_an_english_only_model_without_a_spelling_table(demo, tuned, tmp_path):
    """`save_pretrained` leaves the table out, and an English-only model has no language tokens."""
    for name in (
        "config.json",
        "model.safetensors",
        "processor_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
    ):
        (tmp_path / name).symlink_to(tuned[0] / name)
    generation = json.loads((tuned[0] / "generation_config.json").read_text())
    del generation["lang_to_id"], generation["task_to_id"]
    generation |= {"is_multilingual": False, "forced_decoder_ids": [[1, 50259], [2, 50359]]}
    (tmp_path / "generation_config.json").write_text(json.dumps(generation))
    info = describe(str(tmp_path))
    assert Transcriber(info).normalizer("en")("Harbour") == "harbor"
    assert word_error_rate([demo], str(tmp_path), limit=1).datasets[0].wer < 0.5
    with pytest.raises(ValueError, match=r"choose from en$"):
        Transcriber(info, "de")
