"""Find the spec that made some features from some audio.

First a search finds the shape, the settings that decide how each column moves over time (seeds.py, shapes.py).
Then the levels are measured (levels.py), and the simplest spec that has both is checked on the whole clip (trial.py).
"""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from prep.analysis.closeness import TOLERANCE, Gap
from prep.analysis.identify import levels, shapes
from prep.analysis.identify.evidence import Audio
from prep.analysis.identify.matrices import read_matrix
from prep.analysis.identify.seeds import MIN_ROWS, Seed, find_seeds
from prep.analysis.identify.trial import Trial
from prep.errors import UsageError
from prep.spec import Spec

__all__ = ["Identification", "Match", "identify", "read_matrix"]

_SEARCH_S = 5.0  # of CPU time
_SHORTEST_S = 0.15
_FAR = 0.3  # a relative error past which the nearest spec tells nothing
# Scores of shapes: the share of the features' deviation that is left unexplained.
_UNRELATED = 0.6
_PROMISING = 0.2
_ROUNDING = 0.005


class Match(NamedTuple):
    spec: Spec
    preset: str
    changes: dict[str, Any]  # from the preset
    gap: Gap
    fits: bool
    transposed: bool
    notes: list[str]


class Identification(NamedTuple):
    """`match` is the spec that fits or else the nearest one; None if none comes near."""

    match: Match | None
    notes: list[str]


def identify(audio_location: str, features: np.ndarray, channel: int | None = None) -> Identification:
    """`features` is a finite 2-D float32 matrix in either orientation."""
    audio = Audio(audio_location, channel)
    if audio.duration_s < _SHORTEST_S or not np.ptp(audio.opening(audio.rate).astype(np.int32)):
        raise UsageError("the audio is too short, or begins with a minute of silence: use a few seconds of speech")
    if max(features.shape) < MIN_ROWS:
        raise UsageError(f"the features have fewer than {MIN_ROWS} frames: use a few seconds of speech")
    nearest: Match | None = None
    seeds = find_seeds(audio, features) if np.ptp(features) else []
    for found in _better_shapes(seeds):
        match = _complete(found)
        if match and (not nearest or _rank(match) < _rank(nearest, 0.9)):
            nearest = match
        if nearest and nearest.fits and not nearest.spec.dither:  # noise is the explanation of last resort
            break
    if nearest is None or nearest.gap.relative > _FAR:
        return Identification(None, ["The features are of other audio, or they are neither mel bands nor MFCC."])
    return Identification(nearest, nearest.notes + _hints(nearest, audio))


def _rank(match: Match, handicap: float = 1.0) -> tuple[bool, float]:
    return not match.fits, handicap * match.gap.relative


def _better_shapes(seeds: list[Seed]) -> Iterator[Seed]:
    """Each shape that is promising and better than those before it, and last the best if it is at all related."""
    deadline = time.thread_time() + _SEARCH_S
    best: Seed | None = None
    stuck: Seed | None = None
    for number, (_, start, excerpt) in enumerate(seeds):
        if time.thread_time() > deadline or (number > 4 and best and best.score > _UNRELATED):
            break
        excerpt.deadline = deadline
        shape = excerpt.descend(start)
        if not best or excerpt.score(shape) < 0.9 * best.score:
            best = Seed(excerpt.score(shape), shape, excerpt)
            if best.score < _PROMISING:
                yield best
        # Another start is the better bet while much is unexplained; a way out of this one, once little is.
        if best is not stuck and (best.score < _PROMISING / 2 or (number >= 2 and best.score < _UNRELATED)):
            for shape in best.excerpt.escapes(best.shape):
                best = Seed(best.excerpt.score(shape), shape, best.excerpt)
                if best.score < _PROMISING:
                    yield best
            stuck = best
    if best and _PROMISING <= best.score < _UNRELATED:
        yield best


def _complete(found: Seed) -> Match | None:
    """The simplest spec of this shape that fits, or else the nearest."""
    score, shape, excerpt = found
    shape = excerpt.tidy(shape)
    trial = Trial(excerpt, shape)
    tried: dict[Spec, tuple[Gap, str]] = {}
    whole_checks = 0
    for _, preset, changes in levels.propose(shape, trial):
        spec = next(shapes.changed(Spec.load(preset), [changes]), None)
        if spec is None or spec in tried:
            continue
        gap = trial.gap(spec)
        if gap.relative <= TOLERANCE and trial.has_rows(spec):
            gap, whole_checks = trial.gap(spec, whole=True), whole_checks + 1
            if gap.relative <= TOLERANCE:
                return _match(spec, preset, gap, True, trial)
        tried[spec] = gap, preset
        if len(tried) >= (120 if score < _ROUNDING else 12) or whole_checks >= 3:
            break
    if not tried:
        return None
    least = min(gap.mean_error for gap, _ in tried.values())
    near = [(spec, *rest) for spec, rest in tried.items() if rest[0].mean_error <= 2 * least]
    for spec, _, preset in near[:3]:
        if trial.has_rows(spec) and (dither := trial.dither_of(spec)):
            return _match(spec.replace(dither=dither), preset, trial.gap(spec, whole=True), True, trial)
    spec, gap, preset = next(each for each in near if each[1].mean_error <= 1.1 * least)
    return _match(spec, preset, gap, False, trial)


def _match(spec: Spec, preset: str, gap: Gap, fits: bool, trial: Trial) -> Match:
    target, samples, notes = trial.target, trial.samples[: spec.max_samples], []
    rows = spec.num_frames(len(samples))
    if not trial.has_rows(spec):
        notes.append(f"The features have {target.rows} rows, but this spec gives {rows} for this audio.")
    elif rows < target.rows:
        notes.append(f"The last {target.rows - rows} of the {target.rows} rows are padding, which a spec leaves out.")
    if len(samples) < len(trial.samples):
        notes.append(f"The features cover only the first {len(samples) / spec.sample_rate:g} s of the audio.")
    if spec.dither:
        notes.append("Dither is random, so the error is that of its noise, and its level is an estimate.")
    base = Spec.load(preset)
    changes = {name: ours for name, (_, ours) in base.diff(spec).items()}
    for name in list(changes):  # a setting that the others leave idle is no change
        others = {key: value for key, value in changes.items() if key != name}
        changes = others if spec in shapes.changed(base, [others]) else changes
    return Match(spec, preset, changes, gap, fits, target.transposed, notes)


def _hints(match: Match, audio: Audio) -> list[str]:
    hints = []
    measured = [name for name in ("scale", "offset", "divisor", "cmvn_shift") if name in match.changes]
    if match.fits and (odd := [name for name in measured if match.changes[name] not in (0, 0.5, 1, 32768)]):
        hints.append(
            f"{' and '.join(odd)} may follow from this clip, as after peak normalisation or librosa's ref=np.max. "
            "Try a second clip: a spec holds only values that stay the same."
        )
    if not match.fits and match.spec.sample_rate != audio.rate:
        hints.append(
            f"The audio is at {audio.rate} Hz and the features look like {match.spec.sample_rate} Hz. Resamplers "
            "differ: give the audio as that program resampled it."
        )
    elif not match.fits:
        hints.append("Lossy storage, another decoder or a step that no setting describes can leave such an error.")
    return hints
