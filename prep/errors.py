"""What can go wrong: a mistake that stops a command, or a clip that cannot be stored."""

from enum import StrEnum


class PrepError(Exception):
    """A failure whose message is one line with the cause and the fix. Exit status 1."""


class UsageError(PrepError, ValueError):
    """A wrong argument, option or setting. Exit status 2."""


class Reason(StrEnum):
    """Why a clip is not stored. docs/rejects.md explains each."""

    MISSING = "missing"
    EMPTY = "empty"
    NOT_AUDIO = "not_audio"
    NO_AUDIO_STREAM = "no_audio_stream"
    UNSUPPORTED = "unsupported"
    TRUNCATED = "truncated"
    CORRUPT = "corrupt"
    NON_FINITE = "non_finite"
    CHANNELS_CANCEL = "channels_cancel"
    TOO_SHORT = "too_short"
    TOO_LONG = "too_long"
    BAD_LINE = "bad_line"
    BAD_SEGMENT = "bad_segment"
    FILTERED = "filtered"
    COMMAND_FAILED = "command_failed"
    IO_ERROR = "io_error"
    TIMEOUT = "timeout"
    CRASHED = "crashed"


class ClipError(PrepError):
    """One clip cannot be stored. A build lists it and goes on."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"
