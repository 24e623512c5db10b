"""A column of labels, once read."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.arrays import Array, cached_property


@dataclass(frozen=True)
class Labels:
    """A label per row, as an index into `names`. Names are distinct; None stands for null."""

    names: list[str | None]
    codes: Array
    # Whether a source that has types held the labels as strings, as in "10", and not as numbers.
    from_strings: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def present(self) -> list[str | None]:
        """The names that some row has."""
        if len(self.names) <= 4:
            # A few comparisons beat bincount, which first widens every code to 64 bits.
            return [name for code, name in enumerate(self.names) if (self.codes == code).any()]
        return [self.names[code] for code in np.flatnonzero(np.bincount(self.codes)).tolist()]

    def take(self, index: Array) -> "Labels":
        return replace(self, codes=self.codes[index])

    def equals(self, name: str | None) -> Array:
        same: Array = self.codes == (self.names.index(name) if name in self.names else len(self.names))
        return same

    def recode(self, order: Iterable[str | None], missing: int = -1) -> Array:
        """Each row's index in `order`."""
        index = {name: code for code, name in enumerate(order)}
        return np.array([index.get(name, missing) for name in self.names], np.intp).take(self.codes)


@dataclass(frozen=True)
class LabelLists:
    """Any number of labels per row: each label with the row it belongs to."""

    labels: Labels
    rows: Array
    length: int

    def __len__(self) -> int:
        return self.length

    def take(self, index: Array) -> "LabelLists":
        moved_to = np.full(self.length, -1)
        moved_to[index] = np.arange(len(index))
        kept = np.flatnonzero(moved_to[self.rows] >= 0)
        return LabelLists(self.labels.take(kept), moved_to[self.rows[kept]], len(index))
