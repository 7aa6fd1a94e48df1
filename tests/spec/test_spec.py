import hashlib
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

from prep.errors import UsageError
from prep.frontend.tables import empty_filters
from prep.spec import Spec, preset_name, preset_names

ROOT = Path(__file__).parents[2]
WHISPER, KALDI = Spec.load("whisper-80"), Spec.load("kaldi-fbank-80")


def test_every_preset_keeps_its_fingerprint():
    pinned = json.loads(Path(__file__).with_name("fingerprints.json").read_text())
    assert {name: Spec.load(name).fingerprint for name in preset_names()} == pinned


def test_the_fingerprint_is_the_hash_of_the_sorted_settings():
    text = json.dumps(WHISPER.to_dict(), sort_keys=True, separators=(",", ":"))
    assert WHISPER.fingerprint == hashlib.sha256(text.encode()).hexdigest()


def test_a_later_setting_counts_only_where_it_is_set():
    class NextRelease(Spec, frozen=True, kw_only=True):
        warp: float = 1.0

    assert NextRelease(**WHISPER.to_dict()).fingerprint == WHISPER.fingerprint
    assert NextRelease(**WHISPER.to_dict(), warp=0.9).fingerprint != WHISPER.fingerprint


@pytest.mark.parametrize(
    "settings",
    [
        {"fmin": 20, "scale": np.float32(32768), "n_mels": np.int64(80), "offset": -0.0},
        {"fmax": 8000},
        {"fill": "zero", "pad_samples": 9, "lifter": 22, "magnitude_epsilon": 1, "noise_keep": 0.5},
        {"energy_floor": 1, "normalize_ddof": 1, "delta_window": 3, "stack_edge": "repeat"},
    ],
)
def test_one_front_end_has_one_fingerprint(settings):
    for same in KALDI.replace(**settings), Spec(**KALDI.to_dict() | settings):
        assert (same, same.fingerprint, preset_name(same)) == (KALDI, KALDI.fingerprint, "kaldi-fbank-80")


@pytest.mark.parametrize("name", preset_names())
def test_round_trips(name, tmp_path):
    spec = Spec.load(name)
    assert preset_name(spec) == name
    spec = spec.replace(channel=1, cmvn_shift=np.linspace(-1, 1e-7, spec.dims), cmvn_scale=[1 / 3] * spec.dims)
    (tmp_path / "a.toml").write_text(spec.to_toml())
    (tmp_path / "spec.json").write_text(json.dumps({"fingerprint": spec.fingerprint, **spec.to_dict()}))
    assert {
        Spec.load(tmp_path / "a.toml"),
        Spec.load(tmp_path / "spec.json"),
        Spec.load(tmp_path),
        Spec.from_dict(json.loads(spec.canonical_json())),
        pickle.loads(pickle.dumps(spec)),
        msgspec.msgpack.decode(msgspec.msgpack.encode(spec), type=Spec),
    } == {spec}
    assert preset_name(spec) is None


@pytest.mark.parametrize(
    ("frame", "hop", "same"), [(400, 160, True), (401, 160, True), (401, 161, True), (400, 161, False)]
)
def test_two_edge_rules_are_one_where_they_agree(frame, hop, same):
    a, b = (KALDI.replace(edge=edge, frame_samples=frame, hop_samples=hop) for edge in ("half-hop", "half-overlap"))
    assert (a == b) == (hop // 2 - frame // 2 == -((frame - hop) // 2)) == same


def test_a_spec_is_frozen():
    with pytest.raises(AttributeError):
        WHISPER.n_mels = 40


def test_overrides_as_people_type_them():
    typed = [
        "N-Mels = 40",
        "window=Hamming",
        "preemphasis=.97",
        "remove_dc=True",
        "dynamic_range=None",
        "edge='center'",
    ]
    assert WHISPER.diff(WHISPER.override(typed)) == {
        "edge": ("centre-1", "centre"),
        "remove_dc": (False, True),
        "preemphasis": (0, 0.97),
        "window": ("hann", "hamming"),
        "n_mels": (80, 40),
        "dynamic_range": (8, None),
    }


def test_fmax_follows_the_rate_unless_it_is_set():
    assert KALDI.replace(sample_rate=8000).fmax_hz == 4000
    assert Spec.load("lhotse-fbank").replace(sample_rate=48000).fmax_hz == 7600


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ("n_mel=40", "unknown setting 'n_mel': did you mean n_mels"),
        ("hop_length=128", "did you mean hop_samples"),
        ("n_mels", "KEY=VALUE"),
        ("n_mels=0", "n_mels = .* from 1 to 1024"),
        ("n_mels=40.5", "whole number"),
        ("fmin=nan", "fmin = .* a number"),
        ("scale=inf", "scale = .* a number"),
        ("window=kaiser", "window = .* hamming"),
        ("remove_dc=maybe", "true or false"),
        ("channel=-1", "channel = .* or none"),
        ("n_fft=256", "frame_samples = 400 exceeds n_fft = 256: raise"),
        ("fmax=9000", "at most 8000"),
        ("fmin=8000", "lower fmin"),
        ("n_mfcc=81", "lower n_mfcc"),
        ("pad=to-length", "set pad_samples"),
        ("pad=to-length pad_samples=100", "too short"),
        ("pad=at-least pad_samples=16000 pad_frames=10", "no room"),
        ("edge=same hop_samples=500", "shorten the hop"),
        ("log=none", "dynamic_range = none"),
        ("cmvn_shift=[1,2] cmvn_scale=[1,2]", "80 dimensions"),
        ("cmvn_shift=[1,", "list of finite numbers"),
    ],
)
def test_a_mistake_names_the_setting_and_the_fix(assignments, message):
    with pytest.raises(UsageError, match=message):
        WHISPER.override(assignments.split())


def test_the_constructor_checks_too():
    with pytest.raises(UsageError, match="hop_samples"):
        Spec(**WHISPER.to_dict() | {"hop_samples": 0})


def test_a_file_as_a_person_saves_it(tmp_path):
    path = tmp_path / "mine.TOML"
    path.write_bytes('\ufeff# café\r\n\r\nExtends = "Kaldi_Fbank_80"\r\nN_MELS =\xa0"40"\r\nwindow = "HANN"'.encode())
    assert Spec.load(path) == KALDI.replace(n_mels=40, window="hann")


def test_extends_starts_from_the_files_folder(tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "base.toml").write_text('extends = "whisper-80"\nn_mels = 40\nfmin = 50')
    (tmp_path / "team/mine.toml").write_text('extends = "../base.toml"\nn_mels = 64')
    assert Spec.load(tmp_path / "team/mine.toml") == WHISPER.replace(n_mels=64, fmin=50)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "lacks sample_rate, .*extends"),
        (b'extends = "wisper-80"', "did you mean whisper-80"),
        (b'extends = "mine.toml"', "circle"),
        (b"extends = whisper-80", "line 1.*quotes"),
        (b'extends = "whisper-80"\n[mel]\nn_mels = 3', r"no sections such as \[mel]"),
        (b'extends = "whisper-80"\nn_mels = 3\nN_MELS = 4', "n_mels is set twice"),
        (b'extends = "whisper-80"\nn_mels = true', "whole number"),
        (b'extends = "whisper-80"\nfmin = 2020-01-01', "fmin = .* a number"),
        ('extends = "whisper-80"'.encode("utf-16"), "UTF-8"),
        (b'{"sample_rate": ', "spec.json"),
        (json.dumps({"fingerprint": KALDI.fingerprint, **WHISPER.to_dict()}).encode(), "do not match the fingerprint"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_named_with_the_cause(content, message, tmp_path):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(UsageError, match=f"mine.toml: .*{message}"):
        Spec.load(tmp_path / "mine.toml")


def test_lengths():
    sensevoice, padded = Spec.load("sensevoice"), Spec.load("whisper-128-30s")
    assert (sensevoice.dims, sensevoice.row_hop_samples, sensevoice.num_frames(32000)) == (560, 960, 33)
    assert (sensevoice.max_samples, sensevoice.padded_frames, sensevoice.num_frames(399)) == (None, None, 0)
    assert (padded.max_samples, padded.padded_frames, padded.num_frames(1), padded.num_frames(0)) == (
        480000,
        3000,
        3000,
        0,
    )
    assert padded.replace(normalize="mean").padded_frames is None


@pytest.mark.parametrize(
    ("name", "rate", "row_hop"), [("small-device", 16000, 512), ("fine-time", 16000, 128), ("telephone-8k", 8000, 80)]
)
def test_the_example_configs(name, rate, row_hop):
    spec = Spec.load(ROOT / f"configs/{name}.toml")
    assert (spec.sample_rate, spec.row_hop_samples, empty_filters(spec)) == (rate, row_hop, [])


def test_the_manual_lists_every_setting_in_order():
    settings = (ROOT / "docs/specs.md").read_text(encoding="utf-8").partition("## Settings")[2].partition("###")[0]
    assert re.findall(r"^\| `(\w+)`", settings, re.MULTILINE) == list(WHISPER.to_dict())


def test_loading_a_spec_imports_nothing_heavy():
    code = "import prep, sys; prep.Spec.load('ast').fingerprint; print({'numpy', 'numba', 'av'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
