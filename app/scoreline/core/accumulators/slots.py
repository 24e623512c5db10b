"""Which slot of which step (see `rankings`) each score of a matrix lies in.

The slots are found once, and then rank every class under any weights. A class has few positives, so placing
the other scores among them is cheaper than sorting its column.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from scoreline.core.accumulators.rankings import POSITIVE, SLOTS, TIED
from scoreline.core.arrays import Array, add_by, row_blocks, side_by_side, starts_of_runs

# With this many buckets a mark, few values share a bucket with one. The cap holds a table to 16 MB.
_BUCKETS_PER_MARK = 16
_MOST_BUCKETS = 2**22


@dataclass(frozen=True)
class Slots:
    # For each cell, SLOTS times its step plus its slot, less its column's offset: so they fit a narrow type.
    codes: Array
    offsets: Array
    steps: int

    def weigh(self, weights: Array | None) -> Array:
        """The weight in each slot of each step, on the last two axes."""
        total = np.zeros((*(() if weights is None else weights.shape[:-1]), self.steps, SLOTS))
        offsets, columns = _for_each_cell(self.offsets, self.codes), len(self.offsets)
        for block in row_blocks(self.codes):
            codes = self.codes[block].ravel()
            own = 1.0 if weights is None else weights[..., block].astype(np.float64).repeat(columns, -1)
            add_by(total, codes + offsets[: len(codes)], own)
        return total

    def sum_by_row(self, values: Array) -> Array:
        """From a value for each slot of each step, the sum over each row's cells."""
        table, ones = values.ravel(), np.ones(len(self.offsets))
        offsets, sums = _for_each_cell(self.offsets, self.codes), np.empty(len(self.codes))

        def add(block: slice) -> None:
            codes = self.codes[block].ravel()
            sums[block] = table.take(codes + offsets[: len(codes)]).reshape(-1, len(ones)) @ ones

        _on_blocks(add, self.codes)
        return sums


def _for_each_cell(by_column: Array, matrix: Array) -> Array:
    """Repeats a value of each column for a block of rows, since NumPy adds slowly along a short last axis."""
    return np.tile(by_column, len(matrix[next(row_blocks(matrix))]))


def _on_blocks(work: Callable[[slice], None], matrix: Array) -> None:
    blocks = list(row_blocks(matrix))
    side_by_side(lambda half: list(map(work, blocks[half::2])), matrix.size)


def find_slots(scores: Array, positives: Array, pooled: bool) -> Slots:
    """Unless the columns are `pooled`, each has its own steps, after those of the one before.

    `positives` are the positive cells, as rising indices into the flat matrix.
    """
    columns = scores.shape[1]
    lists = np.arange(columns, dtype=np.min_scalar_type(columns)) * (not pooled)
    search = SortedMarks(
        scores.take(positives), lists.take(positives % columns), int(lists[-1]) + 1, scores.size
    )
    codes = np.empty(scores.shape, np.min_scalar_type(SLOTS * np.diff(search.starts).max()))
    starts = search.starts.take(lists)
    first, offsets = (
        _for_each_cell(starts.astype(np.int32), scores),
        _for_each_cell(search.offsets(lists), scores),
    )

    def place(block: slice) -> None:
        values = scores[block].ravel()
        places, tied = search.locate(values, offsets[: len(values)])
        places -= first[: len(values)]
        places *= SLOTS
        places[tied] += TIED
        codes[block] = places.reshape(-1, columns)

    _on_blocks(place, scores)
    codes.ravel()[positives] += POSITIVE - TIED
    return Slots(codes, SLOTS * starts, int(search.starts[-1]))


class SortedMarks:
    """A faster `searchsorted` for many values in no order, where a binary search would wait on memory.

    The marks belong to several lists, which lie one after another, each distinct, rising and closed by
    infinity. A table says how many marks lie in the buckets before a value's own. Most buckets hold none.
    """

    def __init__(self, marks: Array, owners: Array, lists: int, values: int) -> None:
        """`owners` has each mark's list. The table is sized for about that many `values` to be sought."""
        self._lowest = marks.min(initial=np.finfo(marks.dtype).max)
        keys = self._keys(marks)
        # The lowest mark's key is 0, and far from the next. So the others set the range.
        high = int(keys.max(initial=0))
        self._range = int(keys.min(where=keys > 0, initial=high)), high
        most = min(_BUCKETS_PER_MARK * len(marks), values // 2, _MOST_BUCKETS) // lists + 1
        self._shift = ((high - self._range[0]) // most).bit_length()
        self._size = (high >> self._shift) - (self._range[0] >> self._shift) + 1

        owners = np.concatenate([owners, np.arange(lists, dtype=owners.dtype)])
        order = owners.argsort(kind="stable")
        marks, owners = np.append(marks, np.full(lists, np.inf, marks.dtype)).take(order), owners.take(order)
        for start, end in pairwise([0, *np.bincount(owners).cumsum().tolist()]):
            marks[start:end].sort()
        distinct = starts_of_runs(marks) | np.isinf(marks)
        self._marks, owners = marks.compress(distinct), owners.compress(distinct)
        self.starts = np.append(0, np.bincount(owners).cumsum())
        # Buckets up to the first mark's have no mark before them, up to the second's one, and so on.
        buckets = self._buckets(self._marks, self.offsets(owners))
        lengths = np.diff(buckets, prepend=-1, append=lists * self._size)
        self._before = np.arange(len(lengths), dtype=np.int32).repeat(lengths)

    def offsets(self, lists: Array) -> Array:
        """What `locate` needs to know of the list in which each value is sought."""
        offsets: Array = lists.astype(np.intp) * self._size - (self._range[0] >> self._shift)
        return offsets

    def _keys(self, values: Array) -> Array:
        """Whole numbers that never fall as the values rise. A float's bits are about its logarithm."""
        with np.errstate(over="ignore"):
            above: Array = values - self._lowest
        return above.view(f"i{above.itemsize}")

    def _buckets(self, values: Array, offsets: Array) -> Array:
        keys = self._keys(values)
        keys.clip(*self._range, out=keys)
        keys >>= self._shift
        buckets: Array = keys + offsets
        return buckets

    def locate(self, values: Array, offsets: Array) -> tuple[Array, Array]:
        """The place of the first mark that is not under each value, and which values equal their mark."""
        marks, buckets = self._marks, self._buckets(values, offsets)
        places = self._before.take(buckets)
        (near,) = (marks.take(places) <= values).nonzero()
        # These values need a binary search among the few marks of their own bucket.
        sought, low, high = values.take(near), places.take(near), self._before.take(buckets.take(near) + 1)
        for _ in range(int((high - low).max(initial=0)).bit_length()):
            middle = (low + high) >> 1
            beyond = marks.take(middle) < sought
            low, high = np.where(beyond, middle + 1, low), np.where(beyond, high, middle)
        places[near] = low
        return places, near.compress(marks.take(low) == sought)
