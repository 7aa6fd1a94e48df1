"""The geometry of the charts, in the units of their SVG. The template draws it."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from prep.frontend.tables import mel_filters
from prep.spec import Spec
from prep.store.stats import Stats

WIDTH, HEIGHT = 470, 170  # of the plotting area
_BINS = 48


class Bar(NamedTuple):
    x: float
    width: float
    height: float
    style: str
    hint: str


class Chart(msgspec.Struct, kw_only=True):
    x_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    bars: list[Bar] = []
    paths: list[tuple[str, str]] = []  # style and outline
    marks: list[tuple[float, str]] = []


class _Axis(NamedTuple):
    low: float
    high: float
    length: float  # negative for y, which grows downwards in SVG

    def __call__(self, values: np.ndarray | float) -> np.ndarray:
        return np.round((np.asarray(values) - self.low) / (self.high - self.low or 1) * self.length, 1)

    def ticks(self, count: int, smallest_step: float = 0) -> list[tuple[float, str]]:
        step = max(_round_step((self.high - self.low or 1) / count), smallest_step)
        values = [index * step for index in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        return [(float(self(value)), _short(value)) for value in values]


def _round_step(at_least: float) -> float:
    unit = 10.0 ** math.floor(math.log10(at_least))
    return next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= at_least)


def _short(value: float) -> str:
    scale, suffix = (1e6, "M") if abs(value) >= 1e6 else (1e3, "k") if abs(value) >= 1e3 else (1, "")
    return f"{value / scale:.4g}{suffix}".replace("-", "\N{MINUS SIGN}")


def _outline(xs: Iterable[float], ys: Iterable[float]) -> str:
    return "M" + " ".join(f"{x:g},{y:g}" for x, y in zip(xs, ys, strict=True))


def _histogram(values: np.ndarray, edges: np.ndarray, unit: str, style: Callable[[float], str]) -> tuple[Chart, _Axis]:
    """Values past the edges count in the outer bars."""
    counts, _ = np.histogram(np.clip(values, edges[0], edges[-1]), edges)
    x, y = _Axis(edges[0], edges[-1], WIDTH), _Axis(0, counts.max() * 1.12, -HEIGHT)
    bars = []
    for index in np.flatnonzero(counts):
        low, high, count = edges[index], edges[index + 1], counts[index]
        span = f"{low:.4g} to {high:.4g}"
        if index == 0 and values.min() < low:
            span = f"under {high:.4g}"
        elif index == len(counts) - 1 and values.max() > high:
            span = f"over {low:.4g}"
        height = max(-float(y(count)), 1.5)  # one bad clip in a million still shows
        bars.append(Bar(float(x(low)), round(WIDTH / len(counts), 1), height, style(low), f"{span}{unit}: {count:,}"))
    return Chart(x_label="", x_ticks=x.ticks(9), y_ticks=y.ticks(6, 1), bars=bars), x


def duration_chart(duration_s: np.ndarray) -> Chart:
    top = min(duration_s.max(), 2 * np.percentile(duration_s, 99))  # one long recording must not squeeze the rest
    step = _round_step(top / _BINS / 1.3)
    chart, _ = _histogram(duration_s, np.arange(top // step + 2) * step, " s", lambda low: "plain")
    chart.x_label = "seconds" + ("; the last bar holds all longer clips" if top < duration_s.max() else "")
    return chart


def snr_chart(snr_db: np.ndarray) -> Chart:
    low, high = min(snr_db.min() // 10 * 10, 0), np.clip(snr_db.max() // 10 * 10 + 10, 40, 80)
    edges = np.arange(low, high + 1, 1 if high - low <= 60 else 2)
    chart, x = _histogram(snr_db, edges, " dB", lambda low: "bad" if low < 10 else "fair" if low < 20 else "plain")
    chart.x_label, chart.marks = "dB", [(float(x(level)), f"{level} dB") for level in (10, 20)]
    return chart


def similarity_chart(similarity: np.ndarray, outliers: np.ndarray) -> Chart:
    edges = np.arange(min(math.floor(similarity.min() * 5) * 8, 0), 41) / 40
    chart, _ = _histogram(similarity, edges, "", lambda low: "plain")
    chart.x_label = "cosine similarity to the mean of the speaker's other clips"
    counts, _ = np.histogram(np.clip(similarity, edges[0], 1), edges)
    odd, _ = np.histogram(np.clip(similarity[outliers], edges[0], 1), edges)
    for bar, share in zip(list(chart.bars), odd[counts > 0] / counts[counts > 0], strict=True):
        if share:
            chart.bars.append(bar._replace(height=round(max(bar.height * share, 1.5), 1), style="bad"))
    return chart


def band_chart(stats: Stats, x_label: str) -> Chart:
    """The mean of each dimension, one standard deviation to either side, and the range."""
    mean, std, low, high = np.array(stats.mean), stats.std, np.array(stats.min), np.array(stats.max)
    bottom, top = min(low.min(), (mean - std).min()), max(high.max(), (mean + std).max())
    margin = 0.04 * (top - bottom) or 1
    x, y = _Axis(-0.5, len(mean) - 0.5, WIDTH), _Axis(bottom - margin, top + margin, -HEIGHT)
    xs = x(np.arange(len(mean)).repeat(2) + np.tile([-0.5, 0.5], len(mean)))  # a step for each dimension

    def between(lower: np.ndarray, upper: np.ndarray) -> str:
        return _outline([*xs, *xs[::-1]], [*y(lower).repeat(2), *y(upper).repeat(2)[::-1]]) + "z"

    paths = [
        ("range", between(low, high)),
        ("spread", between(mean - std, mean + std)),
        ("mean", _outline(xs, y(mean).repeat(2))),
    ]
    bars = [
        Bar(
            left, round(WIDTH / len(mean), 1), HEIGHT, "hover", f"{index}: mean {mean[index]:.4g}, std {std[index]:.4g}"
        )
        for index, left in enumerate(xs[::2].tolist())
    ]
    return Chart(x_label=x_label, x_ticks=x.ticks(9, 1), y_ticks=y.ticks(6), paths=paths, bars=bars)


def filterbank_chart(spec: Spec) -> Chart:
    filters = mel_filters(spec)
    x, y = _Axis(0, spec.sample_rate / 2, WIDTH), _Axis(0, 1.06 * filters.max() or 1, -HEIGHT)
    xs, paths = x(np.arange(filters.shape[1]) * spec.sample_rate / spec.n_fft), []
    for band, weights in enumerate(filters):
        if len(bins := np.flatnonzero(weights)):
            reach = slice(max(bins[0] - 1, 0), bins[-1] + 2)
            paths.append(("filter odd" if band % 2 else "filter", _outline(xs[reach], y(weights[reach]))))
    return Chart(x_label="Hz", x_ticks=x.ticks(9), y_ticks=y.ticks(5), paths=paths)
