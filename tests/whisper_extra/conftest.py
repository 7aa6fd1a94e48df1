import shutil
from pathlib import Path

import pytest
from builds import build
from whisper_oracle import TINY

from prep.whisper import describe

DEMO = Path(__file__).parents[2] / "jobs/demo"


@pytest.fixture(scope="session")
def tiny():
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    return describe(TINY)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's four clips under the model's own front end."""
    out = tmp_path_factory.mktemp("demo") / "out"
    build(DEMO, out, spec="whisper-80-30s")
    return out


@pytest.fixture(scope="session")
def saved_toy(tiny, tmp_path_factory):
    """A very small Whisper with random weights and 128 bands, as `save_pretrained` leaves it."""
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("toy")
    sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 8}
    sizes = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()}
    config = transformers.WhisperConfig(d_model=8, num_mel_bins=128, max_target_positions=16, **sizes)
    torch.manual_seed(0)
    transformers.WhisperForConditionalGeneration(config).save_pretrained(folder)
    transformers.WhisperFeatureExtractor(feature_size=128).save_pretrained(folder)
    return folder


@pytest.fixture
def toy(saved_toy, tmp_path):
    return shutil.copytree(saved_toy, tmp_path / "toy")
