"""Make a dataset, or some of its clips, again from what its manifest records."""

import random
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from prep.corpus import Clip, fetch, read_corpus
from prep.errors import ClipError, PrepError, UsageError
from prep.pipeline.compare import cause_of_difference
from prep.pipeline.featurize import Featurizer, with_hash
from prep.pipeline.job import RECORDED_OPTIONS, Job, make_job
from prep.store.folder import Folder
from prep.store.manifest import Manifest
from prep.store.reader import ShardReader
from prep.store.rows import Record, Row
from prep.store.verify import Fault


def recorded_job(manifest: Manifest) -> dict[str, Any]:
    """The options that built the dataset, as in a job file."""
    options = {name: value for name, value in manifest.options.items() if name in RECORDED_OPTIONS}
    inputs = [item.location for item in manifest.inputs]
    return {"inputs": inputs, "spec": manifest.spec, **msgspec.structs.asdict(manifest.storage), **options}


def _sample(folder: Folder, manifest: Manifest, count: int) -> list[Row]:
    """Drawn afresh each time, so that repeated checks cover more."""
    chosen = sorted(random.sample(range(manifest.totals.stored), min(count, manifest.totals.stored)))
    rows, first = [], 0
    for shard in manifest.shards:
        if indices := chosen[bisect_left(chosen, first) : bisect_left(chosen, first + shard.clips)]:
            stored = ShardReader(folder.data / shard.name).rows()
            rows += [stored[index - first] for index in indices]
        first += shard.clips
    return rows


def _made_again(job: Job, manifest: Manifest, clips: list[Clip]) -> Iterator[tuple[str, Row | str]]:
    """The id of each row that `clips` give today, with the row or the reason why there is none."""
    featurizer, by_source = Featurizer(manifest.layout, job.cutting), defaultdict(list)
    for clip in clips:
        by_source[clip.source].append(clip)
    for group, content in zip(by_source.values(), fetch(by_source), strict=True):
        fetched = with_hash(content)
        if isinstance(fetched, ClipError):
            yield from ((clip.id, str(fetched)) for clip in group)
            continue
        for result in (each for clip in group for each in featurizer.rows(clip, featurizer.decode(clip, fetched))):
            yield (
                (result.row.id, result.row)
                if isinstance(result, Record)
                else (result.id, f"{result.reason}: {result.detail}")
            )


def recompute_sample(out: str, manifest: Manifest, count: int, options: dict[str, Any]) -> tuple[int, list[Fault]]:
    """Featurize `count` stored clips again from their sources. Returns how many there were, and those that differ."""
    job = make_job(recorded_job(manifest) | {"out": out, "encoder": None} | options)
    try:
        corpus = read_corpus(job.inputs, job.listing, job.out)
    except UsageError as error:
        raise PrepError(f"cannot recompute: {error} (--input says where the corpus is now)") from None
    rows = _sample(Folder(out), manifest, count)
    origins = {row.origin_id for row in rows}
    again = dict(_made_again(job, manifest, [clip for clip in corpus.clips if clip.id in origins]))
    faults = []
    for row in rows:
        now = again.get(row.id) or again.get(row.origin_id)
        if not isinstance(now, Row) or now.id != row.id:
            reason = now if isinstance(now, str) else "the input no longer gives it"
            faults.append(Fault(row.source, f"clip {row.id!r} cannot be made again ({reason})"))
        elif now.features_hash != row.features_hash:
            cause = cause_of_difference(row, now, manifest, manifest)
            faults.append(Fault(row.source, f"clip {row.id!r} has other features now (cause: {cause})"))
    return len(rows), faults
