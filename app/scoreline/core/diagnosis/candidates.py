"""The slices to try: each condition alone, and each two on different columns.

A condition is a value of a group, or a range of a numeric feature, which is binned near its deciles.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import combinations, combinations_with_replacement
from itertools import count as count_from
from typing import NamedTuple

import numpy as np

from scoreline.core.arrays import Array, starts_of_runs, sum_by
from scoreline.core.precision import as_written, at_least, round_up
from scoreline.core.rows import Rows


@dataclass(frozen=True)
class Axis:
    """A column to slice by, as a code below `size` for each row. Each condition on it is a span of codes."""

    name: str
    codes: Array
    size: int
    spans: list[tuple[int, int]]
    # A group has a value for each code, and a feature has the edges of its bins.
    values: Sequence[str | None] = ()
    edges: Sequence[float] = ()

    @staticmethod
    def of_group(name: str, codes: Array, values: Sequence[str | None]) -> "Axis":
        size = len(values)
        spans = [(code, code) for code in range(size)] if size > 1 else []
        return Axis(name, codes.astype(np.min_scalar_type(size)), size, spans, values)

    @staticmethod
    def of_feature(name: str, numbers: Array, count: Array | None) -> "Axis":
        """Its conditions are every run of bins but the whole, and the rows that have no number."""
        edges, codes = bin_feature(numbers, count)
        bins = len(edges) - 1
        spans = [span for span in combinations_with_replacement(range(bins), 2) if span != (0, bins - 1)]
        if bins and codes.max() == bins:
            spans.append((bins, bins))
        return Axis(name, codes, bins + 1, spans, edges=edges)

    def over_spans(self, sums: Array) -> Array:
        """From sums by code on the last axis, those by condition."""
        first, last = np.array(self.spans).T
        if (first == last).all():
            return sums[..., first]
        codes = np.arange(self.size)[:, None]
        summed: Array = sums @ ((first <= codes) & (codes <= last)).astype(np.float64)
        return summed


class Span(NamedTuple):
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

    def __init__(self, axes: Sequence[Axis], crossed: bool = True) -> None:
        self._axes = axes
        self.codes: Sequence[Array] = [axis.codes for axis in axes]
        used = [column for column, axis in enumerate(axes) if axis.spans]
        self._tables: list[tuple[int, ...]] = [*combinations(used, 1), *combinations(used * crossed, 2)]
        self._starts = np.cumsum([0, *(np.prod(self._shape(table)) for table in self._tables)])
        # How many have one condition.
        self.singles = int(self._starts[len(used)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _shape(self, table: tuple[int, ...]) -> list[int]:
        return [len(self._axes[column].spans) for column in table]

    def _places(self, number: int) -> list[tuple[int, int]]:
        """The column of each condition, and its place among that column's."""
        index = int(self._starts.searchsorted(number, "right")) - 1
        table = self._tables[index]
        places = np.unravel_index(number - self._starts[index], self._shape(table))
        return list(zip(table, map(int, places), strict=True))

    def where(self, number: int) -> list[Span]:
        return [Span(column, *self._axes[column].spans[place]) for column, place in self._places(number)]

    def narrowest(self) -> list[int]:
        """Those that are one value of a group, or one bin of a feature."""
        spans = (span for axis in self._axes for span in axis.spans)
        return [number for number, (first, last) in enumerate(spans) if first == last]

    def parents(self, number: int) -> list[int]:
        """For a crossed slice, each of its conditions alone."""
        if number < self.singles:
            return []
        return [int(self._starts[self._tables.index((column,))]) + at for column, at in self._places(number)]

    def sums(self, trials: Rows, outcomes: int, codes: Sequence[Array], numbers: Array) -> Array:
        """Layers by outcomes by these candidates, whose numbers rise. A row's outcome is its `truth`."""
        layers = [None if layer is None else layer.astype(np.float64) for layer in trials.layers]

        def count(table: tuple[int, ...]) -> Array:
            sizes = [self._axes[column].size for column in table]
            cells = outcomes * math.prod(sizes)
            # Narrow keys make the arithmetic cheap beside the count itself.
            keys = trials.truth.astype(np.min_scalar_type(cells))
            for column, size in zip(table, sizes, strict=True):
                keys *= size
                keys += codes[column]
            counted = np.array([sum_by(keys, layer, cells) for layer in layers]).reshape(-1, outcomes, *sizes)
            for column in table:
                counted = self._axes[column].over_spans(np.moveaxis(counted, 2, -1))
            return counted.reshape(len(layers), outcomes, -1)

        sums = np.empty((len(layers), outcomes, len(numbers)))
        bounds = numbers.searchsorted(self._starts)
        for table, start, first, last in zip(self._tables, self._starts, bounds, bounds[1:], strict=False):
            if first < last:
                sums[..., first:last] = count(table).take(numbers[first:last] - start, axis=-1)
        return sums


BINS = 10
# An edge may move this proportion of the rows from its decile, to reach a round number.
_LEEWAY = 0.01


def bin_feature(values: Array, count: Array | None) -> tuple[list[float], Array]:
    """Rising edges, and each row's bin, which holds its lower edge. NaN gets the code after the last bin."""
    absent = np.isnan(values)
    if absent.all():
        return [0.0], np.zeros(len(values), np.uint8)
    edges = _edges(values[~absent], None if count is None else count[~absent])
    codes = np.zeros(len(values), np.uint8)
    for edge in edges[1:-1]:
        codes += at_least(values, edge)
    codes[absent] = len(edges) - 1
    return edges, codes


def _edges(values: Array, count: Array | None) -> list[float]:
    if count is None:
        ordered, up_to = np.sort(values), np.arange(1, len(values) + 1)
    else:
        order = values.argsort()
        ordered, up_to = values[order], count[order].cumsum()
    last_of_run = np.roll(starts_of_runs(ordered), -1)
    distinct, up_to = ordered[last_of_run], up_to[last_of_run]

    def value(place: int) -> float:
        return float(as_written(distinct[[place]])[0])

    least, most = value(0), value(-1)
    cuts = np.array([_roundest(value(below), value(above)) for below, above in _windows(up_to)])
    # Of edges that part the same values, one is enough.
    inner = cuts[np.unique(distinct.searchsorted(round_up(cuts, distinct)), return_index=True)[1]].tolist()
    # A step beyond the last value, so that whole numbers get whole edges.
    room = max(most / 20 - least / 20, most - value(-2)) if len(distinct) > 1 else max(abs(most), 1)
    first = _roundest(max(least - room, -sys.float_info.max), least)
    return [first, *inner, _roundest(most, min(most + room, sys.float_info.max))]


def _windows(up_to: Array) -> list[tuple[int, int]]:
    """The places of two distinct values that each edge must part. `up_to` counts the rows up to each."""
    if len(up_to) <= BINS:
        return [(place, place + 1) for place in range(len(up_to) - 1)]
    deciles = np.arange(1, BINS) / BINS
    windows = set()
    for below, above in up_to.searchsorted(np.add.outer(deciles, [-_LEEWAY, _LEEWAY]) * up_to[-1]).tolist():
        # A value that fills the whole window gets a bin of its own.
        windows |= {(below, above)} if below < above else {(below - 1, below), (below, below + 1)}
    return sorted((below, above) for below, above in windows if below >= 0 and above < len(up_to))


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    start = Decimal(repr(low)).as_integer_ratio()
    for exponent in count_from(Decimal(max(abs(low), abs(high))).adjusted() + 1, -1):
        numerator, denominator = start[0] * 10 ** max(-exponent, 0), start[1] * 10 ** max(exponent, 0)
        if low < (number := float(f"{numerator // denominator + 1}e{exponent}")) <= high:
            return number
        if float(f"1e{exponent}") <= (high - low) / 100:
            break
    return high
