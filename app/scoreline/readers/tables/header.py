"""Finds the header and the delimiter of delimited text."""

import csv
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from scoreline.readers.tables.table import CURL_HINT, file_error, fold

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 100
_HEADER_LINES = 20
csv.field_size_limit(2**24)


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]
    # The lines up to the end of the header.
    lines: int


def records(lines: Iterable[str], delimiter: str, strict: bool = False) -> "Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def find_header(start: bytes, expected: list[str]) -> Header:
    lines = [line.decode() for line in start.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]]
    if len(lines) == 1:
        raise file_error(f"The file has only one line, so no rows. {CURL_HINT}")
    wanted = {fold(name) for name in expected}
    candidates = [_best_line(lines, delimiter, wanted) for delimiter in _DELIMITERS]
    _, header = max(candidates, key=lambda candidate: candidate[0])
    return header


def _best_line(lines: list[str], delimiter: str, wanted: set[str]) -> tuple[tuple[int, ...], Header]:
    """The likeliest header under this delimiter, and how well it fits."""
    # Line by line: a stray quote in a title must not swallow the header.
    rows = [[cell.strip() for cell in next(records([line], delimiter), [])] for line in lines]
    widths = Counter(len(row) for row in rows if any(row))
    usual, often = max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))

    def fit(index: int) -> tuple[int, bool, bool, bool]:
        # Without known names, a header is the first line as wide as the rows, about as full, and next to one.
        row, below = rows[index], next(filter(any, rows[index + 1 :]), [])
        filled = sum(map(bool, row))
        known = len(wanted.intersection(map(fold, row)))
        return known, len(row) == usual, filled > 1 and 2 * filled >= usual, len(below) == usual

    place = max(range(len(rows)), key=fit)
    header, found = _header_from(lines, place, delimiter), fit(place)[0]
    # A name with a line break in it makes the header start higher up.
    for start in range(max(place - _HEADER_LINES, 0), place):
        if lines[start].count('"') % 2 and (longer := _header_from(lines, start, delimiter)).lines > place:
            known = len(wanted.intersection(map(fold, longer.names)))
            if known >= found and len(longer.names) == usual and '"' not in "".join(longer.names):
                header, found = longer, known
                break
    return (found, usual > 1, often, usual), header


def _header_from(lines: list[str], start: int, delimiter: str) -> Header:
    reader = records((f"{line}\n" for line in islice(lines, start, None)), delimiter)
    names = [cell.strip() for cell in next(reader, [])]
    return Header(delimiter, names, start + reader.line_num)


def refuse_rows_above(start: bytes, header: Header, column: int) -> None:
    """A title is skipped, but a line that looks like the rows below it must not vanish."""
    lines = start.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    rows = [next(records([line.decode()], header.delimiter), []) for line in lines]
    cells = [row[column].strip() if len(row) == len(header.names) else "" for row in rows]
    below = set(cells[header.lines :]) - {""}
    for number, cell in enumerate(cells[: header.lines - 1], 1):
        if cell in below and sum(map(bool, rows[number - 1])) > 1:
            raise file_error(
                f"this looks like a row, but the header is on line {header.lines}. Put it first.", number
            )
