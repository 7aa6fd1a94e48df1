"""The streaming form of a dataset: finished batches, with or without PyTorch."""

import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from itertools import islice
from typing import Any

from prep.store.batch import collate
from prep.store.clip import Clip
from prep.store.sampler import BatchSampler


def _worker() -> tuple[int, int]:
    """The number of this DataLoader worker, and how many there are."""
    data = sys.modules.get("torch.utils.data")
    info = data and data.get_worker_info()
    return (info.id, info.num_workers) if info else (0, 1)


class Stream:
    """The batches of `sampler`, read and padded. For PyTorch: `DataLoader(stream, batch_size=None)`.

    Loader workers take turns, so the order is the sampler's with any number of them.
    """

    def __init__(self, sampler: BatchSampler, collate: Callable[[Sequence[Clip]], Any] = collate) -> None:
        self.sampler, self._collate = sampler, collate
        if find_spec("torch"):
            import torch

            torch.utils.data.IterableDataset.register(Stream)
            # Persistent workers keep their copy of the stream, and would repeat their first epoch for ever.
            sampler.position = torch.as_tensor(sampler.position, device="cpu").share_memory_()

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[Any]:
        number, workers = _worker()
        dataset = self.sampler.dataset
        return (self._collate(dataset.__getitems__(batch)) for batch in islice(self.sampler, number, None, workers))
