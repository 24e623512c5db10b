"""CSV and other delimited text: finds the delimiter and the header, and reads a block of lines at a time.

CSV libraries that guess the header drop rows silently when they guess wrong. Here a line above the header is
skipped only if it does not look like a row.

One call to pyarrow reads a block that has a row on every line. pyarrow cannot say which line a row came
from, so the standard library reads the other blocks: those with empty lines, cells of several lines
or faults.
"""

import codecs
import importlib.util
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from scoreline.readers.arrow_types import as_dictionary, cast, pc
from scoreline.readers.json_reader import count
from scoreline.readers.table import (
    CURL_HINT,
    LONGEST_LINE,
    Block,
    Hints,
    OpenTable,
    file_error,
    fold,
    numbered_names,
    whole_lines,
)
from scoreline.settings import Limits

SAMPLE_ROWS = 100
REPEATED_HEADER = "the header is repeated here. Remove it, or score the files side by side."
_DELIMITERS = ",;\t|"
_HEADER_LINES = 20
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:[.,][0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?%?")
_OPEN_QUOTE = "a quote opens here and is not closed properly."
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


def _own_csv() -> Any:
    """The limit on a cell's length belongs to the module. A second instance leaves the caller's as it is."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(LONGEST_LINE)
    return module


_csv = _own_csv()


def _records(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    return _csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


class _Header(NamedTuple):
    delimiter: str
    names: list[str]
    # The lines up to the end of the header.
    lines: int


def _find_header(lines: list[str], wanted: set[str]) -> _Header:
    if len(lines) == 1:
        raise file_error(f"The file has only one line, so no rows. {CURL_HINT}")
    # The comma and the semicolon are always tried, since one of them must serve a table of one column.
    likely = (each for each in _DELIMITERS if each in ",;" or any(each in line for line in lines))
    fits = (_best_line(lines, each, wanted) for each in likely)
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
    return header._replace(names=names)


def _split_lines(lines: list[str], delimiter: str) -> list[list[str]]:
    """Splits each line by itself, since a stray quote in a title must not swallow the header."""
    return [[cell.strip() for cell in next(_records([line], delimiter), [])] for line in lines]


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


def _best_line(lines: list[str], delimiter: str, wanted: set[str]) -> tuple[tuple[float, ...], _Header]:
    """The likeliest header under this delimiter, and measures of its fit in order of importance."""
    rows = _split_lines(lines, delimiter)
    usual, often = _usual_width(rows)
    # Where another delimiter splits the rows as evenly, the commas are decimal marks.
    evenness = usual > 1, often, delimiter != ",", usual

    def width(index: int, row: list[str]) -> int:
        if delimiter == " " and row[:1] == ["#"]:
            return len(row) - 1
        return len(row) + (len(row) == usual - 1 and _names_its_rows(lines[index:], len(row), delimiter))

    place, has_header = header_among(rows, wanted, [width(*each) for each in enumerate(rows)])
    if not has_header:
        return (0, *evenness), _Header(delimiter, numbered_names(len(rows[place])), place)
    header, found = _header_from(lines, place, delimiter), _known(rows[place], wanted)
    # A name with a line break in it makes the header start higher up.
    for start in range(max(place - _HEADER_LINES, 0), place):
        if lines[start].count('"') % 2 and (longer := _header_from(lines, start, delimiter)).lines > place:
            known = _known(longer.names, wanted)
            if known >= found and len(longer.names) == usual and '"' not in "".join(longer.names):
                header, found = longer, known
                break
    return (found, *evenness), header


def _header_from(lines: list[str], start: int, delimiter: str) -> _Header:
    reader = _records((f"{line}\n" for line in islice(lines, start, None)), delimiter)
    names = [cell.strip() for cell in next(reader, [])]
    return _Header(delimiter, names, start + reader.line_num)


def _names_its_rows(lines: list[str], width: int, delimiter: str) -> bool:
    """R's write.table starts each row with a name of its own, which has no cell in the header, `lines[0]`."""
    below = [line for line in lines[1:] if line.strip()]
    rows = _split_lines(below, delimiter)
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


class DelimitedTable(OpenTable):
    unit = "line"
    delimiter: str

    def __init__(self, pieces: Iterable[bytes], hints: Hints, limits: Limits) -> None:
        text = whole_lines(pieces)
        data, lines = next(text)
        self._start = [line.decode() for line in data.split(b"\n", SAMPLE_ROWS)[:SAMPLE_ROWS]]
        self.delimiter, names, self._skipped = _find_header(self._start, hints.wanted)
        self.names, self._rewrite = _as_weka_means(self.delimiter, names)
        below_header = b"".join(data.split(b"\n", self._skipped)[self._skipped :])
        self._text = chain(iter([(below_header, lines[self._skipped :])]), text)
        # Whether a quote inside a cell is written \". None until a line shows it.
        self._backslashes: bool | None = True if self.delimiter == " " else None
        self._limits, self._empty_lines = limits, 0
        self._folded = sorted(map(fold, self.names))
        # A delimiter at the end of the header names no column.
        self._width = _filled_width(self.names)

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        sample = _split_lines(self._start, self.delimiter)
        refuse_rows_above(sample, self._skipped, chosen[0], range(1, SAMPLE_ROWS + 1), self.unit)
        # The lines of a row whose quoted cell runs past the end of its block.
        unfinished: list[str] = []
        for data, lines in self._text:
            data = self._tidy(data)
            if unfinished or (block := self._regular(data, lines, chosen)) is None:
                text, first = "".join(unfinished) + data.decode(), lines.start - len(unfinished)
                block, unfinished = self._irregular(text, first, chosen)
            if sum(map(len, unfinished)) > LONGEST_LINE:
                break
            if block.lines:
                yield block
        if unfinished:
            raise file_error(_OPEN_QUOTE, lines.stop - len(unfinished))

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
            return self._fits(next(_records([line.decode()], self.delimiter, strict=True)))
        except _csv.Error:
            return False

    def _fits(self, row: list[str]) -> bool:
        """Whether the row has a cell for each name, and none under no name to suggest that it has shifted."""
        extra = row[self._width :]
        if len(row) != len(self.names):
            return len(row) >= self._width and not any(map(str.strip, extra))
        # A spreadsheet that split 0,9 in two saves the 9 in a column of its own.
        return self.delimiter != "," or not any(map(str.isdecimal, extra[:1]))

    def _regular(self, data: bytes, lines: range, chosen: list[int]) -> Block | None:
        """None unless the block has one row on each line, and nothing that pyarrow would misread."""
        # pyarrow does not notice an open quote, and does not see one after padding.
        if b'"' in data:
            left_open = count(data, b'"') % 2 or data.count(b'"', data.rfind(b"\n", 0, -1) + 1) % 2
            if left_open or (self.delimiter != " " and b' "' in data):
                return None
        # It takes each space for a delimiter, and drops a byte-order mark that is part of a cell.
        padded = self.delimiter == " " and (data.startswith(b" ") or b"  " in data or b"\n " in data)
        if padded or data.startswith(codecs.BOM_UTF8):
            return None
        names = [str(index) for index in range(len(self.names))]
        read = [*(names[index] for index in chosen), *names[self._width : self._width + 1]]
        # For each column of plain text, pyarrow sets aside room for the whole block.
        kind = pa.string() if len(read) * len(data) < ROOM_BYTES else pa.dictionary(pa.int32(), pa.string())
        try:
            (batch,) = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, include_columns=read, column_types=dict.fromkeys(read, kind)
                ),
            ).to_batches()
        except ValueError:
            return None
        texts = [cast(column, pa.string()) for column in batch.columns]
        texts, unnamed = texts[: len(chosen)], texts[len(chosen) :]
        if len(batch) != len(lines) or any(pc.not_equal(each, "").true_count for each in unnamed):
            return None
        # Empty rows and repeated headers show in any column. The first is often the truth, with few values.
        first = as_dictionary(texts[0]) if len(set(texts[0][:256].to_pylist())) <= 128 else texts[0]
        if self._may_hold_other_lines(
            getattr(first, "dictionary", first), self.names[chosen[0]], data, texts
        ):
            return None
        return Block(dict(zip(chosen, [first, *texts[1:]], strict=True)), lines)

    def _may_hold_other_lines(self, values: Any, name: str, data: bytes, columns: list[Any]) -> bool:
        """Whether some of these values of the column `name` may be from an empty row or a header."""
        suspects = {"", *self._folded, *map(str.lower, self.names)}
        if len(values) > 256:
            values = pc.utf8_lower(pc.utf8_trim_whitespace(values))
            values = values.filter(pc.is_in(values, pa.array(suspects))).unique()
        found = suspects.intersection(map(fold, values.to_pylist()))
        # A row that only lacks its truth is no empty row. The last column mostly shows that by itself.
        blanks = map(_blanks, columns[::-1])
        if fold(name) in found or ("" in found and all(x.true_count for x in accumulate(blanks, pc.and_))):
            return True
        if "" not in self._folded:
            found.discard("")
        # Classes often name columns, so a header in another order must show this column's own name too.
        return bool(found and re.search(re.escape(name.encode().lower()) + rb"(?!\w)", data.lower()))

    def _irregular(self, text: str, number: int, chosen: list[int]) -> tuple[Block, list[str]]:
        """Reads row by row, from the line `number`. Also returns the lines of a row that is unfinished."""
        lines, seen = io.StringIO(text, newline="\n"), list[str]()
        mark = re.escape(self.delimiter)
        # Lines of nothing but white space, delimiters and empty quotes.
        empty = re.compile(rf'(?:[\s{mark}]*\n|(?:(?:" *+")?{mark})*+" *+"\n)*+')

        def source() -> Iterator[str]:
            for line in lines:
                seen.append(line)
                yield line
            # The reader asks for more without having given a row only while a quote is open.
            seen.append("")

        rows, numbers, spanning = [], [], {}
        try:
            for row in _records(source(), self.delimiter):
                if not seen[-1]:
                    break
                if len(seen) > 1:
                    # Read leniently, a stray quote would swallow the rows up to the next without a sign.
                    list(_records(seen, self.delimiter, strict=True))
                    spanning[number] = seen.copy()
                if any(map(str.strip, row)):
                    self._check_row(row, number)
                    rows.append(row)
                    numbers.append(number)
                else:
                    # A spreadsheet may save a million empty rows, so all that follow are passed in one step.
                    skipped = lines.read(len(empty.match(text, lines.tell())[0])).count("\n")  # type: ignore[index]
                    self._empty_lines += 1 + skipped
                    number += skipped
                number += len(seen)
                seen.clear()
        except _csv.Error:
            raise file_error(_OPEN_QUOTE, number) from None
        self._limits.check("max_rows", self._empty_lines, (), "These are empty lines. Remove them.")
        if spanning:
            self._refuse_swallowed_rows(spanning, chosen[0], {row[chosen[0]].strip() for row in rows})
        cells = {index: pa.array([row[index] for row in rows], pa.string()) for index in chosen}
        return Block(cells, numbers), seen[:-1]

    def _refuse_swallowed_rows(self, spanning: dict[int, list[str]], truth: int, labels: set[str]) -> None:
        """Where free text is not quoted, two stray quotes make one cell of all the rows between them."""
        for number, lines in spanning.items():
            split = [line.split(self.delimiter) for line in lines if line.strip()]
            whole = all(self._width <= len(row) <= len(self.names) + 1 for row in split)
            if whole and any(row[truth].strip() in labels for row in split[1:]):
                message = (
                    f"a quote opens here and closes on line {number + len(lines) - 1}, but the lines up to "
                    "there look like rows. Quote each cell that holds a quote, or leave that column out."
                )
                raise file_error(message, number)

    def _check_row(self, row: list[str], number: int) -> None:
        if not self._fits(row):
            cause = "Is the row cut short?"
            if len(row) >= self._width:
                cause = "Quote cells that hold the delimiter, decimal commas too, and name every column."
            raise file_error(
                f"this row has {len(row)} cells and the header has {self._width}. {cause}", number
            )
        if len(row) > 1 and fold(row[-1]) in self._folded and sorted(map(fold, row)) == self._folded:
            raise file_error(REPEATED_HEADER, number)


def _blanks(cells: Any) -> Any:
    """Which cells are empty or all white space. Asking each cell about white space is slow."""
    # As signed bytes, white space is at most 32, whether it is ASCII or not.
    may_have_space = np.frombuffer(cells.buffers()[2] or b"", np.int8).min(initial=127) <= ord(" ")
    empty = pc.equal(pc.binary_length(cells), 0)
    return pc.or_(empty, pc.utf8_is_space(cells)) if may_have_space else empty


def _doubled_quotes(lines: bytes) -> bytes:
    return _ESCAPES.sub(lambda found: b'""' if found[1] else b"\\", lines)


def _as_weka_means(delimiter: str, names: list[str]) -> tuple[list[str], Callable[[bytes], bytes]]:
    """Weka's output is nearly delimited text. Returns the names as they are meant, and a repair for lines."""
    if delimiter == " " and names[:4] == _WEKA_NAMES:
        return names, _aligned_weka
    if names[:5] == [*_WEKA_NAMES, "distribution"]:
        # Only the first class's scores have a name. The others become distribution_2 and so on.
        others = [name or f"distribution_{number}" for number, name in enumerate(names[5:], 2)]
        return [*names[:5], *others], _without_stars
    return names, bytes


def _without_stars(lines: bytes) -> bytes:
    return _WEKA_STAR.sub(b"", lines)


def _aligned_weka(lines: bytes) -> bytes:
    return _WEKA_ALIGNED_SCORES.sub(rb"[\g<0>]", _WEKA_NO_ERROR.sub(rb"\1 - ", _without_stars(lines)))
