"""What reading a corpus gives: clips, where their bytes are, and what could not be read."""

from enum import IntEnum
from typing import Any

import msgspec

from prep.corpus.names import AUDIO_SUFFIXES
from prep.errors import Reason, UsageError

MISSING_SIZE = -1
INPUT_FORMATS = ("folder", "paths", "csv", "tsv", "ljspeech", "jsonl", "kaldi", "lhotse", "tar", "parquet")
ROLES = ("audio", "id", "text", "speaker", "split", "start", "end", "duration", "channel")


class Kind(IntEnum):
    """How a recording's bytes are fetched."""

    FILE = 0
    TAR_MEMBER = 1  # `size` bytes at `offset` of the uncompressed tar
    ARK_ENTRY = 2  # a WAV file at `offset` of a Kaldi archive
    PARQUET_ROW = 3  # row `offset` of `column`
    COMMAND = 4  # the output of the shell command `path`, run in `folder`


class Source(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Where one recording's bytes are. Only `name` may be stored: `folder` and `path` can hold credentials.

    A million sources share one `folder` string, and `path` is mostly the same object as `name`.
    """

    name: str  # relative to its input, so the same wherever the corpus sits
    folder: str  # an absolute path or a URL, ending in a slash
    path: str  # relative to `folder`
    size: int  # bytes; 0 if unknown, MISSING_SIZE if missing; a row group's mean for Parquet
    version: int = 0  # the file's mtime in ns or a hash of its ETag; 0 if unknown
    kind: Kind = Kind.FILE
    offset: int = 0
    column: str = ""

    @property
    def location(self) -> str:
        """The absolute path or URL of the file that holds the bytes, or the shell command."""
        return self.path if self.kind is Kind.COMMAND else self.folder + self.path

    @property
    def suffix(self) -> str:
        """The audio's extension in lower case, with its dot; empty if it has none."""
        suffix = self.name[self.name.rfind(".") :].lower()
        return suffix if suffix in AUDIO_SUFFIXES else ""


class Clip(msgspec.Struct, array_like=True, gc=False):
    """A recording or a segment of one, with its labels."""

    id: str
    source: Source
    start_s: float = 0.0
    end_s: float | None = None  # None: to the end
    channel: int | None = None  # from 0; None: as the spec says
    duration_hint_s: float | None = None  # what the listing claims; for planning only
    split: str | None = None
    text: str | None = None
    speaker: str | None = None
    extra: dict[str, Any] | None = None  # the listing's other columns; clips may share one dict, so never change it


class Skipped(msgspec.Struct):
    """A clip that is rejected before any audio is read."""

    id: str
    source: str
    reason: Reason
    detail: str


class Corpus(msgspec.Struct):
    """Everything that some inputs hold, with the clips in an order that is good to read in."""

    clips: list[Clip] = []
    rejected: list[Skipped] = []
    skipped_files: int = 0  # neither audio nor a listing that was read
    unlisted_files: int = 0  # audio in a folder whose listing does not name it
    extra_columns: dict[str, str] = {}  # name -> "string", "int64", "float64" or "bool"
    counts: list[int] = []  # clips in each input


class ListingOptions(msgspec.Struct, frozen=True):
    """What a user can say about inputs that do not explain themselves."""

    input_format: str | None = None
    columns: dict[str, str] = {}  # role -> a column's name or number from 1; "" for none
    allow_commands: bool = False
    audio_root: str | None = None

    @property
    def ids_keep_suffix(self) -> bool:
        """`--column id=path` makes ids of whole paths, whatever the input calls them."""
        return self.columns.get("id") == "path"

    @property
    def chosen_columns(self) -> dict[str, str]:
        return self.columns | {"id": ""} if self.ids_keep_suffix else self.columns


class DuplicateIds(UsageError):
    """Clips share ids. A dry run reports `ids` and the rest of `corpus`; a build stops."""

    def __init__(self, message: str, ids: list[str] | None = None, corpus: Corpus | None = None) -> None:
        super().__init__(message)
        self.ids, self.corpus = ids or [], corpus or Corpus()

    def __reduce__(self) -> tuple[Any, ...]:
        return DuplicateIds, (str(self), self.ids)  # the corpus is too large to send through a scheduler
