"""Compact, half and rounded storage: what comes back, and in how many bytes."""

import builds
import numpy as np
import pytest
import sounds

import prep
from prep.pipeline.estimate import SizeModel

# Around the points where the last real frame changes, and where the audio reaches all 3000.
LENGTHS = [400, 15_960, 15_961, 16_081, 123_457, 479_640, 479_641, 479_999, 480_000]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder, speech = tmp_path_factory.mktemp("corpus"), sounds.speech(30)
    for length in LENGTHS:
        sounds.write(folder / f"{length}.wav", speech[-length:])
    sounds.write(folder / "silent.wav", np.zeros(9000, np.int16))
    sounds.write(folder / "faint.wav", speech[:9000] // 2000)
    return folder


@pytest.fixture(scope="module", params=["whisper-80-30s", "whisper-128-30s"])
def compact(request, corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    builds.build(corpus, out, request.param)
    return prep.Dataset(out)


def test_compact_rows_come_back_as_the_front_end_gives_them(corpus, compact):
    assert len(compact) == len(LENGTHS) + 2
    for clip in compact:
        expected = prep.FrontEnd(compact.spec)(prep.load_audio(corpus / clip.source, compact.spec))
        assert clip.features.shape == (3000, compact.spec.dims) and clip.features.tobytes() == expected.tobytes()
        assert clip.num_frames == min(3000, -(-(clip.num_samples + 200) // 160))
    real_bytes = sum(clip.num_samples // 160 for clip in compact) * compact.spec.dims * 4
    assert compact.manifest.totals.bytes < 1.1 * real_bytes


def test_compact_rows_are_what_transformers_feeds_whisper(corpus, compact):
    extractor = pytest.importorskip("transformers").WhisperFeatureExtractor(feature_size=compact.spec.dims)
    for clip in compact:
        samples = prep.load_audio(corpus / clip.source, compact.spec)
        error = np.abs(clip.features - extractor(samples, sampling_rate=16000)["input_features"][0].T)
        assert error.max() < 2e-4 and error.mean() < 1e-6


@pytest.mark.parametrize("options", [{}, {"dtype": "float16"}, {"precision": 0.016}], ids=str)
def test_compact_and_whole_rows_read_alike(tmp_path, corpus, options):
    for name, store_padding in ("compact", False), ("whole", True):
        builds.build(str(corpus / "1*.wav"), tmp_path / name, "whisper-80-30s", store_padding=store_padding, **options)
    compact, whole = prep.Dataset(tmp_path / "compact"), prep.Dataset(tmp_path / "whole")
    assert whole.column("num_frames") == compact.lengths.tolist() == [3000] * 4
    assert all(clip.features.tobytes() == whole[clip.id].features.tobytes() for clip in compact)


def test_bytes_a_value_on_real_speech(tmp_path, shared_data):
    speech = shared_data / "speech/librispeech"
    builds.build(speech, tmp_path / "lossless", "kaldi-fbank-80")
    lossless = prep.Dataset(tmp_path / "lossless")
    for name, value, most_bytes, most_error in [("precision", 0.016, 1.26, 0.016), ("dtype", "float16", 1.6, 2**-7)]:
        builds.build(speech, tmp_path / name, "kaldi-fbank-80", **{name: value})
        data = prep.Dataset(tmp_path / name)
        totals = data.manifest.totals
        assert getattr(data.manifest.storage, name) == value
        assert totals.bytes <= most_bytes * totals.frames * 80
        assert max(np.abs(clip.features - lossless[clip.id].features).max() for clip in data) <= most_error
        assert SizeModel(data.manifest.layout).bytes(totals.duration_s) == pytest.approx(totals.bytes, rel=0.05)
