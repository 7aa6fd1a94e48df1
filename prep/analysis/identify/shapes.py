"""The search for a shape: the settings that decide how each column moves over time, whatever its level.

A shape is a spec with plain levels: scale 1, a natural log, no offset, lifter, padding or normalisation.
"""

import math
import time
from collections.abc import Iterable, Iterator

import numpy as np

from prep.analysis.identify import moves
from prep.analysis.identify.evidence import Audio, Lines, Target
from prep.analysis.identify.moves import NO_FLOOR, Change
from prep.errors import UsageError
from prep.frontend import FrontEnd
from prep.spec import Spec, preset_names

_LAYOUT = ("sample_rate", "channel", "hop_samples", "n_mfcc", "deltas", "delta_window", "stack", "stride", "stack_edge")
SETTINGS = (
    *_LAYOUT,
    *("frame_samples", "remove_dc", "preemphasis", "preemphasis_over", "window", "window_periodic", "n_fft"),
    *("n_mels", "fmin", "fmax", "mel_scale", "triangles", "energy", "energy_source"),
)

_EXACT = 1e-5  # float32 rounding leaves about this much unexplained
_GAIN = 0.998  # a smaller step forward is chance
_MARGIN_ROWS = 12  # computed on both sides of the excerpt, so that its cut ends do not show


def shape_of(spec: Spec) -> Spec:
    return Spec.load("kaldi-fbank-80").replace(
        **{name: getattr(spec, name) for name in (*SETTINGS, "edge", "fill", "mel_norm", "magnitude_epsilon")},
        scale=1,
        spectrum="magnitude" if spec.spectrum == "magnitude" else "power",
        log_guard="add" if spec.log_guard == "add" else "floor",
        log_epsilon=spec.log_epsilon if spec.log_guard == "add" else NO_FLOOR,
        energy_floor=NO_FLOOR,
    )


def nearest_presets(settings: Change) -> list[str]:
    def distance(name: str) -> tuple[int, int]:
        preset = Spec.load(name)
        return sum(getattr(preset, key) != value for key, value in settings.items()), len(name)

    return sorted(preset_names(), key=distance)


def changed(spec: Spec, changes: Iterable[Change]) -> Iterator[Spec]:
    """`spec` with each of the changes that give a valid spec."""
    for change in changes:
        try:
            yield spec.replace(**change)
        except UsageError:
            continue


def _values(spec: Spec, names: Iterable[str]) -> Change:
    return {name: getattr(spec, name) for name in names}


class Excerpt:
    """A few seconds of the target, against which shapes are scored and improved."""

    def __init__(self, audio: Audio, target: Target, first_row: int, end_row: int) -> None:
        self.audio, self.target, self.end_row = audio, target, end_row
        self.deadline = math.inf  # in time.thread_time(); past it, the search takes no further step
        self._first_row, self._lines = first_row, Lines(target, first_row, end_row)
        self._scores: dict[Spec, float] = {}

    def score(self, shape: Spec) -> float:
        """The share of the target's deviation that the shape leaves unexplained: 0 to 1."""
        if shape not in self._scores:
            if shape.dims != self.target.dims:
                return math.inf
            hop, before = shape.row_hop_samples, min(self._first_row, _MARGIN_ROWS)
            length = (before + self._lines.rows + _MARGIN_ROWS) * hop + shape.n_fft
            samples = self.audio.opening(shape.sample_rate)[(self._first_row - before) * hop :][:length]
            if len(samples) < length:
                samples = np.concatenate([samples, np.zeros(length - len(samples), np.int16)])
            self._scores[shape] = self._lines.fit(FrontEnd(shape)(samples)[before:][: self._lines.rows])[2]
        return self._scores[shape]

    def descend(self, shape: Spec) -> Spec:
        """Improve one group of settings after the other, until none improves."""
        for sweep in range(12):
            before = self.score(shape)
            for move in moves.SWEEP:
                if self.score(shape) < _EXACT:
                    return shape
                if isinstance(move, str):
                    shape = self._climb(shape, move)
                elif sweep < 2 or move not in moves.SCANS:
                    shape = self._best(shape, move(shape))
            if self.score(shape) > 0.98 * before:
                break
        return shape

    def escapes(self, shape: Spec) -> Iterator[Spec]:
        """Better shapes than one where `descend` is stuck, because settings stand in for each other."""
        stuck_at = self.score(shape)
        for start in self._rebuilt(shape):
            if self.score(other := self.descend(start)) < 0.98 * self.score(shape):
                yield (shape := other)
        for move, partners in moves.PAIRS:
            best = shape
            for other in self._neighbours(shape, move(shape)):
                for name in partners:
                    other = self._climb(other, name)
                best = min(best, other, key=self.score)
            if self.score(best) < 0.98 * self.score(shape):
                yield (shape := self.descend(best))
        if self.score(shape) < 0.9 * stuck_at:
            yield from self.escapes(shape)

    def tidy(self, shape: Spec) -> Spec:
        """Prefer the nearest preset's values, then round ones, wherever the target cannot tell the difference."""
        limit = 1.02 * self.score(shape) + _EXACT / 10
        plain = self._near_presets(shape)[0]
        for name in (*SETTINGS, "edge", "magnitude_epsilon"):
            options = [] if name in ("sample_rate", "channel") else [{name: getattr(plain, name)}]
            for step in moves.STEPS[name] if name in ("fmin", "fmax", "preemphasis") else ():
                options += moves.moved(shape, name, round(moves.position(shape, name) / step) * step)
            shape = next((other for other in changed(shape, options) if self.score(other) <= limit), shape)
        return shape

    def _near_presets(self, shape: Spec) -> list[Spec]:
        names = nearest_presets(_values(shape, (*SETTINGS, "edge", "spectrum")))
        return [shape_of(Spec.load(name)) for name in names[:2]]

    def _rebuilt(self, shape: Spec) -> Iterator[Spec]:
        """Near presets, with only those few of the shape's own values that explain the most."""
        kept = _values(shape, (*_LAYOUT, "log_guard", "log_epsilon", *(() if shape.n_mfcc else ("n_mels", "energy"))))
        options = [{name: getattr(shape, name)} for name in (*SETTINGS, "edge", "spectrum", "mel_norm")]
        options += moves.band_counts(shape)
        for step in (1, 16):
            frame = round(shape.frame_samples / step) * step
            options += [{"frame_samples": frame, "n_fft": n_fft} for n_fft in (frame, moves.power_of_two(frame))]
        for preset in self._near_presets(shape):
            for start in changed(preset, [kept | {"fmax": min(preset.fmax_hz, shape.sample_rate / 2)}]):
                yield self._best(self._best(start, options), options)

    def _neighbours(self, shape: Spec, changes: Iterable[Change]) -> Iterator[Spec]:
        """Where a change moves the level of the bands, also with the guard moved along."""
        real = (change for change in changes if _values(shape, change) != change)
        for other in changed(shape, real):
            if time.thread_time() > self.deadline:
                return
            yield other
            if other.log_epsilon == shape.log_epsilon != NO_FLOOR:
                epsilon = moves.guard_following(shape, other)
                if abs(math.log(epsilon / shape.log_epsilon)) > 0.05:
                    yield from changed(other, [{"log_epsilon": epsilon}])

    def _best(self, shape: Spec, changes: Iterable[Change]) -> Spec:
        best = min(self._neighbours(shape, changes), key=self.score, default=shape)
        return best if self.score(best) < _GAIN * self.score(shape) else shape

    def _climb(self, shape: Spec, name: str) -> Spec:
        if (name == "n_mels" and not shape.n_mfcc) or (name == "log_epsilon" and shape.log_epsilon == NO_FLOOR):
            return shape
        idle = 0
        for step in moves.STEPS[name]:
            start = shape
            for _ in range(12):
                place = moves.position(shape, name) / step
                around = (math.ceil(place - 1e-6) - 1, math.floor(place + 1e-6) + 1)
                better = self._best(shape, [change for n in around for change in moves.moved(shape, name, n * step)])
                if better is shape:
                    break
                shape = better
            idle = idle + 1 if shape is start else 0
            if idle >= 2 and self.score(shape) > 0.1:  # fine steps are wasted while something else is far off
                break
        return shape
