import json

import numpy as np
import oracles
import pytest

import prep
from prep.errors import UsageError
from prep.frontend.tables import empty_filters
from prep.spec.importers import import_spec

pytestmark = pytest.mark.filterwarnings("ignore:At least one mel")

FAR = {"sampling_rate": 44100, "feature_size": 101, "n_fft": 552, "win_length": 441, "hop_length": 147}
PHONE = {"sampling_rate": 8000, "feature_size": 40, "n_fft": 256, "win_length": 200, "hop_length": 80}
BANDS = np.linspace(1, 2, 101).tolist()

# class: (the preset of its defaults, other settings)
CLASSES = {
    "Whisper": (
        "whisper-80-30s",
        [{"sampling_rate": 44100, "feature_size": 101, "n_fft": 552, "hop_length": 147, "chunk_length": 2}],
    ),
    "Qwen3ASR": (None, [{"feature_size": 101, "n_fft": 552, "min_length": 32000}]),
    "AST": (
        "ast",
        [
            {"sampling_rate": 8000, "num_mel_bins": 40, "max_length": 200, "mean": 1.5, "std": 2},
            {"sampling_rate": 44100, "num_mel_bins": 101, "do_normalize": False},
        ],
    ),
    "Speech2Text": (
        "speech2text",
        [
            {"sampling_rate": 8000, "num_mel_bins": 40, "normalize_vars": False},
            {"sampling_rate": 44100, "num_mel_bins": 101, "do_ceptral_normalize": False},
        ],
    ),
    "SeamlessM4T": ("w2v-bert", [{"sampling_rate": 8000, "num_mel_bins": 40, "stride": 4, "padding_value": 1}]),
    "Parakeet": ("nemo-80", [FAR, PHONE | {"preemphasis": None}]),
    "NemotronAsrStreaming": (None, [FAR]),
    "GraniteSpeech": ("granite-speech", [FAR | {"n_mels": 101}, PHONE | {"n_mels": 40}]),
    "Phi4Multimodal": ("phi4", [FAR | {"mel_min_frequency": 64}, PHONE | {"mel_max_frequency": 3700}]),
    "Gemma4Audio": (
        "gemma4",
        [
            {"sampling_rate": 8000, "feature_size": 40, "max_frequency": 4000, "preemphasis": 0.9, "mel_floor": 1e-5},
            {"sampling_rate": 44100, "feature_size": 101, "frame_length_ms": 12.5, "fft_overdrive": True}
            | {"input_scale_factor": 3.0, "per_bin_mean": BANDS, "per_bin_stddev": [[BANDS]]},
        ],
    ),
    "FunAsrNano": (
        None,
        [{"sampling_rate": 44100, "feature_size": 101, "num_frames_lfr": 4, "stride_lfr": 3, "window": "hanning"}],
    ),
    "Lasr": (None, [FAR]),
}


def extract(extractor, samples):
    """One clip's features, without the masked rows."""
    name, rate = type(extractor).__name__, extractor.sampling_rate
    if name.startswith("Granite"):
        return extractor(samples)["input_features"][0].numpy()
    unpadded = {"padding": True, "return_attention_mask": True} if name.startswith("Qwen") else {}
    batch = extractor([samples], sampling_rate=rate, **unpadded)
    features = np.asarray(next(batch[key] for key in batch if key.endswith(("input_features", "input_values")))[0])
    features = features.T if name.startswith(("Whisper", "Qwen")) else features
    masks = [np.asarray(batch[key][0]) for key in batch if key.endswith("mask")]
    return features[: masks[0].sum()] if masks else features


def assert_agrees(spec, extractor, samples):
    ours, theirs = prep.FrontEnd(spec)(samples), extract(extractor, samples)
    if spec.stack == 4 and spec.stack_edge == "drop":  # its mask keeps a row whose last frame is padding
        theirs = theirs[: len(ours)]
    if spec.normalize == "mean-std":  # of an empty filter it normalises the rounding error, where zero is right
        theirs[:, empty_filters(spec)] = 0
    worst, mean = oracles.errors(ours, theirs)
    gate = oracles.WHISPER if spec.log == "log10" else oracles.NATURAL_LOG
    assert worst < gate.speech_max and mean < gate.speech_mean


@pytest.fixture(scope="module")
def transformers():
    for module in ("torch", "torchaudio", "librosa"):
        pytest.importorskip(module)
    return pytest.importorskip("transformers")


@pytest.mark.parametrize("name", CLASSES)
def test_a_folder_that_transformers_saved(transformers, tmp_path, speech, name):
    extractor = getattr(transformers, f"{name}FeatureExtractor")()
    extractor.save_pretrained(tmp_path)
    spec = import_spec(str(tmp_path)).spec
    assert prep.spec.preset_name(spec) == CLASSES[name][0]
    assert_agrees(spec, extractor, speech(16000))


@pytest.mark.parametrize("name, settings", [(name, each) for name, (_, more) in CLASSES.items() for each in more])
def test_agrees_with_transformers_on_the_same_file(transformers, config, tmp_path, speech, name, settings):
    path = config("preprocessor_config.json", settings | {"feature_extractor_type": f"{name}FeatureExtractor"})
    spec = import_spec(path).spec
    assert_agrees(spec, transformers.AutoFeatureExtractor.from_pretrained(tmp_path), speech(spec.sample_rate))


@pytest.mark.parametrize("model", ["openai/whisper-tiny", "openai/whisper-small"])
def test_whispers_real_configs(model):
    path = pytest.importorskip("huggingface_hub").hf_hub_download(model, "preprocessor_config.json")
    spec, _, notes = import_spec(path)
    assert spec == prep.Spec.load("whisper-80-30s") and not notes


@pytest.mark.parametrize("key", ["feature_extractor", "audio_processor"])
def test_the_processors_config_comes_first(config, tmp_path, key):
    whisper = {"feature_extractor_type": "WhisperFeatureExtractor"}
    config("preprocessor_config.json", whisper)
    config("processor_config.json", {"processor_class": "WhisperProcessor"})
    assert import_spec(str(tmp_path)).spec.n_mels == 80
    nested = config("processor_config.json", {key: whisper | {"feature_size": 128}, "image_processor": {"size": 1}})
    assert import_spec(str(tmp_path)).spec == import_spec(nested).spec == prep.Spec.load("whisper-128-30s")


def test_says_when_a_derived_value_is_out_of_date(config):
    settings = {"feature_extractor_type": "WhisperFeatureExtractor", "chunk_length": 10, "n_samples": 480000}
    spec, _, notes = import_spec(config("a.json", settings))
    assert spec.pad_samples == 160000 and "n_samples" in notes[0]


@pytest.mark.parametrize(
    "name, settings",
    [
        ("Whisper", {"padding_value": 1.0}),
        ("Whisper", {"padding_side": "left"}),
        ("Whisper", {"do_normalize": True}),
        ("Whisper", {"sampling_rate": 8000}),
        ("Whisper", {"preemphasis": 0.97}),
        ("Whisper", {"n_fft": "many"}),
        ("Speech2Text", {"normalize_means": False}),
        ("Gemma4Audio", {"preemphasis_htk_flavor": False, "preemphasis": 0.97}),
        ("Gemma4Audio", {"frame_length": 400}),
        ("GraniteSpeech", {"melspec_kwargs": {"n_mels": 64}}),
        ("NemotronAsrStreaming", {"mel_filters_dtype": "bfloat16"}),
        ("Wav2Vec2", {}),
    ],
)
def test_refuses_by_name(imported, name, settings):
    with pytest.raises(UsageError, match=next(iter(settings), name)):
        imported("a.json", json.dumps(settings | {"feature_extractor_type": f"{name}FeatureExtractor"}))
