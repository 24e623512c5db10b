"""Missing values: which ones a column may have, and the rows that are left out for them."""

from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from scoreline.core.arrays import Array, cached_property
from scoreline.data.columns import (
    TRUTH,
    Column,
    Columns,
    Labels,
    check_total,
    decides_a_row,
    missing_rows,
    with_missing,
)
from scoreline.errors import InputError, Loc, within
from scoreline.schemas.columns import FILL_OR_DROP, Coded, Piece, Pieces, label_name, pieces_of
from scoreline.schemas.requests import Truth
from scoreline.schemas.times import TIME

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
    values: Collection[str] = ()

    @property
    def active(self) -> bool:
        return self.allowed or bool(self.values)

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
            return value in self.values
        if isinstance(value, list):
            return any(map(self.includes, value))
        if isinstance(value, float):
            return value != value or value in self._numbers
        return value is None or (isinstance(value, int) and label_name(value) in self.values)

    def _found_in(self, piece: Piece) -> Array:
        if isinstance(piece, Coded):
            return self._found_in(piece.values).take(piece.codes)
        if isinstance(piece, list):
            return np.fromiter(map(self.includes, piece), np.bool_, len(piece))
        with np.errstate(over="ignore"):
            numbers = np.array(list(self._numbers), piece.dtype if piece.dtype.kind == "f" else np.float64)
        found: Array = np.isnan(piece) | np.isin(piece, numbers[np.isfinite(numbers)])
        return np.asarray(found.any(axis=tuple(range(1, piece.ndim))))

    def check(self, loc: Loc) -> None:
        """Refuses the missing value at `loc`, unless such values are allowed."""
        if not self.allowed:
            raise InputError(loc, f"This value is missing. {FILL_OR_DROP}", "missing_value")

    def read(self, value: Any, read: Callable[[Any], Column]) -> Column:
        """The readers of numbers and lists refuse missing values, so those are taken out and put back."""
        if not self.active:
            return read(value)
        pieces = [piece for _, piece in pieces_of(value, floats=True)]
        found = [self._found_in(piece) for piece in pieces]
        if not any(each.any() for each in found):
            return read(Pieces(pieces))
        absent = np.concatenate(found)
        self.check((int(absent.argmax()),))
        kept = np.flatnonzero(~absent)
        if not len(kept):
            return Labels([None], np.zeros(len(absent), np.uint8))
        try:
            column = read(Pieces(map(_without, pieces, found)))
        except InputError as error:
            raise error.at((int(kept[int(error.loc[0])]), *error.loc[1:]) if error.loc else ()) from None
        return with_missing(column, absent)


REFUSED = Missing()


def missing_in(loc: Loc, request: object) -> Missing:
    """The rule for the column at `loc`."""
    if not isinstance(request, Truth):
        return REFUSED
    values = frozenset(request.missing_values or ())
    if loc[0] == "features":
        # The rows that lack a number are a slice of their own.
        return Missing(True, values)
    if request.missing == "refuse" and not values:
        return REFUSED
    if loc[0] == "groups" or loc[-1] == "proxy":
        return Missing(True, values)
    if not decides_a_row(loc):
        return REFUSED
    allowed = request.missing == "drop" or (request.missing == "estimate" and loc[-1] == request.truth_field)
    # Where no answer counts as a wrong one, a missing value does too.
    return Missing(allowed or (request.no_answer_is_wrong and loc[-1] == "y_pred"), values)


def _without(piece: Piece, absent: Array) -> Piece:
    if isinstance(piece, Coded):
        used, codes = np.unique(piece.codes[~absent], return_inverse=True)
        return Coded([piece.values[code] for code in used.tolist()], codes)
    if isinstance(piece, list):
        return [value for value, lacks in zip(piece, absent.tolist(), strict=True) if not lacks]
    return piece[~absent]


# The rows that `missing` left out: of each slice, by its group and value, and under None of the whole batch.
Dropped = Counter[tuple[str, str | None] | None]


def rows_that_count(columns: Columns, request: Truth, partial: bool) -> tuple[Columns, Array | None, Dropped]:
    """Those rows; their places, or None if they are all; and how many were dropped for a missing value."""
    present, dropped = _with_weight(columns, partial), Dropped()
    if request.missing == "drop":
        lacking = _lacking_rows(columns, request)
        lacking = lacking if present is None else lacking & present
        if lacking.any():
            dropped = _dropped(columns, lacking)
            present = ~lacking if present is None else present & ~lacking
            if not present.any() and not partial:
                message = (
                    f"All {dropped[None]} rows lack the truth or a model's output, so none is left to score."
                )
                raise InputError(("missing",), message, "no_rows")
    if present is None:
        return columns, None, dropped
    kept = np.flatnonzero(present)
    columns = columns.take(kept)
    for loc in filter(decides_a_row, columns):
        # A matrix of 0s and 1s was held as floats only to have room for NaN.
        if loc[-1] != "y_score" and (flags := columns.numbers(*loc)) is not None and flags.ndim == 2:
            columns[loc] = flags.astype(np.bool_, copy=False)
    return columns, kept, dropped


def _lacking_rows(columns: Columns, request: Truth) -> Array:
    """Where no answer counts as a wrong one, dropping it would flatter the model, so its row stays."""
    absent = {loc: missing_rows(column) for loc, column in columns.items() if decides_a_row(loc)}
    if request.no_answer_is_wrong:
        for loc in [loc for loc in absent if loc[-1] == "y_pred"]:
            unanswered = absent.pop(loc) & ~absent[TRUTH]
            for other in absent:
                if other != TRUTH and other[:-1] == loc[:-1] and (both := unanswered & absent[other]).any():
                    message = (
                        "This row has no prediction, so it is a miss and cannot be dropped. "
                        f"Give it a `{other[-1]}` of 0, or leave `{other[-1]}` out."
                    )
                    raise InputError((*other, int(both.argmax())), message, "missing_value")
    return np.asarray(np.logical_or.reduce(list(absent.values())))


def _with_weight(columns: Columns, partial: bool) -> Array | None:
    """Which rows have a count and a weight above 0, or None if all do."""
    present = None
    for name in ("count", "sample_weight"):
        column = columns.numbers(name)
        if column is not None and not column.all():
            present = column > 0 if present is None else present & (column > 0)
            if not present.any() and not partial:
                message = f"`{name}` is 0 in every row that counts. At least one must be above 0."
                raise InputError((name,), message, "no_rows")
    return present


def _dropped(columns: Columns, lacking: Array) -> Dropped:
    if (count := columns.numbers("count")) is not None:
        with within("count"):
            check_total(count)
        count = count[lacking]
    dropped = Dropped({None: int(lacking.sum() if count is None else count.sum())})
    for loc, column in columns.items():
        if loc[0] in ("groups", TIME) and isinstance(column, Labels):
            rows = zip(column.names, np.bincount(column.codes[lacking], count).tolist(), strict=False)
            dropped.update({(str(loc[-1]), name): int(n) for name, n in rows if n})
    return dropped
