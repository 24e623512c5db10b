"""Reads the values of one column, and refuses the first that is faulty. An error's `loc` starts with its row.

A column comes as a list, as pieces of a JSON array, or from the tables' converter. All of them pass through
`read_values`, so the same checks apply to every interface.
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.precision import as_written
from scoreline.data.columns import (
    Column,
    LabelLists,
    Labels,
    check_total,
    in_one_type,
    like_lists,
)
from scoreline.data.missing import Missing
from scoreline.errors import InputError, Loc, quote, within
from scoreline.schemas.base import MAX_COST
from scoreline.schemas.columns import (
    FILL_OR_DROP,
    NUMBER_KINDS,
    Coded,
    Kind,
    as_list,
    group_name,
    label_name,
    pieces_of,
)
from scoreline.settings import Limits

# Within these, sums of squared weights neither overflow nor vanish.
MIN_WEIGHT, MAX_WEIGHT = 1e-100, 1e100

# By the code of a type, whatever its byte order. All others become float64.
_FLOATS: dict[str, type] = {"f": np.float32, "e": np.float16}
NUMBERS: frozenset[type] = frozenset({int, float})
_QUOTED_NUMBER = re.compile(r"\s*[+-]?[0-9.]+(?:[eE][+-]?[0-9]+)?\s*")
NOT_A_NUMBER = "Correct it or remove the row. If it means missing, list it in `missing_values`."


def _as_floats(values: list[Any], allowed: frozenset[type] = NUMBERS) -> Array | None:
    try:
        return np.array(values, np.float64) if set(map(type, values)) <= allowed else None
    except OverflowError:
        return None


def _usable(values: Array | None) -> bool:
    return values is not None and bool(np.isfinite(values).all())


def _refuse_element(value: Any, loc: tuple[int, ...], allowed: frozenset[type], advice: str) -> None:
    if type(value) not in allowed or not abs(value) <= sys.float_info.max:
        if isinstance(value, str):
            advice = "Remove the quotes." if _QUOTED_NUMBER.fullmatch(value) else NOT_A_NUMBER
        elif value is None or value != value:
            advice = FILL_OR_DROP
        elif type(value) in NUMBERS:
            advice = "Correct it or remove the row."
        raise InputError(loc, f"Expected a finite number, not {quote(value)}. {advice}", "number_type")


def refuse_where(bad: Array, values: Array, message: str) -> None:
    if bad.any():
        where = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
        value = values[where].item()
        shown = quote(int(value) if value.is_integer() and abs(value) < 1e17 else value)
        raise InputError(where, message.format(shown))


def _join(parts: list[Any], empty: tuple[int, ...]) -> Array:
    """Floats keep their width. One piece is not copied, and so is never written to."""
    parts = [
        part.astype(_FLOATS.get(part.dtype.char, float), copy=False) for part in parts or [np.empty(empty)]
    ]
    values: Array = np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.concatenate(in_one_type(parts))
    # -0.0 becomes 0.0, so that equal scores have equal bits. As an integer it is the lowest of all.
    bits = values.view(f"i{values.itemsize}")
    values = values + 0.0 if bits.min(initial=0) == np.iinfo(bits.dtype).min else values.view()
    values.flags.writeable = False
    return values


def read_numbers(value: Any, limits: Limits) -> Array:
    parts = []
    for start, piece in pieces_of(value, floats=True):
        if isinstance(piece, Coded):
            distinct = _as_floats(piece.values)
            values = None if distinct is None else distinct.take(piece.codes)
        else:
            values = _as_floats(piece) if isinstance(piece, list) else piece if piece.ndim == 1 else None
        if not _usable(values):
            for row, element in enumerate(as_list(piece), start):
                _refuse_element(element, (row,), NUMBERS, "Give one number per row.")
        parts.append(values)
    return _join(parts, (0,))


def read_scores(value: Any, limits: Limits) -> Array:
    """Binary scores: one in each row, or one for each of the two labels."""
    first = next((piece for _, piece in pieces_of(value, floats=True)), [0])
    if isinstance(first, Coded):
        first = [first.values[first.codes[0]]]
    if not isinstance(first[0], list | np.ndarray):
        return read_numbers(value, limits)
    advice = "Give one number per row, or the two of predict_proba."
    if len(first[0]) not in (1, 2):
        message = f"This row has {len(first[0])} scores. {advice} For more, use the task multiclass."
        raise InputError((0,), message, "number_type")
    scores = read_matrix(value, limits, advice=advice)
    return scores if scores.shape[1] == 2 else scores[:, 0]


def read_matrix(
    value: Any,
    limits: Limits,
    allowed: frozenset[type] = NUMBERS,
    advice: str = "Give one number per class in every row.",
) -> Array:
    parts, width = [], None
    for start, piece in pieces_of(value, floats=True):
        values = piece if isinstance(piece, np.ndarray) else _stack(as_list(piece), allowed)
        if values is None or values.ndim != 2 or width not in (None, values.shape[1]) or not _usable(values):
            _refuse_row(as_list(piece), start, width, allowed, advice)
        assert values is not None
        width = values.shape[1]
        limits.check("max_classes", width, (0,))
        parts.append(values)
    return _join(parts, (0, 0))


def _stack(rows: list[Any], allowed: frozenset[type]) -> Array | None:
    if set(map(type, rows)) != {list} or len(set(map(len, rows))) != 1:
        return None
    values = _as_floats(list(chain.from_iterable(rows)), allowed)
    return None if values is None else values.reshape(len(rows), len(rows[0]))


def _refuse_row(
    rows: list[Any], start: int, width: int | None, allowed: frozenset[type], advice: str
) -> None:
    for index, row in enumerate(rows, start):
        if not isinstance(row, list):
            hint = " Labels in one text need `label_separator`." * (isinstance(row, str) and bool in allowed)
            message = f"Expected a list with a value per class, not {quote(row)}.{hint}"
            raise InputError((index,), message, "list_type")
        width = len(row) if width is None else width
        if len(row) != width:
            message = f"This row has {len(row)} values and the first has {width}. {advice}"
            raise InputError((index,), message, "ragged_matrix")
        for column, element in enumerate(row):
            _refuse_element(element, (index, column), allowed, advice)


def read_counts(value: Any, limits: Limits) -> Array:
    counts = read_numbers(value, limits).astype(np.float64, copy=False)
    refuse_where(counts < 0, counts, "A count cannot be negative, and this is {}.")
    refuse_where(
        counts != np.floor(counts), counts, "A count is a whole number, not {}. Use `sample_weight`."
    )
    check_total(counts)
    return counts.astype(np.int64)


def read_weights(value: Any, limits: Limits) -> Array:
    weights = read_numbers(value, limits).astype(np.float64, copy=False)
    refuse_where(weights < 0, weights, "A weight cannot be negative, and this is {}.")
    message = (
        f"A weight is 0 or between {MIN_WEIGHT} and {MAX_WEIGHT}, not {{}}. Only ratios matter: rescale them."
    )
    refuse_where((weights > MAX_WEIGHT) | ((weights < MIN_WEIGHT) & (weights > 0)), weights, message)
    return weights


def read_costs(value: Any, limits: Limits) -> Array:
    costs = as_written(read_numbers(value, limits))
    refuse_where(
        (costs < 0) | (costs > MAX_COST), costs, f"A cost lies between 0 and {MAX_COST:g}, and this is {{}}."
    )
    return costs


_Namer = Callable[[object], str | None]
_SCALARS = frozenset({int, float, bool, str, type(None)})
_FLAG_TYPES = NUMBERS | {bool}
_NEEDS_ID = "Drop the row or fill it in."
OWN_ID = "Each row needs an id of its own. If rows belong together, give the column as `cluster_id`."


def _encode(values: list[Any]) -> Coded:
    kinds = set(map(type, values))
    if not kinds <= _SCALARS or {int, float} <= kinds:
        # Lists cannot be keys, and a large float would hide behind the equal int.
        return Coded(values, np.arange(len(values)))
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return Coded(list(codes), np.fromiter(map(codes.__getitem__, values), np.intp, len(values)))


def _name_or_null(value: object) -> str | None:
    return None if value is None else label_name(value)


def _labels(
    value: Any, limits: Limits, limit: str = "", advice: str = "", name_of: _Namer = _name_or_null
) -> Labels:
    """`limit` names the limit on the number of distinct labels. With one, their length is limited too."""
    index: dict[str | None, int] = {}
    parts, from_strings = [], False
    for start, piece in pieces_of(value, floats=False):
        values = piece.values if isinstance(piece, Coded) else as_list(piece)
        kinds, errors = set(map(type, values)), {}
        from_strings = from_strings or str in kinds
        # Ids seldom repeat, so whole numbers and ASCII text are named without a Python call for each.
        names: list[Any] = list(map(str, values)) if not limit and kinds <= {int, str} else []
        coded = piece if isinstance(piece, Coded) else Coded(values, np.arange(len(values)))
        if not names or not all(map(str.isascii, names)):
            coded = piece if isinstance(piece, Coded) else _encode(values)
            names = []
            for code, element in enumerate(coded.values):
                try:
                    if (name := name_of(element)) and limit:
                        limits.check("max_label_length", len(name), ())
                    names.append(name)
                except InputError as error:
                    errors[code] = error
        # A file's dictionary may hold values that no row has.
        if errors and (faulty := np.isin(coded.codes, list(errors))).any():
            row = int(faulty.argmax())
            raise errors[int(coded.codes[row])].at((start + row,))
        table = np.full(len(coded.values), -1, np.int32)
        table[np.delete(np.arange(len(table)), list(errors))] = [
            index.setdefault(n, len(index)) for n in names
        ]
        if limit:
            limits.check(limit, len(index) - (None in index), (), advice)
        # Usually the codes are already the right ones, and stay as narrow as they came.
        parts.append(coded.codes if (table == np.arange(len(table))).all() else table.take(coded.codes))
    codes = parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty(0, np.int32)])
    return Labels(list(index), codes, from_strings)


def refuse_nulls(
    labels: Labels, loc: Loc = (), message: str = f"This label is null. {FILL_OR_DROP}"
) -> Labels:
    if None in labels.names and None in labels.present:
        raise InputError((*loc, int(labels.equals(None).argmax())), message, "label_type")
    return labels


def read_labels(value: Any, limits: Limits) -> Labels:
    advice = "Are these row ids, scores or free text? Lists of labels need the task multilabel."
    return refuse_nulls(_labels(value, limits, "max_classes", advice))


def read_classes(value: Any, limits: Limits) -> Labels | Array:
    """A label in each row, or a one-hot row: a 0 or 1 for each class, which gives a boolean matrix."""
    if not isinstance(value, np.ndarray) or value.ndim != 2:
        try:
            return read_labels(value, limits)
        except InputError:
            first = next((as_list(piece)[0] for _, piece in pieces_of(value, floats=False)), None)
            if not isinstance(first, list) or len(first) < 2 or not set(map(type, first)) <= _FLAG_TYPES:
                raise
    flags = read_flags(value, limits, "Give one label in every row, or a 0 or 1 for each class.")
    if (faulty := flags.sum(axis=1) != 1).any():
        row = int(faulty.argmax())
        message = f"This row marks {flags[row].sum()} classes. Mark exactly one, or use the task multilabel."
        raise InputError((row,), message, "label_type")
    return flags


def read_answers(value: Any, limits: Limits) -> Labels:
    """Predictions that may be null or free text."""
    return _labels(value, limits)


def read_any(value: Any, limits: Limits) -> Labels:
    """Single values of any type, for a task that judges them itself."""
    return _labels(value, limits, name_of=group_name)


def read_ids(value: Any, limits: Limits) -> Labels:
    ids = refuse_nulls(_labels(value, limits), message=f"This id is null. {_NEEDS_ID}")
    if "" in ids.names and "" in ids.present:
        raise InputError((int(ids.equals("").argmax()),), f"This id is empty. {_NEEDS_ID}", "label_type")
    return ids


def refuse_repeats(ids: Labels) -> Labels:
    if len(ids.present) < len(ids):
        _, firsts = np.unique(ids.codes, return_index=True)
        row = int(np.setdiff1d(np.arange(len(ids)), firsts)[0])
        earlier = int((ids.codes == ids.codes[row]).argmax())
        message = f"The id {quote(ids.names[ids.codes[row]])} is also in row {earlier}. {OWN_ID}"
        raise InputError((row,), message, "duplicate_id")
    return ids


def read_group(value: Any, limits: Limits) -> Labels:
    advice = "Are these row ids? Group by something coarser. Timestamps go in `time`."
    return _labels(value, limits, "max_slices", advice, group_name)


def read_label_sets(value: Any, limits: Limits) -> Array | LabelLists:
    """A 0/1 matrix, or lists of labels. Lists of numbers are labels only if they cannot be such a matrix."""
    if _first_cell_is_a_name(value):
        return _label_lists(value, limits, from_strings=True)
    try:
        return read_flags(value, limits)
    except InputError:
        rows = [row for _, piece in pieces_of(value, floats=False) for row in as_list(piece)]
        if not all(map(_holds_label_numbers, rows)):
            raise
    return _label_lists([list(map(label_name, row)) for row in rows], limits, from_strings=False)


def read_flags(
    value: Any, limits: Limits, advice: str = "Give a 0 or 1 per label in every row, or lists of labels."
) -> Array:
    matrix = read_matrix(value, limits, _FLAG_TYPES, advice)
    refuse_where((matrix != 0) & (matrix != 1), matrix, f"Expected 0 or 1, not {{}}. {advice}")
    return matrix.astype(np.bool_)


def _holds_label_numbers(row: Any) -> bool:
    """A list names no label twice. That tells it from a row of a 0/1 matrix that is faulty or cut short."""
    return (
        isinstance(row, list)
        and all(type(each) in NUMBERS and 0 <= each < 2**31 and each % 1 == 0 for each in row)
        and len(set(row)) == len(row)
    )


def split_labels(cell: Any, separator: str) -> Any:
    """The labels in a cell such as "rust scab". Empty text has none. Lists and nulls stay as they are."""
    if cell is None or cell != cell or isinstance(cell, list | dict):
        return cell
    return list(filter(None, map(str.strip, str(group_name(cell)).split(separator))))


def _first_cell_is_a_name(value: Any) -> bool:
    for _, piece in pieces_of(value, floats=True):
        if not isinstance(piece, list):
            return False
        for row in filter(lambda row: row != [], piece):
            return isinstance(row, list) and isinstance(row[0], str)
    return True


def _label_lists(value: Any, limits: Limits, from_strings: bool) -> LabelLists:
    index: dict[str, int] = {}
    codes, lengths = [np.empty(0, np.int32)], [np.empty(0, np.intp)]
    for start, piece in pieces_of(value, floats=False):
        rows = as_list(piece)
        for number, row in enumerate(rows, start):
            if type(row) is not list:
                raise InputError((number,), f"Expected a list of label names, not {quote(row)}.", "list_type")
            for place, name in enumerate(row):
                if type(name) is not str or name not in index:
                    _add_name(index, name, (number, place), limits)
        codes.append(np.fromiter(map(index.__getitem__, chain.from_iterable(rows)), np.int32))
        lengths.append(np.fromiter(map(len, rows), np.intp))
    sizes = np.concatenate(lengths)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return LabelLists(
        Labels(list(index), np.concatenate(codes), from_strings and bool(index)), owners, len(sizes)
    )


def _add_name(index: dict[str, int], name: Any, loc: Loc, limits: Limits) -> None:
    if not isinstance(name, str):
        raise InputError(loc, f"In lists of labels, a name is a string, not {quote(name)}.", "label_type")
    limits.check("max_label_length", len(name), loc)
    limits.check("max_classes", len(index) + 1, loc)
    with within(*loc):
        index[label_name(name)] = len(index)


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
