"""The columns of a request once they are read: arrays of numbers, labels, and lists of labels.

A missing value is a null label or a NaN. It stays until all columns are side by side, so that a row which
one model's file lacks is dropped for every model.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from scoreline.core.arrays import Array, cached_property, count_codes
from scoreline.core.precision import as_written
from scoreline.errors import InputError, Loc
from scoreline.schemas.base import MAX_COUNT
from scoreline.schemas.requests import OUTPUT_COLUMNS

TRUTH: Loc = ("y_true",)


@dataclass(frozen=True)
class Named:
    """Labels, each as an index into `names`. Names are distinct, and None stands for null."""

    names: list[str | None]
    codes: Array
    # Whether a source that has types held the labels as strings, as in "10", and not as numbers.
    from_strings: bool = False

    @cached_property
    def present(self) -> list[str | None]:
        """The names that some row has."""
        counts = count_codes(self.codes, len(self.names)).tolist()
        return [name for name, count in zip(self.names, counts, strict=True) if count]

    def equals(self, name: str | None) -> Array:
        same: Array = self.codes == (self.names.index(name) if name in self.names else len(self.names))
        return same

    def lookup(self, table: list[int]) -> Array:
        """Each label's entry in a table that has one for each name."""
        # Usually the codes are already the right ones, and stay as narrow as they came.
        same = len(table) <= 256 and table == list(range(len(table)))
        return self.codes if same else np.array(table, np.int32).take(self.codes)

    def recode(self, order: Iterable[str | None], missing: int = -1) -> Array:
        """Each label's index in `order`."""
        index = {name: code for code, name in enumerate(order)}
        return self.lookup([index.get(name, missing) for name in self.names]).astype(np.intp, copy=False)

    def first_of(self, names: Iterable[str | None]) -> tuple[int, str | None]:
        """The first row that has one of these names, and the name that it has."""
        place = int((self.recode(names) >= 0).argmax())
        return int(self.rows[place]) if isinstance(self, LabelLists) else place, self.names[self.codes[place]]


@dataclass(frozen=True)
class Labels(Named):
    """One label in each row."""

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, index: Array) -> "Labels":
        return Labels(self.names, self.codes[index], self.from_strings)


@dataclass(frozen=True, kw_only=True)
class LabelLists(Named):
    """Any number of labels in each of `length` rows. `rows` has the row that each label belongs to."""

    rows: Array
    length: int

    def __len__(self) -> int:
        return self.length

    def take(self, index: Array) -> "LabelLists":
        moved_to = np.full(self.length, -1)
        moved_to[index] = np.arange(len(index))
        kept = np.flatnonzero(moved_to[self.rows] >= 0)
        return replace(self, codes=self.codes[kept], rows=moved_to[self.rows[kept]], length=len(index))


Column = Array | Labels | LabelLists
SomeNamed = TypeVar("SomeNamed", bound=Named)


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
        return sum(max(len(x), len(x.codes)) if isinstance(x, Named) else x.size for x in self.values())

    @property
    def listed_labels(self) -> int:
        return sum(len(each.codes) for each in self.values() if isinstance(each, LabelLists))


def decides_a_row(loc: Loc) -> bool:
    """The truth or a model's output, and not a group or a feature that has such a name."""
    field = loc[-1]
    is_output = field in OUTPUT_COLUMNS and field != "proxy"
    return (field == "y_true" or is_output) and loc[0] not in ("groups", "features")


def label_columns(columns: Columns) -> dict[Loc, Labels | LabelLists]:
    """The truth and the predictions, where they hold names."""
    return {loc: each for loc, each in columns.items() if isinstance(each, Named) and decides_a_row(loc)}


def names_in(column: Column) -> list[str]:
    """Returns the labels that some row has."""
    return [name for name in column.present if name is not None] if isinstance(column, Named) else []


def rows_by_name(columns: Iterable[Named], count: Array | None) -> Counter[str]:
    rows = Counter[str]()
    for column in columns:
        weights = count[column.rows] if count is not None and isinstance(column, LabelLists) else count
        totals = zip(
            column.names, count_codes(column.codes, len(column.names), weights).tolist(), strict=True
        )
        rows.update({name: n for name, n in totals if n and name is not None})
    return rows


def missing_rows(column: Column) -> Array:
    if isinstance(column, Labels):
        return column.equals(None)
    if isinstance(column, LabelLists):
        return np.bincount(column.rows[column.equals(None)], minlength=len(column)) > 0
    # A missing value fills its whole row.
    return np.asarray(np.isnan(column[:, :1]).any(axis=1) if column.ndim > 1 else np.isnan(column))


def with_missing(column: Column, absent: Array) -> Column:
    """The column's rows, with a missing value put in wherever `absent` is true."""
    if isinstance(column, np.ndarray):
        # Flags become float16, to have room for NaN.
        filled = np.full((len(absent), *column.shape[1:]), np.nan, np.result_type(column, np.float16))
        filled[~absent] = column
        return filled
    gaps, places = np.flatnonzero(absent), np.flatnonzero(~absent)
    joined = join_labels([replace(column, names=[None], codes=np.zeros_like(gaps)), column])
    if isinstance(joined, LabelLists):
        return replace(joined, rows=np.append(gaps, places[joined.rows]), length=len(absent))
    return joined.take(np.append(gaps, places).argsort())


def take(column: Column, index: Array) -> Column:
    return column.take(index, axis=0) if isinstance(column, np.ndarray) else column.take(index)


def join_labels(parts: Iterable[SomeNamed]) -> SomeNamed:
    """The last part, with the labels of all parts. Equal names become one, within a part too."""
    index: dict[str | None, int] = {}
    codes, from_strings = [], False
    for part in parts:
        table = [index.setdefault(name, len(index)) for name in part.names]
        codes.append(part.lookup(table))
        from_strings |= part.from_strings
    if len(codes) == 1 and len(index) == len(part.names):
        return part
    joined = codes[0] if len(codes) == 1 else np.concatenate(codes)
    return replace(part, names=list(index), codes=joined, from_strings=from_strings)


def concatenate(parts: Sequence[Column]) -> Column:
    """The parts one below the other. An error's `loc` is the first row of the part that does not fit."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if any(isinstance(part, LabelLists) and len(part.codes) for part in parts):
        parts = list(map(like_lists, parts))
    # A part in which every value is missing does not show whether it is of labels, numbers or lists.
    blank = [isinstance(part, Labels) and None in part.names and part.present == [None] for part in parts]
    if any(blank) and not all(blank):
        empty = take(parts[blank.index(False)], np.empty(0, np.intp))
        parts = [
            with_missing(empty, np.ones(len(x), np.bool_)) if b else x
            for x, b in zip(parts, blank, strict=True)
        ]
    starts = np.cumsum([0, *map(len, parts)]).tolist()
    for start, part in zip(starts, parts, strict=False):
        if _form(part) != _form(parts[0]):
            message = "the cells here are lists of another length or kind than those before."
            raise InputError((start,), message, "ragged_matrix")
    if arrays := [part for part in parts if isinstance(part, np.ndarray)]:
        return np.concatenate(in_one_type(arrays))
    if lists := [part for part in parts if isinstance(part, LabelLists)]:
        rows = np.concatenate([part.rows + start for start, part in zip(starts, lists, strict=False)])
        return replace(join_labels(lists), rows=rows, length=starts[-1])
    return join_labels([part for part in parts if isinstance(part, Labels)])


def _form(column: Column) -> object:
    return column.shape[1:] if isinstance(column, np.ndarray) else type(column)


def in_one_type(parts: list[Array]) -> list[Array]:
    """Beside floats of another width, float32's 0.7 becomes 0.7, and not 0.699999988."""
    if len({part.dtype for part in parts if part.dtype.kind == "f"}) < 2:
        return parts
    return [as_written(part) if part.dtype.kind == "f" else part for part in parts]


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
    return LabelLists(["0", "1"], column.ravel().astype(np.int32), rows=rows, length=len(column))


def first_difference(a: Column, b: Column) -> int | None:
    """The first row in which two columns of one length differ."""
    if _form(a) != _form(b):
        return 0
    if isinstance(a, LabelLists) and isinstance(b, LabelLists):
        both = join_labels([a, b])
        cells = np.concatenate([a.rows, b.rows]).astype(np.int64) * len(both.names) + both.codes
        rows = np.setxor1d(cells[: len(a.codes)], cells[len(a.codes) :]) // max(len(both.names), 1)
    elif isinstance(a, Labels) and isinstance(b, Labels):
        rows = np.flatnonzero(b.recode(a.names) != a.codes)
    else:
        # Two missing values agree.
        rows = np.nonzero(~np.isclose(np.asarray(a), np.asarray(b), 0, 0, equal_nan=True))[0]
    return int(rows[0]) if len(rows) else None


def check_total(counts: Array) -> None:
    if counts.max(initial=0) > MAX_COUNT or counts.sum(dtype=np.float64) > MAX_COUNT:
        raise InputError((), f"The counts add up to more than {MAX_COUNT}, the most that JSON holds exactly.")
