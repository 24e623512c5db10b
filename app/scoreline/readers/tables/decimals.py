"""Numbers written as text, with a decimal point or a decimal comma."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scoreline.core.arrays import Array
from scoreline.data.number_columns import NOT_A_NUMBER
from scoreline.errors import InputError, quote
from scoreline.readers.tables.table import EMPTY_CELL

_MARKS = {"point": ".", "comma": ","}
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def _grouped(mark: str, decimals: str = "") -> str:
    return rf"^[+-]?[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+{decimals}$"


def _first(flags: Any) -> int | None:
    index: int = pc.index(flags, True).as_py()
    return None if index < 0 else index


class Decimals:
    """One file's decimal mark: as the caller states it, or as the first telling cell shows it."""

    def __init__(self, stated: str | None, delimiter: str | None) -> None:
        self._mark, self._stated = _MARKS.get(stated or ""), stated is not None
        # Files that avoid the comma may come from places where 1.234 is a thousand and more.
        self._doubt_points = delimiter not in (",", None)

    def read(self, cells: Any) -> Array:
        if self._mark == "." or (self._mark is None and not self._doubt_points):
            try:
                values = _cast(cells)
            except pa.ArrowInvalid:
                pass
            else:
                if self._mark is None and (values > np.floor(values)).any():
                    self._mark = "."
                return values
        written = pc.utf8_trim_whitespace(pc.fill_null(cells, ""))
        text = pc.replace_substring(written, "\N{MINUS SIGN}", "-")
        text = self._without_grouping(text) if self._stated else self._learn_mark(text)
        if self._mark is not None:
            other = "," if self._mark == "." else "."
            if (row := _first(pc.match_substring(text, other))) is not None:
                message = (
                    f"{quote(written[row].as_py())} has `{other}`, but the decimal mark is `{self._mark}`. "
                    "Use one mark throughout, or set `decimal` if the other groups thousands."
                )
                raise InputError((row,), message, "number_type")
        text = pc.replace_substring(text, ",", ".")
        try:
            return _cast(text)
        except pa.ArrowInvalid:
            return np.array(
                [_number(row, cell, written) for row, cell in enumerate(text.to_pylist())], np.float64
            )

    def _without_grouping(self, text: Any) -> Any:
        marks = ",' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}".replace(
            self._mark or "", ".", self._mark == ","
        )
        grouped = pc.match_substring_regex(text, _grouped(marks, f"(?:[{self._mark}][0-9]*)?"))
        return pc.if_else(grouped, pc.replace_substring_regex(text, f"[{marks}]", ""), text)

    def _learn_mark(self, text: Any) -> Any:
        if self._mark is not None:
            return text
        telling, doubtful = {}, []
        for mark in ".,":
            has = pc.match_substring_regex(text, rf"^[+-]?[0-9]*[{mark}][0-9]*(?:[eE][+-]?[0-9]+)?$")
            if mark == "," or self._doubt_points:
                could_group = pc.match_substring_regex(text, _grouped(mark))
                has = pc.and_not(has, could_group)
                doubtful.append(_first(could_group))
            if (row := _first(has)) is not None:
                telling[row] = mark
        if telling:
            self._mark = telling[min(telling)]
        elif rows := [row for row in doubtful if row is not None]:
            message = (
                f"in {quote(text[min(rows)].as_py())} the mark may be a decimal one, or group thousands. "
                "Set `decimal` to point or comma."
            )
            raise InputError((min(rows),), message, "ambiguous_number")
        return text


def _cast(text: Any) -> Array:
    values: Array = pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
    return values


def _number(row: int, cell: str, written: Any) -> float:
    if _NUMBER.fullmatch(cell) or cell == "nan":
        return float(cell)
    if not cell:
        raise InputError((row,), EMPTY_CELL, "number_type")
    advice = "Write 45% as 0.45." if cell.endswith("%") else NOT_A_NUMBER
    raise InputError((row,), f"{quote(written[row].as_py())} is not a number. {advice}", "number_type")
