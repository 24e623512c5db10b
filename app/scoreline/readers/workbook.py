"""An Excel workbook (.xlsx), read from its XML with the standard library. Each cell keeps its type.

The libraries for this either hold a sheet as a full rectangle, so that one stray cell at T1048576 takes
700 MB, or take three times as long and must read it twice to tell which formulas have no value.
"""

import datetime
import math
import posixpath
import re
import zipfile
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import IO, Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from scoreline.errors import InputError, Place, listing, quote
from scoreline.readers.arrow_types import from_values, json_value
from scoreline.readers.delimited import REPEATED_HEADER, SAMPLE_ROWS, header_among, refuse_rows_above
from scoreline.readers.table import (
    TOO_LARGE,
    Block,
    Hints,
    OpenTable,
    empty_file,
    file_error,
    fold,
    numbered_names,
)
from scoreline.settings import Limits

_DAMAGE = zipfile.BadZipFile, zlib.error, SyntaxError, EOFError, OSError, RuntimeError, LookupError
_WORKBOOK = "xl/workbook.xml"
_TRUE = ("1", "true")
_RANGE = re.compile(r"([A-Z]+)([0-9]+):([A-Z]+)([0-9]+)")
# XML cannot hold every character, so a carriage return is written as _x000D_.
_ESCAPE = re.compile(r"_x(00[0-9A-Fa-f]{2})_")
# The number formats for times that are built in, and so have no code in the file.
_BUILT_IN_TIMES = {str(number): "d" for number in (*range(14, 23), *range(27, 37), 45, 47, *range(50, 59))}
_BUILT_IN_TIMES["46"] = "[h]"
# The parts of a number format that do not show the number: quoted or escaped text, colours and conditions.
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]')
# What a cell holds if its formula has no value.
_UNCALCULATED = object()


@cache
def _column_number(letters: str) -> int:
    if not re.fullmatch("[A-Za-z]{1,3}", letters):
        raise ValueError("Not a column's letters")
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(letters.upper()[::-1]))


def _area(reference: str) -> tuple[range, range]:
    """The rows and the columns of a range such as B2:C5. A single cell counts as no range."""
    if (found := _RANGE.fullmatch(reference.replace("$", ""))) is None:
        return range(0), range(0)
    left, top, right, bottom = found.groups()
    return range(int(top), int(bottom) + 1), range(_column_number(left), _column_number(right) + 1)


def _text_in(item: Element) -> str:
    """Formatted text comes in runs. A phonetic guide (rPh) is no part of the text."""
    parts = (part if len(part) else [part] for part in item if part.tag.endswith(("}t", "}r")))
    return _unescaped("".join(each.text or "" for part in parts for each in part if each.tag.endswith("}t")))


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text) if "_x" in text else text


class _Workbook:
    """What the sheets of a workbook share."""

    def __init__(self, archive: zipfile.ZipFile, limits: Limits) -> None:
        self._archive, self._limits, self._size = archive, limits, 0
        self._parts = {part.filename.lower().replace("\\", "/"): part for part in archive.infolist()}
        if _WORKBOOK not in self._parts:
            raise file_error("This zip archive is not an Excel workbook (.xlsx). Send the file in it.")
        # A zip archive is read from its end, so any that came before it would be left out unnoticed.
        if min(part.header_offset for part in self._parts.values()):
            raise file_error("This is several workbooks joined end to end. Give them as separate files.")
        book, paths = self.tree(_WORKBOOK), self.related(_WORKBOOK, "worksheet")
        # Each sheet's path by its name. Sheets that hold only a chart have no path here.
        self.sheets: dict[str, str] = {}
        self.visible = []
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            if path := next((paths.get(id_) for key, id_ in sheet.items() if key.endswith("}id")), None):
                self.sheets[sheet.attrib["name"]] = path
                if sheet.get("state", "visible") == "visible":
                    self.visible.append(sheet.attrib["name"])
        self._from_1904 = any(each.get("date1904") in _TRUE for each in book.iterfind("{*}workbookPr"))
        # Programs that cannot calculate ask Excel to do so when it opens the file.
        self.awaits_calculation = any(
            each.get("fullCalcOnLoad") in _TRUE for each in book.iterfind("{*}calcPr")
        )
        self._texts = [_text_in(item) for item in self.elements("xl/sharedstrings.xml", "}si")]
        self._time_formats = self._styles_of_times()

    def _count(self, size: int) -> None:
        self._size += size
        self._limits.check("max_parquet_bytes", self._size, (), TOO_LARGE)

    def _open(self, path: str) -> IO[bytes]:
        part = self._parts[path.lower()]
        self._count(part.file_size)
        return self._archive.open(part)

    def tree(self, path: str) -> Element:
        """A small part as a whole. One that is absent has no elements."""
        return ElementTree.parse(self._open(path)).getroot() if path.lower() in self._parts else Element("")

    def elements(self, path: str, *tags: str) -> Iterator[Element]:
        """A large part's elements whose tags end so. Each is freed when the next is asked for."""
        for _, element in ElementTree.iterparse(self._open(path)) if path.lower() in self._parts else ():
            if element.tag.endswith(tags):
                yield element
                element.clear()

    def related(self, path: str, kind: str) -> dict[str, str]:
        """The paths of the parts of one kind that a part refers to, by the ids that it uses for them."""
        folder, name = posixpath.split(path)
        return {
            link.attrib["Id"]: posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/")
            for link in self.tree(f"{folder}/_rels/{name}.rels")
            if link.attrib["Type"].endswith(f"/{kind}")
        }

    def _styles_of_times(self) -> dict[str, str]:
        """A time is stored as a number of days. Only its style's number format shows that it is one."""
        styles = self.tree("xl/styles.xml")
        codes = _BUILT_IN_TIMES | {
            each.attrib["numFmtId"]: _LITERALS.sub("", each.attrib["formatCode"].lower())
            for each in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        used = (codes.get(style.get("numFmtId", ""), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
        return {str(number): code for number, code in enumerate(used) if re.search("[ymdhs]", code)}

    def value(self, cell: Element, text: str) -> Any:
        """The value of a cell whose element `v` holds this text. An error such as #N/A is empty."""
        kind = cell.get("t", "n")
        if kind == "n":
            if code := self._time_formats.get(cell.get("s", "0")):
                with suppress(OverflowError):
                    return self._time(float(text), code)
            return int(text) if text.isdecimal() else float(text)
        if kind == "s":
            shared = self._texts[int(text)]
            # Every cell gets a copy of its text, so long ones count each time.
            if len(shared) > 100:
                self._count(len(shared))
            return shared
        if kind == "b":
            return text in _TRUE
        return "" if kind == "e" else _unescaped(text)

    def _time(self, days: float, code: str) -> Any:
        span = datetime.timedelta(milliseconds=round(days * 86_400_000))
        if "[" in code:
            return span
        # Excel counts a 29 February 1900 that never was.
        start = (1904, 1, 1) if self._from_1904 else (1899, 12, 30 if days >= 60 else 31)
        moment = datetime.datetime(*start) + span
        if 0 <= days < 1:
            return moment.time()
        return moment.date() if moment.time() == datetime.time() else moment


class _Sheet:
    """The cells that hold something, so that memory follows their number and not their places."""

    def __init__(self, book: _Workbook, name: str, most_rows: float = math.inf) -> None:
        # By column, and then by row. Both count from 1.
        self.cells: dict[int, dict[int, Any]] = defaultdict(dict)
        # What each formula gave, as the file spells it.
        self._results: dict[int, dict[int, str | None]] = defaultdict(dict)
        self.hidden: set[int] = set()
        self.merged: list[tuple[range, range]] = []
        path, row, filled = book.sheets[name], 0, 0
        for element in book.elements(path, "}row", "}mergeCell"):
            if element.tag.endswith("}mergeCell"):
                self.merged.append(_area(element.attrib["ref"]))
                continue
            row = int(element.get("r", row + 1))
            if (filled := filled + self._read_row(book, element, row)) > most_rows:
                break
        for column, results in self._results.items():
            # XlsxWriter saves 0 for every formula, so zeros are trusted only beside another result.
            doubt_zeros = book.awaits_calculation and set(results.values()) <= {"0", None}
            lacking = (row for row, result in results.items() if doubt_zeros or result is None)
            self.cells[column] |= dict.fromkeys(lacking, _UNCALCULATED)
        for table in map(book.tree, book.related(path, "table").values()):
            rows, columns = _area(table.get("ref", ""))
            if rows and int(table.get("totalsRowCount", 0)):
                for column in filter(columns.__contains__, self.cells):
                    self.cells[column].pop(rows[-1], None)
        self.rows = sorted(set[int]().union(*self.cells.values()))

    def _read_row(self, book: _Workbook, element: Element, row: int) -> bool:
        """Returns whether the row holds anything."""
        if element.get("hidden") in _TRUE:
            self.hidden.add(row)
        namespace, column, filled = element.tag.removesuffix("row"), 0, False
        value_tag, formula_tag, text_tag = f"{namespace}v", f"{namespace}f", f"{namespace}is"
        for cell in element:
            reference = cell.get("r")
            column = _column_number(reference.rstrip("0123456789")) if reference else column + 1
            if text := cell.findtext(value_tag):
                value = book.value(cell, text)
            else:
                value = "" if (inline := cell.find(text_tag)) is None else _text_in(inline)
            if type(value) is not str or value.strip():
                self.cells[column][row], filled = value, True
            if cell.find(formula_tag) is not None:
                # A formula may well give empty text, but then the cell has the type of text.
                self._results[column][row] = text or ("" if cell.get("t") == "str" else None)
        return filled

    def rows_in(self, rows: range) -> list[int]:
        return self.rows[bisect_left(self.rows, rows.start) : bisect_left(self.rows, rows.stop)]

    def fill_downwards(self) -> None:
        """A merged cell shows its value in every row that it covers, but only the first row holds it."""
        for rows, columns in self.merged:
            if columns and rows.start in (cells := self.cells[columns.start]):
                cells.update(dict.fromkeys(self.rows_in(rows), cells[rows.start]))

    def fill_across(self, named: list[int], header: int) -> None:
        """Likewise for columns, below the header. A heading that has a row to itself is not repeated."""
        for rows, columns in self.merged:
            first = self.cells.get(columns.start, {})
            covered = [self.cells[column] for column in named if column in columns[1:]]
            others = [self.cells[column] for column in named if column not in columns] if covered else []
            for row in self.rows_in(rows):
                if row > header and row in first and any(row in cells for cells in others):
                    for cells in covered:
                        cells[row] = first[row]

    def texts(self, row: int, columns: Iterable[int]) -> list[str]:
        return [_as_text(self.cells[column].get(row, "")) for column in columns]


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is _UNCALCULATED else str(json_value(value)).strip()


def _choose_sheet(book: _Workbook, hints: Hints) -> str:
    """The sheet that is named, or else the only visible one that has the columns asked for, or data."""
    if hints.sheet is not None:
        if name := next((name for name in book.sheets if fold(name) == fold(hints.sheet)), None):
            return name
        message = f"There is no sheet {quote(hints.sheet)}. The sheets are {listing(book.sheets)}."
        raise InputError(("sheet",), message, "unknown_sheet")
    if len(book.visible) == 1:
        return book.visible[0]
    filled, fitting = [], []
    for name in book.visible:
        start = _Sheet(book, name, SAMPLE_ROWS)
        filled += [name] * bool(start.rows)
        rows = (start.texts(row, start.cells) for row in start.rows[:SAMPLE_ROWS])
        fitting += [name] * any(len(hints.wanted.intersection(map(fold, row))) > 1 for row in rows)
    if not filled:
        raise empty_file("The workbook is empty.")
    if len(fitting or filled) > 1:
        message = f"Several sheets hold data. Name one with `sheet`: {listing(filled, 25)}."
        raise InputError(("sheet",), message, "missing")
    return (fitting or filled)[0]


class WorkbookTable(OpenTable):
    delimiter = ""

    def __init__(self, stream: IO[bytes], hints: Hints, limits: Limits) -> None:
        try:
            with zipfile.ZipFile(stream) as archive:
                book = _Workbook(archive, limits)
                self.sheet = _choose_sheet(book, hints)
                self._sheet = sheet = _Sheet(book, self.sheet)
        except InputError:
            raise
        except (*_DAMAGE, ValueError):
            raise file_error("The Excel workbook is cut short or damaged.") from None
        if not sheet.rows:
            raise empty_file("The sheet is empty.")
        sheet.fill_downwards()
        self._hints, first_rows = hints, sheet.rows[:SAMPLE_ROWS]
        self._columns = sorted(column for column, cells in sheet.cells.items() if cells.keys() & first_rows)
        self._sample = [sheet.texts(row, self._columns) for row in first_rows]
        # How many of the rows are the header and what stands above it.
        self._skipped, has_header = header_among(self._sample, hints.wanted)
        self.names = self._sample[self._skipped] if has_header else numbered_names(len(self._columns))
        self._skipped += has_header
        self._named = [column for column, name in zip(self._columns, self.names, strict=True) if name]

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        sheet = self._sheet
        refuse_rows_above(self._sample, self._skipped, chosen[0], sheet.rows, self.unit)
        header = sheet.rows[self._skipped - 1] if self._skipped else 0
        sheet.fill_across(self._named, header)
        # A row with nothing under any of the names is no row of the table.
        filled = set[int]().union(*(sheet.cells[column] for column in self._named))
        rows = [row for row in sheet.rows[self._skipped :] if row in filled]
        self._refuse_repeated_header(sheet.cells[self._columns[chosen[0]]], header)
        if hidden := len(sheet.hidden.intersection(rows)):
            message = (
                f"The sheet {quote(self.sheet)} hides {hidden:,} of its {len(rows):,} rows, by a filter or "
                "by hand. The hidden rows are counted too. To leave them out, copy the others to a new sheet."
            )
            self._hints.warnings.append({"code": "hidden_rows", "message": message})
        yield Block({index: self._column(index, rows) for index in chosen}, rows)

    def _refuse_repeated_header(self, cells: dict[int, Any], header: int) -> None:
        names = sorted(filter(None, map(fold, self.names)))
        suspects = {value for value in set(cells.values()) if isinstance(value, str) and fold(value) in names}
        for row in sorted(row for row, value in cells.items() if value in suspects and row > header):
            if len(names) > 1 and sorted(map(fold, self._sheet.texts(row, self._named))) == names:
                raise file_error(REPEATED_HEADER, row, self.unit)

    def _column(self, index: int, rows: list[int]) -> Any:
        cells = self._sheet.cells[self._columns[index]]
        values = [cells.get(row, "") for row in rows]
        if _UNCALCULATED in values and index not in self._hints.optional:
            message = (
                "this formula was never calculated, so the file holds no value for it. Open the workbook "
                "in Excel or LibreOffice, recalculate and save it, or write values in place of formulas."
            )
            place = Place(None, rows[values.index(_UNCALCULATED)], self.names[index], self.unit)
            raise InputError((), message, "file_invalid", place)
        return from_values(["" if value is _UNCALCULATED else value for value in values])
