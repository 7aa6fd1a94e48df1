"""What `prep build` and `prep info` report of a dataset."""

import msgspec

from prep.pipeline.status import Status, read_status
from prep.spec import preset_name
from prep.store.folder import Folder
from prep.store.manifest import Manifest, find_manifest, load_manifest


class Split(msgspec.Struct, frozen=True):
    clips: int
    duration_s: float


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    state: str = "finished"
    dataset_id: str
    spec_fingerprint: str
    preset: str | None
    dims: int
    format: str
    stored: int
    rejected: int
    rejected_by_reason: dict[str, int]
    skipped_files: int
    unlisted_files: int
    frames: int
    duration_s: float
    bytes: int
    shards: int
    splits: dict[str, Split]
    computed: int = 0  # rows that this run featurized
    too_many_rejected: bool = False


def summarize(manifest: Manifest) -> Summary:
    return Summary(
        dataset_id=manifest.dataset_id,
        spec_fingerprint=manifest.spec_fingerprint,
        preset=preset_name(manifest.spec),
        dims=manifest.spec.dims,
        format=manifest.storage.format,
        shards=len(manifest.shards),
        splits={name: Split(stats.clips, stats.duration_s) for name, stats in manifest.splits.items() if name},
        **msgspec.structs.asdict(manifest.totals),
    )


def look_at(out: str) -> tuple[Summary | None, Status | None]:
    """The finished dataset in a folder, and the build that has not finished there. It has at least one."""
    folder = Folder(out)
    status = read_status(folder)
    manifest = find_manifest(folder) if status else load_manifest(folder)
    return summarize(manifest) if manifest else None, status
