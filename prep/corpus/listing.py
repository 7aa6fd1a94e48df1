"""What the readers of all listings share: lines in, clips and rejected lines out."""

import logging
from collections.abc import Iterator

from prep.corpus.audio_paths import AudioPaths
from prep.corpus.model import MISSING_SIZE, Clip, Corpus, Kind, ListingOptions, Skipped, Source
from prep.corpus.names import split_of_file, split_of_folder, without_audio_suffix
from prep.corpus.storage import Folder
from prep.corpus.text import is_valid, read_blocks, split_lines
from prep.errors import Reason, UsageError
from prep.locations import redact

UNRESOLVED = Source("", "/", "", MISSING_SIZE)  # a clip's source until Listing.finish()
_MAX_BAD_LINES = 10_000  # when they are also nine in ten, this is some other kind of file


class NotAListing(UsageError):
    """A file that names no audio."""


class Listing:
    """One listing while it is read. Its audio paths are resolved together at the end."""

    def __init__(self, folder: Folder, path: str, options: ListingOptions) -> None:
        self.folder, self.path, self.options = folder, path, options
        self.name = redact(folder.location + path).rpartition("/")[2]
        self.split = split_of_file(self.name)
        self.corpus = Corpus()
        self.paths: list[str] = []  # as written, one for each clip; "" where the clip has its source already
        self.audio = AudioPaths(folder, self.name, options.audio_root)
        self.position_word = "line"
        self._bad_lines = 0
        self._command_folder = ""

    def blocks(self, path: str | None = None) -> Iterator[str]:
        """The text of the listing, or of the file `path` beside it."""
        with self.folder.open(path or self.path) as file:
            yield from read_blocks(file, path or self.name)

    def lines(self, path: str | None = None) -> Iterator[tuple[int, str]]:
        """Numbered lines, empty ones included. Those that are not UTF-8 are rejected here."""
        first = 1
        for lines, all_valid in split_lines(self.blocks(path), path or self.name):
            if all_valid:
                yield from enumerate(lines, first)
            else:
                for number, line in enumerate(lines, first):
                    if is_valid(line):
                        yield number, line
                    else:
                        self.reject(number, 'not UTF-8 text: save the file as UTF-8 ("CSV UTF-8" in Excel)', file=path)
            first += len(lines)

    def add(self, path: str, clip: Clip) -> None:
        """`clip.id` may be empty or only a suffix such as "/_ch1", to be named after its audio file."""
        self.paths.append(path)
        self.corpus.clips.append(clip)

    def reject(
        self, number: int, why: str, clip_id: str = "", reason: Reason = Reason.BAD_LINE, file: str | None = None
    ) -> None:
        file = file or self.name
        detail = f"{file} {self.position_word} {number}: {redact(why)}"
        self.corpus.rejected.append(Skipped(redact(clip_id) or f"{file}:{number}", file, reason, detail))
        self._bad_lines += reason is Reason.BAD_LINE
        if self._bad_lines > _MAX_BAD_LINES + 9 * len(self.paths):
            raise UsageError(f"nearly every line is bad, starting with {self.corpus.rejected[0].detail}")

    def command(self, name: str, command: str, number: int) -> Source:
        """The output of a shell command. It is stored as `name`, since a command may hold a password."""
        if not self.options.allow_commands:
            raise UsageError(
                f"{self.name} {self.position_word} {number} is a shell command; "
                "if you trust this listing, pass --allow-commands to run it"
            )
        self._command_folder = self._command_folder or self.audio.folder_of_command(command)
        return Source(name, self._command_folder or self.audio.local_folder, command, 0, 0, kind=Kind.COMMAND)

    def finish(self) -> Corpus:
        clips, keep_suffix = self.corpus.clips, self.options.ids_keep_suffix
        for index, source in enumerate(self.audio.sources(self.paths)):
            clip, path = clips[index], self.paths[index]
            self.paths[index] = ""  # the source has its own copy
            if source is not None:
                clip.source = source
            if not clip.id or clip.id.startswith("/_"):
                whole = _id_path(path, clip.source.name)
                clip.id = (whole if keep_suffix else without_audio_suffix(whole)) + clip.id[1:]
        self.paths = []
        if self.split is None:
            _take_splits_from_paths(clips)
        return self.corpus

    def count_unused(self, recordings: int) -> None:
        if recordings:
            self.corpus.unlisted_files += recordings
            logging.getLogger("prep").warning(
                "%s: %d recordings have no segment and are left out", self.name, recordings
            )


def _take_splits_from_paths(clips: list[Clip]) -> None:
    """Only where the paths show several splits: one `test/` before them all is just where the corpus was kept."""
    splits = {sub: split_of_folder(sub) for sub in {clip.source.name.rpartition("/")[0] for clip in clips}}
    if len(set(splits.values()) - {None}) > 1 and not any(clip.split for clip in clips):
        for clip in clips:
            clip.split = splits[clip.source.name.rpartition("/")[0]]


def _id_path(written: str, name: str) -> str:
    """The path as it was written where that is plain and relative, so that `clips/` stays out of the id."""
    if not written or written not in name or "://" in name:
        written = name.partition("://")[2].partition("/")[2] or name
    while written.startswith("../"):
        written = written[3:]
    return written
