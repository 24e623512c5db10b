"""The columns of a request once they are read, each under its place in the request.

JSON, tables and arrays all pass through `read_values`, so the same checks apply to every interface.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.data.label_columns import (
    read_answers,
    read_any,
    read_classes,
    read_flags,
    read_group,
    read_ids,
    read_label_sets,
    read_labels,
)
from scoreline.data.labels import LabelLists, Labels
from scoreline.data.missing import Missing, all_missing, with_missing
from scoreline.data.number_columns import (
    NOT_A_NUMBER,
    in_one_type,
    read_costs,
    read_counts,
    read_matrix,
    read_numbers,
    read_scores,
    read_weights,
)
from scoreline.errors import InputError, Loc, within
from scoreline.schemas.columns import NUMBER_KINDS, Kind
from scoreline.settings import Limits

Column = Array | Labels | LabelLists

# Each takes a list, a RawArray, a Coded or an array of numbers. An error's `loc` starts at the row.
READERS: dict[Kind, Callable[[Any, Limits], Column]] = {
    "labels": read_labels,
    "classes": read_classes,
    "answers": read_answers,
    "label_sets": read_label_sets,
    "group": read_group,
    # Once a `TimeReader` has cut them into periods.
    "times": read_group,
    "values": read_any,
    "ids": read_ids,
    "numbers": read_numbers,
    "scores": read_scores,
    "matrix": read_matrix,
    "counts": read_counts,
    "weights": read_weights,
    "costs": read_costs,
}


@contextmanager
def in_column(loc: Loc) -> Iterator[None]:
    """Errors raised inside are about this column. Text in a feature is more often a category than a typo."""
    try:
        with within(*loc):
            yield
    except InputError as error:
        if loc[0] != "features" or not error.msg.endswith(NOT_A_NUMBER):
            raise
        message = f"{error.msg} If the column holds categories, give it as a group, and not in `features`."
        raise InputError(error.loc, message, error.kind, error.place) from None


def read_values(kind: Kind, value: object, missing: Missing, limits: Limits) -> Column:
    floats = kind in NUMBER_KINDS or kind == "label_sets"
    return missing.read(value, lambda present: READERS[kind](present, limits), floats)


class Columns(dict[Loc, Column]):
    """By keys such as ("y_true",), ("groups", "site") and ("models", 1, "y_score")."""

    def numbers(self, *loc: str | int) -> Array | None:
        column = self.get(loc)
        return column if isinstance(column, np.ndarray) else None

    def labels(self, *loc: str | int) -> Labels | None:
        column = self.get(loc)
        return column if isinstance(column, Labels) else None

    def under(self, field: str) -> list[str]:
        """The names of the columns in a field such as `groups`, sorted."""
        return sorted(str(loc[1]) for loc in self if loc[0] == field)

    def take(self, index: Array) -> "Columns":
        return Columns({loc: take(column, index) for loc, column in self.items()})

    @property
    def rows(self) -> int:
        return len(next(iter(self.values()), ()))

    @property
    def cells(self) -> int:
        return sum(map(_cells, self.values()))

    @property
    def listed_labels(self) -> int:
        return sum(len(each.labels) for each in self.values() if isinstance(each, LabelLists))


def _cells(column: Column) -> int:
    if isinstance(column, LabelLists):
        return max(len(column), len(column.labels))
    return column.size if isinstance(column, np.ndarray) else len(column)


def take(column: Column, index: Array) -> Column:
    return column.take(index, axis=0) if isinstance(column, np.ndarray) else column.take(index)


def concatenate(parts: Sequence[Column]) -> Column:
    """The parts one below the other. An error's `loc` is the first row of the part that does not fit."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if any(isinstance(part, LabelLists) and len(part.labels) for part in parts):
        parts = list(map(like_lists, parts))
    if (typical := next((part for part in parts if not all_missing(part)), None)) is not None:
        parts = [_missing_like(typical, len(part)) if all_missing(part) else part for part in parts]
    starts = np.cumsum([0, *map(len, parts)]).tolist()
    for start, part in zip(starts, parts, strict=False):
        if _form(part) != _form(parts[0]):
            message = "the cells here are lists of another length or kind than those before."
            raise InputError((start,), message, "ragged_matrix")
    if arrays := [part for part in parts if isinstance(part, np.ndarray)]:
        return np.concatenate(in_one_type(arrays))
    if lists := [part for part in parts if isinstance(part, LabelLists)]:
        rows = np.concatenate([part.rows + start for start, part in zip(starts, lists, strict=False)])
        return LabelLists(_concatenate_labels([part.labels for part in lists]), rows, starts[-1])
    return _concatenate_labels([part for part in parts if isinstance(part, Labels)])


def like_lists(column: Column) -> Column:
    """A part of a column whose other parts are lists of labels.

    Rows such as [1] or [0, 1] look like a 0/1 matrix when they stand alone. Here they are label numbers.
    """
    if not isinstance(column, np.ndarray) or column.dtype != np.bool_ or column.ndim != 2:
        return column
    width = column.shape[1]
    if width > 2 or (width == 2 and (column[:, 0] == column[:, 1]).any()):
        return column
    rows = np.repeat(np.arange(len(column)), width)
    return LabelLists(Labels(["0", "1"], column.ravel().astype(np.int32)), rows, len(column))


def beside_label_numbers(columns: dict[Loc, Column], limits: Limits) -> dict[Loc, Column]:
    """Short rows of numbers may be a 0/1 matrix or lists of labels. The other multilabel columns tell."""
    widths = {loc: each.shape[1] for loc, each in columns.items() if isinstance(each, np.ndarray)}
    for loc, column in list(columns.items()):
        if not isinstance(column, LabelLists) or column.labels.from_strings:
            continue
        if _is_faulty_matrix(column, beside_pairs=2 in widths.values()):
            numbers = np.array([int(column.labels.names[code] or 0) for code in column.labels.codes])
            ends = np.bincount(column.rows, minlength=len(column)).cumsum()
            with within(*loc):
                read_flags([row.tolist() for row in np.split(numbers, ends[:-1])], limits)
        if set(column.labels.present) - {"0"}:
            # Beside a second label, rows such as [0] and [1] cannot be a matrix of one column.
            columns = columns | {at: like_lists(columns[at]) for at, width in widths.items() if width == 1}
    return columns


def _is_faulty_matrix(lists: LabelLists, beside_pairs: bool) -> bool:
    """Whether lists of label numbers are more likely a 0/1 matrix of two columns with a faulty row.

    That is so if most of them are pairs, and either another column is such a matrix or some pair is [1, 0].
    """
    if not len(lists) or 2 * (np.bincount(lists.rows) == 2).sum() < len(lists):
        return False
    ones, zeros = lists.labels.equals("1"), lists.labels.equals("0")
    falling = ones[:-1] & zeros[1:] & (lists.rows[:-1] == lists.rows[1:])
    return beside_pairs or bool((ones | zeros).all() and falling.any())


def _missing_like(column: Column, rows: int) -> Column:
    return with_missing(take(column, np.empty(0, np.intp)), np.ones(rows, np.bool_))


def _form(column: Column) -> object:
    return column.shape[1:] if isinstance(column, np.ndarray) else type(column)


def _concatenate_labels(parts: Sequence[Labels]) -> Labels:
    index: dict[str | None, int] = {}
    codes = []
    for part in parts:
        table = np.array([index.setdefault(name, len(index)) for name in part.names], np.int32)
        codes.append(table.take(part.codes))
    return Labels(list(index), np.concatenate(codes), any(part.from_strings for part in parts))


def first_difference(a: Column, b: Column) -> int | None:
    """The first row in which two columns of one length differ."""
    if _form(a) != _form(b):
        return 0
    if isinstance(a, LabelLists) and isinstance(b, LabelLists):
        both = _concatenate_labels([a.labels, b.labels])
        cells = np.concatenate([a.rows, b.rows]).astype(np.int64) * len(both.names) + both.codes
        rows = np.setxor1d(cells[: len(a.labels)], cells[len(a.labels) :]) // max(len(both.names), 1)
    elif isinstance(a, Labels) and isinstance(b, Labels):
        rows = np.flatnonzero(b.recode(a.names) != a.codes)
    else:
        # Two missing values agree.
        rows = np.nonzero(~np.isclose(np.asarray(a), np.asarray(b), 0, 0, equal_nan=True))[0]
    return int(rows[0]) if len(rows) else None
