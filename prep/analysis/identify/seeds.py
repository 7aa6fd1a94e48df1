"""Where the search starts: the presets' shapes, fitted to the target's size and timing."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from prep.analysis.identify.evidence import OPENING_S, Audio, Target
from prep.analysis.identify.moves import Change, power_of_two
from prep.analysis.identify.shapes import Excerpt, changed, shape_of
from prep.frontend import FrontEnd
from prep.spec import Spec, preset_names

MIN_ROWS = 12

_ROW_HOPS_S = (0.001, 0.26)
_LONGEST_FRAME_S = 0.26
_TICK_S = 0.002  # of the audio's loudness curve
_MOST_DIMS = 8192
_ENDS = ("first", "last")
_EXCERPT_ROWS = 160
_EXCERPT_VALUES = 20_000


class Seed(NamedTuple):
    score: float
    shape: Spec
    excerpt: Excerpt


def find_seeds(audio: Audio, features: np.ndarray) -> list[Seed]:
    """The best first, and one of each family before a second of any."""
    shapes = list(dict.fromkeys(shape_of(Spec.load(name).replace(channel=audio.channel)) for name in preset_names()))
    loudness = _loudness(audio)
    turns = [turned for turned in (False, True) if features.shape[not turned] <= _MOST_DIMS]
    targets = [target for turned in turns if (target := Target(features, turned)).real_rows >= MIN_ROWS]
    heard = [_heard_hops(audio, target, loudness, shapes) for target in targets]
    likeliest = max((correlation for _, correlation in heard), default=0)
    seeds: list[Seed] = []
    for target, (hops, correlation) in zip(targets, heard, strict=True):
        usual = _usual_hops(audio, target, shapes)  # a sweep or a steady noise has no loudness to go by
        if correlation > 0.8 * likeliest or usual[audio.rate]:
            hops = {rate: list(dict.fromkeys(hops[rate] + usual[rate])) for rate in hops}
            excerpt = _liveliest(audio, target, max(hop / rate for rate in hops for hop in hops[rate]))
            seeds += (Seed(excerpt.score(shape), shape, excerpt) for shape in _fitted(excerpt, hops, shapes))
    families: dict[tuple, list[Seed]] = {}
    for seed in sorted(seeds, key=_doubt):
        shape = seed.shape
        layout = (shape.n_mfcc or shape.n_mels, bool(shape.n_mfcc), shape.stack)
        family = (seed.excerpt, shape.sample_rate, shape.mel_scale, shape.triangles, layout)
        families.setdefault(family, []).append(seed)
    return [family[rank] for rank in range(2) for family in families.values() if rank < len(family)]


def _doubt(seed: Seed) -> float:
    """A shape at another rate, or one with more to its layout, often comes near a target that it cannot fit."""
    shape = seed.shape
    is_plain = shape.stack + shape.deltas == 1 and (shape.n_mfcc or shape.energy == "none")
    return seed.score + 0.2 * (shape.sample_rate != seed.excerpt.audio.rate) + 0.1 * (not is_plain)


def _loudness(audio: Audio) -> np.ndarray:
    """The mean log-mel energy at each tick of the opening."""
    frame, hop = round(0.025 * audio.rate), round(_TICK_S * audio.rate)
    lengths = {"frame_samples": frame, "hop_samples": hop, "n_fft": power_of_two(frame)}
    spec = Spec.load("espnet").replace(sample_rate=audio.rate, n_mels=24, log_epsilon=1e-12, **lengths)
    curve = FrontEnd(spec)(audio.opening(audio.rate)).mean(axis=1)
    ticks = np.arange(int(min(audio.duration_s, OPENING_S) / _TICK_S) + 1) * _TICK_S
    return np.interp(ticks, np.arange(len(curve)) * hop / audio.rate, curve)


def _preset_hops(audio: Audio, shapes: list[Spec]) -> dict[int, set[int]]:
    """For the audio's rate and the presets'."""
    rates = {audio.rate} | {shape.sample_rate for shape in shapes}
    return {rate: {rate // 100} | {s.row_hop_samples for s in shapes if s.sample_rate == rate} for rate in rates}


def _usual_hops(audio: Audio, target: Target, shapes: list[Spec]) -> dict[int, list[int]]:
    """The presets' hops that give about the target's number of rows."""
    return {
        rate: [hop for hop in sorted(hops) if abs(audio.duration_s * rate / hop - target.rows) < 5]
        for rate, hops in _preset_hops(audio, shapes).items()
    }


def _heard_hops(
    audio: Audio, target: Target, loudness: np.ndarray, shapes: list[Spec]
) -> tuple[dict[int, list[int]], float]:
    """For each rate, the hops at which the target's loudness follows the audio's best; and how well it does."""
    head = target.logs[: min(target.real_rows, 6000)]
    curves = np.stack([head.mean(axis=1), head[:, 0]])  # the second for MFCC
    best, top = {}, 0.0
    # The presets' hops count too: a fixed-length front end cuts the audio, so that its rows tell nothing.
    for rate, hops in _preset_hops(audio, shapes).items():
        for rows in {target.rows, target.real_rows}:
            shortest_s = max((audio.duration_s - _LONGEST_FRAME_S) / (rows + 1), _ROW_HOPS_S[0])
            longest_s = min(audio.duration_s / (rows - 4), _ROW_HOPS_S[1])
            low, high = int(shortest_s * rate), math.ceil(longest_s * rate)
            hops |= set(range(low, high + 1, 1 + max(high - low, 0) // 300))
        scores = {hop: _correlation(curves, loudness, hop / rate) for hop in hops}
        peak = max(scores, key=lambda hop: (scores[hop], -hop))
        near = [hop for hop in scores if scores[hop] > scores[peak] - 0.03]
        roundest = max(near, key=lambda hop: (math.gcd(hop, 2**12 * 100), scores[hop]))
        best[rate], top = list(dict.fromkeys([roundest, peak])), max(top, scores[peak])
    return best, top


def _correlation(curves: np.ndarray, loudness: np.ndarray, hop_s: float) -> float:
    """At the best delay of the first row."""
    count = min(curves.shape[1], int(len(loudness) * _TICK_S / hop_s))
    if count < MIN_ROWS or count < 0.9 * curves.shape[1] * (len(loudness) * _TICK_S < OPENING_S):
        return 0.0
    rows = np.arange(0, count, 1 + count // 400)
    delays = np.arange(0, 17) * 2
    heard = loudness.take(np.rint(rows * (hop_s / _TICK_S)).astype(int) + delays[:, None], mode="clip")
    heard, seen = (part - part.mean(axis=1, keepdims=True) for part in (heard, curves[:, rows]))
    norms = np.outer(np.linalg.norm(heard, axis=1), np.linalg.norm(seen, axis=1))
    return float((heard @ seen.T / (norms + 1e-20)).max()) * min(count / 50, 1) ** 0.1  # few rows agree by chance


def _liveliest(audio: Audio, target: Target, row_hop_s: float) -> Excerpt:
    """The first stretch that is not mostly silence. It keeps clear of the clip's ends, where the fill shows."""
    end = min(target.real_rows, int(min(audio.duration_s, OPENING_S) / row_hop_s))
    edge = min(8, end // 8)
    size = max(min(_EXCERPT_ROWS, max(_EXCERPT_VALUES // target.dims, 40), end - 2 * edge), 1)
    firsts = range(edge, max(end - edge - size, edge) + 1, max(size // 4, 1))
    above = target.logs[: end + 1] > np.quantile(target.logs[: end + 1], 0.3, axis=0)
    shares = np.array([above[first : first + size].mean() for first in firsts])
    first = firsts[int((shares >= 0.75 * shares.max()).argmax())]
    return Excerpt(audio, target, first, first + size)


def _fitted(excerpt: Excerpt, hops: dict[int, list[int]], shapes: list[Spec]) -> set[Spec]:
    rate = excerpt.audio.rate
    probe = _at_rate(shapes[0].replace(frame_samples=400, n_fft=512, edge="half-hop", fmax="nyquist"), rate)[-1]
    scored = []
    for layout in _layouts(excerpt.target.dims, hops[rate][0] / rate):
        scored += [(excerpt.score(shape), layout) for shape in _laid_out(probe, layout, hops[rate][:1])]
    plain = [layout for _, layout in scored if layout["stack"] + layout["deltas"] == 1]
    layouts = [layout for _, layout in sorted(scored, key=lambda pair: pair[0])[:2]] + plain
    return {
        fitted
        for shape in shapes
        for rated in (shape, *_at_rate(shape, rate))
        for layout in layouts
        if layout.get("energy") not in _ENDS or shape.triangles == "mel"  # only Kaldi's kind adds such a column
        for fitted in _laid_out(rated, layout, hops[rated.sample_rate])
    }


def _layouts(dims: int, row_hop_s: float) -> Iterator[Change]:
    """The ways in which a row may be made of frames, deltas, and bands or cepstra."""
    for stack in range(1, 12):
        strides = [stride for stride in range(1, stack + 1) if stack == 1 or 0.004 < row_hop_s / stride < 0.033]
        for deltas in range(3 if stack == 1 else 1):
            width, rest = divmod(dims, stack * (1 + deltas))
            if rest or (width < 12 and width != dims):
                continue
            for stride in strides:
                for stack_edge in ("drop", "repeat")[:stack]:
                    layout = {"stack": stack, "stride": stride, "stack_edge": stack_edge, "deltas": deltas}
                    yield layout | {"n_mfcc": 0, "n_mels": width, "energy": "none"}
                    if stack == 1 and width <= 128:
                        yield layout | {"n_mfcc": width}
                        yield from (layout | {"n_mfcc": 0, "n_mels": width - 1, "energy": at} for at in _ENDS)


def _laid_out(shape: Spec, layout: Change, row_hops: list[int]) -> Iterator[Spec]:
    bands = {"n_mels": max(shape.n_mels, layout["n_mfcc"])}
    return changed(shape, (bands | layout | {"hop_samples": round(hop / layout["stride"])} for hop in row_hops))


def _at_rate(shape: Spec, rate: int) -> list[Spec]:
    """With frames of as many samples, as librosa keeps them, and of as many milliseconds, as Kaldi does."""
    frame = shape.frame_samples * rate // shape.sample_rate
    change = {
        "sample_rate": rate,
        "fmax": shape.fmax if shape.fmax_hz < min(rate, shape.sample_rate) / 2 else "nyquist",
    }
    n_fft = power_of_two(frame) if shape.n_fft > shape.frame_samples else frame
    return list(changed(shape, [change, change | {"frame_samples": frame, "n_fft": n_fft}]))
