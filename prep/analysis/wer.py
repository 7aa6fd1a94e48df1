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
    split: str | Sequence[str] | None = None,
    language: str | None = None,
    limit: int | None = None,
) -> Result:
    """Score each dataset on the clips that all of them have, and compare the later ones with the first."""
    datasets = [Dataset(path, split) for path in paths]
    info = describe(model)
    trials = [_Trial(data, info) for data in datasets]
    ids = common_ids([trial.references for trial in trials], limit)

    transcriber = Transcriber(info, language)
    transcriber.normalizer(transcriber.language or "en")  # fails now if it must, not after hours of decoding
    with tqdm(total=len(ids) * len(trials), unit="clip", disable=None, leave=False) as progress:
        heard = [trial.transcribe(ids, transcriber, progress.update) for trial in trials]
    # One normalisation for all, so that a clip's words do not depend on what the model made of it.
    spoken = Counter(transcript.language for transcript in heard[0]).most_common(1)[0][0]
    normalize = transcriber.normalizer(spoken)
    for trial, transcripts in zip(trials, heard, strict=True):
        trial.score(ids, transcripts, normalize)
    return Result(info.name, info.revision, spoken, [trial.summary(trials[0]) for trial in trials])


class _Trial:
    """One dataset on its way from features to a score."""

    def __init__(self, data: Dataset, info: ModelInfo) -> None:
        try:
            info.require_readable(data.spec)
        except UsageError as error:
            raise UsageError(f"{data.folder}: {error}") from None
        self.data, self.info = data, info
        self.references = references(data)
        self.clips: list[ClipScore] = []
        self.normalized_texts: list[str] = []

    def transcribe(self, ids: list[str], transcriber: Transcriber, advance: Callable[[int], Any]) -> list[Transcript]:
        """Clips of like length share a batch, which runs until its longest transcript ends."""
        order = sorted(ids, key=lambda id_: self.references[id_].num_samples)
        transcripts: dict[str, Transcript] = {}
        for first in range(0, len(order), _BATCH_CLIPS):
            batch = order[first : first + _BATCH_CLIPS]
            transcripts.update(
                zip(batch, transcriber([self._input(self.references[id_]) for id_ in batch]), strict=True)
            )
            advance(len(batch))
        return [transcripts[id_] for id_ in ids]

    def score(self, ids: list[str], transcripts: list[Transcript], normalize: Callable[[str], str]) -> None:
        for id_, heard in zip(ids, transcripts, strict=True):
            text = self.references[id_].text
            words = normalize(text).split()
            errors = count_errors(words, normalize(heard.text).split())
            self.clips.append(ClipScore(id_, text, *heard, len(words), *errors))
            self.normalized_texts.append(" ".join(words))
        if not any(self.normalized_texts):
            raise UsageError(f"the text in {self.data.folder} has no words once it is normalised: check that column")

    def summary(self, first: "_Trial") -> Score:
        data, clips = self.data, self.clips
        rows = [self.references[clip.id] for clip in clips]
        by_speed: dict[float, list[ClipScore]] = {}
        for row, clip in zip(rows, clips, strict=True):
            by_speed.setdefault(row.speed, []).append(clip)
        errors = np.array([[clip.errors for clip in own] for own in (first.clips, clips)])
        words = np.array([[clip.words for clip in own] for own in (first.clips, clips)])
        origins = [row.origin_id for row in rows]  # the speeds of one utterance are not independent
        theirs, mine = resampled_rates(errors, words, origins).T
        has_spread = len(set(origins)) > 1
        difference = Difference(
            _rate(clips) - _rate(first.clips),
            interval(mine - theirs) if has_spread else None,
            sum(a.transcript != b.transcript for a, b in zip(first.clips, clips, strict=True)),
            sum(a != b for a, b in zip(first.normalized_texts, self.normalized_texts, strict=True)),
        )
        changed = data.spec.diff(self.info.spec).items()
        return Score(
            dataset=str(data.folder),
            dataset_id=data.manifest.dataset_id,
            changed_settings={name: value for name, (value, _) in changed if name not in ("pad", "pad_samples")},
            wer=_rate(clips),
            interval=interval(mine) if has_spread else None,
            difference=None if self is first else difference,
            wer_by_speed={f"{speed:g}": _rate(by_speed[speed]) for speed in sorted(by_speed)},
            words=sum(clip.words for clip in clips),
            substitutions=sum(clip.substitutions for clip in clips),
            deletions=sum(clip.deletions for clip in clips),
            insertions=sum(clip.insertions for clip in clips),
            scored=len(clips),
            without_text=len(data) - len(self.references),
            left_out=len(self.references) - len(clips),
            rejected=data.manifest.totals.rejected,
            long_form=sum(row.num_samples // data.spec.hop_samples > self.info.window_frames for row in rows),
            stopped=sum(clip.stopped for clip in clips),
            clips=clips,
        )

    def _input(self, row: Reference) -> np.ndarray:
        return model_input(self.data[row.position].features, self.data.spec, row.num_samples, self.info.window_frames)


def _rate(clips: list[ClipScore]) -> float:
    return sum(clip.errors for clip in clips) / max(sum(clip.words for clip in clips), 1)
