"""Numbers and lists that are written as text in a cell.

A number may have a decimal point or a decimal comma, and a percent sign. A list may be printed as by JSON,
Python, NumPy, PyTorch, R, Spark or SQL.
"""

import ast
import json
import re
from typing import Any

import numpy as np
import pyarrow as pa

from scoreline.core.arrays import Array
from scoreline.data.values import NOT_A_NUMBER
from scoreline.errors import InputError, quote
from scoreline.readers.arrow_types import cast, pc
from scoreline.readers.table import EMPTY_CELL

_MARKS = {"point": ".", "comma": ","}
_OTHER_MARK = {".": ",", ",": "."}
# These can only stand between thousands.
_GROUP_MARKS = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")

LIST_START = re.compile(r"\s*(?:array|tensor|c|set)?[\[({]")
_LIST = re.compile(
    r"(?:array|tensor)\(\[(?P<wrapped>[^\[\]]*+)\](?:,[^\[\]]*)?\)"
    r"|\[(?P<square>.*)\]|(?:c|set)?\((?P<round>.*)\)|\{(?P<curly>.*)\}",
    re.DOTALL,
)
# A model that is called row by row gives a batch of one row, or a tensor of one number.
_BATCH_OF_ONE = re.compile(r"\A((?:array\(|tensor\()?)\[(\[[^\[\]]*+\])\]")
_LONE_NUMBER = re.compile(r"\A(array\(|tensor\()([^\[\](),]++)")
_SPARSE = re.compile(r"\(([0-9]{1,9}), ?(\[[^\]]*+\]), ?(\[[^\]]*+\])\)")
_QUOTED = r"""'(?:[^'\\\n]|\\[\\'ntrxuU])*+'|"(?:[^"\\\n]|\\[\\"ntrxuU])*+\""""
_LIST_NUMBER = r"[+-]?+(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?+|inf|nan|NaN)"
_WORDS = {"True": True, "TRUE": True, "true": True, "False": False, "FALSE": False, "false": False}
_WORDS |= dict.fromkeys(("None", "NULL", "null", "<NA>"))  # type: ignore[arg-type]
# NumPy 2 prints each element of a Python list with its type, as in np.float32(0.7).
_ELEMENT = re.compile(
    rf"\s*+(?:np\.(?:\w++(\()|(?=True_|False_)))?(?:(?P<quoted>{_QUOTED})|(?P<number>{_LIST_NUMBER})"
    rf"|(?P<word>{'|'.join(_WORDS)})_?)(?(1)\))(?:\s*+,\s*+|\s++|$)"
)
# What pandas writes for a list of labels, which needs no reading element by element.
_PLAIN_NAMES = re.compile(r"\['[^'\\\n]*+'(?:(?:, ?| )'[^'\\\n]*+')*+\]")
# SQL leaves names unquoted.
_BARE_NAME = re.compile(r"""[^\[\](){}'",\n]++""")


def _grouped(marks: str, groups: str = "+", decimals: str = "") -> str:
    """A pattern for a number with one of these marks between its thousands."""
    return rf"^[+-]?[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}}){groups}{decimals}$"


def _first(flags: Any) -> int | None:
    index: int = pc.index(flags, True).as_py()
    return None if index < 0 else index


class Decimals:
    """One file's decimal mark: as the caller states it, or as the first telling cell shows it."""

    def __init__(self, stated: str | None, delimiter: str | None) -> None:
        self._mark = _MARKS.get(stated or "")
        # Files that avoid the comma may come from places where 1.234 is a thousand and more.
        self._doubt_points = delimiter not in (",", "", None)

    def read(self, cells: Any) -> Array:
        """The numbers in an Arrow array of text. An error's `loc` is the row."""
        if self._mark == "." or (self._mark is None and not self._doubt_points):
            try:
                values = _as_floats(cells)
            except pa.ArrowInvalid:
                pass
            else:
                if self._mark is None and (values > np.floor(values)).any():
                    self._mark = "."
                return values
        written = pc.utf8_trim_whitespace(pc.fill_null(cells, ""))
        text = written if _bytes_of(written).isascii() else _in_ascii(written)
        percent = pc.ends_with(text, "%")
        if has_percent := percent.true_count:
            text = pc.if_else(percent, pc.utf8_rtrim_whitespace(pc.utf8_slice_codeunits(text, 0, -1)), text)
        self._mark = self._mark or self._mark_in(text)
        text = self._with_point(text, written)
        if has_percent:
            # Dividing by 100 would round twice, and 57% would miss the threshold 0.57.
            text = pc.if_else(percent, pc.binary_join_element_wise(text, "e-2", ""), text)
        try:
            values = _as_floats(text)
        except pa.ArrowInvalid:
            values = np.array([_number(row, cell, written) for row, cell in enumerate(text.to_pylist())])
        if has_percent and (bare := (values > 1) & ~percent.to_numpy(zero_copy_only=False)).any():
            row = int(bare.argmax())
            message = f"{quote(written[row].as_py())} has no percent sign, and others do. Write all alike."
            raise InputError((row,), message, "number_type")
        return values

    def _mark_in(self, text: Any) -> str | None:
        """0,25 and 1.250,5 show that the comma is the decimal mark. 1,250 does not, since it may be 1250."""
        telling, doubtful = {}, []
        for mark, other in _OTHER_MARK.items():
            with_decimals = _grouped(other + _GROUP_MARKS, "+", f"[{mark}][0-9]*")
            fraction = rf"^[+-]?[0-9]*[{mark}][0-9]*(?:[eE][+-]?[0-9]+)?$"
            has = pc.match_substring_regex(text, "|".join([fraction, with_decimals, _grouped(other, "{2,}")]))
            if mark == "," or self._doubt_points:
                could_group = pc.match_substring_regex(text, _grouped(mark))
                has = pc.and_not(has, could_group)
                doubtful.append(_first(could_group))
            if (row := _first(has)) is not None:
                telling[row] = mark
        if not telling and (rows := [row for row in doubtful if row is not None]):
            message = (
                f"in {quote(text[min(rows)].as_py())} the mark may be a decimal one, or group thousands. "
                "Set `decimal` to point or comma."
            )
            raise InputError((min(rows),), message, "ambiguous_number")
        return telling[min(telling)] if telling else None

    def _with_point(self, text: Any, written: Any) -> Any:
        """The numbers with a decimal point, and with nothing between their thousands."""
        mark = self._mark or "."
        other = _OTHER_MARK[mark]
        held = _bytes_of(text)
        if any(each.encode() in held for each in other + _GROUP_MARKS):
            grouped = pc.match_substring_regex(
                text, _grouped(other + _GROUP_MARKS, "+", f"(?:[{mark}][0-9]*)?")
            )
            text = pc.if_else(grouped, pc.replace_substring_regex(text, f"[{other}{_GROUP_MARKS}]", ""), text)
            misplaced = pc.match_substring_regex(text, f"^[-+0-9.,eE]*[{other}][-+0-9.,eE]*$")
            if self._mark and (row := _first(misplaced)) is not None:
                message = (
                    f"{quote(written[row].as_py())} has `{other}`, but the decimal mark is `{mark}`. "
                    "Use one mark throughout, or set `decimal`."
                )
                raise InputError((row,), message, "number_type")
        return pc.replace_substring(text, ",", ".") if mark == "," else text


def _bytes_of(text: Any) -> bytes:
    """All the cells' bytes. Searching these rules a character out far faster than asking each cell."""
    return bytes(text.buffers()[2] or b"")


def _in_ascii(text: Any) -> Any:
    """Replaces the minus sign, and the full-width digits of East Asian keyboards."""
    # Other text is left alone, since the same normalisation would turn a raised 2 into a digit.
    full_width = pc.match_substring_regex(text, r"^[ -~\x{FF01}-\x{FF5E}]+$")
    return pc.if_else(
        full_width, pc.utf8_normalize(text, "NFKC"), pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    )


def _as_floats(text: Any) -> Array:
    values: Array = cast(text, pa.float64()).to_numpy(zero_copy_only=False)
    return values


def _number(row: int, cell: str, written: Any) -> float:
    if _NUMBER.fullmatch(cell) or cell == "nan":
        return float(cell)
    if not cell:
        raise InputError((row,), EMPTY_CELL, "number_type")
    raise InputError((row,), f"{quote(written[row].as_py())} is not a number. {NOT_A_NUMBER}", "number_type")


def parse_list(text: str) -> Any:
    """The list, or a Spark vector as JSON has it. Other text is returned as it is."""
    text = text.strip()
    if _PLAIN_NAMES.fullmatch(text):
        return text.split("'")[1::2]
    if "[[" in text:
        text = _BATCH_OF_ONE.sub(r"\1\2", text)
    try:
        return json.loads(text) if text != "{}" else []
    except (ValueError, RecursionError):
        pass
    if sparse := _SPARSE.fullmatch(text):
        return {"size": int(sparse[1]), "indices": parse_list(sparse[2]), "values": parse_list(sparse[3])}
    if not (found := _LIST.fullmatch(_LONE_NUMBER.sub(r"\1[\2]", text))):
        return text
    inside = found[found.lastgroup or 0].strip()
    if (elements := _elements(inside)) is not None:
        return elements
    if "..." in inside.replace(",", " ").split():
        raise InputError(
            (), "this list was cut short when it was printed. Save it whole, as JSON or Parquet."
        )
    names = [name.strip() for name in inside.split(",")]
    return names if all(map(_BARE_NAME.fullmatch, names)) else text


def _elements(text: str) -> list[Any] | None:
    elements, at = [], 0
    while at < len(text):
        if not (found := _ELEMENT.match(text, at)):
            return None
        try:
            elements.append(_value(found))
        except (ValueError, SyntaxError):
            return None
        at = found.end()
    return elements


def _value(found: re.Match[str]) -> object:
    if quoted := found["quoted"]:
        return ast.literal_eval(quoted) if "\\" in quoted else quoted[1:-1]
    if number := found["number"]:
        return int(number) if number.lstrip("+-").isdecimal() else float(number)
    return _WORDS[found["word"]]
