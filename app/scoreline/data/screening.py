"""Prepares the columns for scoring: leaves out the rows that do not count, and merges spellings."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from scoreline.core.arrays import Array
from scoreline.data.columns import Column, Columns
from scoreline.data.labels import LabelLists, Labels
from scoreline.data.missing import decides_a_row, missing_rows
from scoreline.data.number_columns import check_total
from scoreline.data.spellings import Spellings, lookalikes
from scoreline.errors import InputError, Loc, within
from scoreline.schemas.requests import Truth
from scoreline.schemas.times import TIME

TRUTH: Loc = ("y_true",)
Named = Labels | LabelLists
# The rows that `missing` left out: of each slice, by its group and value, and under None of the whole batch.
Dropped = Counter[tuple[str, str | None] | None]
PLAIN_BINARY = {"0", "1", "-1"}


def rows_that_count(columns: Columns, request: Truth, partial: bool) -> tuple[Columns, Array | None, Dropped]:
    """Those rows; their places, or None if they are all; and how many were dropped for a missing value."""
    present, dropped = _with_weight(columns, partial), Dropped()
    deciding = [loc for loc in columns if decides_a_row(loc)]
    if request.missing == "drop":
        lacking = _lacking_rows({loc: missing_rows(columns[loc]) for loc in deciding}, request)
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
    for loc in deciding:
        # A matrix of 0s and 1s was held as floats only to have room for NaN.
        if loc[-1] != "y_score" and (flags := columns.numbers(*loc)) is not None and flags.ndim == 2:
            columns[loc] = flags.astype(np.bool_, copy=False)
    return columns, kept, dropped


def _lacking_rows(absent: dict[Loc, Array], request: Truth) -> Array:
    """Where no answer counts as a wrong one, dropping it would flatter the model, so its row stays."""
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


def merge_spellings(
    columns: Columns, request: Truth, listed: set[str], classes: set[str], partial: bool
) -> dict[Loc, Spellings]:
    """Gives each label and each value of a group one spelling, in place, and returns the spellings found.

    `classes` are the true labels among which two spellings might be two classes.
    A `partial` batch returns them even if it has no two alike, because another piece may have the other.
    """
    found: dict[Loc, Spellings] = {}

    def merge(place: Loc, named: dict[Loc, Named], listed: set[str], classes: set[str]) -> None:
        names = listed.union(*map(names_in, named.values()))
        plain = names <= PLAIN_BINARY
        if partial or (not plain and lookalikes(names)):
            # A plain number is preferred to any other spelling, so its rows need no counting.
            rows = Counter(names) if plain else rows_by_name(named.values(), columns.numbers("count"))
            found[place] = Spellings(rows, request.normalize_labels, frozenset(listed), frozenset(classes))
            if renames := found[place].renames:
                columns.update({loc: _renamed(column, renames) for loc, column in named.items()})

    merge(TRUTH, label_columns(columns), listed, classes)
    for loc, column in list(columns.items()):
        if loc[0] in ("groups", "strata") and isinstance(column, Labels):
            merge(loc, {loc: column}, set(), set())
    return found


def _renamed(column: Named, renames: Mapping[str, str]) -> Named:
    if isinstance(column, LabelLists):
        labels = _renamed(column.labels, renames)
        assert isinstance(labels, Labels)
        return LabelLists(labels, column.rows, len(column))
    index: dict[str | None, int] = {}
    codes = [
        index.setdefault(name if name is None else renames.get(name, name), len(index))
        for name in column.names
    ]
    return replace(column, names=list(index), codes=np.array(codes, np.int32).take(column.codes))
