"""The few clips whose features a report reads and draws."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from prep.analysis.report.clips import Clips
from prep.analysis.report.findings import CLIPPED_FROM, SILENT_FROM
from prep.analysis.report.pictures import HEAT, png_uri
from prep.analysis.report.speakers import Voices
from prep.frontend.tables import dct_matrix
from prep.spec import Spec
from prep.store.rows import Record, Row

_TYPICAL, _WORST = 3, 6
_SHOWN_S = 15
_MAX_COLUMNS = 750
_READ_BYTES = 1_200_000_000  # of features in all: a recording of hours is read whole to be shown


class Exhibit(NamedTuple):
    label: str
    row: Row
    shown_s: float
    image: str


class Gallery(NamedTuple):
    typical: list[Exhibit]
    worst: list[Exhibit]
    left_out: int  # for their length


def gallery(clips: Clips, voices: Voices | None) -> Gallery:
    spec, labels = clips.manifest.spec, dict[int, str]()
    for position, label in _worst(clips, voices):
        if len(labels) < _WORST:
            labels.setdefault(int(position), label)
    typical = [position for position in _most_typical(clips) if position not in labels][:_TYPICAL]

    # One of each kind is read first, in case not all fit.
    positions = np.array([*typical[:1], *labels, *typical[1:]], int)
    sizes = clips["num_samples"][positions] // spec.row_hop_samples * spec.dims * clips.manifest.storage.value_bytes
    read = {int(p): _opening(clips.record(int(p)), spec) for p in positions[np.cumsum(sizes) <= _READ_BYTES]}
    if not read:
        return Gallery([], [], len(positions))
    # One scale for all, so that a quiet clip looks quiet.
    usual = [read[position][2] for position in typical if position in read] or [item[2] for item in read.values()]
    low, high = np.percentile(np.concatenate(usual), [3, 99.9])
    exhibits = {
        position: Exhibit(labels.get(position, ""), row, shown_s, png_uri(values, low, high, HEAT))
        for position, (row, shown_s, values) in read.items()
    }
    groups = ([exhibits[position] for position in group if position in read] for group in (typical, labels))
    return Gallery(next(groups), next(groups), len(positions) - len(read))


def _most_typical(clips: Clips) -> list[int]:
    """The clips nearest to the median in length, SNR and level, one of each speaker first."""
    distance = np.zeros(len(clips))
    for values in (clips.duration_s, clips["snr_db"], clips["rms"]) if len(clips) else ():
        offsets = np.abs(values - np.median(values))
        distance += offsets / (offsets.mean() or 1)
    nearest = np.argsort(distance, kind="stable")[: _WORST + _TYPICAL + len(clips) // 10][:1000]
    speakers = clips.texts("speaker", nearest)
    repeats = [speaker in speakers[:rank] for rank, speaker in enumerate(speakers)]
    return nearest[np.argsort(repeats, kind="stable")].tolist()


def _worst(clips: Clips, voices: Voices | None) -> Iterator[tuple[np.integer, str]]:
    """The extreme of each kind. Silence is not shown again as noise or quietness, nor a fault that no clip has."""
    silent, clipped = clips["silent_share"], clips["clipped_share"]
    (audible,) = np.nonzero(silent < SILENT_FROM)
    if len(audible) > 1:
        yield audible[clips["snr_db"][audible].argmin()], "Lowest SNR"
    if clipped.max(initial=0) >= CLIPPED_FROM:
        yield clipped.argmax(), "Most clipped"
    if silent.max(initial=0) >= SILENT_FROM / 2:
        yield silent.argmax(), "Most silent"
    if voices:
        outliers = voices.positions[voices.outliers()]
        outliers = outliers[(silent[outliers] < SILENT_FROM) & (clipped[outliers] < CLIPPED_FROM)]
        if len(outliers):  # the cleanest, which no other fault explains
            yield outliers[clips["snr_db"][outliers].argmax()], "Unlike its speaker"
    if len(audible) > _WORST:
        rates = clips["source_rate"][audible]
        if rates.min() < min(rates.max(), clips.manifest.spec.sample_rate):
            yield audible[rates.argmin()], "Lowest source rate"
        yield audible[clips["rms"][audible].argmin()], "Quietest"
        yield clips.duration_s.argmin(), "Shortest"


def _opening(record: Record, spec: Spec) -> tuple[Row, float, np.ndarray]:
    """The row, the seconds that are shown, and their values: [columns, bands], without padding, deltas or stacking."""
    samples = min(record.row.num_samples, _SHOWN_S * spec.sample_rate)
    bands = spec.dims // spec.stack // (1 + spec.deltas)
    values = record.features[: -(-samples // spec.row_hop_samples), :bands].astype(np.float32)
    if spec.n_mfcc:  # back to mel bands, as far as so few coefficients allow
        values = np.roll(values, spec.energy == "last", axis=1)
        values[:, 0] *= 1 if spec.energy == "none" else np.sqrt(spec.n_mels)  # the energy stands in for the level
        values = values @ np.linalg.pinv(dct_matrix(spec))
    elif spec.log == "none":
        values = np.log(np.maximum(values, 1e-10))
    step = -(-len(values) // _MAX_COLUMNS)
    return record.row, samples / spec.sample_rate, np.maximum.reduceat(values, np.arange(0, len(values), step))
