"""`searchsorted` for many values in no order, where a binary search waits on memory at every turn."""

import numpy as np

from scoreline.core.arrays import Array

# With this many buckets a mark, few values share a bucket with one. The cap holds a table to 16 MB.
_BUCKETS_PER_MARK = 16
_MOST_BUCKETS = 2**22
# Marks to pass one by one in a crowded bucket, before a binary search is the quicker way.
_SHORT_WALK = 4
# Comparing with every mark beats a binary search up to this many marks, from this many values.
_FEW_MARKS, _MANY_VALUES = 32, 4096


def count_lower(marks: Array, values: Array) -> Array:
    """How many of the rising marks are lower than each value."""
    if len(marks) > _FEW_MARKS or len(values) < _MANY_VALUES:
        return marks.searchsorted(values)
    lower: Array = (marks[:, None] < values).sum(0, dtype=np.uint8)
    return lower


class SortedMarks:
    """Rising, distinct marks, the last of them above every value that will be sought.

    A table says how many marks lie in the buckets before a value's own. Most buckets hold none.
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
