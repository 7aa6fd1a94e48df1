"""Each preset's oracle, the code that its models were trained with. One table drives the tests and docs/presets.md.

An oracle is built once, and then maps float32 samples in [-1, 1] to [frames, dims] without the frames it masks out.
"""

import importlib
import wave
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np


class Gate(NamedTuple):
    """Absolute errors in output units. The largest are float32 rounding in nearly empty bands, on either side."""

    speech_max: float
    speech_mean: float
    noise_max: float


WHISPER = Gate(2e-4, 1e-6, 2e-4)
NATURAL_LOG = Gate(1e-2, 5e-5, 2e-3)
DECIBELS = Gate(*(10 / np.log(10) * limit for limit in NATURAL_LOG))
# A cepstrum scales its bands' errors by the lifter, which is 8.4 on average over Kaldi's 13 coefficients.
LIFTERED = Gate(1e-2, 8.4 * NATURAL_LOG.speech_mean, 2e-3)


class Case(NamedTuple):
    preset: str
    name: str
    modules: str  # all that it needs; the first is the one whose version counts
    build: Callable[[], Callable]
    gate: Gate = NATURAL_LOG
    shortest: int = 0  # samples below which the oracle raises or gives NaN
    stand_in: bool = False  # the same library calls as the original, whose own output is in the recorded files


def _whisper(n_mels, padding=0):
    import whisper

    return lambda x: whisper.log_mel_spectrogram(x, n_mels, padding).numpy().T[: len(x) // 160]


def _transformers(name, key="input_features", mask=None, transposed=False, gain=1, options=None, **settings):
    extractor = getattr(importlib.import_module("transformers"), name)(**settings)

    def run(x):
        batch = extractor([x * gain if gain != 1 else x], sampling_rate=16000, **(options or {}))
        features = np.asarray(batch[key][0])
        features = features.T if transposed else features
        return features[: int(np.asarray(batch[mask][0]).sum())] if mask else features

    return run


def _granite():
    import torch
    from transformers import GraniteSpeechFeatureExtractor

    extractor = GraniteSpeechFeatureExtractor()
    return lambda x: extractor(torch.from_numpy(x))["input_features"][0].numpy()


def _kaldi_native(kind, n_mels):
    import kaldi_native_fbank as knf

    options = getattr(knf, f"{kind}Options")()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, n_mels

    def run(x):
        online = getattr(knf, f"Online{kind}")(options)
        online.accept_waveform(16000, (x * 32768).tolist())
        online.input_finished()
        return np.stack([online.get_frame(t) for t in range(online.num_frames_ready)])

    return run


def _wespeaker():
    import torch
    from torchaudio.compliance import kaldi

    fbank = partial(kaldi.fbank, num_mel_bins=80, window_type="hamming", subtract_mean=True)
    return lambda x: fbank(torch.from_numpy(x)[None] * 32768).numpy()


def _lhotse():
    from lhotse import Fbank

    return partial(Fbank().extract, sampling_rate=16000)


def _psf():
    from python_speech_features import logfbank

    return lambda x: logfbank(x.astype(np.float64) * 32768)


def _numpy_fbank():
    from python_speech_features import fbank

    return lambda x: np.log(np.maximum(fbank(x.astype(np.float64), nfilt=80, winfunc=np.hamming)[0], 1e-10))


def _librosa_mel():
    import librosa

    return lambda x: librosa.power_to_db(librosa.feature.melspectrogram(y=x)).T


def _librosa_mfcc():
    import librosa

    return lambda x: librosa.feature.mfcc(y=x).T


def _torchaudio_mel():
    import torch
    from torchaudio.transforms import AmplitudeToDB, MelSpectrogram

    mel, to_db = MelSpectrogram(), AmplitudeToDB()
    return lambda x: to_db(mel(torch.from_numpy(x))).numpy().T


def _vocos():
    import torch
    from torchaudio.transforms import MelSpectrogram

    mel = MelSpectrogram(24000, n_fft=1024, hop_length=256, n_mels=100, power=1)
    return lambda x: mel(torch.from_numpy(x)).clamp(min=1e-7).log().numpy().T


def _torch_mel(rate, n_fft, hop, n_mels, fmax=None, vocoder=False):
    import librosa
    import torch

    filters = torch.from_numpy(librosa.filters.mel(sr=rate, n_fft=n_fft, n_mels=n_mels, fmax=fmax))
    window, margin = torch.hann_window(n_fft), (n_fft - hop) // 2 if vocoder else n_fft // 2

    def run(x):
        padded = torch.nn.functional.pad(torch.from_numpy(x)[None], (margin, margin), "reflect")[0]
        bins = torch.stft(padded, n_fft, hop, window=window, center=False, return_complex=True)
        power = bins.real**2 + bins.imag**2
        mel = (filters @ (power + 1e-9).sqrt()).clamp(min=1e-5) if vocoder else (filters @ power).clamp(min=1e-10)
        return mel.log().numpy().T

    return run


def _hugging_face(preset, name, gate=NATURAL_LOG, shortest=0, **arguments):
    build = partial(_transformers, name, **arguments)
    return Case(preset, name, "transformers torch torchaudio librosa", build, gate, shortest)


def _stft(preset, *settings, **more):
    build = partial(_torch_mel, *settings, **more)
    return Case(preset, "stft, librosa's filters", "torch librosa", build, shortest=settings[1], stand_in=True)


_MASK = "input_features_mask"
CASES = [
    *(
        case
        for n in (80, 128)
        for case in [
            Case(f"whisper-{n}", "log_mel_spectrogram", "whisper", partial(_whisper, n), WHISPER, 201),
            _hugging_face(f"whisper-{n}-30s", "WhisperFeatureExtractor", WHISPER, transposed=True, feature_size=n),
            Case(f"whisper-{n}-transcribe", "log_mel_spectrogram", "whisper", partial(_whisper, n, 480000), WHISPER),
            _hugging_face(f"nemo-{n}", "ParakeetFeatureExtractor", mask="attention_mask", feature_size=n),
        ]
    ),
    Case("numpy-fbank", "fbank", "python_speech_features", _numpy_fbank, stand_in=True),
    Case("psf-fbank", "logfbank", "python_speech_features", _psf),
    Case("kaldi-fbank-80", "OnlineFbank", "kaldi_native_fbank", partial(_kaldi_native, "Fbank", 80)),
    Case("kaldi-mfcc", "OnlineMfcc", "kaldi_native_fbank", partial(_kaldi_native, "Mfcc", 23), LIFTERED),
    Case("lhotse-fbank", "Fbank", "lhotse", _lhotse, shortest=400),
    Case("wespeaker", "compliance.kaldi.fbank", "torchaudio", _wespeaker),
    _hugging_face("sensevoice", "FunAsrNanoFeatureExtractor", mask=_MASK, gain=32768),
    _hugging_face("w2v-bert", "SeamlessM4TFeatureExtractor", mask="attention_mask"),
    _hugging_face("speech2text", "Speech2TextFeatureExtractor"),
    _hugging_face("ast", "ASTFeatureExtractor", key="input_values"),
    _hugging_face("phi4", "Phi4MultimodalFeatureExtractor", key="audio_input_features"),
    _hugging_face("gemma4", "Gemma4AudioFeatureExtractor", mask=_MASK),
    Case("granite-speech", "GraniteSpeechFeatureExtractor", "transformers torchaudio", _granite, WHISPER, 257),
    Case("librosa-mel", "melspectrogram, power_to_db", "librosa", _librosa_mel, DECIBELS),
    Case("librosa-mfcc", "mfcc", "librosa", _librosa_mfcc, DECIBELS),
    Case("torchaudio-mel", "MelSpectrogram, AmplitudeToDB", "torchaudio", _torchaudio_mel, DECIBELS, 201),
    Case("vocos", "MelSpectrogram", "torchaudio", _vocos, shortest=513, stand_in=True),
    _stft("espnet", 16000, 512, 128, 80),
    _stft("hifigan", 22050, 1024, 256, 80, fmax=8000, vocoder=True),
    _stft("bigvgan-24k", 24000, 1024, 256, 100, vocoder=True),
]

# Presets whose original code is too heavy to install, and its version: its output lies in the public test data.
RECORDED = {
    "bigvgan-24k": "bigvgan 2.4.1",
    "espnet": "espnet 202511",
    "hifigan": "bigvgan 2.4.1",
    "nemo-128": "nemo-toolkit 3.0.0",
    "nemo-80": "nemo-toolkit 3.0.0",
    "numpy-fbank": "its published script",
    "sensevoice": "funasr 1.4.16",
    "vocos": "vocos 0.1.0",
}


def read_wav(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16) / np.float32(32768)


def recorded(data, preset, rate):
    """(samples, the original code's features)"""
    return real_speech(data, rate), np.load(data / f"expected/front-ends/{preset}.npy")


def real_speech(data, rate):
    return read_wav(data / f"expected/front-ends/speech-{rate}.wav")


def noise(count):
    """16-bit Gaussian noise of deviation 0.1."""
    return np.rint(np.random.default_rng(count).normal(0, 3277, count)).astype(np.float32) / 32768


def errors(ours, theirs):
    """(largest, mean) absolute difference."""
    assert ours.shape == theirs.shape
    difference = np.abs(ours.astype(np.float64) - theirs)
    return difference.max(), difference.mean()
