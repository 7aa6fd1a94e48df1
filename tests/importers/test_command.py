import pytest
from builds import command, reported

import prep
from prep.errors import UsageError
from prep.spec.importers import import_spec


def test_the_output_loads_as_it_is(config):
    settings = {"feature_extractor_type": "Gemma4AudioFeatureExtractor", "feature_size": 2, "per_bin_mean": [1, 2e-9]}
    path = config("preprocessor_config.json", settings | {"dither": 1e-5})
    printed = command("spec", "import", path)
    spec = prep.Spec.load(config("imported.toml", printed.stdout))
    assert spec == import_spec(path).spec and spec.cmvn_shift == (-1, -2e-9)
    assert "dither" in printed.stderr


def test_json_names_the_format_and_the_preset(config):
    result = reported("spec", "import", config("a.conf", "--dither=0"), "--kind", "MFCC")
    assert (result["format"], result["preset"]) == ("kaldi-mfcc", "kaldi-mfcc")
    assert prep.Spec.from_dict(result["spec"]).fingerprint == result["fingerprint"]


def test_a_refusal_is_one_line_and_prints_no_spec(config):
    result = command("spec", "import", config("fbank.conf", "--vtln-warp=1.1"))
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.count("\n") == 1 and "--vtln-warp" in result.stderr


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("", {}, "no settings"),
        ("[1, 2]", {}, "no settings"),
        ('{"model_type": "whisper"}', {}, "no feature_extractor_type"),
        ('{"num_mels": 80,}', {}, "syntax"),
        ("feature_type: kaldi-fbank", {"kind": "mfcc"}, "--kind"),
        ("feature_type: kaldi-fbank", {"sample_rate": 8000}, "16000 Hz"),
    ],
)
def test_other_files_and_needless_options(imported, text, options, message):
    with pytest.raises(UsageError, match=message):
        imported("settings", text, **options)


def test_a_missing_file_and_an_empty_folder(tmp_path):
    with pytest.raises(UsageError, match="No such file"):
        import_spec(str(tmp_path / "fbank.conf"))
    with pytest.raises(UsageError, match="has no preprocessor_config"):
        import_spec(str(tmp_path))
