"""Features of unknown origin: the real libraries, each with one or two of its options changed as users change them."""

import importlib
import warnings
from typing import NamedTuple

import numpy as np

KALDI_WINDOWS = ["hamming", "hanning", "rectangular", "blackman"]


class Library(NamedTuple):
    modules: str
    rate: int
    run: object  # (float32 samples, rate, **options) -> features as the library returns them
    options: dict  # name -> values to draw from
    transposed: bool = False


def _bands(*usual):
    return [*usual, *usual, *range(20, 129, 7)]


def _fmins(*usual):
    return [*usual, 40, 50, 55, 60, 64, 70, 80, 100, 125, 133.33, 150, 300, *range(23, 200, 17)]


def _fmaxes(rate):
    usual = [3800, 4000, 6000, 6855, 7000, 7400, 7500, 7600, 7800, 8000, 10000, 11000, *range(5130, 11000, 410)]
    return [fmax for fmax in usual if fmax < rate / 2]


def _torchaudio_kaldi(kind, **fixed):
    def run(x, rate, scale=32768, **options):
        import torch
        from torchaudio.compliance import kaldi

        return getattr(kaldi, kind)(torch.from_numpy(x)[None] * scale, sample_frequency=rate, **fixed | options).numpy()

    return run


def _kaldi_native(kind, **fixed):
    def run(x, rate, scale=32768, **options):
        import kaldi_native_fbank as knf

        settings = getattr(knf, f"{kind}Options")()
        for name, value in ({"dither": 0, "samp_freq": rate} | fixed | options).items():
            group = next(part for part in (settings.frame_opts, settings.mel_opts, settings) if hasattr(part, name))
            setattr(group, name, value)
        online = getattr(knf, f"Online{kind}")(settings)
        online.accept_waveform(rate, (x * scale).tolist())
        online.input_finished()
        return np.stack([online.get_frame(t) for t in range(online.num_frames_ready)])

    return run


def _lhotse(x, rate, **options):
    from lhotse import Fbank, FbankConfig

    return Fbank(FbankConfig(sampling_rate=rate, **options)).extract(x, rate)


def _librosa(mfcc):
    def run(x, rate, top_db=80, amin=1e-10, n_mfcc=20, **options):
        import librosa

        decibels = librosa.power_to_db(
            librosa.feature.melspectrogram(y=x, sr=rate, **options), amin=amin, top_db=top_db
        )
        return librosa.feature.mfcc(S=decibels, n_mfcc=n_mfcc) if mfcc else decibels

    return run


def _torchaudio_mel(x, rate, window="hann", log="db", top_db=None, **options):
    import torch
    from torchaudio import transforms

    mel = transforms.MelSpectrogram(rate, window_fn=getattr(torch, f"{window}_window"), **options)(torch.from_numpy(x))
    logs = {
        "db": transforms.AmplitudeToDB(top_db=top_db),
        "none": lambda mel: mel,
        "ln(x + 1e-6)": lambda mel: (mel + 1e-6).log(),
        "ln(max(x, 1e-5))": lambda mel: mel.clamp(min=1e-5).log(),
    }
    return logs[log](mel).numpy()


def _psf(kind):
    def run(x, rate, scale=32768, window=np.ones, **options):
        import python_speech_features as psf

        if kind == "logfbank":  # which has no option for the window
            return np.log(psf.fbank(x.astype(np.float64) * scale, rate, winfunc=window, **options)[0])
        return psf.mfcc(x.astype(np.float64) * scale, rate, winfunc=window, **options)

    return run


def _transformers(name, key="input_features"):
    def run(x, rate, **options):
        extractor = getattr(importlib.import_module("transformers"), name)(sampling_rate=rate, **options)
        return np.asarray(extractor([x], sampling_rate=rate)[key])

    return run


def _hugging_face(name, options, key="input_features", transposed=False):
    return Library("transformers torch torchaudio", 16000, _transformers(name, key), options, transposed)


_FRAMES_MS, _HOPS_MS = [16, 20, 22, 30, 32, 35, 40, 50], [5, 8, 12, 12.5, 15, 16, 20]
_HOPS = [80, 100, 110, 128, 192, 200, 220, 240, 256, 275, 300, 320]
_EMPHASES = [0, 0, 0.9, 0.95, 0.96, 0.98]
_KALDI = {"window_type": KALDI_WINDOWS, "low_freq": _fmins(0), "high_freq": [-200, -400, *_fmaxes(16000)]}
_KALDI |= {"snip_edges": [False], "remove_dc_offset": [False], "round_to_power_of_two": [False], "scale": [1]}
_TORCHAUDIO_KALDI = _KALDI | {"frame_length": _FRAMES_MS, "frame_shift": _HOPS_MS, "subtract_mean": [True]}
_TORCHAUDIO_KALDI |= {"preemphasis_coefficient": _EMPHASES, "use_energy": [True]}
_NATIVE = _KALDI | {"frame_length_ms": _FRAMES_MS, "frame_shift_ms": _HOPS_MS, "preemph_coeff": _EMPHASES}
_LIBROSA = {"n_fft": [512, 800, 1000, 1024, 1102, 4096], "hop_length": _HOPS, "n_mels": _bands(40, 64, 80)}
_LIBROSA |= {"fmin": _fmins(20), "fmax": _fmaxes(22050), "htk": [True], "norm": [None], "center": [False]}
_LIBROSA |= {"window": ["hamming", "blackman"], "pad_mode": ["reflect"], "top_db": [None, 60, 70, 100], "power": [1]}
_PSF = {"winlen": [0.016, 0.02, 0.03, 0.032], "winstep": [ms / 1000 for ms in _HOPS_MS], "nfft": [1024, 2048]}
_PSF |= {"lowfreq": _fmins(20), "highfreq": _fmaxes(16000), "preemph": _EMPHASES, "scale": [1]}
_PSF |= {"window": [np.hamming, np.hanning], "nfilt": [20, 23, 24, 32, 40, 48, 64]}
_STFT = {"hop_length": _HOPS, "win_length": [256, 320, 360, 480, 512], "n_fft": [552, 640, 1024]}
_STFT |= {"feature_size": _bands(64, 128), "preemphasis": _EMPHASES[2:]}

LIBRARIES = {
    "torchaudio kaldi.fbank": Library(
        "torchaudio",
        16000,
        _torchaudio_kaldi("fbank", num_mel_bins=80),
        _TORCHAUDIO_KALDI | {"num_mel_bins": _bands(23, 40, 64), "use_power": [False]},
    ),
    "torchaudio kaldi.mfcc": Library(
        "torchaudio",
        16000,
        _torchaudio_kaldi("mfcc"),
        _TORCHAUDIO_KALDI | {"num_mel_bins": _bands(30, 40), "num_ceps": [12, 20, 23], "cepstral_lifter": [0, 30]},
    ),
    "kaldi-native-fbank": Library(
        "kaldi_native_fbank",
        16000,
        _kaldi_native("Fbank", num_bins=80),
        _NATIVE | {"num_bins": _bands(23, 40, 64), "use_energy": [True]},
    ),
    "kaldi-native-fbank MFCC": Library(
        "kaldi_native_fbank",
        16000,
        _kaldi_native("Mfcc"),
        _NATIVE | {"num_bins": _bands(30, 40), "num_ceps": [12, 20, 23], "use_energy": [False], "raw_energy": [False]},
    ),
    "lhotse Fbank": Library(
        "lhotse",
        16000,
        _lhotse,
        {name: _KALDI[name] for name in ("window_type", "low_freq", "high_freq", "remove_dc_offset")}
        | {"frame_length": [ms / 1000 for ms in _FRAMES_MS], "frame_shift": [ms / 1000 for ms in _HOPS_MS]}
        | {"num_filters": _bands(40, 64), "snip_edges": [True], "preemph_coeff": _EMPHASES, "use_fft_mag": [True]},
    ),
    "librosa melspectrogram": Library("librosa", 22050, _librosa(False), _LIBROSA | {"amin": [1e-5, 1e-6]}, True),
    "librosa at 16 kHz": Library(
        "librosa", 16000, _librosa(False), _LIBROSA | {"fmax": _fmaxes(16000), "win_length": [400, 480, 512]}, True
    ),
    "librosa mfcc": Library("librosa", 22050, _librosa(True), _LIBROSA | {"n_mfcc": [12, 13, 16]}, True),
    "torchaudio MelSpectrogram": Library(
        "torchaudio",
        16000,
        _torchaudio_mel,
        {"n_fft": [512, 552, 640, 800, 1024], "win_length": [256, 320], "hop_length": _HOPS, "n_mels": _bands(64, 80)}
        | {"f_min": _fmins(20), "f_max": _fmaxes(16000), "mel_scale": ["slaney"], "norm": ["slaney"], "power": [1]}
        | {"center": [False], "pad_mode": ["constant"], "window": ["hamming", "blackman"], "top_db": [80, 60]}
        | {"log": ["none", "ln(x + 1e-6)", "ln(max(x, 1e-5))"]},
        True,
    ),
    "psf logfbank": Library("python_speech_features", 16000, _psf("logfbank"), _PSF),
    "psf mfcc": Library(
        "python_speech_features",
        16000,
        _psf("mfcc"),
        _PSF | {"numcep": [12, 20], "ceplifter": [0], "appendEnergy": [False]},
    ),
    "transformers Whisper": _hugging_face(
        "WhisperFeatureExtractor",
        {
            "feature_size": _bands(64, 128),
            "hop_length": _HOPS,
            "n_fft": [320, 512, 552, 1024],
            "chunk_length": [10, 20],
        },
        transposed=True,
    ),
    "transformers Parakeet": _hugging_face("ParakeetFeatureExtractor", _STFT),
    "transformers Phi-4": _hugging_face(
        "Phi4MultimodalFeatureExtractor",
        _STFT | {"mel_min_frequency": _fmins(20), "mel_max_frequency": _fmaxes(16000)},
        "audio_input_features",
    ),
    "transformers AST": _hugging_face(
        "ASTFeatureExtractor",
        {"num_mel_bins": _bands(64, 80), "max_length": [512, 998], "mean": [-6.845978], "std": [5.5654526]}
        | {"do_normalize": [False]},
        "input_values",
    ),
    "transformers Gemma 4": _hugging_face(
        "Gemma4AudioFeatureExtractor",
        {"feature_size": _bands(64, 80), "frame_length_ms": [25, 30, 32], "hop_length_ms": _HOPS_MS}
        | {
            "min_frequency": _fmins(20),
            "max_frequency": _fmaxes(16000),
            "preemphasis": [0.97],
            "mel_floor": [1e-5, 0.01],
        }
        | {"fft_overdrive": [True]},
    ),
    "transformers FunASR": _hugging_face(
        "FunAsrNanoFeatureExtractor",
        {"feature_size": [40, 64], "frame_length": _FRAMES_MS, "num_frames_lfr": [6, 9], "stride_lfr": [1, 3, 4]}
        | {"window": ["povey", "hanning"]},
    ),
    "transformers SeamlessM4T": _hugging_face(
        "SeamlessM4TFeatureExtractor", {"num_mel_bins": _bands(64), "stride": [4]}
    ),
}


def draw(random):
    """(a library's name, one or two of its options)"""
    name = random.choice(list(LIBRARIES))
    options = LIBRARIES[name].options
    return name, {key: random.choice(options[key]) for key in random.sample(list(options), random.choice([1, 2]))}


def features(name, options, samples):
    """As the library returns them: in its own orientation, with its batch axis and its masked frames."""
    library = LIBRARIES[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return library.run(samples, library.rate, **options)


def reproduces(spec, name, options, samples):
    """Whether the spec gives the library's features, to 1/2000 of their deviation on average and 1/10 at worst.

    Only the library's masked rows, which end in zeros, may be missing.
    """
    import prep

    theirs = features(name, options, samples).squeeze()
    theirs, ours = theirs.T if LIBRARIES[name].transposed else theirs, prep.FrontEnd(spec)(samples[: spec.max_samples])
    if ours.shape[1] != theirs.shape[1] or len(ours) > len(theirs) or theirs[len(ours) :, -8:].any():
        return False
    theirs = theirs[: len(ours)]
    if options.get("log") == "none":
        ours, theirs = np.log(ours + 1e-20), np.log(theirs + 1e-20)
    error = np.abs(ours - theirs) / theirs.std(axis=0).mean()
    return bool(error.mean() < 5e-4 and error.max() < 0.1)
