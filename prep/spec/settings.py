"""Every setting that changes the computed numbers, in the order in which they act. docs/specs.md explains each."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

# The limits lie far above any front end in use. They keep tables small and arithmetic finite in float32.
_Length = Annotated[int, Meta(ge=1, le=16384)]
_Count = Annotated[int, Meta(ge=1, le=64)]
_Real = Annotated[float, Meta(ge=-1e12, le=1e12)]
_Amount = Annotated[float, Meta(ge=0, le=1e6)]
_Positive = Annotated[float, Meta(ge=1e-6, le=1e6)]
_Tiny = Annotated[float, Meta(ge=1e-37, le=1e6)]
_Share = Annotated[float, Meta(ge=0, le=1)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A default leaves its stage off, or is what nearly every front end does. No default may ever change."""

    # Audio
    sample_rate: Annotated[int, Meta(ge=1000, le=384000)]
    resampler: Literal["swresample"] = "swresample"
    channel: Annotated[int, Meta(ge=0, le=63)] | None = None
    downmix: Literal["swresample"] = "swresample"
    scale: Annotated[float, Meta(ge=1e-6, le=2.0**31)] = 1.0
    pad: Literal["none", "to-length", "to-multiple", "at-least", "append", "append-then-drop"] = "none"
    pad_samples: Annotated[int, Meta(ge=0, le=2**26)] = 0

    # Frames
    frame_samples: Annotated[int, Meta(ge=2, le=16384)]
    hop_samples: _Length
    edge: Literal["snip", "snip+1", "ceil", "centre", "centre-1", "half-hop", "half-overlap", "same", "semi"]
    fill: Literal["zero", "reflect", "mirror"] = "zero"
    dither: _Amount = 0.0
    remove_dc: bool = False
    preemphasis: _Share = 0.0
    preemphasis_over: Literal["signal", "frame"] = "signal"
    window: Literal["hann", "hamming", "povey", "blackman", "sine", "rectangular"]
    window_periodic: bool = False

    # Spectrum
    n_fft: _Length
    spectrum: Literal["power", "periodogram", "magnitude"] = "power"
    magnitude_epsilon: _Amount = 0.0

    # Mel bands
    n_mels: Annotated[int, Meta(ge=1, le=1024)]
    fmin: _Amount = 0.0
    fmax: _Positive | Literal["nyquist"] = "nyquist"
    mel_scale: Literal["htk", "slaney"]
    triangles: Literal["hz", "mel", "bin"] = "hz"
    mel_norm: Literal["none", "area"] = "none"
    noise_subtraction: Annotated[float, Meta(ge=0, le=100)] = 0.0
    noise_share: _Share = 0.1
    noise_keep: _Share = 0.1

    # Log
    log: Literal["ln", "log10", "db", "none"]
    log_guard: Literal["floor", "add", "if-zero"] = "floor"
    log_epsilon: _Tiny = 1e-10
    dynamic_range: _Positive | None = None
    offset: _Real = 0.0
    divisor: _Positive = 1.0

    # Cepstrum and energy
    n_mfcc: Annotated[int, Meta(ge=0, le=1024)] = 0
    lifter: _Amount = 0.0
    energy: Literal["none", "first", "last"] = "none"
    energy_source: Literal["raw", "windowed", "spectrum"] = "raw"
    energy_floor: _Tiny = 2.0**-23

    # Whole clip
    normalize: Literal["none", "mean", "mean-std", "mean-var"] = "none"
    normalize_ddof: Literal[0, 1] = 0
    normalize_epsilon: _Amount = 0.0
    deltas: Literal[0, 1, 2] = 0
    delta_window: _Count = 2
    stack: _Count = 1
    stride: _Count = 1
    stack_edge: Literal["drop", "repeat"] = "drop"
    pad_frames: Annotated[int, Meta(ge=0, le=2**20)] = 0

    # Whole corpus
    cmvn_shift: tuple[_Real, ...] = ()
    cmvn_scale: tuple[_Real, ...] = ()

    # A later release adds its settings here, with a default that does nothing. Those after this one enter
    # a fingerprint only when they are set, so the fingerprints of earlier specs hold.


LAST_ORIGINAL_SETTING = "cmvn_scale"
