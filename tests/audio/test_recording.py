"""Streaming, sources, and `load_audio` in other people's programs."""

import io
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import av.logging
import numpy as np
import pytest
from sounds import encode, speech, write

import prep
from prep.audio import Recording, decoder_versions

SUFFIXES = [".wav", ".flac", ".mp3", ".opus", ".m4a"]


@pytest.fixture(scope="module")
def spec():
    return prep.Spec.load("whisper-80")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_r5_paths_urls_and_bytes_decode_alike(spec, tmp_path, decode, suffix):
    path = write(tmp_path / f"a{suffix}", speech(2.5, 48000), 48000)
    expected = decode(path.read_bytes()).samples / np.float32(32768)
    for source in (path, str(path), path.as_uri(), path.read_bytes()):
        samples = prep.load_audio(source, spec)
        assert samples.dtype == np.float32
        assert np.array_equal(samples, expected)


@pytest.mark.parametrize("name", ["a:b.wav", "concat:n.aiff", "-x y.mp3", "café ü.FLAC", "100%d.m4a"])
def test_any_file_name_is_only_a_name(spec, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write(name, speech())
    assert 16000 <= len(prep.load_audio(name, spec)) < 17000


def test_r6_an_error_names_the_file_and_the_reason(spec, tmp_path):
    (tmp_path / "cut.wav").write_bytes(encode(speech())[:9000])
    for name, reason in [("cut.wav", "truncated"), ("gone.wav", "missing"), ("", "io_error")]:
        with pytest.raises(prep.ClipError) as caught:
            prep.load_audio(tmp_path / name, spec)
        assert caught.value.reason == reason
        assert str(tmp_path / name) in caught.value.detail


def test_the_spec_sets_rate_and_channel(spec):
    data = encode(np.stack([speech(1, 24000), speech(1, 24000, seed=1)], axis=1), 24000)
    samples = prep.load_audio(data, spec.replace(sample_rate=24000, channel=1))
    assert np.array_equal(samples * 32768, speech(1, 24000, seed=1))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_r7_a_failing_source_is_not_blamed_on_the_audio(suffix):
    class Failing(io.BytesIO):
        def read(self, count):
            if self.tell() + count > len(self.getvalue()) // 2:
                raise ConnectionResetError
            return super().read(count)

    with pytest.raises(ConnectionResetError):
        list(Recording(Failing(encode(speech(10), 16000, suffix)), 16000, None).blocks())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_clip_of_30_s_is_one_block(suffix):
    assert len(list(Recording(encode(np.tile(speech(1), 30), 16000, suffix), 24000, None).blocks())) == 1


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".aiff"])
def test_a_long_file_streams_in_bounded_memory(tmp_path, suffix):
    minute = np.tile(speech(1, 22050), 60)
    with write(tmp_path / f"long{suffix}", np.tile(minute, 15), 22050).open("rb") as file:
        next(Recording(file, 16000, None).blocks())  # loads the kernels
        tracemalloc.start()
        count = sum(map(len, Recording(file, 16000, None).blocks()))
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert count == 15 * 60 * 16000
    assert peak_bytes < 12e6 < 2 * count


def test_results_depend_neither_on_other_files_nor_on_other_threads(decode):
    whole = [encode(speech(2.5, 48000), 48000, suffix) for suffix in [*SUFFIXES, ".webm", ".aac"]]
    files = whole + [data[: len(data) // 2] + bytes(500) + data[len(data) // 2 + 500 :] for data in whole]

    def outcome(index):
        samples, *verdict = decode(files[index])
        return samples.tobytes(), verdict

    expected = [outcome(index) for index in range(len(files))]
    order = np.random.default_rng(0).integers(len(files), size=200)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(outcome, order)) == [expected[index] for index in order]


@pytest.mark.parametrize("level", [None, av.logging.PANIC, av.logging.INFO])
def test_the_programs_own_ffmpeg_log_settings_neither_matter_nor_change(caplog, level):
    data = encode(speech(2), 16000, ".webm")
    av.logging.set_level(level)
    try:
        recording = Recording(data[: len(data) // 2], 16000, None)
        for _ in recording.blocks():
            assert av.logging.get_level() == level
        assert (av.logging.get_level(), av.logging.get_skip_repeated()) == (level, True)
    finally:
        av.logging.set_level(None)
    assert recording.damage.reason == "truncated"
    assert not caplog.records


def test_decoder_versions_need_no_compiler():
    assert decoder_versions()["av"] == av.__version__
    script = (
        "import sys, prep.audio; prep.audio.decoder_versions(); assert not {'numba', 'llvmlite'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
