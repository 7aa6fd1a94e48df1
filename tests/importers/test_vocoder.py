import oracles
import pytest

import prep
from prep.errors import UsageError

NETWORK = {"resblock": "1", "upsample_rates": [8, 8, 2, 2], "adam_b1": 0.8, "dist_config": {"world_size": 1}}
HIFI_GAN = NETWORK | {"num_mels": 80, "num_freq": 1025, "n_fft": 1024, "hop_size": 256, "win_size": 1024}
HIFI_GAN |= {"sampling_rate": 22050, "fmin": 0, "fmax": 8000, "fmax_for_loss": None}
BIGVGAN = HIFI_GAN | {"num_mels": 100, "sampling_rate": 24000, "fmax": None, "activation": "snakebeta"}
BIGVGAN |= {"use_cqtd_instead_of_mrd": True, "cqtd_hop_lengths": [512, 256, 256], "normalize_volume": True}


@pytest.mark.parametrize("preset, settings", [("hifigan", HIFI_GAN), ("bigvgan-24k", BIGVGAN)])
def test_gives_the_presets(imported, preset, settings):
    assert imported("config.json", settings) == prep.Spec.load(preset)


@pytest.mark.parametrize(
    "rate, n_fft, frame, hop, n_mels, fmin, fmax",
    [(8000, 256, 200, 81, 40, 64, 3700), (44100, 552, 552, 147, 101, 0, None), (44100, 2048, 1101, 512, 101, 40, 16e3)],
)
@pytest.mark.filterwarnings("ignore:Empty filters")
def test_agrees_with_the_calls_that_the_vocoders_make(imported, speech, rate, n_fft, frame, hop, n_mels, fmin, fmax):
    torch, librosa = pytest.importorskip("torch"), pytest.importorskip("librosa")
    padded = torch.nn.functional.pad(torch.from_numpy(speech(rate))[None], [(n_fft - hop) // 2] * 2, "reflect")[0]
    bins = torch.stft(padded, n_fft, hop, frame, torch.hann_window(frame), center=False, return_complex=True)
    filters = torch.from_numpy(librosa.filters.mel(sr=rate, n_fft=n_fft, n_mels=n_mels, fmin=fmin, fmax=fmax))
    theirs = (filters @ (bins.abs() ** 2 + 1e-9).sqrt()).clamp(min=1e-5).log().numpy().T
    settings = {"sampling_rate": rate, "n_fft": n_fft, "win_size": frame, "hop_size": hop, "num_mels": n_mels}
    spec = imported("config.json", NETWORK | settings | {"fmin": fmin, "fmax": fmax})
    worst, mean = oracles.errors(prep.FrontEnd(spec)(speech(rate)), theirs)
    assert worst < oracles.NATURAL_LOG.speech_max and mean < oracles.NATURAL_LOG.speech_mean


def test_refuses_a_forks_setting_and_a_missing_one(imported):
    with pytest.raises(UsageError, match=r"preemphasis = 0\.97"):
        imported("config.json", HIFI_GAN | {"preemphasis": 0.97})
    with pytest.raises(UsageError, match="win_size is missing"):
        imported("config.json", {name: value for name, value in HIFI_GAN.items() if name != "win_size"})
