"""The largest recordings that are decoded (docs/audio.md states them), and declared lengths that mean nothing."""

from prep.errors import ClipError, Reason

MIN_RATE, MAX_RATE = 1_000, 768_000
MAX_CHANNELS = 64
MAX_HOURS = 24

_PIPE_BYTES = (0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x7F000000)  # the sizes that FFmpeg, sox and others write to a pipe
_USUAL_RATES = (8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 96000)


def check_format(rate: int, channels: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise ClipError(Reason.UNSUPPORTED, f"the sample rate is {rate:,} Hz; resample to {MIN_RATE:,}-{MAX_RATE:,} Hz")
    if channels > MAX_CHANNELS:
        raise ClipError(Reason.UNSUPPORTED, f"{channels} channels; keep at most {MAX_CHANNELS} in a file")


def check_length(duration_s: float) -> None:
    if duration_s > MAX_HOURS * 3600:
        raise ClipError(Reason.TOO_LONG, f"the recording is longer than {MAX_HOURS} h; split it into shorter files")


def is_placeholder(samples: int, rate: int) -> bool:
    """Whether a declared length is just the size in a piped header, as the next program in the pipe converted it."""
    return samples > 1 << 24 and any(
        abs(size // frame_bytes * rate / earlier_rate - samples) <= 2
        for size in _PIPE_BYTES
        for frame_bytes in (1, 2, 3, 4, 6, 8)
        for earlier_rate in (rate, *_USUAL_RATES)
        if earlier_rate
    )
