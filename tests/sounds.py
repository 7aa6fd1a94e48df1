"""Test audio: a seeded speech-like signal, and files of it in the usual formats."""

import io
import wave
from pathlib import Path

import av
import numpy as np

# suffix: (container, codec)
FORMATS = {
    ".wav": ("wav", "pcm_s16le"),
    ".flac": ("flac", "flac"),
    ".mp3": ("mp3", "libmp3lame"),
    ".opus": ("ogg", "libopus"),
    ".ogg": ("ogg", "vorbis"),  # FFmpeg's own Vorbis encoder takes stereo only
    ".m4a": ("ipod", "aac"),
    ".aac": ("adts", "aac"),
    ".webm": ("webm", "libopus"),
    ".aiff": ("aiff", "pcm_s16be"),
    ".au": ("au", "pcm_s16be"),
}
LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1"}


def speech(seconds=1.0, rate=16000, seed=0):
    """int16 [samples]: voiced syllables with moving pitch and pauses, over faint noise. Each seed sounds different."""
    random = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate)) / rate
    pitch = random.uniform(90, 220) * (1 + 0.15 * np.sin(2 * np.pi * random.uniform(0.5, 2) * time))
    phase = 2 * np.pi * np.cumsum(pitch) / rate
    voice = sum(random.uniform(0.3, 1) / k * np.sin(k * phase) for k in range(1, 13))
    voice += 0.05 * random.standard_normal(len(time))
    syllables = np.clip(np.sin(2 * np.pi * random.uniform(2.5, 4) * time) + 0.4, 0, 1)
    return np.rint(6000 * voice * syllables + 8 * random.standard_normal(len(time))).astype(np.int16)


class Pipe(io.BytesIO):
    """A target in which an encoder cannot go back to fill in its header."""

    def seekable(self):
        return False


def encode(samples, rate=16000, suffix=".wav", *, codec=None, options=None, bit_rate=None, tags=None, piped=False):
    """The bytes of a file. `samples` is int16 or float32, [samples] or [samples, channels].

    `options` go to the muxer and the encoder, such as {"write_xing": "0"} or {"movflags": "faststart"}.
    """
    samples = np.ascontiguousarray(samples[:, None] if samples.ndim == 1 else samples)
    target = Pipe() if piped else io.BytesIO()
    if suffix == ".wav" and samples.dtype == np.int16 and not (codec or options or tags or piped):
        with wave.open(target, "wb") as file:
            file.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
            file.writeframes(samples.tobytes())
        return target.getvalue()

    muxer, usual_codec = FORMATS[suffix]
    codec, layout = codec or usual_codec, LAYOUTS[samples.shape[1]]
    options = {"fflags": "bitexact", "strict": "experimental", **(options or {})}  # bitexact: no random serials
    with av.open(target, "w", muxer, options=options) as container:
        container.metadata.update(tags or {})
        coded_rate = 48000 if codec == "libopus" and rate not in (8000, 16000, 24000) else rate
        stream = container.add_stream(codec, coded_rate, options, layout=layout)
        if bit_rate:
            stream.cctx.bit_rate = bit_rate
        sample_format = "s16" if samples.dtype == np.int16 else "flt"
        for start in range(0, len(samples), 16384):
            frame = av.AudioFrame.from_ndarray(samples[start : start + 16384].reshape(1, -1), sample_format, layout)
            frame.sample_rate, frame.pts = rate, start
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return target.getvalue()


def write(path, samples, rate=16000, **encoding):
    """Write `samples` in the format of the path's suffix, making its folder. Returns the path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(samples, rate, path.suffix.lower(), **encoding))
    return path
