"""What there is to go by: the audio at any rate, and the unknown features."""

from collections.abc import Iterator

import numpy as np

from prep.audio import Recording, load_audio
from prep.errors import ClipError
from prep.locations import absolute, locate
from prep.spec import Spec

OPENING_S = 60  # the search listens to no more than this


class Audio:
    """One file, decoded once for each rate, and at another rate than its own only as far as it is needed."""

    def __init__(self, location: str, channel: int | None) -> None:
        self._location, self.channel = location, channel
        try:
            self.rate = next(self._blocks(16000))[0].source_rate
        except (OSError, ClipError):
            load_audio(location, Spec.load("whisper-80").replace(channel=channel))  # raises it with the file's name
            raise
        self._whole: dict[int, np.ndarray] = {}
        self._openings: dict[int, np.ndarray] = {}
        self.duration_s = len(self.whole(self.rate)) / self.rate

    def whole(self, rate: int) -> np.ndarray:
        if rate not in self._whole:
            recordings, blocks = zip(*self._blocks(rate), strict=True)
            if recordings[-1].damage:
                raise recordings[-1].damage
            self._whole[rate] = np.concatenate(blocks)
        return self._whole[rate]

    def opening(self, rate: int) -> np.ndarray:
        if rate in self._whole or self.duration_s <= OPENING_S:
            return self.whole(rate)[: OPENING_S * rate]
        if rate not in self._openings:
            blocks = []
            for _, block in self._blocks(rate):
                blocks.append(block)
                if sum(map(len, blocks)) >= OPENING_S * rate:
                    break
            self._openings[rate] = np.concatenate(blocks)[: OPENING_S * rate]
        return self._openings[rate]

    def _blocks(self, rate: int) -> Iterator[tuple[Recording, np.ndarray]]:
        path = locate(absolute(self._location))
        with path.open("rb") as file:
            recording = Recording(file, rate, self.channel, path.suffix)
            yield from ((recording, block) for block in recording.blocks())


class Target:
    """The unknown features, taken as [rows, dims]."""

    def __init__(self, values: np.ndarray, transposed: bool) -> None:
        self.values = values = np.ascontiguousarray(values.T if transposed else values)
        self.transposed = transposed
        self.rows, self.dims = values.shape
        sample = values[:: 1 + self.rows // 1000]
        # Energies without a log are never negative, and their peaks tower over the rest.
        self.linear = bool(sample.min() >= 0 and sample.max() > 30 * np.median(sample[sample > 0]))
        self.logs = np.log(np.maximum(values, np.float32(1e-30))) if self.linear else values
        self.lowest = self.logs.min(axis=0)
        # Extractors fill the frames that they mask with 0 or 1. In a row of stacked frames that may be just the last.
        filler, tail = values[-1, -1], values[-1, -max(self.dims // 12, 8) :]
        is_masked = filler in (0, 1) and (tail == filler).all()
        self.masked_rows = max(_trailing((values == filler).all(axis=1)), 1) if is_masked else 0
        repeated = _trailing((values == values[-1]).all(axis=1))
        self.real_rows = self.rows - max(self.masked_rows, repeated if repeated > 1 else 0)


class Lines:
    """Fits a straight line from each column of a candidate to that of some rows of the target.

    The fit is blind to every setting that only shifts or stretches a column. Leaving out each column's lowest value
    makes it blind to floors too.
    """

    def __init__(self, target: Target, first_row: int, end_row: int) -> None:
        values = target.logs[first_row:end_row]
        self.rows = len(values)
        self._weights = (values > target.lowest).astype(np.float32)
        self._counts = np.maximum(self._weights.sum(axis=0), 1)
        self.target_means, self._centred = self._centre(values)
        self._squares = _dot(self._centred, self._centred)
        self.usable = (self._counts >= 5) & (self._squares > 1e-10 * self._counts * self.target_means**2)

    def fit(self, candidate: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """(slopes, the candidate's means, the share of the columns' deviation that the lines leave unexplained)."""
        means, centred = self._centre(candidate)
        slopes = _dot(centred, self._centred) / (_dot(centred, centred) + np.float32(1e-20))
        centred *= slopes
        centred -= self._centred
        shares = np.sqrt(_dot(centred, centred)[self.usable] / self._squares[self.usable])
        return slopes, means, float(shares.mean()) if len(shares) else 1.0

    def _centre(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = _dot(values, self._weights) / self._counts
        centred = values - means
        centred *= self._weights
        return means, centred


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("td,td->d", first, second)


def _trailing(flags: np.ndarray) -> int:
    return len(flags) if flags.all() else int(flags[::-1].argmin())
