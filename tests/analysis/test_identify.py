import random

import numpy as np
import pytest
import sounds
import unknown_features
from builds import command, reported

import prep
from prep.analysis.identify import identify, read_matrix
from prep.errors import UsageError

KALDI = prep.Spec.load("kaldi-fbank-80")
SAMPLES = sounds.speech(2.0137)


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    return str(sounds.write(tmp_path_factory.mktemp("identify") / "speech.wav", SAMPLES))


@pytest.fixture
def short_search(monkeypatch):
    """Where no exact fit exists, the search would use all its time."""
    monkeypatch.setattr("prep.analysis.identify._SEARCH_S", 1.0)


@pytest.mark.parametrize("number", range(8))
def test_a_seeded_trial_of_the_benchmark(tmp_path, number):
    name, options = unknown_features.draw(random.Random(number))
    library = unknown_features.LIBRARIES[name]
    for module in library.modules.split():
        pytest.importorskip(module)
    seen, unseen = sounds.speech(3.03, library.rate, number), sounds.speech(2.47, library.rate, 99)
    np.save(tmp_path / "f.npy", unknown_features.features(name, options, seen / np.float32(32768)))
    audio = sounds.write(tmp_path / "a.wav", seen, library.rate)
    match = identify(str(audio), read_matrix(str(tmp_path / "f.npy"))).match
    assert match.fits and match.transposed == library.transposed
    assert unknown_features.reproduces(match.spec, name, options, unseen / np.float32(32768))


@pytest.mark.parametrize(
    "preset, changes",
    [
        ("kaldi-fbank-80", {"fmin": 64, "fmax": 7400}),
        ("kaldi-fbank-80", {"frame_samples": 352, "hop_samples": 110}),
        ("kaldi-fbank-80", {"energy": "last", "window": "hamming"}),
        ("kaldi-mfcc", {"n_mels": 34, "deltas": 2}),
        ("whisper-80-30s", {"n_mels": 101, "dynamic_range": 6}),
        ("nemo-80", {"n_fft": 552, "preemphasis": 0.95}),
        ("sensevoice", {"stack": 5, "stride": 3}),
        ("torchaudio-mel", {"log": "none", "n_mels": 64}),
        ("psf-fbank", {"fmax": 7000, "scale": 1}),
        ("ast", {"offset": 6.5, "divisor": 11}),
        ("hifigan", {}),
    ],
)
def test_names_the_preset_and_the_changes(audio, preset, changes):
    spec = prep.Spec.load(preset).replace(**changes)
    match = identify(audio, prep.FrontEnd(spec)(prep.load_audio(audio, spec))).match
    assert (match.fits, match.preset, match.changes) == (True, preset, changes)


@pytest.mark.parametrize(
    "name, preset, changes",
    [
        ("test", "kaldi-fbank-80", {"n_mels": 23}),
        ("test-40-no-snip-edges", "kaldi-fbank-80", {"n_mels": 40, "edge": "half-hop"}),
        ("test-htk", "kaldi-fbank-80", {"n_mels": 23, "energy": "last"}),
        ("test-mfcc", "kaldi-mfcc", {}),
    ],
)
def test_kaldis_own_text_matrices(shared_data, name, preset, changes):
    folder = shared_data / "expected/kaldi"
    match = identify(str(folder / "test.wav"), read_matrix(str(folder / f"{name}.txt"))).match
    assert (match.fits, match.preset, match.changes) == (True, preset, changes)


def test_the_answer_is_a_spec_file(audio, tmp_path):
    spec = KALDI.replace(window="hamming", scale=1)
    np.save(tmp_path / "f.npy", prep.FrontEnd(spec)(SAMPLES).T[None].astype(np.float16))
    printed = command("identify", audio, tmp_path / "f.npy").stdout
    assert printed.startswith('# kaldi-fbank-80 with scale = 1.0, window = "hamming": max error 0.00')
    (tmp_path / "found.toml").write_text(printed)
    assert prep.Spec.load(tmp_path / "found.toml") == spec
    result = reported("identify", audio, tmp_path / "f.npy")
    assert (result["fits"], result["transposed"], result["fingerprint"]) == (True, True, spec.fingerprint)


def test_frozen_statistics_hold_on_other_audio(audio):
    numbers = np.random.default_rng(0)
    spec = KALDI.replace(cmvn_shift=numbers.uniform(-15, -5, 80), cmvn_scale=numbers.uniform(0.2, 0.5, 80))
    match, other = identify(audio, prep.FrontEnd(spec)(SAMPLES)).match, sounds.speech(1, seed=1)
    assert match.fits and np.abs(prep.FrontEnd(match.spec)(other) - prep.FrontEnd(spec)(other)).max() < 1e-3


def test_kaldis_default_dither(audio, short_search):
    torch = pytest.importorskip("torch")
    pytest.importorskip("torchaudio")
    torch.manual_seed(0)
    features = unknown_features.features("torchaudio kaldi.fbank", {"dither": 1.0}, SAMPLES / np.float32(32768))
    match = identify(audio, features).match
    assert (match.fits, match.preset, match.changes) == (True, "kaldi-fbank-80", {"dither": 1})


@pytest.mark.parametrize("preset, changes", [("whisper-80", {"dynamic_range": 6}), ("nemo-80", {"fmax": 7400})])
def test_long_audio_that_starts_quietly_and_peaks_late(tmp_path, preset, changes):
    samples = np.concatenate([np.zeros(80000, np.int16), sounds.speech(70) // 4, sounds.speech(3, seed=1)])
    audio, front_end = str(sounds.write(tmp_path / "long.wav", samples)), prep.Spec.load(preset).replace(**changes)
    match = identify(audio, prep.FrontEnd(front_end)(samples)).match
    assert (match.fits, match.preset, match.changes) == (True, preset, changes)


def test_the_whole_of_long_audio_is_checked(tmp_path, short_search):
    samples = np.tile(sounds.speech(10), 7)
    features = prep.FrontEnd(KALDI)(samples)
    features[6000:6010] += 1
    assert not identify(str(sounds.write(tmp_path / "long.wav", samples)), features).match.fits


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda f: prep.FrontEnd(KALDI)(sounds.speech(2.0137, seed=5)), id="other audio"),
        pytest.param(lambda f: np.random.default_rng(0).normal(size=f.shape), id="noise"),
        pytest.param(np.zeros_like, id="constant"),
        pytest.param(lambda f: f + np.random.default_rng(0).normal(0, 0.01, f.shape), id="slightly noisy"),
        pytest.param(lambda f: f + 0.001 * f**2, id="slightly bent"),
        pytest.param(lambda f: f[:-1], id="a row short"),
    ],
)
def test_no_false_fit(audio, short_search, spoil):
    match = identify(audio, spoil(prep.FrontEnd(KALDI)(SAMPLES)).astype(np.float32)).match
    assert match is None or not match.fits


def test_says_plainly_that_nothing_fits(audio, tmp_path):
    np.save(tmp_path / "f.npy", np.random.default_rng(0).normal(size=(200, 80)))
    result = command("identify", audio, tmp_path / "f.npy")
    assert result.returncode == 1 and result.stdout.startswith("Nothing fits.") and "=" not in result.stdout


@pytest.mark.parametrize(
    "text",
    [
        "utt1  [\n  1 2.5 \n  -3e-1 4 ]\n",
        "\ufeff[ 1 2.5\r\n\r\n-0.3\t4\r\n]",
        "# frames\n1 2.5\n-0.3 4",
        "1 2.5\r-.3 4",
    ],
)
def test_reads_text_matrices(tmp_path, text):
    (tmp_path / "f.txt").write_bytes(text.encode())
    assert read_matrix(str(tmp_path / "f.txt")).tolist() == np.float32([[1, 2.5], [-0.3, 4]]).tolist()


@pytest.mark.parametrize(
    "content, message",
    [
        (b"a [ 1 2\n3 4 ]\nb [ 1 2\n3 4 ]", "2 matrices"),
        (b"a [ 1 2\n3 4", "cut short"),
        (b"a [ 1 2\n3 ]", "columns"),
        (b"a [ 1,5 2\n3 4 ]", "1,5"),
        (b"a \0BFM \4", "copy-feats"),
        (b"", "no values"),
        (np.array([{}, {}]), "objects"),
        (np.zeros((2, 80, 100)), "one clip"),
        (np.zeros((80, 100), np.int8), "floats"),
        (np.full((80, 100), -np.inf), "infinity"),
    ],
)
def test_refuses_what_is_not_one_clips_features(tmp_path, content, message):
    path = tmp_path / "f.npy"
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    with pytest.raises(UsageError, match=message):
        read_matrix(str(path))


def test_silence_tells_nothing(tmp_path):
    with pytest.raises(UsageError, match="silence"):
        identify(str(sounds.write(tmp_path / "a.wav", np.zeros(16000, np.int16))), np.ones((98, 80), np.float32))
