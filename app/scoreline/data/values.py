"""Reads the values of one column, and refuses the first that is faulty. An error's `loc` starts with its row.

A column comes as a list, as pieces of a JSON array, or from the tables' converter. All of them pass through
`read_values`, so the same checks apply to every interface.
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, takewhile
from typing import Any, NoReturn

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.precision import as_written
from scoreline.data.columns import (
    Column,
    LabelLists,
    Labels,
    check_total,
    concatenate,
    decides_a_row,
    in_one_type,
    join_labels,
)
from scoreline.data.missing import REFUSED, Missing
from scoreline.errors import InputError, Loc, quote, within
from scoreline.schemas.base import MAX_COST
from scoreline.schemas.columns import (
    FILL_OR_DROP,
    NUMBER_KINDS,
    Coded,
    Kind,
    Piece,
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
_FLAG_TYPES, _SCALARS = NUMBERS | {bool}, NUMBERS | {bool, str, type(None)}
_FILL_OR_DROP_OUTPUT = 'Fill it in, or set `missing` to "drop" to leave out rows that lack a model\'s output.'
OWN_ID = "Each row needs an id of its own. If rows belong together, give the column as `cluster_id`."
_QUOTED_NUMBER = re.compile(r"\s*[+-]?[0-9.]+(?:[eE][+-]?[0-9]+)?\s*")
NOT_A_NUMBER = "Correct it or remove the row. If it means missing, list it in `missing_values`."


def _as_floats(piece: Piece, allowed: frozenset[type]) -> Array | None:
    """None unless the piece holds only numbers, or only equally long lists of them."""
    if isinstance(piece, np.ndarray):
        return piece
    if isinstance(piece, Coded):
        distinct = _as_floats(piece.values, allowed)
        return None if distinct is None else distinct.take(piece.codes, axis=0)
    kinds, shape = set(map(type, piece)), [len(piece)]
    if kinds == {list} and len(set(map(len, piece))) == 1:
        shape, piece = [len(piece), len(piece[0])], list(chain.from_iterable(piece))
        kinds = set(map(type, piece))
    try:
        return np.array(piece, np.float64).reshape(shape) if kinds <= allowed else None
    except OverflowError:
        return None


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


def _read_floats(
    value: Any, limits: Limits, axes: int, advice: str, allowed: frozenset[type] = NUMBERS
) -> Array:
    """A number in each row, or with two axes a list of them. Floats keep their width."""
    parts: list[Array] = []
    for start, piece in pieces_of(value, floats=True):
        values = _as_floats(piece, allowed)
        fits = (
            values is not None and values.ndim == axes and (not parts or values[0].size == parts[0][0].size)
        )
        if values is None or not fits or not np.isfinite(values).all():
            _refuse_row(as_list(piece), start, parts[0][0].size if parts else None, axes, allowed, advice)
        limits.check("max_classes", values[0].size, (0,))
        parts.append(values.astype(_FLOATS.get(values.dtype.char, float), copy=False))
    if not parts:
        return np.empty((0,) * axes)
    # One piece is not copied, and so is never written to.
    joined: Array = np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.concatenate(in_one_type(parts))
    # -0.0 becomes 0.0, so that equal scores have equal bits. As an integer it is the lowest of all.
    bits = joined.view(f"i{joined.itemsize}")
    joined = joined + 0.0 if bits.min(initial=0) == -(1 << 8 * bits.itemsize - 1) else joined.view()
    joined.flags.writeable = False
    return joined


def _refuse_row(
    rows: list[Any], start: int, width: int | None, axes: int, allowed: frozenset[type], advice: str
) -> NoReturn:
    for index, row in enumerate(rows, start):
        if axes == 1:
            _refuse_element(row, (index,), allowed, advice)
            continue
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
    raise AssertionError("No row is faulty")


read_numbers = partial(_read_floats, axes=1, advice="Give one number per row.")
read_matrix = partial(_read_floats, axes=2, advice="Give one number per class in every row.")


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


def read_counts(value: Any, limits: Limits) -> Array:
    counts = read_numbers(value, limits).astype(np.float64, copy=False)
    refuse_where(counts < 0, counts, "A count cannot be negative, and this is {}.")
    refuse_where(counts != counts.round(), counts, "A count is a whole number, not {}. Use `sample_weight`.")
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


@dataclass(frozen=True)
class LabelReader:
    """Reads a column with one label in each row. Each distinct value is named only once."""

    name_of: Callable[[Any], str | None]
    # The limit on the number of distinct labels, and what to do past it. Their length is then limited too.
    limit: str = ""
    advice: str = ""

    def __call__(self, value: Any, limits: Limits, missing: Missing = REFUSED) -> Labels:
        parts = (
            self._checked(self._piece(*each, limits, missing), limits) for each in pieces_of(value, False)
        )
        if (first := next(parts, None)) is None:
            return Labels([], np.empty(0, np.int32))
        return self._checked(join_labels(chain([first], parts)), limits)

    def _checked(self, labels: Labels, limits: Limits) -> Labels:
        if self.limit:
            limits.check(self.limit, len(set(labels.names) - {None}), (), self.advice)
        return labels

    def _piece(self, start: int, piece: Piece, limits: Limits, missing: Missing) -> Labels:
        """The labels of a piece that begins at the row `start`. Their names may still repeat."""

        def name(value: Any) -> str | None:
            if missing.active and missing.includes(value):
                missing.check(())
                return None
            if (found := self.name_of(value)) and self.limit:
                limits.check("max_label_length", len(found), ())
            return found

        values = piece.values if isinstance(piece, Coded) else as_list(piece)
        kinds = set(map(type, values))
        if not self.limit and not missing.active and kinds <= {int, str}:
            # Ids seldom repeat, so whole numbers and ASCII text are named without a Python call for each.
            names: list[Any] = list(map(str, values))
            if all(map(str.isascii, names)) and all(names):
                codes = piece.codes if isinstance(piece, Coded) else np.arange(len(names))
                return Labels(names, codes, str in kinds)
        coded = piece if isinstance(piece, Coded) else _encode(values, kinds)
        try:
            names = list(map(name, coded.values))
        except InputError:
            # The first faulty row is reported. A file's dictionary may also hold values that no row has.
            names = [None] * len(coded.values)
            for row in np.sort(np.unique(coded.codes, return_index=True)[1]).tolist():
                with within(start + row):
                    names[coded.codes[row]] = name(coded.values[coded.codes[row]])
        texts = (found for found, value in zip(names, coded.values, strict=True) if isinstance(value, str))
        return Labels(names, coded.codes, str in kinds and any(found is not None for found in texts))


def _encode(values: list[Any], kinds: set[type]) -> Coded:
    if not kinds <= _SCALARS or {int, float} <= kinds:
        # Lists cannot be keys, and a large float would hide behind the equal int.
        return Coded(values, np.arange(len(values)))
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return Coded(list(codes), np.fromiter(map(codes.__getitem__, values), np.intp, len(values)))


def _id_name(value: Any) -> str:
    if value is None or value == "":
        message = f"This id is {'null' if value is None else 'empty'}. Drop the row or fill it in."
        raise InputError((), message, "label_type")
    return label_name(value)


def _listed_name(value: Any) -> str:
    if not isinstance(value, str):
        raise InputError((), f"In lists of labels, a name is a string, not {quote(value)}.", "label_type")
    return label_name(value)


read_labels = LabelReader(
    label_name,
    "max_classes",
    "Are these row ids, scores or free text? Lists of labels need the task multilabel.",
)
# Predictions that may be null or free text.
read_answers = LabelReader(lambda value: None if value is None else label_name(value))
read_ids = LabelReader(_id_name)
read_group = LabelReader(
    group_name, "max_slices", "Are these row ids? Group by something coarser. Timestamps go in `time`."
)


def read_classes(value: Any, limits: Limits, missing: Missing = REFUSED) -> Column:
    """A label in each row, or a one-hot row: a 0 or 1 for each class, which gives a boolean matrix."""
    if not isinstance(value, np.ndarray) or value.ndim != 2:
        try:
            return read_labels(value, limits, missing)
        except InputError:
            cells = (cell for _, piece in pieces_of(value, floats=False) for cell in as_list(piece))
            first = next((cell for cell in cells if not (missing.allowed and missing.includes(cell))), None)
            if not isinstance(first, list) or len(first) < 2 or not set(map(type, first)) <= _FLAG_TYPES:
                raise
    return missing.read(value, partial(_read_one_hot, limits=limits))


def _read_one_hot(value: Any, limits: Limits) -> Array:
    flags = read_flags(value, limits, "Give one label in every row, or a 0 or 1 for each class.")
    if (faulty := flags.sum(axis=1) != 1).any():
        row = int(faulty.argmax())
        message = f"This row marks {flags[row].sum()} classes. Mark exactly one, or use the task multilabel."
        raise InputError((row,), message, "label_type")
    return flags


def refuse_repeats(ids: Labels) -> Labels:
    if len(ids.present) < len(ids):
        row = int(np.setdiff1d(np.arange(len(ids)), np.unique(ids.codes, return_index=True)[1])[0])
        earlier, name = ids.first_of([ids.names[ids.codes[row]]])
        raise InputError((row,), f"The id {quote(name)} is also in row {earlier}. {OWN_ID}", "duplicate_id")
    return ids


def read_label_sets(value: Any, limits: Limits) -> Column:
    """A 0/1 matrix, or lists of labels. Lists of numbers are labels only if they cannot be such a matrix."""
    if _first_cell_is_a_name(value):
        return _label_lists(value, limits, _listed_name)
    try:
        return read_flags(value, limits)
    except InputError:
        rows = [row for _, piece in pieces_of(value, floats=False) for row in as_list(piece)]
        if not all(map(_holds_label_numbers, rows)):
            raise
    return _label_lists(rows, limits, label_name)


def read_flags(
    value: Any, limits: Limits, advice: str = "Give a 0 or 1 per label in every row, or lists of labels."
) -> Array:
    matrix = read_matrix(value, limits, advice=advice, allowed=_FLAG_TYPES)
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


def _label_lists(value: Any, limits: Limits, name_of: Callable[[Any], str]) -> Column:
    parts = [LabelLists([], np.empty(0, np.int32), rows=np.empty(0, np.intp), length=0)]
    for start, piece in pieces_of(value, floats=False):
        rows = as_list(piece)
        # The rows before the first that is no list may hold an earlier fault.
        lists = list(takewhile(lambda row: type(row) is list, rows))
        owners = np.repeat(np.arange(len(lists)), list(map(len, lists)))
        try:
            flat = LabelReader(name_of, "max_classes")(list(chain.from_iterable(lists)), limits)
        except InputError as error:
            if not error.loc:
                raise
            row, place = int(owners[int(error.loc[0])]), int(error.loc[0])
            raise error.at((start + row, place - int(owners.searchsorted(row)))) from None
        if len(lists) < len(rows):
            message = f"Expected a list of label names, not {quote(rows[len(lists)])}."
            raise InputError((start + len(lists),), message, "list_type")
        parts.append(LabelLists(flat.names, flat.codes, flat.from_strings, rows=owners, length=len(rows)))
    limits.check("max_classes", len(set().union(*(part.names for part in parts))), ())
    return concatenate(parts)


# Each takes a list, a RawArray, a Coded or an array of numbers.
READERS: dict[Kind, Callable[..., Column]] = {
    "labels": read_labels,
    "classes": read_classes,
    "answers": read_answers,
    "label_sets": read_label_sets,
    "group": read_group,
    # Once a `TimeReader` has cut them into periods.
    "times": read_group,
    # Single values of any type, for a task that judges them itself.
    "values": LabelReader(group_name),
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
    """Errors raised inside are about this column, and get the advice that suits it."""
    try:
        yield
    except InputError as error:
        message = error.msg
        if loc[0] == "features" and message.endswith(NOT_A_NUMBER):
            message += " If the column holds categories, give it as a group, and not in `features`."
        elif not decides_a_row(loc):
            message = message.replace(FILL_OR_DROP, "Fill it in or remove the row.")
        elif loc[-1] in ("y_pred", "y_score", "confidence"):
            # Only a missing truth can be estimated.
            message = message.replace(FILL_OR_DROP, _FILL_OR_DROP_OUTPUT)
        raise type(error)((*loc, *error.loc), message, error.kind, error.place, error.others) from None


def read_values(kind: Kind, value: object, missing: Missing, limits: Limits) -> Column:
    """A missing label is named like any other. Missing numbers and lists are taken out and put back."""
    if kind in NUMBER_KINDS or kind == "label_sets":
        return missing.read(value, partial(READERS[kind], limits=limits))
    return READERS[kind](value, limits, missing)
