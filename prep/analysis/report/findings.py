"""What a report finds: the lists on its page, and the result of --json."""

from itertools import pairwise

import msgspec
import numpy as np

from prep.analysis.report.clips import Clips
from prep.analysis.report.shards import OddShard, odd_shards
from prep.analysis.report.speakers import MIN_MEDIAN, Voices
from prep.errors import PrepError
from prep.store.rows import Rejection

CLIPPED_FROM, SILENT_FROM = 0.001, 0.8  # shares of a clip
MAX_LISTED = 10_000  # clips in one list; the counts are always whole
_REJECTS_SHOWN = 10


class Duplicate(msgspec.Struct, frozen=True):
    """Clips whose decoded samples are the same."""

    clips: int
    duration_s: float
    splits: list[str]
    ids: list[str]


class SpeakerOutlier(msgspec.Struct, frozen=True):
    id: str
    speaker: str
    similarity: float
    usual_similarity: float
    snr_db: float  # noise changes a voice too
    nearest_speaker: str | None
    nearest_similarity: float | None


class Findings(msgspec.Struct, frozen=True, kw_only=True):
    path: str = ""
    dataset_id: str
    spec_fingerprint: str
    stored: int
    rejected: int
    duration_s: float
    rejected_by_reason: dict[str, int]
    counts: dict[str, int]  # of clips, by what is wrong with them
    odd_shards: list[OddShard]
    duplicates: list[Duplicate]  # those in more than one split first
    speaker_outliers: list[SpeakerOutlier]  # the least similar first
    mixed_speakers: list[str]  # whose clips have little in common


def examine(clips: Clips, voices: Voices | None) -> Findings:
    manifest, totals = clips.manifest, clips.manifest.totals
    duplicates, copies, leaks = _duplicates(clips)
    outliers = voices.outliers() if voices else np.array([], int)
    damage = clips.table["damage"] if manifest.options["keep_damaged"] else None
    counts = {
        "under_10_db": np.sum(clips["snr_db"] < 10),
        "under_20_db": np.sum(clips["snr_db"] < 20),
        "clipped": np.sum(clips["clipped_share"] >= CLIPPED_FROM),
        "mostly_silent": np.sum(clips["silent_share"] >= SILENT_FROM),
        "upsampled": np.sum(clips["source_rate"] < min(manifest.spec.sample_rate, 2 * manifest.spec.fmax_hz)),
        "damaged": 0 if damage is None else len(damage) - damage.null_count,
        "extra_copies": copies,
        "shared_across_splits": leaks,
        "speaker_outliers": len(outliers),
    }
    mixed = [voices.names[code] for code in np.unique(voices.speaker[voices.usual < MIN_MEDIAN])] if voices else []
    return Findings(
        dataset_id=manifest.dataset_id,
        spec_fingerprint=manifest.spec_fingerprint,
        stored=totals.stored,
        rejected=totals.rejected,
        duration_s=totals.duration_s,
        rejected_by_reason=totals.rejected_by_reason,
        counts={name: int(count) for name, count in counts.items()},
        odd_shards=odd_shards(clips),
        duplicates=duplicates,
        speaker_outliers=described(clips, voices, outliers[:MAX_LISTED]) if voices else [],
        mixed_speakers=sorted(mixed),
    )


def _duplicates(clips: Clips) -> tuple[list[Duplicate], int, int]:
    """The groups, the number of clips that repeat another, and the number whose audio is in another split too."""
    codes, _ = clips.coded("samples_hash")
    (positions,) = np.nonzero(np.bincount(codes)[codes] > 1)
    if not len(positions):
        return [], 0, 0
    positions = positions[np.argsort(codes[positions], kind="stable")]
    _, firsts, sizes = np.unique(codes[positions], return_index=True, return_counts=True)
    names = list(clips.manifest.splits)
    splits = np.array([names.index(shard.split or "") for shard in clips.manifest.shards])[clips.shard_of(positions)]
    leaks = np.minimum.reduceat(splits, firsts) != np.maximum.reduceat(splits, firsts)

    order = np.lexsort((-sizes, ~leaks))
    listed = np.minimum(sizes[order], MAX_LISTED // 10)
    order = order[np.cumsum(listed) <= MAX_LISTED]
    members = [positions[firsts[group] :][:count] for group, count in zip(order, listed, strict=False)]
    ids = clips.texts("id", np.concatenate(members))
    groups = [
        Duplicate(
            clips=int(sizes[group]),
            duration_s=float(clips.duration_s[positions[firsts[group]]]),
            splits=[names[code] for code in np.unique(splits[firsts[group] :][: sizes[group]]) if names[code]],
            ids=ids[start:end],
        )
        for group, (start, end) in zip(order, pairwise([0, *np.cumsum(listed[: len(order)])]), strict=True)
    ]
    return groups, len(positions) - len(sizes), int(sizes[leaks].sum())


def described(clips: Clips, voices: Voices, outliers: np.ndarray) -> list[SpeakerOutlier]:
    ids, snr_db = clips.texts("id", voices.positions[outliers]), clips["snr_db"]
    return [
        SpeakerOutlier(
            clip_id,
            voices.names[voices.speaker[index]],
            round(float(voices.similarity[index]), 3),
            round(float(voices.usual[index]), 3),
            round(float(snr_db[voices.positions[index]]), 2),
            *(nearest or (None, None)),
        )
        for clip_id, index, nearest in zip(ids, outliers, voices.nearest(outliers), strict=True)
    ]


def first_rejects(clips: Clips) -> dict[str, list[Rejection]]:
    """A few lines of rejected.jsonl for each reason, the commonest reason first."""
    counts = clips.manifest.totals.rejected_by_reason
    found: dict[str, list[Rejection]] = {reason: [] for reason in sorted(counts, key=lambda reason: -counts[reason])}
    decode = msgspec.json.Decoder(Rejection).decode
    try:
        with clips.folder.rejected.open("rb") as file:
            for line in map(decode, file):
                if len(found[line.reason]) < _REJECTS_SHOWN:
                    found[line.reason].append(line)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError, KeyError):
        raise PrepError("rejected.jsonl is missing or damaged: run the same build again") from None
    return found
