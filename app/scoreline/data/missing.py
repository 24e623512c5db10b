"""Missing values. The readers of columns refuse them, so they are taken out first and put back afterwards.

In a column, a missing value is a null label or a NaN. It stays until all columns are side by side, so that a
row which one model's file lacks is dropped for every model.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from scoreline.core.arrays import Array, cached_property
from scoreline.data.labels import LabelLists, Labels
from scoreline.errors import InputError, Loc
from scoreline.schemas.columns import FILL_OR_DROP, Coded, Piece, Pieces, label_name, pieces_of
from scoreline.schemas.requests import OUTPUT_COLUMNS, Truth

Column = Array | Labels | LabelLists
# What R, pandas, Python, SQL, Excel, Weka and PyTorch's padding put in place of a label.
USUALLY_MISSING = frozenset(
    {"", "NA", "N/A", "n/a", "<NA>", "NA_character_", "NaN", "nan", "NaT", "None", "null", "NULL", "(null)"}
    | {"\\N", "?", "-100", "(blank)", "#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"}
)


@dataclass(frozen=True)
class Missing:
    """What to do about missing values in one column."""

    # Whether they are kept as missing values, or are refused.
    allowed: bool = False
    # Beside null and NaN, named as labels are.
    values: Sequence[str] = ()

    @property
    def active(self) -> bool:
        return self.allowed or bool(self.values)

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.values)

    @cached_property
    def _numbers(self) -> frozenset[float]:
        numbers = set()
        for name in self.values:
            with suppress(ValueError):
                numbers.add(float(name))
        return frozenset(numbers)

    def includes(self, value: object) -> bool:
        """A list lacks its value if any part does."""
        if isinstance(value, str):
            return value in self._names
        if isinstance(value, list):
            return any(map(self.includes, value))
        if isinstance(value, float):
            return value != value or value in self._numbers
        return value is None or (isinstance(value, int) and label_name(value) in self._names)

    def _found_in(self, piece: Piece) -> Array:
        if isinstance(piece, Coded):
            return self._found_in(piece.values).take(piece.codes)
        if isinstance(piece, list):
            return np.fromiter(map(self.includes, piece), np.bool_, len(piece))
        with np.errstate(over="ignore"):
            numbers = np.array(list(self._numbers), piece.dtype if piece.dtype.kind == "f" else np.float64)
        found: Array = np.isnan(piece) | np.isin(piece, numbers[np.isfinite(numbers)])
        return np.asarray(found.any(axis=tuple(range(1, piece.ndim))))

    def read(self, value: Any, read: Callable[[Any], Column], floats: bool) -> Column:
        """`floats` says that the column holds numbers, and not labels."""
        if not self.active:
            return read(value)
        pieces = [piece for _, piece in pieces_of(value, floats)]
        found = [self._found_in(piece) for piece in pieces]
        if not any(each.any() for each in found):
            return read(Pieces(pieces))
        absent = np.concatenate(found)
        if not self.allowed:
            message = f"This value is missing. {FILL_OR_DROP}"
            raise InputError((int(absent.argmax()),), message, "missing_value")
        kept = np.flatnonzero(~absent)
        if not len(kept):
            return Labels([None], np.zeros(len(absent), np.uint8))
        try:
            column = read(Pieces(map(_without, pieces, found)))
        except InputError as error:
            raise error.at((int(kept[int(error.loc[0])]), *error.loc[1:]) if error.loc else ()) from None
        return with_missing(column, absent)


_REFUSED = Missing()


def missing_in(loc: Loc, request: object) -> Missing:
    """The rule for the column at `loc`."""
    if loc[0] == "features" and isinstance(request, Truth):
        # The rows that lack a number are a slice of their own.
        return Missing(True, request.missing_values or ())
    if not isinstance(request, Truth) or (request.missing == "refuse" and not request.missing_values):
        return _REFUSED
    values = request.missing_values or ()
    if loc[0] == "groups" or loc[-1] == "proxy":
        return Missing(True, values)
    if not decides_a_row(loc):
        return _REFUSED
    allowed = request.missing == "drop" or (request.missing == "estimate" and loc[-1] == request.truth_field)
    # Where no answer counts as a wrong one, a missing value does too.
    return Missing(allowed or (request.no_answer_is_wrong and loc[-1] == "y_pred"), values)


def decides_a_row(loc: Loc) -> bool:
    """The truth or a model's output, and not a group or a feature that has such a name."""
    return (
        loc[-1] in ("y_true", *OUTPUT_COLUMNS) and loc[-1] != "proxy" and loc[0] not in ("groups", "features")
    )


def _without(piece: Piece, absent: Array) -> Piece:
    if isinstance(piece, Coded):
        used, codes = np.unique(piece.codes[~absent], return_inverse=True)
        return Coded([piece.values[code] for code in used.tolist()], codes)
    if isinstance(piece, list):
        return [value for value, lacks in zip(piece, absent.tolist(), strict=True) if not lacks]
    return piece[~absent]


def with_missing(column: Column, absent: Array) -> Column:
    """The column's rows, with a missing value wherever `absent` is true."""
    if isinstance(column, np.ndarray):
        # Flags become float16, to have room for NaN.
        filled = np.full((len(absent), *column.shape[1:]), np.nan, np.result_type(column, np.float16))
        filled[~absent] = column
        return filled
    labels = column if isinstance(column, Labels) else column.labels
    names = labels.names if None in labels.names else [*labels.names, None]
    if isinstance(column, Labels):
        codes = np.full(len(absent), names.index(None), np.int32)
        codes[~absent] = labels.codes
        return Labels(names, codes, labels.from_strings)
    rows = np.append(np.flatnonzero(~absent)[column.rows], np.flatnonzero(absent))
    codes = np.append(labels.codes, np.full(absent.sum(), names.index(None), np.int32))
    return LabelLists(Labels(names, codes), rows, len(absent))


def missing_rows(column: Column) -> Array:
    if isinstance(column, Labels):
        return column.equals(None)
    if isinstance(column, LabelLists):
        return np.bincount(column.rows[column.labels.equals(None)], minlength=len(column)) > 0
    # A missing value fills its whole row.
    return np.asarray(np.isnan(column[:, :1]).any(axis=1) if column.ndim > 1 else np.isnan(column))


def all_missing(column: Column) -> bool:
    """Such a column does not show whether it is of labels, numbers or lists."""
    return isinstance(column, Labels) and column.names == [None]
