"""Ordinary files are decoded whole, to the samples that FFmpeg gives."""

import io
import shutil
import struct
import subprocess

import av
import numpy as np
import pytest
from sounds import encode, speech

from prep.audio import Recording, declared_duration_s


def channels(count, rate, seconds=1.5):
    return np.stack([speech(seconds, rate, seed) for seed in range(count)], axis=1)


def gap(ours, theirs):
    assert len(ours) == len(theirs)
    return np.abs(ours.astype(int) - theirs).max(initial=0)


def id3(body):
    return b"ID3\3\0\0" + bytes(len(body) >> shift & 127 for shift in (21, 14, 7, 0)) + body


def id3_frame(name, body):
    return name + struct.pack(">IH", len(body), 0) + body


PICTURE = id3(id3_frame(b"APIC", b"\0image/jpeg\0\3\0\xff\xd8" + b"\xff\xfb\x90\xc4 no frame" * 2000))
UTF16 = id3(id3_frame(b"TIT2", b"\1\xff\xfe" + "Title".encode("utf-16-le")))  # its byte order mark looks like a frame
ID3V1 = b"TAG" + "Mötley".encode("latin-1").ljust(125, b"\0")

CASES = [
    (".wav", 16000, 1, {}),
    (".wav", 8000, 1, {}),
    (".wav", 22050, 1, {}),
    (".wav", 44100, 2, {}),
    (".wav", 48000, 6, {}),
    (".wav", 48000, 6, {"codec": "pcm_s24le"}),
    (".wav", 44100, 2, {"codec": "pcm_f32le"}),
    (".wav", 44100, 1, {"codec": "pcm_f64le"}),
    (".wav", 96000, 1, {"codec": "pcm_s32le"}),
    (".wav", 8000, 1, {"codec": "pcm_mulaw"}),
    (".wav", 16000, 2, {"codec": "pcm_u8"}),
    (".wav", 22050, 2, {"codec": "adpcm_ms"}),
    (".wav", 22050, 1, {"piped": True}),
    (".wav", 22050, 1, {"options": {"rf64": "always"}}),
    (".flac", 16000, 1, {}),
    (".flac", 44100, 2, {}),
    (".flac", 35467, 1, {}),
    (".flac", 48000, 6, {}),
    (".flac", 16000, 1, {"piped": True}),
    (".mp3", 48000, 1, {}),
    (".mp3", 44100, 2, {}),
    (".mp3", 8000, 1, {}),
    (".mp3", 22050, 2, {"piped": True}),
    (".opus", 48000, 1, {}),
    (".opus", 48000, 6, {}),
    (".opus", 16000, 1, {"bit_rate": 12000}),
    (".ogg", 44100, 2, {}),
    (".m4a", 44100, 2, {}),
    (".m4a", 48000, 6, {}),
    (".m4a", 44100, 2, {"codec": "alac"}),
    (".m4a", 16000, 1, {"options": {"movflags": "frag_keyframe+empty_moov"}}),
    (".aac", 44100, 1, {}),
    (".webm", 48000, 2, {}),
    (".webm", 48000, 1, {"piped": True}),
    (".aiff", 44100, 2, {}),
    (".au", 8000, 1, {}),
]


@pytest.mark.parametrize(("suffix", "rate", "count", "encoding"), CASES, ids=str)
@pytest.mark.parametrize("target_rate", [16000, 22050])
def test_samples_are_within_one_step_of_pyav(decode, pyav_decode, suffix, rate, count, encoding, target_rate):
    tolerance = 3 if encoding.get("codec") == "pcm_u8" else 1  # FFmpeg resamples 8-bit audio in fixed point
    data = encode(channels(count, rate), rate, suffix, **encoding)
    samples, reason, _ = decode(data, rate=target_rate)
    assert reason is None
    assert gap(samples, pyav_decode(data, target_rate)) <= tolerance


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("codec", ["pcm_s16le", "pcm_u8", "pcm_alaw"])
def test_16_bit_audio_that_keeps_its_rate_is_exact(decode, pyav_decode, codec, count):
    data = encode(channels(count, 16000), codec=codec)
    assert gap(decode(data).samples, pyav_decode(data)) == 0


@pytest.mark.parametrize(("suffix", "codec"), [(".wav", "pcm_s24le"), (".wav", "pcm_f32le"), (".mp3", None)])
def test_mono_audio_that_keeps_its_rate_is_exact(decode, pyav_decode, suffix, codec):
    data = encode(speech().astype(np.float32) / 12345, 16000, suffix, codec=codec)
    assert gap(decode(data).samples, pyav_decode(data)) == 0


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")
@pytest.mark.parametrize(("suffix", "tolerance"), [(".wav", 3), (".flac", 3), (".mp3", 1), (".opus", 1), (".ogg", 1)])
def test_samples_are_those_of_whispers_command(decode, tmp_path, suffix, tolerance):
    path = tmp_path / f"a{suffix}"
    subprocess.run(
        ["ffmpeg", "-i", "-", path], input=encode(channels(2, 48000), 48000), capture_output=True, check=True
    )
    command = ["ffmpeg", "-nostdin", "-i", path, "-f", "s16le", "-ac", "1", "-ar", "16000", "-"]
    expected = np.frombuffer(subprocess.run(command, capture_output=True, check=True).stdout, np.int16)
    assert gap(decode(path.read_bytes()).samples, expected) <= tolerance


def test_public_files_are_within_one_step_of_pyav(decode, pyav_decode, shared_data):
    folders = ["formats/flac/subset", "formats/lhotse", "speech/other/common-voice", "speech/other/mls-spanish"]
    paths = [path for folder in folders for path in (shared_data / folder).iterdir()]
    paths += [*shared_data.glob("formats/cpython/*pcm[123]*"), *shared_data.glob("formats/wav-scipy/*44100Hz-le*")]
    paths = [path for path in paths if path.suffix not in (".txt", ".lab")]
    assert len(paths) > 35
    for path in paths:
        samples, reason, _ = decode(path.read_bytes())
        assert reason is None, path
        assert gap(samples, pyav_decode(path.read_bytes())) <= 1, path


def test_flac_that_changes_its_rate_or_channels_is_whole(decode, shared_data):
    for pattern, expected in [("01*", 302668), ("02*", 231785)]:
        samples, reason, _ = decode(next(shared_data.glob(f"formats/flac/uncommon/{pattern}")).read_bytes())
        assert (len(samples), reason) == (expected, None)


# FFmpeg's, none, sox's, arecord's, and what sox makes of FFmpeg's when it resamples 44.1 kHz stereo
@pytest.mark.parametrize("size", [0xFFFFFFFF, 0, 0x7FFFF000, 0x80000000, 779_132_388])
def test_r2_wav_with_a_placeholder_size_is_read_to_its_end(decode, size):
    data = encode(speech())
    samples, reason, _ = decode(data[:40] + struct.pack("<I", size) + data[44:])
    assert reason is None
    assert np.array_equal(samples, speech())


@pytest.mark.parametrize("declared", [0, 0xFFFFFFFF // 2, 0x7FFFF000 // 2])
def test_flac_made_from_a_piped_wav_is_whole(decode, declared):
    data = encode(speech(), 16000, ".flac", piped=True)
    samples, reason, _ = decode(data[:22] + struct.pack(">I", declared) + data[26:])
    assert reason is None
    assert np.array_equal(samples, speech())


@pytest.mark.parametrize(
    "tail", [b"LIST" + struct.pack("<I", 2000) + bytes(2000), PICTURE, ID3V1, bytes(2000)], ids=len
)
def test_metadata_after_a_wav_is_not_audio(decode, tail):
    samples, reason, _ = decode(encode(speech()) + tail)
    assert reason is None
    assert np.array_equal(samples, speech())


def test_r1_vbr_mp3_without_xing_is_counted_not_estimated(decode):
    quiet_then_loud = np.concatenate([np.zeros(44100 * 3, np.int16), speech(3, 44100)])
    options = {"write_xing": "0", "flags": "qscale", "global_quality": "236"}
    data = encode(quiet_then_loud, 44100, ".mp3", options=options)
    samples, reason, _ = decode(data)
    assert declared_duration_s(data) > 6.5
    assert (len(samples) / 16000, reason) == (pytest.approx(6.03, abs=0.03), None)


def test_r1_mp3_that_declares_a_frame_too_many_is_kept(decode):
    data = bytearray(encode(speech(2, 48000), 48000, ".mp3"))
    data[data.index(b"Info") + 11] += 1
    samples, reason, _ = decode(bytes(data))
    assert reason is None
    assert len(samples) >= 32000


@pytest.mark.parametrize("suffix", [".mp3", ".opus"])
def test_r3_r4_encoder_delay_and_padding_are_removed(decode, suffix):
    source = speech(2.345, 48000)  # below 32 kHz, FFmpeg 9.1 writes a wrong delay into an MP3's header
    samples = decode(encode(source, 48000, suffix, bit_rate=64000), rate=48000).samples
    assert len(samples) == len(source)
    lags = np.correlate(samples.astype(float), source[2000:-2000].astype(float))
    assert lags.argmax() == 2000


@pytest.mark.parametrize("between", [b"", ID3V1, PICTURE, ID3V1 + PICTURE, UTF16], ids=len)
@pytest.mark.parametrize("options", [{}, {"write_xing": "0"}], ids=["xing", "plain"])
@pytest.mark.parametrize(("rate", "count"), [(44100, 1), (16000, 1), (48000, 2)])
def test_joined_mp3s_are_whole_whatever_their_rates(decode, between, options, rate, count):
    first = encode(speech(1.5, 44100), 44100, ".mp3", options=options)
    second = encode(channels(count, rate), rate, ".mp3", options=options)
    samples, reason, _ = decode(first + between + second)
    assert reason is None
    assert 3 <= len(samples) / 16000 < 3.2


def test_audio_after_a_change_of_rate_is_converted_even_if_the_start_needed_none(decode):
    bare = {"write_xing": "0", "id3v2_version": "0"}
    tones = [np.sin(np.arange(rate) * 2 * np.pi * 1000 / rate).astype(np.float32) / 2 for rate in (16000, 48000)]
    samples, reason, _ = decode(b"".join(encode(tone, len(tone), ".mp3", options=bare) for tone in tones))
    assert reason is None
    assert np.abs(np.fft.rfft(samples[-12000:-4000])).argmax() * 2 == 1000


@pytest.mark.parametrize(("suffix", "rates"), [(".ogg", (44100, 22050)), (".opus", (48000, 48000))])
def test_chained_ogg_is_its_links_in_a_row(decode, suffix, rates):
    links = [encode(channels(2, rate), rate, suffix) for rate in rates]
    samples, reason, _ = decode(b"".join(links))
    assert reason is None
    assert np.abs(len(samples) - sum(len(decode(link).samples) for link in links)) <= 1


APE = b"APETAGEX" + struct.pack("<IIII8x", 2000, 3032, 1, 0xA0000000) + b"\xff\xfb\x90\xc4xx" * 500
APE += b"APETAGEX" + struct.pack("<IIII8x", 2000, 3032, 1, 0x80000000)


@pytest.mark.parametrize(
    ("suffix", "before", "after"),
    [
        (".mp3", PICTURE, b""),
        (".mp3", id3(id3_frame(b"TIT2", b"\0Caf\xe9") + id3_frame(b"TALB", b"\1no byte order mark")), ID3V1),
        (".mp3", b"", bytes(3000)),
        (".mp3", b"", APE + ID3V1),
        (".mp3", b"", b"LYRICSBEGININD0000210000021LYRICS200" + ID3V1),
        (".flac", b"", ID3V1),
        (".flac", PICTURE, b""),
    ],
    ids=["cover", "latin-1", "padding", "ape", "lyrics", "flac-id3v1", "flac-id3v2"],
)
def test_tags_and_cover_art_change_nothing(decode, suffix, before, after):
    data = encode(speech(2, 44100), 44100, suffix, options={"id3v2_version": "0"} if suffix == ".mp3" else None)
    samples, reason, _ = decode(before + data + after, suffix)
    plain = decode(data).samples
    assert reason is None
    assert np.array_equal(samples[: len(plain) - 100], plain[:-100])
    assert len(plain) <= len(samples) < len(plain) + 500  # FFmpeg keeps the padding if the file outgrew its header


def test_padding_before_the_first_mp3_frame_is_no_damage(decode, pyav_decode):
    data = PICTURE + bytes(700) + encode(speech(2), 16000, ".mp3", options={"id3v2_version": "0"})
    samples, reason, _ = decode(data)
    assert (gap(samples, pyav_decode(data)), reason) == (0, None)


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".m4a", ".aiff"])
def test_latin1_tags_are_no_obstacle(decode, suffix):
    data = encode(speech(), 16000, suffix, tags={"title": "CafX"})
    assert b"CafX" in data
    assert decode(data.replace(b"CafX", b"Caf\xe9")).reason is None


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".opus"])
def test_digital_silence_is_ordinary(decode, suffix):
    samples, reason, _ = decode(
        encode(np.zeros((48000 * 40, 2), np.int16)[: 48000 * (40 if suffix == ".flac" else 2)], 48000, suffix)
    )
    assert reason is None
    assert len(samples) >= 32000
    assert not samples.any()


def movie(*tracks, default=None):
    """A Matroska file with a picture and these stereo or mono tracks."""
    target = io.BytesIO()
    with av.open(target, "w", "matroska", options={"default_mode": "passthrough"}) as container:
        video = container.add_stream("mpeg4", 25, width=64, height=48)
        layouts = ["stereo" if track.ndim == 2 else "mono" for track in tracks]
        streams = [container.add_stream("flac", 16000, layout=layout) for layout in layouts]
        if default is not None:
            streams[default].disposition = av.stream.Disposition.default
        container.mux(video.encode(av.VideoFrame(64, 48, "yuv420p")) + video.encode(None))
        for stream, track, layout in zip(streams, tracks, layouts, strict=True):
            frame = av.AudioFrame.from_ndarray(track.reshape(1, -1), "s16", layout)
            frame.sample_rate, frame.pts = 16000, 0
            container.mux(stream.encode(frame) + stream.encode(None))
    return target.getvalue()


@pytest.mark.parametrize(("default", "index", "source_channels"), [(None, 2, 2), (0, 1, 1)])
def test_a_video_gives_the_track_that_ffmpeg_would_take(default, index, source_channels):
    tracks = speech(seed=1), np.stack([speech(seed=2)] * 2, axis=1)
    recording = Recording(movie(*tracks, default=default), 16000, None)
    assert np.array_equal(next(recording.blocks()), speech(seed=index))
    assert (recording.stream_index, recording.source_channels, recording.source_rate) == (index, source_channels, 16000)


def test_a_video_without_sound_has_no_audio_stream(decode):
    assert decode(movie()).reason == "no_audio_stream"


def test_the_suffix_names_a_format_that_has_no_header(decode):
    samples, reason, _ = decode(speech(1, 44100).tobytes(), ".sw")
    assert (len(samples), reason) == (16000, None)


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".opus", ".m4a", ".webm"])
def test_declared_duration(suffix):
    assert declared_duration_s(encode(speech(2), 16000, suffix)) == pytest.approx(2, abs=0.1)


def test_declared_duration_is_none_where_nothing_is_declared():
    assert declared_duration_s(encode(speech(), 16000, ".flac", piped=True)) is None
    assert declared_duration_s(b"<html>", ".mp3") is None
