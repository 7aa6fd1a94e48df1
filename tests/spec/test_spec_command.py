import json

from click.testing import CliRunner

from prep.cli.main import prep
from prep.spec import Spec, preset_names


def run(*arguments):
    return CliRunner().invoke(prep, ["spec", *arguments])


def test_list():
    assert [line.split()[0] for line in run("list").stdout.splitlines()] == preset_names()
    listed = {entry["name"]: entry for entry in json.loads(run("list", "--json").stdout)}
    assert (listed["sensevoice"]["dims"], listed["vocos"]["sample_rate"]) == (560, 24000)
    assert "WeNet" in listed["kaldi-fbank-80"]["models"]


def test_show_prints_a_spec_file(tmp_path):
    shown, expected = run("show", "whisper-80", "--set", "n_mels=40").stdout, Spec.load("whisper-80").replace(n_mels=40)
    (tmp_path / "shown.toml").write_text(shown)
    assert Spec.load(tmp_path / "shown.toml") == expected
    assert expected.fingerprint in shown
    assert "All-zero" not in shown


def test_show_points_out_all_zero_filters():
    assert "All-zero mel filters, counted from 0: 0, 3, 6, 13." in run("show", "torchaudio-mel").stdout
    shown = json.loads(run("show", "numpy-fbank", "--set", "n_mels=128", "--json").stdout)
    assert (len(shown["empty_mel_filters"]), shown["preset"], shown["spec"]["n_mels"]) == (13, None, 128)


def test_diff():
    assert run("diff", "whisper-80", "whisper-128").stdout == "n_mels  80 -> 128\n"
    assert json.loads(run("diff", "whisper-80", "whisper-128", "--json").stdout) == {"n_mels": {"a": 80, "b": 128}}
    assert run("diff", "whisper-80", "whisper-128", "--set", "n_mels=80").stdout == "The specs are the same.\n"


def test_a_mistake_gets_one_line():
    result = run("show", "wisper-80")
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert "did you mean whisper-80" in result.stderr
