"""The work of one part: its clips in, its shards and receipt out. The same on a laptop and on a cluster."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

import msgspec

from prep.audio import decoder_versions
from prep.corpus import Clip, fetch
from prep.errors import ClipError, PrepError
from prep.pipeline.bursts import BURST_BYTES, in_bursts
from prep.pipeline.cutting import request_hash
from prep.pipeline.featurize import Decoded, Featurizer, Fetched, with_hash
from prep.pipeline.pulse import Pulse
from prep.pipeline.reuse import EarlierRows
from prep.pipeline.staging import StagedShards
from prep.pipeline.task import PASSING, Receipt, Tally, Task, read_receipt, stamp, write_receipt
from prep.store.folder import Folder
from prep.store.hashes import clip_digest
from prep.store.reader import DamagedShardError
from prep.store.rows import Record, Rejection
from prep.store.writer import record_bytes


def run_part(task: Task, pulse: Pulse) -> Tally:
    recipe, folder = task.recipe, Folder(task.recipe.out)
    if decoder_versions() != recipe.decoder:
        raise PrepError(f"a worker decodes with {decoder_versions()}, and this dataset with {recipe.decoder}")
    previous = read_receipt(folder, task.previous) if task.previous else None
    try:
        return _Part(task, folder, previous, pulse).run()
    except DamagedShardError:  # the sources are the authority
        return _Part(task, folder, None, pulse).run()


class _Work(msgspec.Struct):
    """The clips of one source, on their way from step to step."""

    first: int  # the place of the first in the task
    clips: list[Clip]
    content: Fetched | ClipError | None  # None where the earlier rows all hold
    fresh: dict[str, Decoded | ClipError] = {}  # by id, for the clips whose earlier rows do not


class _Part:
    def __init__(self, task: Task, folder: Folder, previous: Receipt | None, pulse: Pulse) -> None:
        recipe = task.recipe
        self._task, self._folder, self._pulse = task, folder, pulse
        self._earlier = EarlierRows(folder, previous or Receipt(part=task.part), recipe.cutting)
        self._featurizer = Featurizer(recipe.layout, recipe.cutting, pulse.beat)
        self._staged = StagedShards(folder, recipe.layout, task.part)
        self._receipt = Receipt(part=task.part)
        self._computed = self._samples = 0

    def run(self) -> Tally:
        receipt, staged, folder = self._receipt, self._staged, self._folder
        with staged:
            self._store_all()
            self._pulse.rest()
            staged.finish()
        receipt.shards = staged.shards
        write_receipt(folder, self._task.receipt, receipt)
        for name, content in staged.stats_files.items():  # last: a shard with statistics is one that a resume keeps
            folder.write(folder.stats_of(name), content)
        duration_s = self._samples / self._task.recipe.layout.spec.sample_rate
        return Tally(len(receipt.digests), self._computed, len(receipt.all_rejections), duration_s)

    def _store_all(self) -> None:
        fetched = in_bursts(self._fetch(), _fetched_bytes)
        decoded = in_bursts(map(self._decode, fetched), _decoded_bytes)
        for clip, result in in_bursts(self._results(decoded), _result_bytes):
            self._store(clip, result)

    def _fetch(self) -> Iterator[_Work]:
        task, sources, first = self._task, [], 0
        for _, same_source in groupby(task.clips, attrgetter("source.name")):
            clips = list(same_source)
            sources.append((first, clips, first not in task.verdicts and not all(map(self._earlier.is_current, clips))))
            first += len(clips)
        contents = fetch(clips[0].source for _, clips, needed in sources if needed)
        for first, clips, needed in sources:
            self._pulse.watch(first)
            self._receipt.stamps[clips[0].source.name] = stamp(clips[0].source)
            self._receipt.transcribed.update([clip.id for clip in clips if clip.text])
            content = with_hash(next(contents), self._pulse.beat) if needed else task.verdicts.get(first)
            yield _Work(first, clips, content)

    def _decode(self, work: _Work) -> _Work:
        self._pulse.watch(work.first)
        if isinstance(content := work.content, Fetched):
            for clip in work.clips:
                if not self._earlier.is_current(clip, content.source_hash):
                    work.fresh[clip.id] = self._featurizer.decode(clip, content)
        elif content:
            work.fresh = {clip.id: content for clip in work.clips}
        return work

    def _results(self, works: Iterable[_Work]) -> Iterator[tuple[Clip, Record | Rejection]]:
        for work in works:
            self._pulse.watch(work.first)
            for clip in work.clips:
                decoded = work.fresh.get(clip.id)
                for result in self._fresh(clip, decoded) if decoded else self._earlier.again(clip):
                    yield clip, result

    def _fresh(self, clip: Clip, decoded: Decoded | ClipError) -> Iterator[Record | Rejection]:
        for result in self._featurizer.rows(clip, decoded):
            if isinstance(result, Record):
                self._computed += 1
                yield result
            elif result.reason in PASSING and self._earlier.has_rows(clip):
                self._receipt.unchecked.append(result)
                self._receipt.stamps[clip.source.name] = 0
                yield from self._earlier.again(clip)
            else:
                yield result

    def _store(self, clip: Clip, result: Record | Rejection) -> None:
        receipt = self._receipt
        if isinstance(result, Rejection):
            receipt.rejections.setdefault(request_hash(clip, self._task.recipe.cutting), []).append(result)
            return
        self._pulse.rest()  # trouble with the output is no verdict on the clip
        self._staged.add(result)
        self._pulse.beat()
        receipt.digests.append((result.row.id, clip_digest(result.row)))
        receipt.origins.add(clip.id)
        self._samples += result.row.num_samples


def _fetched_bytes(work: _Work) -> int:
    if not isinstance(work.content, Fetched):
        return 0
    content = work.content.content
    return len(content) if isinstance(content, bytes) else BURST_BYTES  # the next fetch closes a file


def _decoded_bytes(work: _Work) -> int:
    samples = [each.samples.length for each in work.fresh.values() if isinstance(each, Decoded)]
    return max(_fetched_bytes(work), 2 * sum(samples))


def _result_bytes(item: tuple[Clip, Record | Rejection]) -> int:
    return record_bytes(item[1]) if isinstance(item[1], Record) else 0
