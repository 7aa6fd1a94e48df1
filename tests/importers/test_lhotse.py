import numpy as np
import oracles
import pytest

import prep
from prep.errors import UsageError
from prep.spec.importers import import_spec

pytestmark = pytest.mark.filterwarnings("ignore:.*snip_edges")


@pytest.mark.parametrize(
    "settings",
    [
        {"feature_type": "kaldi-fbank", "sampling_rate": 8000, "num_mel_bins": 30, "window_type": "blackman"},
        {"feature_type": "kaldi-fbank", "sampling_rate": 44100, "num_filters": 101, "use_fft_mag": True},
        {"feature_type": "kaldi-fbank", "frame_length": 0.0345, "round_to_power_of_two": False, "snip_edges": True},
        {"feature_type": "kaldi-fbank", "use_energy": True, "raw_energy": False, "energy_floor": 1e-3},
        {"feature_type": "kaldi-fbank", "preemph_coeff": 0.0, "low_freq": 64.0, "high_freq": 0.0, "norm_filters": True},
        {"feature_type": "kaldi-mfcc", "sampling_rate": 22050, "num_ceps": 20, "cepstral_lifter": 30},
        {"feature_type": "fbank", "num_mel_bins": 101, "window_type": "blackman", "use_energy": True},
        {"feature_type": "mfcc", "frame_length": 0.0345, "preemphasis_coefficient": 0.9},
        {"feature_type": "whisper-fbank", "num_filters": 128},
        {"feature_type": "librosa-fbank", "sampling_rate": 44100, "fft_size": 552, "hop_size": 138, "fmax": None},
    ],
)
def test_agrees_with_lhotse(config, speech, settings):
    lhotse = pytest.importorskip("lhotse")
    pytest.importorskip("torchaudio"), pytest.importorskip("librosa")
    path = config("extractor.yml", settings)
    lhotse.FeatureExtractor.from_yaml(path).to_yaml(path)  # with every setting, as lhotse writes it
    spec, _, notes = import_spec(path, sample_rate=44100 if settings["feature_type"] in ("fbank", "mfcc") else None)
    samples = speech(spec.sample_rate)
    ours = prep.FrontEnd(spec)(samples)
    theirs = lhotse.FeatureExtractor.from_yaml(path).extract(samples, spec.sample_rate)
    if any("row" in note for note in notes):
        assert abs(len(ours) - len(theirs)) <= 1
        ours, theirs = ours[: len(theirs)], theirs[: len(ours)]
    worst, mean = oracles.errors(ours, theirs)
    gate = oracles.LIFTERED if spec.n_mfcc else oracles.NATURAL_LOG
    assert worst < gate.speech_max and mean < gate.speech_mean


def test_gives_lhotses_stored_features(shared_data):
    folder = shared_data / "listings/lhotse/test/fixtures/libri"
    spec = import_spec(str(folder / "fbank40.yml")).spec
    assert spec == prep.Spec.load("lhotse-fbank").replace(n_mels=40)
    ours = prep.FrontEnd(spec)(oracles.read_wav(next(folder.glob("*.wav"))))
    worst, _ = oracles.errors(ours, np.load(next(folder.glob("storage/*.npy"))))
    assert worst < 2**-6 + 1e-3  # they went through lilcom, which rounds to steps of 2^-5


def test_kaldifeat_with_its_nested_options(config, speech):
    native = pytest.importorskip("kaldi_native_fbank")
    frame, mel = (
        {"samp_freq": 8000.0, "frame_length_ms": 34.5, "snip_edges": False},
        {"num_bins": 30, "high_freq": -400},
    )
    settings = {"feature_type": "kaldifeat-fbank", "frame_opts": frame, "mel_opts": mel, "chunk_size": 120000}
    options = native.FbankOptions()
    for group, values in ((options.frame_opts, frame | {"dither": 0}), (options.mel_opts, mel)):
        for name, value in values.items():
            setattr(group, name, value)
    online = native.OnlineFbank(options)
    online.accept_waveform(8000, speech(8000).tolist())
    online.input_finished()
    theirs = np.stack([online.get_frame(t) for t in range(online.num_frames_ready)])
    worst, mean = oracles.errors(prep.FrontEnd(import_spec(config("a.yaml", settings)).spec)(speech(8000)), theirs)
    assert worst < oracles.NATURAL_LOG.speech_max and mean < oracles.NATURAL_LOG.speech_mean


def test_a_number_that_yaml_takes_for_text(imported):
    assert imported("a.yml", "feature_type: kaldi-fbank\nuse_energy: yes\nenergy_floor: 1e-5").energy_floor == 1e-5


@pytest.mark.parametrize(
    "text, named",
    [
        ("feature_type: kaldi-fbank\ntorchaudio_compatible_mel_scale: false", "torchaudio_compatible_mel_scale"),
        ("feature_type: kaldi-fbank\nnum_ceps: 13", "num_ceps = 13"),
        ("feature_type: kaldifeat-fbank\nmel_opts: {htk_mode: true}", "htk_mode = true"),
        ("feature_type: kaldi-spectrogram", "kaldi-spectrogram"),
        ("feature_type: fbank", "--sample-rate"),
        ("feature_type: kaldi-fbank\n\tdither: 0", "line 2"),
        ("feature_type: !!python/name:os.getcwd", "syntax"),
    ],
)
def test_refuses_by_name(imported, text, named):
    with pytest.raises(UsageError, match=named):
        imported("a.yml", text)
