"""Which splits an export covers, and what it tells its caller."""

from collections.abc import Sequence

import msgspec

from prep.errors import PrepError, UsageError
from prep.store.folder import split_slug
from prep.store.manifest import Manifest


class Exported(msgspec.Struct, frozen=True, kw_only=True):
    format: str
    path: str
    dataset_id: str
    spec_fingerprint: str
    splits: list[str]  # "" stands for the clips that have no split
    clips: int
    frames: int
    notes: list[str]  # what the owner should know before training on it


def exported(manifest: Manifest, splits: list[str], frames: int, notes: list[str], **place: str) -> Exported:
    return Exported(
        dataset_id=manifest.dataset_id,
        spec_fingerprint=manifest.spec_fingerprint,
        splits=splits,
        clips=sum(manifest.splits[split].clips for split in splits),
        frames=frames,
        notes=notes,
        **place,
    )


def listed(splits: Sequence[str]) -> str:
    return ", ".join(map(repr, splits))


def chosen_splits(manifest: Manifest, asked: Sequence[str]) -> list[str]:
    """Those that were asked for, or else all, in the manifest's order."""
    if not manifest.splits:
        raise PrepError("the dataset has no clips to export: its rejected.jsonl says why")
    if unknown := [split for split in asked if split not in manifest.splits]:
        known = "it has no splits, so leave --split out"
        if list(manifest.splits) != [""]:
            known = f"give --split one of {listed(list(manifest.splits))}"
        raise UsageError(f"the dataset has no split {unknown[0]!r}: {known}")
    return [split for split in manifest.splits if split in asked or not asked]


def file_names(splits: list[str]) -> dict[str, str]:
    """A name of word characters for each split, unlike the others even where letter case is ignored."""
    names: dict[str, str] = {}
    for split in splits:
        name = split_slug(split[:50] or None)  # 50 characters of four bytes fit in a file name
        while name.casefold() in map(str.casefold, names.values()):
            name += "_"
        names[split] = name
    return names
