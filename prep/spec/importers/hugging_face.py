"""The config of a transformers feature extractor: one clip's features, without the frames that its mask hides."""

from typing import Any

from prep.spec.importers import kaldi
from prep.spec.importers.options import Options, power_of_two
from prep.spec.model import Spec

Settings = dict[str, Any]

_NOT_FEATURES = "processor_class auto_map transformers_version return_attention_mask padding_side padding_value"
_IMAGES = "image_* *patch_size merge_size max_pixels min_pixels"  # a multimodal model has one file for both


def read(options: Options) -> Spec:
    preset, read_settings = options.choose("feature_extractor_type", "", _CLASSES)
    rate = options.take("sampling_rate", 16000)
    settings = read_settings(options, rate)
    options.ignore(f"{_NOT_FEATURES} {_IMAGES}")
    return Spec.load(preset).replace(sample_rate=rate, **settings)


def _derived(options: Options, name: str, value: int, source: str) -> None:
    """transformers saves this value, but computes it anew from `source` when it loads the file."""
    if options.take(name, value) == value:
        return
    if source not in options:
        options.refuse(name, f"transformers loads this file with {value}; add the {source} that you mean")
    options.notes.append(f"{name} is out of date: transformers and this spec use {value}, which follows from {source}.")


def _stft(options: Options) -> Settings:
    return {
        "frame_samples": options.take("win_length", 400),
        "hop_samples": options.take("hop_length", 160),
        "n_fft": options.take("n_fft", 512),
    }


def _kaldi_frames(rate: int, frame_ms: float = 25.0, hop_ms: float = 10.0) -> Settings:
    """As torchaudio rounds them."""
    frame = int(rate * frame_ms * 0.001)
    return {"frame_samples": frame, "hop_samples": int(rate * hop_ms * 0.001), "n_fft": power_of_two(frame)}


def _whisper(options: Options, rate: int, n_mels: int = 80) -> Settings:
    if rate < 16000:
        options.refuse("sampling_rate", "this class spreads its filters up to 8000 Hz, which is past half that rate")
    options.only("padding_value", 0.0, "melprep pads with zeros")
    options.only("padding_side", "right", "melprep pads at the end")
    options.only("do_normalize", False, "melprep does not normalise the samples")
    options.ignore("mel_filters")  # a copy in older files, which transformers never reads
    n_fft, hop = options.take("n_fft", 400), options.take("hop_length", 160)
    padded = int(options.take("chunk_length", 30.0) * rate)
    _derived(options, "n_samples", padded, "chunk_length")
    _derived(options, "nb_max_frames", padded // max(hop, 1), "chunk_length")
    return {
        "pad_samples": padded,
        "frame_samples": n_fft,
        "hop_samples": hop,
        "dither": options.take("dither", 0.0),
        "n_fft": n_fft,
        "n_mels": options.take("feature_size", n_mels),
        "fmax": 8000,
    }


def _qwen3_asr(options: Options, rate: int) -> Settings:
    """As its processor calls it: a clip is not padded to the chunk length."""
    options.ignore("n_window")  # adds masked frames
    shortest = options.take("min_length", 8000)
    return _whisper(options, rate, 128) | {"pad": "at-least" if shortest else "none", "pad_samples": shortest}


def _ast(options: Options, rate: int) -> Settings:
    options.ignore("feature_size")  # num_mel_bins counts
    mean, std = options.take("mean", -4.2677393), options.take("std", 4.5689974)
    offset, divisor = (-mean, 2 * std) if options.take("do_normalize", True) else (0, 1)
    size = {"n_mels": options.take("num_mel_bins", 128), "pad_frames": options.take("max_length", 1024)}
    return _kaldi_frames(rate) | size | {"offset": offset, "divisor": divisor}


def _speech2text(options: Options, rate: int) -> Settings:
    options.ignore("feature_size")
    means, variances = options.take("normalize_means", True), options.take("normalize_vars", True)
    if not options.take("do_ceptral_normalize", True):
        means = variances = False
    if variances and not means:
        options.refuse("normalize_means", "melprep divides by the deviation only after it subtracts the mean")
    return _kaldi_frames(rate) | {
        "dither": options.take("dither", 0.0),
        "n_mels": options.take("num_mel_bins", 80),
        "normalize": "mean-std" if variances else "mean" if means else "none",
    }


def _seamless(options: Options, rate: int) -> Settings:
    """Its frames have the same number of samples at any rate."""
    options.ignore("feature_size")
    stride = options.take("stride", 2)
    return {"n_mels": options.take("num_mel_bins", 80), "fmax": rate // 2, "stack": stride, "stride": stride}


def _parakeet(options: Options, rate: int) -> Settings:
    preemphasis = options.take("preemphasis", 0.97, float | None) or 0
    return _stft(options) | {"preemphasis": preemphasis, "n_mels": options.take("feature_size", 80)}


def _nemotron(options: Options, rate: int) -> Settings:
    options.only("mel_filters_dtype", "float32", "melprep does not round its window and filters further")
    return _parakeet(options, rate) | {"normalize": "none"}


def _granite(options: Options, rate: int) -> Settings:
    options.ignore("feature_size projector_window_size projector_downsample_rate")
    settings = _stft(options) | {"n_mels": options.take("n_mels", 80)}
    loaded = {"sample_rate": rate, "win_length": settings["frame_samples"], "hop_length": settings["hop_samples"]}
    loaded |= {"n_fft": settings["n_fft"], "n_mels": settings["n_mels"]}
    for name, value in options.take("melspec_kwargs", loaded).items():
        if value != loaded.get(name):
            options.refuse("melspec_kwargs", f"transformers does not load its {name}; set that at the top level too")
    return settings


def _phi4(options: Options, rate: int) -> Settings:
    options.ignore("audio_compression_rate audio_downsample_rate audio_feat_stride")  # they count tokens
    return _stft(options) | {
        "preemphasis": options.take("preemphasis", 0.97),
        "n_mels": options.take("feature_size", 80),
        "fmin": options.take("mel_min_frequency", 0.0),
        "fmax": options.take("mel_max_frequency", 7690.0),
    }


def _gemma4(options: Options, rate: int) -> Settings:
    frame = round(rate * options.take("frame_length_ms", 20.0) / 1000)
    hop = round(rate * options.take("hop_length_ms", 10.0) / 1000)
    n_fft = power_of_two(frame) * (2 if options.take("fft_overdrive", False) else 1)
    _derived(options, "frame_length", frame, "frame_length_ms")
    _derived(options, "hop_length", hop, "hop_length_ms")
    _derived(options, "fft_length", n_fft, "frame_length_ms")
    preemphasis, scale = options.take("preemphasis", 0.0), options.take("input_scale_factor", 1.0)
    if not options.take("preemphasis_htk_flavor", True) and preemphasis:
        options.refuse("preemphasis_htk_flavor", "it moves each frame by one sample, which no edge rule does")
    n_mels = options.take("feature_size", 128)
    settings = {
        "scale": scale,
        "frame_samples": frame,
        "hop_samples": hop,
        "dither": options.take("dither", 0.0) * scale,
        "preemphasis": preemphasis,
        "preemphasis_over": "frame",
        "n_fft": n_fft,
        "n_mels": n_mels,
        "fmin": options.take("min_frequency", 0.0),
        "fmax": options.take("max_frequency", 8000.0),
        "log_epsilon": options.take("mel_floor", 1e-3),
    }
    means, deviations = _per_band(options, "per_bin_mean"), _per_band(options, "per_bin_stddev")
    if not all(deviations):
        options.refuse("per_bin_stddev", "it divides by zero")
    if means or deviations:
        settings["cmvn_shift"] = [-mean for mean in means] or [0] * len(deviations)
        settings["cmvn_scale"] = [1 / deviation for deviation in deviations] or [1] * len(means)
    return settings


def _per_band(options: Options, name: str) -> list[float]:
    """People write a flat list; transformers saves it in the shape [1, 1, bands]."""
    values: Any = options.take(name, None, list[float | list[list[float]]] | None) or []
    nested = [part for part in values if isinstance(part, list)]
    return [value for rows in nested for row in rows for value in row] if nested else values


def _fun_asr(options: Options, rate: int) -> Settings:
    return _kaldi_frames(rate, options.take("frame_length", 25.0), options.take("frame_shift", 10.0)) | {
        "scale": 1,
        "window": options.choose("window", "hamming", kaldi.WINDOWS),
        "n_mels": options.take("feature_size", 80),
        "stack": options.take("num_frames_lfr", 7),
        "stride": options.take("stride_lfr", 6),
    }


def _lasr(options: Options, rate: int) -> Settings:
    fixed = {"remove_dc": False, "preemphasis": 0, "window": "hann", "fmin": 125, "fmax": 7500, "log_epsilon": 1e-5}
    return _stft(options) | fixed | {"scale": 1, "n_mels": options.take("feature_size", 128)}


# class: (the preset that it starts from, its changes)
_CLASSES = {
    "WhisperFeatureExtractor": ("whisper-80-30s", _whisper),
    "Qwen3ASRFeatureExtractor": ("whisper-128", _qwen3_asr),
    "ASTFeatureExtractor": ("ast", _ast),
    "Speech2TextFeatureExtractor": ("speech2text", _speech2text),
    "SeamlessM4TFeatureExtractor": ("w2v-bert", _seamless),
    "ParakeetFeatureExtractor": ("nemo-80", _parakeet),
    "NemotronAsrStreamingFeatureExtractor": ("nemo-80", _nemotron),
    "GraniteSpeechFeatureExtractor": ("granite-speech", _granite),
    "Phi4MultimodalFeatureExtractor": ("phi4", _phi4),
    "Gemma4AudioFeatureExtractor": ("gemma4", _gemma4),
    "FunAsrNanoFeatureExtractor": ("sensevoice", _fun_asr),
    "LasrFeatureExtractor": ("kaldi-fbank-80", _lasr),
}
