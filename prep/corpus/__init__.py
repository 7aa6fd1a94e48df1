"""Folders and listings -> clips, and clips' sources -> bytes. One file a format."""

from prep.corpus.fetch import fetch
from prep.corpus.inputs import read_corpus
from prep.corpus.model import (
    INPUT_FORMATS,
    MISSING_SIZE,
    Clip,
    Corpus,
    DuplicateIds,
    Kind,
    ListingOptions,
    Skipped,
    Source,
)
from prep.corpus.names import AUDIO_SUFFIXES

__all__ = [
    "AUDIO_SUFFIXES",
    "INPUT_FORMATS",
    "MISSING_SIZE",
    "Clip",
    "Corpus",
    "DuplicateIds",
    "Kind",
    "ListingOptions",
    "Skipped",
    "Source",
    "fetch",
    "read_corpus",
]
