"""The one converter: it makes labels, numbers, lists, times and ids of the Arrow arrays that readers return.

It deals with how tables spell their values, and leaves the checks that all requests share to `data.values`.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from scoreline.core.arrays import Array
from scoreline.core.precision import as_written
from scoreline.data.columns import Column, Labels, concatenate, in_one_type
from scoreline.data.missing import Missing
from scoreline.data.values import read_answers, read_numbers, read_values, split_labels
from scoreline.errors import InputError, quote, within
from scoreline.readers.arrow_types import (
    MIXED,
    as_dictionary,
    cast,
    dense_lists,
    is_list,
    is_number,
    is_text,
    json_value,
    pc,
    to_values,
)
from scoreline.readers.cell_text import LIST_START, Decimals, parse_list
from scoreline.readers.table import EMPTY_CELL
from scoreline.readers.times import TimeReader
from scoreline.schemas.columns import (
    NUMBER_KINDS,
    Coded,
    ColumnType,
    Kind,
    as_list,
    label_from_text,
    label_name,
)
from scoreline.settings import Limits

# This is 1.0 as a spreadsheet with decimal commas writes it. With three zeros it could be a thousand.
_WHOLE_WITH_COMMA = re.compile(r"(-?[0-9]+),00?")
_LONGEST_NUMBER = 64


@dataclass
class Converter:
    """Converts the cells of one table, a block of rows at a time."""

    limits: Limits
    # Text is taken as it is, as in JSON. In files, padding is dropped and TRUE or 1.0 is the label 1.
    verbatim: bool
    delimiter: str | None = None
    decimal: str | None = None
    times: TimeReader | None = None
    label_separator: str | None = None

    def __post_init__(self) -> None:
        # Whether the format tells the name "2.5" from the number. Delimited text and workbooks do not.
        self.typed = self.delimiter is None
        self.decimals = Decimals(self.decimal, self.delimiter)

    def read(self, column: ColumnType, parts: list[Any], missing: Missing) -> Column:
        """One column, from one array or from one for each class. An error's `loc` is (row, part)."""
        if not parts or not len(parts[0]):
            return read_values(column.kind, [], Missing(), self.limits)
        if len(parts) == 1:
            with _in_part(0):
                if (found := self._single(column, parts[0], missing)) is not None:
                    return found
        sides = []
        for index, cells in enumerate(parts):
            with _in_part(index):
                sides.append(self._side(column.kind, cells, missing))
        if len(sides) == 1 and missing.allowed and np.isnan(sides[0]).all():
            # Nothing shows whether these are lists, so they must not pass for a matrix of one column.
            return read_values(column.kind, sides[0], missing, self.limits)
        return read_values(column.kind, np.stack(in_one_type(sides), axis=1), missing, self.limits)

    def _single(self, column: ColumnType, cells: Any, missing: Missing) -> Column | None:
        """None if the array is only one column of a matrix."""
        kind = column.kind
        if kind == "times" and self.times:
            return self.times.read(cells)
        if column.wide and self._holds_lists(kind, cells, missing):
            values = self._lists(kind, cells, missing)
        elif kind in ("matrix", "label_sets"):
            return None
        elif kind in NUMBER_KINDS:
            values = self._numbers(cells, missing)
        else:
            values = self._labels(cells, exact=kind == "ids")
            if kind in ("labels", "classes", "ids") and not missing.allowed:
                _refuse_empty(values)
        found = read_values(kind, values, missing, self.limits)
        return replace(found, from_strings=False) if isinstance(found, Labels) and not self.typed else found

    def _side(self, kind: Kind, cells: Any, missing: Missing) -> Array:
        """One class's scores or flags, with NaN where they are missing."""
        if kind in NUMBER_KINDS:
            column = missing.read(self._numbers(cells, missing), lambda v: read_numbers(v, self.limits))
            return column if isinstance(column, np.ndarray) else np.full(len(column), np.nan)
        coded = self._labels(cells)
        labels = read_answers(coded, self.limits, missing)
        flags = labels.recode(["0", "1", None])
        if (flags < 0).any():
            row = int(flags.argmin())
            advice = "Give one column of labels, or a 0/1 column for each class."
            if kind == "label_sets":
                advice = (
                    'Give a 0/1 column per label, or one column of lists in brackets, such as ["a", "b"]. '
                    "If something else stands between the labels of a cell, name it in `label_separator`."
                )
            raise InputError(
                (row,), f"expected 0 or 1, not {quote(labels.names[labels.codes[row]])}. {advice}"
            )
        if not missing.allowed:
            _refuse_empty(coded)
        return np.array([0, 1, np.nan], np.float32).take(flags)

    def _label(self, value: Any, exact: bool = False) -> Any:
        if isinstance(value, str) and (self.verbatim or exact):
            return value if self.verbatim else value.strip() or None
        if isinstance(value, float) and not self.typed and not value.is_integer():
            return repr(value)
        return as_label(value)

    def _labels(self, cells: Any, exact: bool = False) -> Coded:
        coded = distinct(cells)
        return Coded([self._label(value, exact) for value in coded.values], coded.codes)

    def _numbers(self, cells: Any, missing: Missing) -> object:
        if cells.type == MIXED:
            values = to_values(cells)
            if self.verbatim:
                return values
            # A cell that holds a number keeps it. Only cells of text are parsed.
            text = pa.array([value if isinstance(value, str) else "nan" for value in values])
            parsed = self.decimals.read(_number_text(text, missing)).tolist()
            return [new if isinstance(old, str) else old for old, new in zip(values, parsed, strict=True)]
        if is_text(cells.type):
            return self.decimals.read(_number_text(cells, missing))
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if cells.null_count and not missing.allowed:
            raise InputError((pc.index(cells.is_null(), True).as_py(),), EMPTY_CELL)
        if not is_number(cells.type):
            message = f"expected numbers, and this column holds {quote(str(cells.type))}."
            raise InputError((0,), message, "number_type")
        return _floats(cells)

    def _holds_lists(self, kind: Kind, cells: Any, missing: Missing) -> bool:
        """The first cell that is not missing tells."""
        if kind == "label_sets" and self.label_separator:
            return True
        if cells.type != MIXED and not is_text(cells.type):
            return is_list(cells.type)
        values = to_values(cells) if cells.type == MIXED else (cell.as_py() for cell in cells)
        first = next((value for value in values if not missing.includes(self._label(value))), None)
        # A class may well be named "(none)" or "[1]", so text is a one-hot row only if it reads as one.
        if kind == "classes" and isinstance(first, str):
            return not self.verbatim and bool(LIST_START.match(first)) and _is_one_hot(first)
        return isinstance(first, list | dict) or (isinstance(first, str) and bool(LIST_START.match(first)))

    def _lists(self, kind: Kind, cells: Any, missing: Missing) -> object:
        separator = self.label_separator if kind == "label_sets" else None
        if not is_list(cells.type):
            rows = _parsed(distinct(cells), separator)
        elif (cells.null_count and not missing.allowed) or (matrix := _matrix(cells)) is None:
            rows = _python_lists(cells)
        else:
            return matrix
        rows = dense_lists(rows, self.limits)
        if kind != "label_sets":
            return [row if isinstance(row, list) else self._label(row) for row in rows]
        # The same few names fill every row.
        of_text = cache(self._label)

        def label(name: Any) -> Any:
            return of_text(name) if isinstance(name, str) else as_label(name)

        return [list(map(label, row)) if isinstance(row, list) else label(row) for row in rows]


@contextmanager
def _in_part(index: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error.at((error.loc[0], index) if error.loc else ()) from None
    except MemoryError:
        raise
    except (pa.ArrowException, ValueError, OverflowError):
        raise InputError(
            (0, index), "its type cannot be read as labels or numbers.", "file_invalid"
        ) from None


def as_label(value: Any) -> Any:
    """A file's cell as the JSON value that names the same label. None if the cell is empty."""
    if isinstance(value, str):
        text = value.strip()
        whole = _WHOLE_WITH_COMMA.fullmatch(text)
        return label_from_text(whole[1] if whole else text) if text else None
    if not isinstance(value, int | float | list | dict | None):
        return json_value(value)
    return None if value != value else value


def distinct(cells: Any) -> Coded:
    """Each distinct cell becomes a Python value only once."""
    if cells.null_count:
        # Most of a truth may be null, so only the other cells are looked at.
        given = pc.indices_nonzero(cells.is_valid())
        coded = distinct(cells.take(given))
        codes = np.full(len(cells), len(coded.values), np.min_scalar_type(len(coded.values) + 1))
        codes[given.to_numpy()] = coded.codes
        return Coded([*coded.values, None], codes)
    if pa.types.is_integer(cells.type) and len(cells):
        # The usual labels, 0 and 1, need no hashing. Without a sign, negative numbers are the largest.
        flags = cells.to_numpy()
        if flags.view(f"u{flags.itemsize}").max() <= 1:
            return Coded([0, 1], flags.astype(np.uint8))
    # Arrow makes no dictionaries of these two types, but does of what stores them.
    storage = {MIXED.id: pa.string(), pa.float16().id: pa.uint16()}.get(cells.type.id)
    coded = as_dictionary(cells.view(storage) if storage else cells)
    found = coded.dictionary.view(cells.type) if storage else coded.dictionary
    if pa.types.is_floating(found.type):
        values = as_written(_floats(found)).tolist()
    else:
        values = to_values(cast(found, pa.string()) if is_text(found.type) else found)
    codes = coded.indices if coded.indices.type == pa.uint8() else cast(coded.indices, pa.int32())
    return Coded(values, codes.to_numpy())


def _refuse_empty(labels: Coded) -> None:
    if None in labels.values:
        empty = np.array([value is None for value in labels.values]).take(labels.codes)
        if empty.any():
            raise InputError((int(empty.argmax()),), EMPTY_CELL, "label_type")


def _number_text(cells: Any, missing: Missing) -> Any:
    """With "nan" in place of each missing value."""
    if pa.types.is_dictionary(cells.type):
        # Spelling out a long text for each row that repeats it could take any amount of memory.
        values = cells.dictionary.cast(pa.string())
        if pc.greater(pc.binary_length(values), _LONGEST_NUMBER).true_count:
            values = pa.array(map(_shortened, values.to_pylist()), pa.string())
        cells = values.take(cells.indices)
    text = cast(cells, pa.string())
    if not missing.active:
        return text
    marks = pa.array(["", "NaN", *missing.values])
    return pc.if_else(pc.is_in(pc.utf8_trim_whitespace(text.fill_null("")), marks), "nan", text)


def _shortened(text: str | None) -> str | None:
    """A long number is rounded, since its exponent is at the end. Other long text stays no number."""
    if text is None or len(text := text.strip()) <= _LONGEST_NUMBER:
        return text
    with suppress(ValueError):
        return repr(float(text))
    return f"{text[:_LONGEST_NUMBER]}..."


def _floats(cells: Any) -> Array:
    """Numbers in their own width, with NaN for null. Floats without nulls are not copied."""
    if pa.types.is_decimal(cells.type):
        # Through text, 0.3 becomes the same float as in any other format.
        cells = cells.cast(pa.string())
    if not pa.types.is_floating(cells.type):
        cells = cast(cells, pa.float64(), safe=False)
    values: Array = cells.to_numpy(zero_copy_only=False)
    return values


def _matrix(cells: Any) -> Array | None:
    """Equally long lists of numbers, with NaN for a null list. None for any other lists."""
    flat, lengths = cells.flatten(), pc.list_value_length(cells).drop_null().to_numpy()
    if not is_number(flat.type) or not len(lengths) or not lengths[0] or (lengths != lengths[0]).any():
        return None
    rows = _floats(flat).reshape(len(lengths), lengths[0])
    if not cells.null_count:
        return rows
    filled = np.full((len(cells), lengths[0]), np.nan, rows.dtype)
    filled[cells.is_valid().to_numpy(zero_copy_only=False)] = rows
    return filled


def _python_lists(cells: Any) -> list[Any]:
    items = iter(as_list(distinct(cells.flatten())))
    lengths = pc.list_value_length(cells).to_pylist()
    return [None if length is None else list(islice(items, length)) for length in lengths]


def _is_one_hot(text: str) -> bool:
    try:
        row = parse_list(text)
    except InputError:
        return False
    return isinstance(row, list) and row.count(1) == 1 and row.count(0) == len(row) - 1 > 0


def _parsed(cells: Coded, separator: str | None) -> list[Any]:
    """Each row's list, from text that is a printed list or has a separator between its labels."""
    parsed = []
    for code, cell in enumerate(cells.values):
        is_printed = isinstance(cell, str) and (not separator or LIST_START.match(cell))
        try:
            row = parse_list(cell) if is_printed else cell
            parsed.append(split_labels(row, separator) if separator else row)
        except InputError as error:
            raise error.at((int((cells.codes == code).argmax()),)) from None
    return as_list(Coded(parsed, cells.codes))


def exact_ids(cells: Any) -> Any:
    """Ids as Arrow text: 007 is not 7, and no digit is rounded away. An error's `loc` is the row."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if not pa.types.is_integer(cells.type) and cells.type not in (pa.string(), pa.large_string()):
        cells = pa.array([_id_text(value, row) for row, value in enumerate(to_values(cells))], pa.string())
    ids = pc.utf8_trim_whitespace(cells.cast(pa.large_string()).fill_null(""))
    if (row := pc.index(pc.binary_length(ids), 0).as_py()) >= 0:
        raise InputError((row,), "the id is empty. Fill it in or remove the row.", "label_type")
    return ids


def _id_text(value: object, row: int) -> str | None:
    if value is None or value != value:
        return None
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, float) and not value.is_integer():
        return repr(value)
    with within(row):
        # This refuses a float too large to have kept its digits.
        return label_name(value) if isinstance(value, str | int | float | list | dict) else str(value)


@dataclass(frozen=True)
class OtherCells:
    """One block of the columns that hold neither the truth, a model's output nor the ids.

    They stay as the file has them, and are converted only if a diagnosis searches them or shows a row.
    """

    rows: int
    cells: dict[str, Any]
    converter: Converter


def texts_at(blocks: list[OtherCells], rows: Array) -> dict[str, list[str | None]]:
    """Each column's cells in these rows. A cell that is empty, or holds a list or an object, is None."""
    found: dict[str, list[str | None]] = {}
    start = 0
    for block in blocks:
        wanted = np.flatnonzero((rows >= start) & (rows < start + block.rows))
        for name, cells in block.cells.items():
            if pa.types.is_nested(cells.type):
                continue
            column = found.setdefault(name, [None] * len(rows))
            with suppress(pa.ArrowException, ValueError, OverflowError):
                coded = distinct(cells.take(rows[wanted] - start))
                texts = [_text(value) for value in coded.values]
                for place, code in zip(wanted.tolist(), coded.codes.tolist(), strict=True):
                    column[place] = texts[code]
        start += block.rows
    return found


def _text(value: object) -> str | None:
    if value is None or value != value or isinstance(value, list | dict):
        return None
    return valid_text(str(value)) or None


def valid_text(text: str) -> str:
    """A string in JSON may hold half a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()


def read_other(blocks: list[OtherCells], name: str, kind: Kind, missing: Missing) -> Column | None:
    """A whole column, or None if it is not of that kind."""
    with suppress(InputError, KeyError):
        return concatenate(
            [each.converter.read(ColumnType(kind, {}), [each.cells[name]], missing) for each in blocks]
        )
    return None
