"""Loose audio files, with the transcripts that lie beside them."""

from prep.corpus.model import Clip, Corpus, Skipped
from prep.corpus.names import printable, split_of_folder
from prep.corpus.storage import Folder, Tree, source_at
from prep.corpus.text import MAX_LINE_CHARS, decode_text
from prep.errors import ClipError, Reason

_CHAPTER_SUFFIX = ".trans.txt"  # LibriSpeech: one file a chapter, one line an utterance
_SIDECAR_SUFFIXES = (".lab", ".txt", ".normalized.txt")  # the first that exists is taken


def read_audio_files(folder: Folder, audio: Tree, tree: Tree, keep_suffix: bool = False) -> Corpus:
    """A clip for each file of `audio`. `tree` has all files of the same folders, where transcripts are looked for."""
    corpus = Corpus()
    transcripts = _read_transcripts(folder, audio, tree)
    for sub, names in audio.items():
        split, texts = split_of_folder(sub), transcripts.get(sub, {})
        speaker, chapter = ["", "", *sub.split("/")][-3:-1]
        librispeech_start = f"{speaker}-{chapter}-"
        paths = [sub + name for name in names]
        for name, path, (size, version) in zip(names, paths, folder.stats(paths), strict=True):
            source = source_at(path, folder.location, path, size, version)
            clip = Clip(source.name if keep_suffix else source.name.rpartition(".")[0], source, split=split)
            if speaker.isdecimal() and name.startswith(librispeech_start):
                clip.speaker = speaker
            text = texts.get(name.rpartition(".")[0]) if texts else None
            if isinstance(text, ClipError):
                corpus.rejected.append(Skipped(clip.id, source.name, text.reason, text.detail))
            else:
                clip.text = text
                corpus.clips.append(clip)
    return corpus


def _read_transcripts(folder: Folder, audio: Tree, tree: Tree) -> dict[str, dict[str, str | ClipError]]:
    """For each sub-folder, the transcript of each audio file's stem, or why it cannot be read."""
    wanted: list[tuple[str, str, str | None]] = []
    for sub, names in audio.items():
        if len(tree[sub]) > len(names):
            wanted += [(sub, name, stem) for name, stem in _transcript_files(names, tree[sub])]

    def read(item: tuple[str, str, str | None]) -> str | ClipError:
        path = item[0] + item[1]
        try:
            with folder.open(path) as file:
                data = file.read(MAX_LINE_CHARS + 1) if file.seekable() else b""
            if len(data) <= MAX_LINE_CHARS:
                return decode_text(data).rstrip("\r\n")
            return ClipError(Reason.BAD_LINE, f"{printable(path)} is too large for a transcript")
        except UnicodeError:
            return ClipError(Reason.BAD_LINE, f"{printable(path)} is not UTF-8 text: save it as UTF-8")
        except OSError as error:
            return ClipError(Reason.IO_ERROR, f"cannot read {printable(path)}: {error.strerror or 'no answer'}")

    transcripts: dict[str, dict[str, str | ClipError]] = {}
    for (sub, name, stem), text in zip(wanted, folder.map(read, wanted), strict=True):
        texts = transcripts.setdefault(sub, {})
        if stem is not None:
            texts.setdefault(stem, text)
        elif isinstance(text, ClipError):
            chapter = name[: -len(_CHAPTER_SUFFIX)]
            texts.update({file.rpartition(".")[0]: text for file in audio[sub] if file.startswith(chapter)})
        else:
            for line in text.split("\n"):
                if fields := line.rstrip("\r").split(maxsplit=1):
                    texts[fields[0]] = fields[1] if len(fields) > 1 else ""
    return transcripts


def _transcript_files(audio_names: list[str], names: list[str]) -> list[tuple[str, str | None]]:
    """The transcripts among `names`, each with the stem of its audio, or None for a chapter's file."""
    stems = {name.rpartition(".")[0] for name in audio_names}
    texts = [(name, name.lower()) for name in names if name[-4:].lower() in (".txt", ".lab") and name[:2] != "._"]
    found: list[tuple[str, str | None]] = [(name, None) for name, lower in texts if lower.endswith(_CHAPTER_SUFFIX)]
    for suffix in _SIDECAR_SUFFIXES:
        cut = -len(suffix)
        found += [(name, name[:cut]) for name, lower in texts if lower.endswith(suffix) and name[:cut] in stems]
    return found
