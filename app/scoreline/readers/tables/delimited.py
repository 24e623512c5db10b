"""CSV and other delimited text, a block of lines at a time.

One call to pyarrow reads a block that has a row on every line. pyarrow cannot say which line a row came
from, so the standard library reads the other blocks: those with empty lines, cells of several lines
or faults.
"""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scoreline.readers.tables.arrow_types import as_dictionary
from scoreline.readers.tables.header import (
    REPEATED_HEADER,
    SAMPLE_ROWS,
    CsvError,
    Header,
    find_header,
    first_lines,
    records,
    refuse_rows_above,
    split_lines,
)
from scoreline.readers.tables.table import Block, Hints, OpenTable, file_error, fold
from scoreline.readers.tables.text import TextLines
from scoreline.settings import Limits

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
