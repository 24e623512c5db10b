"""Columns of numbers: scores, counts and weights. The first faulty element is the one reported."""

import sys
from itertools import chain
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.errors import InputError, quote
from scoreline.schemas.raw import Coded, as_list, pieces_of
from scoreline.settings import Limits

# Past this, a count no longer survives a trip through JavaScript.
MAX_COUNT = 2**53 - 1
# Within these, sums of squared weights neither overflow nor vanish.
MIN_WEIGHT, MAX_WEIGHT = 1e-100, 1e100

NUMBERS: frozenset[type] = frozenset({int, float})
_FIXES = {
    str: "Remove the quotes.",
    type(None): "Drop the row or fill it in.",
    float: "Drop the row or fill it in.",
}


def _as_floats(values: list[Any], allowed: frozenset[type] = NUMBERS) -> Array | None:
    try:
        return np.array(values, np.float64) if set(map(type, values)) <= allowed else None
    except OverflowError:
        return None


def _usable(values: Array | None) -> bool:
    return values is not None and bool(np.isfinite(values).all())


def _refuse_element(value: Any, loc: tuple[int, ...], allowed: frozenset[type], advice: str) -> None:
    if type(value) not in allowed or not abs(value) <= sys.float_info.max:
        message = f"Expected a finite number, not {quote(value)}. {_FIXES.get(type(value), advice)}"
        raise InputError(loc, message, "number_type")


def refuse_where(bad: Array, values: Array, message: str) -> None:
    if bad.any():
        where = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
        value = values[where].item()
        raise InputError(
            where, message.format(quote(int(value) if value.is_integer() and abs(value) < 1e17 else value))
        )


def _join(parts: list[Any], empty: tuple[int, ...]) -> Array:
    values = np.concatenate(parts, dtype=np.float64) if parts else np.empty(empty)
    values += 0.0  # -0.0 becomes 0.0, so that equal scores have equal bits.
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
            advice = "Give one number per row; for binary scores, that of the positive class."
            for row, element in enumerate(as_list(piece), start):
                _refuse_element(element, (row,), NUMBERS, advice)
        parts.append(values)
    return _join(parts, (0,))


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
            raise InputError(
                (index,), f"Expected a list with a value per class, not {quote(row)}.", "list_type"
            )
        width = len(row) if width is None else width
        if len(row) != width:
            raise InputError(
                (index,),
                f"This row has {len(row)} values and the first has {width}. {advice}",
                "ragged_matrix",
            )
        for column, element in enumerate(row):
            _refuse_element(element, (index, column), allowed, advice)


def read_counts(value: Any, limits: Limits) -> Array:
    counts = read_numbers(value, limits)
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
    weights = read_numbers(value, limits)
    refuse_where(weights < 0, weights, "A weight cannot be negative, and this is {}.")
    message = (
        f"A weight is 0 or between {MIN_WEIGHT} and {MAX_WEIGHT}, not {{}}. Only ratios matter: rescale them."
    )
    refuse_where((weights > MAX_WEIGHT) | ((weights < MIN_WEIGHT) & (weights > 0)), weights, message)
    return weights
