"""One archive of features, and a Kaldi data directory for each split."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from operator import attrgetter
from pathlib import Path

import msgspec
import numpy as np

from prep.errors import UsageError
from prep.spec import Spec
from prep.store.dataset import Dataset
from prep.store.export.ark import matrix_header, one_line, token
from prep.store.export.splits import Exported, chosen_splits, exported, file_names
from prep.store.export.target import local_target, staged_folder
from prep.store.folder import Folder
from prep.store.manifest import load_manifest
from prep.store.reader import ShardReader

_RESERVED_WORD = re.compile(r"(?<!\w)(<s>|</s>|#0)(?!\w)")
_BY_KEY = attrgetter("key")


class _Utterance(msgspec.Struct, gc=False):
    id: str
    speaker: str | None
    text: str | None
    origin_id: str
    speed: float
    num_samples: int
    key: str = ""
    speaker_key: str = ""
    offset: int = 0  # in the archive
    frames: int = 0


_COLUMNS = list(_Utterance.__struct_fields__[:6])


def export_kaldi(out: str | os.PathLike[str], path: str | os.PathLike[str], splits: Sequence[str] = ()) -> Exported:
    """Write `splits` as one data directory, or else every split as its own."""
    folder = Folder(out)
    manifest, target = load_manifest(folder), local_target(path, folder)
    if "|" in str(target) or not str(target).isprintable():
        raise UsageError(f"feats.scp cannot name {target}: give -o a path without | or invisible characters")
    chosen = chosen_splits(manifest, splits)
    names = file_names(chosen) if len(chosen) > 1 and not splits else dict.fromkeys(chosen, "")
    clips = Dataset(out, split=chosen)
    directories = _read_labels(clips, names)
    notes = _assign_keys(list(directories.values()))
    by_id = {utterance.id: utterance for utterances in directories.values() for utterance in utterances}

    ark = target / "feats.ark"
    with staged_folder(target, manifest, "feats.scp") as staging:
        _write_ark(staging / ark.name, clips, by_id)
        for name, utterances in directories.items():
            _write_directory(staging / name, utterances, ark, manifest.spec)
            notes += _text_notes(str(Path(name, "text")), utterances)
        if "" not in directories:
            _write_scp(staging, sorted(by_id.values(), key=_BY_KEY), ark)
            notes.append(f"Each split has its own data directory: {', '.join(directories)}.")
    frames = sum(utterance.frames for utterance in by_id.values())
    return exported(manifest, chosen, frames, notes, format="kaldi", path=str(target))


def _read_labels(clips: Dataset, names: dict[str, str]) -> dict[str, list[_Utterance]]:
    directories: dict[str, list[_Utterance]] = {name: [] for name in names.values()}
    for shard in clips.shards:
        table = ShardReader(clips.folder.data / shard.name).columns(_COLUMNS)
        directories[names[shard.split or ""]] += map(_Utterance, *(table[name].to_pylist() for name in _COLUMNS))
    return directories


def _assign_keys(directories: list[list[_Utterance]]) -> list[str]:
    """Name and sort the utterances. Kaldi needs their order to be that of their speakers too."""
    everyone = [utterance for utterances in directories for utterance in utterances]
    speakers = {token(utterance.speaker) for utterance in everyone if utterance.speaker}
    # "-" is the custom, and fails for speakers such as "a" and "a-b". "!" sorts before all else, and cannot fail.
    for separator in ("", "-", "!"):
        for utterance in everyone:
            name = token(utterance.id)
            # A clip without a speaker is its own. No token ends in %.
            speaker = token(utterance.speaker) if utterance.speaker else name + "%" * (name in speakers)
            utterance.speaker_key = speaker.replace("!", "%21") if separator == "!" else speaker
            utterance.key = f"{utterance.speaker_key}{separator}{name}" if separator else name
        for utterances in directories:
            utterances.sort(key=_BY_KEY)
        in_order = all(a.speaker_key <= b.speaker_key for utterances in directories for a, b in pairwise(utterances))
        if in_order and len(set(map(_BY_KEY, everyone))) == len(everyone):
            break
    if separator:
        return [f"Kaldi needs keys to sort by speaker, so each is <speaker>{separator}<id>. utt2id has the clips' ids."]
    if escaped := sum(utterance.key != utterance.id for utterance in everyone):
        return [f"Ids with spaces or % are escaped as in a URL ({escaped:,} of them). utt2id has the clips' ids."]
    return []


def _write_ark(path: Path, clips: Dataset, by_id: dict[str, _Utterance]) -> None:
    with path.open("wb") as file:
        for clip in clips:
            utterance, features = by_id[clip.id], np.ascontiguousarray(clip.features, "<f4")
            file.write(f"{utterance.key} ".encode())
            utterance.offset, utterance.frames = file.tell(), len(features)
            file.write(matrix_header(features))
            file.write(features.data)


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"{line}\n" for line in lines)


def _write_scp(folder: Path, utterances: list[_Utterance], ark: Path) -> None:
    # A command starts or ends with |. This starts with / and ends with a number.
    _write_lines(folder / "feats.scp", (f"{utterance.key} {ark}:{utterance.offset}" for utterance in utterances))


def _write_directory(folder: Path, utterances: list[_Utterance], ark: Path, spec: Spec) -> None:
    def table(name: str, value: Callable[[_Utterance], object]) -> None:
        _write_lines(folder / name, (f"{utterance.key} {value(utterance)}".rstrip(" ") for utterance in utterances))

    folder.mkdir(exist_ok=True)
    _write_scp(folder, utterances, ark)
    table("utt2spk", attrgetter("speaker_key"))
    table("utt2num_frames", attrgetter("frames"))
    table("utt2dur", lambda utterance: np.format_float_positional(utterance.num_samples / spec.sample_rate, trim="0"))
    by_speaker = groupby(utterances, attrgetter("speaker_key"))
    _write_lines(folder / "spk2utt", (" ".join([speaker, *map(_BY_KEY, own)]) for speaker, own in by_speaker))
    _write_lines(folder / "frame_shift", [str(spec.row_hop_samples / spec.sample_rate)])
    if any(utterance.text is not None for utterance in utterances):
        table("text", lambda utterance: one_line(utterance.text or ""))
    if any(utterance.key != utterance.id for utterance in utterances):
        table("utt2id", lambda utterance: json.dumps(utterance.id))
    if any(
        utterance.speed != 1 for utterance in utterances
    ):  # keeps the copies of a clip on one side of a held-out set
        table("utt2uniq", lambda utterance: token(utterance.origin_id))


def _text_notes(name: str, utterances: list[_Utterance]) -> Iterator[str]:
    texts = [utterance.text for utterance in utterances if utterance.text is not None]
    if 0 < len(texts) < len(utterances):
        missing = len(utterances) - len(texts)
        yield f"Clips without a transcript have empty lines in {name} ({missing:,} of them), which train as silence."
    if reserved := sum(1 for text in texts if _RESERVED_WORD.search(text)):
        yield f"Kaldi refuses <s>, </s> and #0 in {name}: edit the lines that have them ({reserved:,} in all)."
