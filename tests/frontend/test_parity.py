"""Each preset against the code that its models were trained with, and against recorded output."""

import functools

import numpy as np
import oracles
import pytest
import reference
import sounds

from prep.frontend import FrontEnd, tables
from prep.spec import Spec, preset_names

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")  # the oracles' own
each_case = pytest.mark.parametrize("case", oracles.CASES, ids=lambda case: case.preset)


@functools.cache
def pair(case):
    for module in case.modules.split():
        pytest.importorskip(module)
    return FrontEnd(case.preset), case.build()


def boundary_lengths(spec, shortest):
    """A sample before, at and after each length at which a row appears: for the first rows, and a second in."""
    unpadded = spec.replace(pad="none", pad_frames=0, stack=1, stride=1)
    first = max(shortest, spec.frame_samples + 2 * spec.hop_samples * (spec.normalize != "none"))
    spans = [range(start, start + 2 * spec.row_hop_samples + 1) for start in (first, spec.sample_rate)]
    steps = [n for span in spans for n in span[1:] if unpadded.num_frames(n) > unpadded.num_frames(n - 1)]
    return [n + nudge for n in steps for nudge in (-1, 0, 1) if spec.num_frames(n + nudge)]


def assert_within(gate, ours, theirs):
    largest, mean = oracles.errors(ours, theirs)
    assert largest < gate.speech_max
    assert mean < gate.speech_mean


def test_every_preset_has_one_case():
    assert sorted(case.preset for case in oracles.CASES) == preset_names()


@each_case
def test_made_speech(case):
    front_end, oracle = pair(case)
    samples = sounds.speech(3, front_end.spec.sample_rate) / np.float32(32768)
    assert_within(case.gate, front_end(samples), oracle(samples))


@each_case
def test_real_speech(case, shared_data):
    front_end, oracle = pair(case)
    samples = oracles.real_speech(shared_data, front_end.spec.sample_rate)
    assert_within(case.gate, front_end(samples), oracle(samples))


@each_case
def test_noise_at_frame_boundaries(case):
    front_end, oracle = pair(case)
    lengths = boundary_lengths(front_end.spec, case.shortest)
    assert len(lengths) >= 10
    for samples in map(oracles.noise, lengths):
        assert oracles.errors(front_end(samples), oracle(samples))[0] < case.gate.noise_max, len(samples)


@pytest.mark.parametrize("length", [479_700, 479_801, 479_999, 480_000])
def test_whisper_30s_where_the_end_reflects_audio(length):
    front_end, oracle = pair(next(case for case in oracles.CASES if case.preset == "whisper-80-30s"))
    samples = oracles.noise(length)
    assert_within(oracles.WHISPER, front_end(samples), oracle(samples))


@pytest.mark.parametrize("preset", oracles.RECORDED)
def test_recorded_output(preset, shared_data):
    front_end = FrontEnd(preset)
    samples, expected = oracles.recorded(shared_data, preset, front_end.spec.sample_rate)
    assert_within(oracles.NATURAL_LOG, front_end(samples), expected)


@pytest.mark.parametrize(
    ("name", "preset", "settings"),
    [
        ("test", "kaldi-fbank-80", {"n_mels": 23}),
        ("test-40", "kaldi-fbank-80", {"n_mels": 40}),
        ("test-40-no-snip-edges", "kaldi-fbank-80", {"n_mels": 40, "edge": "half-hop"}),
        ("test-with-energy", "kaldi-fbank-80", {"n_mels": 23, "energy": "first"}),
        ("test-htk", "kaldi-fbank-80", {"n_mels": 23, "energy": "last"}),
        ("test-mfcc", "kaldi-mfcc", {}),
        ("test-mfcc-no-snip-edges", "kaldi-mfcc", {"edge": "half-hop"}),
    ],
)
def test_kaldis_own_output(name, preset, settings, shared_data):
    folder = shared_data / "expected/kaldi"
    expected = np.loadtxt((folder / f"{name}.txt").read_text().partition("[")[2].replace("]", "").splitlines())
    spec, sweep = Spec.load(preset).replace(**settings), oracles.read_wav(folder / "test.wav")
    features = FrontEnd(spec)(sweep)
    # A pure sweep leaves most bands nearly empty, and there Kaldi's own rounding is 2e-2 to 7e-2 from float64.
    kaldis_rounding = np.array(oracles.errors(reference.features(spec, sweep), expected))
    assert (oracles.errors(features, expected) < 1.1 * kaldis_rounding).all()
    assert (kaldis_rounding < [0.08, 0.004]).all()
    if not spec.n_mfcc:
        below_peak_db = (expected.max(axis=1, keepdims=True) - expected) * 10 / np.log(10)
        assert_within(oracles.NATURAL_LOG, features[below_peak_db < 70], expected[below_peak_db < 70])
        assert np.abs(features - expected)[below_peak_db < 60].max() < 3e-4


@pytest.mark.parametrize("n_mels", [80, 128])
def test_whispers_shipped_filters(n_mels, shared_data):
    shipped = np.load(shared_data / "expected/whisper/mel_filters.npz")[f"mel_{n_mels}"]
    np.testing.assert_allclose(tables.mel_filters(Spec.load(f"whisper-{n_mels}")), shipped, rtol=0, atol=4e-9)


def test_numpy_fbanks_published_statistics():
    tone = (6553 * np.sin(2 * np.pi * 440 * np.arange(16000) / 16000)).astype(np.int16)
    features = FrontEnd("numpy-fbank")(tone)
    assert features.shape == (99, 80)
    statistics = features.min(), features.max(), features.mean(dtype=np.float64)
    np.testing.assert_allclose(statistics, [-23.025850, -3.616596, -16.075018], rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"window_type": "blackman"}, {"window": "blackman"}),
        ({"window_type": "rectangular", "use_power": False}, {"window": "rectangular", "spectrum": "magnitude"}),
        ({"round_to_power_of_two": False, "high_freq": -400}, {"n_fft": 400, "fmax": 7600}),
        (
            {"use_energy": True, "raw_energy": False},
            {"energy": "first", "energy_source": "windowed", "energy_floor": 1},
        ),
        ({"frame_length": 34.5, "round_to_power_of_two": False}, {"frame_samples": 552, "n_fft": 552}),
    ],
)
def test_other_kaldi_options(theirs, ours):
    torch, kaldi = pytest.importorskip("torch"), pytest.importorskip("torchaudio.compliance.kaldi")
    samples = sounds.speech(1)
    expected = kaldi.fbank(torch.from_numpy(samples)[None].float(), num_mel_bins=80, **theirs).numpy()
    assert_within(oracles.NATURAL_LOG, FrontEnd(Spec.load("kaldi-fbank-80").replace(**ours))(samples), expected)


def test_lhotse_with_an_odd_hop():
    lhotse, samples = pytest.importorskip("lhotse"), oracles.noise(44100)
    expected = lhotse.Fbank(lhotse.FbankConfig(sampling_rate=44100)).extract(samples, 44100)
    lengths = {"sample_rate": 44100, "frame_samples": 1102, "hop_samples": 441, "n_fft": 2048, "fmax": 21650}
    spec = Spec.load("lhotse-fbank").replace(edge="half-overlap", **lengths)
    assert oracles.errors(FrontEnd(spec)(samples), expected)[0] < oracles.NATURAL_LOG.noise_max


def test_deltas_are_torchaudios():
    torch, functional = pytest.importorskip("torch"), pytest.importorskip("torchaudio.functional")
    features = FrontEnd(Spec.load("kaldi-mfcc").replace(deltas=2))(sounds.speech(45))
    first = functional.compute_deltas(torch.from_numpy(features[:, :13].T.copy()))
    expected = torch.cat([first, functional.compute_deltas(first)]).numpy().T
    np.testing.assert_allclose(features[:, 13:], expected, rtol=0, atol=2e-5)
