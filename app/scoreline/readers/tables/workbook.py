"""An Excel workbook. A sheet is read as delimited text, since people lay both out in the same ways."""

import csv
import datetime
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from scoreline.core.progress import checkpoint
from scoreline.errors import InputError, listing, quote
from scoreline.readers.tables.delimited import DelimitedTable
from scoreline.readers.tables.table import Block, Hints, file_error, fold
from scoreline.readers.tables.text import TextLines
from scoreline.readers.tables.workbook_size import DAMAGED, checked_workbook
from scoreline.settings import Limits

_CELLS_PER_PIECE = 2**16
# Stands in for a line break inside a cell, so that lines and rows have the same numbers. XML cannot hold it.
_BREAK = "\v"


class WorkbookTable:
    unit = "row"
    delimiter: str | None = None

    def __init__(self, stream: IO[bytes], hints: Hints, limits: Limits) -> None:
        with _in_rows(), CalamineWorkbook.from_filelike(checked_workbook(stream, limits)) as book:
            lines = TextLines(_as_text(_choose_sheet(book, hints.sheet)))
            self._text = DelimitedTable(lines, hints, limits, delimiters="\t")
        self.names = [name.replace(_BREAK, "\n") for name in self._text.names]

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        with _in_rows():
            for block in self._text.blocks(chosen):
                cells = {
                    index: pc.replace_substring(column.cast(pa.string()), _BREAK, "\n")
                    for index, column in block.cells.items()
                }
                yield Block(cells, block.lines)


@contextmanager
def _in_rows() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error.at(error.loc, error.place and replace(error.place, unit="row")) from None
    except BaseException as error:
        # A panic in Rust arrives as a class that cannot be imported, and is no Exception.
        if isinstance(error, CalamineError | OverflowError) or type(error).__name__ == "PanicException":
            raise file_error(DAMAGED) from None
        raise


def _choose_sheet(book: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        for sheet in sheets:
            if fold(sheet.name) == fold(wanted):
                return book.get_sheet_by_name(sheet.name)
        message = f"There is no sheet {quote(wanted)}. The sheets are {listing(s.name for s in sheets)}."
        raise InputError(("sheet",), message, "unknown_sheet")
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    filled = (sheet for sheet in map(book.get_sheet_by_name, visible) if sheet.height)
    if (first := next(filled, None)) is None:
        raise file_error("The workbook is empty.")
    if next(filled, None) is not None:
        message = f"Several sheets hold data. Name one with `sheet`: {listing(visible, 25)}."
        raise InputError(("sheet",), message, "missing")
    return first


def _as_text(sheet: CalamineSheet) -> Iterator[bytes]:
    if not sheet.height:
        raise file_error("The sheet is empty.")
    rows = _with_merged_cells(sheet)
    while batch := list(islice(rows, 1 + _CELLS_PER_PIECE // sheet.width)):
        checkpoint()
        text = io.StringIO()
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(batch)
        yield text.getvalue().encode()


def _with_merged_cells(sheet: CalamineSheet) -> Iterator[list[str]]:
    """A cell that is merged downwards shows in every row it covers, but only the first holds it."""
    left = (sheet.start or (0, 0))[1]
    last_rows: dict[int, dict[int, int]] = {}
    for (top, column), (bottom, right) in sheet.merged_cell_ranges or []:
        if column == right and 0 <= column - left < sheet.width:
            last_rows.setdefault(top, {})[column - left] = bottom
    # By column: the last row that a merged cell covers, and its text.
    merged: dict[int, tuple[int, str]] = {}
    for number, values in enumerate(sheet.iter_rows()):
        row = list(map(_cell, values[-sheet.width :]))
        merged |= {column: (bottom, row[column]) for column, bottom in last_rows.get(number, {}).items()}
        for column, (bottom, text) in merged.items():
            if number <= bottom and any(row):
                row[column] = text
        yield row


def _cell(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(value).replace("\r\n", _BREAK).replace("\n", _BREAK).replace("\r", _BREAK)
