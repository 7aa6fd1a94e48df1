"""Which column of a listing plays which role."""

import re
from collections.abc import Sequence

from prep.corpus.names import without_audio_suffix
from prep.errors import UsageError

_TIME_UNITS = ("", "_s", "_sec", "_secs", "_seconds", "_ms")


def _times(*names: str) -> str:
    return " ".join(name + unit for name in names for unit in _TIME_UNITS)


# The first name that a listing has wins; the others stay ordinary columns.
_NAMES = {
    "audio": """audio_filepath audio_filename file_name audio_path audio_file audio_file_path wav_filename wav_path
        wav_file wav path filepath file_path filename file audio audio_url file_names""",
    "id": "id key utt_id utterance_id uttid utt clip_id segment_id",
    "text": "text sentence transcript transcription txt raw_text wrd normalized_text",
    "speaker": "speaker speaker_id speaker_name client_id spk spk_id spkid",
    "split": "split",
    "start": _times("offset", "start", "start_time", "begin", "begin_time"),
    "end": _times("end", "end_time"),
    "duration": _times("duration", "dur"),
    "channel": "channel",
}
_USUAL_NAMES = {role: names.split() for role, names in _NAMES.items()}
_ROLE_OF = {name: role for role, names in _USUAL_NAMES.items() for name in names}
PLACE_ROLES = ("audio", "start", "end", "duration", "channel")


def plain_name(column: str) -> str:
    """ "file_name" for "File Name", and "start_s" for "Start (s)"."""
    return re.sub(r"\W+", "_", column.lower()).strip("_")


def roles_in(header: Sequence[str], chosen: dict[str, str]) -> int:
    """How many roles a line would name if it were the header."""
    known = _ROLE_OF | {plain_name(name): role for role, name in chosen.items() if name and not name.isdecimal()}
    return len({known[name] for name in map(plain_name, header) if name in known})


def is_audio_path(value: object) -> bool:
    if not isinstance(value, str):
        return False
    path = value.strip().partition("?")[0] if "://" in value else value.strip()
    return without_audio_suffix(path) != path


def column_index(header: Sequence[str], choice: str) -> int | None:
    """The column that a user named or numbered."""
    if choice in header:
        return header.index(choice)
    if choice.isdecimal():
        return int(choice) - 1 if 0 < int(choice) <= len(header) else None
    return next((index for index, name in enumerate(header) if plain_name(name) == plain_name(choice)), None)


def assign_roles(header: Sequence[str], row: Sequence[object], chosen: dict[str, str], name: str) -> dict[str, int]:
    """Role -> column, from the user's choices, then the usual names, then the values of a first `row`."""
    roles = {role: index for role, to in chosen.items() if to and (index := column_index(header, to)) is not None}
    plain = list(map(plain_name, header))
    for role, names in _USUAL_NAMES.items():
        if role not in chosen:
            taken = {index for other, index in roles.items() if (other, role) != ("id", "audio")}
            found = [plain.index(usual) for usual in names if usual in plain and plain.index(usual) not in taken]
            if found:
                roles[role] = found[0]
    if "audio" not in roles and "audio" not in chosen:
        found = [index for index, value in enumerate(row) if is_audio_path(value) and index != roles.get("text")]
        if len(found) > 1:
            both = " and ".join(header[index] for index in found)
            raise UsageError(f"{name} has audio in the columns {both}: choose with --column audio={header[found[0]]}")
        if found:
            roles["audio"] = found[0]
    if "channel" in roles and "channel" not in chosen and not re.fullmatch(r"\d?|None", str(row[roles["channel"]])):
        del roles["channel"]  # a broadcaster, not a microphone
    return roles


def check_choices(header: Sequence[str], chosen: dict[str, str], name: str) -> None:
    for role, choice in chosen.items():
        if choice and column_index(header, choice) is None:
            raise UsageError(f"--column {role}={choice}: {name} has no such column, only {', '.join(header)[:300]}")


def distinct_names(header: Sequence[str]) -> list[str]:
    """Names for columns that have none or repeat one."""
    names: dict[str, None] = {}
    for number, name in enumerate(header, 1):
        name = name.strip() or f"column_{number}"
        while name in names:
            name += f"_{number}"
        names[name] = None
    return list(names)
