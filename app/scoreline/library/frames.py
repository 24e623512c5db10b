"""What data frames say beyond their values: which row is which, and the names and order of the classes."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from scoreline.data.class_columns import match_classes
from scoreline.data.columns import Columns, Labels
from scoreline.data.dataset import Source
from scoreline.errors import InputError, Loc, path_of
from scoreline.library.values import columns_by_name, is_frame, plain
from scoreline.schemas.columns import ColumnType, label_from_text, label_name

# A column as the caller passed it, with its place in the request and its type.
Passed = tuple[Loc, ColumnType, object]


def require_one_row_order(columns: Iterable[tuple[Loc, object]]) -> None:
    """Refuses pandas columns that have the same index in different orders.

    Rows are matched by position here and by index in pandas. The two readings give different answers, and
    either may be meant: one column may have been sorted, or made afresh from a shuffled frame.
    """
    if (pandas := sys.modules.get("pandas")) is None:
        return
    seen: list[tuple[Loc, Any]] = []
    for loc, column in columns:
        if not isinstance(column, pandas.Series | pandas.DataFrame):
            continue
        if any(column.index.equals(index) for _, index in seen):
            continue
        for other, index in seen:
            if _same_entries(column.index, index):
                message = (
                    f"This has the same pandas index as {path_of(other)}, but in another order. To match "
                    "rows by index, call .sort_index() on both. To match them by position, pass .to_numpy()."
                )
                raise InputError(loc, message, "index_mismatch")
        seen.append((loc, column.index))


def _same_entries(a: Any, b: Any) -> bool:
    return (len(a), a.nlevels) == (len(b), b.nlevels) and bool(a.isin(b).all() and b.isin(a).all())


def shared_index_name(tables: Sequence[object]) -> str | None:
    """The name of the index, if all the tables are pandas frames whose indexes have that one name."""
    names = {
        getattr(getattr(table, "index", None), "name", None) if is_frame(table) else None for table in tables
    }
    return name if len(names) == 1 and isinstance(name := names.pop(), str) else None


def column_named(frame: Any, name: str) -> object:
    """The frame's column of exactly this name, or None."""
    if isinstance(frame, dict):
        return frame.get(name)
    if hasattr(type(frame), "column_names"):
        return frame[name] if frame.column_names.count(name) == 1 else None
    # Other frames than those of pandas and polars may have to run a query to give a column.
    known = hasattr(type(frame), "iloc") or hasattr(type(frame), "get_columns")
    return frame[name] if known and name in frame.columns else None


def with_classes_of_frames(source: Source, passed: Iterable[Passed]) -> Source:
    """Adds the names of each frame's columns, by which the dataset matches them to the labels."""
    labels, class_names = getattr(source.request, "labels", None), {}
    for loc, column, frame in passed:
        if not column.wide or not is_frame(frame):
            continue
        names = [label_from_text(each) for each in columns_by_name(frame)]
        if names != [str(number) for number in range(len(names))]:
            if len(set(names)) == len(names) > 1:
                class_names[loc] = names
        # pandas gives a RangeIndex to the columns that nobody named, and those go by position.
        elif type(getattr(frame, "columns", None)).__name__ != "RangeIndex":
            _require_one_reading(loc, names, labels)
    return replace(source, class_names=class_names) if class_names else source


def _require_one_reading(loc: Loc, numbers: list[str], labels: list[str] | None) -> None:
    if labels and labels != numbers and set(labels) == set(numbers):
        message = (
            "The columns are named 0, 1 and so on, which may be their classes or their positions in "
            "`labels`. Put the columns in the order of `labels`, or pass a matrix without names."
        )
        raise InputError(loc, message, "ambiguous_column")


def with_order_of_categories(source: Source, truth: object) -> Source:
    """An ordered categorical truth gives the order of `labels`, for a caller who gave none."""
    if source.task != "multiclass" or (categories := _ordered_categories(truth)) is None:
        return source
    request: Any = source.request
    order = [name for name in categories if name not in (request.missing_values or ())]
    # A label outside the categories is a class too, and has no place in their order.
    labelled = ("y_true",) if request.unknown_predictions == "wrong" else ("y_true", "y_pred")
    for loc, column in source.columns.items():
        if loc[-1] in labelled and isinstance(column, Labels) and not {None, *order} >= set(column.present):
            return source
        # Scores without names may be in this order, or in the sorted one that scikit-learn gives them.
        if loc[-1] == "y_score" and _named_classes(source, loc) != set(order):
            return source
    return replace(source, request=request.model_copy(update={"labels": order or None}))


def _named_classes(source: Source, loc: Loc) -> set[str]:
    """The classes that the names of a matrix's columns hold."""
    names = source.origins[loc].names if loc in source.origins else source.class_names.get(loc, [])
    if len(names) < 2:
        return set()
    return set(match_classes({loc: names}, Columns(source.columns), None, names_are_labels=False) or ())


def _ordered_categories(column: Any) -> list[str] | None:
    """The categories of pandas' ordered Categorical, polars' Enum or Arrow's ordered dictionary."""
    dtype = getattr(column, "dtype", None)
    if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":
        values = column.dtype.categories
    elif getattr(getattr(column, "type", None), "ordered", False):
        values = (column.combine_chunks() if hasattr(column, "chunks") else column).dictionary
    else:
        return None
    try:
        return list(dict.fromkeys(map(label_name, plain(values))))
    except InputError:
        # A category that no row has need not be a valid label.
        return None
