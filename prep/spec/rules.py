"""How settings bear on one another: which contradict, and which have no effect."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from prep.spec.values import DEFAULTS

if TYPE_CHECKING:
    from prep.spec.model import Spec

# Snipped frames need no fill. It rests at Kaldi's, so that changing only the edge of a Kaldi spec gives Kaldi's result.
IDLE_VALUES = DEFAULTS | {"fill": "mirror", "edge": "half-hop"}


def contradictions(spec: "Spec") -> Iterator[str]:
    """What makes `spec` impossible, each with its fix."""
    nyquist = spec.sample_rate / 2
    if spec.frame_samples > spec.n_fft:
        yield f"frame_samples = {spec.frame_samples} exceeds n_fft = {spec.n_fft}: raise n_fft or shorten the frame"
    if spec.fmax_hz > nyquist:
        yield f"fmax = {spec.fmax_hz:g} is above half the sample_rate: set fmax to at most {nyquist:g}, or to nyquist"
    if spec.fmin + 1 > spec.fmax_hz:
        yield f"fmin = {spec.fmin:g} must lie at least 1 Hz below fmax = {spec.fmax_hz:g}: lower fmin or raise fmax"
    if spec.edge == "same" and spec.hop_samples > spec.n_fft:
        yield f"edge = same needs hop_samples of at most n_fft = {spec.n_fft}: shorten the hop or choose another edge"
    if spec.pad != "none" and not spec.pad_samples:
        yield f"pad = {spec.pad} needs a length: set pad_samples, or pad = none"
    elif spec.pad == "to-length" and not spec.num_frames(spec.pad_samples):
        yield f"pad_samples = {spec.pad_samples} is too short for one row of features: raise it"
    if spec.pad_frames and spec.max_samples == 0:
        yield f"pad_frames = {spec.pad_frames} leaves no room for any audio: raise it, or pad the audio less"
    if spec.n_mfcc > spec.n_mels:
        yield f"n_mfcc = {spec.n_mfcc} exceeds n_mels = {spec.n_mels}: lower n_mfcc or raise n_mels"
    if spec.log == "none" and spec.dynamic_range is not None:
        yield "dynamic_range is measured in log units: choose a log, or set dynamic_range = none"
    if {len(spec.cmvn_shift), len(spec.cmvn_scale)} not in ({0}, {spec.dims}):
        yield (
            f"cmvn_shift and cmvn_scale hold {len(spec.cmvn_shift)} and {len(spec.cmvn_scale)} values, but the "
            f"features have {spec.dims} dimensions: set cmvn to statistics of these features, or to none"
        )


def idle_settings(spec: "Spec") -> Iterator[str]:
    """The settings that cannot change the features of `spec`. They are reset, so that it has one fingerprint."""
    idle_when = {
        "pad_samples": spec.pad == "none",
        "edge": spec.edge == "half-overlap" and spec.frame_samples % 2 >= spec.hop_samples % 2,  # the same frames
        "fill": spec.edge in ("snip", "snip+1"),
        "preemphasis_over": not spec.preemphasis,
        "window_periodic": spec.window == "rectangular",
        "magnitude_epsilon": spec.spectrum != "magnitude",
        "noise_share noise_keep": not spec.noise_subtraction,
        "log_guard log_epsilon": spec.log == "none",
        "lifter": not spec.n_mfcc,
        "energy_source energy_floor": spec.energy == "none",
        "normalize_ddof normalize_epsilon": spec.normalize in ("none", "mean"),
        "delta_window": not spec.deltas,
        "stack_edge": spec.stack == 1,
        "fmax": spec.fmax == spec.sample_rate / 2,
    }
    for names, idle in idle_when.items():
        if idle:
            yield from names.split()
