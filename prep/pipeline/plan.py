"""Divide a corpus into parts: one task each, and as a rule one shard. Workers have no say in it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby
from operator import attrgetter, itemgetter

import msgspec
import numpy as np

from prep.corpus import Clip, Corpus
from prep.errors import Reason, UsageError
from prep.pipeline import estimate
from prep.pipeline.cutting import Cutting, origin_of
from prep.pipeline.task import stamp
from prep.store.hashes import content_hash
from prep.store.rows import DEFAULT_SHARD_BYTES, Layout, Rejection, stored_names

# A small corpus is still cut into this many parts, to keep many workers busy, but into none under the minimum.
_PARTS_OF_A_SMALL_CORPUS, _MIN_PART_BYTES = 64, 4_000_000
_SAMPLED_CLIPS = 10_000  # enough to tell the size of a corpus
_SOURCE_NAME = attrgetter("source.name")
_CLIP_FIELDS = attrgetter("id", "source.name", "start_s", "end_s", "channel", "split", "text", "speaker", "extra")


class Part(msgspec.Struct):
    number: int
    clips: list[Clip] = []  # those of one source are adjacent, so that it is decoded once
    estimated_bytes: int = 0

    def receipt_name(self, layout: Layout, cutting: Cutting) -> str:
        """Changes with anything that could change the part's shards."""
        clips = list(map(_CLIP_FIELDS, self.clips)), [stamp(clip.source) for clip in self.clips]
        shared = layout.spec.fingerprint, layout.storage, layout.extra_columns, cutting
        return f"{self.number:05d}-{content_hash(msgspec.msgpack.encode((shared, clips)))}"


def extra_columns(corpus: Corpus) -> dict[str, str]:
    """The listing's own columns, renamed, in its clips too, where they clash with the dataset's."""
    names = stored_names(list(corpus.extra_columns))
    if any(old != new for old, new in names.items()):
        for clip in corpus.clips:
            clip.extra = clip.extra and {names[name]: value for name, value in clip.extra.items()}
    return {names[name]: kind for name, kind in corpus.extra_columns.items()}


def rejected_unopened(corpus: Corpus) -> list[Rejection]:
    """Bad lines and missing files, which need no worker."""
    lines = [Rejection(line.id, line.source, line.reason, line.detail) for line in corpus.rejected]
    missing = (clip for clip in corpus.clips if clip.source.size < 0)
    return lines + [Rejection(clip.id, clip.source.name, Reason.MISSING, "there is no such file") for clip in missing]


def refuse_derived_collisions(clips: list[Clip], layout: Layout, cutting: Cutting) -> None:
    if cutting.speed == (1.0,) and cutting.window_samples(layout.spec) is None:
        return
    lookalikes = {origin: clip.id for clip in clips if "@" in clip.id and (origin := origin_of(clip.id))}
    for clip in clips if lookalikes else []:
        if clip.id in lookalikes:
            raise UsageError(
                f"a window or speed of {clip.id!r} could get the id of {lookalikes[clip.id]!r}: rename one"
            )


def _by_source(clips: list[Clip]) -> Iterable[list[Clip]]:
    """The clips of each source that exists, in the order in which the sources first appear."""
    present = [clip for clip in clips if clip.source.size >= 0]
    # Hashes take a fifth of the memory of a table of names, and mostly show that no table is needed.
    hashes = np.sort(np.fromiter(map(hash, map(itemgetter(0), groupby(map(_SOURCE_NAME, present)))), np.int64))
    if (hashes[1:] == hashes[:-1]).any():
        rank: dict[str, int] = {}
        present.sort(key=lambda clip: rank.setdefault(clip.source.name, len(rank)))
    return map(list, map(itemgetter(1), groupby(present, _SOURCE_NAME)))


def plan_parts(clips: list[Clip], layout: Layout, cutting: Cutting, earlier: Mapping[str, int]) -> list[Part]:
    """Sources stay in the part that `earlier` gives for their name. The others fill new parts, split by split.

    A source whose segments lie in several splits is still decoded once: its part then writes a shard for each.
    """
    size_of, speeds = estimate.SizeModel(layout).bytes, cutting.speed

    def estimated_bytes(some: Iterable[Clip]) -> int:
        total = 0
        for clip in some:
            for speed in speeds:
                total += size_of(estimate.duration_s(clip) / speed)
        return total

    sample = clips[:: len(clips) // _SAMPLED_CLIPS + 1]
    share = estimated_bytes(sample) * len(clips) // (max(len(sample), 1) * _PARTS_OF_A_SMALL_CORPUS)
    target = layout.storage.shard_size or min(max(share, _MIN_PART_BYTES), DEFAULT_SHARD_BYTES)
    kept: dict[int, Part] = {}
    new: dict[str | None, list[Part]] = defaultdict(list)
    for group in _by_source(clips):
        group_bytes = estimated_bytes(group)
        if (number := earlier.get(group[0].source.name)) is not None:
            part = kept.get(number) or kept.setdefault(number, Part(number))
        else:
            parts = new[group[0].split]
            if not parts or parts[-1].estimated_bytes + group_bytes > target:
                parts.append(Part(-1))
            part = parts[-1]
        part.clips += group
        part.estimated_bytes += group_bytes
    added = [part for parts in new.values() for part in parts]
    for number, part in enumerate(added, max(earlier.values(), default=-1) + 1):
        part.number = number
    return [kept[number] for number in sorted(kept)] + added
