"""Deal the clips of an epoch into batches, and the batches to the ranks of a training run."""

import heapq
import sys
from bisect import insort
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from prep.errors import UsageError
from prep.store.dataset import Dataset
from prep.store.hashes import shards_hash
from prep.store.shard_cache import CLIPS_A_SHARD, OPEN_CLIPS

# Clips mix within a pool of shards that can all stay open, so that an epoch opens each once. 600 h of LibriSpeech.
_POOL_CLIPS = OPEN_CLIPS // 2
_LENGTH_JITTER = 0.05  # without it, a clip would have the same neighbours in every epoch


def _place(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if rank is None and world_size is None:
        distributed = sys.modules.get("torch.distributed")
        if distributed and distributed.is_available() and distributed.is_initialized():
            return distributed.get_rank(), distributed.get_world_size()
        return 0, 1
    if rank is None or world_size is None or not 0 <= rank < world_size:
        raise UsageError(f"rank {rank} of world_size {world_size} is impossible: give both, with rank from 0")
    return rank, world_size


def _under_budget(lengths: np.ndarray, max_frames: int, max_clips: int) -> list[int]:
    """Where to cut a run of clips so that each batch, padded to its longest clip, has at most `max_frames`."""
    cuts, longest = [0], 0
    for position, length in enumerate(lengths.tolist()):
        count, longest = position - cuts[-1] + 1, max(longest, length)
        if count > max_clips or count * longest > max_frames:
            cuts.append(position)
            longest = length
    return [*cuts, len(lengths)]


def _make_divisible(bounds: list[int], world_size: int) -> None:
    """Halve the largest batches until every rank can have as many. Dropping or repeating clips would not be exact."""
    missing = -(len(bounds) - 1) % world_size
    if len(bounds) - 1 + missing > bounds[-1]:
        raise UsageError(
            f"{bounds[-1]:,} clips in {len(bounds) - 1:,} batches cannot give {world_size} ranks as many batches each"
            " without losing or repeating one: use larger batches or fewer ranks"
        )
    largest = heapq.nsmallest(missing, ((start - end, start) for start, end in pairwise(bounds)))  # sorted: a heap
    for _ in range(missing):
        negated_size, start = heapq.heappop(largest)
        half = -negated_size // 2
        insort(bounds, start + half)
        heapq.heappush(largest, (-half, start))
        heapq.heappush(largest, (negated_size + half, start + half))


class BatchSampler:
    """Lists of positions in `dataset`, for a DataLoader's `batch_sampler`. The ranks see each clip once an epoch.

    max_frames: batch clips of like length, with clips x longest clip at most this.
    batch_size: at most this many clips a batch. Without `max_frames`, lengths play no part.
    rank, world_size: those of torch.distributed, if it is running and neither is given.
    """

    def __init__(
        self,
        dataset: Dataset,
        *,
        max_frames: int | None = None,
        batch_size: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        if not dataset.chose_split and len(dataset.splits) > 1:
            raise UsageError(
                f"this dataset has the splits {dataset.splits}, and a loader would mix them:"
                " name those to read, as in Dataset(path, split=...)"
            )
        limits = [limit for limit in (max_frames, batch_size) if limit is not None]
        if min(limits, default=0) < 1:
            raise UsageError("give a positive max_frames, batch_size or both")
        if max_frames and dataset.lengths.max(initial=0) > max_frames:
            clip_id, frames = dataset[dataset.lengths.argmax()].id, dataset.lengths.max()
            raise UsageError(
                f"clip {clip_id!r} has {frames:,} frames, and max_frames is {max_frames:,}:"
                " raise it, or build with --max-duration or --chunk"
            )
        self.dataset, self.max_frames, self.batch_size = dataset, max_frames, batch_size
        self.shuffle, self.seed = shuffle, seed
        self.rank, self.world_size = _place(rank, world_size)
        self.position: Any = [0, 0]  # the epoch and the first batch; a Stream moves it into shared memory
        self._planned: tuple[int, np.ndarray, np.ndarray] | None = None

    @property
    def epoch(self) -> int:
        return int(self.position[0])

    @property
    def start(self) -> int:
        return int(self.position[1])

    def set_epoch(self, epoch: int, start: int | None = None) -> None:
        """Choose the order of the next pass, which leaves out this rank's first `start` batches.

        Naming the current epoch again keeps its start, as a training loop does right after `resume`.
        """
        if start is None:
            start = self.start if epoch == self.epoch else 0
        if epoch < 0 or start < 0 or (start and start > len(self._plan(epoch)[1]) - 1):
            raise UsageError(f"there is no batch {start:,} of epoch {epoch} to start from")
        self.position[0], self.position[1] = epoch, start

    def state(self, batches_done: int) -> dict[str, Any]:
        """For a checkpoint, after this many batches of the current pass. A loader reads ahead, so only you know."""
        return self._settings() | {"epoch": self.epoch, "start": self.start + batches_done}

    def resume(self, state: Mapping[str, Any]) -> None:
        """Go on from a `state`, of any rank."""
        for name, value in self._settings().items():
            if state.get(name) != value:
                raise UsageError(
                    f"the checkpoint has {name} {state.get(name)!r}, not {value!r}, so its batches were others:"
                    " restore that, or begin an epoch with set_epoch"
                )
        self.set_epoch(state["epoch"], state["start"])

    def __len__(self) -> int:
        return len(self._plan(self.epoch)[1]) - 1 - self.start

    def __iter__(self) -> Iterator[list[int]]:
        order, bounds = self._plan(self.epoch)
        return (order[start:end].tolist() for start, end in pairwise(bounds[self.start :]))

    def _settings(self) -> dict[str, Any]:
        """All that decides the batches. An update or another shard size keeps the dataset id, and moves positions."""
        names = ("max_frames", "batch_size", "shuffle", "seed", "world_size")
        shards = shards_hash(shard.sha256 for shard in self.dataset.shards)
        return {"shards": shards} | {name: getattr(self, name) for name in names}

    def _plan(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """Every clip in the epoch's order, and the bounds of this rank's batches in it."""
        if self._planned is None or self._planned[0] != epoch:
            # RandomState's numbers are frozen, so a checkpoint outlives an upgrade of NumPy.
            random = np.random.RandomState([self.seed % 2**32, self.seed // 2**32 % 2**32, epoch])
            order, bounds = self._batches(random)
            _make_divisible(bounds, self.world_size)
            count = (len(bounds) - 1) // self.world_size  # one run of them, so that a rank opens only its own pools
            self._planned = epoch, order, np.array(bounds[self.rank * count : (self.rank + 1) * count + 1])
        return self._planned[1:]

    def _batches(self, random: np.random.RandomState) -> tuple[np.ndarray, list[int]]:
        order, bounds = np.empty(len(self.dataset), np.int64), [0]
        for pool in self._pools(random):
            first = bounds[-1]
            if self.max_frames:
                pool, cuts = self._bucketed(pool, self.max_frames, random)
                bounds += (first + cuts).tolist()
            else:
                bounds.append(first + len(pool))
            order[first : bounds[-1]] = pool
        if self.batch_size and not self.max_frames:  # across pools, so that only the last batch is short
            bounds = [*range(0, len(order), self.batch_size), len(order)]
        return order, bounds

    def _pools(self, random: np.random.RandomState) -> Iterator[np.ndarray]:
        """The clips of a few shards at a time. The pools are alike in size, and each has shards from all over."""
        starts, count = self.dataset.shard_starts, len(self.dataset.shards)
        shards = random.permutation(count) if self.shuffle else np.arange(count)
        pools = min(count, -(-(len(self.dataset) + count * CLIPS_A_SHARD) // _POOL_CLIPS))
        for numbers in np.array_split(shards, pools) if pools else ():
            pool = np.concatenate([np.arange(starts[number], starts[number + 1]) for number in numbers])
            yield random.permutation(pool) if self.shuffle else pool

    def _bucketed(
        self, pool: np.ndarray, max_frames: int, random: np.random.RandomState
    ) -> tuple[np.ndarray, np.ndarray]:
        """The pool in batches of like length, and where each ends."""
        lengths = self.dataset.lengths[pool]
        jitter = random.uniform(1, 1 + _LENGTH_JITTER, len(pool)) if self.shuffle else 1
        by_length = np.argsort(-lengths * jitter, kind="stable")
        cuts = _under_budget(lengths[by_length], max_frames, self.batch_size or len(pool))
        batches = np.split(pool[by_length], cuts[1:-1])
        if self.shuffle:
            batches = [batches[number] for number in random.permutation(len(batches))]
        return np.concatenate(batches), np.cumsum(list(map(len, batches)))
