"""CSV, TSV and pipe-separated listings: Common Voice, LJSpeech, audiofolder, and sheets that Excel saved."""

import codecs
import csv
import logging
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain, islice

from prep.corpus.columns import assign_roles, check_choices, distinct_names, is_audio_path, roles_in
from prep.corpus.listing import Listing, NotAListing
from prep.corpus.model import Corpus
from prep.corpus.rows import Rows
from prep.errors import UsageError

Line = tuple[int, str]
_SEPARATORS = "\t|;,"
_SAMPLE_LINES = 200
_MAX_LINES_IN_CELL = 200
_QUOTED_TWICE = re.compile(r'"(?:[^"]*"")+[^"]*"')  # no sentence looks like this unless a CSV writer quoted it
_FORCED_SEPARATORS = {"csv": ";,", "tsv": "\t", "ljspeech": "|"}


def read_table(listing: Listing) -> Corpus:
    lines = listing.lines()
    sample = list(islice((line for line in lines if line[1] or line[0] < _SAMPLE_LINES), _SAMPLE_LINES))
    separators = _FORCED_SEPARATORS.get(listing.options.input_format or "", _SEPARATORS)
    if sample and (declared := re.fullmatch(r'"?sep=(.)"?[\s;,]*', sample[0][1], re.IGNORECASE)):
        separators, sample = declared[1], sample[1:]
    chosen = listing.options.chosen_columns
    header_at, separator = _find_header([text for _, text in sample], separators, chosen)
    header_line = sample[header_at][1] if header_at >= 0 else ""
    sample = sample[header_at + 1 :]
    # Tabs and pipes are chosen so that quotes need no care, and Common Voice and LJSpeech leave them unbalanced.
    first_cells = (header_line or (sample[0][1] if sample else "")).split(separator)
    all_quoted = len(first_cells[0]) > 1 and first_cells[0][0] == first_cells[0][-1] == '"'
    quoted = separator not in "\t|" or all_quoted or (separator == "\t" and _is_from_excel(listing))
    cells = _Cells(separator, quoted, spaced=separator + " " in header_line)
    examples = [row for _, text in sample if any(row := cells.split(text) or [])]
    if header_line:
        header = cells.split(header_line) or header_line.split(separator)
        while not header[-1].strip() and not any("".join(row[len(header) - 1 :]) for row in examples):
            header.pop()
        header = distinct_names(header)
    else:
        header = _name_columns(listing, examples)
    check_choices(header, chosen, listing.name)
    example = next((row for row in examples if len(row) >= len(header)), [""] * len(header))[: len(header)]
    roles = assign_roles(header, example, chosen, listing.name)
    if "audio" not in roles and "id" in roles:
        ids = [row[roles["id"]].strip() for row in examples if len(row) >= len(header)]
        roles |= {"audio": roles["id"]} if listing.audio.exist(ids) else {}
    if "audio" not in roles:
        raise NotAListing(f"{listing.name} has no column of audio files: name one with --column audio=NAME")
    if "text" not in roles and "text" not in chosen and len(set(roles.values())) < len(header):
        logging.getLogger("prep").warning("%s: no transcripts; --column text=NAME says where they are", listing.name)
    _read_rows(listing, chain(sample, lines), cells, Rows(listing, header, roles, all_text=True), len(header))
    return listing.finish()


class _Cells:
    """Splits one record. An open quote never swallows the rows after it."""

    def __init__(self, separator: str, quoted: bool, spaced: bool = False) -> None:
        self.separator, self.quoted, self.spaced = separator, quoted, spaced

    def split(self, text: str) -> list[str] | None:
        """None if the text ends inside a quoted cell."""
        if '"' in text and self.quoted:
            try:
                return next(csv.reader([text], delimiter=self.separator, skipinitialspace=self.spaced, strict=True))
            except csv.Error as error:
                if "end of data" in str(error):
                    return None
                if "limit" in str(error):
                    csv.field_size_limit(2 * len(text))
                    return self.split(text)
        cells = text.split(self.separator)
        if self.spaced:
            cells = [cell.strip(" ") if self.separator == "|" else cell.lstrip(" ") for cell in cells]
        if self.separator == "\t" and '""' in text:
            return [cell[1:-1].replace('""', '"') if _QUOTED_TWICE.fullmatch(cell) else cell for cell in cells]
        return cells


def _read_rows(listing: Listing, lines: Iterator[Line], cells: _Cells, rows: Rows, width: int) -> None:
    ahead: deque[Line] = deque()
    separator, is_simple = cells.separator, not cells.spaced
    while line := ahead.popleft() if ahead else next(lines, None):
        number, text = line
        is_plain = is_simple and '"' not in text
        row = text.split(separator) if is_plain else _record(text, lines, ahead, cells, width)
        if row is None:
            listing.reject(number, "a quote opens and never closes")
        elif not (row[0].strip() or "".join(row).strip()):
            continue
        elif len(row) == width or (len(row) > width and not "".join(row[width:]).strip()):
            rows.add(number, row)
        else:
            fix = f"; put quotes around a cell that holds {separator!r}" if len(row) > width and cells.quoted else ""
            listing.reject(number, f"it has {len(row)} columns and the listing has {width}{fix}")


def _record(text: str, lines: Iterator[Line], ahead: deque[Line], cells: _Cells, width: int) -> list[str] | None:
    """The cells of a line with quotes in it, and of the lines that continue it."""
    row = cells.split(text)
    if row is None:
        ahead.extend(islice(lines, max(0, _MAX_LINES_IN_CELL - len(ahead))))
        return _join_lines(text, ahead, cells, width)
    if cells.separator == "\t" and not cells.quoted and (len(row) != width or row[-1].count('"') % 2):
        # pandas quotes a cell that holds a tab or a line break.
        requoted = _record(text, lines, ahead, _Cells("\t", quoted=True), width)
        return requoted if requoted and len(requoted) == width else row
    return row


def _join_lines(text: str, ahead: deque[Line], cells: _Cells, width: int) -> list[str] | None:
    """A record with line breaks in a quoted cell. Its further lines are taken from `ahead` only if it is sound."""
    first = text.split(cells.separator)
    has_paths = any(is_audio_path(part.strip('"')) for part in first)
    for count, (_, more) in enumerate(ahead, 1):
        parts = more.split(cells.separator)
        if len(parts) >= width and (
            any(is_audio_path(part.strip('"')) for part in parts) if has_paths else len(first) >= width
        ):
            return None  # that is the next row
        text += "\n" + more
        if '"' in more and (row := cells.split(text)) is not None:
            if len(row) != width or row == text.split(cells.separator):
                return None
            for _ in range(count):
                ahead.popleft()
            return row
    return None


def _find_header(sample: list[str], separators: str, chosen: dict[str, str]) -> tuple[int, str]:
    """The header's place in `sample`, or -1, and the separator. Lines above a header are its title."""

    def split(text: str, separator: str) -> list[str]:
        return _Cells(separator, quoted=separator != "|").split(text) or text.split(separator)

    filled = [at for at, text in enumerate(sample) if text.strip(separators + " ")]
    with_audio = (
        at for at in filled if any(is_audio_path(cell) for by in separators for cell in split(sample[at], by))
    )
    first_row = next(with_audio, len(sample))
    above = [at for at in filled if at < first_row]
    scores = [(roles_in(row := split(sample[at], by), chosen), len(row), at, by) for at in above for by in separators]
    named, _, at, separator = max(scores, key=lambda score: score[:3], default=(0, 0, -1, ""))
    if named > 1 or (named and (at == above[0] or (at == above[-1] and first_row < len(sample)))):
        return at, separator
    rows = [sample[at] for at in filled if at >= first_row or first_row == len(sample)]
    separator = next((by for by in separators if 2 * sum(by in text for text in rows) > len(rows)), separators[0])
    if above and first_row < len(sample):  # a header in words that we do not know
        names, row = split(sample[above[-1]], separator), split(sample[first_row], separator)
        if len(names) == len(row) > 1 and sum(map(bool, names)) > 1:
            return above[-1], separator
    return -1, separator


def _is_from_excel(listing: Listing) -> bool:
    """Its "Unicode Text" is tab-separated UTF-16, with quotes as in CSV."""
    with listing.folder.open(listing.path) as file:
        return file.read(2) == codecs.BOM_UTF16_LE


def _name_columns(listing: Listing, examples: list[list[str]]) -> list[str]:
    """Names for a listing without a header, where its shape leaves no doubt."""
    width = Counter(map(len, examples)).most_common(1)[0][0] if examples else 0
    rows = [row for row in examples if len(row) == width]
    while width > 2 and not any(row[width - 1].strip() for row in rows):  # a separator ends each line
        width -= 1
    rows = [row[:width] for row in rows]
    chosen, is_ljspeech = listing.options.chosen_columns, listing.options.input_format == "ljspeech"
    audio = [index for index in range(width) if 2 * sum(is_audio_path(row[index]) for row in rows) > len(rows)]
    by_id = not audio and "audio" not in chosen
    if width < 2 or (by_id and not is_ljspeech and not listing.audio.exist([row[0].strip() for row in rows])):
        raise NotAListing(
            f"{listing.name} is no listing that names audio files; if it is one, give it a header such as path,text"
        )
    names = [f"column_{number}" for number in range(1, width + 1)]
    if by_id:
        names[0] = "audio"
    if "text" in chosen:
        return names
    if width == 3 and audio in ([], [0]) and (is_ljspeech or _is_text_twice(rows)):
        return [names[0], "text", "normalized_text"]
    if width == 2 and (is_ljspeech or (audio in ([], [0]) and not all(row[1].strip().isdecimal() for row in rows))):
        return [names[0], "text"]
    raise UsageError(
        f"{listing.name} has {width} columns and no header: say which is which by number, "
        f"such as --column text={width}{' --column speaker=2' * (width > 2)} (--column text= for none)"
    )


def _is_text_twice(rows: list[list[str]]) -> bool:
    """Tells LJSpeech's `id|text|normalised text` from `path|speaker|text`: the two texts share words."""

    def words(text: str) -> set[str]:
        return set(re.findall(r"\w+", text.lower()))

    return 2 * sum(a == b or (" " in a and " " in b and bool(words(a) & words(b))) for _, a, b in rows) >= len(rows)
