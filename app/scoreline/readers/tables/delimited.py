"""CSV and its kin. pyarrow reads blocks with a row on every line; the standard library reads the rest."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scoreline.readers.tables.header import find_header, records, refuse_rows_above
from scoreline.readers.tables.table import Block, file_error, fold
from scoreline.readers.tables.text import TextLines


class DelimitedTable:
    unit = "line"

    def __init__(self, text: TextLines, expected: list[str]) -> None:
        self._text, self._start = text, text.peek()
        self._header = find_header(self._start, expected)
        self.names = self._header.names
        self._folded = sorted(map(fold, self.names))
        self.delimiter: str | None = self._header.delimiter
        # A delimiter at the end of the header names no column.
        self._width = max((index + 1 for index, name in enumerate(self.names) if name), default=0)
        for _ in range(self._header.lines):
            text.readline()

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        refuse_rows_above(self._start, self._header, chosen[0])
        while True:
            first = self._text.line
            if not (data := self._text.block()):
                return
            yield self._regular(data, first, chosen) or self._irregular(data, first, chosen)

    def _regular(self, data: bytes, first: int, chosen: list[int]) -> Block | None:
        delimiter, lines = self._header.delimiter, self._text.line - first
        if b'"' in data:
            last_line = data.rfind(b"\n", 0, -1) + 1
            open_quote = data.count(b'"') % 2 or data.count(b'"', last_line) % 2
            # pyarrow does not see a quote that follows a space.
            if open_quote or b' "' in data:
                return None
        # pyarrow would drop a byte-order mark that is part of a cell.
        if data.startswith(b"\xef\xbb\xbf"):
            return None
        names = [str(index) for index in range(len(self.names))]
        unnamed = names[self._width : self._width + 1]
        read = [*(names[index] for index in chosen), *unnamed]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(delimiter=delimiter),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, include_columns=read, column_types=dict.fromkeys(read, pa.string())
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != lines or any(pc.any(pc.not_equal(table[name], "")).as_py() for name in unnamed):
            return None
        cells = {index: table[names[index]].combine_chunks() for index in chosen}
        # Empty rows and repeated headers show in the truth, which has few distinct values.
        cells[chosen[0]] = cells[chosen[0]].dictionary_encode()
        truth, labels = self.names[chosen[0]], set(map(fold, cells[chosen[0]].dictionary.to_pylist()))
        # Classes often name columns, so a header in another order must show the truth's own name too.
        own_name = re.escape(truth.encode().lower()) + rb"(?!\w)"
        reordered = not labels.isdisjoint(self._folded) and re.search(own_name, data.lower())
        if reordered or not labels.isdisjoint({"", fold(truth)}):
            return None
        return Block(cells, range(first, first + lines))

    def _irregular(self, data: bytes, first: int, chosen: list[int]) -> Block:
        lines, seen = self._text.line - first, list[str]()

        def source() -> Iterator[str]:
            # A quoted cell may run past the end of the block.
            for line in chain(io.StringIO(data.decode(), newline="\n"), iter(self._text.readline, "")):
                seen.append(line)
                yield line

        reader = records(source(), self._header.delimiter)
        rows, numbers, spanning = [], [], {}
        while reader.line_num < lines:
            number = first + reader.line_num
            seen.clear()
            try:
                row = next(reader)
                if len(seen) > 1 or (row and row[-1].endswith("\n")) or seen[-1][-1] != "\n":
                    self._check_quotes(seen)
            except csv.Error:
                raise file_error("a quote opens here and is not closed properly.", number) from None
            if any(map(str.strip, row)):
                self._check_row(row, number)
                rows.append(row)
                numbers.append(number)
            if len(seen) > 1:
                spanning[number] = seen.copy()
        if spanning:
            self._refuse_swallowed_rows(spanning, chosen[0], {row[chosen[0]].strip() for row in rows})
        return Block(
            {index: pa.array([row[index] for row in rows], pa.string()) for index in chosen}, numbers
        )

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
