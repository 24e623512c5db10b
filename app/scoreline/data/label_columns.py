"""Reads columns of labels, with one label or a set of them in each row.

A column comes as a list, as pieces of a JSON array, or from the tables' converter. Each distinct value is
named only once, and an error's `loc` starts with the row.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.data.labels import LabelLists, Labels
from scoreline.data.number_columns import NUMBERS, read_matrix, refuse_where
from scoreline.errors import InputError, Loc, quote, within
from scoreline.schemas.columns import FILL_OR_DROP, Coded, as_list, group_name, label_name, pieces_of
from scoreline.settings import Limits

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
