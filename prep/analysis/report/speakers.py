"""How much each clip sounds like the others of its speaker, from the `timbre` column."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from prep.analysis.report.clips import Clips

MIN_CLIPS = 3  # of a speaker; of two clips that differ, either may be the wrong one
OUTLIER_RATIO = 0.5  # of the speaker's median similarity
MIN_MEDIAN = 0.25  # below this a speaker's clips have too little in common to single one out
_BETWEEN_WEIGHT = 0.25  # of the spread of the speakers' means, so that no one direction, such as pitch, decides
_SHRINKAGE = 0.3  # keeps whitening from raising directions that hold only noise
_NEIGHBOUR_PAIRS = 1 << 24


class Voices(NamedTuple):
    """The arrays have an element for each clip that is compared."""

    names: list[str]  # of every speaker
    positions: np.ndarray
    speaker: np.ndarray  # an index into `names`
    similarity: np.ndarray  # cosine, to the mean of the speaker's other clips
    usual: np.ndarray  # the median similarity of that speaker's clips
    vectors: np.ndarray
    means: np.ndarray  # a unit vector for each speaker

    def outliers(self) -> np.ndarray:
        """Indices into the arrays, the least similar first."""
        (found,) = np.nonzero((self.usual >= MIN_MEDIAN) & (self.similarity < OUTLIER_RATIO * self.usual))
        return found[np.argsort(self.similarity[found], kind="stable")]

    def runners_up(self, count: int) -> np.ndarray:
        """The least similar clips that are no outliers."""
        (others,) = np.nonzero((self.usual >= MIN_MEDIAN) & (self.similarity >= OUTLIER_RATIO * self.usual))
        return others[np.argsort(self.similarity[others], kind="stable")[:count]]

    def nearest(self, indices: np.ndarray) -> list[tuple[str, float] | None]:
        """For each clip, another speaker that it is more like, unless it would be an outlier there too."""
        nearest: list[tuple[str, float] | None] = []
        step = max(1, _NEIGHBOUR_PAIRS // len(self.names))
        for block in np.split(indices, range(step, len(indices), step)):
            scores = self.vectors[block] @ self.means.T
            scores[np.arange(len(block)), self.speaker[block]] = -np.inf
            for index, best, score in zip(block, scores.argmax(axis=1), scores.max(axis=1), strict=True):
                fits = score >= max(OUTLIER_RATIO * self.usual[index], self.similarity[index])
                nearest.append((self.names[best], round(float(score), 3)) if fits else None)
        return nearest


def compare_voices(clips: Clips) -> Voices | None:
    """None where no clip has a speaker."""
    codes, names = clips.coded("speaker")
    (positions,) = np.nonzero(codes >= 0)
    if not len(positions):
        return None
    timbres = pc.list_flatten(clips.table["timbre"]).to_numpy().reshape(len(positions), -1)
    if "speed" in clips.table.column_names:  # a copy at another speed has another voice
        speeds = clips["speed"][positions]
        natural = speeds == speeds[np.abs(speeds - 1).argmin()]
        positions, timbres = positions[natural], timbres[natural]
    return compare_timbres(names.to_pylist(), positions, codes[positions], timbres)


def compare_timbres(names: list[str], positions: np.ndarray, speaker: np.ndarray, timbres: np.ndarray) -> Voices:
    """`timbres` is float32 [clips, values], and `speaker` indexes `names`."""
    counts = np.bincount(speaker, minlength=len(names))
    vectors = _unit(_whitened(timbres, speaker, counts) if len(names) > 1 else _about_one_voice(timbres))
    sums = _sums(vectors, speaker, len(names))
    compared = counts[speaker] >= MIN_CLIPS
    positions, speaker, vectors = positions[compared], speaker[compared], vectors[compared]
    similarity = np.einsum("cd,cd->c", vectors, _unit(sums[speaker] - vectors))

    counts = np.bincount(speaker, minlength=len(names))
    ordered = np.sort(speaker * 4.0 + similarity)  # by speaker, then by similarity
    usual = ordered[(np.cumsum(counts) - counts + counts // 2)[speaker]] - speaker * 4.0
    return Voices(names, positions, speaker, similarity, usual, vectors, _unit(sums))


def _whitened(timbres: np.ndarray, speaker: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Relative to the average speaker, and scaled down where one speaker's clips vary anyway, as in loudness.

    Raw log-mel means all point the same way: their cosines lie near 1 whoever speaks.
    """
    means = _sums(timbres, speaker, len(counts)) / np.maximum(counts, 1)[:, None].astype(np.float32)
    residuals, present = timbres - means[speaker], means[counts > 0]
    within = (residuals.T @ residuals).astype(np.float64) / max(len(timbres) - len(present), 1)
    covariance = within + _BETWEEN_WEIGHT * np.cov(present.T, bias=True)
    spread = _floored(np.sqrt(np.diag(covariance)))
    variances, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
    whitening = axes / spread[:, None] / np.sqrt(variances + _SHRINKAGE)
    return (timbres - present.mean(axis=0)) @ whitening.astype(np.float32)


def _about_one_voice(timbres: np.ndarray) -> np.ndarray:
    """With no other speaker to point away from, the usual timbre gets an axis of its own and distance becomes angle."""
    centred = timbres - np.median(timbres, axis=0)
    centred -= centred.mean(axis=1, keepdims=True)  # loudness
    centred /= _floored(np.median(np.abs(centred), axis=0))
    usual_distance = np.median(np.linalg.norm(centred, axis=1)) or 1
    return np.pad(centred, [(0, 0), (0, 1)], constant_values=usual_distance)


def _floored(spread: np.ndarray) -> np.ndarray:
    """A constant column must not have its rounding error scaled up."""
    return np.maximum(spread, 0.01 * spread.max() or 1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(np.einsum("cd,cd->c", vectors, vectors)), 1e-20)[:, None]


def _sums(vectors: np.ndarray, speaker: np.ndarray, speakers: int) -> np.ndarray:
    return np.stack([np.bincount(speaker, column, speakers) for column in vectors.T], axis=1).astype(np.float32)
