"""The largest recordings that are decoded. docs/audio.md states them."""

from prep.errors import ClipError, Reason

MIN_RATE, MAX_RATE = 1_000, 768_000
MAX_CHANNELS = 64
MAX_HOURS = 24


def check_format(rate: int, channels: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise ClipError(Reason.UNSUPPORTED, f"the sample rate is {rate:,} Hz; resample to {MIN_RATE:,}-{MAX_RATE:,} Hz")
    if channels > MAX_CHANNELS:
        raise ClipError(Reason.UNSUPPORTED, f"{channels} channels; keep at most {MAX_CHANNELS} in a file")


def check_length(duration_s: float) -> None:
    if duration_s > MAX_HOURS * 3600:
        raise ClipError(Reason.TOO_LONG, f"the recording is longer than {MAX_HOURS} h; split it into shorter files")
