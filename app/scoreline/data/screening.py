"""What happens to the columns once they stand side by side: rows are left out, and spellings become one."""

import numpy as np

from scoreline.core.arrays import Array
from scoreline.data.columns import Column, Columns
from scoreline.data.labels import LabelLists, Labels
from scoreline.data.missing import decides_a_row, holes_in, only_holes
from scoreline.data.number_columns import check_total
from scoreline.data.spellings import Named, common_spellings, lookalikes, normalized, rows_by_name
from scoreline.errors import InputError, Loc, listing, within
from scoreline.schemas.requests import BinaryTruth, MultilabelTruth, Truth


def rows_that_count(columns: Columns, request: Truth, partial: bool) -> tuple[Columns, Array | None, int]:
    """Those rows; their places, or None if they are all; and how many were dropped for a missing value."""
    present, dropped = _with_weight(columns, partial), 0
    deciding = [loc for loc in columns if decides_a_row(loc)]
    if request.missing == "drop":
        lacking = np.logical_or.reduce([holes_in(columns[loc]) for loc in deciding])
        lacking = lacking if present is None else lacking & present
        if lacking.any():
            dropped = _rows_among(lacking, columns.numbers("count"))
            present = ~lacking if present is None else present & ~lacking
            if not present.any() and not partial:
                message = f"All {dropped} rows lack the truth or a model's output, so none is left to score."
                raise InputError(("missing",), message, "no_rows")
    if present is None:
        return columns, None, 0
    kept = np.flatnonzero(present)
    columns = columns.take(kept)
    columns.update({loc: _whole(columns[loc], loc, request) for loc in deciding})
    return columns, kept, dropped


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


def _rows_among(chosen: Array, count: Array | None) -> int:
    if count is None:
        return int(chosen.sum())
    with within("count"):
        check_total(count)
    return int(count[chosen].sum())


def _whole(column: Column, loc: Loc, request: Truth) -> Column:
    """The column as it would have been read without its holes."""
    if loc[-1] == "y_score":
        empty = (0,) if isinstance(request, BinaryTruth) else (0, 0)
        return np.empty(empty) if only_holes(column) else column
    if isinstance(request, MultilabelTruth) and isinstance(column, Labels):
        return LabelLists(Labels([], column.codes), np.empty(0, np.intp), 0)
    return column.astype(np.bool_, copy=False) if isinstance(column, np.ndarray) else column


def label_columns(columns: Columns) -> dict[Loc, Named]:
    """The truth and the predictions, where they hold names."""
    return {
        loc: column
        for loc, column in columns.items()
        if decides_a_row(loc) and isinstance(column, Labels | LabelLists)
    }


def with_one_spelling(columns: Columns, request: Truth, partial: bool) -> Columns:
    """The request's own spelling of a label wins.

    Batches must agree on names to be merged, so there a name takes its normal form, not its most common one.
    """
    count, result = columns.numbers("count"), Columns(columns)

    def unify(named: dict[Loc, Named], stated: list[str]) -> None:
        common = [] if partial else common_spellings(rows_by_name(named.values(), count))
        result.update(zip(named, normalized(list(named.values()), [*stated, *common]), strict=True))

    positive = [request.pos_label] if isinstance(request, BinaryTruth) and request.pos_label else []
    if request.labels and (alike := lookalikes(request.labels)):
        message = f"{listing(alike[0])} are one label under `normalize_labels`. List it once."
        raise InputError(("labels",), message, "duplicate")
    # Where there is no `pos_label`, 1 is the positive label, however it is spelt.
    unify(label_columns(columns), [*(request.labels or []), *positive, "1", "0", "-1"])
    for loc, column in columns.items():
        if loc[0] == "groups" and isinstance(column, Labels):
            unify({loc: column}, [])
    return result
