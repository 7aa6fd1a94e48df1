"""Damaged files and files past a limit are refused with their reason."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sounds import encode, speech

from prep.audio import Recording, general
from prep.errors import ClipError

VOICE = speech(3)
STEREO = np.stack([VOICE, speech(3, seed=1)], axis=1)
FLAC = encode(VOICE, 16000, ".flac")
HTML = b"<!DOCTYPE html>\n<html><head><title>404 Not Found</title></head>\n" + b"<p>Not found.</p>\n" * 300


@pytest.mark.parametrize("suffix", ["", ".wav", ".flac", ".mp3", ".opus", ".m4a", ".aac"])
def test_what_is_no_audio_is_named(decode, suffix):
    assert decode(b"", suffix).reason == "empty"
    assert decode(HTML, suffix)[1:] == ("not_audio", "not an audio format; the file starts with " + repr(HTML[:24]))


@pytest.mark.parametrize("suffix", [".wav", ".flac"])
def test_a_header_without_samples_is_empty(decode, suffix):
    data = encode(VOICE[:0]) if suffix == ".wav" else encode(VOICE, 16000, suffix, piped=True).split(b"\xff\xf8")[0]
    assert decode(data, suffix).reason == "empty"


def test_r8_a_few_samples_come_out_as_too_few_rather_than_as_an_error(decode):
    assert (len(decode(encode(VOICE[:40])).samples), decode(encode(VOICE[:40])).reason) == (40, None)
    assert (len(decode(encode(VOICE[:40], 44100)).samples), decode(encode(VOICE[:40], 44100)).reason) == (0, None)


@pytest.mark.parametrize("share", [0.31, 0.62, 0.93, 0.999])
@pytest.mark.parametrize(
    ("suffix", "encoding"),
    [
        (".wav", {}),
        (".wav", {"options": {"rf64": "always"}}),
        (".wav", {"codec": "adpcm_ms"}),
        (".flac", {}),
        (".flac", {"piped": True}),
        (".mp3", {}),
        (".mp3", {"options": {"write_xing": "0"}}),
        (".opus", {}),
        (".ogg", {}),
        (".m4a", {}),
        (".m4a", {"options": {"movflags": "frag_keyframe+empty_moov", "use_editlist": "0", "fflags": "bitexact"}}),
        (".aac", {}),
        (".webm", {}),
        (".aiff", {}),
        (".au", {}),
    ],
    ids=str,
)
def test_r5_a_cut_file_is_truncated(decode, suffix, encoding, share):
    data = encode(STEREO, 16000, suffix, **encoding)
    assert decode(data).reason is None
    audio_bytes = data.rindex(b"mfra") - 4 if b"mfra" in data else len(data)  # a fragmented MP4 ends with a seek table
    assert decode(data[: int(audio_bytes * share)], suffix).reason == "truncated"


@pytest.mark.parametrize(("suffix", "marker"), [(".flac", b"\xff\xf8"), (".mp3", b"\xff\xf3"), (".opus", b"OggS")])
def test_a_cut_between_frames_is_truncated_and_what_is_left_is_kept(decode, suffix, marker):
    data = encode(VOICE, 16000, suffix)
    samples, reason, _ = decode(data[: data.index(marker, len(data) // 2)])
    assert reason == "truncated"
    assert len(samples) > 16000
    assert np.array_equal(samples[:16000], decode(data).samples[:16000])


@given(st.integers(FLAC.index(b"\xff\xf8") * 8, len(FLAC) * 8 - 1))
def test_any_flipped_bit_in_flac_audio_is_found(decode, bit):
    data = bytearray(FLAC)
    data[bit // 8] ^= 1 << bit % 8
    assert decode(bytes(data)).reason in ("corrupt", "truncated")  # in the last frame, a flip looks like a cut


@pytest.mark.parametrize("suffix", [".flac", ".mp3", ".opus", ".ogg", ".m4a", ".aac"])
@pytest.mark.parametrize("filling", [np.random.default_rng(0).bytes(700), bytes(700)], ids=["noise", "zeros"])
def test_a_garbled_stretch_is_corrupt_every_time(decode, suffix, filling):
    data = encode(STEREO, 16000, suffix)
    garbled = data[: len(data) // 2] + filling + data[len(data) // 2 + len(filling) :]
    assert [decode(garbled).reason for _ in range(3)] == ["corrupt"] * 3


def test_garbled_webm_is_damaged(decode):
    data = encode(STEREO, 16000, ".webm")
    assert decode(data[: len(data) // 2] + bytes(700) + data[len(data) // 2 + 700 :]).reason in ("corrupt", "truncated")


def test_a_missing_ogg_page_is_corrupt(decode):
    pages = encode(VOICE, 16000, ".opus").split(b"OggS")
    assert decode(b"OggS".join(pages[:4] + pages[5:])).reason == "corrupt"


def test_audio_past_the_declared_end_is_never_dropped_in_silence(decode):
    wav = encode(VOICE)
    assert decode(wav[:40] + struct.pack("<I", 32000) + wav[44:]).reason == "corrupt"
    assert decode(wav + wav).reason == "corrupt"
    samples, reason, _ = decode(FLAC + FLAC)
    assert reason == "corrupt" or len(samples) == 2 * len(VOICE)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("suffix", "codec"), [(".wav", "pcm_f32le"), (".wav", "pcm_f64le"), (".au", "pcm_f32be")])
@pytest.mark.parametrize("rate", [16000, 44100])
def test_a_non_finite_sample_is_found_and_kept_as_zero(decode, value, suffix, codec, rate):
    signal = STEREO.astype(np.float32) / 32768
    signal[5000, 1] = 0
    expected = decode(encode(signal, rate, suffix, codec=codec)).samples
    signal[5000, 1] = value
    samples, reason, _ = decode(encode(signal, rate, suffix, codec=codec))
    assert reason == "non_finite"
    assert np.array_equal(samples, expected)


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".m4a"])
def test_r9_channels_that_cancel_are_found_and_one_can_be_picked(decode, suffix):
    voice = speech(3, 48000)
    data = encode(np.stack([voice, -voice], axis=1), 48000, suffix)
    _, reason, detail = decode(data)
    assert reason == "channels_cancel"
    assert "--set channel=0" in detail
    samples, reason, _ = decode(data, rate=48000, channel=1)
    assert reason is None
    assert np.corrcoef(samples[: len(voice)], -voice)[0, 1] > 0.95


@pytest.mark.parametrize(
    "channels",
    [(VOICE, 0 * VOICE), (VOICE, VOICE), (VOICE, -VOICE // 2), (np.sign(VOICE), -np.sign(VOICE))],
    ids=["one silent", "equal", "partly opposed", "opposed dither"],
)
def test_other_stereo_does_not_cancel(decode, channels):
    assert decode(encode(np.stack(channels, axis=1))).reason is None


def test_a_channel_is_picked_exactly_or_refused_by_number(decode):
    nine = encode(np.stack([speech(seed=seed) for seed in range(9)], axis=1))
    assert np.array_equal(decode(nine, channel=8).samples, speech(seed=8))
    assert decode(nine, channel=9)[1:] == ("unsupported", "there is no channel 9: the file has 9, counted from 0")
    assert decode(nine).reason == "unsupported"
    assert "--set channel=0" in decode(nine).detail


@pytest.mark.parametrize(("rate", "channels"), [(999, 1), (768_001, 1), (16000, 65)])
def test_rates_and_channel_counts_past_the_limits_are_unsupported(decode, rate, channels):
    assert decode(encode(np.zeros((4000, channels), np.int16), rate), channel=0).reason == "unsupported"


@pytest.mark.parametrize("rate", [1000, 768_000])
def test_rates_at_the_limits_decode(decode, rate):
    assert len(decode(encode(np.zeros(rate, np.int16), rate)).samples) == 16000


def test_a_small_file_of_days_of_silence_is_refused_early():
    data = encode(np.zeros(25 * 3600 * 1000, np.int16), 1000, ".flac", options={"frame_size": "16384"})
    assert len(data) < 100_000
    for declared, most_hours in [(data[22:26], 0), (bytes(4), 1), (struct.pack(">I", 5000), 1)]:
        hours = 0
        with pytest.raises(ClipError, match=r"too_long.*24 h"):
            for block in Recording(data[:22] + declared + data[26:], 1000, None).blocks():
                hours += len(block) / 3_600_000
        assert hours <= most_hours


PLAYLISTS = {
    "concat": "ffconcat version 1.0\nfile other.mp3\n",
    "hls": "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:3,\n{other}\n#EXT-X-ENDLIST\n",
}


@pytest.mark.parametrize("kind", PLAYLISTS)
@pytest.mark.parametrize("suffix", [".wav", ".m3u8"])
@pytest.mark.parametrize("only_guard", [None, "format_whitelist", "protocol_whitelist"])
def test_a_playlist_opens_no_other_file(decode, tmp_path, monkeypatch, kind, suffix, only_guard):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp3").write_bytes(encode(VOICE, 16000, ".mp3"))
    playlist = PLAYLISTS[kind].format(other=tmp_path / "other.mp3").encode()
    if only_guard:
        monkeypatch.setattr(general, "_NO_OTHER_FILES", {only_guard: general._NO_OTHER_FILES[only_guard]})
    assert decode(playlist, suffix).reason == "not_audio"


def test_the_playlists_would_open_the_other_file_without_the_guards(decode, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(general, "_NO_OTHER_FILES", {"protocol_whitelist": "file"})
    (tmp_path / "other.mp3").write_bytes(encode(VOICE, 16000, ".mp3"))
    for playlist in PLAYLISTS.values():
        assert len(decode(playlist.format(other=tmp_path / "other.mp3").encode(), ".m3u8").samples) >= len(VOICE)
