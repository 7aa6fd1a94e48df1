import numpy as np
import oracles
import pytest

import prep
from prep.errors import UsageError
from prep.spec.importers import import_spec

FBANK_80 = "--num-mel-bins=80\n--dither=0\n"


@pytest.mark.parametrize(
    "expected, name, options",
    [
        ("test", "fbank.conf", ""),
        ("test-40", "fbank.conf", "--num-mel-bins=40"),
        ("test-40-no-snip-edges", "fbank.conf", "--num-mel-bins=40\n--snip-edges=0"),
        ("test-with-energy", "fbank.conf", "--use-energy=1"),
        ("test-htk", "fbank.conf", "--use-energy=1\n--htk-compat=1"),
        ("test-mfcc", "mfcc.conf", ""),
        ("test-mfcc-no-snip-edges", "mfcc.conf", "--snip-edges=0"),
    ],
)
def test_gives_kaldis_own_output(shared_data, imported, expected, name, options):
    folder = shared_data / "expected/kaldi"
    theirs = np.loadtxt((folder / f"{expected}.txt").read_text().split("[")[1].replace("]", "").splitlines())
    spec = imported(name, f"--dither=0\n{options}\n")
    worst, mean = oracles.errors(prep.FrontEnd(spec)(oracles.read_wav(folder / "test.wav")), theirs)
    # A pure sweep leaves most bands empty but for rounding: kaldi-native-fbank's MFCC is 0.07 and 3.3e-3 off.
    assert (worst < 0.1 and mean < 4e-3) if spec.n_mfcc else (worst < 0.05 and mean < 5e-4)


FAR_FROM_PRESETS = [
    ("fbank", {"sample-frequency": 8000, "num-mel-bins": 36, "low-freq": 64, "high-freq": -200, "use-energy": True}),
    ("fbank", {"sample-frequency": 44100, "num-mel-bins": 101, "snip-edges": False, "window-type": "hanning"}),
    ("fbank", {"frame-length": 34.5, "round-to-power-of-two": False, "frame-shift": 7.3, "use-power": False}),
    ("fbank", {"window-type": "blackman", "use-energy": True, "raw-energy": False, "energy-floor": 1e6}),
    ("fbank", {"remove-dc-offset": False, "preemphasis-coefficient": 0.5, "subtract-mean": True, "vtln-low": 60}),
    ("mfcc", {"sample-frequency": 8000, "use-energy": False, "num-mel-bins": 40, "num-ceps": 40, "high-freq": 3800}),
    ("mfcc", {"sample-frequency": 44100, "num-mel-bins": 101, "htk-compat": True, "cepstral-lifter": 0}),
]


@pytest.mark.parametrize("kind, options", FAR_FROM_PRESETS)
def test_agrees_with_torchaudio(imported, speech, kind, options):
    torch, kaldi = pytest.importorskip("torch"), pytest.importorskip("torchaudio.compliance.kaldi")
    text = "--dither=0\n" + "".join(f"--{name}={str(value).lower()}\n" for name, value in options.items())
    spec = imported(f"{kind}.conf", text)
    samples = speech(spec.sample_rate)
    kaldis_defaults = {"use_energy": kind == "mfcc", "energy_floor": 0.0}
    arguments = kaldis_defaults | {name.replace("-", "_"): value for name, value in options.items()}
    theirs = getattr(kaldi, kind)(torch.from_numpy(samples)[None] * 32768, **arguments).numpy()
    worst, mean = oracles.errors(prep.FrontEnd(spec)(samples), theirs)
    gate = oracles.LIFTERED if kind == "mfcc" else oracles.NATURAL_LOG
    assert worst < gate.speech_max and mean < gate.speech_mean


def test_an_fft_of_552_points(imported):
    assert imported("fbank.conf", "--frame-length=34.5\n--round-to-power-of-two=false").n_fft == 552


def test_kaldis_defaults_include_dither(config):
    fbank, mfcc = (import_spec(config(name, "# all defaults\n")) for name in ("fbank.conf", "mfcc.conf"))
    assert fbank.spec == prep.Spec.load("kaldi-fbank-80").replace(n_mels=23, dither=1)
    assert mfcc.spec == prep.Spec.load("kaldi-mfcc").replace(dither=1)
    assert any("dither" in note for note in fbank.notes)


@pytest.mark.parametrize(
    "name, text, options, n_mfcc",
    [
        ("fbank.conf", "--num-ceps=20", {}, 20),
        ("mfcc.conf", "--use-power=true", {}, 0),
        ("MFCC_hires.conf", "--num-mel-bins=40", {}, 13),
        ("features.conf", "--num-mel-bins=40", {}, 0),
        ("fbank.conf", "--num-mel-bins=40", {"kind": "mfcc"}, 13),
    ],
)
def test_tells_fbank_from_mfcc(imported, name, text, options, n_mfcc):
    assert imported(name, text, **options).n_mfcc == n_mfcc


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff--num-mel-bins=80\r\n\r\n  --dither=0.0  \r\n",
        "# a title\n--NUM_MEL_BINS = 80 # bands\n--dither 0\n--snip-edges\n--remove-dc-offset=T",
        '--dither=1 --num-mel-bins="80" \\\n--snip-edges --dither=.0 --window-type=Povey --sample-frequency=16000.0',
    ],
)
def test_as_people_type_it(imported, text):
    assert imported("fbank.conf", text) == prep.Spec.load("kaldi-fbank-80")


@pytest.mark.parametrize(
    "name, text, named",
    [
        ("fbank.conf", "--vtln-warp=0.9", "--vtln-warp = 0.9"),
        ("fbank.conf", "--min-duration=1", "--min-duration"),
        ("fbank.conf", "--window-type=blackman\n--blackman-coeff=0.4", "--blackman-coeff"),
        ("fbank.conf", "--window-type=kaiser", "--window-type = kaiser"),
        ("fbank.conf", "--num-mel-bin=40\n--lpc-order=12", "--num-mel-bin = 40, --lpc-order = 12"),
        ("fbank.conf", "--high-freq=9000", "--high-freq = 9000"),
        ("fbank.conf", "--preemphasis-coefficient=0,97", "0,97 is not valid"),
        ("fbank.conf", "--frame-length=inf", "--frame-length = inf is not valid"),
        ("fbank.conf", "--num-mel-bins=40.5", "whole number"),
        ("fbank.conf", "--dither=0\nSOURCEKIND = WAVEFORM", "line 2"),
        ("mfcc.conf", "--htk-compat=true\n--use-energy=false", "--htk-compat"),
        ("mfcc.conf", "--num-ceps=13\n--use-power=false", "--use-power"),
        ("mfcc.conf", "--num-ceps=0", "--num-ceps"),
        ("features.conf", "--sample-frequency=8000", "--kind"),
        ("plp.conf", "--num-mel-bins=23", "--kind"),
    ],
)
def test_refuses_by_name(imported, name, text, named):
    with pytest.raises(UsageError, match=named):
        imported(name, text)
