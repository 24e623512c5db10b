"""Helpers for arrays, and for computing them once or on two threads.

`weights` say how much each row counts. They may have leading axes, such as one for resamples.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
T = TypeVar("T")
U = TypeVar("U")
# Cells worked on at one time. A few arrays of this many floats fit a processor's second cache.
BLOCK_CELLS = 2**16
# Added to a divisor, it keeps 0 / 0 out of terms that have no weight.
TINY = np.finfo(np.float64).tiny
# Under this many values, starting a thread takes about as long as it saves.
MANY_VALUES = 100_000
# NumPy works slowly along rows of up to this many cells.
_SHORT_ROW = 16


def row_blocks(matrix: Array) -> Iterator[slice]:
    """The rows of a matrix, a block of cells at a time."""
    rows = max(1, BLOCK_CELLS // matrix.shape[1])
    for start in range(0, len(matrix), rows):
        yield slice(start, start + rows)


def highest_scoring(scores: Array) -> Array:
    """Each row's first class with the highest score.

    It goes by blocks, because NumPy's argmax copies all of a matrix that cannot be written to.
    """
    classes, found = scores.shape[1], np.empty(len(scores), np.intp)
    for block in row_blocks(scores):
        if classes > _SHORT_ROW:
            found[block] = scores[block].argmax(1)
        else:
            # argmax is slow on short rows, so whole columns are compared with the highest scores.
            columns, falling = scores[block].T.copy(), np.arange(classes, 0, -1, dtype=np.uint8)[:, None]
            found[block] = classes - ((columns == columns.max(0)) * falling).max(0)
    return found


def cells_in(block: slice, cells: Array, columns: int) -> Array:
    """Of rising indices into a flat matrix, those in a block of rows, counted from its start."""
    first, last = cells.searchsorted([block.start * columns, block.stop * columns])
    inside: Array = cells[first:last] - block.start * columns
    return inside


def count_codes(codes: Array, size: int, count: Array | None = None) -> Array:
    """How many rows have each code from 0 to size - 1, where each row stands for `count` rows."""
    if count is None and len(codes) > 1000 * size and size * codes.itemsize <= 24:
        # A few comparisons beat bincount, which first widens every code to 64 bits.
        return np.array([np.count_nonzero(codes == code) for code in range(size)])
    return np.bincount(codes, count, size)


def sum_by(codes: Array, weights: Array | None, size: int) -> Array:
    """The weight that falls on each code from 0 to size - 1. No weight means one per row."""
    if weights is None or weights.ndim == 1:
        return np.bincount(codes, weights, size).astype(np.float64, copy=False)
    # One bincount serves every resample when each gets its own range of codes.
    shifted = codes + size * np.arange(len(weights))[:, None]
    return np.bincount(shifted.ravel(), weights.ravel(), size * len(weights)).reshape(len(weights), size)


def add_by(total: Array, codes: Array, weights: Array | float) -> None:
    """The same, added to a contiguous `total` that has the leading axes of the weights."""
    if np.ndim(weights) > 1:
        codes = codes + total[0].size * np.arange(len(total))[:, None]
    np.add.at(total.ravel(), codes.ravel(), np.ravel(weights) if np.ndim(weights) else weights)


def group_equal(keys: Iterable[Hashable]) -> list[Array]:
    """The indices that hold each key."""
    groups: dict[Hashable, list[int]] = {}
    for index, key in enumerate(keys):
        groups.setdefault(key, []).append(index)
    return [np.array(indices) for indices in groups.values()]


def sum_from(weights: Array) -> Array:
    """Entry i is the weight at position i and after; one more entry, 0, closes the axis."""
    sums = np.empty((*weights.shape[:-1], weights.shape[-1] + 1))
    sums[..., -1] = 0
    if weights.dtype.kind == "i" and weights.size:
        # Counts subtract exactly, and NumPy sums integers forwards five times faster than floats backwards.
        up_to = weights.cumsum(-1)
        sums[..., 0] = up_to[..., -1]
        np.subtract(up_to[..., -1:], up_to, out=sums[..., 1:])
    else:
        np.add.accumulate(weights[..., ::-1], axis=-1, out=sums[..., -2::-1])
    return sums


def dot(weights: Array, values: Array) -> Array:
    """The sum of products over the last axis."""
    # The plain product of two vectors gives the same bits, and is much quicker to call.
    plain = weights.ndim == 1 == values.ndim and weights.dtype == np.float64
    result: Array = weights.dot(values) if plain else np.vecdot(weights, values, dtype=np.float64)
    return result


def starts_of_runs(ordered: Array) -> Array:
    """True where a sorted array takes a new value."""
    starts = np.empty(len(ordered), np.bool_)
    starts[:1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts


def rank_values(values: Array) -> tuple[Array, int]:
    """Each value's place among the distinct values, and how many of those there are."""
    if values.dtype.kind in "biu" and len(values) and values.min() >= 0 and values.max() <= 4 * len(values):
        # Small whole numbers need no sort.
        places = np.cumsum(np.bincount(values) > 0) - 1
        return places[values.astype(np.intp, copy=False)], int(places[-1]) + 1
    distinct, ranks = np.unique(values, return_inverse=True)
    return ranks, len(distinct)


def as_words(matrix: Array) -> Array:
    """Each row of floats or bytes as one value, which sorts as the row would in a dictionary."""
    if matrix.dtype.kind == "f":
        # With every bit of a negative float turned, and the sign of any other, the bytes rise with the value.
        bits = (matrix + 0.0).view(f"i{matrix.itemsize}")
        turned = bits ^ (bits >> (8 * matrix.itemsize - 1) | np.iinfo(bits.dtype).min)
        matrix = turned.astype(bits.dtype.newbyteorder(">"))
    return np.ascontiguousarray(matrix).view(f"V{matrix.itemsize * matrix.shape[1]}").ravel()


def rank_pairs(ranks: Array, column: Array) -> tuple[Array, int]:
    """As `rank_values`, of the pairs of a rank and a value."""
    column_ranks, column_size = rank_values(column)
    return rank_values(ranks * column_size + column_ranks)


def _break_few_ties(ranks: Array, column: Array) -> tuple[Array, int]:
    """The same, but it sorts only the rows that share their rank."""
    shared = np.bincount(ranks) > 1
    tied = np.flatnonzero(shared.take(ranks))
    among_tied, size = rank_pairs(ranks.take(tied), column.take(tied))
    old_ranks = np.empty(size, np.intp)
    old_ranks[among_tied] = ranks.take(tied)
    # A rank gives way to as many as it has distinct values.
    parts = np.maximum(np.bincount(old_ranks, minlength=len(shared)), 1)
    # A tied row follows the earlier rows that stand alone, and the tied ones that come before it.
    refined = (parts.cumsum() - 1).take(ranks)
    refined[tied] = (~shared).cumsum().take(ranks.take(tied)) + among_tied
    return refined, int(parts.sum())


def rank_rows(columns: Iterable[Array], rows: int) -> tuple[Array, Array]:
    """Each row's place among the distinct rows in dictionary order, and one row for each place."""
    ranks, size = np.zeros(rows, np.intp), min(rows, 1)
    pending = iter(columns)
    # A column may be costly to make, so none is asked for once all rows are told apart.
    while size < rows and (column := next(pending, None)) is not None:
        if size == 1:
            ranks, size = rank_values(column)
        elif 2 * size > rows:
            ranks, size = _break_few_ties(ranks, column)
        else:
            ranks, size = rank_pairs(ranks, column)
    examples = np.empty(size, np.intp)
    examples[ranks] = np.arange(rows)
    return ranks, examples


class cached_property(Generic[U, T]):  # noqa: N801
    """A property that is computed once, like `functools.cached_property` but without its lock.

    In Python 3.11 all instances of a class share that lock, so one large request would stall every other.
    """

    def __init__(self, compute: Callable[[U], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...

    @overload
    def __get__(self, instance: U, owner: type) -> T: ...

    def __get__(self, instance: U | None, owner: type) -> T | Self:
        if instance is None:
            return self
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


def side_by_side(work: Callable[[int], T], values: int) -> tuple[T, T]:
    """Runs work(0) and work(1) on two cores. Neither may change what the other reads."""
    if values < MANY_VALUES:
        return work(0), work(1)
    with ThreadPoolExecutor(1) as pool:
        # The context carries NumPy's setting for errors such as 0 / 0 into the thread.
        try:
            started = pool.submit(copy_context().run, work, 1)
        except RuntimeError:
            # The system has no thread to spare.
            return work(0), work(1)
        return work(0), started.result()
