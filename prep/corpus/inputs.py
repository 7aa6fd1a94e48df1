"""Inputs -> one corpus."""

from collections.abc import Sequence

from prep.corpus.folder import read_audio_files
from prep.corpus.model import Corpus, ListingOptions
from prep.corpus.names import is_audio
from prep.corpus.storage import folder_at


def read_corpus(inputs: Sequence[str], options: ListingOptions, exclude: str | None = None) -> Corpus:
    (location,) = inputs
    folder = folder_at(location)
    tree = folder.walk(exclude)
    audio = {sub: list(filter(is_audio, names)) for sub, names in tree.items()}
    corpus = read_audio_files(folder, audio, tree)
    corpus.skipped_files = sum(map(len, tree.values())) - sum(map(len, audio.values()))
    corpus.counts = [len(corpus.clips)]
    return corpus
