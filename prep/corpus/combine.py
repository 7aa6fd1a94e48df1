"""Several corpora -> one, in which ids are distinct and every other column has one type."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any

import msgspec

from prep.corpus.model import Clip, Corpus, DuplicateIds, Source
from prep.errors import UsageError
from prep.locations import redact

# A link to a video keeps its ?v=...; a URL with a password or a signature does not.
_SECRET = re.compile(r"://[^/\s]*@|://[^\s?]*\?\S*(sig|token|key|credential|secret|pass|auth|policy|x-amz)\S*=", re.I)
_BATCH_ROWS = 512


def merge(parts: Sequence[Corpus]) -> Corpus:
    merged = Corpus()
    for part in parts:
        merged.clips += part.clips
        merged.rejected += part.rejected
        merged.skipped_files += part.skipped_files
        merged.unlisted_files += part.unlisted_files
    return merged


def add_prefix(corpus: Corpus, prefix: str, split: str | None) -> Corpus:
    """Puts `prefix` before every id and source name, and gives `split` to the clips that have none."""
    old: Source | None = None
    for clip in corpus.clips:
        if clip.source is not old:
            old, new = clip.source, msgspec.structs.replace(clip.source, name=prefix + clip.source.name)
        clip.id, clip.source, clip.split = prefix + clip.id, new, clip.split or split
    for skipped in corpus.rejected:
        skipped.id, skipped.source = prefix + skipped.id, prefix + skipped.source
    return corpus


def refuse_overlap(parts: Sequence[tuple[str, Corpus]]) -> None:
    """Under two ids, the same audio would be stored twice, and a test set could end up in training."""
    owners: dict[int, str] = {}
    for name, part in parts if len(parts) > 1 else ():
        places = [hash((c.source.location, c.source.offset, c.start_s, c.end_s, c.channel)) for c in part.clips]
        for clip, place in zip(part.clips, places, strict=True):
            if place in owners:
                raise UsageError(f"{owners[place]} and {name} overlap, as both hold {clip.id}: give only one of them")
        owners.update(dict.fromkeys(places, name))


def refuse_duplicate_ids(corpus: Corpus) -> None:
    if len({clip.id for clip in corpus.clips}) == len(corpus.clips):
        return
    ids = [clip_id for clip_id, count in Counter(clip.id for clip in corpus.clips).items() if count > 1]
    first, second, *_ = (clip for clip in corpus.clips if clip.id == ids[0])
    if first.source.name == second.source.name and first.start_s == second.start_s:
        cause, fix = f"{first.source.name} is listed twice", "remove the repeated line, or give each an id of its own"
    elif first.source.name.rpartition(".")[0] == second.source.name.rpartition(".")[0] != "":
        cause = f"{first.source.name} and {second.source.name}"
        fix = "keep the extensions in ids with --column id=path, or pick one kind with a glob such as '**/*.flac'"
        if first.source.name == second.source.name:
            cause, fix = f"two segments of {first.source.name}", "rename one, or name them by time with --column id="
    else:
        cause = f"{first.source.name} and {second.source.name}"
        fix = "rename one, or name clips after their files with --column id="
    others = f" and {len(ids) - 1:,} more" if len(ids) > 1 else ""
    raise DuplicateIds(f"duplicate id {ids[0]} ({cause}){others}: {fix}", ids, corpus)


def settle_columns(corpus: Corpus) -> None:
    """Finds each other column's type and makes its values fit. Takes the secrets out of any URL."""
    extras = [clip.extra for clip in corpus.clips if clip.extra]
    types: dict[str, set[type]] = {}
    with_urls = set()
    for first in range(0, len(extras), _BATCH_ROWS):  # all columns of a batch, while it is in the CPU's cache
        batch = list({id(extra): extra for extra in extras[first : first + _BATCH_ROWS]}.values())
        for name in dict.fromkeys(chain.from_iterable(batch)):
            values = list(map(dict.get, batch, repeat(name)))
            found = set(map(type, values)) - {type(None)}
            types.setdefault(name, set()).update(found)
            if found == {str} and "://" in " ".join(filter(None, values)):
                with_urls.add(name)
    for name, found in types.items():
        kind = corpus.extra_columns[name] = _type_of(found, (extra.get(name) for extra in extras))
        if kind == "float64" and int in found:
            _convert(extras, name, float)
        elif kind == "string" and (found - {str} or name in with_urls):
            _convert(extras, name, _as_safe_text)
    for clip in corpus.clips:
        if "://" in clip.id or "://" in (clip.text or "") or "://" in (clip.speaker or ""):
            _remove_secrets(clip)


def _type_of(types: set[type], values: Iterable[Any]) -> str:
    if types == {bool}:
        return "bool"
    if not types or not types <= {int, float}:
        return "string"
    largest = max((abs(value) for value in values if type(value) is int), default=0) if int in types else 0
    if types == {int}:
        return "int64" if largest < 2**63 else "string"
    return "float64" if largest <= 2**53 else "string"


def _convert(extras: list[dict[str, Any]], name: str, convert: Any) -> None:
    for extra in extras:
        if extra.get(name) is not None:
            extra[name] = convert(extra[name])


def _as_safe_text(value: Any) -> str:
    if not isinstance(value, str):
        value = msgspec.to_builtins(value, enc_hook=str)  # dates and decimals become text
        value = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return redact(value) if "://" in value and _SECRET.search(value) else value


def _remove_secrets(clip: Clip) -> None:
    clip.id = _as_safe_text(clip.id)
    clip.text = clip.text and _as_safe_text(clip.text)
    clip.speaker = clip.speaker and _as_safe_text(clip.speaker)
