"""The work of one part: its clips in, its shards and receipt out. The same on a laptop and on a cluster."""

from collections.abc import Iterable
from itertools import groupby
from typing import BinaryIO

from prep.audio import decoder_versions
from prep.corpus import Clip, fetch
from prep.errors import ClipError, PrepError
from prep.pipeline.cutting import request_hash
from prep.pipeline.featurize import Featurizer, rejection, with_hash
from prep.pipeline.pulse import Pulse
from prep.pipeline.reuse import EarlierRows
from prep.pipeline.staging import StagedShards
from prep.pipeline.task import PASSING, Receipt, Tally, Task, read_receipt, stamp, write_receipt
from prep.store.folder import Folder
from prep.store.hashes import clip_digest
from prep.store.reader import DamagedShardError
from prep.store.rows import Record, Rejection


def run_part(task: Task, pulse: Pulse) -> Tally:
    recipe, folder = task.recipe, Folder(task.recipe.out)
    if decoder_versions() != recipe.decoder:
        raise PrepError(f"a worker decodes with {decoder_versions()}, and this dataset with {recipe.decoder}")
    previous = read_receipt(folder, task.previous) if task.previous else None
    try:
        return _Part(task, folder, previous, pulse).run()
    except DamagedShardError:  # the sources are the authority
        return _Part(task, folder, None, pulse).run()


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
        sources, first = [], 0
        for _, same_source in groupby(self._task.clips, lambda clip: clip.source.name):
            clips = list(same_source)
            needed = first not in self._task.verdicts and not all(map(self._earlier.is_current, clips))
            sources.append((first, clips, needed))
            first += len(clips)
        contents = fetch(clips[0].source for _, clips, needed in sources if needed)
        for first, clips, needed in sources:
            self._pulse.watch(first)
            self._receipt.stamps[clips[0].source.name] = stamp(clips[0].source)
            if needed or first in self._task.verdicts:
                self._store_source(clips, next(contents) if needed else self._task.verdicts[first])
            else:
                for clip in clips:
                    self._store(clip, self._earlier.again(clip))

    def _store_source(self, clips: list[Clip], content: bytes | BinaryIO | ClipError) -> None:
        fetched = with_hash(content, self._pulse.beat)
        if isinstance(fetched, ClipError):
            for clip in clips:
                self._store_fresh(clip, [rejection(clip, fetched)])
            return
        current = [self._earlier.is_current(clip, fetched.source_hash) for clip in clips]
        fresh = self._featurizer.rows([clip for clip, kept in zip(clips, current, strict=True) if not kept], fetched)
        for clip, kept in zip(clips, current, strict=True):
            if kept:
                self._store(clip, self._earlier.again(clip))
            else:
                self._store_fresh(clip, next(fresh))

    def _store_fresh(self, clip: Clip, results: Iterable[Record | Rejection]) -> None:
        for result in results:
            if isinstance(result, Rejection) and result.reason in PASSING and self._earlier.has_rows(clip):
                self._receipt.unchecked.append(result)
                self._receipt.stamps[clip.source.name] = 0
                self._store(clip, self._earlier.again(clip))
            else:
                self._computed += isinstance(result, Record)
                self._store(clip, (result,))

    def _store(self, clip: Clip, results: Iterable[Record | Rejection]) -> None:
        receipt = self._receipt
        for result in results:
            if isinstance(result, Rejection):
                receipt.rejections.setdefault(request_hash(clip, self._task.recipe.cutting), []).append(result)
            else:
                self._pulse.rest()  # trouble with the output is no verdict on the clip
                self._staged.add(result)
                self._pulse.beat()
                receipt.digests.append((result.row.id, clip_digest(result.row)))
                receipt.origins.add(clip.id)
                self._samples += result.row.num_samples
        if clip.text:
            receipt.transcribed.add(clip.id)
