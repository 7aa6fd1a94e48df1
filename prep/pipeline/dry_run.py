"""What a build would do, found without writing anything."""

from collections import defaultdict

import msgspec

from prep.audio import declared_duration_s, decoder_versions
from prep.corpus import Clip, DuplicateIds, Source, fetch, read_corpus
from prep.errors import ClipError, Reason
from prep.pipeline import estimate, plan
from prep.pipeline.cutting import Cutting
from prep.pipeline.job import Job
from prep.pipeline.ownership import Settings, check_ownership
from prep.store.folder import Folder
from prep.store.rows import Layout, Rejection

_HEADERS_A_FORMAT = 32


class Forecast(msgspec.Struct, frozen=True, kw_only=True):
    spec_fingerprint: str
    clips: int
    estimated_duration_s: float  # of all rows, so three speeds count three times
    estimated_hours: float
    estimated_bytes: int
    skipped_files: int
    unlisted_files: int
    missing: list[str]  # sources
    duplicate_ids: list[str]
    bad_lines: list[Rejection]


def _bytes_per_s(clips: list[Clip]) -> dict[str, float]:
    """The byte rate of each format, from the headers of a few files whose length the listing does not give."""
    by_suffix: dict[str, list[Source]] = defaultdict(list)
    for clip in clips:
        if clip.end_s is None and clip.duration_hint_s is None and clip.source.size > 0:
            by_suffix[clip.source.suffix].append(clip.source)
    rates: dict[str, float] = dict(estimate.TYPICAL_BYTES_PER_S)
    for suffix, sources in by_suffix.items():
        sample = sources[:: -(-len(sources) // _HEADERS_A_FORMAT)]
        measured = [
            (source.size, duration_s)
            for source, content in zip(sample, fetch(sample), strict=True)
            if not isinstance(content, ClipError) and (duration_s := declared_duration_s(content, suffix))
        ]
        if measured:
            rates[suffix] = sum(size for size, _ in measured) / sum(duration_s for _, duration_s in measured)
    return rates


def _row_duration_s(duration_s: float, cutting: Cutting) -> float:
    """How much audio the rows of a clip hold together."""
    if cutting.chunk and duration_s > cutting.chunk:
        return duration_s * cutting.chunk / (cutting.chunk - cutting.overlap)
    return duration_s if (cutting.min_duration or 0) <= duration_s <= (cutting.max_duration or duration_s) else 0.0


def forecast(job: Job) -> Forecast:
    check_ownership(Folder(job.out), Settings(job.spec, job.storage, decoder_versions()))
    try:
        corpus, duplicate_ids = read_corpus(job.inputs, job.listing, job.out), []
    except DuplicateIds as error:
        corpus, duplicate_ids = error.corpus, error.ids
    present = [clip for clip in corpus.clips if clip.source.size >= 0]
    rates, size = _bytes_per_s(present), estimate.SizeModel(Layout(job.spec, job.storage))
    durations_s = [
        _row_duration_s(estimate.duration_s(clip, rates) / speed, job.cutting)
        for clip in present
        for speed in job.cutting.speed
    ]
    unopened = plan.rejected_unopened(corpus)
    return Forecast(
        spec_fingerprint=job.spec.fingerprint,
        clips=len(corpus.clips),
        estimated_duration_s=sum(durations_s),
        estimated_hours=sum(durations_s) / 3600,
        estimated_bytes=round(sum(map(size.bytes, filter(None, durations_s)))),
        skipped_files=corpus.skipped_files,
        unlisted_files=corpus.unlisted_files,
        missing=list(dict.fromkeys(line.source for line in unopened if line.reason is Reason.MISSING)),
        duplicate_ids=duplicate_ids,
        bad_lines=[line for line in unopened if line.reason is not Reason.MISSING],
    )
