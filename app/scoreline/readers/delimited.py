"""CSV and other delimited text, a block of lines at a time.

One call to pyarrow reads a block that has a row on every line. pyarrow cannot say which line a row came
from, so the standard library reads the other blocks: those with empty lines, cells of several lines
or faults.
"""

import importlib.util
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice, pairwise
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scoreline.readers.arrow_types import as_dictionary
from scoreline.readers.table import (
    CURL_HINT,
    LONGEST_LINE,
    Block,
    Hints,
    OpenTable,
    TextLines,
    file_error,
    fold,
    numbered_names,
)
from scoreline.settings import Limits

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


ROOM_BYTES = 2**26
# A backslash before a quote, with any escaped backslashes before that.
_ESCAPES = re.compile(rb'\\(")|\\\\(?=\\*+")')
_LINES_TO_TRY = 50
_WEKA_NAMES = ["inst#", "actual", "predicted", "error"]
# In aligned text, a right answer has nothing under `error`.
_WEKA_NO_ERROR = re.compile(rb"^( *+[0-9]++ ++\S++ ++\S++) ++(?!\+ )", re.MULTILINE)
# The likeliest class has a star.
_WEKA_STAR = re.compile(rb"(?<=[,\t ])\*(?=[0-9])")
_WEKA_ALIGNED_SCORES = re.compile(rb"(?<= )[0-9.]++(?:,[0-9.]++)++")


class DelimitedTable(OpenTable):
    unit = "line"

    def __init__(self, text: TextLines, hints: Hints, limits: Limits) -> None:
        self._text, self._start, self._limits = text, first_lines(text.peek()), limits
        self._header, self._rewrite = _dialect_of(find_header(self._start, hints.wanted))
        # Whether a quote inside a cell is written \". None until a line shows it.
        self._backslashes: bool | None = True if self._header.delimiter == " " else None
        self._empty_lines = 0
        # Lines of nothing but white space, delimiters and empty quotes.
        mark = re.escape(self._header.delimiter)
        self._empty = re.compile(rf'(?:[\s{mark}]*\n|(?:(?:" *+")?{mark})*+" *+"\n)*+')
        self.names = self._header.names
        self._folded = sorted(map(fold, self.names))
        self._not_cells = pa.array(["", *self._folded, *map(str.lower, self.names)])
        self.delimiter = self._header.delimiter
        # A delimiter at the end of the header names no column.
        self._width = max((index + 1 for index, name in enumerate(self.names) if name), default=0)
        for _ in range(self._header.lines):
            text.readline()

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        sample = split_lines(self._start, self._header.delimiter)
        refuse_rows_above(sample, self._header.lines, chosen[0], range(1, SAMPLE_ROWS + 1), self.unit)
        while True:
            first = self._text.line
            if not (data := self._tidy(self._text.block())):
                return
            yield self._regular(data, first, chosen) or self._irregular(data, first, chosen)

    def _tidy(self, data: bytes) -> bytes:
        """The lines as standard CSV, which doubles a quote inside a cell. Spark and R write \\"."""
        if b"\\" in data and self._backslashes is not False:
            self._backslashes = self._backslashes or self._escapes_quotes(data)
            if self._backslashes:
                data = _doubled_quotes(data)
        return self._rewrite(data)

    def _escapes_quotes(self, data: bytes) -> bool | None:
        """The first line that is a row in only one of the two ways decides. "C:\\" is standard CSV."""
        for line in islice((line for line in data.split(b"\n") if b'\\"' in line), _LINES_TO_TRY):
            if (escaped := self._is_row(_doubled_quotes(line))) != self._is_row(line):
                return escaped
        return None

    def _is_row(self, line: bytes) -> bool:
        try:
            row = next(records([line.decode()], self._header.delimiter, strict=True))
        except CsvError:
            return False
        return len(row) >= self._width and not self._spills(row)

    def _regular(self, data: bytes, first: int, chosen: list[int]) -> Block | None:
        """None unless the block has one row on each line, and nothing that pyarrow would misread."""
        delimiter, lines = self._header.delimiter, self._text.line - first
        if b'"' in data:
            last_line = data.rfind(b"\n", 0, -1) + 1
            open_quote = data.count(b'"') % 2 or data.count(b'"', last_line) % 2
            if open_quote:
                return None
        # pyarrow neither sees a quote after padding, nor takes several spaces for one delimiter.
        if delimiter == " ":
            if data.startswith(b" ") or b"  " in data or b"\n " in data:
                return None
        elif b'"' in data and b' "' in data:
            return None
        # pyarrow would drop a byte-order mark that is part of a cell.
        if data.startswith(b"\xef\xbb\xbf"):
            return None
        names = [str(index) for index in range(len(self.names))]
        unnamed = names[self._width : self._width + 1]
        read = [*(names[index] for index in chosen), *unnamed]
        # For each column of plain text, pyarrow sets aside room for the whole block.
        kind = pa.string() if len(read) * len(data) < ROOM_BYTES else pa.dictionary(pa.int32(), pa.string())
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(delimiter=delimiter),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, include_columns=read, column_types=dict.fromkeys(read, kind)
                ),
            )
        except pa.ArrowInvalid:
            return None
        texts = {name: _one_array(table[name]).cast(pa.string()) for name in read}
        if len(table) != lines or any(pc.any(pc.not_equal(texts[name], "")).as_py() for name in unnamed):
            return None
        cells = {index: texts[names[index]] for index in chosen}
        # Empty rows and repeated headers show in any column. The first is often the truth, with few values.
        values = cells[chosen[0]]
        if len(values[:256].unique()) <= 128:
            cells[chosen[0]] = as_dictionary(values)
            values = cells[chosen[0]].dictionary
        if self._may_hold_other_lines(values, self.names[chosen[0]], data, [texts[names[i]] for i in chosen]):
            return None
        return Block(cells, range(first, first + lines))

    def _may_hold_other_lines(self, values: Any, name: str, data: bytes, columns: list[Any]) -> bool:
        values = pc.utf8_lower(pc.utf8_trim_whitespace(values))
        found = set(map(fold, values.filter(pc.is_in(values, self._not_cells)).unique().to_pylist()))
        if "" in found and "" not in self._folded:
            # A row that only lacks its truth is no empty row.
            blanks = (pc.or_(pc.equal(each, ""), pc.utf8_is_space(each)) for each in columns)
            if not pc.any(reduce(pc.and_, blanks)).as_py():
                found.remove("")
        if found & {"", fold(name)}:
            return True
        # Classes often name columns, so a header in another order must show this column's own name too.
        return bool(found and re.search(re.escape(name.encode().lower()) + rb"(?!\w)", data.lower()))

    def _irregular(self, data: bytes, first: int, chosen: list[int]) -> Block:
        """Reads row by row, keeping each row's line."""
        text, seen = data.decode(), list[str]()
        lines = io.StringIO(text, newline="\n")

        def source() -> Iterator[str]:
            # A quoted cell may run past the end of the block.
            while line := lines.readline() or self._tidy(self._text.readline().encode()).decode():
                seen.append(line)
                yield line

        reader = records(source(), self._header.delimiter)
        rows, numbers, spanning = [], [], {}
        number = first
        while lines.tell() < len(text):
            seen.clear()
            try:
                row = next(reader)
                # A quote left open would swallow the rows after it without a sign.
                may_be_open = (row and row[-1].endswith("\n")) or seen[-1][-1] != "\n"
                if len(seen) > 1 or (may_be_open and seen[0].count('"') % 2):
                    list(records(seen, self._header.delimiter, strict=True))
            except CsvError:
                raise file_error("a quote opens here and is not closed properly.", number) from None
            if len(seen) > 1:
                spanning[number] = seen.copy()
            if any(map(str.strip, row)):
                self._check_row(row, number)
                rows.append(row)
                numbers.append(number)
            else:
                # A spreadsheet may save a million empty rows, so all that follow are passed in one step.
                empty = self._empty.match(text, lines.tell())
                skipped = lines.read(len(empty[0])).count("\n") if empty else 0
                self._empty_lines += 1 + skipped
                number += skipped
            number += len(seen)
        self._limits.check("max_rows", self._empty_lines, (), "These are empty lines. Remove them.")
        if spanning:
            self._refuse_swallowed_rows(spanning, chosen[0], {row[chosen[0]].strip() for row in rows})
        return Block(
            {index: pa.array([row[index] for row in rows], pa.string()) for index in chosen}, numbers
        )

    def _refuse_swallowed_rows(self, spanning: dict[int, list[str]], truth: int, labels: set[str]) -> None:
        """Where free text is not quoted, two stray quotes make one cell of all the rows between them."""
        for number, lines in spanning.items():
            split = [line.split(self._header.delimiter) for line in lines if line.strip()]
            whole = all(self._width <= len(row) <= len(self.names) + 1 for row in split)
            if whole and any(row[truth].strip() in labels for row in split[1:]):
                message = (
                    f"a quote opens here and closes on line {number + len(lines) - 1}, but the lines up to "
                    "there look like rows. Quote each cell that holds a quote, or leave that column out."
                )
                raise file_error(message, number)

    def _check_row(self, row: list[str], number: int) -> None:
        if len(row) < self._width or self._spills(row):
            cause = "Is the row cut short?"
            if len(row) >= self._width:
                cause = "Quote cells that hold the delimiter, decimal commas too, and name every column."
            raise file_error(
                f"this row has {len(row)} cells and the header has {self._width}. {cause}", number
            )
        if len(row) > 1 and fold(row[-1]) in self._folded and sorted(map(fold, row)) == self._folded:
            raise file_error(REPEATED_HEADER, number)

    def _spills(self, row: list[str]) -> bool:
        """Whether cells under no name suggest that the row has shifted."""
        extra = row[self._width :]
        if len(row) != len(self.names):
            return any(map(str.strip, extra))
        # A spreadsheet that split 0,9 in two saves the 9 in a column of its own.
        return self.delimiter == "," and any(map(str.isdecimal, extra[:1]))


def _one_array(column: Any) -> Any:
    """`combine_chunks` would copy even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _doubled_quotes(lines: bytes) -> bytes:
    return _ESCAPES.sub(lambda found: b'""' if found[1] else b"\\", lines)


def _dialect_of(header: Header) -> tuple[Header, Callable[[bytes], bytes]]:
    """Weka's output is nearly delimited text. Returns the header as it is meant, and a repair for lines."""
    if header.delimiter == " " and header.names[:4] == _WEKA_NAMES:
        return header, _aligned_weka
    if header.names[:5] == [*_WEKA_NAMES, "distribution"]:
        # Only the first class's scores have a name. The others become distribution_2 and so on.
        others = [name or f"distribution_{number}" for number, name in enumerate(header.names[5:], 2)]
        return replace(header, names=[*header.names[:5], *others]), _without_stars
    return header, bytes


def _without_stars(lines: bytes) -> bytes:
    return _WEKA_STAR.sub(b"", lines)


def _aligned_weka(lines: bytes) -> bytes:
    return _WEKA_ALIGNED_SCORES.sub(rb"[\g<0>]", _WEKA_NO_ERROR.sub(rb"\1 - ", _without_stars(lines)))
