"""Which format a listing has, from its name and its first lines."""

import re

from prep.corpus.columns import is_audio_path
from prep.corpus.listing import Listing
from prep.corpus.model import Corpus
from prep.corpus.names import is_shard
from prep.errors import UsageError

_KALDI_PARTS = ("segments", "text", "utt2spk", "spk2utt")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_TEXT = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".list")
_PACKED = (".zip", ".7z", ".rar", ".bz2", ".xz", ".zst")


def format_of(listing: Listing) -> str:
    """One of INPUT_FORMATS, a kind of lhotse manifest, or "binary"."""
    name, forced = listing.name.lower(), listing.options.input_format
    if name.endswith(_WORKBOOKS):
        raise UsageError(f'{listing.name} is a workbook: save its sheet as "CSV UTF-8" and give that file')
    if name.endswith(_PACKED):
        raise UsageError(f"{listing.name} cannot be read in place: unpack it and give the folder")
    if name.endswith(".arrow"):
        raise UsageError(f"{listing.name} is a datasets cache file: write it with to_parquet() and give that file")
    if name in _KALDI_PARTS and not forced:
        raise UsageError(f"{listing.name} is one file of a Kaldi data directory: give the directory or its wav.scp")
    if forced and forced != "lhotse":
        return forced
    if name.endswith(".scp"):
        return "kaldi"
    start = next(listing.blocks(), "")
    if kind := lhotse_kind(start):
        return kind
    if forced:
        raise UsageError(f"{listing.name} is no lhotse manifest of recordings, supervisions or cuts in JSON")
    if "\0" in start[:4096] and not name.endswith(_TEXT):
        return "binary"
    lines = [line.strip().strip('"') for line in start.split("\n", 200)[:200]]
    lines = [line for line in lines if line and not line.startswith("#")]
    if re.match(r'\s*(\[\s*)?\{\s*["}]', start) or name.removesuffix(".gz").endswith((".jsonl", ".json")):
        return "jsonl"
    paths = [line for line in lines if is_audio_path(line) or is_shard(line.partition("?")[0])]
    has_columns = any("\t" in line or "|" in line for line in paths) or name.endswith((".csv", ".tsv"))
    is_list = 2 * len(paths) > len(lines) and lines[0] == paths[0]
    return "paths" if is_list and not (has_columns and all(re.search("[\t|,;]", line) for line in paths)) else "table"


def lhotse_kind(start: str) -> str | None:
    """From the keys in the first characters of a file, since its first object may be longer than those."""
    if not start.lstrip().startswith(("{", "[")):
        return None
    first = start if start.lstrip().startswith("[") else start.lstrip().partition("\n")[0]
    keys = set(re.findall(r'(?<!\\)"(\w+)"\s*:', first))
    if "id" in keys and ("supervisions" in keys or re.search(r'"type"\s*:\s*"\w*Cut"', first)):
        return "cuts"
    if {"id", "sources", "channels"} <= keys:
        return "recordings"
    is_nemo = keys & {"audio_filepath", "wav", "path", "file_name", "audio"} and "custom" not in keys
    return "supervisions" if {"id", "recording_id", "start", "duration"} <= keys and not is_nemo else None


def read_listing(listing: Listing, kind: str, recordings: list[Listing]) -> Corpus:
    """Each format's module is imported only when it is needed."""
    if kind == "kaldi":
        from prep.corpus.kaldi import read_kaldi

        return read_kaldi(listing)
    if kind == "jsonl":
        from prep.corpus.jsonl import read_jsonl

        return read_jsonl(listing)
    if kind == "paths":
        from prep.corpus.path_list import read_path_list

        return read_path_list(listing)
    if kind in ("cuts", "recordings", "supervisions"):
        from prep.corpus import lhotse

        if kind == "supervisions":
            return lhotse.read_supervisions(listing, recordings)
        return lhotse.read_cuts(listing) if kind == "cuts" else lhotse.read_recordings(listing)
    from prep.corpus.table import read_table

    return read_table(listing)
