"""The direct routes give the samples and the verdict of the general one, on whole and on damaged files."""

import functools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sounds import encode, speech

from prep.audio import ffmpeg, flac, recording, wav
from prep.audio.content import Content

# name: suffix, rate, channels, encoding
FILES = {
    "wav": (".wav", 16000, 1, {}),
    "wav 5.1": (".wav", 22050, 6, {"codec": "pcm_s24le"}),
    "wav float piped": (".wav", 8000, 2, {"codec": "pcm_f32le", "piped": True}),
    "wav a-law": (".wav", 8000, 1, {"codec": "pcm_alaw"}),
    "flac": (".flac", 16000, 1, {}),
    "flac stereo piped": (".flac", 22050, 2, {"piped": True}),
    "mp3": (".mp3", 48000, 1, {}),
    "mp3 stereo without xing": (".mp3", 22050, 2, {"options": {"write_xing": "0"}}),
    "opus celt": (".opus", 48000, 2, {"bit_rate": 250_000}),
    "opus celt 2.5 ms": (".opus", 48000, 1, {"options": {"frame_duration": "2.5"}}),
    "opus celt 60 ms": (".opus", 48000, 1, {"options": {"frame_duration": "60"}}),
    "opus silk": (".opus", 16000, 1, {"bit_rate": 8000}),
    "opus hybrid": (".opus", 48000, 1, {"bit_rate": 24000, "options": {"application": "voip"}}),
}


@functools.cache
def sample_file(name):
    suffix, rate, channels, encoding = FILES[name]
    samples = np.stack([speech(2.53, rate, seed) for seed in range(channels)], axis=1)
    return encode(samples, rate, suffix, **encoding)


@pytest.fixture(scope="module", autouse=True)
def short_runs():
    """With these, a direct route has handed out samples by the time it meets damage, as in a long file."""
    with (
        mock.patch.object(ffmpeg, "RUN_VALUES", 10_000),
        mock.patch.object(wav, "RUN_VALUES", 10_000),
        mock.patch.object(flac, "_PACKET_BYTES", 4000),
    ):
        yield


def assert_routes_agree(decode, data, suffix):
    direct = decode(data, suffix)
    with mock.patch.dict(recording._DIRECT_ROUTES, clear=True):
        general = decode(data, suffix)
    assert direct[1:] == general[1:]
    assert np.array_equal(direct.samples, general.samples)


@pytest.mark.parametrize("name", FILES)
def test_a_whole_file_takes_its_direct_route(decode, name):
    data = sample_file(name)
    assert len(list(recording._DIRECT_ROUTES[data[:1]](Content(data)))) > 1
    assert_routes_agree(decode, data, "")


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=40)
@given(harm=st.sampled_from(["cut", "flip", "flip header", "zero", "drop", "append"]), seed=st.integers(0, 2**32))
def test_a_harmed_file_gets_the_same_samples_and_verdict(decode, name, harm, seed):
    data, random = bytearray(sample_file(name)), np.random.default_rng(seed)
    at, size = random.integers(1, 300 if harm == "flip header" else len(data)), random.integers(1, 1000)
    match harm:
        case "cut":
            del data[at:]
        case "zero":
            data[at : at + size] = bytes(len(data[at : at + size]))
        case "drop":
            del data[at : at + size]
        case "append":
            data += random.bytes(size)
        case _:
            data[at] ^= 1 << random.integers(8)
    assert_routes_agree(decode, bytes(data), FILES[name][0])


def test_every_flipped_bit_of_a_wav_header_gets_the_same_samples_and_verdict(decode):
    whole = encode(speech(0.02), codec="pcm_s24le")
    for bit in range(8 * (whole.index(b"data") + 8)):
        data = bytearray(whole)
        data[bit // 8] ^= 1 << bit % 8
        assert_routes_agree(decode, bytes(data), ".wav")


def test_public_files_get_the_same_samples_and_verdict(decode, shared_data):
    paths = [*shared_data.glob("formats/**/*.*"), *shared_data.glob("speech/other/[cm]*/*.*")]
    paths = [path for path in paths if path.suffix in (".wav", ".flac", ".mp3", ".opus")]
    assert len(paths) > 40
    for path in paths:
        assert_routes_agree(decode, path.read_bytes(), path.suffix)
