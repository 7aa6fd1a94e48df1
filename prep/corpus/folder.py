"""Loose audio files, with the transcripts that lie beside them."""

from prep.corpus.model import Clip, Corpus, Skipped, Source
from prep.corpus.names import split_of_folder, without_audio_suffix
from prep.corpus.storage import Folder, Tree, folder_at
from prep.corpus.text import MAX_LINE_CHARS, decode_text
from prep.errors import ClipError, Reason
from prep.locations import storable

CHAPTER_SUFFIX = ".trans.txt"  # LibriSpeech: one file a chapter, one line an utterance
_SIDECAR_SUFFIXES = (".lab", ".txt", ".normalized.txt")  # the first that exists is taken


def read_audio_files(folder: Folder, audio: Tree, tree: Tree, keep_suffix: bool = False) -> Corpus:
    """A clip for each file of `audio`. `tree` has all files of the same folders, where transcripts are looked for."""
    corpus = Corpus()
    transcripts = _read_transcripts(folder, audio, tree)
    splits = {sub: split_of_folder(sub) for sub in audio}
    if {None, "train"} == set(splits.values()):  # beside dog/ and rain/, it is a sound
        splits = {}
    for sub, names in audio.items():
        split, texts = splits.get(sub), transcripts.get(sub, {})
        speaker, chapter = ["", "", *sub.split("/")][-3:-1]
        librispeech_start = f"{speaker}-{chapter}-"
        paths = [sub + name for name in names]
        for name, path, (size, version) in zip(names, paths, folder.stats(paths), strict=True):
            source = Source(storable(folder.stored_name(path)), folder.location, path, size, version)
            clip = Clip(source.name if keep_suffix else without_audio_suffix(source.name), source, split=split)
            if speaker.isdecimal() and name.startswith(librispeech_start):
                clip.speaker = speaker
            text = texts.get(name.rpartition(".")[0]) if texts else None
            if isinstance(text, ClipError):
                corpus.rejected.append(Skipped(clip.id, source.name, text.reason, text.detail))
            else:
                clip.text = text
                corpus.clips.append(clip)
    return corpus


def attach_transcripts(corpus: Corpus) -> None:
    """Gives clips that a bare list of paths named the transcripts beside their files."""
    by_folder: dict[str, dict[str, list[Clip]]] = {}
    for clip in corpus.clips:
        if clip.source.size > 0:
            location, path = clip.source.folder, clip.source.path
            by_folder.setdefault(location, {}).setdefault(path[: path.rfind("/") + 1], []).append(clip)
    unreadable = set()
    for location, subs in by_folder.items():
        folder = folder_at(location)
        audio = {sub: [clip.source.path[len(sub) :] for clip in clips] for sub, clips in subs.items()}
        tree = dict(zip(subs, folder.map(folder.names, subs), strict=True))
        for sub, texts in _read_transcripts(folder, audio, tree).items():
            for clip, name in zip(subs[sub], audio[sub], strict=True):
                text = texts.get(name.rpartition(".")[0])
                if isinstance(text, ClipError):
                    corpus.rejected.append(Skipped(clip.id, clip.source.name, text.reason, text.detail))
                    unreadable.add(clip.id)
                else:
                    clip.text = text
    corpus.clips = [clip for clip in corpus.clips if clip.id not in unreadable]


def _read_transcripts(folder: Folder, audio: Tree, tree: Tree) -> dict[str, dict[str, str | ClipError]]:
    """For each sub-folder, the transcript of each audio file's stem, or why it cannot be read."""
    wanted: list[tuple[str, str, str | None]] = []
    for sub, names in audio.items():
        if len(tree.get(sub, ())) > len(names):
            wanted += [(sub, name, stem) for name, stem in _transcript_files(names, tree[sub])]

    def read(item: tuple[str, str, str | None]) -> str | ClipError:
        path = item[0] + item[1]
        try:
            if 0 <= next(folder.stats([path]))[0] <= MAX_LINE_CHARS:
                return decode_text(folder.read(path)).rstrip("\r\n")
            return ClipError(Reason.BAD_LINE, f"{storable(path)} is a broken link, or too large for a transcript")
        except UnicodeError:
            return ClipError(Reason.BAD_LINE, f"{storable(path)} is not UTF-8 text: save it as UTF-8")
        except OSError as error:
            return ClipError(Reason.IO_ERROR, f"cannot read {storable(path)}: {error.strerror or 'no answer'}")

    transcripts: dict[str, dict[str, str | ClipError]] = {}
    for (sub, name, stem), text in zip(wanted, folder.map(read, wanted), strict=True):
        texts = transcripts.setdefault(sub, {})
        if stem is not None:
            texts.setdefault(stem, text)
        elif isinstance(text, ClipError):
            chapter = name[: -len(CHAPTER_SUFFIX)]
            texts.update({file.rpartition(".")[0]: text for file in audio[sub] if file.startswith(chapter)})
        else:
            texts.update(chapter_transcripts(text))
    return transcripts


def chapter_transcripts(text: str) -> dict[str, str]:
    lines = (line.rstrip("\r").split(maxsplit=1) for line in text.split("\n"))
    return {fields[0]: "".join(fields[1:]) for fields in lines if fields}


def _transcript_files(audio_names: list[str], names: list[str]) -> list[tuple[str, str | None]]:
    """The transcripts among `names`, each with the stem of its audio, or None for a chapter's file."""
    stems = {name.rpartition(".")[0] for name in audio_names}
    texts = [(name, name.lower()) for name in names if name[-4:].lower() in (".txt", ".lab") and name[:2] != "._"]
    found: list[tuple[str, str | None]] = [(name, None) for name, lower in texts if lower.endswith(CHAPTER_SUFFIX)]
    for suffix in _SIDECAR_SUFFIXES:
        cut = -len(suffix)
        found += [(name, name[:cut]) for name, lower in texts if lower.endswith(suffix) and name[:cut] in stems]
    return found
