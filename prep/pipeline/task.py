"""What the driver and a worker tell each other about one part of a build."""

import msgspec
import xxhash

from prep.corpus import Clip, Source
from prep.errors import ClipError, Reason
from prep.locations import redact
from prep.pipeline.cutting import Cutting
from prep.store.folder import Folder, read_if_present
from prep.store.manifest import Shard
from prep.store.rows import Layout, Rejection

# Causes that say nothing about the audio: the next build tries again, and no stored row is dropped for them.
# The planner knows which files are missing, so one that a worker misses has only just gone.
PASSING = frozenset({Reason.IO_ERROR, Reason.TIMEOUT, Reason.CRASHED, Reason.COMMAND_FAILED, Reason.MISSING})
_encode = msgspec.msgpack.Encoder().encode


class Recipe(msgspec.Struct, frozen=True):
    """What all parts of a build share."""

    out: str
    layout: Layout
    cutting: Cutting
    decoder: dict[str, str]
    timeout_s: float


class Task(msgspec.Struct, frozen=True):
    recipe: Recipe
    part: int
    receipt: str  # the name to write it under
    clips: list[Clip]  # those of one source are adjacent
    previous: str | None = None  # a receipt whose rows may be reused
    verdicts: dict[int, ClipError] = {}  # by the index of a source's first clip: it crashed or hung, so leave it alone


class Tally(msgspec.Struct, frozen=True):
    """All that returns through the scheduler."""

    stored: int = 0
    computed: int = 0
    rejected: int = 0
    duration_s: float = 0.0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(sum, zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)))


class Receipt(msgspec.Struct, kw_only=True):
    """The record of a finished part. It lets a build resume, and an update skip what has not changed."""

    part: int
    shards: list[Shard] = []
    digests: list[tuple[str, bytes]] = []  # each row's id, and its share of the dataset id
    origins: set[str] = set()  # the ids of the clips that have a row
    transcribed: set[str] = set()  # the ids of the clips that had a transcript
    rejections: dict[str, list[Rejection]] = {}  # by request hash
    stamps: dict[str, int] = {}  # by source name; 0 where only the bytes can tell whether it changed
    unchecked: list[Rejection] = []  # clips whose earlier rows were kept because the source could not be read

    @property
    def all_rejections(self) -> list[Rejection]:
        return [line for lines in self.rejections.values() for line in lines]

    @property
    def is_settled(self) -> bool:
        return not self.unchecked and not any(line.reason in PASSING for line in self.all_rejections)


def stamp(source: Source) -> int:
    """Changes when the source's bytes may have. Another file can have the same size and time, so its place counts."""
    if not source.version:  # then that cannot be known
        return 0
    place = redact(source.location)
    return xxhash.xxh3_64_intdigest(_encode((place, source.size, source.version % 2**63, source.offset)))


def write_receipt(folder: Folder, name: str, receipt: Receipt) -> None:
    folder.write(folder.receipts / name, msgspec.msgpack.encode(receipt, order="deterministic"))


def read_receipt(folder: Folder, name: str) -> Receipt | None:
    try:
        return msgspec.msgpack.decode(read_if_present(folder.receipts / name) or b"", type=Receipt)
    except (msgspec.DecodeError, UnicodeDecodeError):  # absent, or cut short by a power failure: the part is redone
        return None
