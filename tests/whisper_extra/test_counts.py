import functools

import numpy as np
import pytest
import sounds
from hypothesis import given
from hypothesis import strategies as st

import prep
from prep.analysis.wer_clips import model_input
from prep.analysis.wer_counts import count_errors, interval, resampled_rates
from prep.whisper.transcriber import ends_in_loop


@pytest.mark.parametrize(
    ("reference", "transcript", "counts"),
    [
        ("a b c", "a b c", (0, 0, 0)),
        ("a b c", "a x c", (1, 0, 0)),
        ("a b c d", "a c d e", (0, 1, 1)),
        ("a b", "b a", (2, 0, 0)),
        ("a b c", "", (0, 3, 0)),
        ("", "a b", (0, 0, 2)),
        ("", "", (0, 0, 0)),
    ],
)
def test_known_counts(reference, transcript, counts):
    assert count_errors(reference.split(), transcript.split()) == counts


@given(st.text("abc", max_size=9), st.text("abcd", max_size=9))
def test_counts_are_the_best_of_all_alignments(reference, transcript):
    @functools.cache
    def alignments(left, right):
        if not left or not right:
            return {(0, len(left), len(right))}
        return (
            {(s + (left[0] != right[0]), d, i) for s, d, i in alignments(left[1:], right[1:])}
            | {(s, d + 1, i) for s, d, i in alignments(left[1:], right)}
            | {(s, d, i + 1) for s, d, i in alignments(left, right[1:])}
        )

    best = min(alignments(reference, transcript), key=lambda counts: (sum(counts), -counts[0]))
    assert count_errors(reference, transcript) == best


def test_the_interval_is_seeded_paired_and_as_wide_as_theory_says():
    errors = np.random.default_rng(1).binomial(20, 0.2, 400)
    errors, words, names = np.stack([errors, errors + 1]), np.full((2, 400), 20), list(map(str, range(400)))
    rates = resampled_rates(errors, words, names)
    assert np.array_equal(rates, resampled_rates(errors, words, names))
    mean, margin = errors[0].mean() / 20, 1.96 * errors[0].std() / 20 / np.sqrt(400)
    assert interval(rates[:, 0]) == pytest.approx((mean - margin, mean + margin), abs=margin / 20)
    assert interval(rates[:, 1] - rates[:, 0]) == pytest.approx((0.05, 0.05))


def test_copies_of_an_utterance_do_not_narrow_the_interval():
    errors, words, names = np.arange(10)[None], np.full((1, 10), 20), list("abcdefghij")
    thrice = resampled_rates(np.tile(errors, 3), np.tile(words, 3), names * 3)
    assert interval(thrice) == pytest.approx(interval(resampled_rates(errors, words, names)))


@pytest.mark.parametrize("preset", ["whisper-80", "whisper-80-transcribe"])
@pytest.mark.parametrize("settings", [{}, {"dynamic_range": 6}, {"dynamic_range": None}, {"preemphasis": 0.97}])
@pytest.mark.parametrize("gain", [1, 1e-4])
def test_a_short_clip_is_padded_as_if_with_silence(preset, settings, gain):
    spec, samples = prep.Spec.load(preset).replace(**settings), sounds.speech(2, 16000, 0) * np.float32(gain / 32768)
    ours = model_input(prep.FrontEnd(spec)(samples), spec, len(samples), 3000)
    padded = prep.FrontEnd(prep.Spec.load("whisper-80-30s").replace(**settings))(samples)
    differing = np.flatnonzero(np.abs(ours - padded).max(axis=1) > 1e-6)
    assert ours.dtype == np.float32 and set(differing) <= {199, 200, 201}  # the frames that straddle the clip's end


@pytest.mark.parametrize(("seconds", "frames"), [(2, 3000), (30, 3000), (30.01, 3001), (45, 4500)])
def test_only_appended_silence_is_ever_left_out(seconds, frames):
    spec, count = prep.Spec.load("whisper-80").replace(pad="append", pad_samples=480_000), round(seconds * 16000)
    features = prep.FrontEnd(spec)(np.ones(count, np.int16))
    assert np.array_equal(model_input(features, spec, count, 3000), features[:frames])


def test_a_loop_is_four_repeats_and_32_tokens():
    start, phrase = [100, 101, 102], list(range(10))
    assert ends_in_loop(start + phrase * 4) and not ends_in_loop(start + (phrase * 4)[:-1])
    assert ends_in_loop(start + [7] * 32) and not ends_in_loop(start + [7] * 31)
    assert not ends_in_loop(phrase * 4 + start)
