import subprocess
import sys

import numpy as np
import pytest
import sounds
from builds import command, reported

import prep
from prep.analysis.align import align
from prep.analysis.align.stages import STAGES
from prep.errors import UsageError

KALDI = prep.Spec.load("kaldi-fbank-80")
SAMPLES = sounds.speech(1.0)


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    return str(sounds.write(tmp_path_factory.mktemp("align") / "speech.wav", SAMPLES))


@pytest.fixture
def against(audio, tmp_path):
    """Aligns a spec with the stages that another program saved."""

    def run(stages, spec=KALDI, **options):
        np.savez(tmp_path / "theirs.npz", **stages)
        return align(audio, spec, str(tmp_path / "theirs.npz"), **options)

    return run


def port(window=None, fmin=20, log=np.log, scale=1):
    """Kaldi's fbank as someone would port it, in float64, with every frame of each stage."""
    frames = np.lib.stride_tricks.sliding_window_view(SAMPLES.astype(float) * scale, 400)[::160]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = frames - 0.97 * np.concatenate([frames[:, :1], frames[:, :-1]], axis=1)
    windowed = frames * (np.hanning(400) ** 0.85 if window is None else window)
    power = np.abs(np.fft.rfft(windowed, 512)) ** 2
    edges, bins = np.linspace(np.log1p(fmin / 700), np.log1p(8000 / 700), 82), np.log1p(np.arange(257) * 31.25 / 700)
    mel = power @ np.stack([np.interp(bins, edges[m : m + 3], [0, 1, 0]) for m in range(80)], axis=1)
    logs = log(np.maximum(mel, 2.0**-23))
    return {"samples": SAMPLES, "windowed": windowed, "power": power, "mel": mel, "log_mel": logs, "features": logs}


@pytest.mark.parametrize("frame", [0, 37])
def test_a_right_port_agrees_at_every_stage(against, frame):
    result = against(port(), frame=frame)
    assert [(each.stage, each.agrees) for each in result.comparisons] == [(stage, True) for stage in STAGES]
    assert result.causes == []


@pytest.mark.parametrize(
    "mistake, stage, cause, pattern",
    [
        ({"window": np.hanning(401)[:400] ** 0.85}, "windowed", "window_periodic", None),
        ({"scale": 0.5}, "windowed", "scale", "theirs is ours * 0.5"),
        ({"fmin": 21}, "mel", "fmin", None),
        ({"log": np.log10}, "log_mel", "log", "theirs is ours * 0.434294"),
        ({"log": lambda mel: np.log(mel) + 3}, "log_mel", "offset", "theirs is ours +3"),
    ],
)
def test_names_a_ports_first_wrong_stage(against, mistake, stage, cause, pattern):
    result = against(port(**mistake))
    first = result.first_divergence
    assert (first.stage, first.pattern) == (stage, pattern)
    assert cause in result.causes and "n_fft" not in result.causes
    assert first.max_error == pytest.approx(np.abs(port(**mistake)[stage][0] - port()[stage][0]).max(), rel=1e-2)


def test_the_causes_reach_back_to_the_last_stage_that_agrees(against):
    stages = port(fmin=100)
    assert {"window", "n_fft", "fmin", "log"} <= set(against({"log_mel": stages["log_mel"]}).causes)
    assert "window" not in against({name: stages[name] for name in ("windowed", "log_mel")}).causes


@pytest.mark.parametrize(
    "stage, arrange",
    [
        ("samples", lambda x: x / 32768),
        ("samples", lambda x: x.astype(np.float32)[None]),
        ("windowed", lambda x: x[5]),
        ("windowed", lambda x: np.pad(x[5], (0, 112))),
        ("windowed", lambda x: np.pad(x, ((0, 0), (56, 56))).T),
        ("power", lambda x: x[:, :256].T),
        ("power", lambda x: np.concatenate([x[5], x[5, -2:0:-1]])),
        ("mel", lambda x: x[5, :, None]),
        ("log_mel", lambda x: x.T[None].astype(np.float16)),
        ("features", lambda x: x.T[None]),
        ("features", lambda x: x.ravel()),
    ],
)
def test_any_one_stage_in_any_layout(against, stage, arrange):
    (right,) = against({stage.upper(): arrange(port()[stage]), "frame": 5}).comparisons
    (wrong,) = against({stage: arrange(np.roll(port()[stage], 1, axis=0)), "frame": 5}).comparisons
    assert right.agrees and not wrong.agrees and wrong.shape == wrong.their_shape


def test_other_shapes_and_nan_diverge(against):
    features = port()["features"]
    short = against({"features": features[:-1].T}).first_divergence
    assert short.their_shape == (len(features) - 1, 80) and short.max_error < 1e-2
    assert "NaN" in against({"features": features * np.nan}).first_divergence.pattern
    assert against({"features": np.stack([features] * 2)}).first_divergence.max_error is None


def test_a_wider_tolerance_passes_a_fixed_point_port(against):
    rounded = {"log_mel": np.round(port()["log_mel"] * 16) / 16 + 1e-3}
    assert against(rounded).first_divergence and not against(rounded, tolerance=0.02).first_divergence


@pytest.mark.parametrize(
    "changes, stage, causes",
    [
        ({"sample_rate": 8000, "n_mels": 40}, "samples", ["sample_rate"]),
        ({"window": "hamming", "fmin": 0}, "windowed", ["window"]),
        ({"n_fft": 1024, "log": "db"}, "power", ["n_fft"]),
        ({"triangles": "hz", "hop_samples": 80}, "mel", ["triangles"]),
        ({"divisor": 2, "stack": 2}, "log_mel", ["divisor"]),
        ({"hop_samples": 80}, "features", ["hop_samples"]),
        ({"normalize": "mean"}, "features", ["normalize"]),
    ],
)
def test_against_a_spec_blames_only_settings_that_differ(audio, tmp_path, changes, stage, causes):
    (tmp_path / "other.toml").write_text(KALDI.replace(**changes).to_toml())
    result = align(audio, KALDI, str(tmp_path / "other.toml"))
    assert (result.first_divergence.stage, result.causes) == (stage, causes)


def test_a_silent_frame_clears_no_setting(tmp_path):
    audio = sounds.write(tmp_path / "late.wav", np.concatenate([np.zeros(800, np.int16), SAMPLES]))
    result = align(str(audio), KALDI, "wespeaker")
    assert (result.first_divergence.stage, result.causes) == ("features", ["window", "normalize"])


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_never_loads_a_pickle(against, tmp_path):
    with pytest.raises(UsageError, match="without objects"):
        against({"mel": np.array([Planted(str(tmp_path / "ran"))])})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "stages, options, message",
    [
        ({"arr_0": SAMPLES}, {}, "holds no stage"),
        ({"power": np.ones(257, complex)}, {}, "real numbers"),
        ({"mel": np.ones(80), "frame": 3}, {"frame": 4}, "holds frame 3"),
        ({"mel": np.ones(80), "frame": np.ones(400)}, {}, "one whole number"),
        ({"mel": np.ones(80)}, {"frame": 98}, "0 to 97"),
    ],
)
def test_mistakes(against, stages, options, message):
    with pytest.raises(UsageError, match=message):
        against(stages, **options)


def test_saves_the_kernels_own_stages_and_reads_them_back(audio, tmp_path):
    saved = tmp_path / "stages.npz"
    result = reported("align", audio, "--spec", "kaldi-fbank-80", "--frame", 9, "--save", saved)
    with np.load(saved) as stages:
        assert set(stages) == {*STAGES, "frame"}
        assert np.array_equal(stages["features"], prep.FrontEnd(KALDI)(SAMPLES))
        assert stages["log_mel"].tolist() == stages["features"][9].tolist() == result["stages"]["log_mel"]["values"]
        assert result["stages"]["features"]["max"] == stages["features"].max()
    again = reported("align", audio, "--spec", "kaldi-fbank-80", "--against", saved)
    assert (again["frame"], again["first_divergence"], len(again["comparisons"])) == (9, None, 6)
    assert command("align", audio, "--spec", "espnet", "--against", saved, "--save", saved).returncode == 2


def test_says_it_in_words(audio):
    printed = command("align", audio, "--spec", "whisper-80", "--against", "whisper-128").stdout
    assert "first stage that diverges is mel: shape [80] vs [128]" in printed and "n_mels (80 vs 128)." in printed


def test_plots(audio, tmp_path):
    image = pytest.importorskip("matplotlib.image")
    command("align", audio, "--spec", "kaldi-fbank-80", "--against", "lhotse-fbank", "--plot", tmp_path / "both.png")
    assert image.imread(tmp_path / "both.png").shape[:2] == (1250, 1500)


def test_says_which_extra_a_plot_needs(audio, tmp_path):
    without = "import sys; sys.modules['matplotlib'] = None; from prep.cli.main import main; main()"
    arguments = ["align", audio, "--spec", "espnet", "--plot", tmp_path / "a.png"]
    result = subprocess.run([sys.executable, "-c", without, *arguments], capture_output=True, text=True)
    assert result.returncode == 2 and "pip install matplotlib" in result.stderr
