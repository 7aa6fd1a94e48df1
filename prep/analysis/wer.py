"""Transcribe stored features with Whisper, and score them against their text."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np
from tqdm import tqdm

from prep.analysis.wer_clips import Reference, common_ids, model_input, references
from prep.analysis.wer_counts import count_errors, interval, resampled_rates
from prep.errors import UsageError
from prep.spec import Spec
from prep.store.dataset import Dataset
from prep.whisper import ModelInfo, Transcriber, describe
from prep.whisper.transcriber import Transcript

_BATCH_CLIPS = 8  # each holds 0.5 GB of attention keys and values in the largest models


class ClipScore(msgspec.Struct, frozen=True):
    id: str
    text: str
    transcript: str
    language: str
    stopped: bool
    words: int
    substitutions: int
    deletions: int
    insertions: int

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions


class Difference(msgspec.Struct, frozen=True):
    """This dataset less the first."""

    wer: float
    interval: tuple[float, float] | None
    changed_transcripts: int
    changed_texts: int  # references that differ after normalisation, which points to unrelated clips with one id


class Score(msgspec.Struct, frozen=True, kw_only=True):
    dataset: str
    dataset_id: str
    changed_settings: dict[str, Any]  # where the spec is not the model's own, padding apart
    wer: float
    interval: tuple[float, float] | None  # None for a single utterance
    difference: Difference | None
    wer_by_speed: dict[str, float]
    words: int
    substitutions: int
    deletions: int
    insertions: int
    scored: int
    without_text: int
    left_out: int  # rows with text that another dataset lacks, or that are past the limit
    rejected: int  # by the build, in any split
    long_form: int
    stopped: int
    clips: list[ClipScore]


class Result(msgspec.Struct, frozen=True):
    model: str
    revision: str
    language: str  # whose normalisation was used
    datasets: list[Score]


def word_error_rate(
    paths: Sequence[str],
    model: str,
    *,
    split: Sequence[str] | None = None,
    language: str | None = None,
    limit: int | None = None,
) -> Result:
    """Score each dataset on the clips that all of them have, and compare the later ones with the first."""
    datasets = [Dataset(path, split) for path in paths]
    info = describe(model)
    for data in datasets:
        try:
            info.require_readable(data.spec)
        except UsageError as error:
            raise UsageError(f"{data.folder}: {error}") from None
    transcribed = [references(data) for data in datasets]
    ids = common_ids(transcribed, limit)
    chosen = [{id_: rows[id_] for id_ in ids} for rows in transcribed]

    transcriber = Transcriber(info, language)
    transcriber.normalizer(transcriber.language or "")  # fails now if it must, not after hours of decoding
    with tqdm(total=len(ids) * len(datasets), unit="clip", disable=None, leave=False) as progress:
        heard = [_transcribe(transcriber, *pair, progress.update) for pair in zip(datasets, chosen, strict=True)]
    # One normalisation for all, so that a clip's words do not depend on what the model made of it.
    spoken = Counter(heard[0][id_].language for id_ in ids).most_common(1)[0][0]
    normalize = transcriber.normalizer(spoken)
    clips = [[_score(id_, rows[id_], said[id_], normalize) for id_ in ids] for rows, said in zip(chosen, heard)]  # noqa: B905

    errors, words = (np.array([[getattr(clip, name) for clip in own] for own in clips]) for name in ("errors", "words"))
    if not words.sum(axis=1).all():
        raise UsageError("the text of these clips has no words once it is normalised: check the `text` column")
    rates = errors.sum(axis=1) / words.sum(axis=1)
    origins = [row.origin_id for row in chosen[0].values()]  # the speeds of one utterance are not independent
    resampled, has_spread = resampled_rates(errors, words, origins), len(set(origins)) > 1

    def difference(number: int) -> Difference:
        pairs = list(zip(clips[0], clips[number], strict=True))
        return Difference(
            float(rates[number] - rates[0]),
            interval(resampled[:, number] - resampled[:, 0]) if has_spread else None,
            sum(first.transcript != this.transcript for first, this in pairs),
            sum(normalize(first.text).split() != normalize(this.text).split() for first, this in pairs),
        )

    def score(number: int) -> Score:
        data, own, rows = datasets[number], clips[number], chosen[number].values()
        return Score(
            dataset=str(data.folder),
            dataset_id=data.manifest.dataset_id,
            changed_settings=_changed_settings(data.spec, info),
            wer=float(rates[number]),
            interval=interval(resampled[:, number]) if has_spread else None,
            difference=difference(number) if number else None,
            wer_by_speed=_by_speed(errors[number], words[number], np.array([row.speed for row in rows])),
            **{name: sum(getattr(clip, name) for clip in own) for name in _SUMMED},
            scored=len(ids),
            without_text=len(data) - len(transcribed[number]),
            left_out=len(transcribed[number]) - len(ids),
            rejected=data.manifest.totals.rejected,
            long_form=sum(row.num_samples // data.spec.hop_samples > transcriber.window_frames for row in rows),
            clips=own,
        )

    return Result(info.name, info.revision, spoken, [score(number) for number in range(len(datasets))])


_SUMMED = ("words", "substitutions", "deletions", "insertions", "stopped")


def _transcribe(
    transcriber: Transcriber, data: Dataset, rows: dict[str, Reference], advance: Callable[[int], Any]
) -> dict[str, Transcript]:
    """Clips of like length share a batch, which runs until its longest transcript ends."""
    ids = sorted(rows, key=lambda id_: rows[id_].num_samples)
    transcripts: list[Transcript] = []
    for first in range(0, len(ids), _BATCH_CLIPS):
        batch = [rows[id_] for id_ in ids[first : first + _BATCH_CLIPS]]
        window = transcriber.window_frames
        transcripts += transcriber(
            [model_input(data[row.position].features, data.spec, row.num_samples, window) for row in batch]
        )
        advance(len(batch))
    return dict(zip(ids, transcripts, strict=True))


def _score(id_: str, row: Reference, heard: Transcript, normalize: Callable[[str], str]) -> ClipScore:
    words = normalize(row.text).split()
    return ClipScore(id_, row.text, *heard, len(words), *count_errors(words, normalize(heard.text).split()))


def _by_speed(errors: np.ndarray, words: np.ndarray, speeds: np.ndarray) -> dict[str, float]:
    chosen = {f"{speed:g}": speeds == speed for speed in np.unique(speeds)}
    return {speed: float(errors[rows].sum() / max(words[rows].sum(), 1)) for speed, rows in chosen.items()}


def _changed_settings(spec: Spec, info: ModelInfo) -> dict[str, Any]:
    return {name: value for name, (value, _) in spec.diff(info.spec).items() if name not in ("pad", "pad_samples")}
