"""Time decoding against the plain PyAV loop, and the resampler against FFmpeg's. One thread, best of several calls.

    python benchmarks/decode.py [SPEECH_FILE]

The file, such as a LibriSpeech utterance, is repeated to each length and encoded. Without one, a made-up voice is.
"""

import io
import sys
import time
from functools import partial
from pathlib import Path

import av
import numpy as np

from prep.audio import Recording
from prep.audio.health import Meter
from prep.audio.resample import Resampler

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import sounds

RATE = 16000
# name: seconds, rate, channels, suffix, encoding
CLIPS = {
    "FLAC 16 kHz": (12.3, 16000, 1, ".flac", {}),
    "WAV 22.05 kHz": (6.6, 22050, 1, ".wav", {}),
    "MP3 48 kHz": (5.2, 48000, 1, ".mp3", {"bit_rate": 64000}),
    "WAV 16 kHz": (1, 16000, 1, ".wav", {}),
    "Ogg Opus, CELT": (60, 48000, 1, ".opus", {"bit_rate": 48000}),
    "Ogg Opus, SILK": (60, 16000, 1, ".opus", {"bit_rate": 16000}),
    "WAV 8 kHz mu-law": (10, 8000, 1, ".wav", {"codec": "pcm_mulaw"}),
    "WAV 44.1 kHz stereo": (10, 44100, 2, ".wav", {}),
    "WAV 48 kHz stereo 24-bit": (10, 48000, 2, ".wav", {"codec": "pcm_s24le"}),
    "FLAC 44.1 kHz stereo": (10, 44100, 2, ".flac", {}),
    "MP3 44.1 kHz stereo": (10, 44100, 2, ".mp3", {"bit_rate": 96000}),
    "M4A 44.1 kHz stereo": (10, 44100, 2, ".m4a", {}),
    "Vorbis 44.1 kHz stereo": (10, 44100, 2, ".ogg", {}),
    "WebM Opus stereo": (10, 48000, 2, ".webm", {}),
}


def best_ms(*calls, rounds=15):
    """The calls take turns, so that a busy machine slows them alike."""
    best = [float("inf")] * len(calls)
    for _ in range(rounds):
        for i, call in enumerate(calls):
            call()  # a build decodes one kind of file after another, with warm caches
            start = time.thread_time()
            call()
            best[i] = min(best[i], (time.thread_time() - start) * 1000)
    return best


def voice(seconds, rate):
    if len(sys.argv) < 2:
        return sounds.speech(seconds, rate)
    blocks = Recording(Path(sys.argv[1]).read_bytes(), rate, None).blocks()
    return np.resize(np.concatenate(list(blocks)), round(seconds * rate))


def decode(data):
    return list(Recording(data, RATE, None).blocks())


def measure(blocks):
    meter = Meter(RATE)
    for block in blocks:
        meter.add(block)
    return meter.result()


def decode_with_pyav(data):
    resampler = av.AudioResampler("s16", "mono", RATE, threads=1)
    with av.open(io.BytesIO(data)) as container:
        container.streams.audio[0].cctx.thread_count = 1
        frames = [out for frame in container.decode(audio=0) for out in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames + resampler.resample(None) if frame])


def resample(samples, rate):
    return Resampler(rate, RATE)(samples, last=True)


def resample_with_ffmpeg(frame, resampler=None):
    if resampler:
        return resampler.resample(frame)
    resampler = av.AudioResampler("s16", "mono", RATE, threads=1)
    return resampler.resample(frame) + resampler.resample(None)


def main():
    np.empty(30 << 20, np.uint8)  # once glibc has freed this much it keeps its memory, as in a build's workers
    print("| Clip | Seconds | melprep, ms | PyAV loop, ms | Ratio | Health meter, ms |\n|---|--:|--:|--:|--:|--:|")
    for name, (seconds, rate, channels, suffix, encoding) in CLIPS.items():
        samples = np.stack([np.roll(voice(seconds, rate), 777 * i) for i in range(channels)], axis=1)
        data = sounds.encode(samples, rate, suffix, **encoding)
        calls = partial(decode, data), partial(decode_with_pyav, data), partial(measure, decode(data))
        ours, theirs, meter = best_ms(*calls, rounds=7)
        print(f"| {name} | {seconds} | {ours:.3f} | {theirs:.2f} | {theirs / ours:.1f} | {meter:.3f} |")

    print("\n| 6 s to 16 kHz from | melprep, ms | FFmpeg, ms | Ratio | FFmpeg once set up, ms | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for rate in (8000, 11025, 22050, 24000, 32000, 35467, 44100, 48000, 96000):
        samples = voice(6, rate)
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate = rate
        ours, fresh, running = best_ms(
            partial(resample, samples, rate),
            partial(resample_with_ffmpeg, frame),
            partial(resample_with_ffmpeg, frame, av.AudioResampler("s16", "mono", RATE, threads=1)),
        )
        print(f"| {rate} Hz | {ours:.3f} | {fresh:.3f} | {fresh / ours:.1f} | {running:.3f} | {running / ours:.1f} |")


if __name__ == "__main__":
    main()
