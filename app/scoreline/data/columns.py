"""The columns of a request once they are read: arrays of numbers, labels, and lists of labels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.arrays import Array, cached_property
from scoreline.core.precision import as_written
from scoreline.errors import InputError, Loc
from scoreline.schemas.base import MAX_COUNT
from scoreline.schemas.requests import OUTPUT_COLUMNS

TRUTH: Loc = ("y_true",)


@dataclass(frozen=True)
class Labels:
    """A label per row, as an index into `names`. Names are distinct; None stands for null."""

    names: list[str | None]
    codes: Array
    # Whether a source that has types held the labels as strings, as in "10", and not as numbers.
    from_strings: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def present(self) -> list[str | None]:
        """The names that some row has."""
        if len(self.names) <= 4:
            # A few comparisons beat bincount, which first widens every code to 64 bits.
            return [name for code, name in enumerate(self.names) if (self.codes == code).any()]
        return [self.names[code] for code in np.flatnonzero(np.bincount(self.codes)).tolist()]

    def take(self, index: Array) -> "Labels":
        return replace(self, codes=self.codes[index])

    def equals(self, name: str | None) -> Array:
        same: Array = self.codes == (self.names.index(name) if name in self.names else len(self.names))
        return same

    def recode(self, order: Iterable[str | None], missing: int = -1) -> Array:
        """Each row's index in `order`."""
        index = {name: code for code, name in enumerate(order)}
        return np.array([index.get(name, missing) for name in self.names], np.intp).take(self.codes)


@dataclass(frozen=True)
class LabelLists:
    """Any number of labels per row: each label with the row it belongs to."""

    labels: Labels
    rows: Array
    length: int

    def __len__(self) -> int:
        return self.length

    def take(self, index: Array) -> "LabelLists":
        moved_to = np.full(self.length, -1)
        moved_to[index] = np.arange(len(index))
        kept = np.flatnonzero(moved_to[self.rows] >= 0)
        return LabelLists(self.labels.take(kept), moved_to[self.rows[kept]], len(index))


Column = Array | Labels | LabelLists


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


Named = Labels | LabelLists


def label_columns(columns: Columns) -> dict[Loc, Named]:
    """The truth and the predictions, where they hold names."""
    return {
        loc: column
        for loc, column in columns.items()
        if decides_a_row(loc) and isinstance(column, Labels | LabelLists)
    }


def names_in(column: Column) -> list[str]:
    """Returns the labels that some row has."""
    labels = column.labels if isinstance(column, LabelLists) else column
    return [name for name in labels.present if name is not None] if isinstance(labels, Labels) else []


def rows_by_name(columns: Iterable[Named], count: Array | None) -> Counter[str]:
    rows = Counter[str]()
    for column in columns:
        labels = column if isinstance(column, Labels) else column.labels
        weights = count if count is None or isinstance(column, Labels) else count[column.rows]
        totals = np.bincount(labels.codes, weights).tolist()
        rows.update(
            {name: n for name, n in zip(labels.names, totals, strict=False) if n and name is not None}
        )
    return rows


def decides_a_row(loc: Loc) -> bool:
    """The truth or a model's output, and not a group or a feature that has such a name."""
    return (
        loc[-1] in ("y_true", *OUTPUT_COLUMNS) and loc[-1] != "proxy" and loc[0] not in ("groups", "features")
    )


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


def in_one_type(parts: list[Array]) -> list[Array]:
    """Beside floats of another width, float32's 0.7 becomes 0.7, and not 0.699999988."""
    if len({part.dtype for part in parts if part.dtype.kind == "f"}) < 2:
        return parts
    return [as_written(part) if part.dtype.kind == "f" else part for part in parts]


def check_total(counts: Array) -> None:
    if counts.max(initial=0) > MAX_COUNT or counts.sum(dtype=np.float64) > MAX_COUNT:
        raise InputError((), f"The counts add up to more than {MAX_COUNT}, the most that JSON holds exactly.")
