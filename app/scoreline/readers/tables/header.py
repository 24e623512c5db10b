"""Finds the header among a table's first rows, and the delimiter of delimited text.

CSV libraries that guess these drop rows silently when they guess wrong. Here a line above the header is
skipped only if it does not look like a row.
"""

import importlib.util
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from types import ModuleType
from typing import TYPE_CHECKING

from scoreline.readers.tables.table import CURL_HINT, file_error, fold, numbered_names
from scoreline.readers.tables.text import LONGEST_LINE

if TYPE_CHECKING:
    from _csv import Reader

SAMPLE_ROWS = 100
REPEATED_HEADER = "the header is repeated here. Remove it, or score the files side by side."
_DELIMITERS = ",;\t|"
_HEADER_LINES = 20
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:[.,][0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?%?")


def _own_csv() -> ModuleType:
    """The limit on a cell's length belongs to the module. A second instance leaves the caller's as it is."""
    spec = importlib.util.find_spec("_csv")
    if spec is None or spec.loader is None:
        raise ImportError("This Python has no _csv module")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(LONGEST_LINE)
    return module


_csv = _own_csv()
CsvError: type[Exception] = _csv.Error


def records(lines: Iterable[str], delimiter: str, strict: bool = False) -> "Reader":
    reader: Reader = _csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    return reader


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]
    # The lines up to the end of the header.
    lines: int


def first_lines(start: bytes) -> list[str]:
    return [line.decode() for line in start.split(b"\n", SAMPLE_ROWS)[:SAMPLE_ROWS]]


def find_header(lines: list[str], wanted: set[str]) -> Header:
    if len(lines) == 1:
        raise file_error(f"The file has only one line, so no rows. {CURL_HINT}")
    fits = (_best_line(lines, each, wanted) for each in _DELIMITERS)
    (known, splits, *_), header = max(fits, key=lambda found: found[0])
    # Spaces stand inside cells too, so they are the last resort.
    if not known:
        (spaces_know, spaces_split, *_), spaced = _best_line(lines, " ", wanted)
        if spaces_know or (spaces_split and not splits):
            header = spaced
    names = header.names
    # numpy.savetxt writes its header as a comment.
    if header.delimiter == " " and names[:1] == ["#"]:
        names = names[1:]
    elif names and fold(names[0]) not in wanted and _known(names[:1], wanted):
        names = [names[0][2:], *names[1:]]
    if header.lines and _names_its_rows(lines[header.lines - 1 :], len(names), header.delimiter):
        names = ["", *names]
    return replace(header, names=names)


def split_lines(lines: list[str], delimiter: str) -> list[list[str]]:
    """Splits each line by itself, since a stray quote in a title must not swallow the header."""
    return [[cell.strip() for cell in next(records([line], delimiter), [])] for line in lines]


def _known(names: list[str], wanted: set[str]) -> float:
    """A name after a comment's mark counts half, so that a true header below the comment wins."""
    commented = any(name.startswith("# ") and fold(name[2:]) in wanted for name in names[:1])
    return len(wanted.intersection(map(fold, names))) + (0.5 if commented else 0)


def header_among(rows: list[list[str]], wanted: set[str], widths: Sequence[int] = ()) -> tuple[int, bool]:
    """The index of the header, and True. For a table without one, the index of its first row, and False.

    `widths` says how many columns each row would name, where that is not its number of cells.
    """
    usual = _usual_width(rows)[0]
    # Rows may end in a delimiter that the header lacks.
    narrowest = max((_filled_width(row) for row in rows if len(row) == usual), default=0)

    def fit(index: int) -> tuple[float, bool, bool, bool]:
        # Without known names, a header is the first line as wide as the rows, about as full, and next to one.
        row, below = rows[index], next(filter(any, rows[index + 1 :]), [])
        filled, width = sum(map(bool, row)), widths[index] if widths else len(row)
        full = filled > 1 and 2 * filled >= narrowest
        return _known(row, wanted), narrowest <= width <= usual, full, len(below) == usual

    place = max(range(len(rows)), key=fit)
    if _known(rows[place], wanted) or not _looks_like_data(rows[place], rows[place + 1 :]):
        return place, True
    above = [index for index in range(place) if any(rows[index])]
    # A line as wide as the rows may be one that has empty cells, so it is not skipped as a title.
    if as_wide := [index for index in above if len(rows[index]) == usual]:
        return as_wide[0], not _looks_like_data(rows[as_wide[0]], rows[place:])
    # A header of another width stands right above its rows. Reading them then tells what is wrong.
    if above and sum(map(bool, rows[above[-1]])) > 1:
        return above[-1], True
    return place, False


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The most common number of cells, and how many rows have it."""
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _filled_width(row: list[str]) -> int:
    return max((place for place, cell in enumerate(row, 1) if cell), default=0)


def _looks_like_data(row: list[str], below: list[list[str]]) -> bool:
    """Whether more cells are like those below them than unlike, and no word stands above numbers."""
    below, alike = [each for each in below if len(each) == len(row) and any(each)], 0
    if not below:
        return any(row) and all(map(_NUMBER.fullmatch, row))
    # pandas calls unnamed columns 0, 1, 2.
    counts_up = row == [str(number) for number in range(len(row))]
    for place, (cell, column) in enumerate(zip(row, zip(*below, strict=True), strict=True)):
        others = set(column) - {"", cell}
        if not others or not all(map(_NUMBER.fullmatch, others)):
            if cell and cell in column:
                alike += not counts_up
            elif cell and 5 * len(others) <= len(column):
                # A new word above a few that keep recurring is probably their name.
                alike -= 1
        elif not cell and place:
            # An empty first cell is no such gap in the data: it is how pandas heads its index.
            continue
        elif not _NUMBER.fullmatch(cell):
            return False
        elif cell in column or cell.isdecimal() == all(map(str.isdecimal, others)):
            alike += 1
        elif counts_up:
            return False
    return alike > 0 or (counts_up and row in below)


def _best_line(lines: list[str], delimiter: str, wanted: set[str]) -> tuple[tuple[float, ...], Header]:
    """The likeliest header under this delimiter, and measures of its fit in order of importance."""
    rows = split_lines(lines, delimiter)
    usual, often = _usual_width(rows)
    # Where another delimiter splits the rows as evenly, the commas are decimal marks.
    evenness = usual > 1, often, delimiter != ",", usual

    def width(index: int, row: list[str]) -> int:
        if delimiter == " " and row[:1] == ["#"]:
            return len(row) - 1
        return len(row) + (len(row) == usual - 1 and _names_its_rows(lines[index:], len(row), delimiter))

    place, has_header = header_among(rows, wanted, [width(*each) for each in enumerate(rows)])
    if not has_header:
        return (0, *evenness), Header(delimiter, numbered_names(len(rows[place])), place)
    header, found = _header_from(lines, place, delimiter), _known(rows[place], wanted)
    # A name with a line break in it makes the header start higher up.
    for start in range(max(place - _HEADER_LINES, 0), place):
        if lines[start].count('"') % 2 and (longer := _header_from(lines, start, delimiter)).lines > place:
            known = _known(longer.names, wanted)
            if known >= found and len(longer.names) == usual and '"' not in "".join(longer.names):
                header, found = longer, known
                break
    return (found, *evenness), header


def _header_from(lines: list[str], start: int, delimiter: str) -> Header:
    reader = records((f"{line}\n" for line in islice(lines, start, None)), delimiter)
    names = [cell.strip() for cell in next(reader, [])]
    return Header(delimiter, names, start + reader.line_num)


def _names_its_rows(lines: list[str], width: int, delimiter: str) -> bool:
    """R's write.table starts each row with a name of its own, which has no cell in the header, `lines[0]`."""
    below = [line for line in lines[1:] if line.strip()]
    rows = split_lines(below, delimiter)
    # Rows that merely end in a delimiter are as wide.
    if {len(row) for row in rows} != {width + 1} or not any(row[-1] for row in rows):
        return False
    names = [row[0] for row in rows]
    if all(line.startswith('"') for line in [lines[0], *below]):
        return len(set(names)) == len(names)
    # Unquoted, they are known only by counting up. After a comma, the extra cell may be decimals.
    counted = all(name.isdecimal() and len(name) < 19 for name in names) and len(names) > 2
    return delimiter != "," and counted and all(int(a) < int(b) for a, b in pairwise(names))


def refuse_rows_above(
    rows: list[list[str]], skipped: int, column: int, numbers: Sequence[int], unit: str
) -> None:
    """A title is skipped, but a line that looks like the rows below it must not vanish.

    The first `skipped` rows are the header and what stands above it. `numbers` are the rows' own.
    """
    width = _usual_width(rows[skipped:])[0]
    cells = [row[column] if len(row) == width > column else "" for row in rows]
    below = set(cells[skipped:]) - {""}
    for index, cell in enumerate(cells[: max(skipped - 1, 0)]):
        if cell in below and sum(map(bool, rows[index])) > 1:
            message = "this looks like a row, but the header is further down. Put it first."
            raise file_error(message, numbers[index], unit)
