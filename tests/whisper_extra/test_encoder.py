import json
import pickle
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import msgspec
import numpy as np
import pytest
import sounds
from builds import command
from whisper_oracle import TINY

import prep
from prep.whisper import Encoder, ModelInfo, Transcriber, describe


def python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=300)


def edit_config(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def edit_weights(folder, change):
    from safetensors.torch import load, save_file

    path = folder / "model.safetensors"
    save_file(change(load(path.read_bytes())), path, {"format": "pt"})


def test_a_model_on_the_hub_is_pinned_to_its_commit(tiny):
    assert (tiny.name, tiny.d_model, tiny.spec) == (TINY, 384, prep.Spec.load("whisper-80-30s"))
    assert re.fullmatch("[0-9a-f]{40}", tiny.revision)
    assert describe(TINY, tiny.revision) == tiny
    assert pickle.loads(pickle.dumps(tiny)) == msgspec.json.decode(msgspec.json.encode(tiny), type=ModelInfo) == tiny


def test_describing_imports_no_torch_and_encoding_prints_nothing(tiny):
    result = python(
        "import sys, numpy; from prep.whisper import Encoder, describe; info = describe(sys.argv[1]);"
        "print('torch' in sys.modules, Encoder(info)(numpy.zeros((1, 3000, 80), 'float32')).shape)",
        TINY,
    )
    assert (result.stdout, result.stderr) == ("False (1, 1500, 384)\n", "")


def test_without_the_extra_one_line_says_what_to_install(demo):
    script = "import sys; sys.modules['torch'] = None; from prep.cli.main import main; main()"
    result = python(script, "wer", demo, "--model", TINY)
    assert result.returncode == 2
    assert result.stderr == "Error: Whisper needs the whisper extra: pip install torch transformers\n"


def test_the_encoder_agrees_with_transformers_from_audio(tiny):
    import torch
    from transformers import WhisperFeatureExtractor, WhisperModel

    clips = [sounds.speech(seconds, 16000, seed) for seed, seconds in enumerate([1.3, 30])]
    features = np.stack([prep.FrontEnd(tiny.spec)(clip) for clip in clips])
    features.flags.writeable = False
    ours = Encoder(tiny)(features)
    audio = [clip / np.float32(32768) for clip in clips]
    inputs = WhisperFeatureExtractor.from_pretrained(TINY)(audio, sampling_rate=16000, return_tensors="pt")
    with torch.no_grad():
        theirs = WhisperModel.from_pretrained(TINY).encoder(inputs.input_features).last_hidden_state.numpy()
    assert (ours.shape, ours.dtype) == ((2, 1500, 384), np.float32)
    error = np.abs(ours - theirs)
    assert error.max() < 3e-3 and error.mean() < 1e-5  # the values have a deviation of 1.4


def test_another_spec_is_refused_with_the_right_preset_and_the_settings(tiny):
    tiny.require_spec(tiny.spec.replace(channel=1))
    with pytest.raises(prep.UsageError, match=r"pad is none, not to-length.*--spec whisper-80-30s"):
        tiny.require_spec(prep.Spec.load("whisper-80"))
    with pytest.raises(prep.UsageError, match=r"preemphasis is 0.97, not 0.0.*--spec whisper-80-30s"):
        tiny.require_spec(tiny.spec.replace(preemphasis=0.97))


def test_only_whisper_presets_are_readable(tiny):
    def is_readable(name):
        try:
            tiny.require_readable(prep.Spec.load(name))
        except prep.UsageError:
            return False
        return True

    readable = set(filter(is_readable, prep.spec.preset_names()))
    assert readable == {"whisper-80", "whisper-80-30s", "whisper-80-transcribe"}


def test_a_local_folder_is_known_by_its_weights(toy, saved_toy, monkeypatch):
    monkeypatch.chdir(toy.parent)
    info = describe("toy")
    assert (Path(info.name), info.d_model, info.spec) == (toy, 8, prep.Spec.load("whisper-128-30s"))
    assert info.revision == describe(str(saved_toy)).revision
    encoder = Encoder(info)
    assert encoder(np.zeros((3, 3000, 128), np.float32)).shape == (3, 1500, 8)
    with pytest.raises(prep.UsageError, match=r"takes \[batch, 3000, 128\], not \[1, 128, 3000\]"):
        encoder(np.zeros((1, 128, 3000), np.float32))

    edit_weights(toy, lambda weights: {name: value * 2 for name, value in weights.items()})
    with pytest.raises(prep.PrepError, match="have changed"):
        Encoder(info)
    with pytest.raises(prep.UsageError, match="not those of revision"):
        describe("toy", info.revision)


def test_the_encoder_needs_all_of_its_own_weights_and_no_others(toy):
    features = np.random.default_rng(0).normal(size=(1, 3000, 128)).astype(np.float32)
    whole = Encoder(describe(str(toy)))(features)
    edit_weights(toy, lambda weights: {k.removeprefix("model."): v for k, v in weights.items() if "decoder" not in k})
    assert np.array_equal(Encoder(describe(str(toy)))(features), whole)
    edit_weights(toy, lambda weights: {name: value for name, value in weights.items() if "conv2" not in name})
    with pytest.raises(prep.PrepError, match="lacks 2 of its weights"):
        Encoder(describe(str(toy)))


def test_a_models_own_code_is_never_run(toy):
    (toy / "own.py").write_text(f"open({str(toy / 'ran')!r}, 'w')")
    classes = dict.fromkeys(("AutoConfig", "AutoModel", "AutoModelForSpeechSeq2Seq"), "own.Own")
    edit_config(toy, auto_map=classes, attn_implementation="none-such", _attn_implementation_internal="none-such")
    assert Encoder(describe(str(toy)))(np.zeros((1, 3000, 128), np.float32)).shape == (1, 1500, 8)
    assert not (toy / "ran").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda toy: toy.rename(toy.with_name("moved")), "neither a folder nor a model"),
        (lambda toy: edit_config(toy, model_type="wav2vec2"), "of type wav2vec2"),
        (lambda toy: edit_config(toy, num_mel_bins=80), "do not fit its config.json"),
        (lambda toy: (toy / "config.json").write_text("{"), "cannot read the config.json"),
        (lambda toy: (toy / "config.json").unlink(), "has no config.json"),
        (lambda toy: (toy / "preprocessor_config.json").unlink(), "has no preprocessor_config.json"),
        (lambda toy: (toy / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda toy: (toy / "model.safetensors").write_bytes(b"cut"), "cannot load"),
        (lambda toy: edit_config(toy, encoder_ffn_dim=16), "cannot load"),
    ],
)
def test_a_bad_model_gets_one_line(toy, spoil, message):
    spoil(toy)
    with pytest.raises(prep.PrepError, match=message) as caught:
        Encoder(describe(str(toy)))
    assert "\n" not in str(caught.value)


def test_a_file_is_not_taken_for_a_name_on_the_hub(toy):
    with pytest.raises(prep.UsageError, match="is a file: give the folder"):
        describe(str(toy / "model.safetensors"))


@pytest.mark.parametrize(("status", "exit_status"), [(401, 2), (403, 2), (404, 2), (400, 1)])
def test_a_hub_that_lacks_the_model_gets_one_line(tiny, demo, tmp_path, status, exit_status):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path), "NO_PROXY": "*"}
        try:
            result = command("wer", demo, "--model", "nobody/nothing", env=settings)
        finally:
            hub.shutdown()
    assert (result.returncode, result.stderr.count("\n")) == (exit_status, 1)
    assert ("neither a folder nor a model" if exit_status == 2 else "cannot fetch") in result.stderr


def test_a_model_without_its_tokenizer_cannot_transcribe(toy):
    with pytest.raises(prep.UsageError, match="has no tokenizer"):
        Transcriber(describe(str(toy)))
