"""CSV and its kin. pyarrow reads blocks with a row on every line; the standard library reads the rest."""

import io
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scoreline.core.progress import checkpoint
from scoreline.readers.tables.dialects import dialect_of
from scoreline.readers.tables.header import DELIMITERS, find_header, refuse_rows_above
from scoreline.readers.tables.records import CsvError, records
from scoreline.readers.tables.table import Block, Hints, file_error, fold
from scoreline.readers.tables.text import TextLines
from scoreline.settings import Limits

ROOM_BYTES = 2**26


class DelimitedTable:
    unit = "line"

    def __init__(self, text: TextLines, hints: Hints, limits: Limits, delimiters: str = DELIMITERS) -> None:
        self._text, self._start, self._limits = text, text.peek(), limits
        self._header, self._tidy = dialect_of(find_header(self._start, hints.wanted, delimiters))
        self._empty_lines = 0
        # Lines of nothing but white space, delimiters and empty quotes.
        mark = re.escape(self._header.delimiter)
        self._empty = re.compile(rf'(?:[\s{mark}]*\n|(?:(?:" *+")?{mark})*+" *+"\n)*+')
        self.names = self._header.names
        self._folded = sorted(map(fold, self.names))
        self._not_cells = pa.array(["", *self._folded, *map(str.lower, self.names)])
        self.delimiter: str | None = self._header.delimiter
        # A delimiter at the end of the header names no column.
        self._width = max((index + 1 for index, name in enumerate(self.names) if name), default=0)
        for _ in range(self._header.lines):
            text.readline()

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        refuse_rows_above(self._start, self._header, chosen[0])
        while True:
            first = self._text.line
            if not (data := self._tidy(self._text.block())):
                return
            yield self._regular(data, first, chosen) or self._irregular(data, first, chosen)

    def _regular(self, data: bytes, first: int, chosen: list[int]) -> Block | None:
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
        texts = {}
        for name in read:
            checkpoint()
            texts[name] = table[name].combine_chunks().cast(pa.string())
        if len(table) != lines or any(pc.any(pc.not_equal(texts[name], "")).as_py() for name in unnamed):
            return None
        cells = {index: texts[names[index]] for index in chosen}
        # Empty rows and repeated headers show in any column. The first is often the truth, with few values.
        values = cells[chosen[0]]
        if len(values[:256].unique()) <= 128:
            cells[chosen[0]] = values.dictionary_encode()
            values = cells[chosen[0]].dictionary
        if self._may_hold_other_lines(values, self.names[chosen[0]], data):
            return None
        return Block(cells, range(first, first + lines))

    def _may_hold_other_lines(self, values: Any, name: str, data: bytes) -> bool:
        values = pc.utf8_lower(pc.utf8_trim_whitespace(values))
        found = set(map(fold, values.filter(pc.is_in(values, self._not_cells)).unique().to_pylist()))
        if found & {"", fold(name)}:
            return True
        # Classes often name columns, so a header in another order must show this column's own name too.
        return bool(found and re.search(re.escape(name.encode().lower()) + rb"(?!\w)", data.lower()))

    def _irregular(self, data: bytes, first: int, chosen: list[int]) -> Block:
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
                if len(seen) > 1 or (row and row[-1].endswith("\n")) or seen[-1][-1] != "\n":
                    self._check_quotes(seen)
            except CsvError:
                raise file_error("a quote opens here and is not closed properly.", number) from None
            if len(seen) > 1:
                spanning[number] = seen.copy()
            if any(map(str.strip, row)):
                self._check_row(row, number)
                rows.append(row)
                numbers.append(number)
            else:
                number += self._skip_empty_lines(text, lines)
            number += len(seen)
        self._limits.check("max_rows", self._empty_lines, (), "These are empty lines. Remove them.")
        checkpoint()
        if spanning:
            self._refuse_swallowed_rows(spanning, chosen[0], {row[chosen[0]].strip() for row in rows})
        return Block(
            {index: pa.array([row[index] for row in rows], pa.string()) for index in chosen}, numbers
        )

    def _skip_empty_lines(self, text: str, lines: io.StringIO) -> int:
        """Passes all that follow an empty one in a single step, and returns how many."""
        empty = self._empty.match(text, lines.tell())
        skipped = lines.read(len(empty[0])).count("\n") if empty else 0
        self._empty_lines += 1 + skipped
        return skipped

    def _check_quotes(self, lines: list[str]) -> None:
        """A quote left open would swallow the rows after it without a sign."""
        if len(lines) > 1 or lines[0].count('"') % 2:
            list(records(lines, self._header.delimiter, strict=True))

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
            raise file_error(
                "the header is repeated here. Remove it, or score the files side by side.", number
            )

    def _spills(self, row: list[str]) -> bool:
        """Whether cells under no name suggest that the row has shifted."""
        extra = row[self._width :]
        if len(row) != len(self.names):
            return any(map(str.strip, extra))
        # A spreadsheet that split 0,9 in two saves the 9 in a column of its own.
        return self.delimiter == "," and any(map(str.isdecimal, extra[:1]))
