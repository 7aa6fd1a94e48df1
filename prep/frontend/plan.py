"""A spec as the kernel reads it: one record of numbers, and the two flat tables that it points into."""

import functools
from typing import NamedTuple

import numpy as np

from prep.frontend import portable, tables
from prep.simd.lanes import WIDTH
from prep.spec import Spec, framing

POINT = 2 * WIDTH  # floats in a complex point of the FFT: 16 real parts, then 16 imaginary parts
BAND_GROUP = 4  # mel bands that are summed together, so that their additions overlap
FAST_RADICES = (8, 5, 4)

ZERO, REFLECT, MIRROR = range(3)
NO_ENERGY, RAW_ENERGY, WINDOWED_ENERGY, SPECTRUM_ENERGY = range(4)

_FLOAT_TABLES = "first_window second_window twiddles untangle weights"
_INT_TABLES = "radices pair_offsets bin_offsets group_sizes weight_offsets"
PLAN = np.dtype(
    [
        (name, kind)
        for kind, names in [
            (np.int64, "frame_samples hop start fill remove_dc energy n_fft points passes magnitude"),
            (np.int64, "n_mels columns mel_column energy_column takes_log two_passes"),
            (np.int64, f"{_FLOAT_TABLES} {_INT_TABLES}"),  # where each starts in its table
            (np.int64, "work mels spare"),  # where each starts in the scratch memory, after the samples of a block
            (np.float32, "scale signal_preemphasis frame_preemphasis dither magnitude_epsilon spectrum_gain"),
            (np.float32, "energy_floor log_add log_if_zero log_floor log_gain log_offset"),
        ]
        for name in names.split()
    ],
    align=True,
)


class Plan(NamedTuple):
    record: np.ndarray  # [1] of PLAN
    floats: np.ndarray
    ints: np.ndarray
    scratch_floats: int
    bin_offsets: np.ndarray  # where in the FFT's memory each bin of the spectrum ends up


class _Transform(NamedTuple):
    points: int
    radices: list[int]
    twiddles: np.ndarray
    untangle: np.ndarray
    pair_offsets: np.ndarray
    bin_offsets: np.ndarray


def whole_lanes(count: int) -> int:
    return count + -count % WIDTH


def make_plan(spec: Spec) -> Plan:
    fft = _transform(spec.n_fft)
    spectrum_gain = 1 / spec.n_fft if spec.spectrum == "periodogram" else 1.0
    group_sizes, bins, weights = _sparse(tables.mel_filters(spec) * spectrum_gain)
    frame_preemphasis = spec.preemphasis if spec.preemphasis_over == "frame" else 0.0
    energy = NO_ENERGY if spec.energy == "none" else 1 + ["raw", "windowed", "spectrum"].index(spec.energy_source)

    # Frames are windowed as they are gathered, unless some step must see them first. Untangling doubles: halve here.
    two_passes = bool(spec.dither or spec.remove_dc or frame_preemphasis or energy == RAW_ENERGY)
    window, gate = np.zeros((2, whole_lanes(spec.frame_samples)))
    window[: spec.frame_samples], gate[: spec.frame_samples] = tables.window(spec) / 2, 1
    floats = [gate if two_passes else window, window, fft.twiddles, fft.untangle, weights]
    ints = [fft.radices, fft.pair_offsets, fft.bin_offsets, group_sizes, fft.bin_offsets[bins]]

    columns = spec.n_mels + (energy != NO_ENERGY)
    work = whole_lanes((WIDTH - 1) * spec.hop_samples + len(window)) + WIDTH
    mels = work + whole_lanes(2 * fft.points) * WIDTH
    spare = mels + whole_lanes(columns + BAND_GROUP - 1) * WIDTH
    fields = {
        "frame_samples": spec.frame_samples,
        "hop": spec.hop_samples,
        "start": framing.edge_rule(spec)[0],
        "fill": {"zero": ZERO, "reflect": REFLECT, "mirror": MIRROR}[spec.fill],
        "scale": spec.scale,
        "signal_preemphasis": spec.preemphasis - frame_preemphasis,
        "two_passes": two_passes,
        "dither": spec.dither,
        "remove_dc": spec.remove_dc,
        "frame_preemphasis": frame_preemphasis,
        "n_fft": spec.n_fft,
        "points": fft.points,
        "passes": len(fft.radices),
        "magnitude": spec.spectrum == "magnitude",
        "magnitude_epsilon": spec.magnitude_epsilon,
        "spectrum_gain": spectrum_gain,
        "n_mels": spec.n_mels,
        "columns": columns,
        "mel_column": spec.energy == "first",
        "energy": energy,
        "energy_column": 0 if spec.energy == "first" else spec.n_mels,
        "energy_floor": spec.energy_floor,
        "work": work,
        "mels": mels,
        "spare": spare,
        **_log_fields(spec),
    }
    flat_floats, flat_ints = _join(_FLOAT_TABLES, floats, fields), _join(_INT_TABLES, ints, fields)
    record = np.array([tuple(fields[name] for name in PLAN.names or ())], PLAN)
    scratch_floats = spare + max(fft.radices, default=1) * POINT + WIDTH  # the last lanes make room for aligning
    return Plan(record, flat_floats.astype(np.float32), flat_ints.astype(np.int32), scratch_floats, fft.bin_offsets)


def _log_fields(spec: Spec) -> dict[str, float]:
    unit = {"ln": 1, "log10": 1 / portable.LN_10, "db": 10 / portable.LN_10, "none": 1}[spec.log]
    return {
        "takes_log": spec.log != "none",
        "log_add": spec.log_epsilon if spec.log_guard == "add" else 0,
        "log_if_zero": spec.log_epsilon if spec.log_guard == "if-zero" else 0,
        "log_floor": spec.log_epsilon if spec.log_guard == "floor" else 2.0**-126,  # the least normal float32
        "log_gain": unit / spec.divisor,
        "log_offset": spec.offset / spec.divisor,
    }


def _join(names: str, parts: list, starts: dict) -> np.ndarray:
    """The parts in one array. Notes in `starts` where each begins."""
    flat = [np.ravel(part) for part in parts]
    start = 0
    for name, part in zip(names.split(), flat, strict=True):
        starts[name] = start
        start += len(part)
    return np.concatenate(flat)


def _sparse(filters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each group of bands, how many bins its widest spans; then the bins and weights, [step, band in group]."""
    n_mels, n_bins = filters.shape
    used = filters != 0
    first = used.argmax(axis=1)
    span = np.where(used.any(axis=1), n_bins - used[:, ::-1].argmax(axis=1) - first, 0)
    groups = np.minimum(np.arange(n_mels + -n_mels % BAND_GROUP), n_mels - 1).reshape(-1, BAND_GROUP)
    sizes = np.maximum(span[groups].max(axis=1), 1)  # even an empty filter reads a bin, which shows a NaN
    bands = groups.repeat(sizes, axis=0)
    steps = (np.arange(len(bands)) - (sizes.cumsum() - sizes).repeat(sizes))[:, None]
    bins = np.minimum(first[bands] + steps, n_bins - 1)
    return sizes, bins, np.where(steps < span[bands], filters[bands, bins], 0)


def _radices(points: int) -> list[int]:
    """The factors of `points`, as many as possible among the fast ones."""
    twos = (points & -points).bit_length() - 1
    fours = -twos % 3 if twos > 1 else 0
    radices = [8] * ((twos - 2 * fours) // 3) + [4] * fours + [2] * (twos == 1)
    rest, factor = points >> twos, 3
    while rest > 1:
        if rest % factor:
            factor += 2
        else:
            radices.append(factor)
            rest //= factor
    return radices


def _rotations(turns: np.ndarray) -> np.ndarray:
    """[..., (cos, sin, -sin)] of exp(-2 pi i turns)."""
    sin = portable.sin_turns(turns)
    return np.stack([portable.cos_turns(turns), -sin, sin], axis=-1)


@functools.lru_cache(maxsize=32)
def _transform(n_fft: int) -> _Transform:
    """The tables of a real FFT: a complex one over pairs of samples or, for an odd size, over single ones."""
    odd = n_fft % 2
    points = n_fft if odd else n_fft // 2
    radices = _radices(points)
    turns = [np.zeros(0)]
    digits, position, span = np.arange(points), np.zeros(points, np.int64), points
    for radix in radices:
        if radix not in FAST_RADICES:
            turns.append(np.arange(radix) / radix)
        turns.append(np.outer(np.arange(span // radix), np.arange(radix)).ravel() / span)
        span //= radix
        position += digits % radix * span  # decimation in frequency leaves the points in digit-reversed order
        digits //= radix

    # Points k and -k give bins k and points - k. Those take the places of the real part of one and the imaginary
    # part of the other, which differ even where the two points are one.
    k = np.arange(points // 2 + 1)
    pairs = np.stack([position[k], position[-k]], axis=1) * POINT
    bins = np.empty(points + 1, np.int64)
    bins[points - k], bins[k] = pairs[:, 1] + WIDTH, pairs[:, 0]
    untangle = _rotations(k / n_fft) * (not odd)
    return _Transform(points, radices, _rotations(np.concatenate(turns)), untangle, pairs, bins[: n_fft // 2 + 1])
