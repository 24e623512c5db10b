"""The slices to try: each condition alone, and each two on different columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement

import numpy as np

from scoreline.core.arrays import Array, sum_by
from scoreline.core.rows import Rows


@dataclass(frozen=True)
class Axis:
    """A column of codes below `size`. Each condition on it is a span of codes, from a first to a last."""

    size: int
    spans: list[tuple[int, int]]

    @staticmethod
    def of_values(size: int) -> "Axis":
        return Axis(size, [(code, code) for code in range(size)] if size > 1 else [])

    @staticmethod
    def of_bins(bins: int, absent: bool) -> "Axis":
        """Every run of bins but the whole, and the rows that have no number."""
        spans = [span for span in combinations_with_replacement(range(bins), 2) if span != (0, bins - 1)]
        return Axis(bins + 1, [*spans, (bins, bins)] if absent and bins else spans)

    def over_spans(self, sums: Array) -> Array:
        """From sums by code on the last axis, those by condition."""
        first, last = np.array(self.spans).T
        if (first == last).all():
            return sums[..., first]
        codes = np.arange(self.size)[:, None]
        summed: Array = sums @ ((first <= codes) & (codes <= last)).astype(np.float64)
        return summed


@dataclass(frozen=True)
class Span:
    """The rows whose code in one column lies from `first` to `last`."""

    column: int
    first: int
    last: int


def count_candidates(axes: Sequence[Axis]) -> int:
    sizes = [len(axis.spans) for axis in axes]
    return sum(sizes) + (sum(sizes) ** 2 - sum(size * size for size in sizes)) // 2


def rows_in(where: Sequence[Span], codes: Sequence[Array]) -> Array:
    inside = np.ones(len(codes[0]), np.bool_)
    for span in where:
        inside &= (codes[span.column] >= span.first) & (codes[span.column] <= span.last)
    return inside


class Candidates:
    """Numbered table by table: first each column's own, then each pair's."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self._axes = axes
        used = [column for column, axis in enumerate(axes) if axis.spans]
        self.tables: list[tuple[int, ...]] = [*combinations(used, 1), *combinations(used, 2)]
        self._starts = np.cumsum([0, *(np.prod(self._shape(table)) for table in self.tables)])
        # How many have one condition.
        self.singles = int(self._starts[len(used)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _shape(self, table: tuple[int, ...]) -> list[int]:
        return [len(self._axes[column].spans) for column in table]

    def _places(self, number: int) -> list[tuple[int, int]]:
        """The column of each condition, and its place among that column's."""
        index = int(self._starts.searchsorted(number, "right")) - 1
        table = self.tables[index]
        places = np.unravel_index(number - self._starts[index], self._shape(table))
        return list(zip(table, map(int, places), strict=True))

    def where(self, number: int) -> list[Span]:
        return [Span(column, *self._axes[column].spans[place]) for column, place in self._places(number)]

    def parents(self, number: int) -> list[int]:
        """For a crossed slice, each of its conditions alone."""
        if number < self.singles:
            return []
        return [int(self._starts[self.tables.index((column,))]) + at for column, at in self._places(number)]

    def sums(self, trials: Rows, codes: Sequence[Array], numbers: Array) -> Array:
        """Layers by (other rows, events) by these candidates, whose numbers rise."""
        layers = [None if layer is None else layer.astype(np.float64) for layer in trials.layers]
        sums = np.empty((len(layers), 2, len(numbers)))
        bounds = numbers.searchsorted(self._starts)
        for table, start, first, last in zip(self.tables, self._starts, bounds, bounds[1:], strict=False):
            if first < last:
                counted = self._count(table, trials.truth, codes, layers)
                sums[..., first:last] = counted.take(numbers[first:last] - start, axis=-1)
        return sums

    def _count(
        self, table: tuple[int, ...], event: Array, codes: Sequence[Array], layers: list[Array | None]
    ) -> Array:
        sizes = [self._axes[column].size for column in table]
        cells = 2 * int(np.prod(sizes))
        # Narrow keys make the arithmetic cheap beside the count itself.
        keys = event.astype(np.min_scalar_type(cells))
        for column, size in zip(table, sizes, strict=True):
            keys *= size
            keys += codes[column]
        sums = np.array([sum_by(keys, layer, cells) for layer in layers]).reshape(len(layers), 2, *sizes)
        for column in table:
            sums = self._axes[column].over_spans(np.moveaxis(sums, 2, -1))
        return sums.reshape(len(layers), 2, -1)
