"""Finds the header and the delimiter of delimited text."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from scoreline.core.progress import checkpoint
from scoreline.readers.tables.records import records
from scoreline.readers.tables.table import CURL_HINT, file_error, fold, numbered_names

DELIMITERS = ",;\t| "
_SAMPLE_LINES = 100
_HEADER_LINES = 20
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?")
_SAVETXT_NUMBER = re.compile(r"-?[0-9]\.[0-9]{18}e[+-][0-9]+")


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]
    # The lines up to the end of the header.
    lines: int


@dataclass(frozen=True, order=True)
class _Fit:
    """How well a delimiter suits the text. The fields are in order of importance."""

    known_names: float
    splits: bool
    usual_rows: int
    usual_width: int


def find_header(start: bytes, wanted: set[str], delimiters: str) -> Header:
    lines = [line.decode() for line in start.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]]
    if len(lines) == 1:
        raise file_error(f"The file has only one line, so no rows. {CURL_HINT}")
    candidates = [_best_line(lines, delimiter, wanted) for delimiter in delimiters.replace(" ", "")]
    fit, header = max(candidates, key=lambda candidate: candidate[0])
    # Spaces stand inside cells too, so they are the last resort.
    if " " in delimiters and not fit.known_names:
        spaced_fit, spaced = _best_line(lines, " ", wanted)
        if spaced_fit.known_names or (spaced_fit.splits and not fit.splits):
            header = spaced
    return _with_row_names(_as_numpy_means_it(header, wanted), lines)


def _cells(line: str, delimiter: str) -> list[str]:
    """Line by line: a stray quote in a title must not swallow the header."""
    checkpoint()
    return next(records([line], delimiter), [])


def _split(lines: list[str], delimiter: str) -> list[list[str]]:
    return [[cell.strip() for cell in _cells(line, delimiter)] for line in lines]


def _known(names: list[str], wanted: set[str]) -> float:
    """A name after a comment's mark counts half, so that a true header below the comment wins."""
    checkpoint()
    commented = any(name.startswith("# ") and fold(name[2:]) in wanted for name in names[:1])
    return len(wanted.intersection(map(fold, names))) + (0.5 if commented else 0)


def _best_line(lines: list[str], delimiter: str, wanted: set[str]) -> tuple[_Fit, Header]:
    """The likeliest header under this delimiter, and how well it fits."""
    rows = _split(lines, delimiter)
    widths = Counter(len(row) for row in rows if any(row))
    usual, often = max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))

    def fit(index: int) -> tuple[float, bool, bool, bool]:
        # Without known names, a header is the first line as wide as the rows, about as full, and next to one.
        row, below = rows[index], next(filter(any, rows[index + 1 :]), [])
        filled, width = sum(map(bool, row)), len(row)
        if delimiter == " " and row[:1] == ["#"]:
            width -= 1
        elif width == usual - 1 and _names_its_rows(lines[index:], width, delimiter):
            width += 1
        return _known(row, wanted), width == usual, filled > 1 and 2 * filled >= usual, len(below) == usual

    place = max(range(len(rows)), key=fit)
    header, found = _header_from(lines, place, delimiter), fit(place)[0]
    # A name with a line break in it makes the header start higher up.
    for start in range(max(place - _HEADER_LINES, 0), place):
        if lines[start].count('"') % 2 and (longer := _header_from(lines, start, delimiter)).lines > place:
            known = _known(longer.names, wanted)
            if known >= found and len(longer.names) == usual and '"' not in "".join(longer.names):
                header, found = longer, known
                break
    return _Fit(found, usual > 1, often, usual), header


def _header_from(lines: list[str], start: int, delimiter: str) -> Header:
    reader = records((f"{line}\n" for line in islice(lines, start, None)), delimiter)
    names = [cell.strip() for cell in next(reader, [])]
    return Header(delimiter, names, start + reader.line_num)


def _as_numpy_means_it(header: Header, wanted: set[str]) -> Header:
    """numpy.savetxt writes its header as a comment, or none at all."""
    first, *others = header.names or [""]
    if header.delimiter == " " and first == "#":
        return replace(header, names=others)
    if first.startswith("# ") and fold(first) not in wanted and fold(first[2:]) in wanted:
        return replace(header, names=[first[2:], *others])
    number = _NUMBER if header.delimiter == " " else _SAVETXT_NUMBER
    if all(map(number.fullmatch, [first, *others])) and not _known(header.names, wanted):
        return Header(header.delimiter, numbered_names(len(header.names)), header.lines - 1)
    return header


def _names_its_rows(lines: list[str], width: int, delimiter: str) -> bool:
    """R's write.table starts each row with a name of its own, which has no cell in the header, `lines[0]`."""
    below = [line for line in lines[1:] if line.strip()]
    rows = _split(below, delimiter)
    # Rows that merely end in a delimiter are as wide.
    if {len(row) for row in rows} != {width + 1} or not any(row[-1] for row in rows):
        return False
    names = [row[0] for row in rows]
    if all(line.startswith('"') for line in [lines[0], *below]):
        return len(set(names)) == len(names)
    # Unquoted, they are known only by counting up. After a comma, the extra cell may be decimals.
    counted = all(name.isdecimal() and len(name) < 19 for name in names) and len(names) > 2
    return delimiter != "," and counted and all(int(a) < int(b) for a, b in pairwise(names))


def _with_row_names(header: Header, lines: list[str]) -> Header:
    if header.lines and _names_its_rows(lines[header.lines - 1 :], len(header.names), header.delimiter):
        return replace(header, names=["", *header.names])
    return header


def refuse_rows_above(start: bytes, header: Header, column: int) -> None:
    """A title is skipped, but a line that looks like the rows below it must not vanish."""
    lines = start.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    rows = _split([line.decode() for line in lines], header.delimiter)
    cells = [row[column] if len(row) == len(header.names) else "" for row in rows]
    below = set(cells[header.lines :]) - {""}
    for number, cell in enumerate(cells[: max(header.lines - 1, 0)], 1):
        if cell in below and sum(map(bool, rows[number - 1])) > 1:
            raise file_error("this looks like a row, but the header is further down. Put it first.", number)
