"""Globs and shard ranges."""

import re
from fnmatch import fnmatchcase
from functools import cache

from prep.errors import UsageError

_BRACES = re.compile(r"(?:\{|_OP_)(?:(\d{1,9})\.\.(\d{1,9})|([^{},]*(?:,[^{},]*)+))(?:\}|_CL_)")  # NeMo spells them out
_MAX_EXPANSIONS = 1_000_000


def expand_braces(pattern: str) -> list[str]:
    """ "s-{08..10}.tar" and "{a,b}.tar", as a shell expands them."""
    expanded, at = [""], 0
    for found in _BRACES.finditer(pattern):
        first, last, listed = found.groups()
        choices = listed.split(",") if listed else range(int(first), int(last) + 1)
        if not 0 < len(expanded) * len(choices) <= _MAX_EXPANSIONS:
            raise UsageError(f"the range {found[0]} must name between 1 and {_MAX_EXPANSIONS:,} files")
        width, fixed = len(first or ""), pattern[at : found.start()]
        expanded, at = [f"{start}{fixed}{str(c).zfill(width)}" for start in expanded for c in choices], found.end()
    return [start + pattern[at:] for start in expanded]


def is_glob(pattern: str) -> bool:
    return any(sign in pattern for sign in "*?[")


def matches(pattern: str, sub: str, name: str) -> bool:
    """Whether `name` in the folder `sub` fits a glob, in which `**` stands for any number of folders."""
    folders, _, last = pattern.rpartition("/")
    if last == "**":
        return _folder_matches(pattern, sub)
    return fnmatchcase(name, last) and _folder_matches(folders, sub)


@cache
def _folder_matches(pattern: str, sub: str) -> bool:
    if not pattern:
        return not sub
    first, _, rest = pattern.partition("/")
    name, _, below = sub.partition("/")
    if first == "**":
        return _folder_matches(rest, sub) or (bool(sub) and _folder_matches(pattern, below))
    return bool(sub) and fnmatchcase(name, first) and _folder_matches(rest, below)
