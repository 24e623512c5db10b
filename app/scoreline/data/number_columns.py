"""Columns of numbers: scores, counts and weights. The first faulty element is the one reported."""

import re
import sys
from itertools import chain
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.precision import as_written
from scoreline.errors import InputError, quote
from scoreline.schemas.base import MAX_COST, MAX_COUNT
from scoreline.schemas.columns import FILL_OR_DROP, Coded, as_list, pieces_of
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


def in_one_type(parts: list[Array]) -> list[Array]:
    """Beside floats of another width, float32's 0.7 becomes 0.7, and not 0.699999988."""
    if len({part.dtype for part in parts if part.dtype.kind == "f"}) < 2:
        return parts
    return [as_written(part) if part.dtype.kind == "f" else part for part in parts]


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


def check_total(counts: Array) -> None:
    if counts.max(initial=0) > MAX_COUNT or counts.sum(dtype=np.float64) > MAX_COUNT:
        raise InputError((), f"The counts add up to more than {MAX_COUNT}, the most that JSON holds exactly.")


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
