import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
import sounds

from prep.errors import ClipError, Reason, UsageError
from prep.frontend import FrontEnd, portable, tables
from prep.spec import Spec, preset_names

SPEECH = sounds.speech(2)
FLOATS = SPEECH / np.float32(32768)


def changed(preset, **settings):
    return FrontEnd(Spec.load(preset).replace(**settings))


@pytest.mark.parametrize(
    "samples",
    [
        FLOATS.astype(np.float64),
        FLOATS.tolist(),
        FLOATS.repeat(2)[::2],
        SPEECH.astype(">i2"),
        np.frombuffer(b"\0" + SPEECH.tobytes(), np.int16, offset=1),
        pickle.loads(pickle.dumps(SPEECH)),
    ],
    ids=["float64", "list", "strided", "big-endian", "read-only-unaligned", "unpickled"],
)
def test_other_forms_of_the_same_samples(samples):
    front_end = FrontEnd("whisper-80")
    np.testing.assert_array_equal(front_end(samples), front_end(SPEECH))


@pytest.mark.parametrize(
    ("samples", "message"),
    [(np.zeros((2, 800), np.float32), "1-D"), (np.zeros(800, np.int32), "int32"), (np.zeros(800, np.uint8), "uint8")],
)
def test_ambiguous_samples_are_refused(samples, message):
    with pytest.raises(UsageError, match=message):
        FrontEnd("whisper-80")(samples)


def test_blocks_of_two_types_are_refused():
    with pytest.raises(UsageError, match="mixed"):
        FrontEnd("whisper-80").from_blocks([SPEECH, FLOATS])


@pytest.mark.parametrize("preset", ["whisper-80", "kaldi-mfcc", "hifigan"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("position", [3, 9000, 31700])
def test_non_finite_samples_are_refused(preset, value, position):
    samples = FLOATS.copy()
    samples[position] = value
    with pytest.raises(ClipError) as caught:
        FrontEnd(preset)(samples)
    assert caught.value.reason == Reason.NON_FINITE


@pytest.mark.parametrize(("preset", "limit"), [("whisper-80-30s", 480_000), ("ast", 164_239)])
def test_a_fixed_length_spec_never_cuts(preset, limit):
    front_end, samples = FrontEnd(preset), np.ones(limit + 1, np.int16)
    assert front_end.spec.max_samples == limit
    assert len(front_end(samples[:-1])) == front_end.spec.num_frames(1000)
    for call in front_end, lambda samples: front_end.from_blocks(np.array_split(samples, 3)):
        with pytest.raises(ClipError) as caught:
            call(samples)
        assert caught.value.reason == Reason.TOO_LONG


@pytest.mark.parametrize("preset", ["nemo-80", "w2v-bert", "speech2text", "wespeaker"])
def test_normalising_silence_or_one_frame_gives_zeros(preset):
    front_end = changed(preset, stack=1, stride=1)
    one_frame = next(n for n in range(1000) if front_end.spec.num_frames(n))
    for samples in np.zeros(16000, np.int16), SPEECH[:one_frame]:
        features = front_end(samples)
        assert len(features)
        assert not features.any()


@pytest.mark.parametrize("length", [1, 159, 16_081, 2360, 479_479, 479_700, 480_000])
@pytest.mark.parametrize("gain", [0, 0.001, 1])
def test_compact_restores_the_3000_frames(length, gain):
    front_end, samples = FrontEnd("whisper-80-30s"), np.resize(FLOATS, length) * gain
    rows, pad_value = front_end.compact(samples)
    whole = front_end(samples)
    assert len(rows) == min(3000, -(-(length + 200) // 160))
    np.testing.assert_array_equal(np.pad(rows, ((0, 3000 - len(rows)), (0, 0)), constant_values=pad_value), whole)
    assert pad_value == pytest.approx(max(whole.max() - 2, -1.5), abs=1e-6)


def test_compact_needs_a_constant_tail():
    assert FrontEnd("whisper-80-30s").compact(SPEECH[:0])[0].shape == (0, 80)
    for front_end in FrontEnd("whisper-80"), changed("whisper-80-30s", dither=1e-5):
        with pytest.raises(UsageError, match="compact"):
            front_end.compact(SPEECH)


def test_a_stream_takes_little_more_memory_than_its_features():
    front_end, block = FrontEnd("whisper-80"), np.empty(160_000, np.int16)
    front_end(SPEECH)
    held_bytes = []

    def reused_blocks():
        for index in range(120):
            block[:] = np.resize(np.roll(SPEECH, index), len(block))
            yield block
            held_bytes.append(tracemalloc.get_traced_memory()[0])

    tracemalloc.start()
    features = front_end.from_blocks(reused_blocks())
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    if np.lib.NumpyVersion(np.__version__) < "2.5.0":  # later ones trace an array twice while it is resized in place
        assert peak_bytes < features.nbytes + 4e6
    assert 0.9 * features.nbytes < max(held_bytes) < features.nbytes + 4e6
    np.testing.assert_array_equal(features, front_end(np.concatenate([each.copy() for each in reused_blocks()])))


@pytest.mark.parametrize("preset", preset_names())
@pytest.mark.parametrize("frame", [0, 21])
def test_stages_match_the_reference(preset, frame):
    spec = Spec.load(preset)
    ours, expected = FrontEnd(spec).stages(SPEECH, frame), reference.stages(spec.replace(pad="none"), FLOATS)
    assert list(ours) == ["windowed", "power", "mel", "log_mel"]
    for name, values in ours.items():
        atol = 1e-2 if name == "log_mel" else 2e-6 * np.abs(values).max()
        np.testing.assert_allclose(values, expected[name][frame], rtol=0, atol=atol, err_msg=name)


def test_stages_are_the_production_kernels():
    front_end = changed("kaldi-fbank-80", dither=1, energy="first")
    np.testing.assert_array_equal(front_end.stages(SPEECH, 37)["log_mel"], front_end(SPEECH)[37, 1:])
    with pytest.raises(UsageError, match="0 to 197"):
        front_end.stages(SPEECH, 198)


def test_dither_is_white_noise_of_the_asked_deviation_seeded_from_the_audio():
    front_end, silence = changed("psf-fbank", dither=3, preemphasis=0), np.zeros(32000, np.int16)
    noise = np.array([front_end.stages(silence, frame)["windowed"] for frame in range(190)], np.float64)
    assert noise.std() == pytest.approx(3, rel=0.01)
    assert abs(noise.mean()) < 0.04
    for a, b in (noise[1:], noise[:-1]), (noise[:, 1:], noise[:, :-1]), (noise[:, 2:], noise[:, :-2]):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.015
    np.testing.assert_array_equal(front_end(silence), front_end(-silence.astype(np.float32)))

    silence[0] = 1
    assert abs(np.corrcoef(front_end.stages(silence, 0)["windowed"], noise[0])[0, 1]) < 0.2


def test_noise_subtraction_brings_noisy_speech_nearer_to_clean():
    speech = sounds.speech(5) / 32768
    noise = np.random.default_rng(0).normal(0, speech.std() / 3, len(speech))
    plain, cleaning = FrontEnd("whisper-80"), changed("whisper-80", noise_subtraction=1.5)
    clean = plain(speech)
    assert np.abs(cleaning(speech + noise) - clean).mean() < np.abs(plain(speech + noise) - clean).mean()
    removed_db = 40 * (plain(noise) - cleaning(noise))
    assert np.median(removed_db) == pytest.approx(10, abs=1e-3)  # all but `noise_keep`
    loud = clean > clean.max() - 0.5
    assert np.abs(cleaning(speech) - clean)[loud].max() < 1e-3


def test_threads_can_share_a_front_end():
    front_end, clips = FrontEnd("w2v-bert"), [sounds.speech(3, seed=seed) for seed in range(4)]
    expected = [front_end(clip).tobytes() for clip in clips]
    with ThreadPoolExecutor(4) as pool:
        assert [each.tobytes() for each in pool.map(front_end, clips * 100)] == expected * 100


def test_a_front_end_pickles():
    front_end = FrontEnd("kaldi-mfcc")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(front_end))(SPEECH), front_end(SPEECH))


def test_all_zero_filters_are_those_of_the_originals():
    found = {name: empty for name in preset_names() if (empty := tables.empty_filters(Spec.load(name)))}
    assert found == {"ast": [3], "gemma4": [0], "numpy-fbank": [2], "torchaudio-mel": [0, 3, 6, 13]}


def test_portable_functions_are_accurate():
    x = np.linspace(-30, 30, 10001)
    np.testing.assert_allclose(portable.exp(x), np.exp(x), rtol=1e-14)
    np.testing.assert_allclose(portable.log(np.exp(x)), x, rtol=0, atol=1e-14)
    np.testing.assert_allclose(portable.sin_turns(x / 30), np.sin(2 * np.pi * (x / 30)), rtol=0, atol=3e-15)
    assert portable.cos_turns([0, 0.25, 0.5, 0.75]).tolist() == [1, 0, -1, 0]
