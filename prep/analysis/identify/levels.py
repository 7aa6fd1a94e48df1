"""From a shape to whole specs. What the shape leaves open is measured, then put in the terms of each near preset."""

import functools
import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from prep.analysis.identify import shapes
from prep.analysis.identify.evidence import Target
from prep.analysis.identify.moves import NO_FLOOR, Change
from prep.analysis.identify.trial import Trial
from prep.spec import Spec
from prep.spec.values import DEFAULTS

_UNITS = {"ln": 1.0, "log10": 1 / math.log(10), "db": 10 / math.log(10)}  # of one unit of the natural log
_NEAR_PRESETS = 8


class Proposal(NamedTuple):
    cost: float  # one for each changed setting, and more for numbers that nobody would choose
    preset: str
    changes: Change


class _Levels(NamedTuple):
    """How the target lies against the shape's features. Logs are natural, at scale 1."""

    settings: Change  # mel_norm, lifter and the kind of normalisation
    slope: float | None  # None where normalising hides it
    point: tuple[float, float] | None  # one log energy, and the target's value for it
    floor: float
    floor_shows: bool
    peak: float
    precision: float


def propose(shape: Spec, trial: Trial) -> list[Proposal]:
    """Specs that should give the target, the simplest first."""
    framings = trial.framings(shape)
    measured = _measure(shape.replace(**framings[0]), trial)
    fixed = {name: getattr(shape, name) for name in shapes.SETTINGS}
    proposals = []
    for levels, framing in product(measured, framings):
        for name in shapes.nearest_presets(fixed | framing | levels.settings)[:_NEAR_PRESETS]:
            preset = Spec.load(name)
            found = _differing(preset, fixed | framing | levels.settings)
            if (levels.settings["normalize"], preset.normalize) == ("mean-std", "mean-var"):
                del found["normalize"]
            if framing["edge"].startswith("snip"):
                found.pop("fill", None)
            # A preset without the stage that sets it apart is better named after the one that it extends.
            undoing = 0.3 * sum(found.get(key) == DEFAULTS[key] for key in ("pad", "pad_frames", "normalize", "n_mfcc"))
            for rest in _in_terms_of(preset, shape, levels, trial.target):
                solved = _differing(preset, rest)
                cost = len(found | solved) + sum(map(_oddness, solved.values())) + undoing
                cost += 0.1 * ("offset" in solved) + 0.1 * abs(math.log(solved.get("divisor", 1)))
                proposals.append(Proposal(cost, name, found | solved))
    return sorted(proposals, key=lambda proposal: (proposal.cost, len(proposal.preset)))


def _differing(preset: Spec, settings: Change) -> Change:
    return {name: value for name, value in settings.items() if value != getattr(preset, name)}


def _measure(shape: Spec, trial: Trial) -> list[_Levels]:
    target, lines = trial.target, trial.lines(shape)
    gains, usable = _level_gains(shape), lines.usable
    is_static = np.arange(shape.dims) % (shape.dims // shape.stack) < shape.dims // shape.stack // (1 + shape.deltas)
    static = target.logs[: target.real_rows : 1 + target.rows // 20_000, usable & is_static]
    if not static.size:
        return []
    deviations = static.std(axis=0)
    centred = np.median(np.abs(static.mean(axis=0)) / deviations) < (0.02 if shape.stack == 1 else 0.25)
    standardised = centred and abs(np.median(deviations) - 1) < 0.15
    found = []
    for norm in ("none", "area"):
        normed = shape.replace(mel_norm=norm)
        slopes, means, unexplained = lines.fit(trial.features(normed)[: lines.rows])
        precision = max(5e-5, unexplained)
        lifter, lifts = (0.0, np.ones(shape.dims)) if standardised else _find_lifter(shape, slopes, usable)
        slope = float(np.median((slopes / lifts)[usable]))
        if not slope > 0:
            continue
        offsets = lines.target_means / (slope * lifts) - means
        levelled = np.flatnonzero(usable & (gains > 0))
        column = levelled[np.argsort(offsets[levelled] / gains[levelled])[len(levelled) // 2]] if len(levelled) else 0
        gain = float(gains[column]) or 1.0
        point = float(means[column]) / gain, float(lines.target_means[column]) / gain
        unevenness = float(np.abs(offsets - gains * offsets[column] / gain)[usable].mean())
        uneven = unevenness > 0.02 + 3 * precision

        bands = trial.features(normed.replace(n_mfcc=0, energy="none", deltas=0, log_epsilon=NO_FLOOR))
        bands = bands[: len(bands) - (trial.target.rows - target.real_rows) * bool(shape.pad_frames)]
        if shape.n_mfcc:
            floor = math.log(shape.log_epsilon) if shape.log_guard == "floor" else -math.inf
        elif centred or uneven:
            floor = float((means + (target.lowest - lines.target_means) / (slopes + 1e-20))[usable & (gains > 0)].min())
        else:
            floor = point[0] + (float(trial.lowest[gains > 0].min()) - point[1]) / slope
        least = (
            float(bands.min()) if shape.log_guard == "floor" else math.log(shape.log_epsilon + math.exp(bands.min()))
        )
        limits = max(floor, least), floor > least + 0.01 + 10 * precision, float(bands.max()), precision

        settings: Change = {"mel_norm": norm, "lifter": lifter, "normalize": "none"}
        if centred:
            kind = {"normalize": "mean-std" if standardised else "mean"}
            found.append((unexplained, _Levels(settings | kind, None if standardised else slope, None, *limits)))
        found.append((unexplained + unevenness, _Levels(settings, slope, point, *limits)))
        if (
            uneven and not centred and unexplained < 0.01 and usable.all()
        ):  # a corpus's statistics, which move each column by itself
            shift = lines.target_means / slopes - means
            frozen = {"lifter": 0.0, "cmvn_shift": tuple(shift.tolist()), "cmvn_scale": tuple(slopes.tolist())}
            found.append((unexplained + 0.02, _Levels(settings | frozen, 1.0, (0.0, 0.0), *limits)))
    least_misfit = min((misfit for misfit, _ in found), default=0)
    return [levels for misfit, levels in found if misfit <= 1.5 * least_misfit + 1e-4]


def _level_gains(shape: Spec) -> np.ndarray:
    """How far each column rises when every log-mel value does by one."""
    static = np.zeros(shape.n_mfcc) if shape.n_mfcc else np.ones(shape.n_mels + (shape.energy != "none"))
    if shape.n_mfcc:
        static[-1 if shape.energy == "last" else 0] = math.sqrt(shape.n_mels) if shape.energy == "none" else 1
    return np.tile(np.concatenate([static, np.zeros(len(static) * shape.deltas)]), shape.stack)


def _find_lifter(shape: Spec, slopes: np.ndarray, usable: np.ndarray) -> tuple[float, np.ndarray]:
    """(lifter, what it multiplies each column by)"""
    if not shape.n_mfcc:
        return 0.0, np.ones(shape.dims)
    order = (np.arange(shape.dims) + (shape.energy == "last")) % shape.n_mfcc
    lifters = np.arange(0.0, 201)[:, None]
    lifts = 1 + lifters / 2 * np.sin(np.pi * order / np.maximum(lifters, 1))
    units = np.median((slopes / (lifts + 1e-9))[:, usable], axis=1, keepdims=True)
    misfits = np.abs(slopes - units * lifts)[:, usable].sum(axis=1)
    best = next(lifter for lifter in (0, 22, int(misfits.argmin())) if misfits[lifter] <= 2 * misfits.min() + 1e-4)
    return float(best), lifts[best] + 1e-9


def _in_terms_of(preset: Spec, shape: Spec, levels: _Levels, target: Target) -> Iterator[Change]:
    """The same levels can be put down to the scale, the spectrum, the log, or the offset and divisor."""
    magnitude = shape.spectrum == "magnitude"
    order, precision = 1 if magnitude else 2, levels.precision
    spectra = ["magnitude"] if magnitude else ["power", "periodogram"]
    for (log, divisor), spectrum in product(_logs(preset, levels, target), spectra):
        unit, spectrum_gain = _UNITS.get(log, 1.0), -math.log(shape.n_fft) * (spectrum == "periodogram")
        options = dict.fromkeys((scale, preset.offset) for scale in (preset.scale, 1.0, 32768.0))
        if levels.point:
            total = levels.point[1] * (1 if target.linear else divisor) / unit - levels.point[0] - spectrum_gain
            needed = {scale: unit * (total - order * math.log(scale)) for scale, _ in options}
            options = {(s, _roundest(o, 3 * precision * unit, preset.offset, 0.0)): None for s, o in needed.items()}
            for offset in {preset.offset, 0.0}:
                scale = math.exp(min((total - offset / unit) / order, 50))
                options[_roundest(scale, precision * scale, preset.scale, 32768.0), offset] = None
        for scale, offset in options:
            if target.linear and offset:
                continue
            gain = order * math.log(scale) + spectrum_gain
            common = {"scale": scale, "spectrum": spectrum, "log": log, "offset": offset, "divisor": divisor}
            common["magnitude_epsilon"] = shape.magnitude_epsilon * scale**2
            floors = [{"dynamic_range": None}] if target.linear else _floors(preset, shape, levels, gain, unit)
            for parts in product(floors, _normalisations(preset, levels), _energy_floors(preset, shape)):
                yield common | parts[0] | parts[1] | parts[2]


def _logs(preset: Spec, levels: _Levels, target: Target) -> list[tuple[str, float]]:
    """(log, divisor)"""
    if target.linear:
        return [("none", 1.0)]
    if levels.slope is None:
        return [(preset.log, preset.divisor)]
    exact = {log: unit / levels.slope for log, unit in _UNITS.items()}
    divisors = {log: _roundest(value, levels.precision * value, preset.divisor) for log, value in exact.items()}
    return [(log, divisor) for log, divisor in divisors.items() if log == preset.log or not _oddness(divisor)]


def _floors(preset: Spec, shape: Spec, levels: _Levels, gain: float, unit: float) -> list[Change]:
    """The preset's guard and dynamic range, and the least changes that put the floor where it was measured."""

    def epsilon(level: float) -> float:
        value = math.exp(level + gain)
        return _roundest(value, 20 * levels.precision * value, preset.log_epsilon, 2.0 ** round(math.log2(value)))

    slack = 0.01 + 10 * levels.precision
    guard: Change = {}
    if shape.log_guard == "add":
        guard = {"log_guard": "add", "log_epsilon": epsilon(math.log(shape.log_epsilon))}
    elif preset.log_guard == "add" or math.log(preset.log_epsilon) - gain > levels.floor + slack:
        guard = {"log_guard": "floor", "log_epsilon": 1e-10 if math.log(1e-10) - gain < levels.floor else 1e-20}
    too_narrow = preset.dynamic_range and levels.peak - preset.dynamic_range / unit > levels.floor + slack
    widened: Change = {"dynamic_range": None} if too_narrow else {}
    options = [{}, guard | widened]
    if levels.floor_shows:
        span = _roundest(unit * (levels.peak - levels.floor), 4 * levels.precision * unit, preset.dynamic_range or 0)
        options.append(guard | {"dynamic_range": span})
        if shape.log_guard != "add":
            options += [widened | {"log_guard": g, "log_epsilon": epsilon(levels.floor)} for g in ("floor", "if-zero")]
    return [option for number, option in enumerate(options) if option not in options[:number]]


def _normalisations(preset: Spec, levels: _Levels) -> list[Change]:
    if levels.settings["normalize"] != "mean-std":
        return [{}]
    kind = "mean-var" if preset.normalize == "mean-var" else "mean-std"
    return [{"normalize": kind, "normalize_ddof": ddof} for ddof in (0, 1)]


def _energy_floors(preset: Spec, shape: Spec) -> list[Change]:
    """Kaldi's, torchaudio's and lhotse's."""
    return [{}] if shape.energy == "none" else [{"energy_floor": floor} for floor in (preset.energy_floor, 1.0, 1e-10)]


def _roundest(value: float, slack: float, *favourites: float) -> float:
    """The first favourite within `slack` of `value`, or else the number with the fewest digits."""
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 9))
    return next((near for near in (*favourites, *rounded) if abs(near - value) <= slack), value)


@functools.lru_cache(4096)
def _oddness(value: object) -> float:
    if not isinstance(value, float) or not value or math.frexp(abs(value))[0] == 0.5:
        return 0.0
    return 0.4 * max(len(f"{abs(value):.8e}".partition("e")[0].replace(".", "").rstrip("0")) - 2, 0)
