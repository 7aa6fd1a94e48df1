"""The changes that the search tries on a shape."""

import math
from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

from prep.frontend.tables import mel_edges_hz
from prep.spec import Spec
from prep.spec.values import choices

Change = dict[str, Any]
Move = Callable[[Spec], list[Change]]

NO_FLOOR = 1e-30
# The numbers are climbed over these ever finer grids, which hold the round values that people choose.
STEPS = {
    "fmax": (500, 100, 25, 5, 1, 0.5),
    "fmin": (50, 10, 5, 1, 0.5, 0.1, 0.01),
    "preemphasis": (0.1, 0.01, 0.0025, 0.001),
    "frame_samples": (64, 16, 4, 1),
    "hop_samples": (1,),
    "n_mels": (8, 2, 1),
    "log_epsilon": (0.5, 0.1, 0.02, 0.004, 1e-3, 2e-4, 4e-5),  # in powers of ten
}
_EDGES = ("snip", "centre", "half-hop", "half-overlap", "same", "semi")  # one for each place of the first frame


def power_of_two(samples: int) -> int:
    return 1 << (samples - 1).bit_length()


def position(shape: Spec, name: str) -> float:
    """Where a number lies on its grids."""
    if name == "log_epsilon":
        return math.log10(shape.log_epsilon)
    return shape.fmax_hz if name == "fmax" else getattr(shape, name)


def moved(shape: Spec, name: str, place: float) -> list[Change]:
    place = round(place, 6)
    if name == "log_epsilon":
        return [{name: 10**place}]
    if name == "preemphasis" and 0 < place < 0.3:  # nobody uses so little, and it mimics a shift of the bands
        return []
    if name == "fmax":
        return [{name: min(place, shape.sample_rate / 2)}]
    if name == "frame_samples" and (shape.n_fft == shape.frame_samples or place > shape.n_fft):
        return _any_of(frame_samples=[place], n_fft=(place, max(power_of_two(int(place)), shape.n_fft)))
    return [{name: place}]


def guard_following(shape: Spec, other: Spec) -> float:
    """The log_epsilon with which `other` guards about as quiet a sound as `shape` does."""

    def units(spec: Spec) -> tuple[float, float]:
        """(a filter's sum of weights, the exponent that makes a power of its input)"""
        width_hz = 1 if spec.mel_norm == "area" else (spec.fmax_hz - spec.fmin) / (2 * spec.n_mels)
        return width_hz * spec.n_fft / spec.sample_rate, 2 if spec.spectrum == "magnitude" else 1

    (weight, exponent), (other_weight, other_exponent) = units(shape), units(other)
    power = (shape.log_epsilon / weight) ** exponent * other.frame_samples / shape.frame_samples
    return other_weight * power ** (1 / other_exponent)


def _any_of(**options: Iterable[Any]) -> list[Change]:
    return [dict(zip(options, values, strict=True)) for values in product(*options.values())]


def _edges(shape: Spec) -> list[Change]:
    return _any_of(edge=_EDGES, stack_edge=choices("stack_edge"))


def _hops(shape: Spec) -> list[Change]:
    """A wrong hop and a wrong start can meet in the middle of the excerpt."""
    return _any_of(edge=_EDGES, hop_samples=(shape.hop_samples - 1, shape.hop_samples + 1))


def _strides(shape: Spec) -> list[Change]:
    strides = range(1, shape.stack + 1)
    return [{"stride": stride, "hop_samples": round(shape.row_hop_samples / stride)} for stride in strides]


def _usual_frames(shape: Spec) -> list[Change]:
    frames = {shape.sample_rate * ms // 1000 for ms in (10, 16, 20, 25, 30, 40, 50)} | {256, 512, 1024, 2048, 4096}
    return [{"frame_samples": frame, "n_fft": power_of_two(frame)} for frame in sorted(frames)]


def _usual_fmax(shape: Spec) -> list[Change]:
    limits = [round(shape.sample_rate / 2 * n / 12, -2) for n in range(2, 12)]
    return _any_of(fmax=[*limits, "nyquist"], mel_scale=choices("mel_scale"))


def _usual_fmin(shape: Spec) -> list[Change]:
    return _any_of(fmin=(0, 20, 50, 80, 125, 160, 200, 300, 500), mel_scale=choices("mel_scale"))


def _usual_bands(shape: Spec) -> list[Change]:
    return _any_of(n_mels=(20, 23, 26, 32, 40, 64, 80, 128)) if shape.n_mfcc else []


def band_counts(shape: Spec) -> list[Change]:
    """A DCT hides their number. Few bands are wide, and each count meets the harmonics of a voice differently."""
    return _any_of(n_mels=(*range(16, 50), *range(50, 129, 6), 64, 100)) if shape.n_mfcc else []


def _fft_sizes(shape: Spec) -> list[Change]:
    least = power_of_two(shape.frame_samples)
    return _any_of(n_fft=[shape.frame_samples, least, *(n for n in (2 * least, 4 * least) if n <= 4096)])


def _other_fft_sizes(shape: Spec) -> list[Change]:
    frame = shape.frame_samples
    step = power_of_two(frame) // 64 or 1
    sizes = {*range(frame + -frame % step, 2 * frame + 1, step), *range(frame + -frame % 50, 3 * frame, 50)}
    return _any_of(n_fft=sorted(sizes))


def _mel_scales(shape: Spec) -> list[Change]:
    return _any_of(mel_scale=choices("mel_scale"))


def _triangles(shape: Spec) -> list[Change]:
    return _any_of(triangles=choices("triangles"))


def _spectra(shape: Spec) -> list[Change]:
    epsilons = (0,) if shape.n_mfcc else (0, 1e-9, 1e-6)  # under a DCT they would mimic a floor
    return [{"spectrum": "power"}, *_any_of(spectrum=["magnitude"], magnitude_epsilon=epsilons)]


def _windows(shape: Spec) -> list[Change]:
    return _any_of(window=choices("window"))


def _periodic(shape: Spec) -> list[Change]:
    """A periodic window is nearly the symmetric one of one sample more."""
    frame = shape.frame_samples
    frames = (frame, frame + 1 if shape.window_periodic else frame - 1)
    return _any_of(window_periodic=[not shape.window_periodic], frame_samples=frames)


def _conditioning(shape: Spec) -> list[Change]:
    emphases = (0, shape.preemphasis or 0.97)
    return _any_of(preemphasis=emphases, preemphasis_over=choices("preemphasis_over"), remove_dc=(False, True))


def _guards(shape: Spec) -> list[Change]:
    """A floor needs finding only under a DCT: elsewhere the values on it are left out of the score."""
    guards = ("add", "floor") if shape.n_mfcc else ("add",)
    return _any_of(log_guard=guards, log_epsilon=[10.0**power for power in range(-13, 2, 2)])


def _other_guards(shape: Spec) -> list[Change]:
    """Where a guard shows, so does the filters' norm."""
    if shape.log_epsilon == NO_FLOOR:
        return []
    none: Change = {"log_guard": "floor", "log_epsilon": NO_FLOOR}
    return [none, *_any_of(mel_norm=choices("mel_norm")), *_any_of(log_guard=("add", "floor"))]


def _columns(shape: Spec) -> list[Change]:
    static = shape.n_mels + (shape.energy != "none")
    changes: list[Change] = [
        {"energy": energy, "n_mels": shape.n_mels if shape.n_mfcc else static - (energy != "none")}
        for energy in choices("energy")
    ]
    if shape.energy != "none" and not shape.n_mfcc:  # or that column is one more band, past those that fit already
        edges = mel_edges_hz(shape)
        fmin, fmax = max(2 * edges[0] - edges[1], 0), min(2 * edges[-1] - edges[-2], shape.sample_rate / 2)
        changes.append(changes[0] | ({"fmin": round(fmin)} if shape.energy == "first" else {"fmax": int(fmax)}))
    return changes + _any_of(energy_source=choices("energy_source")) + _any_of(delta_window=(1, 2, 3, 4))


def _band_limits(shape: Spec) -> list[Change]:
    """Edges on whole bins make steps, and the lowest one may lie in any direction."""
    if shape.triangles != "bin":
        return []
    fmin, fmax = round(shape.fmin), round(shape.fmax_hz / 10) * 10
    return _any_of(fmin=range(max(fmin - 8, 0), fmin + 9, 2), fmax=range(fmax - 60, fmax + 61, 10))


# One sweep, the coarse settings first. A name stands for a climb on that number.
SWEEP: tuple[Move | str, ...] = (
    *(_edges, _strides, band_counts, _usual_fmax, _usual_fmin, _usual_frames, _edges, "n_mels", "fmax"),
    *("fmin", _guards, _spectra, _windows, _conditioning, "frame_samples", _fft_sizes, _triangles, _other_guards),
    *("log_epsilon", "preemphasis", _periodic, _columns, "hop_samples", _hops),
)
SCANS = (band_counts, _usual_fmax, _usual_fmin, _usual_frames)  # for the first sweeps only

# Settings that can stand in for each other: (a change, the numbers to climb again after it).
PAIRS: tuple[tuple[Move, tuple[str, ...]], ...] = (
    (_windows, ("frame_samples",)),
    (_spectra, ("log_epsilon", "n_mels")),
    (_triangles, ("fmin", "fmax", "fmin")),
    (_periodic, ("frame_samples",)),
    (_fft_sizes, ("log_epsilon", "n_mels", "frame_samples", "fmin")),
    (_mel_scales, ("fmax", "fmin", "fmax", "n_mels")),
    (_other_guards, ("log_epsilon",)),
    (_other_fft_sizes, ()),
    (_conditioning, ("fmax", "fmin")),
    (_edges, ("frame_samples", "hop_samples")),
    (_columns, ("fmax", "fmin", "fmax")),
    (_band_limits, ()),
    (_usual_bands, ("n_mels", "fmin", "fmax", "n_mels")),
)
