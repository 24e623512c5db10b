"""Tables of whole numbers, such as pairs of classes, with the weight of each distinct row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array, rank_rows, sum_by


@dataclass(frozen=True)
class Counted:
    """The distinct rows of a table, and the weight of each on the last axis."""

    keys: Array
    weights: Array


class Counter:
    """A table whose equal rows are found once, to be counted under any weights."""

    def __init__(self, columns: Sequence[Array]) -> None:
        # Each row's place among the keys.
        self.codes, examples = rank_rows(columns, len(columns[0]))
        self.keys = np.stack([column[examples] for column in columns], axis=1)

    def count(self, weights: Array | None) -> Counted:
        return Counted(self.keys, sum_by(self.codes, weights, len(self.keys)))
