"""Pad clips into one batch, as NumPy arrays or, inside a PyTorch DataLoader, as tensors."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from prep.store.clip import Clip


class Batch(NamedTuple):
    ids: list[str]
    features: Any  # [clips, longest, dims]; zeros past each clip's length
    lengths: Any  # int64 [clips], in frames
    texts: list[str | None]
    speakers: list[str | None]


def collate(clips: Sequence[Clip]) -> Batch:
    lengths = np.array([len(clip.features) for clip in clips], np.int64)
    first = clips[0].features
    features = np.empty((len(clips), lengths.max(), first.shape[1]), first.dtype)
    for padded, clip in zip(features, clips, strict=True):
        padded[: len(clip.features)], padded[len(clip.features) :] = clip.features, 0
    ids, texts, speakers = ([clip[column] for clip in clips] for column in ("id", "text", "speaker"))
    return Batch(ids, features, lengths, texts, speakers)


def teach_torch_to_collate() -> None:
    """Make a DataLoader's default `collate_fn` give a Batch of tensors, through PyTorch's table for custom types."""
    if torch_collate := sys.modules.get("torch.utils.data._utils.collate"):
        torch_collate.default_collate_fn_map.setdefault(
            Clip, lambda clips, collate_fn_map: torch_collate.default_convert(collate(clips))
        )
