"""Two front ends, stage by stage: where they part, by how much, and which settings can do that."""

import math
from typing import NamedTuple

import numpy as np

from prep.analysis.align.stages import STAGES, Stages
from prep.analysis.closeness import feature_gap, storage_error
from prep.spec import Spec

# Where each setting first shows. The others act on the whole clip only.
_ACTS_AT = {
    "samples": "sample_rate resampler channel downmix",
    "windowed": """scale pad pad_samples frame_samples hop_samples edge fill dither remove_dc preemphasis
        preemphasis_over window window_periodic""",
    "power": "n_fft spectrum magnitude_epsilon",
    "mel": "n_mels fmin fmax mel_scale triangles mel_norm",
    "log_mel": "log log_guard log_epsilon offset divisor",
}
_STAGE_OF = dict.fromkeys(Spec.__struct_fields__, "features") | {
    name: stage for stage, names in _ACTS_AT.items() for name in names.split()
}
_OTHER_FRAMES = ("pad", "pad_samples", "hop_samples", "edge", "fill", "log_guard", "log_epsilon")  # one may not show


class Comparison(NamedTuple):
    stage: str
    agrees: bool
    shape: tuple[int, ...]
    their_shape: tuple[int, ...]
    # Over the part that both have. None if theirs has values that are not finite, or the wrong number of axes.
    max_error: float | None = None
    mean_error: float | None = None
    relative_error: float | None = None
    worst_at: tuple[int, ...] | None = None
    pattern: str | None = None  # of the difference, if it has a simple one


def lay_out(theirs: Stages, ours: Stages, spec: Spec, frame: int) -> Stages:
    """Another program's stages in our layout, as far as they can be told to be the same thing."""
    arranged = {}
    for stage in filter(theirs.__contains__, STAGES):
        values, shape = np.atleast_1d(theirs[stage].squeeze()), ours[stage].shape
        if stage == "samples":
            values = _as_samples(values, ours[stage], spec)
        elif stage == "features":
            values = _oriented(values.reshape(shape) if values.shape == (math.prod(shape),) else values, ours[stage])
        else:
            values = _one_frame(values, ours[stage], stage, spec, frame)
        with np.errstate(over="ignore"):
            arranged[stage] = values.astype(np.float32)
    return arranged


def _as_samples(values: np.ndarray, ours: np.ndarray, spec: Spec) -> np.ndarray:
    """They may be 16-bit integers, at the spec's scale already, or padded with zeros as the spec does it."""
    if values.ndim != 1:
        return values
    if spec.pad != "none" and not values[len(ours) :].any():
        values = values[: len(ours)]
    if values.dtype.kind != "f":
        return values / 32768
    peak, their_peak = float(np.abs(ours).max()), float(np.abs(values).max())
    return values / spec.scale if abs(their_peak - spec.scale * peak) < abs(their_peak - peak) else values


def _oriented(values: np.ndarray, ours: np.ndarray) -> np.ndarray:
    if values.ndim != 2:
        return values
    if values.shape == values.T.shape == ours.shape:
        return min(values, values.T, key=lambda turned: np.abs(turned - ours).sum())
    return min(values, values.T, key=lambda t: (t.shape[1] != ours.shape[1], abs(len(t) - len(ours))))


def _one_frame(values: np.ndarray, ours: np.ndarray, stage: str, spec: Spec, frame: int) -> np.ndarray:
    size, n_fft = len(ours), spec.n_fft
    sizes = {"windowed": (size, n_fft), "power": (size, n_fft, size - 1)}.get(stage, (size,))
    frames = [values]
    if values.ndim == 2:  # every frame
        turns = [turned for turned in (values, values.T) if frame < len(turned)]
        frames = [turned[frame] for turned in turns if turned.shape[1] in sizes] or [t[frame] for t in turns] or frames
    options = []
    for one in frames:
        if stage == "windowed" and one.shape == (n_fft,):  # padded on the right, or on both sides
            starts = dict.fromkeys([0, (n_fft - size) // 2, (n_fft - size + 1) // 2])
            inside = [one[s : s + size] for s in starts if not (one[:s].any() or one[s + size :].any())]
            options += inside or [one]
        elif stage == "power" and one.ndim == 1 and len(one) in sizes:  # with the mirrored half, or without Nyquist
            options.append(np.concatenate([one[:size], ours[len(one) :]]))
        else:
            options.append(one)
    return min(options, key=lambda one: np.abs(one - ours).sum() if one.shape == ours.shape else math.inf)


def compare(ours: Stages, theirs: Stages, spec: Spec, tolerance: float) -> list[Comparison]:
    return [_compare(stage, ours[stage], theirs[stage], spec, tolerance) for stage in STAGES if stage in theirs]


def overlap(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    common = tuple(slice(min(sizes)) for sizes in zip(ours.shape, theirs.shape, strict=True))
    return ours[common], theirs[common]


def _compare(stage: str, ours: np.ndarray, theirs: np.ndarray, spec: Spec, tolerance: float) -> Comparison:
    shapes = ours.shape, theirs.shape
    if ours.ndim != theirs.ndim:
        return Comparison(stage, False, *shapes)
    if not np.isfinite(theirs).all():
        return Comparison(stage, False, *shapes, pattern="theirs has NaN or infinite values")
    ours, theirs = overlap(ours, theirs)
    error = np.abs(ours - theirs)
    relative = _relative_error(stage, ours, theirs, spec)
    worst = tuple(map(int, np.unravel_index(error.argmax(), error.shape)))
    pattern = _pattern(ours, theirs) if relative > tolerance else None
    errors = float(error.max()), float(error.mean(dtype=np.float64)), relative
    return Comparison(stage, shapes[0] == shapes[1] and relative <= tolerance, *shapes, *errors, worst, pattern)


def _relative_error(stage: str, ours: np.ndarray, theirs: np.ndarray, spec: Spec) -> float:
    if stage in ("log_mel", "features"):
        return feature_gap(np.atleast_2d(ours), np.atleast_2d(theirs), spec.log == "none").relative
    error = np.maximum(np.abs(ours - theirs) - storage_error(theirs), 0)
    if stage == "samples":  # ours are rounded to 16 bits
        error = np.maximum(error - 2.0**-16, 0)
    size = np.maximum(np.abs(ours), np.abs(theirs)).astype(np.float64)
    if stage in ("power", "mel") and spec.spectrum != "magnitude":  # rounding is even in amplitude, not in power
        size = np.sqrt(size)
        error = error / (size + 1e-30)
    return float(error.max() / (size.max() + 1e-30))


def _pattern(ours: np.ndarray, theirs: np.ndarray) -> str | None:
    x, y = (values.ravel()[:: 1 + values.size // 100_000].astype(np.float64) for values in (ours, theirs))
    if len(x) < 8 or not x.std():
        return None
    slope = float(((x - x.mean()) * y).mean() / x.var())
    factor, shift = float(x @ y / (x @ x)), float((y - x).mean())
    intercept = float(y.mean() - slope * x.mean())
    for line, text in [
        (x + shift, f"ours {shift:+.5g}"),
        (x * factor, f"ours * {factor:.6g}"),
        (x * slope + intercept, f"ours * {slope:.6g} {intercept:+.5g}"),
    ]:
        if np.abs(y - line).max() < min(1e-3 * np.ptp(y), 0.1 * np.abs(y - x).max()):
            return f"theirs is {text}"
    return None


def possible_causes(comparisons: list[Comparison], differing: list[str] | None) -> list[str]:
    """The settings that act between the last stage that agrees and the first that does not.

    Where the other side is a spec, `differing` names the settings in which it differs: only those can be the cause.
    """
    first = next((number for number, each in enumerate(comparisons) if not each.agrees), None)
    if first is None:
        return []
    stage = comparisons[first].stage
    stages = STAGES[STAGES.index(comparisons[first - 1].stage) + 1 if first else 0 : STAGES.index(stage) + 1]
    causes = [name for name, at in _STAGE_OF.items() if at in stages or (stage == "features" and name in _OTHER_FRAMES)]
    if differing is None:
        return causes
    return [name for name in causes if name in differing] or differing  # one frame may hide an earlier setting
