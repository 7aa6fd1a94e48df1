import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import sounds
from builds import build, command
from click.testing import CliRunner
from whisper_oracle import TINY, librispeech, own_transcripts

import prep
from prep.analysis.wer import word_error_rate
from prep.analysis.wer_clips import common_ids
from prep.cli.wer import wer
from prep.whisper import Transcriber

DEMO = Path(__file__).parents[2] / "jobs/demo"
SPEC = prep.Spec.load("whisper-80")

pytestmark = pytest.mark.usefixtures("tiny")


def corpus(folder, clips):
    """From {id: (samples, text or None)}."""
    folder.mkdir()
    for name, (samples, text) in clips.items():
        (folder / name).parent.mkdir(exist_ok=True)
        sounds.write(folder / f"{name}.wav", np.rint(samples * 32768).astype(np.int16))
        if text is not None:
            (folder / f"{name}.txt").write_text(text)
    return folder


def spoken(name):
    return prep.load_audio(DEMO / name, SPEC)


def printed(*arguments):
    result = CliRunner().invoke(wer, [*map(str, arguments), "--model", TINY], catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout


def test_our_features_give_the_transcripts_of_the_models_own_extractor(shared_data, tmp_path):
    """On a sample. benchmarks/robustness.py does the same for all 75."""
    folder = shared_data / "speech/librispeech"
    build(folder, tmp_path / "out", spec="whisper-80-30s")
    (score,) = word_error_rate([tmp_path / "out"], TINY, language="en", limit=12).datasets
    assert (score.scored, score.left_out, score.without_text) == (12, 63, 48)
    paths = [librispeech(folder)[Path(clip.id).name][0] for clip in score.clips]
    theirs = own_transcripts(prep.load_audio(path, SPEC) for path in paths)
    assert [clip.transcript for clip in score.clips] == list(theirs)
    assert score.interval[0] < score.wer < score.interval[1] < 0.4


def test_a_clip_over_30_s_is_heard_to_its_end(shared_data, tmp_path):
    clips = list(librispeech(shared_data / "speech/librispeech/test-clean").values())
    parts = [prep.load_audio(path, SPEC) for path, _ in clips]
    samples = np.concatenate([*parts, np.zeros(80_000, np.float32), spoken("harbour.flac")])
    assert len(samples) - len(spoken("harbour.flac")) > 480_000
    text = " ".join(text for _, text in clips) + " The ferry left the harbour at seven."
    audio = corpus(tmp_path / "audio", {"long": (samples, text), "short": (parts[0], clips[0][1])})
    build(audio, tmp_path / "out", spec="whisper-80-transcribe")
    (score,) = word_error_rate([tmp_path / "out"], TINY).datasets
    assert (score.long_form, score.stopped) == (1, 0) and score.wer < 0.25
    assert score.clips[0].transcript == next(own_transcripts([samples]))
    assert "left the" in score.clips[0].transcript[-40:]


def test_errors_are_counted_after_normalisation_and_every_row_is_accounted_for(tiny, tmp_path):
    weather = spoken("weather.opus")
    heard = Transcriber(tiny).normalizer("en")(next(own_transcripts([weather]))).split()
    clips = {
        "test/right": (weather, "[door] Um; " + " - ".join(heard).upper()),
        "test/wrong": (weather, " ".join(["deleted", *heard[:2], "substituted", *heard[3:-2], heard[-1]])),
        "test/untranscribed": (spoken("kettle.wav"), None),
        "test/blank": (spoken("kettle.wav"), " \n"),
        "test/too-long": (np.tile(spoken("kettle.wav"), 30), "Put the kettle on."),
        "train/other": (spoken("kettle.wav"), "Put the kettle on."),
    }
    build(corpus(tmp_path / "audio", clips), tmp_path / "out", spec="whisper-80-30s", max_rejected=1)
    result = json.loads(printed(tmp_path / "out", "--split", "test", "--language", "English", "--json"))
    (score,), words = result["datasets"], 2 * len(heard)
    assert [score[name] for name in ("words", "substitutions", "deletions", "insertions")] == [words, 1, 1, 1]
    assert [score[name] for name in ("scored", "without_text", "left_out", "rejected")] == [2, 2, 0, 1]
    assert (result["language"], score["wer"], score["interval"]) == ("en", 3 / words, [0, 6 / words])


def test_two_datasets_are_compared_on_their_common_clips(demo, tmp_path):
    audio = shutil.copytree(DEMO, tmp_path / "audio", ignore=shutil.ignore_patterns("orchard*", "harbour*"))
    settings = {"noise_subtraction": 1.5, "preemphasis": 0.97, "dynamic_range": 0.01}
    build(audio, tmp_path / "flat", spec=SPEC.replace(**settings), speed=[0.9, 1.0])
    first, second = printed(demo, tmp_path / "flat", "--language", "en").split("\n\n")[1:]
    assert "2 clips" in first and "2 past --limit or not in every dataset" in first
    assert "preemphasis = 0.97, noise_subtraction = 1.5, dynamic_range = 0.01" in second
    assert "worse than the first" in second and "2 transcripts\n" in second


def test_speeds_are_scored_apart_and_count_as_one_utterance(tmp_path):
    audio = corpus(tmp_path / "audio", {"one": (spoken("weather.opus"), (DEMO / "weather.txt").read_text())})
    build(audio, tmp_path / "out", speed=[0.9, 1.0], dtype="float16")
    (score,) = word_error_rate([tmp_path / "out"], TINY).datasets
    assert (score.scored, score.words, score.interval) == (2, 16, None)
    assert list(score.wer_by_speed) == ["0.9", "1"] and score.wer == pytest.approx(sum(score.wer_by_speed.values()) / 2)
    assert score.wer_by_speed["1"] == score.clips[0].errors / 8 < 0.3


def test_another_language_is_detected_and_normalised_as_itself(shared_data, tmp_path):
    (path,) = (shared_data / "speech/other/mls-spanish").glob("*.lab")
    (sound,) = (other for other in path.parent.iterdir() if other != path)
    build(corpus(tmp_path / "audio", {"es": (prep.load_audio(sound, SPEC), path.read_text())}), tmp_path / "out")
    result = word_error_rate([tmp_path / "out"], TINY)
    assert result.language == "es" and result.datasets[0].wer < 0.5


def test_each_language_has_whispers_normalisation(tiny):
    normalizer = Transcriber(tiny).normalizer
    assert normalizer("en")("Mr. Gray's colour: twenty-one!").split() == ["mister", "gray", "is", "color", "21"]
    assert normalizer("de")("Um zwölf, bitte!").split() == ["um", "zwölf", "bitte"]
    assert normalizer("zh")("你好。世界").split() == ["你", "好", "世", "界"]


def test_a_loop_is_stopped_without_harm_to_its_batch(tiny):
    front_end = prep.FrontEnd(tiny.spec)
    clips = [np.tile(spoken("kettle.wav"), 14), spoken("weather.opus")]
    looping, plain = Transcriber(tiny, "en")([front_end(clip[:480_000]) for clip in clips])
    assert looping.stopped and len(looping.text.split()) < 40
    assert not plain.stopped and plain.text.endswith("snow.")


def test_a_sample_depends_on_the_ids_alone():
    ids = [f"clip-{number:03d}" for number in range(100)]
    sample = common_ids([dict.fromkeys(ids)], 10)
    assert len(sample) == 10 and sample != ids[:10]
    assert sample == common_ids([dict.fromkeys(ids[::-1]), dict.fromkeys([*ids, "more"])], 10)


def test_mistakes_are_refused(demo, tmp_path):
    audio = corpus(tmp_path / "audio", {"other": (spoken("kettle.wav"), None)})
    build(audio, tmp_path / "silent")
    (audio / "other.txt").write_text("[music]")
    build(audio, tmp_path / "other")
    for paths, options, message in [
        ([tmp_path / "silent"], {}, "none of the 1 clips .* has text"),
        ([demo, tmp_path / "other"], {}, "share no clip with text"),
        ([tmp_path / "other"], {}, "has no words once it is normalised"),
        ([demo], {"language": "Klingon"}, "does not know the language 'Klingon': choose from af am"),
        ([demo], {"split": "dev"}, "has no split 'dev'"),
    ]:
        with pytest.raises(prep.UsageError, match=message):
            word_error_rate(paths, TINY, **options)


def test_features_that_the_model_cannot_take_are_refused(demo, tmp_path):
    build(DEMO, tmp_path / "kaldi", spec="kaldi-fbank-80")
    result = command("wer", demo, tmp_path / "kaldi", "--model", TINY)
    assert result.returncode == 2 and result.stderr.count("\n") == 1
    assert (
        "kaldi: openai/whisper-tiny cannot take these features (scale is 32768.0, not 1.0; log is ln" in result.stderr
    )
    assert result.stderr.endswith("build with --spec whisper-80-30s\n")
