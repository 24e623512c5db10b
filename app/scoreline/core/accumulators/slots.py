"""Which slot of which step (see `rankings`) each score of a matrix lies in.

The slots are found once, and then rank every class under any weights. A class has few positives, so placing
the other scores among them is cheaper than sorting its column.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from scoreline.core.accumulators.rankings import POSITIVE, SLOTS, TIED
from scoreline.core.arrays import Array, add_by, cells_in, row_blocks, starts_of_runs

# With this many buckets a mark, few values share a bucket with one. The cap holds a table to 16 MB.
_BUCKETS_PER_MARK = 16
_MOST_BUCKETS = 2**22
# Marks to pass one by one in a crowded bucket, before a binary search is the quicker way.
_SHORT_WALK = 4


@dataclass(frozen=True)
class Slots:
    # For each cell, SLOTS times its step plus its slot, less its column's offset: so they fit a narrow type.
    codes: Array
    offsets: Array
    steps: int

    def _blocks(self) -> Iterator[tuple[slice, Array]]:
        """Blocks of rows, each with the whole codes of its cells."""
        for block, offsets in _with_offsets(self.codes, self.offsets):
            yield block, self.codes[block].ravel() + offsets

    def weigh(self, weights: Array | None) -> Array:
        """The weight in each slot of each step, on the last two axes."""
        total = np.zeros((*(() if weights is None else weights.shape[:-1]), self.steps, SLOTS))
        for block, codes in self._blocks():
            if weights is None:
                add_by(total, codes, 1.0)
            else:
                add_by(total, codes, weights[..., block].astype(np.float64).repeat(len(self.offsets), -1))
        return total

    def sum_by_row(self, values: Array) -> Array:
        """From a value for each slot of each step, the sum over each row's cells."""
        table, ones = values.ravel(), np.ones(self.codes.shape[1])
        return np.concatenate(
            [table.take(codes).reshape(-1, len(ones)) @ ones for _, codes in self._blocks()]
        )


def _with_offsets(matrix: Array, offsets: Array) -> Iterator[tuple[slice, Array]]:
    """Blocks of rows, each with an offset for every cell: NumPy adds slowly along a short last axis."""
    tiled = np.tile(offsets, len(matrix[next(row_blocks(matrix))]))
    return ((block, tiled[: matrix[block].size]) for block in row_blocks(matrix))


def pooled_slots(scores: Array, positives: Array) -> Slots:
    """All cells as one column. `positives` are the positive ones, as rising indices into the flat matrix."""
    steps = np.sort(scores.take(positives))
    marks = np.append(steps.compress(starts_of_runs(steps)), scores.dtype.type(np.inf))
    starts = np.zeros(scores.shape[1], np.intp)
    if len(marks) == 1:
        return Slots(np.zeros(scores.shape, np.uint8), starts, 1)
    blocks = (scores[block].ravel() for block in row_blocks(scores))
    return _place(blocks, marks, starts, len(marks), len(scores), positives)


def class_slots(pooled: Slots, positives: Array) -> Slots:
    """Each class's steps after those of the class before."""
    # Pooled codes keep the order of any score against any positive. A range of its own for each class then
    # lets one search serve them all.
    classes, span = pooled.codes.shape[1], SLOTS * pooled.steps
    offsets = span * np.arange(classes, dtype=np.int32 if span * classes < 2**31 else np.int64)
    # A positive gets the key of a negative that is tied with it.
    steps = (
        pooled.codes.take(positives).astype(offsets.dtype) - (POSITIVE - TIED) + offsets[positives % classes]
    )
    marks = np.sort(np.concatenate([steps, offsets + (span - 1)]))
    marks = marks.compress(starts_of_runs(marks))

    def keys() -> Iterator[Array]:
        for block, tiled in _with_offsets(pooled.codes, offsets):
            codes = np.add(pooled.codes[block].ravel(), tiled, dtype=offsets.dtype, casting="unsafe")
            codes[cells_in(block, positives, classes)] -= POSITIVE - TIED
            yield codes

    starts = np.append(marks.searchsorted(offsets), len(marks))
    return _place(keys(), marks, starts[:-1], np.diff(starts).max(), len(pooled.codes), positives)


def _place(
    blocks: Iterator[Array], marks: Array, starts: Array, most_steps: int, rows: int, positives: Array
) -> Slots:
    """From the values of each block of rows. Each column's steps begin at its entry of `starts`."""
    kind, cells = np.min_scalar_type(SLOTS * most_steps), rows * len(starts)
    codes, search = np.empty((rows, len(starts)), kind), SortedMarks(marks, cells)
    for values, (block, first) in zip(blocks, _with_offsets(codes, starts.astype(np.int32)), strict=True):
        places, tied = search.locate(values)
        places -= first
        places *= SLOTS
        places[tied] += TIED
        codes[block] = places.reshape(-1, len(starts))
    codes.ravel()[positives] += POSITIVE - TIED
    return Slots(codes, SLOTS * starts, len(marks))


class SortedMarks:
    """A faster `searchsorted` for many values in no order, where a binary search would wait on memory.

    The marks are distinct and rising, and the last is above every value that will be sought. A table says
    how many marks lie in the buckets before a value's own. Most buckets hold none.
    """

    def __init__(self, marks: Array, values: int) -> None:
        """The table is sized for about that many `values` to be sought."""
        self._marks = marks
        keys = self._keys(marks)
        # The first mark's key is 0 and the last may be infinite, so the others set the range.
        low, high = (int(keys[1]), int(keys[-2])) if len(marks) > 2 else (0, 0)
        most = min(_BUCKETS_PER_MARK * len(marks), values // 2 + 1, _MOST_BUCKETS)
        self._shift = ((high - low) // most).bit_length()
        self._offset = (low >> self._shift) - 1
        size = (high >> self._shift) - self._offset + 2
        # Buckets up to the first mark's have no mark before them, up to the second's one, and so on.
        lengths = np.diff(self._buckets(marks[:-1]).clip(0, size - 1), prepend=-1, append=size - 1)
        self._before = np.arange(len(marks), dtype=np.int32).repeat(lengths)

    def _keys(self, values: Array) -> Array:
        """Whole numbers that never fall as the values rise. A float's bits are about its logarithm."""
        with np.errstate(over="ignore"):
            above: Array = values - self._marks[0]
        return above.view(f"i{above.itemsize}")

    def _buckets(self, values: Array) -> Array:
        keys = self._keys(values)
        # Values under the first mark have negative keys, which must not wrap round.
        np.maximum(keys, 0, out=keys)
        keys >>= self._shift
        buckets: Array = np.subtract(keys, self._offset, dtype=np.intp)
        return buckets

    def locate(self, values: Array) -> tuple[Array, Array]:
        """How many marks are lower than each value, and the indices of the values that equal a mark."""
        marks = self._marks
        places = self._before.take(self._buckets(values), mode="clip")
        (near,) = (marks.take(places) <= values).nonzero()
        sought, found = values.take(near), places.take(near)
        (behind,) = (marks.take(found) < sought).nonzero()
        for _ in range(_SHORT_WALK):
            found[behind] += 1
            behind = behind.compress(marks.take(found.take(behind)) < sought.take(behind))
        found[behind] = marks.searchsorted(sought.take(behind))
        places[near] = found
        return places, near.compress(marks.take(found) == sought)
